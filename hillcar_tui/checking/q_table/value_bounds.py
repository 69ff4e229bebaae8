"""Checks of a Q-table that need no reference tables: degenerate values, and the analytic bounds on Q."""

import math

import numpy as np

from hillcar_tui.checking.diagnosis import Diagnosis
from hillcar_tui.checking.q_table.assumptions import TrainingAssumptions
from hillcar_tui.checking.q_table.axis_orders import TableLayout
from hillcar_tui.checking.q_table.classifier import TableMatch
from hillcar_tui.checking.q_table.training import DIVERGENT_MISTAKE, is_q_learning
from hillcar_tui.common.formatting import format_number
from hillcar_tui.common.types import Array
from hillcar_tui.core.assignment.faulty_rules import MISTAKES
from hillcar_tui.core.settings import Settings
from hillcar_tui.core.worlds.hill import HILL

DIVERGENCE_FACTOR = 1e9
"""Only exponential growth produces a value that exceeds the bound on Q by this factor."""


def diagnose_degenerate_table(
    layout: TableLayout, assumptions: TrainingAssumptions
) -> Diagnosis[TableMatch] | None:
    """Diagnose a table that diverged, contains NaN or prefers no action. Return None for any other."""
    q = layout.q
    match = TableMatch(layout)
    min_q, max_q = _compute_q_bounds(assumptions.settings)
    if np.isinf(q).any() or (abs(q) > DIVERGENCE_FACTOR * max(-min_q, max_q)).any():
        cause = (
            f"its values grew without limit, as they do when code {MISTAKES[DIVERGENT_MISTAKE].description}"
        )
        return Diagnosis("wrong", match, cause, mistake=DIVERGENT_MISTAKE)
    if np.isnan(q).any():
        return Diagnosis("wrong", match, "it holds NaN, which no right update gives")
    # The next x does not depend on the action, so with γ = 0 both actions have the same true value.
    is_gamma_positive = assumptions.is_explicit("gamma") and assumptions.settings.gamma > 0
    if (q[..., 0] == q[..., 1]).all() and (is_gamma_positive or q.min() == q.max()):
        cause = "every cell gives both actions the same value, so nothing was learned"
        return Diagnosis("wrong", match, cause)
    return None


def apply_bounds_check(
    diagnosis: Diagnosis[TableMatch], assumptions: TrainingAssumptions
) -> Diagnosis[TableMatch]:
    """Revise `diagnosis` if its table has a value outside the range of discounted returns.

    The verdict becomes "wrong" only if no other value of an assumed setting would explain that value.
    """
    q = diagnosis.evidence.layout.q
    min_q, max_q = _compute_q_bounds(assumptions.settings)
    rounding_tolerance = (max_q - min_q) / 1000
    if min_q - rounding_tolerance <= q.min() and q.max() <= max_q + rounding_tolerance:
        return diagnosis
    outlier = q.max() if q.max() > max_q + rounding_tolerance else q.min()
    violation = (
        f"holds Q = {format_number(outlier)}, but with γ = {assumptions.settings.gamma:g} right values lie "
        f"between {format_number(min_q)} and {format_number(max_q)}"
    )

    explaining_setting = _find_explaining_setting(q, outlier, assumptions)
    if explaining_setting is None:
        if diagnosis.verdict == "wrong":
            return diagnosis._replace(reasons=[" ".join([f"It {violation}.", *diagnosis.reasons])])
        return Diagnosis("wrong", diagnosis.evidence, f"it {violation}")

    if diagnosis.verdict == "wrong":
        return diagnosis
    setting_name, explanation = explaining_setting
    if setting_name in diagnosis.deciding_settings:
        return diagnosis._replace(reasons=[" ".join([f"It {violation}.", explanation, *diagnosis.reasons])])
    return Diagnosis(
        verdict="unrecognised",
        evidence=diagnosis.evidence,
        cause=f"it {violation}",
        deciding_settings=(setting_name,),
        reasons=[f"{explanation} {assumptions.format_request([setting_name])}"],
    )


def _find_explaining_setting(
    q: Array, outlier: float, assumptions: TrainingAssumptions
) -> tuple[str, str] | None:
    """Return the name of an assumed setting that could produce `outlier`, and a sentence about its value."""
    # Every unvisited entry keeps the initial value, which makes it the most frequent.
    values, counts = np.unique(q, return_counts=True)
    if outlier == values[counts.argmax()] and counts.max() > 1 and not assumptions.is_explicit("initial"):
        return "initial", f"That value fits --initial {outlier:g}."
    if not assumptions.is_explicit("gamma"):
        extreme_reward = HILL.grid.x.high if outlier > 0 else HILL.grid.x.low
        min_gamma = math.floor(1000 * (1 - extreme_reward / outlier)) / 1000
        return "gamma", f"That value needs a --gamma of {min_gamma:g} or more."
    return None


def _compute_q_bounds(settings: Settings) -> tuple[float, float]:
    """Return the minimum and the maximum Q that correct code can produce with `settings`.

    Each update averages a value with r + γ·Q, so Q cannot exceed r/(1 − γ) for the extreme rewards.
    """
    if settings.reward != HILL.default_reward or settings.gamma == 1 or not is_q_learning(settings):
        return -math.inf, math.inf
    min_return = HILL.grid.x.low / (1 - settings.gamma)
    max_return = HILL.grid.x.high / (1 - settings.gamma)
    return min(min_return, settings.initial), max(max_return, settings.initial)
