"""Opens a world from its name, its file or a Python object.

Each loader is imported on first use, to keep the start-up time short.
"""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hillcar_tui.common.errors import BadInput, make_unknown_name_error
from hillcar_tui.loaders.world_catalog import BUILTIN_WORLD_NAMES

if TYPE_CHECKING:
    from hillcar_tui.core.worlds.tabular import TabularWorld
    from hillcar_tui.core.worlds.world import World
    from hillcar_tui.formats.toml_document import TomlDocument

BUILTIN_DIRECTORY = Path(__file__).parent / "builtin"
CAR_WORLD_LOCATIONS = {"hill": "hill:HILL", "classic-car": "classic_car:CLASSIC_CAR"}
"""The module:attribute in core/worlds of each car. Every other built-in world is a file in builtin/."""
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
MATRIX_SUFFIXES = (".npz", ".mat")
MAX_WORLD_FILE_BYTES = 10_000_000
SUPPORTED_FORMATS_TEXT = (
    f"a table ({', '.join(TABLE_SUFFIXES)}), matrices ({', '.join(MATRIX_SUFFIXES)}), Python (.py), "
    "or a grid or Pacman board (.toml)"
)
MAP_KEY_PATTERN = re.compile(r"""^\s*["']?(grid|board)["']?\s*[=＝]""", re.IGNORECASE | re.MULTILINE)
GRID_PARAMETER_NAMES = ("noise", "step_reward")


def is_safe_name(name: str) -> bool:
    """Return whether a lesson or a saved run may open `name`: a built-in world, or gym:ID.

    gym:MODULE:ID is unsafe, because Gymnasium would import MODULE.
    """
    return name.lower() in BUILTIN_WORLD_NAMES or bool(re.fullmatch("gym:[^:]+", name))


def open_world(name: str) -> "World":
    """Open a built-in world, gym:ID or a file. A .py file is executed, so `name` must come from the user."""
    from hillcar_tui.formats.filesystem import expand_path

    if name.lower() in BUILTIN_WORLD_NAMES:
        return _load_builtin_world(name.lower())
    if name.startswith("gym:"):
        from hillcar_tui.loaders.gym_world import open_gym_world

        return open_gym_world(name)
    path = expand_path(name)
    is_file_name = path.suffix or path.name != name or path.is_file()
    if not is_file_name:
        raise make_unknown_name_error("world", name, BUILTIN_WORLD_NAMES)
    world = _read_world_file(name, path)
    world.path = path.absolute()
    return world


@cache
def _load_builtin_world(name: str) -> "World":
    if name in CAR_WORLD_LOCATIONS:
        module_name, attribute_name = CAR_WORLD_LOCATIONS[name].split(":")
        return getattr(import_module(f"hillcar_tui.core.worlds.{module_name}"), attribute_name)
    (path,) = (path for path in BUILTIN_DIRECTORY.iterdir() if path.stem.replace("_", "-") == name)
    world = _read_world_file(name, path)
    world.summary = ""
    return world


def _read_world_file(name: str, path: Path) -> "World":
    suffix = path.suffix.lower()
    is_builtin = name in BUILTIN_WORLD_NAMES
    if suffix == ".py":
        from hillcar_tui.loaders.mdp.python_module import read_python_world

        import_directory = None if is_builtin else path.resolve().parent
        return read_python_world(name, _read_source(path, is_builtin), directory=import_directory)
    if suffix in MATRIX_SUFFIXES:
        from hillcar_tui.loaders.mdp.matrices import read_matrix_world

        return read_matrix_world(name, path)
    if suffix in TABLE_SUFFIXES and not _is_map_in_text_file(path):
        from hillcar_tui.formats.delimited_text import read_delimited_table
        from hillcar_tui.loaders.mdp.transition_table import read_transition_table
        from hillcar_tui.loaders.recordings.columns import REQUIRED_COLUMNS

        return read_transition_table(name, read_delimited_table(path, REQUIRED_COLUMNS))
    if suffix == ".toml":
        return parse_map_world(name, _read_source(path, is_builtin), is_literal=is_builtin)
    return parse_map_world(name, _read_map_text(path))


def _read_source(path: Path, is_builtin: bool) -> str:
    from hillcar_tui.formats.filesystem import read_text

    if is_builtin:
        return path.read_text("utf-8")
    return read_text(path, MAX_WORLD_FILE_BYTES)


def _read_map_text(path: Path) -> str:
    """Return the text of a TOML map that has another extension. Raise BadInput for any other content."""
    from hillcar_tui.formats.filesystem import decode_text, read_bytes

    data = read_bytes(path, MAX_WORLD_FILE_BYTES)
    with suppress(BadInput):  # A binary file is an unsupported format too.
        text = decode_text(path, data)
        if MAP_KEY_PATTERN.search(text):
            return text
    raise BadInput(f"{path}: unsupported world format; a world file must be {SUPPORTED_FORMATS_TEXT}")


def _is_map_in_text_file(path: Path) -> bool:
    """Return whether `path` is a .txt file that contains a TOML map instead of a transition table."""
    from hillcar_tui.formats.filesystem import read_text

    return path.suffix.lower() == ".txt" and bool(MAP_KEY_PATTERN.search(read_text(path)))


