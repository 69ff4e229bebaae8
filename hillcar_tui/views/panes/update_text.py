"""Builds the text that explains a learner's step, with the rows of the table that its update involves."""

from collections.abc import Sequence

import numpy as np

from hillcar_tui.common.formatting import format_count, format_number
from hillcar_tui.core.equations import (
    MAX_DISPLAYED_SUMMANDS,
    Equation,
    LineRole,
    Premise,
    SumEquation,
    TableEntry,
    Term,
    TermRole,
    iterate_terms,
)
from hillcar_tui.core.learning.eligibility_traces import TraceUpdate
from hillcar_tui.core.learning.one_step import Update
from hillcar_tui.core.results import Step
from hillcar_tui.core.worlds.layouts import CarLayout
from hillcar_tui.core.worlds.world import World
from hillcar_tui.simulation.snapshot import RunSnapshot
from hillcar_tui.views.primitives.equation_layout import NEXT_VALUE_ROLES, READ_ROLE, UPDATED_ROLE
from hillcar_tui.views.primitives.text_layout import (
    TextBlock,
    abbreviate_state,
    describe_step,
    list_selection_variants,
)
from hillcar_tui.views.primitives.update_layout import DisplayedEntry, DisplayedRow, UpdateDiagram
from hillcar_tui.views.values.marks import READ_MARKER, UPDATED_MARKER

UNKNOWN_VALUE_TEXT = "…"
"""Replaces a value that the same tick changed afterwards, as Dyna-Q's planning steps do."""


def describe_last_step(snapshot: RunSnapshot, is_large_layout: bool) -> list[TextBlock]:
    """Return the explanation of `snapshot.explanation.step`, which must not be None."""
    step = snapshot.explanation.step
    assert step is not None
    remark = _create_remark(snapshot)
    next_value_term = next(
        (term for term in iterate_terms(step.lines) if term.role in NEXT_VALUE_ROLES), None
    )
    blocks: list[TextBlock] = []
    if isinstance(step.update, Update | TraceUpdate) and next_value_term is not None:
        if remark:
            blocks.append([(remark, "accent")])
        blocks.append(_create_diagram(snapshot, step, next_value_term))
        # The only premise of such an update names a′, which the diagram marks.
        blocks += [line for line in step.lines if isinstance(line, str) and not isinstance(line, Premise)]
    else:
        blocks += describe_step(step, is_large_layout, remark)
    if snapshot.progress.pending_update_count:
        pending_moves = format_count(snapshot.progress.pending_update_count, "move")
        blocks.append(f"Updates are waiting for {pending_moves}. Press space for the next.")
    return blocks


def _create_remark(snapshot: RunSnapshot) -> str | None:
    """Return a note on an unintended transition, an exceeded step limit, or a goal one step away."""
    episode = snapshot.trajectory
    if len(episode) == 0 or not snapshot.config.is_interactive:
        return None
    world = snapshot.world
    state = episode.states[-1]
    sentences = [world.describe_unexpected_transition(episode.states[-2], int(episode.actions[-1]), state)]
    step_limit = snapshot.settings.steps
    if len(episode) > step_limit:
        sentences.append(f"The return stopped counting at step {step_limit}.")
    layout = world.get_layout(state)
    if isinstance(layout, CarLayout) and episode.goal_step is None and _is_one_step_from_goal(world, layout):
        sentences.append(f"One more step reaches the goal, x = {format_number(layout.goal_x)}.")
    return " ".join(filter(None, sentences)) or None


def _is_one_step_from_goal(world: World, car: CarLayout) -> bool:
    """Return whether the next position reaches `car.goal_x` after every action."""
    if world.has_exact_cells:
        return False  # The equations give the position before it is rounded to the grid.
    next_positions = [
        float(line.result)
        for action in range(len(world.actions))
        for line in world.explain_transition(car.state, action, car.state)
        if isinstance(line, Equation) and line.role is LineRole.NEXT_POSITION
    ]
    return bool(next_positions) and min(next_positions) >= car.goal_x


