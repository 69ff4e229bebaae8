"""Reads a policy: a table with the columns `state`, `action` and, optionally, `probability`."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.types import Array
from hillcar_tui.core.planning.policies import UserPolicy, create_user_policy
from hillcar_tui.core.worlds.world import World
from hillcar_tui.formats.cell_escaping import format_name, parse_names
from hillcar_tui.formats.delimited_text import (
    MISSING_VALUE_TOKENS,
    DelimitedTable,
    parse_float_or_nan,
    read_delimited_table,
)
from hillcar_tui.formats.filesystem import expand_path
from hillcar_tui.formats.workbook import format_tsv_lines
from hillcar_tui.loaders.mdp.transition_table import PROBABILITY_ALIASES
from hillcar_tui.loaders.mdp.validation import PROBABILITY_SUM_TOLERANCE

POLICY_COLUMNS = {
    "state": ("state", "s"),
    "action": ("action", "a", "policy", "pi", "π"),
    "probability": PROBABILITY_ALIASES,
}


def read_policy(name: str) -> UserPolicy:
    table = read_delimited_table(expand_path(name), {"action": POLICY_COLUMNS["action"]})
    return create_user_policy(name, partial(_build_policy_matrix, table))


def create_policy_from_mapping(policy: Mapping[Any, Any]) -> UserPolicy:
    """Create a policy from a mapping of each state to an action, or to a mapping of action probabilities."""
    rows = []
    for state, choice in policy.items():
        action_probabilities = choice if isinstance(choice, Mapping) else {choice: 1}
        for action, probability in action_probabilities.items():
            rows.append((format_name(state), format_name(action), probability))
    table = DelimitedTable(Path("the policy"), format_tsv_lines([POLICY_COLUMNS, *rows]))
    return create_user_policy("yours", partial(_build_policy_matrix, table))


def _build_policy_matrix(table: DelimitedTable, world: World) -> Array:
    """Return π[s, a] for `world`. `table` may omit only the states that have at most one legal action."""
    header = table.find_header(POLICY_COLUMNS, ["probability"])
    line_numbers, rows = zip(*table.iterate_rows(header), strict=True)
    state_names = parse_names([row[0] for row in rows])
    action_names = parse_names([row[1] for row in rows])
    policy = np.zeros(world.legal_mask.shape)
    for index, row in enumerate(rows):
        probability_text = row[2] if len(row) > 2 else ""
        try:
            _add_policy_entry(
                policy, world, state_names[index].text, action_names[index].text, probability_text
            )
        except BadInput as error:
            raise table.make_error(error, line_numbers[index]) from None

    has_implicit_action = (world.legal_mask.sum(axis=1) == 1) & ~policy.any(axis=1)
    policy[has_implicit_action] = world.legal_mask[has_implicit_action]
    return _normalize_policy(table, world, policy)


def _add_policy_entry(
    policy: Array, world: World, state_name: str, action_name: str, probability_text: str
) -> None:
    """Add one row's probability to `policy`. A row for a terminal state is validated, but adds nothing."""
    cell = int(world.physics.get_cell(world.parse_state(state_name)))
    is_terminal = not world.legal_mask[cell].any()
    if is_terminal and action_name.lower() in MISSING_VALUE_TOKENS:
        return
    if action_name in world.action_symbols:
        action = world.action_symbols.index(action_name)
    else:
        action = world.get_action_index(action_name)

    probability = parse_float_or_nan(probability_text) if probability_text.strip() else 1.0
    if not 0 <= probability <= 1:
        raise BadInput(
            f"probability must be from 0 to 1, such as 0.5, 1/2 or 50%, not {probability_text[:40]!r}"
        )
    if world.legal_mask[cell, action]:
        policy[cell, action] += probability
    elif probability and not is_terminal:
        raise BadInput(f"{world.actions[action]} is illegal in state {state_name}")


def _normalize_policy(table: DelimitedTable, world: World, policy: Array) -> Array:
    """Scale each nonterminal state's row to sum to 1. Raise BadInput if its sum is outside the tolerance."""
    row_sums = np.where(world.legal_mask.any(axis=1), policy.sum(axis=1), 1)
    is_invalid = abs(row_sums - 1) > PROBABILITY_SUM_TOLERANCE
    if is_invalid.any():
        cell = int(is_invalid.argmax())
        if row_sums[cell]:
            problem = f"the probabilities sum to {row_sums[cell]:.6g}, and must sum to 1"
        else:
            problem = "the policy has no row for this state"
        raise table.make_error(f"state {world.cell_name(cell)}: {problem}")
    return policy / row_sums[:, None]
