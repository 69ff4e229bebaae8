"""The results of a `MethodRun`: the explanation of its last tick, its progress, and each seed's result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.equations import ExplanationLine, SumEquation, TableEntry, Term, iterate_terms

ActionSource = Literal["hand", "agent", "recording", "earlier"]
"""The source of a step's action. "earlier" means that the tick only updated an earlier transition."""


class LoggedValue(NamedTuple):
    """The new value that a student's program wrote, and whether it matches the expected value."""

    source_line: str
    """The line of code that wrote the value, if the program is a script."""
    new_value: float
    is_match: bool


@dataclass(frozen=True)
class Step:
    """One transition and its update."""

    state: str
    action: str
    reward: float
    next_state: str | None
    """The name of the next state, or None if the transition terminated the episode."""
    chooser: ActionSource
    probabilities: dict[str, float]
    """The agent's probability of each legal action, before the transition."""
    coin: float | None
    """The uniform sample that selected the action, or None if the agent did not sample it."""
    update: Any
    """The NamedTuple that the update rule returned, or None if nothing was updated."""
    lines: Sequence[ExplanationLine]
    logged_value: LoggedValue | None = None


@dataclass(frozen=True)
class UpdateExplanation:
    """The equations of the last tick, and the table entries that it changed."""

    lines: Sequence[ExplanationLine] = ()
    updated_entry: TableEntry | None = None
    """The entry whose update `lines` explain."""
    other_updated_entries: Sequence[TableEntry] = ()
    step: Step | None = None

    @property
    def read_entries(self) -> list[TableEntry]:
        """The entries that the equations read, in order and without duplicates."""
        entries = (term.entry for term in iterate_terms(self.lines) if term.entry is not None)
        return list(dict.fromkeys(entries))

    @property
    def dominant_entry(self) -> TableEntry | None:
        """The entry with the largest contribution to the new value, or None if no entry was read."""
        for line in self.lines:
            entries = [term.entry for term in iterate_terms([line]) if term.entry is not None]
            if not entries:
                continue
            if isinstance(line, SumEquation):
                return _find_dominant_entry(line)
            return entries[0]
        return None


def _find_dominant_entry(sum_equation: SumEquation) -> TableEntry:
    """Return the entry that maximizes |weight · value|. The first part of each summand is its weight."""
    candidates = []
    for summand in sum_equation.summands:
        weight, *factors = summand.parts
        for factor in factors:
            if isinstance(weight, Term) and isinstance(factor, Term) and factor.entry is not None:
                contribution = abs(weight.value * factor.value)
                candidates.append((contribution, weight.value, factor.entry))
    _, _, entry = max(candidates)
    return entry


class Curve(NamedTuple):
    """A quantity `y` as a function of the episode number `x`, or of a planner's sweep number."""

    x: Array
    y: Array


EMPTY_CURVE = Curve(np.zeros(0, int), np.zeros(0))


class MetricCurve(NamedTuple):
    """One run's curve for one of the METRICS."""

    metric_name: str
    curve: Curve = EMPTY_CURVE
    unsupported_reason: str = ""
    """Why the curve is unavailable, or "" if it is available."""


class BellmanSweep(NamedTuple):
    """A planner's pass over all states, which reads V_k and writes V_{k+1}."""

    k: int
    previous_values: Array
    updated_cell_count: int


@dataclass(frozen=True)
class RunProgress:
    curves: Mapping[str, Curve]
    status: str = ""
    """The display text for a planner's position, such as "sweep 3"."""
    stop_reason: str = ""
    """The display text for the stopping criterion that ended the run, if one did."""
    has_converged: bool = False
    is_episode_over: bool = False
    pending_update_count: int = 0
    """The number of transitions of the current episode whose updates are pending."""
    decayed_settings: Mapping[str, float] = field(default_factory=dict)
    """The current values of the settings that decay, such as α and ε."""
    last_policy_change_episode: int = 0
    """The last episode in which the greedy action of any cell changed."""
    first_goal_episode: int | None = None
    """The first episode that reached the goal: 0 if none has, and None if that is unknown."""
    previous_policy: Array | None = None
    """Each cell's action before the last policy improvement, if the method has that step."""
    bellman_sweep: BellmanSweep | None = None

    @property
    def has_curve(self) -> bool:
        """Whether any curve has at least two points, so that it can be drawn as a line."""
        return any(len(curve.x) > 1 for curve in self.curves.values())


class SeedResult(NamedTuple):
    """The result of one seed of a parameter sweep."""

    greedy_return: float
    goal_step: int | None
    exploring_return: float | None = None
    """The mean return of all training episodes."""
    has_diverged: bool = False
    curves: Mapping[str, Curve] = {}
    """A learner's curves by metric name. The key "greedy" holds the greedy return, or V(start)."""
    expected_return: float | None = None
    """The expectation of `greedy_return`, or None if the greedy episode is deterministic."""
    goal_probability: float | None = None
    """The exact probability that a stochastic greedy episode reaches the goal, or None if it is unknown."""
