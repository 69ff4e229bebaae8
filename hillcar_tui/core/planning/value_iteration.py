"""Value iteration: Q_{k+1}(s,a) = Σ T·(R + γ·V_k(s′)) and V_k = max Q_k, from V_0 = 0."""

import math
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from hillcar_tui.common.formatting import format_count
from hillcar_tui.common.stored_keys import Key
from hillcar_tui.common.types import Array
from hillcar_tui.core.equations import Equation, TableEntry, TableKind
from hillcar_tui.core.planning.bellman import (
    LAST_COMPLETE_SWEEP,
    NO_EARLY_STOP,
    compute_backup,
    compute_q_table,
    explain_q_values,
    run_backups,
)
from hillcar_tui.core.planning.planner import Planner, Planning, StopReason
from hillcar_tui.core.planning.policy_extraction import extract_policy
from hillcar_tui.core.planning.tolerances import is_within_rounding_error
from hillcar_tui.core.planning.undiscounted import GainBias, estimate_gain_bias
from hillcar_tui.core.process import UNLIMITED, Problem
from hillcar_tui.core.results import BellmanSweep, RunProgress, UpdateExplanation
from hillcar_tui.core.settings import Settings
from hillcar_tui.core.transition_model import TransitionModel
from hillcar_tui.core.value_tables import Tables

FIRST_DIVERGENCE_CHECK_SWEEP = 32
"""At γ = 1, unconverged values are tested for divergence after this sweep and each later power of two."""
OSCILLATION_RATIO = 0.999
"""Finite values oscillate if the residual exceeds this fraction of that at the previous divergence check."""
MAX_SWEEPS = 1_000_000
MAX_BACKUP_TERMS = 20_000_000_000


