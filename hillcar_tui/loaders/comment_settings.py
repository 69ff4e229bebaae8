"""Reads settings such as `# gamma = 0.5` from a table's comments and from the rows above its header."""

import re
from collections.abc import Container, Iterator, Mapping
from typing import Any, NamedTuple

from hillcar_tui.common.characters import FULL_WIDTH_TO_ASCII, SPACES_TO_ASCII
from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.number_parsing import DecimalMark, parse_number_candidates
from hillcar_tui.formats.delimited_text import DelimitedTable
from hillcar_tui.loaders.mdp.file_settings import FileSettings, format_unused_names, get_setting_name

COUNT_SETTINGS = ("episodes", "steps")
MAX_NAME_WORDS = 3
PADDING_CHARACTERS = " \t,;|\"'$`"

NOTE_PATTERN = re.compile(r"note\s*[=:][\s,;|]*(?P<text>.*)", re.IGNORECASE)
CLAUSE_BOUNDARY_PATTERN = re.compile(r"[,;|\t] *(?=[^\W\d][^,;|\t=:]*[=:])|(?<=\d) +(?=[^\W\d]\w* *=)")
ASSIGNMENT_PATTERNS = (
    re.compile(r"(?P<name>[^=]+?)(?P<operator>:?=|<-)(?P<value>.+)"),
    re.compile(r"(?P<name>[^:]+)(?P<operator>:)(?P<value>.+)"),
    re.compile(r"(?P<name>\D+)(?P<operator>[\s,;|])(?P<value>[-+.]?\d[\d.,/% ]*)"),
)
"""In order of precedence. The last matches a name and a value in two cells of a spreadsheet."""
TRAILING_COMMENT_PATTERN = re.compile(r"\s+(?:[#(]|% *[^\W\d]).*|\.$")


class CommentSettings(NamedTuple):
    values: dict[str, Any]
    note: str | None
    summary_notes: list[str]
    """The note that names the comment settings that were not used, if there are any."""


class CommentAssignment(NamedTuple):
    name: str
    value: str
    is_possibly_prose: bool
    """Whether the text could be a sentence, as "Policy: always go slow" is, and so is never applied."""


def read_comment_settings(
    table: DelimitedTable, comments: Mapping[int, str], supported_names: Container[str]
) -> CommentSettings:
    """Read the settings in `comments`, which is keyed by line. Report any not in `supported_names`."""
    settings = FileSettings()
    note = None
    unused_names = []
    for line_number, comment in comments.items():
        if note_match := NOTE_PATTERN.fullmatch(comment):
            note = note_match["text"]
            continue
        for name, value, is_possibly_prose in _parse_assignments(comment):
            setting_name = get_setting_name(name)
            if setting_name is not None and setting_name in supported_names and not is_possibly_prose:
                try:
                    settings.add_value(name, _parse_value(setting_name, value))
                except BadInput as error:
                    raise table.make_error(error, line_number) from None
            else:
                unused_names.append(" ".join(name.split()[-MAX_NAME_WORDS:]))
    return CommentSettings(settings.values, note, format_unused_names("comment setting", unused_names))


def _parse_assignments(comment: str) -> Iterator[CommentAssignment]:
    """Yield each clause of `comment` that gives, or may give, a value to a name."""
    ascii_comment = comment.translate(SPACES_TO_ASCII | FULL_WIDTH_TO_ASCII)
    for index, clause in enumerate(CLAUSE_BOUNDARY_PATTERN.split(ascii_comment)):
        match = next(filter(None, (pattern.fullmatch(clause) for pattern in ASSIGNMENT_PATTERNS)), None)
        if match is None:
            continue
        name = re.sub(r" +\(.*\)$", "", match["name"].strip(PADDING_CHARACTERS))
        value = TRAILING_COMMENT_PATTERN.sub("", match["value"].strip(PADDING_CHARACTERS)).strip(
            PADDING_CHARACTERS
        )
        is_number = bool(parse_number_candidates(value))
        is_single_value = is_number or len(value.split()) == 1
        has_equals_sign = match["operator"] in ("=", ":=", "<-")

        if get_setting_name(name) is not None:
            # A comment that starts with "gamma =" is a setting, so an invalid value must be an error.
            is_explicit = has_equals_sign and index == 0
            yield CommentAssignment(name, value, is_possibly_prose=not (is_explicit or is_single_value))
            continue
        if any(map(get_setting_name, name.split()[-MAX_NAME_WORDS:])):
            is_assignment = has_equals_sign or is_number
        elif has_equals_sign:
            is_assignment = is_single_value
        else:
            is_assignment = match["operator"] == ":" and is_number
        if name and is_assignment:
            yield CommentAssignment(name, value, is_possibly_prose=True)


def _parse_value(setting_name: str, text: str) -> float | str:
    """Return the numeric value of `text`. If it has no single value, return it unchanged."""
    interpretations = parse_number_candidates(text)
    if not interpretations or setting_name in ("explore", "policy"):
        return text
    if setting_name in COUNT_SETTINGS:
        return interpretations[-1].value  # A count has no decimals, so "1,000" and "1.000" both mean 1000.
    if len(interpretations) > 1 and interpretations[0].decimal_mark is DecimalMark.COMMA:
        return text
    return interpretations[0].value
