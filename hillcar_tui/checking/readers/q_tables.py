"""Finds the Q-tables among a workspace's variables."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from hillcar_tui.checking.q_table.axis_orders import SubmittedQTable
from hillcar_tui.checking.q_table.world_mismatch import WorldTable, has_q_table_shape
from hillcar_tui.checking.readers.artifact import NAME_SEPARATOR, Artifact, ParseCandidate
from hillcar_tui.checking.readers.variable_names import NameTokens, strip_struct_prefix, tokenize_name
from hillcar_tui.common.types import Array
from hillcar_tui.core.worlds.world import World
from hillcar_tui.formats.array_files import NamedArrays

Q_REQUIRED_MESSAGE = "check needs Q, with a value for each action in each cell"
TABLE_PATTERN = re.compile(r"[qv](table|tab|values?|vals?|matrix|mat|func|sa|final)?|values?|table")
BACK_PATTERN = re.compile(r"[qv]?(back|backwards?|bwd?|bck|b|left|l|minus|m|neg|negative|n|rev|reverse)")
FORWARD_PATTERN = re.compile(r"[qv]?(forwards?|fwd?|for|f|right|r|plus|p|pos|positive)")
EXCLUDED_PATTERN = re.compile(
    r"[qv]?(counts?|visit.*|policy|pi|prob.*|rewards?|returns?|next|trans.*|traces?|hist.*|old|prev.*"
    r"|init.*|diff|delta|err.*|change)"
)
"""Tokens that name another array of a Q-table's shape, or an earlier copy of the table."""


def _has_standard_q_shape(array: Array, bins: tuple[int, int]) -> bool:
    """Return whether `array` is 3-D with two actions first or last, or a 2-D arrangement of `bins`."""
    if array.ndim == 3:
        return 2 in (array.shape[0], array.shape[2])
    x_count, xdot_count = bins
    cell_count = x_count * xdot_count
    return array.shape in (
        (cell_count, 2),
        (2, cell_count),
        (x_count, 2 * xdot_count),
        (2 * x_count, xdot_count),
    )


def is_plausible_q_shape(array: Array, bins: tuple[int, int]) -> bool:
    """Return whether the shape of `array` could give more than one value to each cell of some grid."""
    return array.ndim > 2 or (2 in array.shape and array.size > 4) or _has_standard_q_shape(array, bins)


def _is_complete_table(name: str, array: Array, bins: tuple[int, int]) -> bool:
    """Return whether `array` could hold both actions' values. An array named Q or V may have any grid."""
    if array.ndim == 3 and 2 not in array.shape:
        return False
    if strip_struct_prefix(name) in ("Q", "V"):
        return is_plausible_q_shape(array, bins)
    return _has_standard_q_shape(array, bins)


def find_hill_tables(variables: NamedArrays, bins: tuple[int, int]) -> list[Artifact]:
    """Return the arrays that are named like Q-tables, or else those whose values resemble one."""
    arrays = {
        name: array.astype(float)
        for name, array in variables.items()
        if array.ndim in (2, 3) and not _is_excluded_name(name)
    }
    complete_tables = {
        name: SubmittedQTable(array)
        for name, array in arrays.items()
        if _is_complete_table(name, array, bins)
    }
    per_action_tables = dict(_iterate_action_pairs(arrays))
    all_tables = complete_tables | per_action_tables

    # If one table is named like Q, a table with any other name holds other data, or is a copy for a plot.
    tables = {name: table for name, table in all_tables.items() if _is_table_name(name)}
    if tables:
        tables = _filter_trained_tables(tables) or tables
    else:
        tables = _filter_trained_tables(all_tables) or _filter_trained_tables(
            dict(_iterate_numbered_pairs(arrays))
        )

    primary_names = {name for name in tables if name in per_action_tables or _is_unqualified_table_name(name)}
    primary_names = primary_names or set(tables)
    return [
        Artifact(name, [ParseCandidate(table)], is_auxiliary=name not in primary_names)
        for name, table in tables.items()
    ]


