"""Infers a setting for each parameter of a world, such as a grid's noise, from its default value."""

import ast
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from hillcar_tui.common.syntax_trees import parse_expression
from hillcar_tui.core.expressions import parse_formula
from hillcar_tui.core.settings import UNIT_INTERVAL, ChoiceParser, NameParser, SettingSpec

MAX_PARAMETER_MAGNITUDE = 1e12
NOISE_VALUES = (0.0, 0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.8, 1.0)
STEP_REWARD_VALUES = (-10.0, -2.0, -1.0, -0.4, -0.2, -0.1, -0.04, -0.01, 0.0, 0.01, 0.1, 1.0)
AUTO_AXES = "auto"
AXIS_ORDER_PARSER = ChoiceParser((AUTO_AXES, "ass", "sas", "ssa"))
NAMED_CONSTANTS = {"true": True, "false": False, "null": None, "none": None, "auto": None}
"""JSON's constants, and "auto", which is how the app shows None."""
BOOLEAN_ALIASES = {"0": "false", "no": "false", "1": "true", "yes": "true"}
TYPOGRAPHIC_CHARACTERS = str.maketrans("“”‘’−–\u00a0", "\"\"''-- ")


@dataclass(frozen=True)
class ArithmeticParser:
    """Parses a parameter that is a number, which may be typed as arithmetic such as 1/3."""

    should_convert_to_int: bool
    """Whether an integral value is converted to int, since the world may use it as a count."""

    def __str__(self) -> str:
        return "a number"

    def __call__(self, value: Any) -> float:
        number = parse_formula(str(value)).compute_value(0, 0, 0)
        if not abs(number) <= MAX_PARAMETER_MAGNITUDE:
            raise ValueError(f"magnitude must be at most {MAX_PARAMETER_MAGNITUDE:g}, got {number}")
        if self.should_convert_to_int and number.is_integer():
            return int(number)
        return number


class BooleanParser(ChoiceParser):
    """Parses a parameter that is true or false."""

    def __call__(self, value: Any) -> Any:
        text = str(value).strip().lower()
        return super().__call__(BOOLEAN_ALIASES.get(text, text)) == "true"


class HashableList(list[Any]):
    """A list that can be a parameter's value, since settings are used as cache keys. It is never mutated."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self))


def freeze_value(value: Any) -> Any:
    """Return `value` in a form that is hashable and JSON-serializable, or raise ValueError."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list):
        return HashableList(map(freeze_value, value))
    if isinstance(value, tuple):
        return tuple(map(freeze_value, value))
    if value is None or isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise ValueError(f"value must be JSON-serializable and finite, got {type(value).__name__}")


def thaw_value(value: Any) -> Any:
    """Return a copy of a frozen `value` that a user's code may mutate."""
    if isinstance(value, list):
        return list(map(thaw_value, value))
    if isinstance(value, tuple):
        return tuple(map(thaw_value, value))
    return value


@dataclass(frozen=True)
class LiteralParser:
    """Parses a parameter that is a list or a tuple, typed as in Python or JSON."""

    is_scalar_allowed: bool
    """Whether any other literal is valid too, as it must be if the default value is None."""

    def __str__(self) -> str:
        example = 'a list such as ["SF", "HG"] or [1, 0, 0]'
        return f"a number, a word or {example}" if self.is_scalar_allowed else example

    def __call__(self, value: Any) -> Any:
        if isinstance(value, str):
            value = self._parse_text(value.strip())
        frozen_value = freeze_value(value)
        if not (self.is_scalar_allowed or isinstance(frozen_value, list | tuple | None)):
            raise ValueError(f"value must be a list or a tuple, got {type(value).__name__}")
        return frozen_value

    def _parse_text(self, text: str) -> Any:
        try:
            tree = parse_expression(text.translate(TYPOGRAPHIC_CHARACTERS))
            return ast.literal_eval(_NamedConstantTransformer().visit(tree))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            if any(character in text for character in "[](),"):
                raise ValueError(f"text must be a Python or JSON literal, got {text[:40]!r}") from None
            return text


class _NamedConstantTransformer(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id.lower() in NAMED_CONSTANTS:
            return ast.Constant(NAMED_CONSTANTS[node.id.lower()])
        return node


def infer_parameter_spec(name: str, value: Any) -> SettingSpec:
    """Return the spec of the parameter `name`, whose default is `value`."""
    help_text = "the reward for each move" if name == "step_reward" else "a parameter of this world"
    if isinstance(value, list | tuple | None):
        return SettingSpec(help_text, LiteralParser(is_scalar_allowed=value is None))
    if name == "start" and isinstance(value, str):
        return SettingSpec("the state to start in", NameParser())
    if name == "axes" and value in AXIS_ORDER_PARSER.choices:
        return SettingSpec("the order of P's axes: a is the action, s a state", AXIS_ORDER_PARSER)
    if isinstance(value, bool):
        return SettingSpec(help_text, BooleanParser(("false", "true")))
    if isinstance(value, str):
        return SettingSpec(help_text, NameParser())
    if name == "noise" and 0 <= value <= 1:
        return SettingSpec("probability that a move slips sideways", UNIT_INTERVAL, step_values=NOISE_VALUES)
    step_values = STEP_REWARD_VALUES if name == "step_reward" else _generate_step_values(value)
    return SettingSpec(
        help_text,
        ArithmeticParser(should_convert_to_int=isinstance(value, int)),
        step_values=tuple(sorted({value, *step_values})),
    )


def _generate_step_values(value: float) -> list[float]:
    """Return the step values of a numeric parameter whose default is `value`.

    A float in [0, 1] is treated as a probability, with increments of 0.05. Any other value gets increments of
    about 10% of itself, and keeps its sign.
    """
    if isinstance(value, float) and 0 <= value <= 1:
        return [index / 20 for index in range(21)]
    increment = max(abs(value) // 10, 1) if isinstance(value, int) else abs(value) / 10
    candidates = (value + offset * increment for offset in range(-10, 21))
    return [round(candidate, 10) for candidate in candidates if candidate * value >= 0]
