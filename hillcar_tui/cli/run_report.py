"""A run's results as text: its tables, its panes and its summary."""

from dataclasses import replace

import numpy as np

from hillcar_tui.cli.printing import TerminalPrinter
from hillcar_tui.cli.run_json import list_learned_outcomes
from hillcar_tui.cli.signals import signal_handler
from hillcar_tui.common.formatting import format_count, format_number
from hillcar_tui.common.types import Array
from hillcar_tui.core.episode import Episode
from hillcar_tui.core.results import MetricCurve
from hillcar_tui.core.value_tables import Tables
from hillcar_tui.core.worlds.world import World
from hillcar_tui.simulation.analysis.expected_return import has_random_return
from hillcar_tui.simulation.analysis.metric_replay import add_greedy_curve
from hillcar_tui.simulation.analysis.optimal_values import find_optimal_episode
from hillcar_tui.simulation.analysis.optimality import compute_average_rewards, compute_optimality
from hillcar_tui.simulation.analysis.run_summary import describe_outcome, summarize_run
from hillcar_tui.simulation.session_snapshot import SessionSnapshot
from hillcar_tui.simulation.simulation import Simulation
from hillcar_tui.simulation.snapshot import RunSnapshot
from hillcar_tui.views.panes import panes
from hillcar_tui.views.primitives.text_layout import describe_step
from hillcar_tui.views.screen import get_world_renderer
from hillcar_tui.views.view_model import ViewModel

MAX_TABLE_ROWS = 60
MAX_PRINTED_STEPS = 200
VALUE_DECIMALS = 6
CHART_HEIGHT = 12
EPISODE_CHART_COUNT = 3
MIN_LARGE_LAYOUT_WIDTH = 100
LARGE_HEATMAP_WIDTH = 60
SMALL_HEATMAP_WIDTH = 45


def format_run_title(run: Simulation) -> str:
    title = f"{run.config.title} on {run.world.name}"
    if "gamma" in run.config.used_settings:
        title += f", γ = {run.settings.gamma:.12g}"
    return title


def print_drive_report(printer: TerminalPrinter, run: Simulation, episode: Episode) -> None:
    world = run.world
    snapshot = run.create_snapshot()
    title = f"{format_run_title(run)}, by hand: {world.format_action_sequence(episode.actions)}"
    printer.print_text([(title, "primary!")], "")
    _print_episode_steps(printer, world, episode)
    if snapshot.explanation.step:
        printer.print_heading("The last step")
        printer.print_text(*describe_step(snapshot.explanation.step, is_large_layout=False))
    _print_panes(
        printer, ViewModel(SessionSnapshot(snapshot), printer.terminal_style), should_show_curve=False
    )

    summary = f"{describe_outcome(world, episode)}."
    if len(episode) > run.settings.steps:
        summary += f" The return counts the first {run.settings.steps} rewards."
    printer.print_text([(summary, "good!")])


def print_training_report(
    printer: TerminalPrinter, run: Simulation, episode: Episode, metric_curve: MetricCurve | None
) -> None:
    """Print the result of `train` or `solve`. After a signal, the slow comparisons are omitted."""
    method = run.config.method
    snapshot = _create_evaluated_snapshot(run, episode, metric_curve)
    optimality = None if signal_handler.is_interrupted() else compute_optimality(snapshot)
    optimal_episode = None
    if not method.needs_policy and not signal_handler.is_interrupted():
        optimal_episode = find_optimal_episode(run.config)

    episode_summary = f"{format_count(run.episodes, 'episode')}, seed {run.settings.seed}."
    printer.print_text(
        [(format_run_title(run), "primary!")], snapshot.progress.stop_reason or episode_summary
    )
    _print_average_rewards(printer, snapshot)
    print_tables(printer, run.world, snapshot.tables)
    view_model = ViewModel(
        SessionSnapshot(snapshot, greedy_episode=episode),
        printer.terminal_style,
        optimal_episode=optimal_episode,
    )
    _print_panes(printer, view_model, should_show_curve=True)

    headline, *details = summarize_run(snapshot, episode, optimal_episode, optimality)
    actions = run.world.format_action_sequence(episode.actions)
    if has_random_return(run.config):
        printer.print_text([(headline, "good!")], *details, f"Actions of the sampled run: {actions}.")
    else:
        printer.print_text([(headline, "good!")], f"Actions: {actions}.", *details)
    if method.needs_model and not method.needs_policy and run.tick:
        printer.print_text(_describe_start_value(run.world, snapshot.tables.values))


def print_tables(printer: TerminalPrinter, world: World, tables: Tables) -> None:
    """Print the learned model, the weights and the values, each only if it has at most MAX_TABLE_ROWS."""
    if tables.model is not None and len(tables.model) <= MAX_TABLE_ROWS:
        _print_model(printer, world, tables.model)
    if (
        tables.weights is not None
        and len(tables.weights) <= MAX_TABLE_ROWS
        and world.active_feature_count > 1
    ):
        _print_weights(printer, world, tables.weights)
    if world.state_count <= MAX_TABLE_ROWS and not world.axes:
        _print_values(printer, world, tables)


def _create_evaluated_snapshot(
    run: Simulation, episode: Episode, metric_curve: MetricCurve | None
) -> RunSnapshot:
    snapshot = run.create_snapshot(reference_state=episode.last_decision_state)
    snapshot = replace(snapshot, metric_curve=metric_curve)
    if has_random_return(run.config):
        snapshot = replace(snapshot, expected_return=run.estimate_expected_return())
    if metric_curve is None:
        snapshot = add_greedy_curve(snapshot, run, signal_handler.is_interrupted)
    return snapshot


