"""Values at γ = 1, which may be infinite. V_k tends to k·gain + bias, so the gain's sign gives +∞ or −∞."""

from typing import NamedTuple

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.planning.bellman import compute_expectation, compute_q_table, run_backups
from hillcar_tui.core.planning.tolerances import (
    compute_q_magnitudes,
    filter_tied_actions,
    select_entries_at_argmax,
    zero_rounding_errors,
)
from hillcar_tui.core.transition_model import TransitionModel

DRIFT_TOLERANCE = 1e-8
"""A value's change per sweep counts as constant if it varies by less than this fraction between sweeps."""
GAIN_TOLERANCE = 100 * DRIFT_TOLERANCE
"""Two gains are equal if they differ by less than this fraction."""
RELATIVE_ROUNDING_ERROR = 1e-15


class GainBias(NamedTuple):
    """The asymptotic values. Both arrays have an entry for each state, then a 0 for the terminal state."""

    gain: Array
    """The long-run mean reward per step."""
    bias: Array
    """The value of each state whose gain is 0."""

    @property
    def values(self) -> Array:
        return _insert_infinities(self.bias, self.gain)[:-1]

    def compute_action_gains(self, model: TransitionModel) -> Array:
        """Return the expected gain of the next state, for each state and action."""
        gains = compute_expectation(model, self.gain)
        magnitudes = compute_expectation(model, np.abs(self.gain))
        return np.where(model.legal_mask, zero_rounding_errors(gains, magnitudes, GAIN_TOLERANCE), 0.0)

    def find_best_gain_actions(self, model: TransitionModel, relative_tolerance: float) -> Array:
        """Return a mask [s, a] of the legal actions whose gain is highest, to within `relative_tolerance`."""
        gains = self.compute_action_gains(model)
        return filter_tied_actions(model.legal_mask, gains, relative_tolerance * np.abs(gains))

    def compute_q(self, model: TransitionModel, gamma: float) -> Array:
        q = compute_q_table(model, gamma, self.bias)
        if self.gain.any():
            return _insert_infinities(q, self.compute_action_gains(model))
        return q


def _insert_infinities(finite_values: Array, gain: Array) -> Array:
    """Return `finite_values`, with ±∞ wherever `gain` is nonzero."""
    return np.where(gain == 0, finite_values, np.copysign(np.inf, gain))


def _build_aperiodic_model(model: TransitionModel) -> TransitionModel:
    """Give each action a self-loop of probability 1/2. This halves every gain, and removes oscillation."""
    legal_pairs = np.flatnonzero(model.legal_mask)
    return TransitionModel.from_outcomes(
        shape=(model.state_count, model.action_count),
        pair_indices=np.concatenate([model.pair_indices, legal_pairs]),
        next_states=np.concatenate([model.next_states, legal_pairs // model.action_count]),
        probabilities=np.concatenate([model.probabilities, np.ones(len(legal_pairs))]) / 2,
        rewards=np.concatenate([model.rewards, np.zeros(len(legal_pairs))]),
    )


def estimate_gain_bias(
    model: TransitionModel, v: Array, sweep_count: int, tolerance: float
) -> GainBias | None:
    """Run `sweep_count` sweeps of the aperiodic model from `v`. Return the limit, or None if still unknown.

    A value whose change per sweep is at most `tolerance` has gain 0.
    """
    tables = np.stack([v, v, v])
    run_backups(
        model=_build_aperiodic_model(model),
        gamma=1.0,
        tables=tables,
        residuals=np.zeros(2),
        completed_count=0,
        backup_count=sweep_count * model.state_count,
    )
    values = tables[sweep_count % 3]
    previous_values = tables[(sweep_count - 1) % 3]
    drift = values - previous_values
    previous_drift = previous_values - tables[(sweep_count - 2) % 3]

    q = compute_q_table(model, 1.0, values)
    magnitudes = select_entries_at_argmax(q, compute_q_magnitudes(model, 1.0, values))
    rounding_errors = RELATIVE_ROUNDING_ERROR * np.append(magnitudes, 0.0)
    common_drift = max(drift[:-1].min(), -drift[:-1].max())
    if not model.can_terminate and common_drift > 1000 * rounding_errors.max():
        # Without termination, values that all change in one direction do so in every later sweep.
        return GainBias(gain=2 * drift, bias=values)

    has_converged = np.abs(drift) <= np.maximum(tolerance, 10 * rounding_errors)
    has_constant_drift = np.abs(drift - previous_drift) + rounding_errors <= DRIFT_TOLERANCE * np.abs(drift)
    if not (has_converged | has_constant_drift).all():
        return None

    gain_bias = GainBias(gain=np.where(has_converged, 0.0, 2 * drift), bias=values)
    # An action with a lower Q but a higher gain would become greedy in a later sweep.
    action_gains = np.where(model.legal_mask, gain_bias.compute_action_gains(model), -np.inf)
    gain_upper_bounds = gain_bias.gain + GAIN_TOLERANCE * np.abs(gain_bias.gain)
    if (action_gains.max(axis=1) > gain_upper_bounds[:-1]).any():
        return None
    return gain_bias
