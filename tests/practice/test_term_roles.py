"""Practice questions find terms and lines by their typed fields, not by their display text."""

import pytest

from hillcar_tui import start
from hillcar_tui.core.equations import TableKind, TermRole, iterate_terms
from hillcar_tui.practice.question_builder import build_question, find_result_line

pytestmark = pytest.mark.usefixtures("interpreter_only")


@pytest.mark.parametrize("method", ["q-learning", "sarsa", "double-q"])
def test_find_result_line_one_step_method_has_alpha_gamma_and_reward_roles(method):
    step = start("cliff", method=method, alpha=0.25, gamma=0.5).act("up")

    update = find_result_line(step.lines)

    values = {term.role: term.value for term in iterate_terms([update])}
    assert update.table is TableKind.Q
    assert values[TermRole.LEARNING_RATE] == 0.25
    assert values[TermRole.DISCOUNT] == 0.5
    assert values[TermRole.REWARD] == -1


def test_build_question_renamed_symbols_has_the_same_wrong_answers():
    update = find_result_line(start("cliff", alpha=0.25, gamma=0.5, initial=4).act("up").lines)
    renamed_roles = TermRole.LEARNING_RATE, TermRole.DISCOUNT, TermRole.REWARD
    parts = tuple(
        part._replace(symbol=part.role.name) if getattr(part, "role", None) in renamed_roles else part
        for part in update.parts
    )
    renamed_update = update._replace(parts=parts, separator=" becomes")

    question = build_question(renamed_update, [renamed_update])

    assert question.prompt == "Q(s,a)"
    assert [wrong_answer.value for wrong_answer in question.wrong_answers] == [
        wrong_answer.value for wrong_answer in build_question(update, [update]).wrong_answers
    ]
    assert 0.75 * 4 + 0.25 * (-1 + 4) in [wrong_answer.value for wrong_answer in question.wrong_answers]
