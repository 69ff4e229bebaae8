"""Queries on a run's history: its milestones, its recent tables, and the update that wrote a value."""

from typing import NamedTuple

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.formatting import format_count
from hillcar_tui.core.equations import TableEntry
from hillcar_tui.core.results import EMPTY_CURVE, RunProgress
from hillcar_tui.core.value_tables import Tables
from hillcar_tui.simulation.simulation import Simulation

RECENT_PERIOD_DIVISOR = 20
"""The recent period is the finished episode count divided by this number."""


class Milestone(NamedTuple):
    episode: int
    symbol: str
    name: str


class PastTables(NamedTuple):
    tables: Tables
    period_label: str
    """The period since `tables` were current, such as "the last 50 episodes"."""


def find_milestones(progress: RunProgress) -> list[Milestone]:
    """Return the first goal and the last change of the greedy return, sorted by episode.

    The greedy return is evaluated only at the points of its curve, which limits the latter's resolution.
    """
    milestones = []
    if progress.first_goal_episode:
        milestones.append(Milestone(progress.first_goal_episode, "⚑", "first goal"))
    return_change_episode = find_last_greedy_return_change(progress)
    policy_change_episode = progress.last_policy_change_episode
    if return_change_episode is not None:
        milestones.append(Milestone(return_change_episode, "◆", "last change of the greedy run"))
    elif progress.curves.get("greedy") is EMPTY_CURVE and policy_change_episode:
        # In a stochastic world, the greedy curve is available only through a replay.
        milestones.append(Milestone(policy_change_episode, "◆", "last change of the greedy policy"))
    return sorted(milestones)


def find_last_greedy_return_change(progress: RunProgress) -> int | None:
    """Return the episode at which the greedy return last changed, or None if it is constant."""
    curve = progress.curves.get("greedy")
    if curve is None:
        return None
    change_indices = np.flatnonzero(np.diff(curve.y))
    if len(change_indices) == 0:
        return None
    return int(curve.x[change_indices[-1] + 1])


def get_final_progress(run: Simulation) -> RunProgress:
    """Return the progress at the end of the timeline, without changing the tick of `run`."""
    if run.tick == run.timeline.end_tick:
        return run.process.get_progress()
    run_copy = run.copy()
    run_copy.seek(run_copy.timeline.end_tick)
    return run_copy.process.get_progress()


def get_past_tables(run: Simulation, time_step: int, reference_state: np.ndarray | None) -> PastTables:
    """Return the tables at the start of the recent period, for displaying the change since then."""
    episode_offset = run.episodes // RECENT_PERIOD_DIVISOR
    if run.process.step_count:
        is_single_episode = episode_offset == 0
    else:
        episode_offset = max(episode_offset, 1)
        is_single_episode = episode_offset == 1
    unit = run.config.method.progress_unit
    period_label = f"this {unit}" if is_single_episode else f"the last {format_count(episode_offset, unit)}"

    if reference_state is None:
        reference_state = run.path.states[-1]
    run_copy = run.copy()
    run_copy.rewind(max(run.episodes - episode_offset, 0))
    return PastTables(run_copy.process.get_tables(time_step, reference_state), period_label)


def seek_to_source_update(
    run: Simulation, entry: TableEntry, is_source_of_current_update: bool
) -> TableEntry | None:
    """Seek to the last update of `entry`. Return the dominant entry that this update read, if any.

    If `is_source_of_current_update`, the displayed update read `entry`, so the search starts before it.
    """
    original_tick = run.tick
    if is_source_of_current_update:
        run.seek(run.process.read_tick)
    update_tick = run.process.get_last_update_tick(entry)
    if not update_tick:
        run.seek(original_tick)
        raise BadInput("The trail ends here: no update had changed this value.")
    run.seek(update_tick)
    explanation = run.process.explain_last_update()
    if explanation.updated_entry and explanation.updated_entry.cell != entry.cell:
        return explanation.updated_entry  # The update of that entry propagated to `entry`.
    return explanation.dominant_entry
