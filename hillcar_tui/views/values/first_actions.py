"""The text that explains the greedy policy's first action by comparing it with the others."""

import math
from collections.abc import Sequence

from hillcar_tui.common.formatting import format_number
from hillcar_tui.simulation.analysis.first_actions import FirstActionResult
from hillcar_tui.simulation.analysis.run_summary import get_return_name
from hillcar_tui.simulation.snapshot import RunSnapshot
from hillcar_tui.views.primitives.text_layout import TextBlock

RETURN_DECIMALS = 2
POSITION_DECIMALS = 2


def format_return(result: FirstActionResult) -> str:
    return format_number(result.episode.total, RETURN_DECIMALS)


def _describe_result(snapshot: RunSnapshot, result: FirstActionResult, name_width: int) -> TextBlock:
    world = snapshot.world
    outcome = ""
    if result.episode.goal_step is not None:
        outcome = f"goal at step {result.episode.goal_step}"
    elif world.has_goal:
        outcome = "no goal"
    return [
        (world.actions[result.action].ljust(name_width), "text!"),
        (" Q ", "muted"),
        (format_number(result.q, RETURN_DECIMALS), "text"),
        (f" {get_return_name(world)} ", "muted"),
        (format_return(result), "text!"),
        (f" {outcome}", "muted"),
    ]


def _describe_conclusion(snapshot: RunSnapshot, results: Sequence[FirstActionResult]) -> str:
    chosen, *other_results = results
    alternative = max(other_results, key=lambda result: result.episode.total)
    chosen_name = snapshot.world.actions[chosen.action]
    other_name = snapshot.world.actions[alternative.action]
    if math.isclose(chosen.episode.total, alternative.episode.total):
        return f"Starting with {other_name} has the same return."
    gap_text = format_number(abs(chosen.episode.total - alternative.episode.total), RETURN_DECIMALS)
    if chosen.episode.total < alternative.episode.total:
        if chosen.q < alternative.q:
            return (
                f"Starting with {other_name} returns {gap_text} more, and the policy is not yet greedy in Q."
            )
        q_description = "an estimate" if snapshot.settings.gamma == 1 else "a discounted estimate"
        return (
            f"Starting with {other_name} returns {gap_text} more, but the choice follows Q, {q_description}."
        )
    if len(alternative.episode) > 1 and alternative.episode.actions[1] == chosen.action:
        return f"After {other_name}, its next move is {chosen_name} anyway. The extra move costs {gap_text}."
    if chosen.episode.rewards[0] < alternative.episode.rewards[0]:
        return f"The first reward of {chosen_name} is lower, but its return is {gap_text} higher."
    return f"Starting with {chosen_name} returns {gap_text} more."


def _describe_momentum(snapshot: RunSnapshot, result: FirstActionResult) -> list[str]:
    """Return why a car reverses, or no line unless `result` starts in reverse and reaches the goal."""
    world = snapshot.world
    goal_step = result.episode.goal_step
    if not world.axes or not goal_step or world.actions[result.action] != world.arrow_key_actions["left"]:
        return []
    positions = result.episode.states[:goal_step, 0]
    if positions.min() >= positions[0]:
        return []
    position_text = format_number(float(positions.min()), POSITION_DECIMALS)
    return [f"It backs up to x = {position_text}, to gain the speed for the climb."]


def describe_first_actions(
    snapshot: RunSnapshot, results: Sequence[FirstActionResult]
) -> tuple[str, list[TextBlock]]:
    """Return the heading and the text of the comparison. The greedy action is the first of `results`."""
    names = [snapshot.world.actions[result.action] for result in results]
    name_width = max(map(len, names))
    return f"Why {names[0]} first?", [
        [("Each first move, then the greedy policy:", "muted")],
        *(_describe_result(snapshot, result, name_width) for result in results),
        *_describe_momentum(snapshot, results[0]),
        _describe_conclusion(snapshot, results),
    ]
