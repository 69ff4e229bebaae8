"""The command `hillcar worksheet`, and the lesson list that `hillcar practice` prints without a terminal."""

from typing import Any

from hillcar_tui.cli.printing import TerminalPrinter, print_json
from hillcar_tui.cli.tables import CellText, print_columns
from hillcar_tui.cli.usage import Options
from hillcar_tui.cli.worksheet_output import MarkdownPrinter, WorksheetPrinter, print_lesson
from hillcar_tui.common.errors import BadInput
from hillcar_tui.core.settings import validate_settings
from hillcar_tui.formats.filesystem import expand_path
from hillcar_tui.practice.answer_file import GradedAnswers, count_correct_answers, grade_answer_file
from hillcar_tui.practice.lesson import Lesson
from hillcar_tui.practice.lesson_loader import list_lesson_summaries, read_lesson


def main(options: Options) -> int:
    if options["command"] == "practice":
        _list_lessons(options)
        return 0
    should_hide_answers = options.get("blank", False)
    if should_hide_answers and "answers" in options:
        raise BadInput("--blank and --answers are mutually exclusive")
    lesson = read_lesson(options["lesson"], get_lesson_version(options))
    validate_solutions(lesson)
    graded_answers = None
    if "answers" in options:
        graded_answers = grade_answer_file(lesson, expand_path(options["answers"]))

    if options.get("json"):
        print_json(_serialize_lesson(lesson, should_hide_answers, graded_answers))
    elif graded_answers is None:
        printer_type = MarkdownPrinter if options.get("markdown") else WorksheetPrinter
        print_lesson(printer_type(options), lesson, should_hide_answers)
    else:
        _print_grades(TerminalPrinter(options), graded_answers)
    has_wrong_answer = graded_answers is not None and count_correct_answers(graded_answers) < len(
        graded_answers
    )
    return 1 if has_wrong_answer else 0


def get_lesson_version(options: Options) -> int:
    return validate_settings({"seed": options.get("seed", 0)})["seed"]


def validate_solutions(lesson: Lesson) -> None:
    """Compute every solution, so that an invalid question raises BadInput before any output."""
    for question in lesson.questions:
        _ = question.solution


def _list_lessons(options: Options) -> None:
    if "lesson" in options:
        raise BadInput("a lesson needs a terminal: connect with ssh -t, or print it with hillcar worksheet")
    summaries = list_lesson_summaries(get_lesson_version(options))
    if options.get("json"):
        print_json({name: summary.strip() for name, summary in summaries})
    else:
        printer = TerminalPrinter(options)
        print_columns(summaries, printer.terminal_style, max_width=printer.width)


def _print_grades(printer: TerminalPrinter, graded_answers: GradedAnswers) -> None:
    rows: list[list[CellText]] = []
    for question, answer in graded_answers.items():
        feedback = f"{answer.text}  {answer.grade.feedback}".strip()
        spans = [(f"{question.prompt}: ", "text"), (feedback, "good" if answer.grade.is_correct else "bad")]
        if not answer.grade.is_correct:
            spans.append((f" The answer is {question.solution.question.answer_text}.", "text"))
        rows.append([question.id, spans])
    print_columns(rows, printer.terminal_style, max_width=printer.width)
    printer.print_text("", f"{count_correct_answers(graded_answers)} of {len(graded_answers)} are right.")


def _serialize_lesson(
    lesson: Lesson, should_hide_answers: bool, graded_answers: GradedAnswers | None
) -> dict[str, Any]:
    entries = []
    for lesson_question in lesson.questions:
        question = lesson_question.solution.question
        settings = lesson_question.scenario.config.settings
        entry: dict[str, Any] = {
            "id": lesson_question.id,
            "ask": lesson_question.prompt,
            "alpha": settings.alpha,
            "gamma": settings.gamma,
        }
        if not should_hide_answers:
            entry["answer"] = question.answer
            if question.tied_answers:
                entry["ties"] = list(question.tied_answers)
        if graded_answers:
            answer = graded_answers[lesson_question]
            entry["given"] = answer.text
            entry["right"] = answer.grade.is_correct
            entry["remark"] = answer.grade.feedback
        entries.append(entry)

    result: dict[str, Any] = {"title": lesson.title, "seed": lesson.version, "questions": entries}
    if graded_answers is not None:
        result["score"] = count_correct_answers(graded_answers)
        result["out_of"] = len(graded_answers)
    return result
