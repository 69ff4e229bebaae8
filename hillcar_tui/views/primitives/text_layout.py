"""Builds the text blocks that explain a step, and draws text blocks. Long lines wrap without truncation."""

from collections.abc import Sequence
from typing import NamedTuple

from hillcar_tui.common.formatting import format_distinct_numbers, format_number
from hillcar_tui.core.equations import (
    MAX_DISPLAYED_SUMMANDS,
    Equation,
    ExplanationLine,
    SumEquation,
    TermRole,
    iterate_terms,
)
from hillcar_tui.core.results import LoggedValue, Step
from hillcar_tui.views.primitives.canvas import Canvas, Span
from hillcar_tui.views.primitives.equation_layout import lay_out_equation, lay_out_sum
from hillcar_tui.views.primitives.terminal_style import TerminalStyle
from hillcar_tui.views.primitives.text_wrapping import ITEM_SEPARATOR, wrap_spans
from hillcar_tui.views.primitives.update_layout import UpdateDiagram, lay_out_update

OVERFLOW_HINT = " z more "
MAX_STATE_NAME_LENGTH = 14
MIN_PROBABILITY_DECIMALS = 2
MAX_PROBABILITY_DECIMALS = 8
SpanRow = list[Span]


class LabelledList(NamedTuple):
    """A label and a list that wraps between its items, with continuation lines under the first item."""

    label: SpanRow
    items: str


TextBlock = ExplanationLine | SpanRow | LabelledList | UpdateDiagram
"""A plain string, an equation, a row of styled spans, a labelled list, or the diagram of an update."""


def abbreviate_state(state: str) -> str:
    """Truncate the name `state` to `MAX_STATE_NAME_LENGTH` characters."""
    if len(state) <= MAX_STATE_NAME_LENGTH:
        return state
    return state.partition(":")[0][: MAX_STATE_NAME_LENGTH - 1] + "…"


def _format_probabilities(step: Step, actions: Sequence[str], decimals: int) -> SpanRow:
    row: SpanRow = []
    for action in actions:
        row += [(f"P({action}) ", "muted"), (f"{step.probabilities[action]:.{decimals}f}  ", "text")]
    return row


def list_selection_variants(step: Step) -> list[SpanRow]:
    """Return descriptions of how the action of `step` was selected, in descending order of width."""
    action_span = (step.action, "accent!")
    if step.chooser == "recording":
        return [[("recorded action ", "muted"), action_span]]
    actions = list(step.probabilities)
    if step.coin is not None and len(actions) == 2:
        return _list_binary_selection_variants(step, step.coin)
    source_spans = [("you chose " if step.coin is None else "sampled action ", "muted"), action_span]
    action_subsets = [[step.action], []]
    if len(actions) <= MAX_DISPLAYED_SUMMANDS:
        action_subsets.insert(0, actions)
    return [
        _format_probabilities(step, subset, MIN_PROBABILITY_DECIMALS) + source_spans
        for subset in action_subsets
    ]


def _list_binary_selection_variants(step: Step, uniform_sample: float) -> list[SpanRow]:
    """Describe a binary choice. A `uniform_sample` below the second probability selects that action."""
    first_action, last_action = step.probabilities
    threshold = step.probabilities[last_action]
    decimals = MIN_PROBABILITY_DECIMALS
    while decimals < MAX_PROBABILITY_DECIMALS and round(uniform_sample, decimals) == round(
        threshold, decimals
    ):
        decimals += 1
    comparison_spans = [
        ("coin ", "muted"),
        (f"{uniform_sample:.{decimals}f} {'<' if step.action == last_action else '>'} ", "text"),
        (f"P({last_action}) ", "muted"),
        (f"{threshold:.{decimals}f}", "text"),
        (" → ", "muted"),
        (step.action, "accent!"),
    ]
    return [_format_probabilities(step, [first_action], decimals) + comparison_spans, comparison_spans]


def _format_outcome(step: Step, is_large_layout: bool) -> SpanRow:
    """Format the next state, and the reward unless the small layout's first equation already shows it."""
    row = [(" → s′ ", "muted"), (abbreviate_state(step.next_state or "terminal"), "text")]
    reward_span = (format_number(step.reward), "text")
    if is_large_layout:
        return [*row, ("  reward r ", "muted"), reward_span]
    first_line_terms = iterate_terms(step.lines[:1])
    if any(term.role is TermRole.REWARD and term.value == step.reward for term in first_line_terms):
        return row
    return [*row, ("  r ", "muted"), reward_span]


