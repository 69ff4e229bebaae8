"""Policy iteration: evaluate the policy, improve it, and repeat until no action changes."""

from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import Annotated

import numpy as np

from hillcar_tui.common.formatting import format_count
from hillcar_tui.common.stored_keys import Key
from hillcar_tui.common.types import Array
from hillcar_tui.core.action_selection import NO_ACTION
from hillcar_tui.core.equations import Equation, ExplanationLine, TableEntry
from hillcar_tui.core.planning.bellman import (
    LAST_COMPLETE_SWEEP,
    compute_q_table,
    explain_q_values,
    run_backups,
)
from hillcar_tui.core.planning.planner import Planner, Planning, StopReason
from hillcar_tui.core.planning.policies import create_uniform_policy
from hillcar_tui.core.planning.policy_evaluation import build_linear_equations, explain_evaluation_backup
from hillcar_tui.core.planning.policy_extraction import build_optimal_tables
from hillcar_tui.core.planning.policy_improvement import (
    MAX_POLICY_ITERATIONS,
    evaluate_and_find_best_actions,
    improve_policy,
)
from hillcar_tui.core.planning.tolerances import (
    TIE_TOLERANCE,
    compute_q_magnitudes,
    filter_tied_actions,
    is_within_rounding_error,
)
from hillcar_tui.core.planning.undiscounted import GainBias
from hillcar_tui.core.planning.value_iteration import MAX_SWEEPS, get_next_check_sweep
from hillcar_tui.core.process import UNLIMITED, Problem
from hillcar_tui.core.results import RunProgress, UpdateExplanation
from hillcar_tui.core.value_tables import Tables, find_deterministic_actions, to_action_probabilities

SLOW_SOLVE_STATE_COUNT = 1000
"""Above this state count, a linear solve is too slow to repeat on a rewind, so checkpoints are frequent."""


