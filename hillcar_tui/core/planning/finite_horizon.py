"""Backward induction: value iteration that keeps every table. V_k is the value with k steps remaining."""

import math
from functools import partial

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.formatting import format_count
from hillcar_tui.common.types import Array
from hillcar_tui.core.action_selection import select_greedy_actions
from hillcar_tui.core.episode import Episode, TrajectoryStep
from hillcar_tui.core.planning.bellman import compute_action_value, compute_q_table
from hillcar_tui.core.planning.planner import Planner, StopReason
from hillcar_tui.core.planning.tolerances import TIE_TOLERANCE
from hillcar_tui.core.planning.value_iteration import ValueIteration
from hillcar_tui.core.process import Problem
from hillcar_tui.core.value_tables import Tables

MAX_STORED_VALUES = 12_000_000


class FiniteHorizon(ValueIteration):
    def __init__(self, problem: Problem) -> None:
        settings = problem.settings
        state_count = problem.world.state_count
        self.horizon = settings.steps if settings.sweeps is None else settings.sweeps
        if self.horizon * state_count > MAX_STORED_VALUES:
            raise BadInput(
                f"finite-horizon keeps {self.horizon:,} tables of {state_count:,} values, and the limit is "
                f"{MAX_STORED_VALUES:,} values; lower steps, or use value-iteration"
            )
        self.table_count = self.horizon + 1
        super().__init__(problem)

    @property
    def sweep_limit(self) -> int:
        return self.horizon

    @property
    def should_stop_on_convergence(self) -> bool:
        return False

    def run_ticks(self, max_ticks: int) -> None:
        super().run_ticks(max_ticks)
        if self.sweep_count == self.horizon:
            self.stop_reason = StopReason.CONVERGED

    def get_tables(self, time_step: int = 0, reference_state: Array | None = None) -> Tables:
        remaining_steps = max(self.horizon - time_step, 1)
        if remaining_steps > self.sweep_count:
            q = self.compute_sweep_q(self.model)
        else:
            q = compute_q_table(self.model, self.settings.gamma, self.get_values(remaining_steps - 1))
        return Tables.from_q(q, self.model.legal_mask)

    def resolve_time_step(self, time_step: int) -> int:
        started_sweep_count = math.ceil(self.completed_ticks / self.model.state_count)
        return max(min(time_step, self.horizon - 1), self.horizon - started_sweep_count)

    def run_greedy_episode(self, uniform_samples: Array) -> Episode:
        policy = partial(self._select_action, self.model.can_terminate)
        return self.world.run_episode(policy, uniform_samples)

    def _select_action(
        self, can_terminate: bool, step_index: int, trajectory_step: TrajectoryStep, uniform_sample: float
    ) -> int:
        """Return the optimal action at `step_index`.

        If `can_terminate`, postponing termination may tie with terminating, so a tie goes to the action that
        attains its value in the fewest steps.
        """
        state = trajectory_step.cell
        remaining_steps = max(min(self.horizon - step_index, self.sweep_count), 1)
        q = self._compute_q_row(state, remaining_steps)
        if not can_terminate or not self.horizon:
            return int(select_greedy_actions(q))
        tie_threshold = q.max() - TIE_TOLERANCE * abs(q.max())
        values_by_step_count = self.value_tables[1 : remaining_steps + 1, state]
        min_step_count = 1 + int(np.argmax(values_by_step_count >= tie_threshold))
        tie_break_q = np.where(q >= tie_threshold, self._compute_q_row(state, min_step_count), -np.inf)
        return int(select_greedy_actions(tie_break_q))

    def _compute_q_row(self, state: int, remaining_steps: int) -> Array:
        next_values = self.get_values(remaining_steps - 1)
        pair_indices = range(state * self.model.action_count, (state + 1) * self.model.action_count)
        gamma = self.settings.gamma
        return np.array(
            [compute_action_value(self.model, gamma, next_values, index) for index in pair_indices]
        )

    def describe_stop_reason(self) -> str:
        return f"Done: a table and a policy for each of {format_count(self.sweep_count, 'time step')}."


class FiniteHorizonWithTerminalRewards(FiniteHorizon):
    """Initializes V_0 to `world.terminal_rewards`, which an episode's return does not include."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        if self.world.terminal_rewards is not None:
            self.value_tables[0, :-1] = self.world.terminal_rewards


FINITE_HORIZON = Planner(
    title="Finite horizon",
    setting_names=("gamma", "sweeps"),
    defaults={"gamma": 1.0},
    has_time_indexed_tables=True,
    has_exact_value_limit=False,
    hint="`space` does one backup and `e` a whole sweep. `:` and Time step shows any step.",
    run_type=FiniteHorizonWithTerminalRewards,
)
