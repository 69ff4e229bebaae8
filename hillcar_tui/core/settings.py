"""The single declaration of each setting. Flags, menus, validation and the reference page derive from it."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from hillcar_tui.common.errors import BadInput, make_unknown_name_error
from hillcar_tui.core.expressions import parse_formula
from hillcar_tui.core.user_rule import UserRule

MAX_CELLS = 1_000_000
MAX_N_STEPS = 512
SAMPLE_AVERAGE = "1/n"
EXPLORATION_STRATEGIES = ("softmax", "epsilon")
WORLD_FILE_SETTING_NAMES = (
    "gamma", "alpha", "explore", "epsilon", "temperature", "episodes", "steps", "policy",
)  # fmt: skip
"""The settings whose defaults a world's file may specify."""
COMMON_WORLD_PARAMETER_NAMES = ("noise", "step_reward", "start", "axes")
"""Parameters that only some worlds have. In any other world they get a specific error message."""
REWARD_VARIABLE_NAMES = ("x", "xdot", "u")

# A parser converts text or a Python value, and raises ValueError or TypeError if that is invalid.
# Its `str` describes the valid values, for error messages and for the reference page.


@dataclass(frozen=True)
class NumberParser:
    """Parses a number in the closed interval [low, high]."""

    low: float
    high: float
    is_integer: bool = False

    def __str__(self) -> str:
        if self.is_integer:
            return f"a whole number from {self.low:,.0f} to {self.high:,.0f}"
        return f"a number from {self.low:g} to {self.high:g}"

    def __call__(self, value: Any) -> float:
        number = float(value)
        if isinstance(value, bool) or not self.low <= number <= self.high:
            raise ValueError(f"value must be {self}, got {value!r}")
        if not self.is_integer:
            return number
        if not number.is_integer():
            raise ValueError(f"value must be an integer, got {value!r}")
        return int(number)


@dataclass(frozen=True)
class OptionalNumberParser:
    """Parses a number, or "auto" as None."""

    parse_number: NumberParser

    def __str__(self) -> str:
        return f"auto or {self.parse_number}"

    def __call__(self, value: Any) -> float | None:
        if value in (None, "auto"):
            return None
        return self.parse_number(value)


class LearningRateParser:
    """Parses a constant learning rate, or SAMPLE_AVERAGE."""

    def __str__(self) -> str:
        return f"{UNIT_INTERVAL}, or {SAMPLE_AVERAGE}"

    def __call__(self, value: Any) -> float | str:
        if str(value).replace(" ", "").lower() == SAMPLE_AVERAGE:
            return SAMPLE_AVERAGE
        return UNIT_INTERVAL(value)


@dataclass(frozen=True)
class ChoiceParser:
    """Parses one of `choices`, ignoring case."""

    choices: tuple[str, ...]

    def __str__(self) -> str:
        return " or ".join(self.choices)

    def __call__(self, value: Any) -> str:
        choice = str(value).strip().lower()
        if choice not in self.choices:
            raise ValueError(f"value must be {self}, got {choice!r}")
        return choice


class NameParser:
    """Accepts any name. The registry or the world that defines the names validates it later."""

    def __str__(self) -> str:
        return "a name"

    def __call__(self, value: Any) -> str:
        if isinstance(value, str) and type(value) is not str:
            return value  # A subclass of str holds the object that it names, so it must be preserved.
        return str(value).strip()


class MethodNameParser(NameParser):
    """Parses a method name, the path of a rule file, or a user's update function."""

    def __call__(self, value: Any) -> str:
        if isinstance(value, UserRule):
            return value
        if callable(value):
            return UserRule.from_function(value)
        name = super().__call__(value)
        if name.lower().endswith(".py"):
            return name
        return name.lower()


class RewardParser:
    """Validates a reward expression, and normalizes its whitespace."""

    def __str__(self) -> str:
        return "arithmetic on x, xdot and u"

    def __call__(self, value: Any) -> str:
        expression = " ".join(str(value).split())
        try:
            parse_formula(expression, REWARD_VARIABLE_NAMES)
        except ValueError as error:
            raise BadInput(f"the reward {expression[:40]!r} must be {self}, but {error}") from None
        return expression


class GridShapeParser:
    """Parses the two point counts of a car's grid, and normalizes them to the form "20x20"."""

    def __str__(self) -> str:
        return f"like 20x20, with at least 2 points a side and at most {MAX_CELLS:,} cells"

    def __call__(self, value: Any) -> str:
        point_counts = re.split("[xX×]", value) if isinstance(value, str) else value
        x_count, xdot_count = map(int, point_counts)
        if min(x_count, xdot_count) < 2 or x_count * xdot_count > MAX_CELLS:
            raise ValueError(f"grid shape must be {self}, got {x_count}x{xdot_count}")
        return f"{x_count}x{xdot_count}"


