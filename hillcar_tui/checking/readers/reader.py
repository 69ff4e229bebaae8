"""Finds the artifacts in a file of any supported format."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hillcar_tui.checking.q_table.axis_orders import SubmittedQTable
from hillcar_tui.checking.q_table.world_mismatch import (
    WorldTable,
    describe_q_table_shape,
    has_q_table_shape,
)
from hillcar_tui.checking.readers.artifact import Artifact, ParseCandidate
from hillcar_tui.checking.readers.header_table import parse_labelled_table
from hillcar_tui.checking.readers.log_instructions import format_log_instructions
from hillcar_tui.checking.readers.numeric_block import NumericBlock
from hillcar_tui.checking.readers.q_tables import (
    Q_REQUIRED_MESSAGE,
    find_hill_tables,
    find_world_tables,
    is_plausible_q_shape,
)
from hillcar_tui.checking.readers.transition_log import find_transition_logs, read_transition_log
from hillcar_tui.checking.readers.vectors import find_car_artifacts
from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.types import Array
from hillcar_tui.core.worlds.hill import HILL
from hillcar_tui.formats.array_files import ARRAY_FILE_SUFFIXES, NamedArrays, read_variables
from hillcar_tui.formats.delimited_text import MAX_TABLE_BYTES, DelimitedTable, normalize_title, parse_tables
from hillcar_tui.formats.filesystem import read_bytes
from hillcar_tui.formats.unsupported_formats import get_unsupported_format_reason
from hillcar_tui.loaders.recordings.columns import REQUIRED_COLUMNS
from hillcar_tui.simulation.run_config import RunConfig

MAX_LISTED_NAMES = 12


class SubmissionContents(NamedTuple):
    artifacts: list[Artifact]
    names: list[str]
    """The names of all the file's arrays or sheets."""
    unreadable_variable_hint: str | None = None