class PolicyIteration(Planning):
    """Starts from `problem.policy`. Each round has an evaluation phase and an improvement phase."""

    is_improving: Annotated[bool, Key("improving")]
    phase_backup_count: Annotated[int, Key("backups")]
    residuals: Annotated[Array, Key("change")]
    policy: Annotated[Array, Key("policy")]
    improved_policy: Annotated[Array, Key("better")]
    previous_policy: Annotated[Array, Key("before")]
    gain: Annotated[Array, Key("gain")]
    values: Annotated[Array, Key("values")]
    evaluation_tables: Annotated[Array, Key("swept")]
    """The two alternating value tables of iterative evaluation."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.model = self.world.model
        # Iterative evaluation cannot rank policies whose values are infinite.
        self.is_exact = self.settings.evaluation == "exact" or self.settings.gamma == 1
        self.initial_probabilities = (
            create_uniform_policy(self.world) if problem.policy is None else problem.policy
        )
        self.is_improving = False
        self.phase_backup_count = 0
        self.residuals = np.zeros(2)
        self.policy = find_deterministic_actions(self.initial_probabilities)
        self.improved_policy = self.policy.copy()
        self.previous_policy = self.policy.copy()
        table_size = self.world.state_count + 1
        self.gain = np.zeros(table_size)
        self.values = np.zeros(table_size)
        self.evaluation_tables = np.zeros((2, 0 if self.is_exact else table_size))

    @property
    def step_count(self) -> int:
        if self.is_improving:
            return 1 + self.phase_backup_count  # The evaluation phase counts as one step of the round.
        return self.phase_backup_count

    @property
    def last_backup_state(self) -> int | None:
        if not self.phase_backup_count:
            return None
        return (self.phase_backup_count - 1) % self.model.state_count

    @property
    def checkpoint_interval(self) -> int:
        if self.is_exact and self.model.state_count > SLOW_SOLVE_STATE_COUNT:
            return 2 * self.model.state_count
        return super().checkpoint_interval

    def get_next_boundary(self) -> tuple[int, int]:
        if self.is_exact and not self.is_improving:
            return 1, UNLIMITED
        state_count = self.model.state_count
        return state_count - self.phase_backup_count % state_count, UNLIMITED

    def get_progress(self) -> RunProgress:
        if self.is_finished:
            status = f"iteration {self.sweep_count:,}"
        else:
            phase_name = "improve" if self.is_improving else "evaluate"
            status = f"iteration {self.sweep_count + 1:,} {phase_name}"
        return replace(super().get_progress(), status=status, previous_policy=self.previous_policy.copy())

    def _get_action_probabilities(self) -> Array:
        """Return the policy under evaluation as π[s, a]. Only the initial policy can be stochastic."""
        if self.sweep_count == 0:
            return self.initial_probabilities
        return to_action_probabilities(self.policy, self.model.action_count)

    def _count_changed_actions(self) -> int:
        return int((self.policy != self.previous_policy).sum())

    @cached_property
    def _elimination_ranks(self) -> Array | None:
        # SciPy is slow to import.
        from hillcar_tui.core.planning.markov_chain import compute_elimination_ranks

        return compute_elimination_ranks(self.model)

    def run_ticks(self, max_ticks: int) -> None:
        if self.is_improving:
            self._run_improvement(max_ticks)
        elif self.is_exact:
            self._run_exact_evaluation()
        else:
            self._run_iterative_evaluation(max_ticks)

    def _run_exact_evaluation(self) -> None:
        gain_bias, best_action_mask = evaluate_and_find_best_actions(
            self.model, self._get_action_probabilities(), self.settings.gamma, self._elimination_ranks
        )
        self.gain = gain_bias.gain
        self.values = gain_bias.bias
        self.completed_ticks += 1
        self._start_improvement(best_action_mask)

    def _run_iterative_evaluation(self, max_ticks: int) -> None:
        """Run up to `max_ticks` evaluation backups. The phase starts from the previous policy's values."""
        state_count = self.model.state_count
        gamma = self.settings.gamma
        tolerance = self.settings.tolerance or 0.0
        tables = self.evaluation_tables
        previous_count = self.phase_backup_count
        if previous_count == 0:
            tables[:] = self.values

        chain = self.model.induce_markov_chain(self._get_action_probabilities())
        check_sweep = min(get_next_check_sweep(previous_count // state_count), MAX_SWEEPS)
        self.phase_backup_count = run_backups(
            model=chain,
            gamma=gamma,
            tables=tables,
            residuals=self.residuals,
            completed_count=previous_count,
            backup_count=min(max_ticks, check_sweep * state_count - previous_count),
            tolerance=tolerance,
        )
        self.completed_ticks += self.phase_backup_count - previous_count

        k, updated_count = divmod(self.phase_backup_count, state_count)
        complete_table = tables[k % 2]
        other_table = tables[(k + 1) % 2]  # V_{k+1} for the updated states, and V_{k−1} for the others.
        self.values = np.concatenate([other_table[:updated_count], complete_table[updated_count:]])
        if updated_count:
            return

        has_converged = self.residuals[LAST_COMPLETE_SWEEP] <= tolerance
        if not has_converged and not tolerance and k == check_sweep:
            has_converged = is_within_rounding_error(chain, gamma, other_table, self.values, k)
        if has_converged:
            self._start_improvement(self._find_greedy_actions(tolerance))
        elif k == MAX_SWEEPS:
            self.stop_reason = StopReason.ITERATION_LIMIT

    def _find_greedy_actions(self, residual_tolerance: float) -> Array:
        """Return a mask [s, a] of the greedy actions for `values`, to within the evaluation's error bound."""
        gamma = self.settings.gamma
        error_bound: Array | float
        if residual_tolerance:
            error_bound = residual_tolerance / (1 - gamma)
        else:
            error_bound = TIE_TOLERANCE * compute_q_magnitudes(self.model, gamma, self.values)
        q = compute_q_table(self.model, gamma, self.values)
        return filter_tied_actions(self.world.legal_mask, q, error_bound)

    def _start_improvement(self, best_action_mask: Array) -> None:
        """Compute `improved_policy`, which `_run_improvement` then copies to `policy`, one state per tick."""
        self.improved_policy = improve_policy(self.policy, best_action_mask)
        self.previous_policy = self.policy.copy()
        self.is_improving = True
        self.phase_backup_count = 0

    def _run_improvement(self, max_ticks: int) -> None:
        tick_count = min(max_ticks, self.model.state_count - self.phase_backup_count)
        self.completed_ticks += tick_count
        self.phase_backup_count += tick_count
        self.policy[: self.phase_backup_count] = self.improved_policy[: self.phase_backup_count]
        if self.phase_backup_count == self.model.state_count:
            self._finish_round()

    def _finish_round(self) -> None:
        self.is_improving = False
        self.phase_backup_count = 0
        self.sweep_count += 1
        changed_count = self._count_changed_actions()
        self.add_curve_point(self.sweep_count, changed_count)
        if changed_count == 0:
            self.stop_reason = StopReason.INFINITE if self.gain.any() else StopReason.CONVERGED
        elif self.sweep_count == MAX_POLICY_ITERATIONS:
            self.stop_reason = StopReason.ITERATION_LIMIT

    def get_tables(self, time_step: int = 0, reference_state: Array | None = None) -> Tables:
        if self.stop_reason in (StopReason.CONVERGED, StopReason.INFINITE):
            return deepcopy(self._optimal_tables)
        gain_bias = GainBias(self.gain, self.values)
        q = gain_bias.compute_q(self.model, self.settings.gamma)
        return Tables(values=gain_bias.values, q=q, policy=self.policy.copy())

    @cached_property
    def _optimal_tables(self) -> Tables:
        gain_bias = GainBias(self.gain, self.values)
        return build_optimal_tables(self.model, self.settings.gamma, gain_bias, self.policy.copy())

    def explain_last_update(self) -> UpdateExplanation:
        if not self.completed_ticks:
            return UpdateExplanation()
        state = self.last_backup_state
        if state is None and self.is_improving:
            return UpdateExplanation(self._explain_completed_evaluation())
        if state is None:
            changed_text = format_count(self._count_changed_actions(), "action")
            return UpdateExplanation([f"Improved the policy: {changed_text} changed."])
        if self.is_improving:
            return UpdateExplanation(self._explain_improvement(state), TableEntry(state))
        k = (self.phase_backup_count - 1) // self.model.state_count
        lines = explain_evaluation_backup(
            world=self.world,
            policy=self._get_action_probabilities(),
            gamma=self.settings.gamma,
            v=self.evaluation_tables[k % 2],
            state=state,
        )
        return UpdateExplanation(lines, TableEntry(state))

    def _explain_completed_evaluation(self) -> list[ExplanationLine]:
        policy_name = "this policy" if self.sweep_count else f"the policy {self.settings.policy}"
        chain = self.model.induce_markov_chain(self._get_action_probabilities())
        values = GainBias(self.gain, self.values).values
        equations = build_linear_equations(self.world, chain, self.settings.gamma, values)
        return [f"Evaluated {policy_name} by solving these. Next, improve it.", *equations]

    def _explain_improvement(self, state: int) -> list[ExplanationLine]:
        old_action_name = self._get_action_name(self.previous_policy[state])
        new_action_name = self._get_action_name(self.policy[state])
        name = f"Improve {self.world.cell_name(state)}, from {old_action_name}: π"
        if self.gain.any():
            return [Equation(name, ("the most reward for each step",), new_action_name)]
        argmax_equation = Equation(name, ("argmax Σ T·(R + γ·V(s′))",), new_action_name)
        return [argmax_equation, *explain_q_values(self.world, self.settings.gamma, self.values, state)]

    def _get_action_name(self, action: int) -> str:
        return "any" if action == NO_ACTION else self.world.actions[action]

    def describe_stop_reason(self) -> str:
        iterations = format_count(self.sweep_count, "iteration")
        match self.stop_reason:
            case StopReason.CONVERGED:
                return f"Converged after {iterations}: no action changed."
            case StopReason.INFINITE:
                return f"Stopped after {iterations}: no action changed. At γ = 1 some values are infinite."
            case StopReason.REQUESTED_SWEEPS_DONE:
                return f"Stopped after {iterations}, as asked."
            case _:
                return f"Not converged after {iterations}. A lower γ converges sooner."


POLICY_ITERATION = Planner(
    title="Policy iteration",
    setting_names=(*Planner.setting_names, "evaluation", "policy"),
    progress_unit="iteration",
    boundary_name="phase",
    curve_name="actions changed",
    hint="`e` evaluates the policy, and `e` again improves it. `space` takes the states one at a time.",
    run_type=PolicyIteration,
)