def _format_comparison(logged_value: LoggedValue, expected_value: float) -> SpanRow:
    """Format the comparison of a student's `logged_value` with `expected_value`."""
    if logged_value.is_match:
        return [("yours ", "muted"), (format_number(logged_value.new_value), "text"), (" agrees", "good")]
    logged_text, expected_text = format_distinct_numbers(logged_value.new_value, expected_value)
    return [("yours ", "muted"), (logged_text, "bad!"), (" is not our ", "muted"), (expected_text, "good!")]


def describe_step(step: Step, is_large_layout: bool, remark: str | None = None) -> list[TextBlock]:
    """Return the blocks that give the action selection, the transition, `remark` and the update of `step`."""
    if step.chooser == "earlier":
        return list(step.lines)
    state_spans = [("s ", "muted"), (abbreviate_state(step.state), "text")]
    outcome_spans = _format_outcome(step, is_large_layout)
    blocks: list[TextBlock] = []

    if step.logged_value:
        if step.logged_value.source_line:
            blocks.append([(step.logged_value.source_line, "line2")])
        blocks.append([*state_spans, ("  a ", "muted"), (step.action, "accent!"), *outcome_spans])
        comparison = _format_comparison(step.logged_value, step.update.new)
        if is_large_layout:
            return [*blocks, *step.lines, comparison]
        return [*blocks, comparison, *step.lines]  # A small pane may truncate the equations.

    selection_variants = list_selection_variants(step)
    transition_spans = state_spans + outcome_spans
    if is_large_layout:
        blocks += [selection_variants[0], transition_spans]
    else:
        selection_spans = selection_variants[min(1, len(selection_variants) - 1)]
        blocks.append([*selection_spans, ("  ", "text"), *transition_spans])
    if remark:
        blocks.append([(remark, "accent")])
    elif is_large_layout:
        blocks.append("")
    return [*blocks, *step.lines]


def _lay_out_block(block: TextBlock, text_area: Canvas, should_expand_sums: bool) -> list[SpanRow]:
    if isinstance(block, UpdateDiagram):
        return lay_out_update(block, text_area, max_row_count=None)
    if isinstance(block, SumEquation):
        return lay_out_sum(block, text_area, should_expand_sums)
    if isinstance(block, Equation):
        return lay_out_equation(block, text_area)
    if isinstance(block, LabelledList):
        indent = text_area.measure_width(block.label)
        return wrap_spans([*block.label, (block.items, "text")], text_area, indent, ITEM_SEPARATOR)
    if isinstance(block, str):
        return wrap_spans([(block, "text")], text_area)
    return wrap_spans(block, text_area)


def _lay_out_blocks(
    blocks: Sequence[TextBlock], text_area: Canvas, height: int | None, should_expand_sums: bool
) -> list[SpanRow]:
    """Return the rows of `blocks`, wrapped to `text_area.width`. A diagram shrinks to fit in `height`."""
    rows_by_block = [_lay_out_block(block, text_area, should_expand_sums) for block in blocks]
    for index, block in enumerate(blocks):
        if height is not None and isinstance(block, UpdateDiagram):
            excess_row_count = sum(map(len, rows_by_block)) - height
            if excess_row_count > 0:
                max_row_count = len(rows_by_block[index]) - excess_row_count
                rows_by_block[index] = lay_out_update(block, text_area, max_row_count)
    return [row for rows in rows_by_block for row in rows]


def draw_text_blocks(
    blocks: Sequence[TextBlock],
    width: int,
    height: int | None,
    terminal_style: TerminalStyle,
    background: str = "background",
    should_compact_sums: bool = False,
) -> Canvas:
    """Draw `blocks` from the top. If `height` is None, the canvas is as tall as the text.

    Text that exceeds `height` is compacted, and then truncated with `OVERFLOW_HINT`. `compact_sums` lays out
    sums inline regardless of `height`.
    """
    text_area = Canvas(width - 2, 0, terminal_style)
    rows = _lay_out_blocks(blocks, text_area, height, should_expand_sums=not should_compact_sums)
    if height is None:
        height = len(rows)
    if len(rows) > height:
        rows = _lay_out_blocks(blocks, text_area, height, should_expand_sums=False)
    if len(rows) > height:
        rows = [row for row in rows if text_area.measure_width(row)]

    canvas = Canvas(width, height, terminal_style, background)
    if len(rows) > canvas.height > 0:
        rows = rows[: canvas.height]
        if text_area.measure_width(rows[-1]) + len(OVERFLOW_HINT) > text_area.width:
            rows[-1] = [("…", "muted")]
        canvas.write_text(max(width - len(OVERFLOW_HINT), 0), canvas.height - 1, OVERFLOW_HINT, "accent")
    for y, row in enumerate(rows):
        canvas.write_spans(1, y, row)
    return canvas
