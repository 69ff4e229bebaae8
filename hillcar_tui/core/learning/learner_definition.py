"""The declaration of a learning method: its update, its explanation, and its record types."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.types import Array
from hillcar_tui.core.episode import TrajectoryStep
from hillcar_tui.core.equations import ExplanationLine
from hillcar_tui.core.learning.agent import (
    Agent,
    AgentState,
    AnyAgent,
    ExplorationStrategy,
    QAgent,
    QCell,
    TableCell,
    Transition,
)
from hillcar_tui.core.learning.exploration import create_exploration_strategy
from hillcar_tui.core.learning.loop import AgentHook, LoopHooks, TrainingLoop
from hillcar_tui.core.process import Method, Problem
from hillcar_tui.core.settings import Settings
from hillcar_tui.core.value_tables import Tables
from hillcar_tui.core.worlds.world import World
from hillcar_tui.jit.primitives import copy_row
from hillcar_tui.jit.records import ActionRow, Record, Scratch, get_field_name

EXPLORATION_SETTINGS = ("explore", "temperature", "epsilon", "explore_decay")
LEARNING_SETTINGS = ("episodes", "gamma", "alpha", "alpha_decay", "initial")


class AgentArrays(NamedTuple):
    """One agent's records as NumPy arrays, for vectorized operations."""

    state: np.void
    table: Array
    memory: Array
    reference_state: Array
    """The state that supplies the remaining components, where a cell is only part of a state."""


class EmptyMemory(Record):
    """The memory type of a method that has no records of its own."""

    unused: Scratch[float]


def _skip_hook(agent: AnyAgent) -> None:
    """The no-op default of a hook."""


def _write_q_values(agent: QAgent, trajectory_step: TrajectoryStep, out: ActionRow) -> None:
    copy_row(agent.table[trajectory_step.cell].q, out)


def initialize_q(arrays: AgentArrays, problem: Problem) -> None:
    initial_q = np.where(problem.world.legal_mask, problem.settings.initial, -np.inf)
    arrays.table[get_field_name(QCell.q)] = initial_q


def build_q_tables(arrays: AgentArrays, problem: Problem) -> Tables:
    return Tables.from_q(arrays.table[get_field_name(QCell.q)].copy(), problem.world.legal_mask)


@dataclass(frozen=True, kw_only=True, eq=False)
class LearnerDefinition(Method):
    """The hooks and record types that a `LearnerRun` reads. The defaults are those of a Q-table."""

    setting_names: tuple[str, ...] = LEARNING_SETTINGS + EXPLORATION_SETTINGS

    apply_update: Callable[[Agent[Any, Any, Any], Transition], None]
    """Called after every transition. It calls the rule, stores the new value and records the update."""
    update_type: type[tuple[Any, ...]]
    """The NamedTuple that the rule returns."""
    explain_update: Callable[[Any, Agent[Any, Any, Any], Transition, World], list[ExplanationLine]]
    """Converts the rule's result to equations. With deferred updates, it gets None if none was applied."""
    diagnose_failure: Callable[[Any, Agent[Any, Any, Any], Transition], BadInput] | None = None
    """Returns the error of the last update, for a rule that can fail other than by diverging."""
    check_determinism: Callable[[], None] = lambda: None
    """Raises BadInput if a value that a user's rule reads has changed since the run started."""
    disabled_reason: str | None = None
    """The error message that prevents further training, if any."""
    needs_next_action: bool = False
    """Whether the agent selects its next action before the update, as SARSA requires."""
    on_episode_end: AgentHook = _skip_hook
    """Called once, after an episode's last transition."""
    apply_deferred_update: AgentHook | None = None
    """Updates step `first_pending_step` and advances it. After the last transition, each call is a tick."""

    write_action_values: Callable[[Agent[Any, Any, Any], TrajectoryStep, ActionRow], None] = _write_q_values
    """Writes the row that the exploration strategy converts to action weights, which is usually Q(s,·)."""
    create_exploration: Callable[[Settings], ExplorationStrategy] = create_exploration_strategy
    estimate_start_value: Callable[[Agent[Any, Any, Any]], float] | None = None
    """Returns V(start), which replaces the greedy return in the learning curve."""

    state_type: type[AgentState] = AgentState
    cell_type: type[TableCell] = QCell
    memory_type: type[Record] = EmptyMemory
    get_memory_size: Callable[[Problem], int] = lambda problem: 0
    get_planning_steps: Callable[[Settings], int] = lambda settings: 0
    """Returns the number of additional updates per transition. Each of them draws one uniform sample."""
    initialize_arrays: Callable[[AgentArrays, Problem], None] = initialize_q
    build_tables: Callable[[AgentArrays, Problem], Tables] = build_q_tables
    has_table_policy: bool = False
    """Whether a greedy episode follows the policy from `build_tables`, instead of `write_action_values`."""

    @property
    def has_deferred_updates(self) -> bool:
        return self.apply_deferred_update is not None

    @cached_property
    def loop(self) -> TrainingLoop:
        hooks = LoopHooks(
            apply_update=self.apply_update,
            write_action_values=self.write_action_values,
            needs_next_action=self.needs_next_action,
            on_episode_end=self.on_episode_end,
            has_deferred_updates=self.has_deferred_updates,
            apply_deferred_update=self.apply_deferred_update or _skip_hook,
            estimate_start_value=self.estimate_start_value,
        )
        return TrainingLoop(hooks)