def get_next_check_sweep(sweep_count: int) -> int:
    """Return the next sweep after `sweep_count` at which to add a curve point and test for convergence.

    The sequence is 1, 2, …, 8, 10, …, 16, 20, …, and includes every power of two.
    """
    interval = max(1, (1 << sweep_count.bit_length()) // 8)
    return (sweep_count // interval + 1) * interval


class ValueIteration(Planning):
    value_tables: Annotated[Array, Key("values")]
    residuals: Annotated[Array, Key("change")]
    gain_bias: Annotated[Array, Key("long_term")]
    residual_at_last_check: Annotated[float, Key("change_at_probe")]
    table_count = 3
    """The length of the ring buffer `value_tables`: the last two complete sweeps, and the one in progress."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.model = self.world.model
        if problem.policy is not None:
            self.model = self.model.induce_markov_chain(problem.policy)
        table_size = self.world.state_count + 1
        self.value_tables = np.zeros((self.table_count, table_size))
        self.residuals = np.zeros(2)
        self.gain_bias = np.zeros((2, table_size if self.settings.gamma == 1 else 0))
        self.residual_at_last_check = math.inf

    @property
    def sweep_limit(self) -> int:
        if self.settings.sweeps is not None:
            return self.settings.sweeps
        terms_per_sweep = max(len(self.model.next_states), 1)
        return min(MAX_SWEEPS, MAX_BACKUP_TERMS // terms_per_sweep)

    @property
    def should_stop_on_convergence(self) -> bool:
        """Whether the run ends on convergence, rather than after a fixed number of sweeps."""
        return self.settings.sweeps is None

    @property
    def step_count(self) -> int:
        return self.completed_ticks % self.model.state_count

    @property
    def last_backup_state(self) -> int | None:
        if not self.completed_ticks:
            return None
        return (self.completed_ticks - 1) % self.model.state_count

    @property
    def has_converged(self) -> bool:
        if super().has_converged:
            return True
        is_between_sweeps = self.sweep_count > 0 and self.step_count == 0
        return is_between_sweeps and self._is_last_sweep_within_tolerance()

    @property
    def _last_residual(self) -> float:
        return float(self.residuals[LAST_COMPLETE_SWEEP])

    def get_next_boundary(self) -> tuple[int, int]:
        return self.model.state_count - self.step_count, UNLIMITED

    @property
    def read_tick(self) -> int:
        return (self.completed_ticks - 1) // self.model.state_count * self.model.state_count

    def get_progress(self) -> RunProgress:
        progress = super().get_progress()
        if self.stop_reason not in (StopReason.RUNNING, StopReason.REQUESTED_SWEEPS_DONE):
            return progress
        k = max(self.completed_ticks - 1, 0) // self.model.state_count
        bellman_sweep = BellmanSweep(
            k=k,
            previous_values=self.get_values(k)[:-1].copy(),
            updated_cell_count=self.completed_ticks - k * self.model.state_count,
        )
        return replace(progress, status=f"sweep {k + 1:,}", bellman_sweep=bellman_sweep)

    def get_values(self, k: int) -> Array:
        """Return V_k, which must still be in the ring buffer."""
        return self.value_tables[k % self.table_count]

    def run_ticks(self, max_ticks: int) -> None:
        state_count = self.model.state_count
        check_sweep = min(get_next_check_sweep(self.sweep_count), self.sweep_limit)
        tolerance = NO_EARLY_STOP
        if self.should_stop_on_convergence:
            tolerance = self.settings.tolerance or 0.0
        self.completed_ticks = run_backups(
            model=self.model,
            gamma=self.settings.gamma,
            tables=self.value_tables,
            residuals=self.residuals,
            completed_count=self.completed_ticks,
            backup_count=min(max_ticks, check_sweep * state_count - self.completed_ticks),
            tolerance=tolerance,
        )
        self.sweep_count = self.completed_ticks // state_count

        is_sweep_complete = self.step_count == 0
        if is_sweep_complete and (self._last_residual <= tolerance or self.sweep_count == check_sweep):
            start_value = self.world.compute_start_value(self.get_values(self.sweep_count))
            self.add_curve_point(self.sweep_count, start_value)
            if self.should_stop_on_convergence:
                self._check_stop_conditions()

    def _check_stop_conditions(self) -> None:
        is_power_of_two = self.sweep_count.bit_count() == 1
        if self._is_last_sweep_within_tolerance():
            self.stop_reason = StopReason.CONVERGED
        elif self.sweep_count == self.sweep_limit:
            self.stop_reason = StopReason.ITERATION_LIMIT
        elif (
            self.settings.gamma == 1 and self.sweep_count >= FIRST_DIVERGENCE_CHECK_SWEEP and is_power_of_two
        ):
            self._check_divergence()

    def _is_last_sweep_within_tolerance(self) -> bool:
        if self.settings.tolerance is not None:
            return self._last_residual <= self.settings.tolerance
        return is_within_rounding_error(
            model=self.model,
            gamma=self.settings.gamma,
            old_values=self.get_values(self.sweep_count - 1),
            new_values=self.get_values(self.sweep_count),
            sweep_count=self.sweep_count,
        )

    def _check_divergence(self) -> None:
        """Stop the run if some values are infinite, or the residual has not fallen since the last check."""
        values = self.get_values(self.sweep_count)
        gain_bias = estimate_gain_bias(self.model, values, self.sweep_count, self.settings.tolerance or 0.0)
        if gain_bias is None:
            return
        if gain_bias.gain.any():
            self.stop_reason = StopReason.INFINITE
        elif self._last_residual > OSCILLATION_RATIO * self.residual_at_last_check:
            self.stop_reason = StopReason.OSCILLATING
        if self.is_finished:
            self.gain_bias[:] = gain_bias
        self.residual_at_last_check = self._last_residual

    def get_tables(self, time_step: int = 0, reference_state: Array | None = None) -> Tables:
        if self.stop_reason in (StopReason.CONVERGED, StopReason.INFINITE, StopReason.OSCILLATING):
            return deepcopy(self._optimal_tables)
        return Tables.from_q(self.compute_sweep_q(self.model), self.model.legal_mask)

    @cached_property
    def _optimal_tables(self) -> Tables:
        if self.stop_reason == StopReason.CONVERGED:
            zero_gain = np.zeros(self.model.state_count + 1)
            gain_bias = GainBias(gain=zero_gain, bias=self.get_values(self.sweep_count - 1))
        else:
            gain_bias = GainBias(*self.gain_bias)
        return extract_policy(self.model, self.settings.gamma, gain_bias)

    def compute_sweep_q(self, model: TransitionModel) -> Array:
        """Return Q_{k+1} for the states that the current sweep has updated, and Q_k for the others."""
        k, updated_count = divmod(self.completed_ticks, model.state_count)
        if k:
            q = compute_q_table(model, self.settings.gamma, self.get_values(k - 1))
        else:
            q = np.where(model.legal_mask, self.get_values(0)[:-1, None], -np.inf)
        if updated_count:
            q[:updated_count] = compute_q_table(model, self.settings.gamma, self.get_values(k))[
                :updated_count
            ]
        return q

    def explain_last_update(self) -> UpdateExplanation:
        state = self.last_backup_state
        if state is None:
            return UpdateExplanation()
        k = (self.completed_ticks - 1) // self.model.state_count
        values = self.get_values(k)
        if self.world.legal_mask[state].any():
            right_side = f"max over a of Σ T·(R + γ·V_{k}(s′))"
        else:
            right_side = "the value of a terminal state"
        backup_equation = Equation(
            name=f"V_{k + 1}({self.world.cell_name(state)})",
            parts=(right_side,),
            result=compute_backup(self.model, self.settings.gamma, values, state),
            table=TableKind.V,
            cell=state,
            is_maximum=True,
        )
        q_lines = explain_q_values(self.world, self.settings.gamma, values, state)
        return UpdateExplanation([backup_equation, *q_lines], TableEntry(state))

    def describe_stop_reason(self) -> str:
        sweeps = format_count(self.sweep_count, "sweep")
        residual = f"{self._last_residual:.2g}"
        match self.stop_reason:
            case StopReason.CONVERGED:
                return f"Converged after {sweeps}: {self._describe_convergence()}"
            case StopReason.INFINITE:
                return (
                    f"Stopped after {sweeps}: at γ = 1 rewards go on for ever, so some values are infinite."
                )
            case StopReason.OSCILLATING:
                return (
                    f"Stopped after {sweeps}: at γ = 1 some values swing for ever. These are their averages."
                )
            case StopReason.REQUESTED_SWEEPS_DONE:
                return f"Stopped after {sweeps}, as asked. The last moved a value by {residual}."
            case _:
                return (
                    f"Not converged after {sweeps}: values still change by {residual}. "
                    "A lower γ converges sooner."
                )

    def _describe_convergence(self) -> str:
        tolerance = self.settings.tolerance
        description = "no value moves any more."
        if tolerance:
            description = f"no value moved by more than {tolerance:g}."
        limit_values = self.get_values(self.sweep_count)[:-1]
        margin = 1000 * (tolerance or 1e-9 * np.abs(limit_values).max())
        if self.settings.gamma == 1 and (self.get_tables().values < limit_values - margin).any():
            description += (
                " V_k is too high here, because k steps can take a reward and stop before its cost."
                " The values shown are what the policy really earns."
            )
        return description


VALUE_ITERATION = Planner(title="Value iteration", run_type=ValueIteration)


class _ModelOnlyWorld:
    """An adapter that gives a `TransitionModel` the members of `World` that value iteration reads."""

    def __init__(self, model: TransitionModel) -> None:
        self.model = model
        self.state_count = model.state_count

    def compute_start_value(self, values: Array) -> float:
        return 0.0


def solve_model(model: TransitionModel, gamma: float) -> Tables:
    """Return V*, Q* and an optimal policy of `model`."""
    world: Any = _ModelOnlyWorld(model)
    planner_run = ValueIteration(Problem(world, Settings(gamma=gamma)))
    planner_run.advance_ticks(UNLIMITED)
    return planner_run.get_tables()