class SubmissionReader(NamedTuple):
    path: Path
    config: RunConfig
    is_world_explicit: bool

    def read_contents(self) -> SubmissionContents:
        """Read the file at `path`. Raise BadInput unless it contains at least one artifact."""
        data = read_bytes(self.path, MAX_TABLE_BYTES)
        if reason := get_unsupported_format_reason(self.path, data):
            raise BadInput(f"{self.path}: {reason}")
        if self.path.suffix.lower() in ARRAY_FILE_SUFFIXES:
            variables, advice = read_variables(self.path, data)
            contents = SubmissionContents(self._parse_workspace(variables), list(variables), advice)
        else:
            contents = self._parse_delimited_tables(parse_tables(self.path, data))
        if not contents.artifacts:
            raise BadInput(f"{self.path}: {self._describe_missing_artifacts(contents)}")
        return contents

    def _describe_missing_artifacts(self, contents: SubmissionContents) -> str:
        if contents.unreadable_variable_hint:
            return contents.unreadable_variable_hint
        message = "no Q-table, log or trajectory (u, x, xdot) was found"
        if any(contents.names):
            message += f" among {', '.join(contents.names[:MAX_LISTED_NAMES])}"
        return " ".join([f"{message}.", *format_log_instructions(self.path)])

    def _parse_workspace(self, variables: NamedArrays) -> list[Artifact]:
        numeric_arrays = {name: array for name, array in variables.items() if array.dtype.kind != "U"}
        car_artifacts = list(find_car_artifacts(numeric_arrays))
        used_names = {name for artifact in car_artifacts for name in artifact.variable_names}
        unused_arrays = {name: array for name, array in numeric_arrays.items() if name not in used_names}
        artifacts = [
            *find_transition_logs(self.path, variables, self.config.world, self.is_world_explicit),
            *self._find_tables(unused_arrays),
            *car_artifacts,
        ]
        if artifacts:
            return artifacts

        table_names = [name for name, array in unused_arrays.items() if array.ndim > 1]
        table_names = [name for name in table_names if name.lower() in ("q", "v")] or table_names
        if len(table_names) != 1:
            return []
        (name,) = table_names
        return [Artifact(name, self._parse_single_table(unused_arrays[name], is_v_possible=name != "Q"))]

    def _find_tables(self, variables: NamedArrays) -> list[Artifact]:
        if self.config.base_world is HILL:
            return find_hill_tables(variables, self.config.settings.grid_shape)
        return find_world_tables(variables, self.config.world)

    def _has_world_table_header(self, table: DelimitedTable) -> bool:
        """Return whether `table` has a column per action and a row per state of a world that is not HILL."""
        world = self.config.world
        columns = {action: (normalize_title(action),) for action in world.actions}
        if self.config.base_world is HILL or table.find_present_columns(columns) != set(columns):
            return False
        return len(table.read_rows(columns)) == world.state_count

    def _parse_world_table(self, table: Array) -> list[ParseCandidate]:
        world = self.config.world
        if has_q_table_shape(table.shape, world):
            return [ParseCandidate(WorldTable(world))]
        raise BadInput(
            f"{self.path}: a {_format_shape(table)} table is not a Q-table of {world.name}, "
            f"which has {describe_q_table_shape(world)}"
        )

    def _parse_single_table(
        self, table: Array, is_v_possible: bool, has_action_labels: bool = False
    ) -> list[ParseCandidate]:
        """Parse the file's only `table` as Q. Raise BadInput if its shape is not that of a Q-table."""
        if self.config.base_world is not HILL:
            return self._parse_world_table(table)
        has_two_blocks = max(table.shape) == 2 * min(table.shape) and not is_v_possible
        if has_two_blocks or is_plausible_q_shape(table, self.config.settings.grid_shape):
            return [ParseCandidate(SubmittedQTable(table.astype(float), has_action_labels=has_action_labels))]
        raise BadInput(
            f"{self.path}: a {_format_shape(table)} table has the shape of V, with one value for each cell; "
            f"{Q_REQUIRED_MESSAGE}, as [x, ẋ, u]. If it is Q in two blocks, specify --bins, "
            "and if it is from another world, specify --world"
        )

    def _parse_delimited_tables(self, tables: list[DelimitedTable]) -> SubmissionContents:
        """Parse `tables`. Unlabelled matrices become variables, so that each may hold one action's table."""
        artifacts = []
        matrices = {}
        for table in tables:
            if candidates := self._parse_table_with_header(table):
                artifacts.append(Artifact(table.sheet_name, candidates))
            elif len(tables) == 1:
                artifacts += self._parse_single_block(NumericBlock(table))
            else:
                with suppress(BadInput):  # A sheet of notes is listed as not checked.
                    block = NumericBlock(table)
                    if car_artifacts := _find_block_car_artifacts(block):
                        artifacts += car_artifacts
                    else:
                        matrices[table.sheet_name] = block.parse_matrix().squeeze()
        variables = {name: matrix for name, matrix in matrices.items() if matrix.size > 1}
        artifacts += self._find_tables(variables)
        artifacts += find_car_artifacts(variables)
        return SubmissionContents(artifacts, [table.sheet_name for table in tables])

    def _parse_table_with_header(self, table: DelimitedTable) -> list[ParseCandidate]:
        """Return the parses of `table`. There are none unless its header is recognised."""
        if table.find_present_columns(REQUIRED_COLUMNS) >= {"state", "next_state"}:
            return read_transition_log(table, self.config.world, self.is_world_explicit)
        if self._has_world_table_header(table):
            return [ParseCandidate(WorldTable(self.config.world))]
        return parse_labelled_table(table)

    def _parse_single_block(self, block: NumericBlock) -> list[Artifact]:
        """Parse a `block` that is the whole file."""
        world = self.config.world
        if self.config.base_world is not HILL and len(block.records) in (
            world.state_count,
            len(world.actions),
        ):
            return [Artifact("", self._parse_world_table(block.parse_matrix()))]
        if artifacts := _find_block_car_artifacts(block):
            return artifacts

        matrix = block.parse_matrix()
        row_count, column_count = matrix.shape
        is_odd_rectangle = matrix.size % 2 == 1 and row_count != column_count
        has_trajectory_shape = 3 in matrix.shape
        if min(matrix.shape) < 2 or is_odd_rectangle or has_trajectory_shape:
            return []
        has_action_labels = block.has_action_labels and column_count == 2
        candidates = self._parse_single_table(
            matrix, is_v_possible=False, has_action_labels=has_action_labels
        )
        return [Artifact("", candidates)]


def _find_block_car_artifacts(block: NumericBlock) -> list[Artifact]:
    if rows_by_label := block.parse_labelled_rows():
        return list(find_car_artifacts(rows_by_label))
    if candidates := block.parse_car_data():
        return [Artifact(block.table.sheet_name, candidates)]
    return []


def _format_shape(table: Array) -> str:
    return " × ".join(map(str, table.shape))
