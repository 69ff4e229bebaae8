"""Distinguishes real differences from rounding errors. All tolerances are relative to the rewards' scale."""

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.planning.bellman import compute_q_table
from hillcar_tui.core.transition_model import TransitionModel

TIE_TOLERANCE = 1e-12
"""Two sums are equal if they differ by less than this fraction of the magnitude of their terms."""


def compute_q_magnitudes(model: TransitionModel, gamma: float, v: Array) -> Array:
    """Return Σ T·(|R| + γ·|V(s′)|) for each state and action. Q's rounding error is proportional to it."""
    absolute_model = model._replace(rewards=np.abs(model.rewards))
    return np.maximum(compute_q_table(absolute_model, gamma, np.abs(v)), 0.0)


def select_entries_at_argmax(scores: Array, table: Array) -> Array:
    """Return table[s, argmax scores[s]] for each state s, as a column."""
    return np.take_along_axis(table, scores.argmax(axis=1)[:, None], axis=1)


def filter_tied_actions(candidate_mask: Array, scores: Array, tolerance: Array | float = 0.0) -> Array:
    """Keep the candidate actions that tie for the highest score, if each score has an error of `tolerance`.

    For three candidates, the scores [1, 0.99, 0] with a tolerance of 0.01 give [True, True, False].
    """
    candidate_scores = np.where(candidate_mask, scores, -np.inf)
    best_lower_bound = select_entries_at_argmax(candidate_scores, candidate_scores - tolerance)
    return candidate_mask & (candidate_scores + tolerance >= best_lower_bound)


def zero_rounding_errors(values: Array, magnitude: Array, relative_tolerance: float = TIE_TOLERANCE) -> Array:
    """Return `values` with 0 for each that is at most `relative_tolerance` times its terms' `magnitude`."""
    return np.where(np.abs(values) > relative_tolerance * magnitude, values, 0.0)


def is_within_rounding_error(
    model: TransitionModel, gamma: float, old_values: Array, new_values: Array, sweep_count: int
) -> bool:
    """Return whether each of `new_values` differs from `old_values` by at most its own rounding error."""
    changes = np.abs(new_values - old_values)[:-1]
    max_magnitude = np.abs(new_values).max() + np.abs(model.rewards).max()
    # A slowly mixing chain accumulates the rounding errors of many sweeps, and may oscillate by that amount.
    relative_tolerance = np.finfo(float).eps * (4 + sweep_count / 8)
    if changes.max() > relative_tolerance * max_magnitude:
        return False
    if sweep_count > 10 * model.state_count + 1000:
        # Every value has propagated to all states by now, so any remaining change is rounding error.
        return True
    q = compute_q_table(model, gamma, old_values)
    magnitudes = select_entries_at_argmax(q, compute_q_magnitudes(model, gamma, old_values))[:, 0]
    return bool((changes <= relative_tolerance * magnitudes).all())
