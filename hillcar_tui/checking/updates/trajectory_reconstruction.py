"""Reconstructs the transitions of a student's program by simulating its actions under each interpretation."""

import itertools
from array import array
from collections.abc import Callable, Iterator, Sequence
from statistics import mode
from typing import Any, NamedTuple, Protocol

import numpy as np

from hillcar_tui.checking.updates.rule_verification import AT_GOAL, LAST_STEP, LoggedTransition
from hillcar_tui.common.types import Array
from hillcar_tui.core.assignment.faulty_dynamics import StepFunction, build_faulty_step_functions
from hillcar_tui.core.assignment.interpretations import (
    DISCRETIZATIONS,
    VALID_INTERPRETATIONS,
    Interpretation,
    InterpretedPhysics,
)
from hillcar_tui.core.process import UNLIMITED
from hillcar_tui.core.settings import SETTINGS, Settings
from hillcar_tui.core.worlds.hill import HillCar
from hillcar_tui.jit.records import StateLike

CarState = tuple[float, float]
TransitionMatcher = Callable[[int, LoggedTransition], bool]
"""Returns whether a simulated transition is consistent with the observation at an update index."""

START_STATE_INDEX = 0
MAX_CHECKED_PERIODS = 20
SEARCHSORTED_INTERPRETATIONS = [
    Interpretation(discretization, "down", has_grid_reward=has_grid_reward)
    for discretization in DISCRETIZATIONS[2:4]
    for has_grid_reward in (False, True)
]
"""`searchsorted` differs from `digitize` only for a state exactly at a bound."""


class LogConvention(NamedTuple):
    """A mapping from the observations to transitions."""

    description: str | None = None
    is_forward_first: bool = False
    """Whether the submitted action 0 is forward."""
    has_next_states: bool = False
    """Whether each observed state is the one after its action."""


class Observations(Protocol):
    """The information that a log or a trace gives about the transitions. The sequences may grow."""

    @property
    def actions(self) -> Sequence[int]:
        """The action of each update, 0 or 1, in the student's numbering."""

    @property
    def episode_start_mask(self) -> Sequence[bool] | None:
        """Whether each update is the first of an episode, or None if episodes are not labelled."""

    def find_start_indices(self) -> Array:
        """Return the indices of the updates that are made from the same position as update 0."""

    def list_conventions(self) -> Sequence[LogConvention]:
        """Return the possible conventions, the most likely first."""

    def create_matcher(self, convention: LogConvention, states: Sequence[CarState]) -> TransitionMatcher:
        """Return the matcher for transitions whose state indices refer to `states`."""

    def describe_mismatch(self, update_index: int, expected_state: CarState) -> str:
        """Return a sentence on how the observation at `update_index` differs from `expected_state`."""


class TransitionCache:
    """Computes each transition of one interpretation once."""

    def __init__(self, interpretation: Interpretation, physics: InterpretedPhysics) -> None:
        self.interpretation = interpretation
        self._physics = physics
        self._state_buffer = [0.0, 0.0]
        physics.write_start_state(0.0, self._state_buffer)
        self.states: list[CarState] = [(self._state_buffer[0], self._state_buffer[1])]
        self.transitions: dict[int, LoggedTransition] = {}
        """Keyed by 4 · state_index + 2 · action + is_last_step, since an integer hashes fastest."""
        self.flat_fields = array("d")
        """The concatenated fields of `transitions`, for NumPy."""
        self._state_indices: dict[CarState, int] = {}
        self._cells_and_rewards = [
            (physics.get_cell(self._state_buffer), physics.compute_reward(self._state_buffer, 0))
        ]

    def get_transition(self, state_index: int, action: int, is_last_step: bool) -> LoggedTransition:
        key = 4 * state_index + 2 * action + is_last_step
        if key not in self.transitions:
            transition = self._compute_transition(state_index, action, is_last_step)
            self.transitions[key] = transition
            self.flat_fields.extend(transition)
        return self.transitions[key]

    def _compute_transition(self, state_index: int, action: int, is_last_step: bool) -> LoggedTransition:
        physics = self._physics
        buffer = self._state_buffer
        reward, _ = physics.apply_action(self.states[state_index], action, 0.0, buffer)  # type: ignore[arg-type]
        next_state = (buffer[0], buffer[1])
        next_cell = physics.get_cell(buffer)
        next_state_index = self._state_indices.setdefault(next_state, len(self.states))
        if next_state_index == len(self.states):
            state_reward = physics.compute_reward(buffer, action) if physics.is_snapped else reward
            self.states.append(next_state)
            self._cells_and_rewards.append((next_cell, state_reward))

        cell, previous_reward = self._cells_and_rewards[state_index]
        end_flags = LAST_STEP if is_last_step else 0
        if physics.is_goal(buffer, False):
            end_flags |= AT_GOAL
        is_episode_start = state_index == START_STATE_INDEX
        cache_index = len(self.transitions)
        # The arguments are positional because real dynamics reach this line at almost every update.
        return LoggedTransition(
            cell,
            action,
            reward,
            previous_reward,
            next_cell,
            is_episode_start,
            end_flags,
            state_index,
            next_state_index,
            cache_index,
        )


