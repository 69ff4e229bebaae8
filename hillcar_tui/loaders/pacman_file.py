"""Reads a Pacman board from its TOML file."""

import numpy as np

from hillcar_tui.common.stored_keys import deserialize_fields, get_stored_keys, serialize_fields
from hillcar_tui.common.types import Array
from hillcar_tui.core.worlds.pacman import FEATURE_NAMES, PacmanRewards, PacmanWorld
from hillcar_tui.formats.toml_document import TomlDocument

PACMAN_KEYS = ("board", "weights", "endless", *get_stored_keys(PacmanRewards).values())
MAX_SQUARES = 2_500
SQUARE_TOKENS = ("#", "P", "G", ".", "_")
DEFAULT_FEATURE_NAMES = ("caught", "eaten", "closeness", "bias")


def read_pacman(name: str, document: TomlDocument) -> PacmanWorld:
    return PacmanWorld(
        name=name,
        squares=_read_squares(document),
        weights=_read_weights(document),
        rewards=_read_rewards(document),
        is_continuing=document.get_value(document.root, "endless", bool, False),
    )


def _read_squares(document: TomlDocument) -> Array:
    rows, line_numbers = document.get_map_cells("board", MAX_SQUARES)
    for row, line_number in zip(rows, line_numbers, strict=True):
        for token in row:
            if token.upper() not in SQUARE_TOKENS:
                message = f"{token[:40]!r} is not a square; use # P G . or _ with spaces between"
                raise document.make_error(message, line_number)
    squares = np.char.upper(np.array(rows))
    pacman_count = (squares == "P").sum()
    pellet_count = (squares == ".").sum()
    if pacman_count != 1 or not pellet_count:
        requirement = "board must have exactly one P and at least one pellet"
        raise document.make_error(f"{requirement}, not {pacman_count} and {pellet_count}", "board")
    return squares


def _read_weights(document: TomlDocument) -> dict[str, float]:
    weight_table = document.get_value(document.root, "weights", dict, {})
    if not weight_table:
        weight_table = dict.fromkeys(DEFAULT_FEATURE_NAMES, 0)
    document.check_keys(weight_table, FEATURE_NAMES)
    return {feature: document.get_value(weight_table, feature, float) for feature in weight_table}


def _read_rewards(document: TomlDocument) -> PacmanRewards:
    defaults = serialize_fields(PacmanRewards())
    values = {key: document.get_value(document.root, key, float, defaults[key]) for key in defaults}
    return deserialize_fields(PacmanRewards, values)
