"""Builds the `UpdateExplanation` of a learner's last tick."""

from typing import Any

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.action_selection import sum_row
from hillcar_tui.core.equations import ExplanationLine, TableEntry, TransitionPremise
from hillcar_tui.core.learning.agent import UNSET, AnyAgent, Transition
from hillcar_tui.core.learning.learner_definition import LearnerDefinition
from hillcar_tui.core.process import Problem
from hillcar_tui.core.results import ActionSource, Step, UpdateExplanation
from hillcar_tui.core.worlds.world import World

MAX_LISTED_ENTRIES = 2_000


def explain_last_tick(
    learner: LearnerDefinition, agent: AnyAgent, problem: Problem, change_ticks: Array
) -> UpdateExplanation:
    """Explain the last tick. `change_ticks[s, a]` is the tick at which that entry last changed."""
    state = agent.state
    has_updated = state.updated_step != UNSET
    if not state.has_moved and not has_updated:
        return UpdateExplanation()

    # A deferred update applies to an earlier transition than the displayed one.
    displayed_step = state.step - 1 if state.has_moved else state.updated_step
    displayed_transition = get_transition(agent, displayed_step)
    updated_transition = displayed_transition
    updated_entry = None
    if has_updated:
        updated_transition = get_transition(agent, state.updated_step)
        updated_entry = _create_entry(learner, updated_transition.state, updated_transition.action)

    update = None
    if has_updated or not learner.has_deferred_updates:
        update = learner.update_type(*state.last_update)  # type: ignore[arg-type]
    lines = learner.explain_update(update, agent, updated_transition, problem.world)
    if has_updated and learner.has_deferred_updates:
        lines.insert(0, _describe_updated_step(agent, updated_transition, problem.world))

    changed_pairs = np.argwhere(change_ticks == state.tick)[:MAX_LISTED_ENTRIES].tolist()
    changed_entries = (_create_entry(learner, cell, action) for cell, action in changed_pairs)
    return UpdateExplanation(
        lines=lines,
        updated_entry=updated_entry,
        other_updated_entries=[entry for entry in changed_entries if entry != updated_entry],
        step=_build_step(agent, problem, displayed_transition, update, lines),
    )


def get_transition(agent: AnyAgent, step_index: int) -> Transition:
    """Return the transition at `step_index` of the current episode."""
    trajectory_step = agent.trajectory[step_index]
    return Transition(
        step_index=step_index,
        state=trajectory_step.cell,
        action=trajectory_step.action,
        reward=trajectory_step.reward,
        next_state=agent.trajectory[step_index + 1].cell,
        terminal=agent.state.is_terminal and step_index + 1 == agent.state.step,
    )


def _create_entry(learner: LearnerDefinition, cell: int, action: int) -> TableEntry:
    if learner.has_q:
        return TableEntry(cell, action)
    return TableEntry(cell)


def _get_state_name(agent: AnyAgent, world: World, step_index: int) -> str:
    return world.get_state_name(np.array(agent.trajectory[step_index].state))


def _describe_updated_step(agent: AnyAgent, transition: Transition, world: World) -> TransitionPremise:
    step_number = transition.step_index + 1
    state_name = _get_state_name(agent, world, transition.step_index)
    action_name = world.actions[transition.action]
    return TransitionPremise(f"This update is for step {step_number}: s {state_name}, a {action_name}.")


def _build_step(
    agent: AnyAgent,
    problem: Problem,
    transition: Transition,
    update: tuple[Any, ...] | None,
    lines: list[ExplanationLine],
) -> Step:
    world = problem.world
    selection = agent.state.selection
    probabilities = {}
    if agent.state.has_moved:
        total_weight = sum_row(selection.action_weights)
        for action in np.flatnonzero(world.legal_mask[transition.state]).tolist():
            probabilities[world.actions[action]] = selection.action_weights[action] / total_weight

    next_state_name = None
    if not transition.terminal:
        next_state_name = _get_state_name(agent, world, transition.step_index + 1)
    action_source = _get_action_source(agent, problem)
    return Step(
        state=_get_state_name(agent, world, transition.step_index),
        action=world.actions[transition.action],
        reward=transition.reward,
        next_state=next_state_name,
        chooser=action_source,
        probabilities=probabilities,
        coin=selection.uniform_sample if action_source == "agent" else None,
        update=update,
        lines=lines,
    )


def _get_action_source(agent: AnyAgent, problem: Problem) -> ActionSource:
    if not agent.state.has_moved:
        return "earlier"
    if problem.recording is not None:
        return "recording"
    if agent.state.is_manual_action:
        return "hand"
    return "agent"
