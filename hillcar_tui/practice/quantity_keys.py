"""Identifies the quantities that a lesson asks for, so that one can be recognised in another's solution."""

import math
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.action_selection import NO_ACTION
from hillcar_tui.core.equations import ExplanationLine, TableEntry, iterate_terms
from hillcar_tui.core.features import compute_feature_table
from hillcar_tui.core.value_tables import Tables
from hillcar_tui.core.worlds.world import World
from hillcar_tui.simulation.simulation import Simulation


class QuantityKind(Enum):
    STATE_VALUE = auto()
    ACTION_VALUE = auto()
    BEST_ACTION = auto()
    """The key's `action` is the answer, and its `value` is the Q-value of that action."""
    TRANSITION_PROBABILITY = auto()
    REWARD = auto()
    FEATURE = auto()
    WEIGHT = auto()
    UPDATE_TERM = auto()
    ACTION_PROBABILITY = auto()
    POSITION = auto()
    VELOCITY = auto()
    CAR_CELL = auto()
    RETURN = auto()
    GOAL_STEP = auto()


MODEL_KINDS = (QuantityKind.TRANSITION_PROBABILITY, QuantityKind.REWARD)


class QuantityKey(NamedTuple):
    """A quantity and its value. A field that is None matches any value of that field.

    The value is a proxy for the run's settings and tick: an entry that has the same value in two runs is one
    quantity, because showing it in either run shows the answer for both.
    """

    kind: QuantityKind
    value: float | str | None
    cell: int | None = None
    action: int | None = None
    qualifier: int | str | None = None
    """The plan id ("2" for V_2, "*" or "π"), the next cell, the feature index or an update term's name."""

    def matches_key(self, other: "QuantityKey") -> bool:
        if self.kind is not other.kind:
            return False
        field_pairs = zip(self[1:], other[1:], strict=True)
        return all(left is None or right is None or is_same_value(left, right) for left, right in field_pairs)


def is_same_value(left: object, right: object) -> bool:
    if isinstance(left, float) and isinstance(right, float):
        return math.isclose(left, right, rel_tol=1e-7)  # A converged V* differs slightly from its own backup.
    return left == right


def make_entry_key(entry: TableEntry, value: float, plan_id: str | None = None) -> QuantityKey:
    if entry.action == NO_ACTION:
        return QuantityKey(QuantityKind.STATE_VALUE, float(value), entry.cell, qualifier=plan_id)
    return QuantityKey(QuantityKind.ACTION_VALUE, float(value), entry.cell, entry.action, plan_id)


def iterate_read_keys(lines: Iterable[ExplanationLine], plan_id: str | None = None) -> Iterator[QuantityKey]:
    """Yield a key for each table entry that a term of `lines` reads."""
    for term in iterate_terms(lines):
        if term.entry is not None:
            yield make_entry_key(term.entry, term.value, plan_id)


def iterate_cell_keys(tables: Tables, cell: int) -> Iterator[QuantityKey]:
    """Yield the keys of V(cell) and of the row Q(cell,·)."""
    yield make_entry_key(TableEntry(cell), tables.values[cell])
    if tables.q is not None:
        for action, value in enumerate(tables.q[cell].tolist()):
            yield make_entry_key(TableEntry(cell, action), value)


def iterate_model_keys(world: World, cell: int) -> Iterator[QuantityKey]:
    """Yield the keys of T and R for each outcome of each action in `cell`."""
    model = world.model
    next_cells = get_next_cells(world)
    for action in np.flatnonzero(world.legal_mask[cell]).tolist():
        for index in model.get_outcome_range(cell, action):
            for kind, values in zip(MODEL_KINDS, (model.probabilities, model.rewards), strict=True):
                yield QuantityKey(kind, float(values[index]), cell, action, int(next_cells[index]))


def get_next_cells(world: World) -> Array:
    """Return the next cell of each outcome in the model, including outcomes that end the episode."""
    return getattr(world.physics, "next_states", world.model.next_states)


def iterate_feature_keys(world: World, weights: Array, state: Array) -> Iterator[QuantityKey]:
    """Yield the keys of each action's Q-value, features and feature weights in `state`."""
    features = compute_feature_table(world, weights, state)
    cell = int(world.physics.get_cell(state))
    for row, action in enumerate(features.actions):
        yield make_entry_key(TableEntry(cell, action), features.q[row])
        weight_indices = features.weight_indices[row].tolist()
        feature_values = features.feature_values[row].tolist()
        for index, feature_value in zip(weight_indices, feature_values, strict=True):
            yield QuantityKey(QuantityKind.FEATURE, float(feature_value), cell, action, index)
            yield QuantityKey(QuantityKind.WEIGHT, float(weights[index]), qualifier=index)


def iterate_update_input_keys(run: Simulation) -> Iterator[QuantityKey]:
    """Yield the keys of the values that the last tick of `run` may have read."""
    explanation = run.process.explain_last_update()
    yield from iterate_read_keys(explanation.lines)
    previous_run = run.copy()
    previous_run.undo()
    tables = previous_run.tables
    if tables.weights is not None:
        for state in run.path.states[-2:]:
            yield from iterate_feature_keys(run.world, tables.weights, state)
        return
    entries = explanation.read_entries
    if explanation.updated_entry is not None:
        entries.append(explanation.updated_entry)
    for cell in {entry.cell for entry in entries}:
        yield from iterate_cell_keys(tables, cell)
    if explanation.updated_entry is not None and run.config.method.needs_model:
        yield from iterate_model_keys(run.world, explanation.updated_entry.cell)


def iterate_update_output_keys(run: Simulation) -> Iterator[QuantityKey]:
    """Yield the keys of the values that the last tick of `run` may have written."""
    tables = run.tables
    explanation = run.process.explain_last_update()
    if tables.weights is not None:
        keys = iterate_feature_keys(run.world, tables.weights, run.path.last_decision_state)
        yield from (key for key in keys if key.kind is QuantityKind.WEIGHT)
    elif explanation.updated_entry is not None:
        yield from iterate_cell_keys(tables, explanation.updated_entry.cell)


def iterate_car_keys(world: World, state: Array) -> Iterator[QuantityKey]:
    """Yield the keys of the car's position, velocity and cell in `state`, in that order."""
    yield QuantityKey(QuantityKind.POSITION, float(state[0]))
    yield QuantityKey(QuantityKind.VELOCITY, float(state[1]))
    yield QuantityKey(QuantityKind.CAR_CELL, world.get_state_name(state))
