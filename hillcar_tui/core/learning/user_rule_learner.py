"""Builds a `Learner` from a user's update rule, which returns only the new Q(s,a)."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from hillcar_tui.common.errors import BadInput, DivergenceError
from hillcar_tui.common.formatting import format_number
from hillcar_tui.common.user_code import wrap_user_code_error
from hillcar_tui.core.equations import Equation, ExplanationLine, LineRole, TableKind
from hillcar_tui.core.learning.agent import (
    DIVERGENCE_THRESHOLD,
    Agent,
    AgentState,
    QCell,
    Transition,
    get_learning_rate,
    get_next_q_row,
    record_update,
    store_q,
)
from hillcar_tui.core.learning.learner import Learner
from hillcar_tui.core.learning.one_step import adapt_rule_signature, get_parameter_names
from hillcar_tui.core.learning.user_rule_trace import trace_rule
from hillcar_tui.core.user_rule import UserRule
from hillcar_tui.core.user_rule_state import RuleState
from hillcar_tui.core.worlds.world import World
from hillcar_tui.jit.inlining.code_builder import CodeBuilder, SymbolicValue
from hillcar_tui.jit.inlining.inliner import TranslatedFunction
from hillcar_tui.jit.primitives import copy_row
from hillcar_tui.jit.records import ActionRow, Record, Scratch

USER_RULE_PARAMETERS = ("q", "a", "r", "q_next", "a_next", "terminal", "visits", "alpha", "gamma")
"""The parameter names that a user's rule may declare."""
MAX_FORMATTED_ELEMENTS = 8
MAX_FORMATTED_LENGTH = 40


class UserRuleAdapter(TranslatedFunction):
    """Calls a user's rule with all of USER_RULE_PARAMETERS, in the interpreter or in machine code."""

    def __init__(self, function: Callable[..., Any], source: str) -> None:
        self._source = source
        self._call_rule: Any = adapt_rule_signature(function, USER_RULE_PARAMETERS)

    @np.errstate(all="ignore")  # Machine code neither warns nor raises, whatever np.seterr was given.
    def evaluate_rule(self, q: ActionRow, a: int, r: float, q_next: ActionRow, *other_arguments: Any) -> Any:
        return self._call_rule(np.array(q), a, r, np.array(q_next), *other_arguments)

    def __call__(self, *arguments: Any) -> float:
        """Return the rule's result, or NaN if it raises an exception or returns no number."""
        try:
            return float(self.evaluate_rule(*arguments))
        except (Exception, SystemExit):
            return math.nan

    def write_machine_code(self, builder: CodeBuilder, arguments: list[Any]) -> SymbolicValue:
        from hillcar_tui.jit.translation.translator import translate_rule

        return translate_rule(builder, arguments, self._call_rule, self._source)


class UserRuleAgentState(AgentState):
    next_scratch_row: Scratch[ActionRow]


class UserRuleUpdate(NamedTuple):
    old: float
    alpha: float
    gamma: float
    new: float


UserRuleAgent = Agent[UserRuleAgentState, QCell, Record]


def create_user_rule_learner(rule: UserRule) -> Learner:
    function = rule.function or _return_nan
    try:
        adapter = UserRuleAdapter(function, rule.source)
    except BadInput as error:
        raise BadInput(f"{rule}: {error}") from None

    disabled_reason = None
    if rule.function is None:
        disabled_reason = f"loading a saved run does not execute its rule; pass --method {rule} to continue"
    return Learner(
        title=PurePath(rule).name,
        apply_update=_create_update_kernel(adapter),
        state_type=UserRuleAgentState,
        update_type=UserRuleUpdate,
        explain_update=partial(_explain_user_update, rule),
        diagnose_failure=partial(_diagnose_failure, rule, function, adapter),
        check_determinism=RuleState(rule, function).check_state_unchanged,
        needs_next_action="a_next" in get_parameter_names(function),
        disabled_reason=disabled_reason,
    )


def _return_nan() -> float:
    """The placeholder for the rule of a saved run, whose code is never executed."""
    return math.nan


