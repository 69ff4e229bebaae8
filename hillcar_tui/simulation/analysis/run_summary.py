"""The text summary of a greedy episode: its return, its optimality, its stability and why it failed."""

import numpy as np

from hillcar_tui.common.formatting import format_count, format_distinct_numbers, format_number
from hillcar_tui.common.types import Array
from hillcar_tui.core.episode import Episode
from hillcar_tui.core.worlds.world import World
from hillcar_tui.simulation.analysis.expected_return import SAMPLED_EPISODE_COUNT, has_random_return
from hillcar_tui.simulation.analysis.optimal_values import OptimalEpisode
from hillcar_tui.simulation.analysis.optimality import Objective, Optimality, is_objective_undiscounted_return
from hillcar_tui.simulation.analysis.provenance import find_last_greedy_return_change
from hillcar_tui.simulation.confidence_intervals import format_estimate
from hillcar_tui.simulation.snapshot import RunSnapshot

RETURN_TOLERANCE = 1e-9
"""The relative difference up to which a return equals the optimal return."""
TRUNCATION_TOLERANCE = 0.01
"""The relative difference between J and V above which the summary mentions the step limit."""
MIN_FLAT_CURVE_POINTS = 3
MIN_GOAL_DISCOUNT = 0.05
"""If γ to the power of the goal step is below this, discounting is reported as the cause of a failure."""
MIN_CUMULATIVE_ALPHA = 3
"""If an action's visit count times α is below this, its value is reported as undertrained."""
STABLE_EPISODE_FRACTION = 0.95
"""The greedy return is stable if it last changed within this initial fraction of the episodes."""


def get_return_name(world: World) -> str:
    """Return the displayed name of the return. The assignment on the car calls it J."""
    return "J" if world.axes else "return"


def describe_outcome(world: World, episode: Episode) -> str:
    return_text = f"{get_return_name(world)} = {format_number(episode.total)}"
    if episode.goal_step is not None:
        return f"{return_text}, goal at step {episode.goal_step}"
    if episode.is_terminated:
        final_state = world.get_state_name(episode.states[-1])
        return f"{return_text}, terminal state {final_state} after {format_count(len(episode), 'step')}"
    if world.has_goal:
        return f"{return_text}, goal not reached"
    return return_text


def summarize_run(
    snapshot: RunSnapshot,
    episode: Episode,
    optimal_episode: OptimalEpisode | None,
    optimality: Optimality | None = None,
) -> list[str]:
    """Return the summary's lines. `optimal_episode` and `optimality` are None if unknown or pending."""
    world = snapshot.world
    lines = [describe_return(snapshot, episode)]
    lines += _describe_objective(snapshot, episode, optimal_episode, optimality)
    if has_random_return(snapshot.config):
        lines.append(f"One sampled run: {describe_outcome(world, episode)}.")
    if snapshot.method.needs_policy:
        return lines

    # With stochastic transitions, one missed goal is no evidence against the policy.
    has_missed_goal = world.has_goal and episode.goal_step is None and not world.has_stochastic_transitions
    if has_missed_goal and not is_success(snapshot, episode, optimal_episode, optimality):
        sentences = [
            world.describe_missed_goal(episode),
            _diagnose_missed_goal(snapshot, episode, optimal_episode),
        ]
        lines.append(". ".join(filter(None, sentences)) + ".")
    if flat_curve_explanation := explain_flat_curve(snapshot):
        lines.append(flat_curve_explanation)
    else:
        lines += describe_stability(snapshot)
    return lines


