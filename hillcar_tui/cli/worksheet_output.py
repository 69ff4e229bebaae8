"""Prints a lesson as text or as Markdown, with or without its solutions."""

import re
from collections.abc import Sequence
from dataclasses import replace

from hillcar_tui.cli.printing import TerminalPrinter
from hillcar_tui.cli.usage import Options
from hillcar_tui.core.worlds.layouts import GridLayout
from hillcar_tui.formats.printable_text import replace_unprintable
from hillcar_tui.practice.lesson import Lesson, LessonPart, LessonQuestion
from hillcar_tui.practice.problem_statement import format_model_rows, format_recorded_episodes
from hillcar_tui.practice.quantity_keys import QuantityKey
from hillcar_tui.practice.redaction import find_hidden_keys, mask_known_values
from hillcar_tui.simulation.run_config import RunConfig
from hillcar_tui.simulation.session_snapshot import SessionSnapshot
from hillcar_tui.simulation.simulation import Simulation
from hillcar_tui.views.grid.board import draw_board
from hillcar_tui.views.primitives.canvas import Canvas
from hillcar_tui.views.primitives.text_layout import TextBlock, draw_text_blocks
from hillcar_tui.views.view_model import ViewModel

MAP_WIDTH = 68
MAP_HEIGHT = 12
MARKDOWN_WIDTH = 100
ANSWER_PLACEHOLDER = "________"
MARKDOWN_SPECIAL_CHARACTER = re.compile(r"([\\*_\[\]<>|#!&])")
NUMBERED_TITLE = re.compile(r"\(|\d")


class WorksheetPrinter(TerminalPrinter):
    def print_title(self, text: str, level: int) -> None:
        if level > 1:
            self.print_heading(text)
        else:
            self.print_text([(text, "primary!")])

    def print_paragraph(self, text: str) -> None:
        self.print_text(text.replace("`", ""))

    def print_preformatted(self, canvas: Canvas) -> None:
        self.print_canvases(canvas)

    def print_equations(self, blocks: Sequence[TextBlock]) -> None:
        self.print_preformatted(draw_text_blocks(blocks, self.width, None, self.terminal_style))


class MarkdownPrinter(WorksheetPrinter):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.terminal_style = replace(self.terminal_style, colour_depth="none")
        self.width = MARKDOWN_WIDTH

    def _escape_text(self, text: str) -> str:
        if text == ANSWER_PLACEHOLDER:
            return text
        printable_text = replace_unprintable(self.terminal_style.convert_text(text))
        return MARKDOWN_SPECIAL_CHARACTER.sub(r"\\\1", printable_text)

    def print_title(self, text: str, level: int) -> None:
        print(f"{'#' * level} {self._escape_text(text)}\n")

    def print_paragraph(self, text: str) -> None:
        print(f"{self._escape_text(text)}\n")

    def print_preformatted(self, canvas: Canvas) -> None:
        print("~~~~~~text")
        self.print_canvases(canvas)
        print("~~~~~~\n")

    def print_table(self, rows: Sequence[Sequence[str]], label_column_count: int = 1) -> None:
        header, *body = (f"| {' | '.join(map(self._escape_text, row))} |" for row in rows)
        delimiter_row = "|---" * len(rows[0]) + "|"
        print(header, delimiter_row, *body, "", sep="\n")


def print_lesson(printer: WorksheetPrinter, lesson: Lesson, should_hide_answers: bool) -> None:
    version_suffix = f", version {lesson.version}" if lesson.version else ""
    printer.print_title(lesson.title + version_suffix, level=1)
    previous_problem = None
    previous_world = None
    for part_number, part in enumerate(lesson.parts, 1):
        if part.scenario is not None:
            config = part.scenario.config
            problem = (config.world, id(config.recording), part.should_show_model)
            if problem != previous_problem:
                _print_problem(
                    printer,
                    config,
                    is_new_world=config.world is not previous_world,
                    should_show_model=part.should_show_model,
                    hidden_keys=_list_question_keys(lesson, config) if should_hide_answers else [],
                )
            previous_problem = problem
            previous_world = config.world

        title = part.title if NUMBERED_TITLE.match(part.title) else f"{part_number}. {part.title}".strip()
        printer.print_title(title, level=2)
        printer.print_paragraph(part.text)
        if part.questions:
            _print_answer_table(printer, part, should_hide_answers)
        for question in part.questions:
            if should_hide_answers:
                _print_known_values(printer, lesson, question)
            else:
                _print_solution(printer, question)
        if part.completion_text and not should_hide_answers:
            printer.print_paragraph(part.completion_text)


def _list_question_keys(lesson: Lesson, config: RunConfig) -> list[QuantityKey]:
    """List the quantities that `lesson` asks for in the world of `config`."""
    keys = []
    for question in lesson.questions:
        is_same_world = question.scenario.config.base_world.name == config.base_world.name
        if is_same_world and question.solution.key is not None:
            keys.append(question.solution.key)
    return keys


def _print_problem(
    printer: WorksheetPrinter,
    config: RunConfig,
    *,
    is_new_world: bool,
    should_show_model: bool,
    hidden_keys: Sequence[QuantityKey],
) -> None:
    """Print the world's map, or else the recorded episodes, or else the transition model."""
    if isinstance(config.world.get_layout(config.world.start_state), GridLayout):
        if is_new_world:
            _print_map(printer, config)
    elif episodes := format_recorded_episodes(config):
        printer.print_equations([f"Episode {number}: {text}" for number, text in enumerate(episodes, 1)])
    elif should_show_model and (rows := format_model_rows(config, hidden_keys)):
        printer.print_table(rows, label_column_count=3)


def _print_map(printer: WorksheetPrinter, config: RunConfig) -> None:
    snapshot = Simulation(replace(config, recording=None)).create_snapshot()
    view_model = ViewModel(SessionSnapshot(snapshot), printer.terminal_style)
    width = min(printer.width, MAP_WIDTH)
    printer.print_preformatted(draw_board(view_model, None, None, width, MAP_HEIGHT, printer.terminal_style))


def _print_answer_table(printer: WorksheetPrinter, part: LessonPart, should_hide_answers: bool) -> None:
    def format_answer(question: LessonQuestion) -> str:
        return ANSWER_PLACEHOLDER if should_hide_answers else question.solution.question.answer_text

    rows = [["id", "", *(part.columns or ["answer"])]]
    for row in part.rows:
        id_range = row.questions[0].id
        if part.columns:
            id_range += f" to {row.questions[-1].id}"
        rows.append([id_range, row.label, *map(format_answer, row.questions)])
    printer.print_table(rows, label_column_count=2)
    if should_hide_answers and part.columns and part.find_optional_questions():
        printer.print_paragraph(
            "You may leave a cell empty if its action is illegal or its entry is unchanged."
        )


def _print_solution(printer: WorksheetPrinter, question: LessonQuestion) -> None:
    solution_lines = question.solution.question.solution_lines
    if solution_lines:
        printer.print_equations(["", [(f"{question.id}  {question.prompt}", "accent!")], *solution_lines])


def _print_known_values(printer: WorksheetPrinter, lesson: Lesson, question: LessonQuestion) -> None:
    if not question.solution.question.known_value_lines or question.scenario.config.recording is not None:
        return
    hidden_keys = find_hidden_keys(lesson, question, is_answered=lambda _: False)
    known_value_lines = mask_known_values(question, hidden_keys, lambda other: f"(answer {other.id})")
    printer.print_paragraph(f"For {question.id}: {'; '.join(known_value_lines)}")