@dataclass(frozen=True)
class SettingSpec:
    """The help text, the parser and the controls of one setting."""

    help: str
    parse: Callable[[Any], Any]
    symbol: str = ""
    is_live: bool = False
    """Whether a learner accepts a new value during a run. Changing any other setting starts a new run."""
    step_values: tuple[Any, ...] = ()
    """The values that a key press steps through."""

    def get_adjacent_value(self, value: Any, direction: int) -> Any:
        """Return the step value above `value` if `direction` is 1, or below it if `direction` is −1.

        Choices and reward expressions wrap around. A number at the end of its range is returned unchanged.
        """
        if isinstance(self.parse, ChoiceParser):
            return self.parse(_get_cyclic_neighbor(self.parse.choices, str(value).lower(), direction))
        if isinstance(self.parse, RewardParser):
            expressions = self.step_values if value in self.step_values else (value, *self.step_values)
            return _get_cyclic_neighbor(expressions, value, direction)
        if value == SAMPLE_AVERAGE:
            return Settings.alpha
        for step_value in self.step_values[::direction]:
            if (_get_sort_key(step_value) - _get_sort_key(value)) * direction > 0:
                return step_value
        return value


def _get_cyclic_neighbor(values: tuple[Any, ...], value: Any, direction: int) -> Any:
    return values[(values.index(value) + direction) % len(values)]


def _get_sort_key(value: float | str) -> float:
    """Return a numeric `value` itself, or the cell count of a grid shape such as "20x20"."""
    if isinstance(value, str):
        return math.prod(map(int, value.split("x")))
    return value


def declare_setting(
    default: Any,
    help: str,
    parse: Callable[[Any], Any],
    symbol: str = "",
    is_live: bool = False,
    step_values: tuple[Any, ...] = (),
) -> Any:
    """Return a dataclass field with the value `default`, and a `SettingSpec` in its metadata."""
    spec = SettingSpec(help=help, parse=parse, symbol=symbol, is_live=is_live, step_values=step_values)
    return field(default=default, metadata={"spec": spec})


NO_PARAMETERS: Mapping[str, SettingSpec] = {}
UNIT_INTERVAL = NumberParser(0, 1)
POSITIVE_NUMBER = NumberParser(1e-9, 1e9)
NON_NEGATIVE_NUMBER = NumberParser(0, 1e9)
LEARNING_RATE_VALUES = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
DISCOUNT_VALUES = (0.0, 0.1, 0.3, 0.5, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 1.0)
DECAY_VALUES = (0.9, 0.99, 0.995, 0.999, 0.9995, 0.9999, 1.0)


