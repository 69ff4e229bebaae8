"""Checks a submitted final Q-table by its values, and reports the return of its greedy policy."""

from dataclasses import replace

import numpy as np

from hillcar_tui.checking.diagnosis import Diagnosis, format_diagnosis
from hillcar_tui.checking.finding import Finding
from hillcar_tui.checking.q_table.assumptions import TrainingAssumptions
from hillcar_tui.checking.q_table.axis_orders import SubmittedQTable, TableLayout, list_layouts
from hillcar_tui.checking.q_table.classifier import TableMatch, classify_table, stack_tables
from hillcar_tui.checking.q_table.reference_data import has_bundled_reference, load_bundled_reference
from hillcar_tui.checking.q_table.reference_training import train_reference
from hillcar_tui.checking.q_table.training import (
    BaselineStatistics,
    TableReference,
    get_default_interpretation_index,
    get_reported_interpretation_index,
    run_action_sequence,
    run_greedy_episode,
)
from hillcar_tui.checking.q_table.value_bounds import apply_bounds_check, diagnose_degenerate_table
from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.formatting import format_number
from hillcar_tui.core.assignment.interpretations import VALID_INTERPRETATIONS, Interpretation, InterpretedCar
from hillcar_tui.core.learning.agent import DIVERGENCE_THRESHOLD
from hillcar_tui.core.value_tables import Tables
from hillcar_tui.simulation.analysis.run_summary import describe_outcome
from hillcar_tui.simulation.run_config import RunConfig


def check_table(table: SubmittedQTable, config: RunConfig) -> Finding:
    if not config.method.has_q:
        raise BadInput(f"method must have a Q-table to compare with, got {config.settings.method}")
    layouts = list_layouts(table, config.settings.grid_shape)
    if not layouts:
        shape = " × ".join(map(str, table.values.shape))
        raise BadInput(f"a Q-table must have a shape such as 20 × 20 × 2, got {shape}; specify --bins")

    layouts_by_bins: dict[tuple[int, int], list[TableLayout]] = {}
    for layout in layouts:
        layouts_by_bins.setdefault(layout.bins, []).append(layout)
    primary_layouts, *transposed_groups = layouts_by_bins.values()
    finding = _check_layouts(primary_layouts, config, table.has_action_labels)
    if transposed_groups and finding.verdict == "unrecognised":
        transposed_finding = _check_layouts(transposed_groups[0], config, table.has_action_labels)
        if transposed_finding.ok:
            return transposed_finding
    return finding


def _check_layouts(layouts: list[TableLayout], config: RunConfig, has_action_labels: bool) -> Finding:
    """Check a table under `layouts`, which all have the same grid shape."""
    config = config.derive_config({"bins": layouts[0].bins})
    settings = replace(config.settings, seed=0)
    assumptions = TrainingAssumptions.from_config(config)
    reference = load_bundled_reference() if has_bundled_reference(settings) else None
    if diagnosis := diagnose_degenerate_table(layouts[0], assumptions):
        return _create_finding(diagnosis, reference, config)

    if reference is None:
        reference = train_reference(settings, stack_tables(layouts))
    if reference is None:
        cause = "tables to compare it with would take too long to train with these settings"
        diagnosis = Diagnosis("unrecognised", TableMatch(layouts[0]), cause)
    else:
        diagnosis = classify_table(layouts, reference.reference_set, assumptions, has_action_labels)
    return _create_finding(apply_bounds_check(diagnosis, assumptions), reference, config)


def _create_finding(
    diagnosis: Diagnosis[TableMatch], reference: TableReference | None, config: RunConfig
) -> Finding:
    """Format `diagnosis`, and compare the table's greedy episode with those of `reference`."""
    settings = config.settings
    layout, fitted_index = diagnosis.evidence
    if fitted_index is None:
        interpretation_index = get_default_interpretation_index(settings)
    else:
        interpretation_index = get_reported_interpretation_index(fitted_index)
    interpretation = VALID_INTERPRETATIONS[interpretation_index]
    world = InterpretedCar(settings, interpretation)
    q = np.nan_to_num(layout.q.reshape(-1, 2)).clip(-DIVERGENCE_THRESHOLD, DIVERGENCE_THRESHOLD)
    episode = run_greedy_episode(world, q, settings.steps)
    lines = [
        *_describe_interpretation(interpretation, is_fitted=fitted_index is not None),
        f"The axis order is taken to be {layout}, on a {settings.bins} grid.",
        f"Under that reading, your greedy run has {describe_outcome(world, episode)}.",
    ]

    optimal_return = None
    median_return = None
    if reference is not None:
        optimal_actions = reference.optimal_actions[interpretation_index]
        if optimal_actions is not None:
            optimal_episode = run_action_sequence(world, optimal_actions)
            optimal_return = optimal_episode.total
            lines.append(f"The optimal run has {describe_outcome(world, optimal_episode)}.")
        baseline = reference.baselines[interpretation_index]
        median_return = baseline.median_return
        lines.append(_describe_baseline(baseline, config.method.title))

    dynamics = "real"
    interpretation_text = str(interpretation)
    if interpretation.is_snapped:
        dynamics = "grid"
        interpretation_text = f"grid dynamics, {interpretation}"
    return replace(
        format_diagnosis(diagnosis, subject="Your table", context_lines=lines),
        config=config.derive_config({"dynamics": dynamics}),
        details={
            "axis_order": str(layout),
            "reading": interpretation_text,
            "deciding_settings": list(diagnosis.deciding_settings),
            "best_return": optimal_return,
            "usual_return": median_return,
        },
        episode=episode,
        tables=Tables.from_q(q, world.legal_mask),
        is_snapped=interpretation.is_snapped,
    )


def _describe_interpretation(interpretation: Interpretation, is_fitted: bool) -> list[str]:
    if not is_fitted:
        return [f"No reading of the assignment fits it, so ours is assumed: {interpretation}."]
    lines = [f"The reading of the assignment that fits it best is: {interpretation}."]
    if not interpretation.is_snapped:
        lines.append("With real dynamics, the ties and the reward are only a guess.")
    return lines


def _describe_baseline(baseline: BaselineStatistics, method_title: str) -> str:
    return (
        f"Over {baseline.seed_count} seeds, {method_title} has a median return of "
        f"{format_number(baseline.median_return)}, from {format_number(baseline.min_return)} to "
        f"{format_number(baseline.max_return)}, and {baseline.success_rate:.0%} reach the goal."
    )
