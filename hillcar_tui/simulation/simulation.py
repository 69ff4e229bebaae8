"""The controller of one run, which can be stepped, trained, undone and rewound."""

import copy
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.types import Array
from hillcar_tui.core.action_scripts import parse_action_script
from hillcar_tui.core.episode import Episode, draw_rollout_samples
from hillcar_tui.core.process import UNLIMITED, MethodRun
from hillcar_tui.core.results import Step
from hillcar_tui.core.settings import Settings, validate_and_infer_exploration, validate_settings
from hillcar_tui.core.user_rule import UserRule
from hillcar_tui.core.value_tables import Tables
from hillcar_tui.core.worlds.hill import HILL
from hillcar_tui.core.worlds.world import World
from hillcar_tui.simulation.analysis.expected_return import ReturnEvaluator, has_random_return
from hillcar_tui.simulation.confidence_intervals import MeanEstimate
from hillcar_tui.simulation.history import RunHistory
from hillcar_tui.simulation.run_config import RunConfig
from hillcar_tui.simulation.snapshot import RunSnapshot, create_run_snapshot
from hillcar_tui.simulation.time_slicing import AdaptiveBatchSize
from hillcar_tui.simulation.timeline import Timeline

PROGRESS_INTERVAL_SECONDS = 0.1
INITIAL_PROGRESS_TICKS = 1 << 16
"""The number of ticks before the first call of the `progress` callback of `train`."""


