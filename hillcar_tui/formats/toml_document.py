"""Parses and validates a TOML document, with errors that give the file name and the line number."""

import json
import re
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any

from hillcar_tui.common.errors import BadInput, make_unknown_name_error

TYPE_DESCRIPTIONS = {
    str: "text in quotes",
    bool: "true or false",
    list: "a list",
    dict: "a table",
    float: "a number",
}
MAX_TOML_MAGNITUDE = 1e12
NO_DEFAULT: Any = object()


class TomlDocument:
    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self._text = text
        self._is_modified = False
        try:
            table = tomllib.loads(text)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise BadInput(f"{name}: not valid TOML: {error}") from None
        self.original_keys = list(table)
        self.root = {key.lower(): value for key, value in table.items()}
        """The top-level table, with its keys in lower case."""

    def set_value(self, key: str, value: Any) -> None:
        """Set `root[key]`. The text is unchanged, so that errors keep the line numbers of the user's file."""
        self.root[key] = value
        self._is_modified = True

    @property
    def source(self) -> str:
        """The document as TOML: the original text, or `root` serialized if `set_value` has been called."""
        if not self._is_modified:
            return self._text
        return "".join(f"{_format_toml_pair(key, value)}\n" for key, value in self.root.items())

    def _find_line_number(self, token: str) -> int | None:
        """Return the number of the first line on which `token` is a key or a quoted value."""
        token_pattern = re.escape(token)
        match = re.search(
            rf"(?im)^(?!\s*#).*?(?<![\w-])({token_pattern}\s*[=.\]]|[\"']{token_pattern}[\"'])", self._text
        )
        if match is None:
            return None
        return self._text.count("\n", 0, match.start(1)) + 1

    def make_error(self, message: object, location: str | int | None = None) -> BadInput:
        """Return a BadInput for `message`. `location` is a line number, or a key or value to search for."""
        line_number = self._find_line_number(location) if isinstance(location, str) else location
        if line_number:
            return BadInput(f"{self.name}, line {line_number}: {message}")
        return BadInput(f"{self.name}: {message}")

    def check_keys(self, table: Mapping[str, Any], allowed_keys: Iterable[str]) -> None:
        """Raise BadInput if `table` has a key that is not in `allowed_keys`."""
        valid_keys = list(allowed_keys)
        for key in table:
            if key not in valid_keys:
                raise self.make_error(make_unknown_name_error("key", key, valid_keys), key)

    def get_value(
        self, table: Mapping[str, Any], key: str, expected_type: type, default: Any = NO_DEFAULT
    ) -> Any:
        """Return `table[key]`, which must be an `expected_type`. Without `default`, `key` is required."""
        if key not in table:
            if default is NO_DEFAULT:
                raise self.make_error(f"the key '{key}' is missing")
            return default
        value = table[key]
        if expected_type is float and type(value) in (int, float):
            if not abs(value) <= MAX_TOML_MAGNITUDE:  # The negated comparison also rejects NaN.
                message = f"{key} must be a number of magnitude at most {MAX_TOML_MAGNITUDE:g}"
                raise self.make_error(message, key)
            return float(value)
        if not isinstance(value, expected_type):
            message = f"{key} must be {TYPE_DESCRIPTIONS[expected_type]}, not {type(value).__name__}"
            raise self.make_error(message, key)
        return value

    def get_tables(self, key: str, allowed_keys: Iterable[str]) -> list[Mapping[str, Any]]:
        """Return the array of tables under `key`. Raise BadInput if one has a key outside `allowed_keys`."""
        entries = self.get_value(self.root, key, list, default=[])
        for entry in entries:
            table = self.get_value({key: entry}, key, dict)
            self.check_keys(table, allowed_keys)
        return entries

    def get_map_rows(self, key: str) -> list[tuple[int, list[str]]]:
        """Return the line number and the tokens of each non-empty line of the string under `key`."""
        map_text = self.get_value(self.root, key, str)
        first_line_number = self._find_line_number(key) or 1
        key_line = self._text.split("\n")[first_line_number - 1]
        if key_line.endswith(('"""', "'''")):  # TOML drops a newline that follows the opening quotes.
            first_line_number += 1
        numbered_lines = enumerate(map_text.split("\n"), first_line_number)
        numbered_rows = [(line_number, line.split()) for line_number, line in numbered_lines if line.strip()]
        if not numbered_rows:
            raise self.make_error(f"the {key} is empty", key)
        return numbered_rows

    def get_map_cells(self, key: str, max_cell_count: int) -> tuple[list[list[str]], list[int]]:
        """Return the rows of tokens under `key`, which must have equal lengths, and their line numbers."""
        numbered_rows = self.get_map_rows(key)
        line_numbers = [line_number for line_number, _ in numbered_rows]
        rows = [row for _, row in numbered_rows]
        widths = [len(row) for row in rows]
        expected_width = max(dict.fromkeys(widths), key=widths.count)
        for width, line_number in zip(widths, line_numbers, strict=True):
            if width != expected_width:
                raise self.make_error(
                    f"the map is ragged: this row has {width} cells and others have {expected_width}",
                    line_number,
                )
        cell_count = len(rows) * expected_width
        if cell_count > max_cell_count:
            raise self.make_error(
                f"the {key} has {cell_count:,} cells, and the limit is {max_cell_count:,}", key
            )
        return rows, line_numbers


def _format_toml_pair(key: str, value: Any) -> str:
    return f"{_format_toml_value(key)} = {_format_toml_value(value)}"


def _format_toml_value(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(_format_toml_pair(key, item) for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_format_toml_value, value)) + "]"
    if isinstance(value, str | bool):
        # JSON and TOML strings agree, except that TOML requires DEL to be escaped.
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    return str(value)
