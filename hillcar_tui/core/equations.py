"""The explanation of an update as data: equations whose terms hold their values and table entries."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

from hillcar_tui.core.action_selection import NO_ACTION

MAX_DISPLAYED_SUMMANDS = 8


class TableEntry(NamedTuple):
    """The index of a table entry: Q(cell, action), or V(cell) if `action` is NO_ACTION."""

    cell: int
    action: int = NO_ACTION


class TermRole(Enum):
    """The function of a term in an update, independent of its displayed symbol."""

    OTHER = auto()
    NEXT_VALUE = auto()
    """The value of the next state, such as V(s′) or Q(s′,a′)."""
    MAX_NEXT_VALUE = auto()
    """The value of the next state, where that is the maximum of the row Q(s′,·)."""
    OUTCOME_VALUE = auto()
    """The value of one outcome in a Bellman sum."""
    FEATURE = auto()
    REWARD = auto()
    DISCOUNT = auto()
    LEARNING_RATE = auto()
    LEARNING_RATE_COMPLEMENT = auto()
    TRANSITION_PROBABILITY = auto()


RESERVED_PLACEHOLDERS = {
    "r": TermRole.REWARD,
    "γ": TermRole.DISCOUNT,
    "α": TermRole.LEARNING_RATE,
    "(1−α)": TermRole.LEARNING_RATE_COMPLEMENT,
}
"""The placeholders of a `build_equation` template whose terms get a role."""


class TableKind(Enum):
    """A value table. Each member's value is its symbol."""

    V = "V"
    Q = "Q"

    @property
    def entry_symbol(self) -> str:
        return "V(s)" if self is TableKind.V else "Q(s,a)"


class LineRole(Enum):
    """The function of an equation in an explanation, independent of its displayed left side."""

    OTHER = auto()
    UPDATE = auto()
    """Its result is stored as the new value of a table entry or a weight."""
    RETURN = auto()
    """Its result is the return value of a user's rule."""
    NEXT_POSITION = auto()
    NEXT_VELOCITY = auto()


class Term(NamedTuple):
    """A symbol in an equation, with its value and any table entry that the value was read from."""

    symbol: str
    value: float
    entry: TableEntry | None = None
    role: TermRole = TermRole.OTHER


class Equation(NamedTuple):
    """An equation such as δ = r + γ·V(s′) − V(s). The `parts` are its terms and the text between them."""

    name: str
    """The quantity that it computes. A term of another line refers to it by this symbol."""
    parts: tuple[str | Term, ...]
    result: float | str
    """The value of the right side: a number, or an action name."""
    role: LineRole = LineRole.OTHER
    separator: str = " ="
    """The display text between `name` and the right side."""
    table: TableKind | None = None
    """The table that holds the result, if any."""
    cell: int | None = None
    """The cell that `name` refers to, if it names a particular one."""
    is_maximum: bool = False
    """Whether the result is the maximum of the per-action sums that follow it."""

    @property
    def left_side(self) -> str:
        return self.name + self.separator


class Summand(NamedTuple):
    """One addend of a `SumEquation`."""

    parts: tuple[str | Term, ...]
    note: str = ""
    outcome_name: str | None = None
    """In a Bellman sum, the name of this summand's next state."""


class SumEquation(NamedTuple):
    """An equation that is displayed without symbols, because all its summands have the same formula."""

    name: str
    summands: Sequence[Summand]
    result: float
    omitted_count: int = 0
    """The number of summands that are not in `summands`."""
    role: LineRole = LineRole.OTHER
    separator: str = " ="
    """The display text between `name` and the right side."""
    cell: int | None = None
    """The cell that `name` refers to, if it names a particular one."""
    action: int | None = None
    """The action whose Q-value it computes, if it is a Bellman sum."""
    name_width: int = 0
    """The width to which `name` is right-aligned."""

    @property
    def left_side(self) -> str:
        return self.name.rjust(self.name_width) + self.separator


class Premise(str):
    """A text line that states an input of the update, so a practice question shows it in its prompt."""


class TransitionPremise(Premise):
    """A premise that identifies the updated transition, where that may differ from the latest transition."""


ExplanationLine = str | Equation | SumEquation
"""One line of an explanation. A `str` never contains a result, so a practice question can redact them all."""


def build_equation(
    template: str,
    *numbers: float,
    read_entries: Mapping[str, TableEntry | None] | None = None,
    role: LineRole = LineRole.OTHER,
    read_role: TermRole = TermRole.NEXT_VALUE,
    table: TableKind | None = None,
) -> Equation:
    """Build an equation by binding each {symbol} of `template` to the next of `numbers`.

    The last number is the result, as in `build_equation("y = {m}·{x}", 2, 3, 6)`. `read_entries` maps the
    symbol of the next state's value to the table entry that it was read from, if any. That term gets the
    role `read_role`.
    """
    name, separator, right_side = re.split("( [←=]) ", template, maxsplit=1)
    values = iter(numbers)
    parts: list[str | Term] = []
    for index, token in enumerate(re.split("[{}]", right_side)):
        is_symbol = index % 2 == 1
        if is_symbol and read_entries and token in read_entries:
            parts.append(Term(token, next(values), entry=read_entries[token], role=read_role))
        elif is_symbol:
            parts.append(Term(token, next(values), role=RESERVED_PLACEHOLDERS.get(token, TermRole.OTHER)))
        elif token:
            parts.append(token)
    return Equation(name, tuple(parts), result=numbers[-1], role=role, separator=separator, table=table)


def build_product_sum(
    name: str, factor_pairs: Iterable[tuple[float, float | Term]], result: float, separator: str = " ="
) -> SumEquation:
    """Build the sum of the products of `factor_pairs`.

    It keeps one summand beyond MAX_DISPLAYED_SUMMANDS, which tells the renderer that the sum is truncated.
    """
    summands = []
    for coefficient, factor in islice(factor_pairs, MAX_DISPLAYED_SUMMANDS + 1):
        factor_term = factor if isinstance(factor, Term) else Term("", factor)
        summands.append(Summand((Term("", coefficient), "·", factor_term)))
    return SumEquation(name, summands, result, separator=separator)


def iterate_terms(lines: Iterable[ExplanationLine]) -> Iterator[Term]:
    """Yield every term of `lines`, in display order."""
    for line in lines:
        if isinstance(line, SumEquation):
            for summand in line.summands:
                yield from (part for part in summand.parts if isinstance(part, Term))
        elif isinstance(line, Equation):
            yield from (part for part in line.parts if isinstance(part, Term))
