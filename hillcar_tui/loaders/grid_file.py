"""Reads a grid world from its TOML file."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from hillcar_tui.common.errors import make_unknown_name_error
from hillcar_tui.core.worlds.grid import GridSpec, build_grid_world
from hillcar_tui.core.worlds.layouts import Square
from hillcar_tui.core.worlds.tabular import TabularWorld
from hillcar_tui.formats.toml_document import MAX_TOML_MAGNITUDE, TomlDocument

GRID_KEYS = (
    "grid", "noise", "step_reward", "bump", "bump_reward", "start", "ends", "moves", "jumps", "traps",
    "ladder", "slide", "goal",
)  # fmt: skip
UNNAMED_CELL_TOKENS = (".", "_", "#")
MAX_CELLS = 250_000
MAX_SMALL_GRID_SIZE = 12
"""A grid with more rows or columns than this gets a step limit that is proportional to its size."""
MIN_STEP_LIMIT = 100
COORDINATES_PATTERN = re.compile(r"(\d{1,6}) *, *(\d{1,6})")


def read_grid(name: str, document: TomlDocument) -> TabularWorld:
    spec = _GridParser(document).parse_spec()
    world = build_grid_world(name, spec)
    if not world.legal_mask[world.start_cell].any():
        key = "start" if "start" in document.root else "grid"
        raise document.make_error(
            f"the start cell {world.cell_name(world.start_cell)} has no legal action", key
        )
    if not world.model.can_terminate or max(spec.walls.shape) > MAX_SMALL_GRID_SIZE:
        world.settings = {"steps": max(MIN_STEP_LIMIT, 4 * sum(spec.walls.shape))}
    return world


def parse_exit_reward(token: str) -> float | None:
    """Return the number that a map's `token` denotes, or None if it is not a number."""
    try:
        return float(token.replace("−", "-"))
    except ValueError:
        return None