def _create_diagram(snapshot: RunSnapshot, step: Step, next_value_term: Term) -> UpdateDiagram:
    updated_entry = snapshot.explanation.updated_entry
    assert updated_entry is not None
    episode = snapshot.trajectory
    row = DisplayedRow(
        symbol="s",
        state_name=abbreviate_state(step.state),
        coordinates=_format_coordinates(snapshot, state_index=-2),
        entries=_list_entries(snapshot, step, updated_entry.cell, [updated_entry], UPDATED_MARKER),
    )
    next_entries = []
    if step.next_state is not None:
        read_entries = snapshot.explanation.read_entries
        next_entries = _list_entries(snapshot, step, int(episode.cells[-1]), read_entries, READ_MARKER)
    next_row = DisplayedRow(
        symbol="s′",
        state_name=abbreviate_state(step.next_state or "terminal"),
        coordinates=_format_coordinates(snapshot, state_index=-1),
        entries=[_annotate_entry(entry, next_value_term, snapshot) for entry in next_entries],
    )
    return UpdateDiagram(
        selection_variants=list_selection_variants(step),
        row=row,
        next_row=next_row,
        reward_text=format_number(step.reward),
        equations=_list_equations(step, next_value_term),
    )


def _format_coordinates(snapshot: RunSnapshot, state_index: int) -> str | None:
    """Format a car's position and velocity at `state_index` of the trajectory. Other worlds have none."""
    if not snapshot.world.axes:
        return None
    x, xdot = snapshot.trajectory.states[state_index]
    return f"x {format_number(round(x, 2))} ẋ {format_number(round(xdot, 2))}"


def _list_entries(
    snapshot: RunSnapshot, step: Step, cell: int, marked_entries: Sequence[TableEntry], marker: str
) -> list[DisplayedEntry]:
    """Return the legal entries of `cell` before `step`, with `marker` on `marked_entries`."""
    explanation = snapshot.explanation
    tables = snapshot.tables
    if tables.q is None:
        values = {TableEntry(cell): tables.values[cell]}
    else:
        legal_actions = np.flatnonzero(snapshot.world.legal_mask[cell]).tolist()
        values = {TableEntry(cell, action): tables.q[cell, action] for action in legal_actions}
    known_values = {term.entry: term.value for term in iterate_terms(step.lines)}
    known_values[explanation.updated_entry] = step.update.old

    entries = []
    for entry, value in values.items():
        value_text = format_number(known_values.get(entry, value))
        if entry not in known_values and entry in explanation.other_updated_entries:
            value_text = UNKNOWN_VALUE_TEXT
        name = "V" if tables.q is None else snapshot.world.actions[entry.action]
        if name.lstrip("-").isdigit():
            name = f"a={name}"  # A bare number would read as a value.
        if entry in marked_entries:
            role = UPDATED_ROLE if marker == UPDATED_MARKER else READ_ROLE
            entries.append(DisplayedEntry(name, value_text, marker, role))
        else:
            entries.append(DisplayedEntry(name, value_text))
    if len(entries) <= MAX_DISPLAYED_SUMMANDS:
        return entries
    displayed_entries = [entry for entry in entries if entry.marker][:MAX_DISPLAYED_SUMMANDS]
    return [*displayed_entries, DisplayedEntry(f"{len(entries) - len(displayed_entries):,} more", "")]


def _annotate_entry(entry: DisplayedEntry, next_value_term: Term, snapshot: RunSnapshot) -> DisplayedEntry:
    """Label the one entry of Q(s′,·) that the update read, as the maximum or as the next action."""
    if entry.marker is None or next_value_term.entry is None or snapshot.tables.q is None:
        return entry
    return entry._replace(annotation="max" if next_value_term.role is TermRole.MAX_NEXT_VALUE else "a′")


def _list_equations(step: Step, next_value_term: Term) -> list[Equation | SumEquation]:
    """Return the equations of `step` in order of evaluation. The sample gets its own equation."""
    equations = [line for line in step.lines if not isinstance(line, str)]
    update = step.update
    if not isinstance(update, Update):
        return equations
    update_equation = next(equation for equation in equations if equation.role is LineRole.UPDATE)
    assert isinstance(update_equation, Equation)
    equations.remove(update_equation)
    sample_parts = (Term("r", update.reward), " + ", Term("γ", update.gamma), "·", next_value_term)
    update_parts = (
        Term("(1−α)", 1 - update.alpha),
        "·",
        Term(update_equation.name, update.old),
        " + ",
        Term("α", update.alpha),
        "·",
        Term("sample", update.sample),
    )
    return [
        *equations,
        Equation("sample", sample_parts, update.sample),
        update_equation._replace(parts=update_parts),
    ]