def _describe_objective(
    snapshot: RunSnapshot,
    episode: Episode,
    optimal_episode: OptimalEpisode | None,
    optimality: Optimality | None,
) -> list[str]:
    """Return the lines that give the policy's value, or that compare it with the optimum."""
    step_limit = snapshot.settings.steps
    if snapshot.method.needs_policy:
        value = format_number(snapshot.world.compute_start_value(snapshot.tables.values))
        subject = "Its" if snapshot.method.needs_model else "The estimate of its"
        return [f"{subject} discounted value from the start: V = {value}."]
    if optimality:
        lines = [_describe_optimality(snapshot, optimality)]
        if _is_return_truncated(snapshot, episode, optimality):
            lines.append(
                f"The return counts only {format_count(step_limit, 'step')}, and V has no step limit."
            )
        return lines
    is_complete = episode.is_terminated or len(episode) == step_limit
    if optimal_episode and is_complete and is_objective_undiscounted_return(snapshot):
        return [_compare_with_optimal_episode(snapshot, episode, optimal_episode)]
    return []


def describe_return(snapshot: RunSnapshot, episode: Episode) -> str:
    """Describe the policy's J: that of `episode` if it is deterministic, and otherwise its expectation."""
    method = snapshot.method
    if method.needs_policy:
        subject = "The policy's run"
    elif method.needs_model:
        subject = "Following the policy"
    else:
        subject = "Greedy run"
    if not has_random_return(snapshot.config):
        return f"{subject}: {describe_outcome(snapshot.world, episode)}."

    return_name = get_return_name(snapshot.world)
    estimate = snapshot.expected_return
    if estimate is None:
        return f"{subject}: computing the expected {return_name}…"
    step_limit = f"in up to {format_count(snapshot.settings.steps, 'step')}"
    if estimate.is_exact:
        return f"{subject}: expected {return_name} = {format_number(estimate.mean)} {step_limit}."
    mean = format_estimate(estimate.mean, estimate.margin)
    return f"{subject}: mean {return_name} = {mean} over {SAMPLED_EPISODE_COUNT} episodes, each {step_limit}."


def describe_training(snapshot: RunSnapshot, episode: Episode) -> str:
    """Describe the greedy policy during training, without waiting for its exact evaluation."""
    if not has_random_return(snapshot.config):
        return f"The greedy run so far: {describe_outcome(snapshot.world, episode)}."
    curve = snapshot.progress.curves.get("greedy")
    if curve is None or not len(curve.y):
        return f"One sampled run: {describe_outcome(snapshot.world, episode)}."
    return_text = f"{get_return_name(snapshot.world)} = {format_number(curve.y[-1])}"
    return f"The greedy policy at episode {int(curve.x[-1]):,}: expected {return_text}."


def _describe_optimality(snapshot: RunSnapshot, optimality: Optimality) -> str:
    objective, actual, optimal, is_optimal = optimality
    gamma_text = f"γ = {snapshot.settings.gamma:.12g}"
    if objective is Objective.FINITE_HORIZON_VALUE:
        horizon_text = format_count(snapshot.episode_count, "step")
        return f"Optimal for {horizon_text} at {gamma_text}: V = {format_number(actual, 6)} from the start."
    if is_optimal and objective is Objective.AVERAGE_REWARD:
        gain_text = format_number(optimal)
        return f"At {gamma_text} V* is infinite. Its average reward is optimal: {gain_text} a step."
    if is_optimal:
        return f"Optimal at {gamma_text}: V = V* = {format_number(optimal, 6)} from the start."

    actual_text = format_number(actual)
    optimal_text = format_number(optimal)
    if actual_text == optimal_text:
        actual_text, optimal_text = format_distinct_numbers(actual, optimal)
    if objective is Objective.AVERAGE_REWARD:
        return (
            f"At {gamma_text} V* is infinite. Its average reward is {actual_text} a step, "
            f"and the optimum is {optimal_text}."
        )
    comparison = f"At {gamma_text} it earns V = {actual_text} from the start, and V* = {optimal_text}"
    if not np.isfinite(actual):
        return f"{comparison}: it may never end."
    return f"{comparison}: {_describe_gap(optimal - actual, optimal)}."


