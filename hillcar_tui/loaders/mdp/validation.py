"""Validates the outcomes of an MDP from any input format, and builds a world from them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.types import Array
from hillcar_tui.core.transition_model import OutcomeArrays
from hillcar_tui.core.worlds.tabular import TabularWorld
from hillcar_tui.formats.delimited_text import MAX_MAGNITUDE
from hillcar_tui.loaders import world_summary
from hillcar_tui.loaders.world_catalog import BUILTIN_WORLD_NAMES

MAX_STATES = 500_000
MAX_ACTIONS = 500
MAX_STATE_ACTION_PAIRS = 10_000_000
MAX_OUTCOMES = 5_000_000
PROBABILITY_SUM_TOLERANCE = 0.005
"""The allowed deviation of a probability sum from 1. It accepts 0.333 for one third."""
NORMALIZATION_THRESHOLD = 1e-9
"""Probabilities whose sum is within this of 1 are not rescaled, so they keep their exact values."""
DEFAULT_START = "auto"


def check_size_limits(name: str, state_count: int, action_count: int, outcome_count: int) -> None:
    for count, limit, unit in (
        (state_count, MAX_STATES, "states"),
        (action_count, MAX_ACTIONS, "actions"),
        (state_count * action_count, MAX_STATE_ACTION_PAIRS, "states times actions"),
        (outcome_count, MAX_OUTCOMES, "outcomes"),
    ):
        if count > limit:
            raise BadInput(f"{name}: more than the limit of {limit:,} {unit}")


def build_mdp_world(
    name: str,
    action_names: Sequence[str],
    state_names: Sequence[str],
    outcomes: OutcomeArrays,
    start_distribution: Array | None = None,
    format_location: Callable[[int], str] | None = None,
) -> TabularWorld:
    """Validate `outcomes` and build a world. Without `start_distribution`, it starts in state 0.

    `format_location` maps an outcome's index to its source location, such as ", line 7", for error messages.
    """
    check_size_limits(name, len(state_names), len(action_names), len(outcomes.states))
    if not len(outcomes.states):
        raise BadInput(f"{name}: no state has an action")
    if start_distribution is None:
        start_distribution = _create_one_hot_vector(0, len(state_names))
    world = TabularWorld(
        name=name,
        actions=action_names,
        state_names=state_names,
        outcomes=validate_outcomes(name, action_names, state_names, outcomes, format_location),
        start_probabilities=start_distribution,
    )
    world.is_user_defined = name not in BUILTIN_WORLD_NAMES
    world.declare_parameters({"start": DEFAULT_START}, partial(_apply_start_parameter, world))
    _validate_start_states(world)
    _update_summary(world)
    return world


def validate_outcomes(
    name: str,
    action_names: Sequence[str],
    state_names: Sequence[str],
    outcomes: OutcomeArrays,
    format_location: Callable[[int], str] | None = None,
) -> OutcomeArrays:
    """Validate `outcomes`. Return those with a nonzero probability, with rounded sums rescaled to 1."""
    pair_indices = outcomes.states.astype(np.int64) * len(action_names) + outcomes.actions
    probabilities = outcomes.probabilities
    probability_sums = np.bincount(pair_indices, probabilities)[pair_indices]
    if invalid_outcome := _find_invalid_outcome(outcomes, probability_sums):
        index, problem = invalid_outcome
        location = format_location(index) if format_location else ""
        state_name = state_names[outcomes.states[index]]
        action_name = action_names[outcomes.actions[index]]
        raise BadInput(f"{name}{location}: state {state_name}, action {action_name}: {problem}")

    needs_rescaling = abs(probability_sums - 1) > NORMALIZATION_THRESHOLD
    normalized_probabilities = np.where(needs_rescaling, probabilities / probability_sums, probabilities)
    outcomes = outcomes._replace(probabilities=normalized_probabilities)
    is_possible = probabilities > 0
    if is_possible.all():
        return outcomes
    return OutcomeArrays(*(column[is_possible] for column in outcomes))


def _find_invalid_outcome(outcomes: OutcomeArrays, probability_sums: Array) -> tuple[int, str] | None:
    """Return the index of an invalid outcome and a description of its error, or None."""
    probabilities = outcomes.probabilities
    is_probability_valid = (probabilities >= 0) & (probabilities <= 1 + PROBABILITY_SUM_TOLERANCE)
    if not is_probability_valid.all():
        index = int(is_probability_valid.argmin())
        return index, f"{probabilities[index]:g} is not a probability"

    is_reward_valid = abs(outcomes.rewards) < MAX_MAGNITUDE
    if not is_reward_valid.all():
        index = int(is_reward_valid.argmin())
        return index, f"a reward must be a number under {MAX_MAGNITUDE:g}, not {outcomes.rewards[index]}"

    is_sum_valid = abs(probability_sums - 1) <= PROBABILITY_SUM_TOLERANCE
    if not is_sum_valid.all():
        index = int(is_sum_valid.argmin())
        return index, f"the probabilities sum to {probability_sums[index]:.6g}, and must sum to 1"
    return None


def _apply_start_parameter(world: TabularWorld, parameters: Mapping[str, Any]) -> TabularWorld:
    return apply_start_state(world, parameters["start"])


def apply_start_state(world: TabularWorld, start: str) -> TabularWorld:
    """Return a copy of `world` that starts in the state named `start`, or `world` for DEFAULT_START."""
    if start == DEFAULT_START:
        return world
    start_state = int(world.parse_state(start)[0])
    world_copy = copy(world)
    world_copy.parameter_values = {**world.parameter_values, "start": start}
    world_copy.set_start_distribution(_create_one_hot_vector(start_state, world.state_count))
    _validate_start_states(world_copy)
    _update_summary(world_copy)
    return world_copy


def _create_one_hot_vector(index: int, length: int) -> Array:
    return np.eye(1, length, index)[0]


def _validate_start_states(world: TabularWorld) -> None:
    is_terminal_start = (world.start_probabilities > 0) & ~world.legal_mask.any(axis=1)
    if is_terminal_start.any():
        state_name = world.state_names[int(is_terminal_start.argmax())]
        raise BadInput(f"{world.name}: the start state {state_name} has no actions")


def _update_summary(world: TabularWorld) -> None:
    world.summary = "; ".join([world_summary.summarize_table(world), *world.summary_notes])


def add_summary_notes(world: TabularWorld, notes: Iterable[str]) -> None:
    """Append `notes` to the world's summary. They persist when the start state changes."""
    new_notes = tuple(notes)
    world.summary_notes = (*world.summary_notes, *new_notes)
    world.summary = "; ".join([world.summary, *new_notes])
