"""Builds a question from an update's explanation: its known values, formula, hints and wrong answers."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from hillcar_tui.common.formatting import format_number
from hillcar_tui.core.assignment.faulty_rules import MISTAKES
from hillcar_tui.core.equations import (
    Equation,
    ExplanationLine,
    LineRole,
    SumEquation,
    Summand,
    Term,
    TermRole,
    iterate_terms,
)
from hillcar_tui.core.expressions import parse_formula
from hillcar_tui.core.learning.one_step import adapt_rule_for_verification
from hillcar_tui.practice.question import KnownWrongAnswer, Question

FormulaLine = Equation | SumEquation
MAX_MANUAL_TERMS = 4
"""The maximum number of actions, or of summands, that a question may require the student to evaluate."""
OMISSION_FEEDBACK = {
    TermRole.DISCOUNT: "That is the value without γ.",
    TermRole.TRANSITION_PROBABILITY: "That is the sum without the probabilities T.",
}
ROW_INDEPENDENT_MISTAKES = ("no-discount", "discounted-reward", "missing-brackets", "alpha-swapped")
"""The keys of MISTAKES whose results can be computed without the rows of the Q-table."""


class UpdateInputs(NamedTuple):
    """The inputs of a one-step update that its explanation omits, such as the rows Q(s,·) and Q(s′,·)."""

    q: list[float]
    action: int
    q_next: list[float]
    r_before: float
    action_names: Sequence[str]


def filter_formulas(lines: Sequence[ExplanationLine]) -> list[FormulaLine]:
    return [line for line in lines if not isinstance(line, str)]


def find_result_line(lines: Sequence[ExplanationLine]) -> FormulaLine | None:
    """Return the first of `lines` that writes a new value, or else the first formula, or else None.

    A weight update whose feature is zero changes nothing, so it is skipped.
    """
    formulas = filter_formulas(lines)
    for line in formulas:
        if line.role not in (LineRole.UPDATE, LineRole.RETURN):
            continue
        if all(term.value for term in iterate_terms([line]) if term.role is TermRole.FEATURE):
            return line
    return next(iter(formulas), None)


def find_next_value(lines: Sequence[ExplanationLine]) -> Term | None:
    """Return the first term of `lines` that is the value of the next state."""
    roles = (TermRole.NEXT_VALUE, TermRole.MAX_NEXT_VALUE)
    return next((term for term in iterate_terms(lines) if term.role in roles), None)


def index_terms_by_role(lines: Sequence[ExplanationLine]) -> dict[TermRole, Term]:
    """Return the last term of `lines` that has each role."""
    return {term.role: term for term in iterate_terms(lines)}


def build_question(
    target: FormulaLine, lines: Sequence[ExplanationLine], update_inputs: UpdateInputs | None = None
) -> Question:
    """Build the question that `target`, one of `lines`, answers. Too many terms leave no known values.

    With `update_inputs`, the row Q(s′,·) is given, and its maximum is a hint.
    """
    prerequisites = _find_prerequisites(target, filter_formulas(lines))
    hints = _build_prerequisite_hints(target, prerequisites)
    computed_symbols = {line.name for line in prerequisites}

    next_value = find_next_value([*prerequisites, target])
    if update_inputs and next_value and _is_row_maximum(next_value, update_inputs.q_next):
        hints.insert(0, Question(next_value.symbol, next_value.value))
        computed_symbols.add(next_value.symbol)
    else:
        update_inputs = None
    if group_hint := _build_last_group_hint(target):
        hints.append(group_hint)

    wrong_answers = []
    if not isinstance(target.result, str):
        wrong_answers = [
            wrong_answer
            for wrong_answer in _iterate_wrong_answers(target, prerequisites, next_value, update_inputs)
            if math.isfinite(wrong_answer.value) and not math.isclose(wrong_answer.value, target.result)
        ]
    formulas = filter(None, map(_format_symbolic_formula, [target, *prerequisites]))
    return Question(
        prompt=target.name,
        answer=target.result,
        known_value_lines=_format_known_values([*prerequisites, target], computed_symbols, update_inputs),
        formula="; ".join(dict.fromkeys(formulas)),
        hints=hints,
        wrong_answers=wrong_answers,
        solution_lines=lines,
    )


def _is_row_maximum(term: Term, row: list[float]) -> bool:
    return term.role is TermRole.MAX_NEXT_VALUE and max(row) == term.value


def _is_summary_line(line: FormulaLine) -> bool:
    """Return whether `line` has no terms, and aggregates the other lines, as "V = max over a of …" does."""
    return isinstance(line, Equation) and not any(iterate_terms([line]))


def _find_prerequisites(target: FormulaLine, formulas: list[FormulaLine]) -> list[FormulaLine]:
    """Return the `formulas` that the student must evaluate before `target`."""
    if _is_summary_line(target):
        action_lines = [
            line for line in formulas if isinstance(line, SumEquation) and line.action is not None
        ]
        # An explanation lists the best action first, so its order would reveal the answer.
        return sorted(action_lines, key=lambda line: line.name)
    symbols = {term.symbol for term in iterate_terms([target])} - {target.name}
    return [line for line in formulas if line.name in symbols and not _has_too_many_summands(line)]


def _has_too_many_summands(line: FormulaLine) -> bool:
    return isinstance(line, SumEquation) and len(line.summands) > MAX_MANUAL_TERMS


def _build_prerequisite_hints(target: FormulaLine, prerequisites: list[FormulaLine]) -> list[Question]:
    if not _is_summary_line(target):
        return [Question(line.name, line.result) for line in prerequisites]
    if len(prerequisites) == 1:  # The only action's value is the answer itself.
        return []
    return [Question(f"Q({line.name})", line.result) for line in prerequisites]


def _build_last_group_hint(target: FormulaLine) -> Question | None:
    """Return a hint for the parenthesized group that ends `target`, such as r + γ·max Q(s′,·), or None."""
    if not isinstance(target, Equation) or target.parts[-1] != ")":
        return None
    opening_index = max(
        index for index, part in enumerate(target.parts) if isinstance(part, str) and "(" in part
    )
    _, _, leading_text = str(target.parts[opening_index]).rpartition("(")
    group_parts = (leading_text, *target.parts[opening_index + 1 : -1])
    try:
        return Question(_join_symbols(group_parts), _evaluate_parts(group_parts, {}))
    except ValueError:
        return None


def _format_symbolic_formula(line: FormulaLine) -> str | None:
    """Format `line` in symbols. Return None for an action's Bellman sum, or a sum with unnamed terms."""
    if not isinstance(line, SumEquation):
        return f"{line.left_side} {_join_symbols(line.parts)}"
    parts = line.summands[0].parts
    if line.action is not None or not all(part.symbol for part in parts if isinstance(part, Term)):
        return None
    if len(line.summands) > 1:
        return f"{line.left_side} Σ {_join_symbols(parts)}"
    return f"{line.left_side} {_join_symbols(parts)}"


