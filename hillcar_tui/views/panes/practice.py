"""Draws a practice question, its answer input line, and a lesson page."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from rich.style import Style

from hillcar_tui.core.worlds.layouts import CarLayout, GridLayout
from hillcar_tui.practice.attempt import QuestionAttempt
from hillcar_tui.practice.lesson import LessonPart, LessonQuestion
from hillcar_tui.practice.problem_statement import format_model_rows, format_recorded_episodes
from hillcar_tui.practice.quantity_keys import MODEL_KINDS, QuantityKey
from hillcar_tui.practice.question import Question
from hillcar_tui.simulation.run_config import RunConfig
from hillcar_tui.views.panes import panes
from hillcar_tui.views.panes.hints import highlight_keys
from hillcar_tui.views.primitives.canvas import Canvas, ClickRegion
from hillcar_tui.views.primitives.placement import PanePlacement, PaneRenderer, lay_out_row
from hillcar_tui.views.primitives.scales import format_compact_number
from hillcar_tui.views.primitives.terminal_style import TerminalStyle
from hillcar_tui.views.primitives.text_layout import LabelledList, TextBlock, draw_text_blocks
from hillcar_tui.views.screen import get_world_renderer
from hillcar_tui.views.view_model import ViewModel

ANSWER_GRID_TITLE = "Your answers"
MODEL_TITLE = "The model"
HIDDEN_MODEL_MESSAGE = "The model is hidden in this part."
ANSWER_CELL_WIDTH = 8
"""An answer cell shrinks by one column before its row's label is truncated."""
MIN_ANSWER_CELL_WIDTH = 3
MIN_QUESTION_HEIGHT = 5
MIN_PROBLEM_HEIGHT = 8
DEFAULT_PROBLEM_HEIGHT = 10


def describe_attempt(attempt: QuestionAttempt, prompt: str) -> list[TextBlock]:
    """Return the question with the hints shown so far or, once `attempt` is finished, the solution."""
    question = attempt.question
    if attempt.outcome:
        outcome_span = ("Right:", "good!") if attempt.outcome == "right" else ("The answer:", "accent!")
        return [
            [outcome_span, (f" {prompt} is ", "text"), (question.answer_text, "good!"), (".", "text")],
            *question.solution_lines,
        ]
    blocks: list[TextBlock] = [[(f"What is {prompt}?", "primary!")]]
    if attempt.feedback:
        blocks.append([(attempt.feedback, "good" if attempt.is_feedback_positive else "bad!")])
    blocks += question.known_value_lines
    if attempt.shown_hint_count and question.formula:
        blocks.append([(_format_formula(question), "line2")])
    if attempt.completed_hints:
        hint_answers = [f"{hint.prompt} = {hint.answer_text}" for hint in attempt.completed_hints]
        blocks.append([(",  ".join(hint_answers), "line2")])
    return blocks


def _format_formula(question: Question) -> str:
    if not question.formula_inputs:
        return question.formula
    return f"{question.formula}. {' '.join(question.formula_inputs)}"