def _is_return_truncated(snapshot: RunSnapshot, episode: Episode, optimality: Optimality) -> bool:
    """Return whether the step limit makes J differ from V at γ = 1, where they would otherwise be equal."""
    mean_return = _get_mean_return(snapshot, episode)
    if mean_return is None or snapshot.settings.gamma < 1 or not np.isfinite(optimality.actual_value):
        return False
    is_close = np.isclose(mean_return, optimality.actual_value, rtol=TRUNCATION_TOLERANCE)
    return optimality.objective is Objective.VALUE and not is_close


def _describe_gap(gap: float, optimum: float) -> str:
    text = f"a gap of {format_number(gap)}"
    if gap < abs(optimum):
        text += f" ({gap / abs(optimum):.1%})"
    return text


def is_success(
    snapshot: RunSnapshot,
    episode: Episode,
    optimal_episode: OptimalEpisode | None,
    optimality: Optimality | None = None,
) -> bool | None:
    """Return whether the policy succeeded, or None if neither a goal nor the optimum determines that."""
    if optimality and optimality.is_optimal:
        return True
    if optimal_episode and is_objective_undiscounted_return(snapshot) and not snapshot.method.needs_policy:
        mean_return = _get_mean_return(snapshot, episode)
        if mean_return is not None and _is_optimal_return(mean_return, optimal_episode.total_reward, episode):
            return True
    if has_random_return(snapshot.config):
        return None  # One sampled episode is inconclusive.
    if episode.goal_step is not None:
        return True
    if snapshot.method.needs_policy or not snapshot.world.has_goal:
        return None
    if optimal_episode and optimal_episode.episode.goal_step is None:
        return None
    return False


def _get_mean_return(snapshot: RunSnapshot, episode: Episode) -> float | None:
    """Return the policy's exact mean J, or None if that is not known."""
    if not has_random_return(snapshot.config):
        return episode.total
    estimate = snapshot.expected_return
    if estimate is None or not estimate.is_exact:
        return None
    return estimate.mean


def _is_optimal_return(actual_return: float, optimal_return: float, episode: Episode) -> bool:
    magnitude = max(abs(optimal_return), np.abs(episode.rewards).sum())
    return optimal_return - actual_return <= RETURN_TOLERANCE * magnitude


def explain_flat_curve(snapshot: RunSnapshot) -> str:
    """Return the cause of a flat learning curve and a remedy, or "" if there is nothing to explain."""
    if not snapshot.config.is_interactive:
        return ""
    curves = list(snapshot.progress.curves.values())
    exploring_returns = curves[0].y
    greedy_scores = curves[-1].y
    if len(exploring_returns) < MIN_FLAT_CURVE_POINTS or np.diff(greedy_scores).any():
        return ""
    if not exploring_returns.any():
        cause = "No episode has earned a reward yet."
    elif snapshot.progress.first_goal_episode == 0:
        cause = "No episode has reached the goal yet."
    elif np.ptp(exploring_returns) == 0:
        cause = f"Every episode has earned {format_number(exploring_returns[0])}."
    else:
        return ""
    exploration_advice = "explore more, " if "explore" in snapshot.config.used_settings else ""
    return f"{cause} Drive there by hand, {exploration_advice}or allow more steps (s)."


def _compare_with_optimal_episode(
    snapshot: RunSnapshot, episode: Episode, optimal_episode: OptimalEpisode
) -> str:
    world = snapshot.world
    settings = snapshot.settings
    optimal_return = optimal_episode.total_reward
    if world.is_stochastic:
        optimal_outcome = f"{get_return_name(world)} = {format_number(optimal_return)} on average"
        subject = "This policy"
    else:
        optimal_outcome = describe_outcome(world, optimal_episode.episode)
        subject = "This run"
    text = f"Optimal in {settings.steps} steps: {optimal_outcome}."

    mean_return = _get_mean_return(snapshot, episode)
    if mean_return is None:
        return text
    if _is_optimal_return(mean_return, optimal_return, episode):
        return f"{text} {subject} equals it."
    text += f" {subject} has {_describe_gap(optimal_return - mean_return, optimal_return)}."
    if snapshot.progress.has_converged and world.has_exact_cells and settings.gamma < 1:
        text += f" The return has no discount, and the plan is for γ = {settings.gamma:g}."
    return text