def _describe_start_value(world: World, values: Array) -> str:
    if world.has_single_start or world.axes:
        value = format_number(values[world.start_cell], VALUE_DECIMALS)
        return f"The plan's value at the start: V({world.cell_name(world.start_cell)}) = {value}."
    value = format_number(world.compute_start_value(values), VALUE_DECIMALS)
    return f"The plan's value, as a mean over the starts: {value}."


def _print_average_rewards(printer: TerminalPrinter, snapshot: RunSnapshot) -> None:
    """Print the long-run reward per step of the states whose value is infinite, if there are any."""
    average_rewards = compute_average_rewards(snapshot)
    if average_rewards is None:
        return
    rewards_where_infinite = average_rewards[np.isinf(snapshot.tables.values)]
    min_reward_text = format_number(rewards_where_infinite.min(), VALUE_DECIMALS)
    max_reward_text = format_number(rewards_where_infinite.max(), VALUE_DECIMALS)
    range_text = (
        min_reward_text
        if min_reward_text == max_reward_text
        else f"from {min_reward_text} to {max_reward_text}"
    )
    subject = "the policy's" if snapshot.method.needs_policy else "the best"
    printer.print_text(f"Where V is infinite, {subject} average reward is {range_text} a step.")


def _print_episode_steps(printer: TerminalPrinter, world: World, episode: Episode) -> None:
    coordinate_headers = ["new x", "new ẋ"] if world.axes else []
    state_header = "cell" if world.axes else "state"
    rows = [["step", state_header, "action", *coordinate_headers, "next", "reward"]]
    for index in range(min(len(episode), MAX_PRINTED_STEPS)):
        next_state = episode.states[index + 1]
        coordinates = [f"{value:.{VALUE_DECIMALS}f}" for value in next_state[: len(coordinate_headers)]]
        rows.append(
            [
                str(index + 1),
                world.get_state_name(episode.states[index]),
                world.actions[episode.actions[index]],
                *coordinates,
                world.get_state_name(next_state),
                format_number(episode.rewards[index], VALUE_DECIMALS),
            ]
        )
    printer.print_table(rows, label_column_count=3)


def _print_model(printer: TerminalPrinter, world: World, model: Array) -> None:
    rows = [["s", "a", "s′", "count", "T̂", "R̂"]]
    for outcome in list_learned_outcomes(world, model):
        rows.append(
            [
                outcome.state,
                outcome.action,
                outcome.next_state or "the end",
                str(outcome.sample_count),
                format_number(outcome.probability),
                format_number(outcome.reward),
            ]
        )
    printer.print_heading("The learned model")
    printer.print_table(rows, label_column_count=3)


def _print_weights(printer: TerminalPrinter, world: World, weights: Array) -> None:
    rows = [["feature", "w"]]
    for index, weight in enumerate(weights):
        rows.append([world.get_feature_name(index), format_number(weight, VALUE_DECIMALS)])
    printer.print_heading("Weights")
    printer.print_table(rows)


def _print_values(printer: TerminalPrinter, world: World, tables: Tables) -> None:
    """Print V for each state, with Q or else π for each action if the method has one of them."""
    symbol = "π" if tables.q is None else "Q"
    action_table = tables.probabilities if tables.q is None else tables.q
    actions = [] if action_table is None else np.flatnonzero(world.legal_mask.any(axis=0)).tolist()

    def format_entry(state: int, action: int) -> str:
        if action_table is None or not world.legal_mask[state, action]:
            return ""
        return format_number(action_table[state, action], VALUE_DECIMALS)

    rows = [["state", "V", *(f"{symbol}({world.actions[action]})" for action in actions)]]
    for state in np.flatnonzero(~np.isnan(tables.values)).tolist():
        value = format_number(tables.values[state], VALUE_DECIMALS)
        rows.append([world.cell_name(state), value, *(format_entry(state, action) for action in actions)])
    printer.print_heading("Values")
    printer.print_table(rows)


def _print_panes(printer: TerminalPrinter, view_model: ViewModel, *, should_show_curve: bool) -> None:
    """Print the value table, and the learning curve if `should_show_curve` is true and the run has one."""
    should_show_curve = should_show_curve and panes.has_curve(view_model)
    print()
    if view_model.run_snapshot.world.axes:
        _print_car_panes(printer, view_model, should_show_curve=should_show_curve)
        return
    renderer = get_world_renderer(view_model)
    height = renderer.compute_table_height(view_model, printer.width)
    printer.print_canvases(renderer.draw_table_pane(view_model, printer.width, height))
    if should_show_curve:
        printer.print_canvases(panes.draw_curve_pane(view_model, printer.width, CHART_HEIGHT))


def _print_car_panes(printer: TerminalPrinter, view_model: ViewModel, *, should_show_curve: bool) -> None:
    """Print the heatmap beside the curve or the hill, above the charts of u, x and ẋ."""
    view_model = replace(view_model, is_large_layout=printer.width >= MIN_LARGE_LAYOUT_WIDTH)
    renderer = get_world_renderer(view_model)
    heatmap_width = LARGE_HEATMAP_WIDTH if view_model.is_large_layout else SMALL_HEATMAP_WIDTH
    height = renderer.compute_table_height(view_model, printer.width)
    draw_side_pane = panes.draw_curve_pane if should_show_curve else renderer.draw_world_pane
    printer.print_canvases(
        renderer.draw_table_pane(view_model, heatmap_width, height),
        draw_side_pane(view_model, printer.width - heatmap_width, height),
    )

    charts = []
    for index in range(EPISODE_CHART_COUNT):
        chart_width = (printer.width + index) // EPISODE_CHART_COUNT  # The widths sum to printer.width.
        charts.append(panes.draw_episode_chart_pane(view_model, chart_width, CHART_HEIGHT, index))
    printer.print_canvases(*charts)