def draw_answer_line(attempt: QuestionAttempt, width: int, terminal_style: TerminalStyle) -> Canvas:
    """Draw the input prompt, the end of the typed text, and the cursor."""
    canvas = Canvas(width, 1, terminal_style)
    prompt = f"First, {attempt.active_question.prompt} = " if attempt.is_hint_active else "Your answer: "
    x = canvas.write_text(1, 0, canvas.truncate_text(prompt, width // 2), "accent!")
    visible_length = width - x - 2
    x = canvas.write_text(x, 0, attempt.input_text[-visible_length:], "text!")
    canvas.write_glyphs(x, 0, " ", terminal_style.get_style("text", reverse=True))
    return canvas


class LessonPage(NamedTuple):
    """A lesson part together with the student's attempts so far."""

    part: LessonPart
    selected_question: LessonQuestion
    attempts: Mapping[LessonQuestion, QuestionAttempt]
    is_table_shown: bool
    hidden_keys: Sequence[QuantityKey]
    """The quantities of the unanswered questions, including the selected one."""

    @property
    def is_model_drawing_hidden(self) -> bool:
        """Whether to omit the drawing of a world without a map, which labels its arrows with T and R."""
        return not self.part.should_show_model or any(key.kind in MODEL_KINDS for key in self.hidden_keys)

    def get_finished_attempt(self, question: LessonQuestion) -> QuestionAttempt | None:
        """Return the attempt at `question` if it has an outcome, or else None."""
        attempt = self.attempts.get(question)
        if attempt is not None and attempt.outcome:
            return attempt
        return None


def lay_out_lesson_page(
    page: LessonPage, view_model: ViewModel, width: int, height: int
) -> Iterator[PanePlacement]:
    """Yield the part's introduction at the top, the problem beside the answer grid, and the question."""
    part = page.part
    border_total = 2 * view_model.border_size
    introduction = _format_introduction(part, view_model.is_large_layout)
    text_canvas = draw_text_blocks(introduction, width - border_total, None, view_model.terminal_style)
    top_height = min(text_canvas.height + border_total, height - MIN_QUESTION_HEIGHT - MIN_PROBLEM_HEIGHT)
    problem_height = _compute_problem_height(page, view_model, height - top_height)
    question_y = top_height + problem_height

    label_width = _measure_row_labels(part, view_model.terminal_style)
    answer_grid_width = label_width + ANSWER_CELL_WIDTH * max(len(part.columns), 1) + 3 + border_total
    answer_grid_width = min(max(answer_grid_width, len(ANSWER_GRID_TITLE) + 6), width * 3 // 5)
    problem_width = width - answer_grid_width

    yield PanePlacement(partial(_draw_introduction_pane, part), x=0, y=0, width=width, height=top_height)
    problem_panes = [(pane, 1) for pane in _select_problem_panes(page, view_model)]
    yield from lay_out_row(problem_panes, top_height, problem_width, problem_height)
    yield PanePlacement(
        partial(_draw_answer_pane, page),
        x=problem_width,
        y=top_height,
        width=answer_grid_width,
        height=problem_height,
    )
    yield PanePlacement(panes.draw_text_pane, x=0, y=question_y, width=width, height=height - question_y)


def _compute_problem_height(page: LessonPage, view_model: ViewModel, available_height: int) -> int:
    """Return the height of the problem and the answer grid. The question gets the remaining rows."""
    preferred_height = max(len(page.part.rows) + 1 + view_model.frame_size, DEFAULT_PROBLEM_HEIGHT)
    min_height = min(preferred_height, available_height - MIN_QUESTION_HEIGHT)
    question_height = panes.get_text_height(view_model, available_height, min_table_height=available_height)
    return max(min_height, available_height - question_height)


def _format_introduction(part: LessonPart, is_large_layout: bool) -> list[TextBlock]:
    """Return the text of `part`, prefixed with its title in the small layout, which has no title bar."""
    row = highlight_keys(part.text)
    if not is_large_layout:
        row.insert(0, (f"{part.title}  ", "accent"))
    return [row]


def _draw_titled_text(
    view_model: ViewModel, width: int, height: int, title: str, blocks: Sequence[TextBlock]
) -> Canvas:
    return panes.draw_pane(view_model, width, height, [(title, "text!")], partial(draw_text_blocks, blocks))


def _draw_introduction_pane(part: LessonPart, view_model: ViewModel, width: int, height: int) -> Canvas:
    blocks = _format_introduction(part, view_model.is_large_layout)
    if view_model.is_large_layout:
        return _draw_titled_text(view_model, width, height, part.title, blocks)
    return draw_text_blocks(blocks, width, height, view_model.terminal_style)


def _select_problem_panes(page: LessonPage, view_model: ViewModel) -> list[PaneRenderer]:
    """Return the problem's panes. A world without a map gets a table, since a drawing may omit numbers."""
    config = page.selected_question.scenario.config
    renderer = get_world_renderer(view_model)
    world_pane = renderer.draw_table_pane if page.is_table_shown else renderer.draw_world_pane
    if isinstance(config.world.get_layout(config.world.start_state), GridLayout | CarLayout):
        return [world_pane]
    has_data = format_recorded_episodes(config) or (config.recording is None and format_model_rows(config))
    if not has_data:
        return [_draw_hidden_model_pane if page.is_model_drawing_hidden else world_pane]
    data_pane = partial(_draw_problem_data_pane, page, config)
    is_learned_model_hidden = config.recording is not None and not page.is_table_shown
    if view_model.is_large_layout and not is_learned_model_hidden and not page.is_model_drawing_hidden:
        return [data_pane, world_pane]
    return [data_pane]


def _draw_hidden_model_pane(view_model: ViewModel, width: int, height: int) -> Canvas:
    return _draw_titled_text(view_model, width, height, MODEL_TITLE, [HIDDEN_MODEL_MESSAGE])


def _draw_problem_data_pane(
    page: LessonPage, config: RunConfig, view_model: ViewModel, width: int, height: int
) -> Canvas:
    """Draw the recorded episodes of `config` if it has any, or else its transition table."""
    if episodes := format_recorded_episodes(config):
        episode_blocks = [
            LabelledList([(f"{number}. ", "muted")], episode) for number, episode in enumerate(episodes, 1)
        ]
        return _draw_titled_text(view_model, width, height, "The episodes", episode_blocks)
    if not page.part.should_show_model:
        return _draw_hidden_model_pane(view_model, width, height)
    rows = format_model_rows(config, page.hidden_keys)
    column_widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    blocks: list[TextBlock] = []
    for row_index, row in enumerate(rows):
        line = "  ".join(map(str.ljust, row, column_widths)).rstrip()
        blocks.append([(line, "muted" if row_index == 0 else "text")])
    return _draw_titled_text(view_model, width, height, MODEL_TITLE, blocks)


def _measure_row_labels(part: LessonPart, terminal_style: TerminalStyle) -> int:
    """Return the width of the widest row label of `part`."""
    empty_canvas = Canvas(0, 0, terminal_style)
    return max(empty_canvas.measure_width(row.label) for row in part.rows)


def _draw_answer_pane(page: LessonPage, view_model: ViewModel, width: int, height: int) -> Canvas:
    title = [(ANSWER_GRID_TITLE, "text!")]
    return panes.draw_pane(view_model, width, height, title, partial(_draw_answer_grid, page))


def _format_answer_cell(
    page: LessonPage, question: LessonQuestion, width: int, terminal_style: TerminalStyle
) -> tuple[str, Style]:
    """Return the text and style of the cell for `question`: its answer, or a placeholder."""
    is_selected = question is page.selected_question
    attempt = page.get_finished_attempt(question)
    if attempt is None and is_selected:
        return "?", terminal_style.get_style("accent", reverse=True)
    if attempt is None:
        return "·", terminal_style.get_style("muted")
    answer = attempt.question.answer
    text = answer if isinstance(answer, str) else format_compact_number(answer, width)
    colour = "good" if attempt.outcome == "right" else "accent"
    return text, terminal_style.get_style(colour, reverse=is_selected)


def _draw_answer_grid(page: LessonPage, width: int, height: int, terminal_style: TerminalStyle) -> Canvas:
    """Draw a cell for each question, scrolled so that the selected question is visible."""
    canvas = Canvas(width, height, terminal_style)
    part = page.part
    column_count = max(len(part.columns), 1)
    label_width = _measure_row_labels(part, terminal_style) + 2
    cell_width = ANSWER_CELL_WIDTH
    if label_width + cell_width * column_count > width:
        cell_width -= 1
    cell_width = min(cell_width, max((width - 6) // column_count, MIN_ANSWER_CELL_WIDTH))
    text_width = cell_width - 1
    grid_x = max(min(label_width, width - cell_width * column_count), 1)

    def align_right(text: str) -> str:
        return canvas.truncate_text(text, text_width).rjust(text_width)

    for column_index, heading in enumerate(part.columns):
        canvas.write_text(grid_x + column_index * cell_width, 0, align_right(heading), "muted")

    heading_height = 1 if part.columns else 0
    max_row_count = max(height - heading_height, 1)
    selected_index = next(
        index for index, row in enumerate(part.rows) if page.selected_question in row.questions
    )
    first_index = max(min(selected_index - max_row_count // 2, len(part.rows) - max_row_count), 0)
    last_index = min(first_index + max_row_count, len(part.rows)) - 1
    for y, row_index in enumerate(range(first_index, last_index + 1), heading_height):
        has_rows_above = row_index == first_index and row_index > 0
        has_rows_below = row_index == last_index and row_index < len(part.rows) - 1
        if (has_rows_above or has_rows_below) and row_index != selected_index:
            canvas.write_text(1, y, "…", "text")
            continue
        row = part.rows[row_index]
        canvas.write_text(1, y, canvas.truncate_text(row.label, grid_x - 2), "text")
        for column_index, question in enumerate(row.questions):
            x = grid_x + column_index * cell_width
            text, style = _format_answer_cell(page, question, text_width, terminal_style)
            canvas.write_text(x, y, align_right(text), style)
            action = f"select_question({part.questions.index(question)})"
            canvas.click_regions.append(ClickRegion(x, y, width=cell_width, height=1, action=action))
    return canvas