def _diagnose_missed_goal(
    snapshot: RunSnapshot, episode: Episode, optimal_episode: OptimalEpisode | None
) -> str | None:
    """Return why `episode` missed the goal, or None if the tables indicate no cause."""
    if optimal_episode and optimal_episode.episode.goal_step is None and not snapshot.world.is_stochastic:
        return "The best episode does not reach the goal either"
    visits = snapshot.tables.visits
    if visits is None:
        if cause := _diagnose_plan(snapshot):
            return cause
    elif unvisited_count := np.count_nonzero(_get_visit_counts(visits, episode) == 0):
        return f"{unvisited_count} of its {len(episode)} moves were never tried in training"
    if optimal_episode is None:
        return None
    return _diagnose_optimal_episode(snapshot, optimal_episode.episode)


def _diagnose_plan(snapshot: RunSnapshot) -> str | None:
    if np.isinf(snapshot.tables.values[snapshot.world.start_cell]):
        return "Its values are infinite, and say little about the way; lower γ"
    if not snapshot.progress.has_converged:
        return "The plan is not finished"
    if not snapshot.world.has_exact_cells and snapshot.tables.q is not None:
        return f"The real car drifts off a plan for the {snapshot.settings.bins} gridded car; try more bins"
    return None


def _diagnose_optimal_episode(snapshot: RunSnapshot, optimal_episode: Episode) -> str | None:
    """Return why the policy does not follow `optimal_episode`: heavy discounting, or too few visits."""
    goal_step = optimal_episode.goal_step
    if goal_step is None:
        return None
    gamma = snapshot.settings.gamma
    goal_discount = gamma**goal_step
    if goal_discount < MIN_GOAL_DISCOUNT:
        return f"At γ = {gamma:g} a reward {goal_step} steps off counts {goal_discount:.1%}"
    if snapshot.tables.visits is None:
        return None

    visit_counts = _get_visit_counts(snapshot.tables.visits, optimal_episode)
    if unvisited_count := np.count_nonzero(visit_counts == 0):
        return f"Training never tried {unvisited_count} of the best episode's moves"
    min_visit_count = int(visit_counts.min())
    alpha = snapshot.progress.decayed_settings.get("alpha", 1.0)
    if min_visit_count * alpha < MIN_CUMULATIVE_ALPHA:
        return f"One move of the best episode was tried only {format_count(min_visit_count, 'time')}"
    return None


def _get_visit_counts(visits: Array, episode: Episode) -> Array:
    """Return `visits[s, a]` for each step of `episode`."""
    return visits[episode.cells[:-1], episode.actions]


def describe_stability(snapshot: RunSnapshot) -> list[str]:
    """Return a line on when the policy and the greedy return last changed, or none without a curve."""
    curve = snapshot.progress.curves.get("greedy")
    if curve is None or len(curve.x) < 2:
        return []
    policy_change_episode = snapshot.progress.last_policy_change_episode
    return_change_episode = find_last_greedy_return_change(snapshot.progress) or int(curve.x[0])
    if return_change_episode > STABLE_EPISODE_FRACTION * curve.x[-1]:
        status = "has not converged"
    elif policy_change_episode:
        status = f"converged at {return_change_episode:,}"
    else:
        status = f"converged at episode {return_change_episode:,}"
    return_name = get_return_name(snapshot.world)
    if not policy_change_episode:
        return [f"The greedy {return_name} {status}."]
    return [f"The policy last changed in episode {policy_change_episode:,}; greedy {return_name} {status}."]