@dataclass(frozen=True)
class Settings:
    """The value of every setting. The defaults are the assignment's.

    A world, a method or a preset may override them.
    """

    world: str = declare_setting(
        default="hill", help="a built-in world, a file of your own or gym:ID", parse=NameParser()
    )
    method: str = declare_setting(
        default="q-learning", help="how to learn or plan, or your own rule.py", parse=MethodNameParser()
    )
    preset: str = declare_setting(
        default="none",
        help="tuned picks settings that learn the hill better",
        parse=ChoiceParser(("none", "tuned")),
    )
    seed: int = declare_setting(
        default=0,
        help="the same seed gives the same random choices",
        parse=NumberParser(0, 2**53 - 1, is_integer=True),
        step_values=tuple(range(100)),
    )
    episodes: int = declare_setting(
        default=10_000,
        help="how many episodes to train, in total",
        parse=NumberParser(0, 1e9, is_integer=True),
        is_live=True,
        step_values=(10, 30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000),
    )
    steps: int = declare_setting(
        default=20,
        help="the most steps that an episode may take",
        parse=NumberParser(1, 100_000, is_integer=True),
        symbol="T",
    )
    alpha: float | str = declare_setting(
        default=0.1,
        help="learning rate; 1/n averages each entry's samples",
        parse=LearningRateParser(),
        symbol="α",
        is_live=True,
        step_values=LEARNING_RATE_VALUES,
    )
    beta: float = declare_setting(
        default=0.1,
        help="learning rate of the actor in actor-critic",
        parse=NumberParser(0, 100),
        symbol="β",
        is_live=True,
        step_values=LEARNING_RATE_VALUES,
    )
    gamma: float = declare_setting(
        default=0.95,
        help="discount: how much later rewards count",
        parse=UNIT_INTERVAL,
        symbol="γ",
        is_live=True,
        step_values=DISCOUNT_VALUES,
    )
    explore: str = declare_setting(
        default="softmax",
        help="how the agent picks actions while it learns",
        parse=ChoiceParser(EXPLORATION_STRATEGIES),
        is_live=True,
    )
    temperature: float = declare_setting(
        default=1.0,
        help="softmax temperature: higher explores more",
        parse=NumberParser(1e-300, 1e300),
        symbol="τ",
        is_live=True,
        step_values=(0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 50.0, 100.0),
    )
    epsilon: float = declare_setting(
        default=0.1,
        help="probability of a random action",
        parse=UNIT_INTERVAL,
        symbol="ε",
        is_live=True,
        step_values=(0.0, *LEARNING_RATE_VALUES[2:]),
    )
    alpha_decay: float = declare_setting(
        default=1.0,
        help="multiply α by this after each episode",
        parse=UNIT_INTERVAL,
        is_live=True,
        step_values=DECAY_VALUES,
    )
    explore_decay: float = declare_setting(
        default=1.0,
        help="multiply ε or τ by this after each episode",
        parse=UNIT_INTERVAL,
        is_live=True,
        step_values=DECAY_VALUES,
    )
    initial: float = declare_setting(
        default=0.0,
        help="every entry's starting value; high is optimistic",
        parse=NumberParser(-1e9, 1e9),
        symbol="Q₀",
        step_values=(-10.0, -5.0, -1.0, 0.0, 1.0, 2.0, 5.0, 10.0, 100.0),
    )
    lambda_: float = declare_setting(
        default=0.8,
        help="how slowly an eligibility trace fades",
        parse=UNIT_INTERVAL,
        symbol="λ",
        is_live=True,
        step_values=DISCOUNT_VALUES,
    )
    planning: int = declare_setting(
        default=10,
        help="how many past moves Dyna-Q replays after a step",
        parse=NumberParser(0, 1000, is_integer=True),
        is_live=True,
        step_values=(0, 1, 2, 5, 10, 20, 50),
    )
    n: int = declare_setting(
        default=4,
        help="how many rewards an n-step update waits for",
        parse=NumberParser(1, MAX_N_STEPS, is_integer=True),
        step_values=(1, 2, 3, 4, 8, 16, 32, 64),
    )
    visits: str = declare_setting(
        default="first",
        help="which of an episode's visits to a state count",
        parse=ChoiceParser(("first", "every")),
    )
    policy: str = declare_setting(
        default="uniform",
        help="the policy to evaluate or to start from: uniform, optimal, greedy, an action or a file",
        parse=NameParser(),
    )
    evaluation: str = declare_setting(
        default="exact",
        help="evaluate a policy by a linear solve, or by sweeps",
        parse=ChoiceParser(("exact", "iterative")),
    )
    sweeps: int | None = declare_setting(
        default=None,
        help="stop after exactly this many sweeps",
        parse=OptionalNumberParser(NumberParser(0, 1e6, is_integer=True)),
    )
    tolerance: float | None = declare_setting(
        default=None,
        help="stop once no value moves by more than this in a sweep",
        parse=OptionalNumberParser(NumberParser(1e-15, 1e3)),
    )
    bins: str = declare_setting(
        default="20x20",
        help="how many grid points along x and along velocity",
        parse=GridShapeParser(),
        step_values=("2x2", "5x5", "10x10", "15x15", "20x20", "30x30", "40x40", "50x50", "75x75", "150x100"),
    )
    tilings: int = declare_setting(
        default=8, help="how many shifted grids tile coding uses", parse=NumberParser(1, 64, is_integer=True)
    )
    stagger: int | None = declare_setting(
        default=None,
        help="how many times further a tiling shifts in velocity than in x",
        parse=OptionalNumberParser(NumberParser(1, 64, is_integer=True)),
    )
    dynamics: str = declare_setting(
        default="real",
        help="the car moves freely, or snaps to the grid",
        parse=ChoiceParser(("real", "grid")),
    )
    reward: str = declare_setting(
        default="x",
        help="a car's reward, as a formula of x, xdot and u",
        parse=RewardParser(),
        symbol="r",
        step_values=("x", "x - 0.1*abs(xdot)", "abs(xdot)", "sin(3*x)", "x >= 0.5", "-1"),
    )
    dt: float = declare_setting(
        default=0.05,
        help="the time that one step takes",
        parse=POSITIVE_NUMBER,
        symbol="Δt",
        step_values=(0.01, 0.02, 0.03, 0.04, 0.05, 0.07, 0.1),
    )
    force: float = declare_setting(
        default=0.2,
        help="the force of the car's engine",
        parse=NON_NEGATIVE_NUMBER,
        symbol="f",
        step_values=(0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.6),
    )
    gravity: float = declare_setting(
        default=9.8,
        help="the acceleration due to gravity",
        parse=NON_NEGATIVE_NUMBER,
        symbol="g",
        step_values=(1.6, 3.7, 7.0, 9.8, 12.0, 24.8),
    )
    mass: float = declare_setting(
        default=0.02,
        help="the car's mass",
        parse=POSITIVE_NUMBER,
        symbol="m",
        step_values=(0.01, 0.015, 0.02, 0.03, 0.04),
    )
    friction: float = declare_setting(
        default=0.5,
        help="friction per unit mass, k_f/m",
        parse=NON_NEGATIVE_NUMBER,
        step_values=(0.0, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0),
    )
    parameters: tuple[tuple[str, Any], ...] = ()
    """The (name, value) pairs of the world's parameters, such as a grid's noise."""

    def __getitem__(self, name: str) -> Any:
        if name in _SETTING_FIELDS:
            return getattr(self, _SETTING_FIELDS[name].name)
        return dict(self.parameters)[name]

    @classmethod
    def from_values(
        cls, values: Mapping[str, Any], parameter_specs: Mapping[str, SettingSpec] = NO_PARAMETERS
    ) -> "Settings":
        """Validate `values` and build the settings. `parameter_specs` declares the world's parameters."""
        parsed_values = validate_settings(values, parameter_specs)
        parameters = tuple((name, parsed_values[name]) for name in parameter_specs if name in parsed_values)
        field_values = {
            _SETTING_FIELDS[name].name: value
            for name, value in parsed_values.items()
            if name not in parameter_specs
        }
        return cls(**field_values, parameters=parameters)

    @property
    def is_every_visit(self) -> bool:
        return self.visits == "every"

    @property
    def exploration_setting_name(self) -> str:
        """The name of the setting that controls the amount of exploration."""
        return "temperature" if self.explore == "softmax" else "epsilon"

    @property
    def grid_shape(self) -> tuple[int, int]:
        x_count, xdot_count = self.bins.split("x")
        return int(x_count), int(xdot_count)


