"""Reads a table of a student's answers to a lesson, and grades each one."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from hillcar_tui.common.errors import make_unknown_name_error
from hillcar_tui.common.number_parsing import DecimalMark, find_decimal_marks
from hillcar_tui.formats.delimited_text import DelimitedTable, read_delimited_table
from hillcar_tui.practice.lesson import Lesson, LessonQuestion
from hillcar_tui.practice.question import AnswerGrade, grade_answer

COLUMN_ALIASES = {
    "id": ("id", "question", "no", "number"),
    "answer": ("answer", "answers", "youranswer", "value"),
}


class GradedAnswer(NamedTuple):
    text: str
    grade: AnswerGrade


GradedAnswers = dict[LessonQuestion, GradedAnswer]


def grade_answer_file(lesson: Lesson, path: Path) -> GradedAnswers:
    """Grade every question of `lesson`, including those that the table at `path` omits."""
    table = read_delimited_table(path, COLUMN_ALIASES)
    answers_by_id = _read_answers(table, [question.id for question in lesson.questions])
    decimal_mark = _infer_decimal_mark(table, answers_by_id.values())
    graded_answers = {}
    for part in lesson.parts:
        # In a part without any answer, an empty cell does not claim that its entry is unchanged.
        is_attempted = any(answers_by_id.get(question.id) for question in part.questions)
        optional_questions = part.find_optional_questions() if is_attempted else []
        for question in part.questions:
            text = answers_by_id.get(question.id, "")
            if text:
                grade = grade_answer(question.solution.question, text, decimal_mark)
            elif question in optional_questions:
                grade = AnswerGrade(True, "Right: it may stay blank.")
            else:
                grade = AnswerGrade(False, "You left it blank.")
            graded_answers[question] = GradedAnswer(text, grade)
    return graded_answers


def count_correct_answers(graded_answers: GradedAnswers) -> int:
    return sum(answer.grade.is_correct for answer in graded_answers.values())


def _normalize_id(text: str) -> str:
    """Normalize a question's id, since a spreadsheet may rewrite 2.10 as 2.1 or 2,1."""
    return text.strip("'.)( ").replace(",", ".").rstrip("0")


def _read_answers(table: DelimitedTable, question_ids: list[str]) -> dict[str, str]:
    ids_by_normal_form = {_normalize_id(question_id): question_id for question_id in question_ids}
    answers_by_id = {}
    for line_number, (id_text, answer_text) in table.read_rows(COLUMN_ALIASES):
        question_id = ids_by_normal_form.get(_normalize_id(id_text))
        if question_id is None:
            raise table.make_error(make_unknown_name_error("id", id_text, question_ids), line_number)
        if question_id in answers_by_id:
            raise table.make_error(f"{question_id} is answered twice", line_number)
        answers_by_id[question_id] = answer_text.removeprefix("'")
    return answers_by_id


def _infer_decimal_mark(table: DelimitedTable, answers: Iterable[str]) -> DecimalMark:
    """Return COMMA if the delimiter of `table` or any of its `answers` indicates a decimal comma."""
    if table.find_header(COLUMN_ALIASES).separator == ";" or DecimalMark.COMMA in find_decimal_marks(answers):
        return DecimalMark.COMMA
    return DecimalMark.POINT
