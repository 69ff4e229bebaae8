"""Wraps a row of styled spans to the width of a canvas."""

import re

from hillcar_tui.views.primitives.canvas import Canvas, Span

WORD_SEPARATOR = re.compile(r"(?<=[^\s=+−→]) +(?=\S)")
"""Whitespace that does not follow an operator, so that lines break before operators."""
ITEM_SEPARATOR = re.compile(r"(?<=[%,]) +")
SUMMAND_SEPARATOR = re.compile(r" (?=[+=] )|   ")
MAX_SPAN_LENGTH = 4000


def _find_separators(separator: re.Pattern[str], text: str, start: int, end: int) -> list[re.Match[str]]:
    """Return the matches of `separator` that begin after `start` and no later than `end`."""
    return [match for match in separator.finditer(text, start + 1) if match.start() <= end]


def _is_outside_parentheses(text: str, index: int) -> bool:
    return text.count("(", 0, index) == text.count(")", 0, index)


def _find_line_break(
    text: str, start: int, end: int, separator: re.Pattern[str], should_avoid_parentheses: bool
) -> tuple[int, int]:
    """Return the end of the line that begins at `start` and fits up to `end`, and the start of the next."""
    matches = _find_separators(separator, text, start, end)
    if not matches:
        matches = _find_separators(WORD_SEPARATOR, text, start, end)
    if should_avoid_parentheses:
        top_level_matches = [match for match in matches if _is_outside_parentheses(text, match.start())]
        matches = top_level_matches or matches
    if not matches:
        return end, end
    return matches[-1].span()


def wrap_spans(
    row: list[Span], canvas: Canvas, indent: int = 0, separator: re.Pattern[str] = WORD_SEPARATOR
) -> list[list[Span]]:
    """Wrap `row` to `canvas.width` at matches of `separator`, and indent continuation lines by `indent`.

    A sum, or a row with a nonzero `indent`, breaks outside parentheses where possible.
    """
    spans = [(canvas.terminal_style.convert_text(text[:MAX_SPAN_LENGTH]), role) for text, role in row]
    if canvas.measure_width(spans) <= canvas.width:
        return [spans]

    text = "".join(span_text for span_text, _ in spans)
    character_spans = [(char, role) for span_text, role in spans for char in span_text]
    should_avoid_parentheses = separator is SUMMAND_SEPARATOR or indent != 0
    lines = []
    start = 0
    margin = 0
    while start < len(text):
        available_width = canvas.width - margin
        end = start + max(available_width, 1)
        while end > start + 1 and canvas.measure_width(text[start:end]) > available_width:
            end -= 1
        next_start = end
        if end < len(text):
            end, next_start = _find_line_break(text, start, end, separator, should_avoid_parentheses)
        lines.append([(" " * margin, "text"), *character_spans[start:end]])
        start = next_start
        margin = min(indent, canvas.width // 2)
    return lines