def _create_update_kernel(call_rule: UserRuleAdapter) -> Callable[[UserRuleAgent, Transition], None]:
    def apply_update(agent: UserRuleAgent, transition: Transition) -> None:
        state = agent.state
        gamma = agent.config.gamma
        cell = agent.table[transition.state]
        # The rule gets copies of the rows, so that only its return value changes the table.
        copy_row(cell.q, state.scratch_row)
        copy_row(get_next_q_row(agent, transition), state.next_scratch_row)
        old = cell.q[transition.action]
        alpha = get_learning_rate(agent, cell.visit_counts[transition.action])
        result = call_rule(
            state.scratch_row,
            int(transition.action),
            float(transition.reward),
            state.next_scratch_row,
            int(state.next_selection.action),
            bool(transition.terminal),
            int(cell.visit_counts[transition.action]),
            float(alpha),
            float(gamma),
        )
        # Normalize the sign of a zero and the bits of a NaN, in which machine code may differ from Python.
        new = result + 0.0 if result == result else math.nan
        if abs(new) < DIVERGENCE_THRESHOLD:
            store_q(agent, transition.state, transition.action, new)
        else:
            state.has_diverged = True
        record_update(agent, transition.step_index, UserRuleUpdate(old, alpha, gamma, new))

    return apply_update


def _explain_user_update(
    rule: UserRule, update: UserRuleUpdate, agent: UserRuleAgent, transition: Transition, world: World
) -> list[ExplanationLine]:
    is_valid = abs(update.new) < DIVERGENCE_THRESHOLD  # False for NaN.
    if not is_valid:
        return [f"{rule} gave no value here."]
    result_equation = Equation(
        name="Q(s,a)",
        parts=(f"what {rule} returned, in place of {format_number(update.old)}",),
        result=update.new,
        role=LineRole.UPDATE,
        separator=" ←",
        table=TableKind.Q,
    )
    if rule.function is None:
        notice = f"{rule} is not run from a saved run. Give --method {rule} to see its numbers."
        return [result_equation, notice]
    arguments = _select_declared_arguments(rule.function, _reconstruct_arguments(update, agent, transition))
    next_state = None if transition.terminal else transition.next_state
    return trace_rule(rule.function, rule.source, arguments, next_state) or [result_equation]


def _diagnose_failure(
    rule: UserRule,
    function: Callable[..., Any],
    adapter: UserRuleAdapter,
    update: UserRuleUpdate,
    agent: UserRuleAgent,
    transition: Transition,
) -> BadInput:
    """Repeat the failed call in Python and return its error, since machine code reports no cause."""
    all_arguments = _reconstruct_arguments(update, agent, transition)
    declared_arguments = _select_declared_arguments(function, all_arguments)
    arguments_text = ", ".join(
        f"{name} = {_format_value(value)}" for name, value in declared_arguments.items()
    )
    context = f", in episode {agent.state.episode_count + 1:,} with {arguments_text}"
    try:
        result = adapter.evaluate_rule(*all_arguments.values())
        if isinstance(result, int):
            result = float(result)  # An int may be too large for a float.
    except (Exception, SystemExit) as error:
        return BadInput(f"{wrap_user_code_error(error, function.__code__.co_filename)}{context}")
    if not isinstance(result, float | np.integer | np.floating):
        return BadInput(
            f"{rule} must return one number, the new Q(s,a), and returned {_format_value(result)}{context}"
        )

    message = f"{rule} returned {float(result):g}{context}"
    if "-inf" in arguments_text:
        message += "; an illegal action's value is −∞, so leave it out"
    if np.isfinite(result):
        return DivergenceError(message)
    return BadInput(message)


def _reconstruct_arguments(
    update: UserRuleUpdate, agent: UserRuleAgent, transition: Transition
) -> dict[str, Any]:
    """Return the value that each of USER_RULE_PARAMETERS had in the latest update, in that order."""
    cell = agent.table[transition.state]
    q = np.array(cell.q)
    q[transition.action] = update.old
    if transition.terminal:
        q_next = np.zeros(len(q))
    elif transition.next_state == transition.state:
        q_next = q.copy()
    else:
        q_next = np.array(agent.table[transition.next_state].q)
    return {
        "q": q,
        "a": transition.action,
        "r": transition.reward,
        "q_next": q_next,
        "a_next": agent.state.next_selection.action,
        "terminal": transition.terminal,
        "visits": cell.visit_counts[transition.action],
        "alpha": update.alpha,
        "gamma": update.gamma,
    }


def _select_declared_arguments(function: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: arguments[name] for name in get_parameter_names(function) if name in arguments}


def _format_value(value: object) -> str:
    if isinstance(value, np.ndarray):
        elements = value.ravel()[:MAX_FORMATTED_ELEMENTS].tolist()
        return f"[{', '.join(map(_format_value, elements))}]"
    if isinstance(value, float):
        return f"{value:.4g}"
    return str(value)[:MAX_FORMATTED_LENGTH]