def _join_symbols(parts: Sequence[str | Term]) -> str:
    return "".join(part.symbol if isinstance(part, Term) else part for part in parts)


def _format_known_values(
    lines: list[FormulaLine], computed_symbols: Collection[str], update_inputs: UpdateInputs | None
) -> list[str]:
    """Format the values that `lines` read, except `computed_symbols`. Return none if there are too many."""
    sums = [line for line in lines if isinstance(line, SumEquation) and _needs_summand_list(line)]
    if len(sums) > MAX_MANUAL_TERMS or any(map(_has_too_many_summands, sums)):
        return []

    known_value_lines = []
    constants = _find_constant_symbols(lines, computed_symbols)
    if constants:
        known_value_lines.append(
            ", ".join(f"{symbol} = {format_number(value)}" for symbol, value in constants.items())
        )
    for line in sums:
        separator = ":" if line.action is None else " →"
        summands = ";  ".join(_format_summand(summand, constants) for summand in line.summands) or "0"
        known_value_lines.append(f"{line.name}{separator} {summands}")
    if update_inputs:
        named_values = zip(update_inputs.action_names, update_inputs.q_next, strict=True)
        legal_values = [f"{name} {format_number(q)}" for name, q in named_values if q > -math.inf]
        known_value_lines.append(f"Q(s′,·): {', '.join(legal_values)}")
    return known_value_lines


def _needs_summand_list(line: SumEquation) -> bool:
    """Return whether `line` has values that the list of named constants cannot give."""
    has_unnamed_term = any(not term.symbol for term in iterate_terms([line]))
    return len(line.summands) != 1 or line.action is not None or has_unnamed_term


def _find_constant_symbols(lines: list[FormulaLine], excluded_symbols: Collection[str]) -> dict[str, float]:
    """Return the value of each symbol that has one value throughout `lines`, except `excluded_symbols`."""
    values_by_symbol = defaultdict(set)
    for term in iterate_terms(lines):
        # 1 − α follows from α, and an outcome's value is listed with its summand.
        if term.role not in (TermRole.LEARNING_RATE_COMPLEMENT, TermRole.OUTCOME_VALUE):
            values_by_symbol[term.symbol].add(term.value)
    return {
        symbol: values.pop()
        for symbol, values in values_by_symbol.items()
        if symbol and len(values) == 1 and symbol not in excluded_symbols
    }