class Simulation:
    """A run of one method in one world. The default is the assignment: Q-learning on the hill."""

    def __init__(self, config: RunConfig | None = None, /, **settings: Any) -> None:
        if not isinstance(config, RunConfig | None):
            raise BadInput(
                f"Simulation takes only keyword arguments; for another world, use start({config!r})"
            )
        self.history = RunHistory(config or RunConfig.from_overrides(HILL, settings))

    @property
    def config(self) -> RunConfig:
        return self.history.config

    @property
    def settings(self) -> Settings:
        return self.config.settings

    @property
    def world(self) -> World:
        return self.config.world

    @property
    def process(self) -> MethodRun:
        return self.history.process

    @property
    def timeline(self) -> Timeline:
        return self.history.timeline

    @property
    def tick(self) -> int:
        return self.process.tick

    @property
    def episodes(self) -> int:
        """The number of finished episodes, or of a planner's sweeps."""
        return self.process.episode_count

    @property
    def finished(self) -> bool:
        """Whether training is complete, or the planner has stopped."""
        return self.process.is_finished

    @property
    def tables(self) -> Tables:
        """V, Q and the greedy policy, indexed by cell."""
        return self.process.get_tables()

    @property
    def path(self) -> Episode:
        """The episode in progress, or the one that has just finished."""
        return self.process.get_current_episode()

    @property
    def last_step(self) -> Step | None:
        return self.process.explain_last_update().step

    @property
    def legal_actions(self) -> list[str]:
        """The names of the actions that `act` accepts in the current state."""
        legal_mask = self.world.legal_mask[self._get_decision_cell()]
        return [name for name, is_legal in zip(self.world.actions, legal_mask, strict=True) if is_legal]

    def create_snapshot(
        self,
        time_step: int = 0,
        include_action_probabilities: bool = False,
        reference_state: Array | None = None,
    ) -> RunSnapshot:
        """Return an immutable copy of the displayable state at the current tick.

        If a cell is only part of a state, as in Pacman, the tables take the rest from `reference_state`,
        which defaults to the current state.
        """
        return create_run_snapshot(self.history, time_step, include_action_probabilities, reference_state)

    def greedy(self, trial: int = 0) -> Episode:
        """Run one episode of the greedy policy, without learning. Each `trial` has its own random samples."""
        uniform_samples = draw_rollout_samples(self.settings.seed, self.settings.steps, trial)
        return self.process.run_greedy_episode(uniform_samples)

    def estimate_expected_return(self) -> MeanEstimate:
        """Return the greedy policy's mean J over random transitions and starts, with its 95% margin."""
        if not has_random_return(self.config):
            return MeanEstimate(self.greedy().total, 0.0, is_exact=True)
        return ReturnEvaluator(self.config).compute_estimate(self.process)

    def _get_decision_cell(self) -> int:
        """Return the cell of the next manual action, or raise BadInput if the run accepts none."""
        if self.config.recording is not None:
            raise BadInput("this run replays a recording, so it accepts no manual actions")
        return self.process.get_next_decision_cell()

    def act(self, action: str | int) -> Step | None:
        """Take `action`, given by name or index, and let the agent learn from the transition."""
        self._apply_manual_action(self.world.get_action_index(action))
        return self.last_step

    def _apply_manual_action(self, action: int) -> None:
        cell = self._get_decision_cell()
        if not self.world.legal_mask[cell, action]:
            raise BadInput(
                f"{self.world.actions[action]} is illegal in state {self.world.cell_name(cell)}; "
                f"choose from {', '.join(self.legal_actions)}"
            )
        self.process.raise_if_failed()
        self._flush_pending_updates()
        self.history.execute_ticks("hand", action)
        self.process.raise_if_failed()

    def _flush_pending_updates(self) -> None:
        """Apply the updates that were deferred to the end of the episode."""
        if self.process.pending_update_count:
            self.history.execute_ticks("agent", max_ticks=UNLIMITED, episode_limit=self.episodes + 1)

    def drive(self, script: str) -> Episode:
        """Take the manual actions in `script`, such as "b4 f16", as one episode."""
        actions = parse_action_script(script, self.world)
        self.new_episode()
        for step_count, action in enumerate(actions):
            if step_count > 0 and self.process.is_episode_over:
                remaining_count = len(actions) - step_count
                raise BadInput(
                    f"the episode ended at step {step_count}, and the script has {remaining_count} more"
                )
            self._apply_manual_action(action)
        self._end_episode()
        return self.path

    def _end_episode(self) -> None:
        if not self.process.is_episode_over:
            self.history.execute_ticks("end")
        self._flush_pending_updates()

    def new_episode(self) -> None:
        """Truncate the current episode, and return to the start state."""
        self._get_decision_cell()  # Raises BadInput for a planner or a recording.
        if self.process.step_count or self.process.is_episode_over:
            if self.config.method.has_deferred_updates:
                self._end_episode()
            self.history.execute_ticks("new")

    def step(self) -> Step | None:
        """Execute one tick: an agent's step, a deferred update, or a planner's backup."""
        self.advance_ticks(1)
        return self.last_step

    def episode(self) -> Episode:
        """Run the agent to the end of the episode, or the planner to the end of the sweep."""
        max_ticks, episode_limit = self.process.get_next_boundary()
        self.advance_ticks(max_ticks, episode_limit)
        return self.path

    def train(
        self, episodes: int | None = None, progress: Callable[[int], bool | None] | None = None
    ) -> None:
        """Train until the total of finished episodes reaches `episodes`, or until the planner stops.

        `progress` is called periodically with the finished episode count, and returns True to cancel.
        """
        episode_limit = UNLIMITED
        if episodes is not None:
            self.set_episode_target(episodes)
            if self.config.recording is not None:
                # A recording's target is fixed, so that a later call can train on the remaining episodes.
                episode_limit = _validate_episode_count(episodes)

        def run_ticks(max_ticks: int) -> int:
            return self.advance_ticks(max_ticks, min(self.process.target_episode_count, episode_limit))

        initial_tick_count = UNLIMITED if progress is None else INITIAL_PROGRESS_TICKS
        batch_size = AdaptiveBatchSize(PROGRESS_INTERVAL_SECONDS, initial_tick_count)
        while not self.finished and self.episodes < episode_limit:
            batch_size.run_batch(run_ticks)
            if progress and progress(self.episodes):
                return

    def advance_ticks(self, max_ticks: int, episode_limit: int = UNLIMITED) -> int:
        """Execute up to `max_ticks` ticks, stopping at `episode_limit` episodes. Return the tick count."""
        start_tick = self.tick
        self.process.raise_if_failed()
        if self.process.is_past_horizon and self.episodes < episode_limit:
            self.history.execute_ticks("end")
        self.history.execute_ticks("agent", max_ticks=max_ticks, episode_limit=episode_limit)
        self.process.raise_if_failed()
        return self.tick - start_tick

    def seek(self, tick: int) -> None:
        self.history.seek_to_tick(tick)

    def undo(self) -> None:
        self.seek(self.tick - 1)

    def redo(self) -> None:
        self.seek(self.tick + 1)

    def rewind(self, episode: int, step: int | None = None) -> None:
        """Seek to `step` of `episode` (1-based), by default its end. A planner's episode is a sweep."""
        if not isinstance(episode, Integral) or not isinstance(step or 0, Integral):
            raise BadInput(f"rewind: episode and step must be integers, not {episode!r} and {step!r}")
        if step is None:
            self.history.seek_to_episode(finished_episode_count=int(episode), step=0)
        else:
            self.history.seek_to_episode(finished_episode_count=int(episode) - 1, step=int(step))

    def reset(self) -> None:
        """Discard the tables and the history, and keep the current settings."""
        self.history = RunHistory(self.config.derive_config({}))

    def copy(self) -> "Simulation":
        """Return an independent run with the same timeline, at the same tick."""
        return self._copy_with_history(self.history.copy())

    def pop_discarded_branch(self, tick_threshold: int) -> "Simulation | None":
        """Return the result of `RunHistory.pop_discarded_branch` as a run."""
        history = self.history.pop_discarded_branch(tick_threshold)
        if history is None:
            return None
        return self._copy_with_history(history)

    def _copy_with_history(self, history: RunHistory) -> "Simulation":
        run_copy = copy.copy(self)
        run_copy.history = history
        return run_copy

    def set_episode_target(self, episodes: int) -> None:
        """Set the total of episodes for this run only. `reset` and `variant` use the configured total."""
        if not self.config.is_interactive:
            return
        episode_target = _validate_episode_count(episodes)

        def apply_episode_target(config: RunConfig) -> RunConfig:
            return replace(config, settings=replace(config.settings, episodes=episode_target))

        self.history.initial_config = apply_episode_target(self.history.initial_config)
        self.history.set_config(apply_episode_target(self.config))

    def change(self, **settings: Any) -> None:
        """Change live settings, such as α, γ and the exploration, without restarting the run."""
        requested_settings = validate_and_infer_exploration(settings, self.config.base_world.parameter_specs)
        changes = {name: value for name, value in requested_settings.items() if value != self.settings[name]}
        if changes and not self.config.can_change_mid_run(changes):
            raise BadInput(f"{', '.join(changes)} cannot change in mid-run")
        episode_target = changes.pop("episodes", None)
        if changes:
            if "explore" in requested_settings:
                # Recorded even if unchanged, so that it is not inferred again from the other overrides.
                changes["explore"] = requested_settings["explore"]
            self.history.execute_ticks("change", changes)
        if episode_target is not None and self.config.is_interactive:
            target_change = {"episodes": episode_target}
            self.history.initial_config = self.history.initial_config.replace_settings(target_change)
            self.history.set_config(self.config.replace_settings(target_change))

    def attach_rule(self, rule: UserRule) -> None:
        """Attach the user's `rule` to a loaded run, so that training can resume. Loading executes no code."""
        saved_method = self.settings.method
        if not isinstance(saved_method, UserRule):
            raise BadInput(f"the saved run was made by {saved_method}, and not by {rule}")
        if saved_method.source.strip() != rule.source.strip():
            raise BadInput(f"{rule} is not the rule that made the saved run; omit --method to open it")
        loaded_history = self.history
        self.history = RunHistory(loaded_history.initial_config.replace_settings({"method": rule}))
        self.history.timeline = loaded_history.timeline
        self.history.restore_checkpoint(loaded_history.create_checkpoint())

    def variant(self, **settings: Any) -> "Simulation":
        """Return a new, untrained run in the same world, with `settings` changed."""
        config = self.config
        derived_config = config.derive_config(settings)
        is_initial_policy_greedy = (
            "policy" not in config.used_settings and derived_config.used_settings.get("policy") == "greedy"
        )
        needs_greedy_policy = derived_config.method.needs_policy or is_initial_policy_greedy
        if needs_greedy_policy and not config.method.needs_policy:
            overrides = dict(config.overrides)
            if "bins" in config.used_settings:  # The policy is indexed by the cells of this grid.
                overrides["bins"] = self.settings.bins
            config = replace(config, inherited_policy=self.tables.policy, overrides=overrides)
        return Simulation(config.derive_config(settings))


def _validate_episode_count(episodes: int) -> int:
    return validate_settings({"episodes": episodes})["episodes"]
