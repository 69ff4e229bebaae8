"""Queries on one cell: its transitions, and the history of its values."""

import numpy as np

from hillcar_tui.common.formatting import format_number
from hillcar_tui.common.types import Array
from hillcar_tui.core.worlds.custom_reward import UndefinedRewardError
from hillcar_tui.core.worlds.world import World
from hillcar_tui.simulation.simulation import Simulation
from hillcar_tui.simulation.snapshot import RunSnapshot

MIN_SAMPLES = 4
MAX_SAMPLES = 48
MAX_SAMPLED_ENTRIES = 6_000_000
"""The limit on table entries over all samples, so a large table gets fewer samples."""
MAX_LISTED_OUTCOMES = 4


def describe_transitions(snapshot: RunSnapshot, cell: int) -> dict[int, str]:
    """Describe the outcomes of each legal action in `cell`, such as "0,1 80%  1,0 10%"."""
    world = snapshot.world
    actions = np.flatnonzero(world.legal_mask[cell]).tolist()
    if world.has_stochastic_transitions:
        return {action: _describe_stochastic_transition(world, cell, action) for action in actions}
    state = world.get_cell_states(snapshot.trajectory.states[-1])[cell]
    return {action: _describe_deterministic_transition(world, state, action) for action in actions}


def _describe_stochastic_transition(world: World, cell: int, action: int) -> str:
    model = world.model
    outcome_indices = sorted(
        model.get_outcome_range(cell, action), key=lambda index: -model.probabilities[index]
    )
    descriptions = []
    for index in outcome_indices[:MAX_LISTED_OUTCOMES]:
        next_cell = model.next_states[index]
        name = "end" if next_cell == world.state_count else world.cell_name(next_cell)
        descriptions.append(f"{name} {model.probabilities[index]:.0%}")
    return "  ".join(descriptions)


def _describe_deterministic_transition(world: World, state: Array, action: int) -> str:
    next_state = np.zeros(world.state_dimensions)
    try:
        reward, is_terminal = world.cell_physics.apply_action(state, action, 0.0, next_state)
    except UndefinedRewardError:
        return f"{world.get_state_name(next_state)} r undefined"
    name = "end" if is_terminal else world.get_state_name(next_state)
    return f"{name} r {format_number(reward, 2)}"


def sample_value_history(run_copy: Simulation) -> tuple[Array, Array]:
    """Return the episode counts at evenly spaced ticks, and Q at each, or V if the method has no Q.

    This seeks `run_copy`, so the caller must pass a copy.
    """
    timeline = run_copy.timeline
    last_tick = run_copy.tick
    entry_count = run_copy.world.legal_mask.size
    sample_count = int(np.clip(MAX_SAMPLED_ENTRIES // entry_count, MIN_SAMPLES, MAX_SAMPLES))
    ticks = np.linspace(0, last_tick, sample_count).astype(int).tolist()
    if last_tick > sample_count * timeline.checkpoint_interval:
        # The checkpoints are denser than the samples, and need no replay.
        ticks[:-1] = [timeline.get_checkpoint_at_or_before(tick).tick for tick in ticks[:-1]]

    episode_counts = []
    sampled_tables = []
    for tick in sorted(set(ticks)):
        run_copy.seek(tick)
        episode_counts.append(run_copy.episodes)
        tables = run_copy.tables
        table = tables.values[:, None] if tables.q is None else tables.q
        sampled_tables.append(table.astype(np.float32))
    return np.array(episode_counts), np.array(sampled_tables)
