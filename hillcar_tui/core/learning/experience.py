"""The sources of transitions: the world's physics, or a recording."""

from typing import NamedTuple

from hillcar_tui.core.action_selection import argmax
from hillcar_tui.core.episode import TrajectoryStep
from hillcar_tui.core.learning.agent import AnyAgent, draw_uniform
from hillcar_tui.core.recording import Recording
from hillcar_tui.jit.primitives import copy_row
from hillcar_tui.jit.records import StateLike


class LiveExperience(NamedTuple):
    has_stochastic_transitions: bool
    """Whether a transition consumes a sample of the random stream."""

    def write_initial_state(self, agent: AnyAgent, out: StateLike) -> None:
        agent.config.physics.write_start_state(draw_uniform(agent), out)

    def get_forced_action(self, agent: AnyAgent) -> int:
        return agent.config.manual_action

    def get_next_action(self, agent: AnyAgent, selected_action: int) -> int:
        return selected_action

    def take_step(self, agent: AnyAgent, current_step: TrajectoryStep, out: StateLike) -> tuple[float, bool]:
        uniform_sample = draw_uniform(agent) if self.has_stochastic_transitions else 0.0
        physics = agent.config.physics
        return physics.apply_action(current_step.state, int(current_step.action), uniform_sample, out)


class RecordedExperience(NamedTuple):
    recording: Recording

    def write_initial_state(self, agent: AnyAgent, out: StateLike) -> None:
        state_index = self.recording.state_indices[agent.state.recording_index]
        copy_row(self.recording.states[state_index], out)

    def get_forced_action(self, agent: AnyAgent) -> int:
        return self.recording.actions[agent.state.recording_index]

    def get_next_action(self, agent: AnyAgent, selected_action: int) -> int:
        """Return the recorded next action, or the greedy action if the recorded episode is truncated."""
        if agent.state.is_truncated:
            return argmax(agent.state.next_selection.action_values)
        return self.recording.actions[agent.state.recording_index]

    def take_step(self, agent: AnyAgent, current_step: TrajectoryStep, out: StateLike) -> tuple[float, bool]:
        recording = self.recording
        index = agent.state.recording_index
        copy_row(recording.states[recording.next_state_indices[index]], out)
        agent.state.recording_index = index + 1
        agent.state.is_truncated = recording.episode_end_mask[index]
        return recording.rewards[index], recording.terminal_mask[index]
