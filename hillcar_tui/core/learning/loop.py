"""The training loop. A key press interprets it for one tick, and training compiles it for millions."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from hillcar_tui.core.action_selection import argmax, sample_action
from hillcar_tui.core.episode import TrajectoryStep, run_rollout
from hillcar_tui.core.learning.agent import (
    UNSET,
    ActionSelection,
    Agent,
    AgentState,
    AnyAgent,
    CurvePoint,
    EpisodeTotals,
    LoopConfig,
    TableCell,
    Transition,
    draw_uniform,
)
from hillcar_tui.jit.primitives import assume_unsigned, copy_row
from hillcar_tui.jit.records import ActionRow, Record

MAX_TICKS_PER_BLOCK = 64
"""A batch checks its agents' sample buffers and trajectory capacity after at most this many ticks."""
AGENT_GROUP_SIZE = 8
"""The number of agents whose ticks are interleaved. Many more tables would not fit in the CPU cache."""
MIN_DECAY_FACTOR = 1e-12
"""The lower bound of a decay factor, which keeps τ positive."""

AgentHook = Callable[[Agent[Any, Any, Any]], None]


class LoopHooks(NamedTuple):
    """The method-specific kernels and flags of the loop. `LearnerDefinition` documents them."""

    apply_update: Callable[[Agent[Any, Any, Any], Transition], None]
    write_action_values: Callable[[Agent[Any, Any, Any], TrajectoryStep, ActionRow], None]
    needs_next_action: bool
    on_episode_end: AgentHook
    has_deferred_updates: bool
    apply_deferred_update: AgentHook
    estimate_start_value: Callable[[Agent[Any, Any, Any]], float] | None


class AgentBatch(NamedTuple):
    """The fields of several `Agent`s, indexed by agent. They share `config` and `greedy_trajectory`."""

    config: LoopConfig
    states: Sequence[AgentState]
    tables: Sequence[Sequence[TableCell]]
    trajectories: Sequence[Sequence[TrajectoryStep]]
    memories: Sequence[Sequence[Record]]
    uniform_samples: Sequence[Sequence[float]]
    curves: Sequence[Sequence[CurvePoint]]
    greedy_samples: Sequence[Sequence[Sequence[float]]]
    greedy_trajectory: Sequence[TrajectoryStep]

    def get_agent(self, seed_index: int) -> AnyAgent:
        return Agent(
            config=self.config,
            state=self.states[seed_index],
            table=self.tables[seed_index],
            trajectory=self.trajectories[seed_index],
            memory=self.memories[seed_index],
            uniform_samples=self.uniform_samples[seed_index],
            curve=self.curves[seed_index],
            greedy_samples=self.greedy_samples[seed_index],
            greedy_trajectory=self.greedy_trajectory,
        )


def _run_group_phase(run_phase: AgentHook, agents: AgentBatch, group_start: int, group_end: int) -> None:
    """Run one phase of a tick for each active agent in range(group_start, group_end)."""
    for index in range(group_start, group_end):
        seed_index = assume_unsigned(index)
        if agents.states[seed_index].is_active:
            run_phase(agents.get_agent(seed_index))


