"""The records that make up a learning agent, and the kernels that every method uses to access them."""

from collections.abc import Sequence
from typing import Annotated, Any, Generic, Literal, NamedTuple, Protocol, TypeVar

from hillcar_tui.common.stored_keys import Key
from hillcar_tui.core.action_selection import argmax
from hillcar_tui.core.episode import Physics, TrajectoryStep
from hillcar_tui.jit.primitives import copy_row
from hillcar_tui.jit.records import ActionCounts, ActionRow, Record, Scratch, StateLike, UnsignedIndex

UNSET = -1
"""The value of an integer field that is absent. A record cannot hold None."""
DIVERGENCE_THRESHOLD = 1e30
"""No stable run reaches this magnitude, and no computation overflows below it."""


class ActionSelection(Record):
    """The inputs and the result of one action selection."""

    action_values: Annotated[ActionRow, Key("values")]
    action_weights: Annotated[ActionRow, Key("odds")]
    uniform_sample: Annotated[float, Key("coin")]
    action: Annotated[int, Key("action")]


class AgentState(Record):
    """The agent's counters and flags. A method that needs more fields declares a subclass."""

    tick: Annotated[int, Key("tick")]
    episode_count: Annotated[int, Key("episodes")]
    """The number of finished episodes."""
    step: Annotated[UnsignedIndex, Key("step")]
    episode_return: Annotated[float, Key("total")]
    """The sum of the current episode's rewards so far."""
    is_terminal: Annotated[bool, Key("terminal")]
    has_deferred_updates: Annotated[bool, Key("ending")]
    """Whether the episode has no more transitions, but still has pending updates."""
    is_episode_finished: Annotated[bool, Key("over")]
    first_pending_step: Annotated[int, Key("since")]
    """The earliest step of the current episode that an update can still change."""
    selection: Annotated[ActionSelection, Key("choice")]
    is_manual_action: Annotated[bool, Key("by_hand")]
    next_selection: Annotated[ActionSelection, Key("next")]
    has_next_action: Annotated[bool, Key("committed")]
    """Whether `next_selection` holds the next action, as SARSA requires."""
    has_moved: Annotated[bool, Key("moved")]
    """Whether the last tick made a transition."""
    updated_step: Annotated[int, Key("updated")]
    """The step whose table entry the last tick updated, or UNSET."""
    last_update: Annotated[list[float], "update_fields", Key("working")]
    """The fields that the rule returned for that update."""
    alpha_decay_factor: Annotated[float, Key("alpha_fade")]
    """The cumulative decay of α."""
    exploration_decay_factor: Annotated[float, Key("explore_fade")]
    """The cumulative decay of τ or ε."""
    committed_draw_count: Annotated[int, Key("coins")]
    """The offset of `Agent.uniform_samples` in the seed's random stream."""
    draw_count: Scratch[UnsignedIndex]
    """The number of samples that have been drawn from `Agent.uniform_samples`."""
    recording_index: Annotated[int, Key("played")]
    """The number of transitions that have been read from a recording."""
    is_truncated: Annotated[bool, Key("cut")]
    """Whether the recorded episode ends at this step."""
    memory_count: Annotated[int, Key("remembered")]
    """The number of records of `Agent.memory` that are in use."""
    last_policy_change_episode: Annotated[int, Key("policy_changed")]
    """The last episode in which the greedy action of any cell changed."""
    first_goal_episode: Annotated[int, Key("first_goal")]
    """The first episode that reached the goal: 0 if none has, and UNSET if that is unknown."""
    curve_point_count: Annotated[int, Key("points")]
    """The number of completed points of the learning curve."""
    episodes_per_point: Annotated[int, Key("per_point")]
    has_diverged: Annotated[bool, Key("diverged")]
    is_active: Scratch[bool]
    scratch_row: Scratch[ActionRow]
    zero_row: Scratch[ActionRow]
    """The Q-values of a terminal state."""


class TableCell(Record):
    visit_counts: Annotated[ActionCounts, Key("visits")]
    change_ticks: Annotated[ActionCounts, Key("changed")]
    """For each action, the tick at which an update of that action last changed the cell."""


class QCell(TableCell):
    q: Annotated[ActionRow, Key("q")]


class VCell(TableCell):
    v: Annotated[float, Key("v")]


class CurvePoint(Record):
    """One point of the learning curve."""

    return_sum: Annotated[float, Key("total")]
    """The sum of the episode returns since the previous point."""
    score: Annotated[float, Key("score")]
    """The greedy return at this point, or a policy evaluator's estimate of V(start)."""


class EpisodeTotals(Record):
    """The sums of the returns and of the step counts over one interval of a parameter sweep's episodes."""

    return_sum: float
    step_count: int
    last_episode: int
    """The last episode that the sums include."""


class ExplorationStrategy(Protocol):
    def compute_action_weights(self, q: ActionRow, decay_factor: float, action_weights: ActionRow) -> None:
        """Write the unnormalized probability of each action to `action_weights`."""


