"""Builds the source of an inlined kernel.

The inliner operates on values of three types. A `SymbolicValue` is known only at run time. A tuple or
NamedTuple of values exists only during inlining, so it has no run-time cost. Any other object, such as a
number or a function, is a constant.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hillcar_tui.jit.inlining.source_analysis import InliningError

CodeBlock = list["str | CodeBlock"]
"""Source lines. A nested list is a block that is indented under the preceding line."""
INDENT = "    "
LOAD_STATEMENT_PATTERN = re.compile(r"(?P<variable>\w+) = [\w.\[\]]+")
"""Matches an assignment from names, attributes and subscripts only, which has no side effect."""


@dataclass(frozen=True)
class SymbolicValue:
    """The source of an expression. For an array or a record, it also has the dtype and the shape."""

    text: str
    dtype: np.dtype[Any] | None = None
    shape: tuple[int | None, ...] = ()
    """The length of each axis, or None for one that is known only at run time."""

    def get_field(self, name: str) -> "SymbolicValue":
        text = f"{self.text}.{name}"
        if self.dtype is None or self.shape or name not in (self.dtype.names or ()):
            return SymbolicValue(text)
        field_dtype = self.dtype[name]
        return SymbolicValue(text, field_dtype.base, field_dtype.shape)

    def get_item(self, index: str) -> "SymbolicValue":
        return SymbolicValue(f"{self.text}[{index}]", self.dtype, self.shape[1:])


def rebuild_tuple(template: tuple[Any, ...], items: list[Any]) -> tuple[Any, ...]:
    """Return `items` in the tuple or NamedTuple class of `template`."""
    return tuple.__new__(type(template), items)


def is_number(value: object) -> bool:
    """Return whether `value` is a built-in number other than NaN, and therefore has a literal."""
    return type(value) in (bool, int, float) and value == value


class CodeBuilder:
    """Accumulates the lines, the variable names and the globals of one generated function."""

    def __init__(self) -> None:
        self.block: CodeBlock = []
        """The block to which lines are currently appended."""
        self.globals: dict[str, Any] = {}
        self._mutable_names: set[str] = set()
        self._name_counts = Counter[str]()

    def generate_name(self, prefix: str) -> str:
        """Return a unique identifier that starts with `prefix`."""
        self._name_counts[prefix] += 1
        return f"{prefix}_{self._name_counts[prefix]}"

    def to_source(self, value: Any) -> str:
        """Return an expression for `value`. A constant that has no literal is added to `globals`."""
        if isinstance(value, SymbolicValue):
            return value.text
        if isinstance(value, tuple):
            constructor = self.to_source(type(value)) if hasattr(value, "_fields") else ""
            items = "".join(f"{self.to_source(item)}, " for item in value)
            return f"{constructor}({items})"
        if is_number(value):
            literal = repr(value).replace("inf", "1e999")
            is_negative = math.copysign(1, value) < 0
            return f"({literal})" if is_negative else literal
        if value is None or isinstance(value, range):
            return repr(value)
        return self._register_global(value)

    def _register_global(self, value: object) -> str:
        """Return the name of `value` in `globals`, and add it if it is absent."""
        for name, global_value in self.globals.items():
            if global_value is value:
                return name
        prefix = re.sub(r"\W", "", getattr(value, "__name__", "constant"))
        name = self.generate_name(prefix)
        self.globals[name] = value
        return name

    @contextmanager
    def redirect_output(self, block: CodeBlock) -> Iterator[CodeBlock]:
        """Append lines to `block` for the duration of the `with` statement."""
        outer_block = self.block
        self.block = block
        try:
            yield block
        finally:
            self.block = outer_block

    def bind_local(self, value: Any, prefix: str = "temporary", is_permanent: bool = False) -> Any:
        """Evaluate `value` into a local variable, so that a later call cannot change it.

        If `is_permanent`, a mutable variable is copied too, so that a later assignment cannot change it.
        """
        if isinstance(value, tuple):
            return rebuild_tuple(value, [self.bind_local(item, prefix, is_permanent) for item in value])
        if not isinstance(value, SymbolicValue):
            return value
        should_copy = is_permanent and value.text in self._mutable_names
        if value.text.isidentifier() and not should_copy:
            return value
        name = self.generate_name(prefix)
        self.block.append(f"{name} = {value.text}")
        return replace(value, text=name)

    def allocate_variables(self, value: Any, prefix: str) -> Any:
        """Return a new mutable variable for `value`, or a tuple of them if `value` is a tuple."""
        if isinstance(value, tuple):
            return rebuild_tuple(value, [self.allocate_variables(item, prefix) for item in value])
        name = self.generate_name(prefix)
        self._mutable_names.add(name)
        return SymbolicValue(name)

    def emit_assignment(self, target: Any, value: Any) -> None:
        """Append the lines that assign `value` to `target`, item by item if both are tuples."""
        if isinstance(target, tuple) and not isinstance(value, SymbolicValue):
            if type(value) is not type(target):
                raise InliningError
            for item_target, item in zip(target, self.bind_local(value, is_permanent=True), strict=True):
                self.emit_assignment(item_target, item)
            return
        if isinstance(target, tuple):
            target = tuple(target)  # A NamedTuple would be written as a call, which is not assignable.
        self.block.append(f"{self.to_source(target)} = {self.to_source(value)}")

    def merge_branches(self, branches: list[tuple[CodeBlock, Any]], prefix: str) -> Any:
        """Return one value that holds the result of whichever of `branches` is executed."""
        results = [result for _, result in branches]
        if all(result is results[0] for result in results):
            return results[0]
        target = self.allocate_variables(results[0], prefix)
        for block, result in branches:
            with self.redirect_output(block):
                self.emit_assignment(target, result)
        return copy_common_layout(target, results)

    def render_lines(self) -> list[str]:
        """Return the indented lines, after removing the loads whose variables are unused."""
        while True:
            lines = list(_iterate_indented_lines(self.block, INDENT))
            name_counts = Counter(re.findall(r"\w+", "\n".join(lines)))
            if not _remove_unused_loads(self.block, name_counts):
                return lines


def copy_common_layout(target: Any, sources: list[Any]) -> Any:
    """Return `target` with the dtype and shape of `sources` if they all agree, or else unchanged."""
    if not all(isinstance(value, SymbolicValue) for value in (target, *sources)):
        return target
    layouts = {(source.dtype, source.shape) for source in sources}
    if len(layouts) != 1:
        return target
    dtype, shape = layouts.pop()
    return SymbolicValue(target.text, dtype, shape)


def count_lines(block: CodeBlock) -> int:
    return sum(1 if isinstance(item, str) else count_lines(item) for item in block)


def _iterate_indented_lines(block: CodeBlock, indent: str) -> Iterator[str]:
    for item in block or ["pass"]:
        if isinstance(item, str):
            yield indent + item
        else:
            yield from _iterate_indented_lines(item, indent + INDENT)


def _remove_unused_loads(block: CodeBlock, name_counts: Counter[str]) -> bool:
    """Remove each load whose variable occurs once in `name_counts`, and return whether any was removed."""
    has_removed = False
    remaining_items: CodeBlock = []
    for item in block:
        if isinstance(item, list):
            has_removed |= _remove_unused_loads(item, name_counts)
        elif (load := LOAD_STATEMENT_PATTERN.fullmatch(item)) and name_counts[load["variable"]] == 1:
            has_removed = True
            continue
        remaining_items.append(item)
    block[:] = remaining_items
    return has_removed
