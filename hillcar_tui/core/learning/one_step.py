"""Builds a `Learner` from an update rule that computes the new Q(s,a) from one transition."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

from hillcar_tui.common.errors import make_unknown_name_error
from hillcar_tui.common.signatures import get_signature
from hillcar_tui.core.action_selection import argmax
from hillcar_tui.core.equations import (
    Equation,
    ExplanationLine,
    LineRole,
    TableEntry,
    TableKind,
    TermRole,
    build_equation,
)
from hillcar_tui.core.learning.agent import (
    QAgent,
    Transition,
    get_learning_rate,
    get_next_q_row,
    record_update,
    store_q,
)
from hillcar_tui.core.learning.learner import Learner
from hillcar_tui.core.worlds.world import World
from hillcar_tui.jit.primitives import compile_lambda, copy_row

RULE_ARGUMENT_EXPRESSIONS = {
    "q": "cell.q",
    "a": "transition.action",
    "r": "transition.reward",
    "q_next": "q_next",  # All zeros at a terminal state.
    "a_next": "next_selection.action",
    "odds_next": "next_selection.action_weights",  # The unnormalized probability of each next action.
    "terminal": "transition.terminal",
    "visits": "cell.visit_counts[transition.action]",
    "alpha": "alpha",
    "gamma": "agent.config.gamma",
}
"""The parameter names that a rule may declare, each with the expression that supplies its argument."""
VERIFIABLE_PARAMETERS = ("q", "a", "r", "q_next", "a_next", "alpha", "gamma", "r_before")
"""The parameter names that a rule may declare if it is to be compared with a student's updates."""
ResultT = TypeVar("ResultT")


class Update(NamedTuple):
    """The terms of new = (1 − alpha)·old + alpha·sample, where sample = reward + gamma·next_value."""

    old: float
    alpha: float
    reward: float
    gamma: float
    next_value: float
    sample: float
    new: float


UpdateExplainer = Callable[[Update, QAgent, Transition, World], list[ExplanationLine]]


@cache
def get_parameter_names(rule: Callable[..., object]) -> tuple[str, ...]:
    return tuple(get_signature(rule).parameters)


def compile_rule_call(
    rule: Callable[..., ResultT], parameters: str, argument_expressions: Mapping[str, str]
) -> Callable[..., ResultT]:
    """Return `lambda <parameters>: rule(...)`, with each argument taken by name from `argument_expressions`.

    numba cannot bind arguments by name at run time, so the call is generated as source text.
    """
    namespace: dict[str, object] = {"rule": rule}
    arguments = []
    has_skipped_parameter = False
    for name, parameter in get_signature(rule).parameters.items():
        if name in argument_expressions:
            # Positional arguments are faster, so keywords are used only where they are required.
            if has_skipped_parameter or parameter.kind is parameter.KEYWORD_ONLY:
                arguments.append(f"{name}={argument_expressions[name]}")
            else:
                arguments.append(argument_expressions[name])
        elif parameter.default is parameter.empty:
            raise make_unknown_name_error("parameter", name, argument_expressions)
        elif parameter.kind is parameter.POSITIONAL_ONLY:
            namespace[f"default_{name}"] = parameter.default
            arguments.append(f"default_{name}")
        else:
            has_skipped_parameter = True
    return compile_lambda(f"lambda {parameters}: rule({', '.join(arguments)})", namespace)


def adapt_rule_signature(
    rule: Callable[..., ResultT], parameter_names: Sequence[str]
) -> Callable[..., ResultT]:
    """Wrap `rule` in a function that takes all of `parameter_names`, in that order."""
    return compile_rule_call(rule, ", ".join(parameter_names), {name: name for name in parameter_names})


@cache
def adapt_rule_for_verification(rule: Callable[..., ResultT]) -> Callable[..., ResultT]:
    """Wrap `rule` in a function that takes all of VERIFIABLE_PARAMETERS, in that order."""
    return adapt_rule_signature(rule, VERIFIABLE_PARAMETERS)


def one_step(title: str, rule: Callable[..., Update], explain: UpdateExplainer) -> Learner:
    """Return a learner that calls `rule` after each transition, with RULE_ARGUMENT_EXPRESSIONS."""
    parameter_names = get_parameter_names(rule)
    needs_next_weights = "odds_next" in parameter_names
    is_verifiable = set(parameter_names) <= set(VERIFIABLE_PARAMETERS)
    call_rule = compile_rule_call(
        rule, "agent, cell, transition, q_next, next_selection, alpha", RULE_ARGUMENT_EXPRESSIONS
    )

    def apply_update(agent: QAgent, transition: Transition) -> None:
        cell = agent.table[transition.state]
        next_selection = agent.state.next_selection
        q_next = get_next_q_row(agent, transition)
        if needs_next_weights:
            copy_row(q_next, next_selection.action_values)
            agent.config.exploration.compute_action_weights(
                q_next, agent.state.exploration_decay_factor, next_selection.action_weights
            )
        alpha = get_learning_rate(agent, cell.visit_counts[transition.action])
        update = call_rule(agent, cell, transition, q_next, next_selection, alpha)
        store_q(agent, transition.state, transition.action, update.new)
        record_update(agent, transition.step_index, update)

    return Learner(
        title=title,
        apply_update=apply_update,
        update_type=Update,
        explain_update=explain,
        needs_next_action="a_next" in parameter_names,
        rule=rule if is_verifiable else None,
    )


def build_update_equation(
    update: Update,
    table: TableKind,
    next_value_symbol: str,
    read_entry: TableEntry | None,
    read_role: TermRole = TermRole.NEXT_VALUE,
    entry_symbol: str | None = None,
) -> Equation:
    symbol = entry_symbol or table.entry_symbol
    return build_equation(
        f"{symbol} ← {{(1−α)}}·{{{symbol}}} + {{α}}·({{r}} + {{γ}}·{{{next_value_symbol}}})",
        1 - update.alpha,
        update.old,
        update.alpha,
        update.reward,
        update.gamma,
        update.next_value,
        update.new,
        read_entries={next_value_symbol: read_entry},
        role=LineRole.UPDATE,
        read_role=read_role,
        table=table,
    )


def find_best_next_entry(agent: QAgent, transition: Transition, old_q: float) -> TableEntry | None:
    """Return the entry that max Q(s′,·) read, or None if s′ is terminal. `old_q` is the previous Q(s,a)."""
    if transition.terminal:
        return None
    q_next = list(agent.table[transition.next_state].q)
    if transition.next_state == transition.state:
        q_next[transition.action] = old_q  # The update has since overwritten this entry.
    return TableEntry(transition.next_state, argmax(q_next))
