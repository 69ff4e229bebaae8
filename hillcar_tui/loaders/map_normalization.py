"""Normalizes the characters of a typed or pasted map, and rejects a map that literal parsing would misread.

A saved run stores the normalized text and parses it literally, so this module cannot change its world.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from hillcar_tui.common.characters import DASHES_TO_ASCII, FULL_WIDTH_TO_ASCII, SPACES_TO_ASCII
from hillcar_tui.core.worlds.pacman import PacmanWorld
from hillcar_tui.core.worlds.world import World
from hillcar_tui.formats.toml_document import TomlDocument
from hillcar_tui.loaders.grid_file import UNNAMED_CELL_TOKENS, parse_exit_reward

BLOCK_CHARACTERS = "█▓▒░▉▊▇■◼◾▪▮⬛🧱"
DOT_CHARACTERS = "·•∙⋅"
EMPTY_SQUARE_CHARACTERS = "□◻◽▫⬜"
GRID_TRANSLATION = str.maketrans(
    dict.fromkeys(BLOCK_CHARACTERS, "#") | dict.fromkeys(DOT_CHARACTERS + EMPTY_SQUARE_CHARACTERS, ".")
)
BOARD_TRANSLATION = str.maketrans(
    dict.fromkeys(BLOCK_CHARACTERS + "%", "#")
    | dict.fromkeys(DOT_CHARACTERS, ".")
    | dict.fromkeys(EMPTY_SQUARE_CHARACTERS, "_")
)
VARIATION_SELECTOR_REMOVAL = dict.fromkeys((0xFE0E, 0xFE0F))
BRACKET_PAIRS = ("[]", "()", "{}", "<>", "⟨⟩", "【】")
CELL_REFERENCE_KEYS = ("start", "ends", "ladder", "slide", "moves", "jumps", "traps")
ZERO_REWARD_MESSAGE = "every reward is 0, so there is nothing to learn"

MapRows = list[tuple[int, list[str]]]
"""The line number and the tokens of each row of a map."""


def parse_map_document(name: str, text: str) -> TomlDocument:
    """Parse `text` with ASCII spaces and character widths. Reject keys that differ only in case."""
    document = TomlDocument(name, text.translate(SPACES_TO_ASCII | FULL_WIDTH_TO_ASCII))
    keys_by_lowercase: dict[str, str] = {}
    for key in document.original_keys:
        first_key = keys_by_lowercase.setdefault(key.lower(), key)
        if first_key != key:
            raise document.make_error(f"{first_key} and {key} are the same key; keep one", key)
    return document


def normalize_map(document: TomlDocument) -> None:
    """Normalize and validate the grid or the board of `document`, in place."""
    if "board" in document.root:
        _normalize_board(document)
    else:
        _normalize_grid(document)


def require_board_reward(document: TomlDocument, world: PacmanWorld) -> None:
    if not any(world.rewards):
        raise document.make_error(f"{ZERO_REWARD_MESSAGE}; set pellet_reward", "board")


def require_grid_reward(document: TomlDocument, world: World) -> None:
    if not world.model.rewards.any():
        advice = "put a number such as 1 on the map for an exit, or set step_reward = -1"
        raise document.make_error(f"{ZERO_REWARD_MESSAGE}; {advice}", "grid")


def _normalize_grid(document: TomlDocument) -> None:
    trap_names = list(document.get_value(document.root, "traps", dict, {}))
    referenced_names = set(_iterate_cell_references(document.root))
    declared_names = referenced_names.union(trap_names)

    def normalize_token(token: str) -> str:
        return token if token in declared_names else _normalize_grid_token(token)

    _replace_tokens(document, "grid", normalize_token)
    rows = document.get_map_rows("grid")
    _reject_frozen_lake_map(document, rows, declared_names)
    _validate_spacing(document, rows, declared_names)
    _validate_tokens(document, rows, trap_names, declared_names)


def _normalize_board(document: TomlDocument) -> None:
    translation = VARIATION_SELECTOR_REMOVAL | BOARD_TRANSLATION
    _replace_tokens(document, "board", lambda token: token.translate(translation))
    rows = document.get_map_rows("board")
    if all(len(tokens) == 1 for _, tokens in rows):
        # Each square is one character, so a board without spaces is unambiguous.
        _replace_tokens(document, "board", " ".join)
        return
    for line_number, tokens in rows:
        for token in tokens:
            if len(token) > 1:
                advice = "put spaces between squares, and write _ for an empty one"
                raise document.make_error(f"{token[:40]!r} is not a square; {advice}", line_number)


def _replace_tokens(document: TomlDocument, key: str, transform: Callable[[str], str]) -> None:
    """Apply `transform` to each whitespace-separated token in the value of `key`."""
    map_text = document.get_value(document.root, key, str)
    replacements = {token: transform(token) for token in set(map_text.split())}
    if any(token != replacement for token, replacement in replacements.items()):
        document.set_value(key, re.sub(r"\S+", lambda match: replacements[match[0]], map_text))


def _iterate_cell_references(root: dict[str, Any]) -> Iterator[str]:
    """Yield every string that is nested in the values of CELL_REFERENCE_KEYS."""
    pending_values = [root.get(key) for key in CELL_REFERENCE_KEYS]
    while pending_values:
        value = pending_values.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict):
            pending_values.extend(value.values())
        elif isinstance(value, list):
            pending_values.extend(value)


def _normalize_grid_token(token: str) -> str:
    """Return the ASCII form of a wall, an open cell, the start or a number. Return a name unchanged."""
    if _is_number(token):
        return token
    normalized_token = token.translate(VARIATION_SELECTOR_REMOVAL | DASHES_TO_ASCII | GRID_TRANSLATION)
    is_bracketed = len(normalized_token) > 2 and normalized_token[0] + normalized_token[-1] in BRACKET_PAIRS
    if is_bracketed and not _is_accounting_negative(normalized_token):
        normalized_token = normalized_token[1:-1]
    if set(normalized_token) == {"#"} and "#" not in token:
        return "#"  # A square wall is often drawn as two block characters.
    if (
        _is_number(normalized_token)
        or normalized_token in (*UNNAMED_CELL_TOKENS, "S")
        or "#" in normalized_token
    ):
        return normalized_token
    return token


def _is_number(token: str) -> bool:
    return parse_exit_reward(token) is not None


def _is_accounting_negative(token: str) -> bool:
    """Return whether `token` has the form (1), which denotes −1 in accounting notation."""
    return bool(re.fullmatch(r"\([\d.]*[1-9][\d.]*\)", token))


def _reject_frozen_lake_map(document: TomlDocument, rows: MapRows, declared_names: set[str]) -> None:
    characters = "".join(token for _, tokens in rows for token in tokens).upper()
    has_frozen_lake_letters = set(characters) <= set("SFHG") and characters.count("F") > 1
    if has_frozen_lake_letters and declared_names.isdisjoint(("F", "f")):
        first_line_number, _ = rows[0]
        raise document.make_error(
            "these are FrozenLake's letters; write . for F, 0 for H and 1 for G, with spaces between cells "
            '("S . . ."), or use --world gym:FrozenLake-v1',
            first_line_number,
        )


def _validate_spacing(document: TomlDocument, rows: MapRows, declared_names: set[str]) -> None:
    """Reject a single-column grid whose tokens are probably whole rows, written without spaces."""
    if any(len(tokens) > 1 for _, tokens in rows):
        return
    token_lengths = {len(tokens[0]) for _, tokens in rows}
    is_rectangular = len(token_lengths) == 1
    for line_number, (token,) in rows:
        is_one_cell = len(token) == 1 or token in declared_names or _is_number(token)
        if not is_one_cell and (is_rectangular or not token.isalnum()):
            message = f"{token[:40]!r} looks like several cells; put spaces between them"
            raise document.make_error(message, line_number)


def _validate_tokens(
    document: TomlDocument, rows: MapRows, trap_names: list[str], declared_names: set[str]
) -> None:
    """Reject an undeclared token that is probably not a cell name, and a trap that is not on the map."""
    first_line_numbers: dict[str, int] = {}
    for line_number, tokens in rows:
        for token in tokens:
            if token not in UNNAMED_CELL_TOKENS:
                first_line_numbers.setdefault(token, line_number)

    trap_names_by_casefold = {trap_name.casefold(): trap_name for trap_name in trap_names}
    for token, line_number in first_line_numbers.items():
        if token in declared_names:
            continue
        trap_name = trap_names_by_casefold.get(token.casefold())
        if trap_name is not None and token != "S":
            message = f"the map has {token!r}, but the trap is {trap_name!r}; use the same case in both"
            raise document.make_error(message, line_number)
        problem = _find_cell_name_problem(token)
        if problem is not None:
            raise document.make_error(f"{token[:40]!r} {problem}", line_number)

    for trap_name in trap_names:
        if trap_name not in first_line_numbers:
            message = f"no cell is marked as the trap {trap_name!r}; put it on the map, or remove it"
            raise document.make_error(message, trap_name)


def _find_cell_name_problem(token: str) -> str | None:
    """Return why an undeclared `token` is probably not a cell name, or None."""
    if _is_number(token) or re.search(r"#|\.\.|^[-+]?\d+,\d+$", token):
        return None  # The literal parser accepts these tokens, or has its own error for them.
    if _is_accounting_negative(token):
        magnitude = token[1:-1]
        return f"could be the reward +{magnitude} or -{magnitude}; write its sign"
    has_letter = any(character.isalpha() for character in token)
    if not has_letter or re.fullmatch(r"S[,;|]|\|S\|?", token):
        return "is not a cell; write . if open, # for a wall, a number such as -1, or a name with a letter"
    return None