class ReconstructedTrajectory:
    """A `TransitionSource` that simulates the observed actions for as long as the observations match."""

    has_illegal_action_entries = False
    terminal_conventions = (0, AT_GOAL, LAST_STEP, AT_GOAL | LAST_STEP)

    def __init__(
        self,
        cache: TransitionCache,
        observations: Observations,
        convention: LogConvention,
        episode_length: int,
        fault: str | None = None,
    ) -> None:
        """An episode ends after `episode_length` steps, at an episode label, or optionally at the goal.

        `fault` describes the mistake in the physics of `cache`, if there is one.
        """
        self._cache = cache
        self._observations = observations
        self._convention = convention
        self.episode_length = episode_length
        self.fault = fault
        self.description = convention.description
        self.is_forward_first = convention.is_forward_first
        self.interpretation: Interpretation | None = cache.interpretation
        self.transitions: list[LoggedTransition] = []
        self.mismatch_message: str | None = None
        self._matches_observation = observations.create_matcher(convention, cache.states)
        self._episode_step = 0

    def extend_transitions(self, transition_count: int) -> int:
        """Simulate until there are `transition_count` transitions or one mismatches. Return their number."""
        transitions = self.transitions
        if self.mismatch_message is not None:
            return len(transitions)

        # The loop runs up to millions of times, so it reads local variables and inlines the cache lookup.
        cache = self._cache
        cached_transitions = cache.transitions
        matches_observation = self._matches_observation
        episode_length = self.episode_length
        actions = self._observations.actions
        start_mask = None if episode_length == UNLIMITED else self._observations.episode_start_mask
        state_index = transitions[-1].next_state_index if transitions else START_STATE_INDEX
        step = self._episode_step
        for index in range(len(transitions), transition_count):
            if step == episode_length or (start_mask and start_mask[index]):
                state_index = START_STATE_INDEX
                step = 0
            action = actions[index] ^ self.is_forward_first
            step += 1
            is_last_step = step == episode_length
            transition = cached_transitions.get(4 * state_index + 2 * action + is_last_step)
            if transition is None:
                transition = cache.get_transition(state_index, action, is_last_step)
            if not matches_observation(index, transition):
                restart = cache.get_transition(START_STATE_INDEX, action, is_last_step=False)
                if not (self._can_restart_at_goal() and matches_observation(index, restart)):
                    self._record_mismatch(index, transition)
                    break
                transition = restart
                step = 1
            transitions.append(transition)
            state_index = transition.next_state_index
        self._episode_step = step
        return len(transitions)

    def _can_restart_at_goal(self) -> bool:
        if not self.transitions or self.episode_length == UNLIMITED:
            return False
        return bool(self.transitions[-1].end_flags & AT_GOAL)

    def _record_mismatch(self, update_index: int, expected: LoggedTransition) -> None:
        state_index = expected.next_state_index if self._convention.has_next_states else expected.state_index
        expected_state = self._cache.states[state_index]
        self.mismatch_message = self._observations.describe_mismatch(update_index, expected_state)

    def to_arrays(self) -> tuple[Array, Iterator[Array]]:
        cached_rows = np.array(self._cache.flat_fields).reshape(-1, len(LoggedTransition._fields))
        cache_indices = np.fromiter(
            (transition.cache_index for transition in self.transitions), np.int64, len(self.transitions)
        )
        states = np.fromiter(itertools.chain.from_iterable(self._cache.states), float)
        return states.reshape(-1, 2), (column[cache_indices] for column in cached_rows.T)

    def clone_without_fault(self, car: HillCar) -> "ReconstructedTrajectory":
        interpretation = self._cache.interpretation
        cache = TransitionCache(interpretation, _create_python_physics(interpretation, car))
        return ReconstructedTrajectory(cache, self._observations, self._convention, self.episode_length)