def find_world_tables(variables: NamedArrays, world: World) -> list[Artifact]:
    """Return the arrays that have the shape of a Q-table of `world`, preferring those named like one."""
    names = [
        name
        for name, array in variables.items()
        if has_q_table_shape(array.shape, world) and not _is_excluded_name(name)
    ]
    names = list(filter(_is_unqualified_table_name, names)) or list(filter(_is_table_name, names)) or names
    return [Artifact(name, [ParseCandidate(WorldTable(world))]) for name in names]


def _is_excluded_name(name: str) -> bool:
    is_difference = tokenize_name(strip_struct_prefix(name))[:2] in (("d", "q"), ("d", "v"))
    return is_difference or any(map(EXCLUDED_PATTERN.fullmatch, tokenize_name(name)))


def _is_unqualified_table_name(name: str) -> bool:
    """Return whether `name` means only "Q-table", as `Q`, `q_table` and `Q2` do and `Q_std` does not."""
    tokens = tokenize_name(strip_struct_prefix(name))
    return all(token.isdigit() or token == "final" or TABLE_PATTERN.fullmatch(token) for token in tokens)


def _is_table_name(name: str) -> bool:
    field_name = strip_struct_prefix(name.split(NAME_SEPARATOR)[0])
    has_table_token = any(map(TABLE_PATTERN.fullmatch, tokenize_name(field_name)))
    return has_table_token or bool(re.fullmatch("(?i)[qv][a-z]+", field_name))


def _filter_trained_tables(tables: dict[str, SubmittedQTable]) -> dict[str, SubmittedQTable]:
    return {name: table for name, table in tables.items() if _has_trained_values(table.values)}


def _has_trained_values(values: Array) -> bool:
    """Return whether `values` could be Q. Counts and policies are integers, and probabilities in [0, 1]."""
    if (values == values.round()).all():
        return False
    return not (values.min() >= 0 and values.max() <= 1)


def _iterate_action_pairs(arrays: NamedArrays) -> Iterator[tuple[str, SubmittedQTable]]:
    """Yield the tables that are stored as one array for each action, such as Q_back and Q_forward."""
    # The key is the tokens before the action, the tokens after it, and the shape.
    groups: dict[tuple[NameTokens, NameTokens, tuple[int, ...]], dict[int, str]] = defaultdict(dict)
    for name, array in arrays.items():
        if array.ndim != 2:
            continue
        tokens = tokenize_name(name)
        for index, token in enumerate(tokens):
            prefix = tokens[:index]
            if token[0] in "qv":
                prefix += (token[0],)
            for action, pattern in enumerate((BACK_PATTERN, FORWARD_PATTERN)):
                if pattern.fullmatch(token):
                    groups[prefix, tokens[index + 1 :], array.shape][action] = name

    for names_by_action in groups.values():
        if len(names_by_action) != 2:
            continue
        back_name = names_by_action[0]
        forward_name = names_by_action[1]
        if _is_table_name(back_name) or len(tokenize_name(back_name)) == 1:
            values = np.stack([arrays[back_name], arrays[forward_name]], axis=2)
            yield (
                NAME_SEPARATOR.join([back_name, forward_name]),
                SubmittedQTable(values, has_action_labels=True),
            )


def _iterate_numbered_pairs(arrays: NamedArrays) -> Iterator[tuple[str, SubmittedQTable]]:
    """Yield pairs such as Q1 and Q2, or two sheets, whose names do not specify the order of the actions."""
    groups: dict[tuple[str, tuple[int, ...]], list[str]] = defaultdict(list)
    for name, array in arrays.items():
        is_meshgrid = (array == array[:1]).all() or (array == array[:, :1]).all()
        if array.ndim == 2 and min(array.shape) > 2 and not is_meshgrid:
            stem = re.sub(r"[\d_ ]", "", name)
            groups[stem, array.shape].append(name)
    for names in map(sorted, groups.values()):
        if len(names) == 2:
            values = np.stack([arrays[name] for name in names], axis=2)
            yield NAME_SEPARATOR.join(names), SubmittedQTable(values)
