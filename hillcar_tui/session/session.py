"""The interactive controller: one method for each command on the user's run."""

import itertools
import re
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from hillcar_tui.common.errors import BadInput
from hillcar_tui.core.action_scripts import parse_action_script
from hillcar_tui.core.episode import Episode
from hillcar_tui.core.equations import TableEntry
from hillcar_tui.core.settings import NumberParser
from hillcar_tui.loaders.world_catalog import WORLD_CATALOG
from hillcar_tui.session import animations
from hillcar_tui.session.forecast import ValueRangeEstimator
from hillcar_tui.simulation.analysis.first_actions import FirstActionResult, compare_first_actions
from hillcar_tui.simulation.analysis.optimal_values import get_optimal_episode_unsupported_reason
from hillcar_tui.simulation.analysis.provenance import (
    find_milestones,
    get_final_progress,
    get_past_tables,
    seek_to_source_update,
)
from hillcar_tui.simulation.run_config import RunConfig
from hillcar_tui.simulation.session_snapshot import Activity, SessionSnapshot
from hillcar_tui.simulation.simulation import Simulation

SPEED_FACTORS = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
MAX_DISCARDABLE_TICKS = 20
"""If a command truncates more ticks than this, the old timeline becomes the previous run."""
MAX_BLOCKING_EPISODE_STEPS = 100
"""An episode with a higher step limit is finished as an animation, so that it can be interrupted."""
MIN_EPISODE_TARGET = 10
MAX_EPISODE_TARGET = 10**9
PREVIOUS_RUN_NOTICE = "The run before is kept: press : and pick Previous run."

SnapshotOption = Literal["action_probabilities", "past_tables"]
"""The snapshot fields that are computed only on request, because they are expensive."""


class Preview(NamedTuple):
    """A run that is displayed temporarily instead of the user's run."""

    run: Simulation
    original_greedy_episode: Episode | None = None
    """The greedy episode to restore when the preview closes."""