def _count_available_ticks(agents: AgentBatch, group_start: int, group_end: int, max_tick_draws: int) -> int:
    """Return how many ticks the group's sample buffers and trajectories allow, or 0 if no agent is active."""
    tick_count = MAX_TICKS_PER_BLOCK
    is_any_active = False
    for seed_index in range(group_start, group_end):
        state = agents.states[seed_index]
        capacity = len(agents.trajectories[seed_index])
        state.is_active = state.episode_count < agents.config.target_episode and not state.has_diverged
        if state.is_active:
            is_any_active = True
            unused_sample_count = len(agents.uniform_samples[seed_index]) - int(state.draw_count)
            tick_count = min(tick_count, unused_sample_count // max_tick_draws)
            if capacity <= agents.config.horizon:
                tick_count = min(tick_count, capacity - 1 - int(state.step))
    return tick_count if is_any_active else 0


def _add_episode_to_totals(state: AgentState, totals: EpisodeTotals) -> None:
    """Add the finished episode to `totals`, unless they already include it."""
    if totals.last_episode != state.episode_count:
        totals.last_episode = state.episode_count
        totals.return_sum += state.episode_return
        totals.step_count += int(state.step)


def start_episode(agent: AnyAgent) -> None:
    state = agent.state
    first_step = agent.trajectory[0]
    state.step = 0
    state.first_pending_step = 0
    state.episode_return = 0.0
    state.updated_step = UNSET
    state.is_episode_finished = False
    state.is_terminal = False
    state.has_next_action = False
    state.has_moved = False
    agent.config.experience.write_initial_state(agent, first_step.state)
    first_step.cell = agent.config.physics.get_cell(first_step.state)


def _has_reached_goal(agent: AnyAgent) -> bool:
    state = agent.state
    has_reached_goal = False
    for step in range(1, state.step + 1):
        is_terminal = state.is_terminal and step == state.step
        has_reached_goal |= agent.config.physics.is_goal(agent.trajectory[step].state, is_terminal)
    return has_reached_goal


def _add_curve_point(state: AgentState, curve: Sequence[CurvePoint], score: float) -> None:
    """Complete the current point. When `curve` is full, merge adjacent points, so that any run fits in it."""
    curve[state.curve_point_count].score = score
    state.curve_point_count += 1
    if state.curve_point_count == len(curve):
        state.curve_point_count //= 2
        state.episodes_per_point *= 2
        for index in range(state.curve_point_count):
            curve[index].return_sum = curve[2 * index].return_sum + curve[2 * index + 1].return_sum
            curve[index].score = curve[2 * index + 1].score
        for index in range(state.curve_point_count, len(curve)):
            curve[index].return_sum = 0.0


def _apply_decay(agent: AnyAgent) -> None:
    config = agent.config
    state = agent.state
    state.alpha_decay_factor = max(state.alpha_decay_factor * config.alpha_decay, MIN_DECAY_FACTOR)
    state.exploration_decay_factor = max(
        state.exploration_decay_factor * config.explore_decay, MIN_DECAY_FACTOR
    )


class TrainingLoop:
    """The loop's kernels for one method. A tick has three phases: selection, transition and update.

    The kernels are closures, so the hooks are constants to the inliner, which removes the unused branches.
    """

    def __init__(self, hooks: LoopHooks) -> None:
        apply_update = hooks.apply_update
        write_action_values = hooks.write_action_values
        needs_next_action = hooks.needs_next_action
        on_episode_end = hooks.on_episode_end
        can_defer_updates = hooks.has_deferred_updates
        apply_deferred_update = hooks.apply_deferred_update

        def advance_agent(agent: AnyAgent, max_ticks: int, max_tick_draws: int) -> int:
            """Run up to `max_ticks` ticks while `max_tick_draws` samples remain. Return the tick count."""
            state = agent.state
            draw_limit = len(agent.uniform_samples) - max_tick_draws
            tick_count = 0
            state.is_active = state.episode_count < agent.config.target_episode and not state.has_diverged
            while tick_count < max_ticks and state.is_active and state.draw_count <= draw_limit:
                run_selection_phase(agent)
                run_transition_phase(agent)
                run_update_phase(agent)
                tick_count += 1
            return tick_count

        def advance_batch(
            agents: AgentBatch,
            max_ticks: int,
            max_tick_draws: int,
            episode_totals: Sequence[Sequence[EpisodeTotals]],
            episodes_per_interval: int,
        ) -> int:
            """Run up to `max_ticks` ticks for each agent, and return the largest tick count of any group.

            Each phase iterates over a whole group of agents, so that the CPU can overlap their latencies.
            """
            largest_tick_count = 0
            for group_start in range(0, len(agents.states), AGENT_GROUP_SIZE):
                group_end = min(group_start + AGENT_GROUP_SIZE, len(agents.states))
                tick_count = 0
                while tick_count < max_ticks:
                    available_ticks = _count_available_ticks(agents, group_start, group_end, max_tick_draws)
                    block_size = min(max_ticks - tick_count, available_ticks)
                    if not block_size:
                        break
                    for _ in range(block_size):
                        _run_group_phase(run_selection_phase, agents, group_start, group_end)
                        _run_group_phase(run_transition_phase, agents, group_start, group_end)
                        _run_group_phase(run_update_phase, agents, group_start, group_end)
                        is_any_active = False
                        for seed_index in range(group_start, group_end):
                            state = agents.states[assume_unsigned(seed_index)]
                            is_any_active |= state.is_active
                            if state.is_episode_finished:
                                interval = (state.episode_count - 1) // episodes_per_interval
                                _add_episode_to_totals(state, episode_totals[seed_index][interval])
                        if not is_any_active:
                            break
                    tick_count += block_size
                largest_tick_count = max(largest_tick_count, tick_count)
            return largest_tick_count

        def run_selection_phase(agent: AnyAgent) -> None:
            config = agent.config
            state = agent.state
            selection = state.selection
            if can_defer_updates and state.has_deferred_updates:
                return
            if state.is_episode_finished:
                start_episode(agent)
            current_step = agent.trajectory[state.step]
            action = config.experience.get_forced_action(agent)
            state.is_manual_action = config.manual_action != UNSET
            if needs_next_action and state.has_next_action and action == UNSET:
                copy_row(state.next_selection.action_values, selection.action_values)
                copy_row(state.next_selection.action_weights, selection.action_weights)
                selection.uniform_sample = state.next_selection.uniform_sample
                action = state.next_selection.action
            else:
                action = select_action(agent, current_step, selection, action)
            current_step.action = action
            selection.action = action

        def select_action(
            agent: AnyAgent, trajectory_step: TrajectoryStep, selection: ActionSelection, forced_action: int
        ) -> int:
            """Write the action weights to `selection`. Return `forced_action`, or sample if that is UNSET."""
            write_action_values(agent, trajectory_step, selection.action_values)
            agent.config.exploration.compute_action_weights(
                selection.action_values, agent.state.exploration_decay_factor, selection.action_weights
            )
            if forced_action != UNSET:
                return forced_action
            selection.uniform_sample = draw_uniform(agent)
            return sample_action(selection.action_weights, selection.uniform_sample)

        def run_transition_phase(agent: AnyAgent) -> None:
            config = agent.config
            state = agent.state
            step = state.step
            if can_defer_updates and state.has_deferred_updates:
                return
            current_step = agent.trajectory[step]
            next_step = agent.trajectory[assume_unsigned(step + 1)]
            current_step.reward, state.is_terminal = config.experience.take_step(
                agent, current_step, next_step.state
            )
            next_step.cell = config.physics.get_cell(next_step.state)
            if step < config.horizon:
                state.episode_return += current_step.reward
            state.step = step + 1

        def run_update_phase(agent: AnyAgent) -> None:
            """Learn from the latest transition or, after the episode's last one, apply a deferred update."""
            state = agent.state
            state.tick += 1
            state.has_moved = not (can_defer_updates and state.has_deferred_updates)
            state.updated_step = UNSET
            if can_defer_updates and state.has_deferred_updates:
                apply_deferred_update(agent)
            else:
                learn_from_transition(agent)
            if state.has_diverged:
                state.is_active = False
            if (
                state.is_terminal
                or state.is_truncated
                or (can_defer_updates and state.has_deferred_updates)
                or (state.step >= agent.config.horizon and not state.is_manual_action)
            ):
                finish_episode(agent)

        def learn_from_transition(agent: AnyAgent) -> None:
            state = agent.state
            step_index = state.step - 1
            current_step = agent.trajectory[assume_unsigned(step_index)]
            next_step = agent.trajectory[state.step]
            agent.table[current_step.cell].visit_counts[current_step.action] += 1
            if needs_next_action and not state.is_terminal:
                selected_action = select_action(agent, next_step, state.next_selection, UNSET)
                state.next_selection.action = agent.config.experience.get_next_action(agent, selected_action)
                state.has_next_action = True
            transition = Transition(
                step_index=step_index,
                state=current_step.cell,
                action=current_step.action,
                reward=current_step.reward,
                next_state=next_step.cell,
                terminal=state.is_terminal,
            )
            apply_update(agent, transition)

        def finish_episode(agent: AnyAgent) -> None:
            """End the episode's transitions. The episode counts as finished once no update is pending."""
            config = agent.config
            state = agent.state
            if not (can_defer_updates and state.has_deferred_updates):
                on_episode_end(agent)
            if can_defer_updates:
                state.has_deferred_updates = state.first_pending_step < state.step
                if state.has_deferred_updates:
                    return
            state.is_episode_finished = True
            state.episode_count += 1
            if config.should_track_changes and not state.first_goal_episode and _has_reached_goal(agent):
                state.first_goal_episode = state.episode_count
            if state.episode_count >= config.target_episode:
                state.is_active = False
            _apply_decay(agent)
            agent.curve[state.curve_point_count].return_sum += state.episode_return
            if state.episode_count == (state.curve_point_count + 1) * state.episodes_per_point:
                _add_curve_point(state, agent.curve, compute_score(agent))

        def select_greedy_action(
            agent: AnyAgent, step_index: int, trajectory_step: TrajectoryStep, uniform_sample: float
        ) -> int:
            write_action_values(agent, trajectory_step, agent.state.scratch_row)
            return argmax(agent.state.scratch_row)

        def run_greedy_episode(agent: AnyAgent) -> tuple[int, float, bool]:
            """Fill `agent.greedy_trajectory`. Return its length, its return and whether it terminated."""
            physics = agent.config.physics
            return run_rollout(
                physics, select_greedy_action, agent, agent.greedy_trajectory, agent.greedy_samples
            )

        def compute_greedy_return(agent: AnyAgent) -> float:
            return run_greedy_episode(agent)[1]

        compute_score = hooks.estimate_start_value or compute_greedy_return
        self.advance_agent = advance_agent
        self.advance_batch = advance_batch
        self.finish_episode = finish_episode
        self.run_greedy_episode = run_greedy_episode