class FaultyPhysics(NamedTuple):
    """Adapts a faulty step function to the interface of `HillPhysics`."""

    write_start_state: Callable[[float, StateLike], None]
    step_function: StepFunction

    def apply_action(self, state: StateLike, action: int, uniform_sample: float, out: StateLike) -> None:
        out[:] = self.step_function(np.array(state), 2 * action - 1).tolist()


def _create_python_physics(interpretation: Interpretation, car: HillCar) -> InterpretedPhysics:
    """Return the physics with tuples in place of its reward's arrays, since Python indexes a tuple faster."""
    physics = interpretation.create_physics(car)
    formula_fields = (tuple(np.asarray(field).tolist()) for field in physics.reward_formula)
    return physics._replace(reward_formula=type(physics.reward_formula)(*formula_fields))


def infer_episode_length(observations: Observations) -> int | None:
    """Return the length that the episode labels, or periodic returns to the start, imply. Otherwise None."""
    if observations.episode_start_mask is not None:
        boundaries = np.flatnonzero([*observations.episode_start_mask, True])
        has_several_episodes = len(boundaries) > 2
        return int(np.diff(boundaries).max()) if has_several_episodes else None

    start_indices = set(observations.find_start_indices().tolist())
    update_count = len(observations.actions)
    for period in sorted(start_indices - {0, 1}):
        multiples = range(period, min(update_count, MAX_CHECKED_PERIODS * period), period)
        if start_indices.issuperset(multiples):
            return period if 2 * period < update_count else None
    return None


def _list_episode_lengths(observations: Observations, settings: Settings) -> list[int]:
    """Return the possible episode lengths, the most likely first and UNLIMITED last."""
    lengths = [infer_episode_length(observations), settings.steps, settings.steps - 1]
    if observations.episode_start_mask is None:
        gaps = np.diff(observations.find_start_indices())
        if long_gaps := gaps[gaps > settings.steps].tolist():
            lengths.append(mode(long_gaps))
    lengths.append(UNLIMITED)
    return [length for length in dict.fromkeys(lengths) if length]


def list_valid_trajectories(
    observations: Observations, car: HillCar, settings: Settings
) -> list[ReconstructedTrajectory]:
    """Return the hypotheses with correct physics: the most likely first, and those without restarts last."""
    interpretations = sorted(
        VALID_INTERPRETATIONS + SEARCHSORTED_INTERPRETATIONS,
        key=lambda interpretation: interpretation.is_snapped != car.has_exact_cells,
    )
    caches = [
        TransitionCache(interpretation, _create_python_physics(interpretation, car))
        for interpretation in interpretations
    ]
    episode_lengths = _list_episode_lengths(observations, settings)
    conventions = observations.list_conventions()
    return [
        ReconstructedTrajectory(cache, observations, convention, episode_length)
        for episode_length, cache, convention in itertools.product(episode_lengths, caches, conventions)
    ]


def _build_faulty_physics(car: HillCar, settings: Settings) -> dict[str, Any]:
    """Return the unsnapped physics for each known mistake, keyed by the mistake's description."""
    correct_physics = car.base_physics._replace(is_snapped=False)
    physics_by_fault: dict[str, Any] = {
        fault: FaultyPhysics(correct_physics.write_start_state, step_function)
        for fault, step_function in build_faulty_step_functions(car, settings).items()
        if fault
    }
    for dt in set(SETTINGS["dt"].step_values) - {settings.dt}:
        fault = f"the time step is Δt = {dt:g}, not {settings.dt:g}; give --dt {dt:g} if you meant that"
        physics_by_fault[fault] = correct_physics._replace(dt=dt)
    return physics_by_fault


def iterate_faulty_trajectories(
    observations: Observations, car: HillCar, settings: Settings
) -> Iterator[ReconstructedTrajectory]:
    """Yield the hypotheses for each known mistake in the car's equations."""
    episode_lengths = [settings.steps]
    inferred_length = infer_episode_length(observations)
    if inferred_length is not None and inferred_length != settings.steps:
        episode_lengths.append(inferred_length)
    conventions = observations.list_conventions()
    physics_by_fault = _build_faulty_physics(car, settings)
    for interpretation in VALID_INTERPRETATIONS:
        physics = _create_python_physics(interpretation, car)
        for fault, faulty_physics in physics_by_fault.items():
            cache = TransitionCache(interpretation, physics._replace(base_physics=faulty_physics))
            for convention, episode_length in itertools.product(conventions, episode_lengths):
                yield ReconstructedTrajectory(cache, observations, convention, episode_length, fault)