class Session:
    """The user's `active_run`, any `preview` displayed instead of it, and the `previous_run` to restore."""

    def __init__(
        self, simulation: Simulation, on_autosave: Callable[[Simulation], None] = lambda run: None
    ) -> None:
        """`on_autosave` saves a run. It is called periodically, and whenever a run is replaced."""
        self.active_run = simulation
        self.on_autosave = on_autosave
        self.preview: Preview | None = None
        self.previous_run: Simulation | None = None
        self.animation: animations.Animation | None = None
        self.activity: Activity = "paused"
        self.notice = ""
        self.speed = 1.0
        self.time_step = 0
        """The displayed time step, for a method that has a table for each time step."""
        self.snapshot_options: set[SnapshotOption] = set()
        self._selected_metric: str | None = None
        self.explicit_method: str | None = None
        """The method that --method named. It takes precedence over a built-in world's method."""
        self.traced_entry: TableEntry | None = None
        """The source entry that the last call of `trace_value_source` found."""
        self.greedy_episode: Episode | None = None
        self._first_action_results: tuple[FirstActionResult, ...] = ()
        """The last comparison. It is displayed for as long as its greedy episode is."""
        self._episode_before_comparison: Episode | None = None
        self._displayed_step_count = 0
        """The length of the displayed prefix of `greedy_episode`."""
        self._range_estimator: ValueRangeEstimator | None = None
        self._is_skipping_episodes = False
        """Whether the training animation executes whole episodes between snapshots."""
        self._greedy_episode_cache = animations.GreedyEpisodeCache()

    @property
    def displayed_run(self) -> Simulation:
        return self.active_run if self.preview is None else self.preview.run

    @property
    def metric(self) -> str:
        """The metric of the learning curve: the selected one, or else the built-in world's default."""
        if self._selected_metric is not None:
            return self._selected_metric
        config = self.displayed_run.config
        entry = WORLD_CATALOG.get(config.world.name)
        if entry is None or config.method.needs_model or config.recording is not None:
            return "return"
        return entry.metric

    @property
    def _is_comparing_first_actions(self) -> bool:
        results = self._first_action_results
        return bool(results) and results[0].episode is self.greedy_episode

    def create_snapshot(self) -> SessionSnapshot:
        run = self.displayed_run
        greedy_episode = None
        is_complete = False
        if self.greedy_episode is not None:
            greedy_episode = self.greedy_episode.get_prefix(self._displayed_step_count)
            is_complete = greedy_episode is self.greedy_episode
        if self._is_skipping_episodes and self.activity == "training" and run.config.recording is None:
            # At this speed, exploring episodes would flicker.
            greedy_episode = self._greedy_episode_cache.get_episode(run)
        reference_state = None if greedy_episode is None else greedy_episode.last_decision_state

        run_snapshot = run.create_snapshot(
            time_step=self.time_step,
            include_action_probabilities="action_probabilities" in self.snapshot_options,
            reference_state=reference_state,
        )
        past_tables = None
        if "past_tables" in self.snapshot_options:
            past_tables = get_past_tables(run, self.time_step, reference_state)
        return SessionSnapshot(
            run=run_snapshot,
            activity=self.activity,
            greedy_episode=greedy_episode,
            is_greedy_episode_complete=is_complete,
            first_action_results=self._first_action_results if self._is_comparing_first_actions else (),
            speed=self.speed,
            metric=self.metric,
            notice=self.notice,
            value_range=self._range_estimator.value_range if self._range_estimator else None,
            past_tables=past_tables,
            traced_entry=self.traced_entry,
        )

    def set_notice(self, notice: str) -> None:
        self.notice = notice

    def append_notice(self, notice: str) -> None:
        if notice not in self.notice:
            self.notice = f"{self.notice} {notice}".strip()

    def set_snapshot_options(self, options: set[SnapshotOption]) -> None:
        self.snapshot_options = options

    def set_metric(self, metric: str) -> None:
        self._selected_metric = metric

    def request_compilation(self) -> None:
        """Request the run's compiled code before the first command needs it."""
        _ = self.active_run.process.tick_seconds

    def display_greedy_episode(self, episode: Episode | None) -> None:
        """Display all of `episode` at once. None displays the run's current episode."""
        self.greedy_episode = episode
        self.pause_animation()

    def toggle_first_action_comparison(self) -> None:
        """Display the episode that follows each first action, or else restore the previous display."""
        if self.preview is not None and self.animation is not None:
            return  # Nothing would resume the training of the preview.
        if self._is_comparing_first_actions:
            self._first_action_results = ()
            self.display_greedy_episode(self._episode_before_comparison)
            return
        self._first_action_results = compare_first_actions(self.displayed_run)
        self._episode_before_comparison = self.greedy_episode
        self.time_step = 0
        self.display_greedy_episode(self._first_action_results[0].episode)

    def pause_animation(self) -> None:
        self.animation = None
        self.activity = "paused"
        self._displayed_step_count = len(self.greedy_episode or ())

    def stop_animation(self) -> Simulation:
        """Stop any animation, clear its display state, and return the active run."""
        self.greedy_episode = None
        self.traced_entry = None
        self._range_estimator = None
        self._is_skipping_episodes = False
        self._greedy_episode_cache = animations.GreedyEpisodeCache()
        self.pause_animation()
        return self.active_run

    def start_animation(self, activity: Activity, *animation_stages: animations.Animation) -> None:
        """Replace any animation with `animation_stages`, which run in sequence."""
        self.stop_animation()
        self.activity = activity
        self.animation = itertools.chain(*animation_stages)

    def advance_animation(self) -> float:
        """Run the next iteration of the animation. Return the delay in seconds until the following one."""
        start_tick = self.active_run.tick
        breakpoint_tick = self.active_run.config.breakpoint_tick
        delay = None if self.animation is None else next(self.animation, None)
        if breakpoint_tick is not None and start_tick < breakpoint_tick <= self.active_run.tick:
            self.stop_animation().seek(breakpoint_tick)
        elif delay is None:
            self.pause_animation()
        self._retain_discarded_branch()
        return delay or 0.0

    def advance_ticks(self, tick_count: int) -> None:
        run = self.stop_animation()
        for _ in range(tick_count):
            run.advance_ticks(1)
        self._retain_discarded_branch()

    def start_episode(self) -> None:
        self.stop_animation().new_episode()
        self._retain_discarded_branch()

    def act_in_direction(self, direction: str) -> None:
        """Take the action that the world maps to `direction`, if there is one."""
        if direction in self.active_run.world.arrow_key_actions:
            self.take_action(self.active_run.world.arrow_key_actions[direction])

    def act_by_number_key(self, key_index: int) -> None:
        """Take the action named `key_index + 1`, or else the action at `key_index`, if either exists."""
        actions = self.active_run.world.actions
        key_name = str(key_index + 1)
        if key_name in actions:
            self.take_action(key_name)
        elif key_index < len(actions):
            self.take_action(actions[key_index])

    def take_action(self, action: str) -> None:
        """Take the manual `action`. In a cell whose only legal action is `exit`, every action exits."""
        run = self.stop_animation()
        if run.config.method.needs_model:
            raise BadInput(
                "A planner needs no moves by hand. Space does a backup, t plans, and g follows the policy."
            )
        if run.config.recording is not None:
            self.take_step()
        else:
            run.act("exit" if run.legal_actions == ["exit"] else action)
            self._retain_discarded_branch()

    def take_step(self) -> None:
        run = self.stop_animation()
        start_tick = run.tick
        run.step()
        self._retain_discarded_branch()
        if run.config.recording is not None and 0 < start_tick == run.tick:
            self.notice = "That was the last recorded transition. u undoes one, and r rewinds."

    def finish_episode(self) -> None:
        run = self.active_run
        if run.settings.steps <= MAX_BLOCKING_EPISODE_STEPS:
            self.stop_animation().episode()
            self._retain_discarded_branch()
        else:
            max_ticks, episode_limit = run.process.get_next_boundary()
            self.start_animation("playing", animations.run_at_full_speed(run, max_ticks, episode_limit))

    def play_action_script(self, script: str) -> None:
        def animate_actions() -> animations.Animation:
            self.active_run.new_episode()
            for action in parse_action_script(script, self.active_run.world):
                self.active_run.act(self.active_run.world.actions[action])
                yield 1 / (animations.STEPS_PER_SECOND * self.speed)

        self.start_animation("playing", animate_actions())

    def toggle_playback(self) -> None:
        if self.activity == "playing":
            self.pause_animation()
        else:
            self.start_animation("playing", animations.animate_steps(self.active_run, lambda: self.speed))

    def toggle_training(self) -> None:
        if self.activity == "training":
            self.pause_animation()
            return
        run = self.active_run
        if run.finished and run.config.is_read_only:
            run.seek(0)
        elif run.finished:
            run.set_episode_target(_clamp_integer(2 * run.episodes, MIN_EPISODE_TARGET, MAX_EPISODE_TARGET))
        estimator = self._range_estimator  # Reusing it keeps the colour scale of a paused animation.
        if estimator is None or estimator.settings != run.settings:
            estimator = ValueRangeEstimator(run)
        animation = animations.animate_training(
            run=run,
            get_speed=lambda: self.speed,
            estimator=estimator,
            on_skipping_changed=self._set_skipping_episodes,
        )
        self.start_animation("training", animation, self.animate_greedy_episode())
        self._range_estimator = estimator

    def _set_skipping_episodes(self, is_skipping: bool) -> None:
        self._is_skipping_episodes = is_skipping

    def restart_training_animation(self) -> None:
        """Restart the training animation with a new value range, because a watched run has more updates."""
        if self._range_estimator and not self.active_run.finished:
            self.stop_animation()
            self.toggle_training()

    def finish_training(self) -> None:
        self.start_animation(
            "training", animations.run_at_full_speed(self.active_run), self.animate_greedy_episode()
        )

    def play_greedy_episode(self) -> None:
        self.start_animation("playing", self.animate_greedy_episode())

    def animate_greedy_episode(self, is_instant: bool = False) -> animations.Animation:
        """Animate the greedy episode step by step, or display all of it at once if `is_instant`."""
        run = self.displayed_run
        if run.config.recording is not None and self.activity == "training":
            return
        episode = run.greedy()
        self.greedy_episode = episode
        self.activity = "playing"

        def display_prefix(step_count: int) -> None:
            self._displayed_step_count = step_count
            if step_count < len(episode):
                self.time_step = min(step_count, run.settings.steps - 1)
            else:
                self.time_step = 0

        if not is_instant:
            yield from animations.animate_episode_playback(len(episode), lambda: self.speed, display_prefix)

    def change_speed(self, direction: int) -> None:
        index = _clamp_integer(SPEED_FACTORS.index(self.speed) + direction, 0, len(SPEED_FACTORS) - 1)
        self.set_speed(SPEED_FACTORS[index])

    def set_speed(self, speed: float) -> None:
        self.speed = speed
        self.notice = f"The speed is {speed:g} times the usual."

    def select_time_step(self, text: str) -> None:
        parser = NumberParser(0, self.active_run.settings.steps - 1, is_integer=True)
        try:
            self.time_step = int(parser(text))
        except ValueError:
            raise BadInput(f"The time step must be {parser}, not {text[:40]!r}.") from None

    def change_time_step(self, direction: int) -> None:
        if not self.active_run.config.method.has_time_indexed_tables:
            raise BadInput(f"{self.active_run.config.title} does not keep a table for each time step.")
        self.time_step = _clamp_integer(self.time_step + direction, 0, self.active_run.settings.steps - 1)

    def _prepare_seek(self) -> Simulation:
        """Stop any animation and return the run. If its timeline is empty, set PREVIOUS_RUN_NOTICE."""
        run = self.stop_animation()
        if run.timeline.end_tick == 0 and self.previous_run:
            self.notice = PREVIOUS_RUN_NOTICE
        return run

    def undo_tick(self) -> None:
        self._prepare_seek().undo()

    def redo_tick(self) -> None:
        self._prepare_seek().redo()

    def seek_to_tick(self, tick: int) -> None:
        self._prepare_seek().seek(tick)

    def rewind_to_episode(self, episode: int, step: int | None = None) -> None:
        self._prepare_seek().rewind(episode, step)

    def rewind_to_position(self, text: str) -> None:
        """Rewind to the episode number and optional step number in `text`."""
        match = re.fullmatch(r"(\d{1,12})(?:\D+(\d{1,12}))?", text.replace(",", "").strip())
        if match is None:
            raise BadInput(f"{text[:40]!r} is not an episode with an optional step, such as 120 7")
        step = int(match[2]) if match[2] else None
        self.rewind_to_episode(int(match[1]), step)

    def rewind_to_milestone(self, direction: int) -> None:
        """Rewind to the next (`direction` 1) or previous (-1) milestone, wrapping at either end."""
        candidates = find_milestones(get_final_progress(self.active_run))[::direction]
        if not candidates:
            raise BadInput("This run has no landmarks yet.")
        current_episode = self.active_run.episodes
        later_milestones = (
            milestone for milestone in candidates if (milestone.episode - current_episode) * direction > 0
        )
        target = next(later_milestones, candidates[0])
        self.rewind_to_episode(target.episode)
        self.notice = f"{target.symbol} Episode {target.episode:,}: the {target.name}."

    def notify_if_rewound(self) -> None:
        if self.active_run.tick < self.active_run.timeline.end_tick:
            self.notice = "You can go on from here. To return to the latest moment, press r and then end."

    def seek_to_last_update(self, entry: TableEntry) -> None:
        tick = self.active_run.process.get_last_update_tick(entry)
        if not tick:
            raise BadInput("No update has changed this cell.")
        self.seek_to_tick(tick)

    def trace_value_source(self, entry: TableEntry) -> None:
        """Seek to the last update of `entry`, and store the entry that it read in `traced_entry`."""
        is_source_of_current_update = entry == self.traced_entry
        self.traced_entry = seek_to_source_update(self.stop_animation(), entry, is_source_of_current_update)
        if self.traced_entry is None:
            self.notice = "The trail ends here: this update read no other value."

    def _retain_discarded_branch(self) -> None:
        """Retain the old timeline if the last command truncated more than MAX_DISCARDABLE_TICKS of it."""
        if discarded_run := self.active_run.pop_discarded_branch(tick_threshold=MAX_DISCARDABLE_TICKS):
            self._retain_as_previous_run(discarded_run)

    def _retain_as_previous_run(self, run: Simulation) -> None:
        is_superseded_log = run.config.is_read_only and self.active_run.config.is_read_only
        if run.timeline.end_tick == 0 or is_superseded_log:
            return
        self.previous_run = run
        self.notice = PREVIOUS_RUN_NOTICE
        self.on_autosave(run)

    def replace_run(self, run: Simulation, notice: str = "") -> None:
        """Make `run` the active run, and retain the old one as `previous_run`."""
        old_run = self.stop_animation()
        if run.world.name != old_run.world.name:
            self._selected_metric = None
        self.active_run = run
        self.preview = None
        self.time_step = 0
        self._retain_as_previous_run(old_run)
        self.notice = f"{notice} {self.notice}".strip()

    def reset_run(self) -> None:
        self.replace_run(self.active_run.variant())

    def train_new_run(self, config: RunConfig, seed: int) -> None:
        """Replace the run with one for `config` and `seed`, and train it at full speed."""
        self.replace_run(Simulation(config.derive_config({"seed": seed})))
        self.finish_training()

    def explain_missing_optimal_episode(self) -> None:
        if reason := get_optimal_episode_unsupported_reason(self.displayed_run.config):
            self.notice = f"There is no optimal episode to show: {reason}."

    def restore_previous_run(self) -> None:
        if self.previous_run is None:
            raise BadInput("There is no run before this one. o opens a saved run.")
        run = self.previous_run
        self.previous_run = None
        self.replace_run(run)

    def apply_settings(self, changes: Mapping[str, Any]) -> None:
        """Apply `changes` to the active run if they are live settings, and otherwise start a new run."""
        self.require_editable_settings(changes)
        if self.active_run.config.can_change_mid_run(changes):
            self._first_action_results = ()
            self.active_run.change(**changes)
            self._retain_discarded_branch()
        else:
            self.replace_run(self.active_run.variant(**changes))

    def change_setting(self, name: str, value: str) -> None:
        self.apply_settings({name: value})

    def require_editable_settings(self, changes: Mapping[str, Any]) -> None:
        if self.active_run.config.is_read_only and changes and "method" not in changes:
            raise BadInput(
                "Your program made these updates, so change it there. m lets ours learn from its moves."
            )


def _clamp_integer(value: int, minimum: int, maximum: int) -> int:
    return min(max(value, minimum), maximum)