_SETTING_FIELDS = {
    setting_field.name.rstrip("_"): setting_field
    for setting_field in fields(Settings)
    if setting_field.metadata
}
SETTINGS: dict[str, SettingSpec] = {
    name: setting_field.metadata["spec"] for name, setting_field in _SETTING_FIELDS.items()
}


def normalize_setting_name(name: str, parameter_specs: Mapping[str, SettingSpec] = NO_PARAMETERS) -> str:
    """Return the setting name for the flag or keyword `name`, or raise BadInput.

    An exact match in `parameter_specs` takes precedence: a parameter that is named like a setting keeps its
    upper-case name.
    """
    if name.strip() in parameter_specs:
        return name.strip()
    normalized_name = name.strip().lower().replace("-", "_").strip("_")
    if normalized_name in SETTINGS or normalized_name in parameter_specs:
        return normalized_name
    if normalized_name in COMMON_WORLD_PARAMETER_NAMES:
        raise BadInput(f"this world has no {normalized_name.replace('_', ' ')} to set")
    raise make_unknown_name_error("setting", normalized_name, [*parameter_specs, *SETTINGS])


def validate_and_infer_exploration(
    values: Mapping[str, Any], parameter_specs: Mapping[str, SettingSpec] = NO_PARAMETERS
) -> dict[str, Any]:
    """Validate `values`, and infer `explore` if it is absent.

    `epsilon` without `temperature` selects ε-greedy, and `temperature` without `epsilon` selects softmax.
    """
    parsed_values = validate_settings(values, parameter_specs)
    has_epsilon = "epsilon" in parsed_values
    has_temperature = "temperature" in parsed_values
    if has_epsilon != has_temperature:
        parsed_values.setdefault("explore", "epsilon" if has_epsilon else "softmax")
    return parsed_values


def validate_settings(
    values: Mapping[str, Any], parameter_specs: Mapping[str, SettingSpec] = NO_PARAMETERS
) -> dict[str, Any]:
    """Parse `values`, which are text or Python values. Return them by normalized name, or raise BadInput."""
    parsed_values = {}
    for raw_name, raw_value in values.items():
        name = normalize_setting_name(raw_name, parameter_specs)
        spec = parameter_specs.get(name) or SETTINGS[name]
        try:
            parsed_values[name] = spec.parse(raw_value)
        except BadInput:
            raise
        except (ValueError, TypeError, OverflowError):
            flag_name = name.replace("_", "-")
            raise BadInput(f"{flag_name} must be {spec.parse}, not {str(raw_value)[:40]!r}") from None
    return parsed_values