def create_world_from_object(definition: Any) -> "World":
    """Create a world from (P, R), rows, a Gymnasium table, or an object with start, actions and outcomes."""
    from hillcar_tui.loaders import gym_table
    from hillcar_tui.loaders.mdp import matrices, python_module, transition_table

    name = "your world"
    if hasattr(definition, "outcomes") or (isinstance(definition, Mapping) and "outcomes" in definition):
        return python_module.create_python_world(name, definition)
    if isinstance(definition, Mapping):
        if gym_table.is_gym_table(definition):
            return gym_table.create_table_world(name, definition)
        return matrices.create_matrix_world(name, definition)
    if _is_matrix_pair(definition):
        transitions, rewards = definition
        return matrices.create_matrix_world(name, {"P": transitions, "R": rewards})
    if not isinstance(definition, Iterable):
        raise BadInput(
            "world must be a name, a file, (P, R), rows, or an object with start, actions and outcomes, "
            f"not {type(definition).__name__}"
        )
    if hasattr(definition, "to_dict"):  # Iterating over a pandas DataFrame would yield its column names.
        definition = definition.to_dict("records")
    return transition_table.create_world_from_rows(name, definition)


def _is_matrix_pair(definition: Any) -> bool:
    """Return whether `definition` is (P, R). In a table of two rows, definition[0][0] would be a state."""
    if not isinstance(definition, tuple) or len(definition) != 2:
        return False
    try:
        return not isinstance(definition[0][0], str | int | tuple)
    except (TypeError, LookupError):
        return False


def rebuild_saved_world(saved_world: "TabularWorld", parameters: Mapping[str, Any]) -> "World":
    """Return `saved_world` rebuilt with `parameters`, without executing any code that the saved run names."""
    from hillcar_tui.core.settings import Settings
    from hillcar_tui.loaders.mdp.validation import DEFAULT_START, apply_start_state

    name = saved_world.name
    saved_parameters = saved_world.parameter_values
    has_same_model_parameters = {**parameters, "start": None} == {**saved_parameters, "start": None}
    if has_same_model_parameters and parameters["start"] != DEFAULT_START:
        return apply_start_state(saved_world, parameters["start"])
    is_map = "start" not in saved_parameters
    if is_map and saved_world.source:
        return parse_map_world(name, saved_world.source, is_literal=True, overrides=parameters)
    if is_safe_name(name):
        return open_world(name).apply_settings(Settings(parameters=tuple(parameters.items())))
    raise BadInput(f"a saved run cannot rebuild {name} with other parameters; open that world again")


def parse_map_world(
    name: str, text: str, is_literal: bool = False, overrides: Mapping[str, Any] | None = None
) -> "World":
    """Parse a grid or a Pacman board from TOML `text`. `overrides` replaces a grid's parameter values.

    Unless `is_literal` is true, `map_normalization` normalizes and validates the text first. Saved runs in
    format 1 depend on literal parsing, so its result must never change.
    """
    from hillcar_tui.core.settings import WORLD_FILE_SETTING_NAMES
    from hillcar_tui.formats.toml_document import TomlDocument
    from hillcar_tui.loaders import grid_file, map_normalization, pacman_file, world_summary

    document = TomlDocument(name, text) if is_literal else map_normalization.parse_map_document(name, text)
    is_pacman = "board" in document.root
    map_keys = pacman_file.PACMAN_KEYS if is_pacman else grid_file.GRID_KEYS
    document.check_keys(document.root, (*map_keys, *WORLD_FILE_SETTING_NAMES, "note"))
    if not is_literal:
        map_normalization.normalize_map(document)

    world: World
    if is_pacman:
        world = pacman_file.read_pacman(name, document)
        summary = world_summary.summarize_board(world)
        require_reward = partial(map_normalization.require_board_reward, document, world)
    else:
        world = _read_parameterized_grid(name, document, overrides or {})
        summary = world_summary.summarize_grid(world)
        require_reward = partial(map_normalization.require_grid_reward, document, world)
    _apply_map_settings(world, document)
    if not is_literal:
        require_reward()
    world.source = document.source
    world.note = document.get_value(document.root, "note", str, "")
    world.is_user_defined = name not in BUILTIN_WORLD_NAMES
    world.summary = summary if world.is_user_defined else ""
    return world


def _read_parameterized_grid(
    name: str, document: "TomlDocument", overrides: Mapping[str, Any]
) -> "TabularWorld":
    from hillcar_tui.loaders.grid_file import read_grid

    original_source = document.source
    document.root |= overrides
    world = read_grid(name, document)
    parameters = {key: float(document.root.get(key, 0)) for key in GRID_PARAMETER_NAMES}
    world.declare_parameters(parameters, partial(parse_map_world, name, original_source, True))
    return world


def _apply_map_settings(world: "World", document: "TomlDocument") -> None:
    from hillcar_tui.core.settings import WORLD_FILE_SETTING_NAMES, validate_settings

    for key in WORLD_FILE_SETTING_NAMES:
        if key not in document.root:
            continue
        try:
            world.settings = {**world.settings, **validate_settings({key: document.root[key]})}
        except BadInput as error:
            raise document.make_error(error, key) from None