class _GridParser:
    """Converts a TOML document to a GridSpec, resolving cell names and coordinates to squares."""

    def __init__(self, document: TomlDocument) -> None:
        self._document = document
        self._rows, self._line_numbers = document.get_map_cells("grid", MAX_CELLS)
        walls = np.array([[token == "#" for token in row] for row in self._rows])
        self._spec = GridSpec(walls=walls, start=(-1, -1))  # `_parse_start` sets the start.
        self._squares_by_name: dict[str, Square] = {}
        self._trap_names_by_square: dict[Square, str] = {}

    def parse_spec(self) -> GridSpec:
        self._parse_dynamics()
        trap_tables = self._get_root_value("traps", dict, {})
        self._parse_cells(trap_tables)
        self._parse_start()
        self._spec.terminal_squares = self._resolve_square_list("ends")
        self._spec.decorations = dict.fromkeys(self._resolve_square_list("ladder"), "ladder")
        self._spec.decorations |= dict.fromkeys(self._resolve_square_list("slide"), "slide")
        self._parse_goals()
        self._parse_traps(trap_tables)
        self._parse_jumps()
        self._parse_moves()
        return self._spec

    def _get_root_value(self, key: str, expected_type: type, default: Any) -> Any:
        return self._document.get_value(self._document.root, key, expected_type, default)

    def _parse_dynamics(self) -> None:
        spec = self._spec
        spec.noise = self._get_root_value("noise", float, 0.0)
        if not 0 <= spec.noise <= 1:
            raise self._document.make_error(
                f"noise must be a number from 0 to 1, not {spec.noise:g}", "noise"
            )
        spec.step_reward = self._get_root_value("step_reward", float, 0.0)
        spec.is_blocked_move_legal = self._get_root_value("bump", bool, True)
        spec.blocked_move_reward = self._get_root_value("bump_reward", float, spec.step_reward)

    def _parse_cells(self, trap_tables: Mapping[str, Any]) -> None:
        """Record each token of the map that is a trap, an exit reward or a cell name."""
        for row, (tokens, line_number) in enumerate(zip(self._rows, self._line_numbers, strict=True)):
            for column, token in enumerate(tokens):
                if token in UNNAMED_CELL_TOKENS:
                    continue
                if token in trap_tables:
                    self._trap_names_by_square[row, column] = token
                    continue
                exit_reward = parse_exit_reward(token)
                if exit_reward is None:
                    self._validate_cell_name(token, line_number)
                    self._squares_by_name[token] = (row, column)
                elif abs(exit_reward) <= MAX_TOML_MAGNITUDE:
                    self._spec.exit_rewards[row, column] = exit_reward
                else:
                    requirement = f"an exit reward must have a magnitude of at most {MAX_TOML_MAGNITUDE:g}"
                    raise self._document.make_error(f"{requirement}, not {token}", line_number)
        self._spec.square_names = {
            square: name for name, square in self._squares_by_name.items() if name != "S"
        }

    def _validate_cell_name(self, name: str, line_number: int) -> None:
        if name in self._squares_by_name:
            message = f"two cells have the name {name[:40]!r}"
        elif not name.isprintable() or re.fullmatch(r"[-+]?\d+,\d+", name):
            message = f"{name[:40]!r} is not a valid cell name; write a decimal number with a point"
        elif "#" in name or ".." in name:
            message = f"{name[:40]!r} looks like several cells; put spaces between them"
        else:
            return
        raise self._document.make_error(message, line_number)

    def _parse_start(self) -> None:
        """Set the start from the key `start`, or else the cell S, the cell s, or the first open square."""
        if "start" not in self._document.root and "S" not in self._squares_by_name:
            self._squares_by_name["S"] = self._squares_by_name.get("s", self._find_first_open_square())
        self._spec.start = self._resolve_square(self._get_root_value("start", str, "S"))

    def _find_first_open_square(self) -> Square:
        for row, column in np.argwhere(~self._spec.walls).tolist():
            square = (row, column)
            if square not in self._spec.exit_rewards and square not in self._trap_names_by_square:
                return square
        raise self._document.make_error("the grid has no open cell to start from", "grid")

    def _parse_goals(self) -> None:
        goal = self._document.root.get("goal")
        if goal is None:
            return
        if isinstance(goal, str):
            goal_squares = [self._resolve_square(goal)]
        else:
            goal_squares = self._resolve_square_list("goal")
        if not set(goal_squares) <= {*self._spec.exit_rewards, *self._spec.terminal_squares}:
            message = f"goal must name an exit or a cell listed in ends, not {repr(goal)[:40]}"
            raise self._document.make_error(message, "goal")
        self._spec.goal_squares = goal_squares

    def _parse_traps(self, trap_tables: Mapping[str, Any]) -> None:
        for square, trap_name in self._trap_names_by_square.items():
            trap = self._document.get_value(trap_tables, trap_name, dict)
            self._document.check_keys(trap, ("to", "reward"))
            destination = self._resolve_square(trap["to"]) if "to" in trap else self._spec.start
            reward = self._document.get_value(trap, "reward", float)
            self._spec.traps[square] = (destination, reward)

    def _parse_jumps(self) -> None:
        for jump in self._document.get_tables("jumps", ("from", "to", "reward")):
            origin, destination = self._resolve_endpoints(jump)
            reward = self._document.get_value(jump, "reward", float, self._spec.step_reward)
            self._spec.jumps[origin] = (destination, reward)

    def _parse_moves(self) -> None:
        for move in self._document.get_tables("moves", ("from", "to", "reward", "one_way")):
            origin, destination = self._resolve_endpoints(move)
            distance = abs(origin[0] - destination[0]) + abs(origin[1] - destination[1])
            if distance != 1:
                message = f"{move['from']} and {move['to']} are not neighbours; use jumps"
                raise self._document.make_error(message, move["to"])
            reward = self._document.get_value(move, "reward", float, self._spec.step_reward)
            self._spec.move_rewards[origin, destination] = reward
            if self._document.get_value(move, "one_way", bool, False):
                self._spec.blocked_moves.append((destination, origin))

    def _resolve_endpoints(self, table: Mapping[str, Any]) -> tuple[Square, Square]:
        origin = self._resolve_square(self._document.get_value(table, "from", str))
        destination = self._resolve_square(self._document.get_value(table, "to", str))
        return origin, destination

    def _resolve_square_list(self, key: str) -> list[Square]:
        return [self._resolve_square(reference) for reference in self._get_root_value(key, list, [])]

    def _resolve_square(self, reference: object) -> Square:
        """Return the square that `reference` denotes, as a cell name or as "row,column"."""
        text = str(reference)
        if text in self._squares_by_name:
            return self._squares_by_name[text]
        coordinates = COORDINATES_PATTERN.fullmatch(text)
        if coordinates is None:
            error = make_unknown_name_error("cell", text, [*self._squares_by_name, "row,column"])
            raise self._document.make_error(error, text)
        row, column = map(int, coordinates.groups())
        row_count, column_count = self._spec.walls.shape
        is_in_bounds = row < row_count and column < column_count
        if not is_in_bounds or self._spec.walls[row, column] or (row, column) in self._trap_names_by_square:
            raise self._document.make_error(f"{text} is not an open cell", text)
        return row, column