def _format_summand(summand: Summand, constant_symbols: Collection[str]) -> str:
    """Format the terms of `summand`, except `constant_symbols`, which are listed separately."""
    terms = [part for part in summand.parts if isinstance(part, Term)]
    if all(term.symbol for term in terms):
        items = [
            f"{term.symbol} {format_number(term.value)}"
            for term in terms
            if term.symbol not in constant_symbols
        ]
    else:
        items = ["·".join(format_number(term.value) for term in terms)]
    if summand.outcome_name:
        items.insert(0, f"{summand.outcome_name}:")
    return " ".join(items).strip()


def _evaluate_parts(parts: Sequence[str | Term], overrides: Mapping[str, float]) -> float:
    """Evaluate the expression `parts`, with `overrides` for the values of some symbols."""
    expression = ""
    for part in parts:
        if isinstance(part, Term):
            expression += f"({overrides.get(part.symbol, part.value):.13g})"
        else:
            expression += part
    return parse_formula(expression).compute_value(0, 0, 0)


def _reevaluate_line(
    target: FormulaLine, prerequisites: list[FormulaLine], overrides: Mapping[str, float]
) -> float:
    """Evaluate `prerequisites` and then `target`, with `overrides` for some symbols, such as γ = 1."""
    results = {line.name: _reevaluate_line(line, [], overrides) for line in prerequisites}
    symbol_values = {**results, **overrides}
    if isinstance(target, SumEquation):
        return sum(_evaluate_parts(summand.parts, symbol_values) for summand in target.summands)
    if not _is_summary_line(target):
        return _evaluate_parts(target.parts, symbol_values)
    if target.is_maximum or len(results) == 1:
        return max(results.values())
    return math.nan


def _iterate_wrong_answers(
    target: FormulaLine,
    prerequisites: list[FormulaLine],
    next_value: Term | None,
    update_inputs: UpdateInputs | None,
) -> Iterator[KnownWrongAnswer]:
    """Yield the results of omitting a factor, of applying a faulty rule, and of stopping early."""
    lines = [*prerequisites, target]
    terms_by_role = index_terms_by_role(lines)
    old_value = {term.symbol: term.value for term in iterate_terms(lines)}.get(target.name)
    for role, feedback in OMISSION_FEEDBACK.items():
        if role in terms_by_role:
            with suppress(ValueError):
                value = _reevaluate_line(target, prerequisites, {terms_by_role[role].symbol: 1})
                yield KnownWrongAnswer(value, feedback)
    if next_value and old_value is not None:
        yield from _iterate_faulty_rule_results(terms_by_role, old_value, next_value, update_inputs)
    yield from _iterate_intermediate_results(target, prerequisites)
    if old_value is not None:
        yield KnownWrongAnswer(old_value, "That is the old value.")


def _iterate_faulty_rule_results(
    terms_by_role: Mapping[TermRole, Term],
    old_value: float,
    next_value: Term,
    update_inputs: UpdateInputs | None,
) -> Iterator[KnownWrongAnswer]:
    """Yield the result of each applicable rule in MISTAKES, if `terms_by_role` has α, r and γ."""
    if not terms_by_role.keys() >= {TermRole.LEARNING_RATE, TermRole.REWARD, TermRole.DISCOUNT}:
        return
    alpha = terms_by_role[TermRole.LEARNING_RATE].value
    reward = terms_by_role[TermRole.REWARD].value
    gamma = terms_by_role[TermRole.DISCOUNT].value
    inputs = update_inputs or UpdateInputs(
        q=[old_value], action=0, q_next=[next_value.value], r_before=math.nan, action_names=()
    )
    for name in MISTAKES if update_inputs else ROW_INDEPENDENT_MISTAKES:
        mistake = MISTAKES[name]
        if not mistake.rules:
            continue
        description = mistake.description
        if update_inputs is None:
            description = description.replace("max Q", next_value.symbol)
        rule = adapt_rule_for_verification(mistake.rules[0])
        value = rule(
            inputs.q, inputs.action, reward, inputs.q_next, inputs.action, alpha, gamma, inputs.r_before
        )
        yield KnownWrongAnswer(value, f"You would get that from an update that {description}.")


def _iterate_intermediate_results(
    target: FormulaLine, prerequisites: list[FormulaLine]
) -> Iterator[KnownWrongAnswer]:
    """Yield each intermediate result of `target`, and for a summary line, the sum of the action values."""
    is_summary = _is_summary_line(target)
    next_step = "Now weigh it against the other actions" if is_summary else "There is a step to go"
    for line in prerequisites:
        yield KnownWrongAnswer(float(line.result), f"That is the value of {line.name}. {next_step}.")
    if group_hint := _build_last_group_hint(target):
        yield KnownWrongAnswer(
            float(group_hint.answer), f"That is {group_hint.prompt}. There is a step to go."
        )
    if is_summary and len(prerequisites) > 1:
        total = sum(float(line.result) for line in prerequisites)
        yield KnownWrongAnswer(total, "That adds up the values of the actions.")
