"""Estimates a world from a recording, for a replay that specifies no world."""

from collections.abc import Sequence

import numpy as np

from hillcar_tui.common.formatting import format_count
from hillcar_tui.core.recording import Recording
from hillcar_tui.core.transition_model import OutcomeArrays
from hillcar_tui.core.worlds.tabular import TabularWorld
from hillcar_tui.core.worlds.world import World


def build_empirical_world(
    action_names: Sequence[str], state_names: Sequence[str], recording: Recording
) -> TabularWorld:
    """Build the maximum-likelihood MDP of `recording`. Only a state's recorded actions are legal in it."""
    pair_indices = recording.state_indices * len(action_names) + recording.actions
    # Transitions have equal keys if they have the same state, action, next state and terminal flag.
    outcome_keys = (
        pair_indices * len(state_names) + recording.next_state_indices
    ) * 2 + recording.terminal_mask
    _, first_occurrences, outcome_indices, outcome_counts = np.unique(
        outcome_keys, return_index=True, return_inverse=True, return_counts=True
    )
    pair_counts = np.bincount(pair_indices)[pair_indices[first_occurrences]]
    outcomes = OutcomeArrays(
        states=recording.state_indices[first_occurrences],
        actions=recording.actions[first_occurrences],
        probabilities=outcome_counts / pair_counts,
        next_states=recording.next_state_indices[first_occurrences],
        rewards=np.bincount(outcome_indices, weights=recording.rewards) / outcome_counts,
        terminal_mask=recording.terminal_mask[first_occurrences],
    )
    start_probabilities = (np.arange(len(state_names)) == recording.state_indices[0]).astype(float)
    world = TabularWorld("recorded", action_names, state_names, outcomes, start_probabilities)
    world.is_empirical = True
    world.settings = {"gamma": 1.0, "alpha": 0.5}
    return world


def describe_recording(recording: Recording, world: World) -> str:
    """Return a one-line summary of `recording`: its size, its first state, and how its episodes end."""
    transition_count = len(recording.episode_end_mask)
    state_count = len(np.union1d(recording.state_indices, recording.next_state_indices))
    action_count = len(np.unique(recording.actions))
    first_state = recording.states[recording.state_indices[0]]
    terminated_count = int(recording.terminal_mask.sum())
    truncated_count = recording.episode_count - terminated_count
    return (
        f"{format_count(transition_count, 'transition')}, {format_count(state_count, 'state')}, "
        f"{format_count(action_count, 'action')}; "
        f"first start {world.get_state_name(first_state)}; "
        f"{format_count(recording.episode_count, 'episode')} "
        f"({terminated_count:,} ended, {truncated_count:,} cut off)"
    )