class ExperienceSource(Protocol):
    """A source of transitions."""

    def write_initial_state(self, agent: "AnyAgent", out: StateLike) -> None: ...

    def get_forced_action(self, agent: "AnyAgent") -> int:
        """Return the action that the current step must take, or UNSET if the agent selects it."""

    def get_next_action(self, agent: "AnyAgent", selected_action: int) -> int: ...

    def take_step(
        self, agent: "AnyAgent", current_step: TrajectoryStep, out: StateLike
    ) -> tuple[float, bool]:
        """Write the next state to `out`. Return the reward, and whether that state is terminal."""


class LearningRate(NamedTuple):
    """α: a constant, or 1/n, which makes a table entry the mean of its samples."""

    value: float
    is_sample_average: bool

    def compute_alpha(self, update_count: int, decay_factor: float) -> float:
        """Return α for an entry's update number `update_count`, scaled by `decay_factor`."""
        return decay_factor / update_count if self.is_sample_average else self.value * decay_factor


def create_learning_rate(alpha: float | str) -> LearningRate:
    """Convert the `alpha` setting, whose only string value is "1/n"."""
    if isinstance(alpha, str):
        return LearningRate(value=1.0, is_sample_average=True)
    return LearningRate(value=float(alpha), is_sample_average=False)


class LoopConfig(NamedTuple):
    """The parameters that are constant during one call of the training loop."""

    physics: Physics
    exploration: ExplorationStrategy
    experience: ExperienceSource
    gamma: float
    alpha: LearningRate
    alpha_decay: float
    explore_decay: float
    horizon: int
    manual_action: int
    """The action that the user selected, or UNSET."""
    target_episode: int
    """The episode count at which the loop stops."""
    should_track_changes: Literal[True] | None = True
    """Whether to maintain the display-only fields. A batch passes None, so the inliner removes that code."""


StateT = TypeVar("StateT", bound=AgentState, covariant=True)
CellT = TypeVar("CellT", bound=TableCell, covariant=True)
MemoryT = TypeVar("MemoryT", bound=Record, covariant=True)


class Agent(NamedTuple, Generic[StateT, CellT, MemoryT]):
    config: LoopConfig
    state: StateT
    table: Sequence[CellT]
    trajectory: Sequence[TrajectoryStep]
    """The steps of the current episode."""
    memory: Sequence[MemoryT]
    """The method-specific records, such as weights or stored transitions."""
    uniform_samples: Sequence[float]
    """A buffer with the next samples of the seed's random stream."""
    curve: Sequence[CurvePoint]
    greedy_samples: Sequence[Sequence[float]]
    greedy_trajectory: Sequence[TrajectoryStep]
    """The output buffer of a greedy episode."""


AnyAgent = Agent[AgentState, TableCell, Record]
QAgent = Agent[AgentState, QCell, Record]


class Transition(NamedTuple):
    """The transition at step `step_index` of the episode."""

    step_index: int
    state: int
    action: int
    reward: float
    next_state: int
    terminal: bool


def draw_uniform(agent: AnyAgent) -> float:
    """Consume and return the next sample of the random stream, which is uniform in [0, 1)."""
    sample_index = agent.state.draw_count
    agent.state.draw_count = sample_index + 1
    return agent.uniform_samples[sample_index]


def get_learning_rate(agent: AnyAgent, update_count: int) -> float:
    """Return α for an entry's update number `update_count`."""
    return agent.config.alpha.compute_alpha(update_count, agent.state.alpha_decay_factor)


def get_next_q_row(agent: QAgent, transition: Transition) -> ActionRow:
    """Return Q(s′,·), which is all zeros if s′ is terminal."""
    return agent.state.zero_row if transition.terminal else agent.table[transition.next_state].q


def store_q(agent: QAgent, state: int, action: int, value: float) -> None:
    """Set Q(state, action) to `value`. Record the tick of the change, and any change of the greedy action."""
    cell = agent.table[state]
    if agent.config.should_track_changes and value != cell.q[action]:
        previous_greedy_action = argmax(cell.q)
        cell.q[action] = value
        cell.change_ticks[action] = agent.state.tick
        # An unconditional store can compile without a branch, and this runs once per training step.
        agent.state.last_policy_change_episode = (
            agent.state.last_policy_change_episode
            if argmax(cell.q) == previous_greedy_action
            else agent.state.episode_count + 1
        )
    else:
        cell.q[action] = value


def store_v(agent: Agent[AgentState, VCell, Record], state: int, action: int, value: float) -> None:
    """Set V(state) to `value`, and record the tick of the change under `action`."""
    cell = agent.table[state]
    if agent.config.should_track_changes and value != cell.v:
        cell.change_ticks[action] = agent.state.tick
    cell.v = value


def record_update(agent: AnyAgent, step_index: int, update: tuple[Any, ...]) -> None:
    """Store the rule's result for step `step_index`, for display. Every field of `update` is a float."""
    agent.state.updated_step = step_index
    copy_row(update, agent.state.last_update)
