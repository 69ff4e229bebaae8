"""Policy evaluation: V(s) = Σ π(a|s) Σ T·(R + γ·V(s′)), by one linear solve or by sweeps."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from hillcar_tui.common.formatting import format_count, format_number
from hillcar_tui.common.types import Array
from hillcar_tui.core.episode import Episode, make_stochastic_policy
from hillcar_tui.core.equations import (
    MAX_DISPLAYED_SUMMANDS,
    Equation,
    ExplanationLine,
    TableEntry,
    TableKind,
    build_product_sum,
)
from hillcar_tui.core.planning.bellman import LAST_COMPLETE_SWEEP, compute_action_value, explain_q_values
from hillcar_tui.core.planning.planner import Planner, StopReason
from hillcar_tui.core.planning.policy_improvement import evaluate_policy_exactly
from hillcar_tui.core.planning.undiscounted import GainBias
from hillcar_tui.core.planning.value_iteration import ValueIteration
from hillcar_tui.core.process import Problem
from hillcar_tui.core.results import RunProgress, UpdateExplanation
from hillcar_tui.core.transition_model import TransitionModel
from hillcar_tui.core.value_tables import Tables, find_deterministic_actions
from hillcar_tui.core.worlds.world import World

MAX_DISPLAYED_EQUATIONS = 30
SIGNIFICANT_DECIMALS = 12
"""A displayed coefficient or reward ignores differences beyond this many decimals, as rounding errors."""


def explain_evaluation_backup(
    world: World,
    policy: Array,
    gamma: float,
    v: Array,
    state: int,
    new_symbol: str = "V",
    old_symbol: str = "V",
) -> list[ExplanationLine]:
    """Return the equation of `state` under π[s, a], then the sum for each action with π(a|state) > 0."""
    actions = np.flatnonzero(policy[state]).tolist()
    factor_pairs = []
    for action in actions:
        q = compute_action_value(world.model, gamma, v, state * len(world.actions) + action)
        factor_pairs.append((policy[state, action], q))
    value = sum(probability * q for probability, q in factor_pairs)
    value_equation = Equation(
        name=f"{new_symbol}({world.cell_name(state)})",
        parts=(f"Σ π(a|s) Σ T·(R + γ·{old_symbol}(s′))",),
        result=value,
        table=TableKind.V,
        cell=state,
    )
    lines = [value_equation, *explain_q_values(world, gamma, v, state, actions)]
    if len(actions) > 1:
        lines.append(build_product_sum("weighted by π", factor_pairs, value, separator=":"))
    return lines


def build_linear_equations(
    world: World, chain: TransitionModel, gamma: float, values: Array | None
) -> list[ExplanationLine]:
    """Return V(s) = mean reward + Σ γ·T·V(s′) for the first states. `values` is the solution, if known."""
    lines: list[ExplanationLine] = []
    nonterminal_states = np.flatnonzero(chain.legal_mask).tolist()
    for state in nonterminal_states[:MAX_DISPLAYED_EQUATIONS]:
        name = f"V({world.cell_name(state)})"
        right_side = _format_right_side(world, chain, gamma, state)
        if values is None:
            lines.append(f"{name} = {right_side}")
        else:
            lines.append(Equation(name, (right_side,), float(values[state]), table=TableKind.V, cell=state))
    omitted_count = len(nonterminal_states) - MAX_DISPLAYED_EQUATIONS
    if omitted_count > 0:
        lines.append(f"There are {format_count(omitted_count, 'more equation')}.")
    return lines


def _format_right_side(world: World, chain: TransitionModel, gamma: float, state: int) -> str:
    """Format mean reward + Σ γ·T·V(s′) for `state`, without its zero terms."""
    outcomes = chain.get_outcome_range(state, 0)
    coefficients: dict[int, float] = defaultdict(float)
    for outcome_index in outcomes:
        coefficients[int(chain.next_states[outcome_index])] += gamma * chain.probabilities[outcome_index]

    terms = []
    for next_state, coefficient in sorted(coefficients.items()):
        if next_state == chain.state_count or not coefficient:
            continue
        symbol = f"V({world.cell_name(next_state)})"
        if abs(coefficient - 1) < 10**-SIGNIFICANT_DECIMALS:
            terms.append(symbol)
        else:
            terms.append(f"{format_number(coefficient, 3)}·{symbol}")

    mean_reward = round(float(chain.probabilities[outcomes] @ chain.rewards[outcomes]), SIGNIFICANT_DECIMALS)
    if mean_reward or not terms:
        terms.insert(0, format_number(mean_reward))
    if len(terms) > MAX_DISPLAYED_SUMMANDS:
        terms = [*terms[:MAX_DISPLAYED_SUMMANDS], "…"]
    return " + ".join(terms)


class PolicyEvaluation(ValueIteration):
    """The iterative mode is value iteration on the policy's Markov chain, which has one action per state."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        assert problem.policy is not None
        self.policy = problem.policy
        self.is_exact = self.settings.evaluation == "exact" and self.settings.sweeps is None
        self.gain_bias = np.zeros((2, self.world.state_count + 1))

    def run_ticks(self, max_ticks: int) -> None:
        if not self.is_exact:
            super().run_ticks(max_ticks)
            return
        gain_bias = evaluate_policy_exactly(self.world.model, self.policy, self.settings.gamma)
        self.gain_bias[:] = gain_bias
        self.completed_ticks = 1
        self.sweep_count = 1
        self.residuals[LAST_COMPLETE_SWEEP] = np.inf
        self.stop_reason = StopReason.INFINITE if gain_bias.gain.any() else StopReason.CONVERGED
        self.add_curve_point(1, self.world.compute_start_value(gain_bias.values))

    @property
    def has_converged(self) -> bool:
        if self.is_exact:
            return self.stop_reason == StopReason.CONVERGED
        return super().has_converged

    @property
    def last_backup_state(self) -> int | None:
        if self.is_exact:
            return None
        return super().last_backup_state

    def get_progress(self) -> RunProgress:
        progress = super().get_progress()
        if not self.is_exact:
            return progress
        status = "solved" if self.is_finished else "not solved yet"
        return replace(progress, status=status, bellman_sweep=None)

    def get_tables(self, time_step: int = 0, reference_state: Array | None = None) -> Tables:
        model = self.world.model
        is_solved = self.is_exact and self.is_finished
        if is_solved or self.stop_reason in (StopReason.INFINITE, StopReason.OSCILLATING):
            gain_bias = GainBias(*self.gain_bias)
            values = gain_bias.values
            q = gain_bias.compute_q(model, self.settings.gamma)
        else:
            k, updated_count = divmod(self.completed_ticks, model.state_count)
            updated_values = self.get_values(k + 1)[:updated_count]
            values = np.concatenate([updated_values, self.get_values(k)[updated_count:-1]])
            q = self.compute_sweep_q(model)
        return Tables(values, q, find_deterministic_actions(self.policy), probabilities=self.policy)

    def run_greedy_episode(self, uniform_samples: Array) -> Episode:
        return self.world.run_episode(make_stochastic_policy(self.policy), uniform_samples)

    def explain_last_update(self) -> UpdateExplanation:
        gamma = self.settings.gamma
        if self.is_exact:
            values = self.get_tables().values if self.is_finished else None
            return UpdateExplanation(build_linear_equations(self.world, self.model, gamma, values))
        state = self.last_backup_state
        if state is None:
            return UpdateExplanation()
        k = (self.completed_ticks - 1) // self.model.state_count
        lines = explain_evaluation_backup(
            world=self.world,
            policy=self.policy,
            gamma=gamma,
            v=self.get_values(k),
            state=state,
            new_symbol=f"V_{k + 1}",
            old_symbol=f"V_{k}",
        )
        return UpdateExplanation(lines, TableEntry(state))

    def describe_stop_reason(self) -> str:
        if not self.is_exact or self.stop_reason == StopReason.REQUESTED_SWEEPS_DONE:
            return super().describe_stop_reason()
        description = f"Solved {format_count(self.world.state_count, 'linear equation')} exactly."
        if self.stop_reason == StopReason.INFINITE:
            description += " At γ = 1 some values are infinite."
        return description


POLICY_EVALUATION = Planner(
    title="Policy evaluation",
    setting_names=(*Planner.setting_names, "policy", "evaluation"),
    needs_policy=True,
    hint="`space` solves the equations, or does one backup if evaluation is iterative.",
    run_type=PolicyEvaluation,
)
