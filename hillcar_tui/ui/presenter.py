"""Builds the view model from the newest snapshot and the user's display options."""

import time
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from hillcar_tui.checking.finding import Finding
from hillcar_tui.common.types import Array
from hillcar_tui.core.episode import Episode
from hillcar_tui.core.value_tables import Tables
from hillcar_tui.loaders.world_catalog import WORLD_CATALOG
from hillcar_tui.simulation.analysis.optimal_values import (
    OptimalEpisode,
    compute_true_tables,
    find_optimal_episode,
)
from hillcar_tui.simulation.analysis.optimality import compute_optimality, is_objective_undiscounted_return
from hillcar_tui.simulation.analysis.run_summary import (
    describe_stability,
    describe_training,
    is_success,
    summarize_run,
)
from hillcar_tui.simulation.session_snapshot import SessionSnapshot
from hillcar_tui.simulation.simulation import Simulation
from hillcar_tui.simulation.snapshot import RunSnapshot
from hillcar_tui.ui.background_cache import BackgroundCache
from hillcar_tui.ui.greedy_evaluator import GreedyEvaluator
from hillcar_tui.views.panes.hints import (
    UPDATE_VERDICT_ROLES,
    create_opening_hint,
    create_result_hint,
    describe_logged_updates,
    should_offer_tour,
)
from hillcar_tui.views.panes.update_text import describe_last_step
from hillcar_tui.views.primitives.terminal_style import TerminalStyle
from hillcar_tui.views.primitives.text_layout import SpanRow, TextBlock
from hillcar_tui.views.values.colour_scale import ScaleHistory
from hillcar_tui.views.values.first_actions import describe_first_actions
from hillcar_tui.views.values.layers import OPTIMALITY_VIEWS, list_views
from hillcar_tui.views.view_model import ViewModel

SUBMITTED_TABLE_VIEW = "submitted"
LARGE_LAYOUT_DETAIL_COUNT = 2
VERDICT_ROLE_BY_SUCCESS = {True: "good!", False: "bad!", None: "text!"}
RENDER_CACHE_SECONDS = 0.3
"""During training without input, slow parts such as the charts are redrawn at this interval."""
UNCACHED_SECONDS_AFTER_INPUT = 0.3
"""How long the render cache is disabled after a key or a click."""


class CheckedSubmission(NamedTuple):
    """The result of checking a student's file, and the reference run that is displayed with it."""

    finding: Finding
    reference_snapshot: RunSnapshot
    reference_greedy_episode: Episode | None
    """None unless the submitted file is a table."""


class Presenter:
    def __init__(
        self,
        snapshot: SessionSnapshot,
        terminal_style: TerminalStyle,
        background_cache: BackgroundCache,
        greedy_evaluator: GreedyEvaluator | None = None,
    ) -> None:
        self.snapshot = snapshot
        self.snapshot_job_id = 0
        """The id of the last job whose effect `snapshot` includes."""
        self.terminal_style = terminal_style
        self.background_cache = background_cache
        self.greedy_evaluator = greedy_evaluator
        self.selected_view: str | None = None
        """None selects the default view, which depends on the world and the method."""
        self.zoom = ""
        self.is_optimal_episode_shown = False
        self.is_physics_shown = False
        self.submission: CheckedSubmission | None = None
        self.is_large_layout = True
        self.is_worker_busy = False
        """The current job has run for long enough to need a notice."""
        self.progress_description: str | None = None
        self.is_warmed_up = False
        """The first frame has been written and plotext is imported."""
        self._scale_history = ScaleHistory()
        self._render_cache: dict[object, object] = {}
        self._cached_greedy_episode: Episode | None = None
        self._cache_creation_time = 0.0
        self._last_input_time = 0.0

    def set_snapshot(self, snapshot: SessionSnapshot, job_id: int) -> None:
        has_new_world = snapshot.run.world.name != self.snapshot.run.world.name
        if has_new_world and self.selected_view != SUBMITTED_TABLE_VIEW:
            self.selected_view = None
        self.snapshot = snapshot
        self.snapshot_job_id = job_id
        self.is_worker_busy = False
        self.progress_description = None

    def record_input(self) -> None:
        """Record a key or a click, which may change any cached part of the screen."""
        self._last_input_time = time.monotonic()

    def show_finding(self, finding: Finding, reference_run: Simulation) -> None:
        """Display `finding`, the result of checking a student's file, together with `reference_run`."""
        if reference_run.config.is_read_only:  # A read-only run already displays the submitted updates.
            return
        self.submission = CheckedSubmission(
            finding=finding,
            reference_snapshot=reference_run.create_snapshot(),
            reference_greedy_episode=reference_run.greedy() if finding.tables else None,
        )
        self.selected_view = SUBMITTED_TABLE_VIEW

    @property
    def _displayed_finding(self) -> Finding | None:
        """The submission's finding, unless the world has changed since the check."""
        submission = self.submission
        if submission is None or submission.reference_snapshot.world is not self.snapshot.run.world:
            return None
        return submission.finding

    @property
    def _current_submission(self) -> CheckedSubmission | None:
        """The submission, unless the run has changed its tick or started a greedy episode since the check."""
        submission = self.submission
        if submission is None or self._displayed_finding is None or self.snapshot.greedy_episode is not None:
            return None
        if submission.reference_snapshot.tick != self.snapshot.run.tick:
            return None
        return submission

    @property
    def available_views(self) -> list[str]:
        views = list_views(self.snapshot.run.config)
        finding = self._displayed_finding
        if finding and finding.tables:
            return [*views, SUBMITTED_TABLE_VIEW]
        return views

    @property
    def active_view(self) -> str:
        views = self.available_views
        if self.selected_view is not None and self.selected_view in views:
            return self.selected_view
        return self.default_view

    @property
    def default_view(self) -> str:
        """The view that the built-in world declares, or else the method's first view."""
        views = self.available_views
        entry = WORLD_CATALOG.get(self.snapshot.run.world.name)
        if entry is not None and entry.view is not None and entry.view in views:
            return entry.view
        return views[0]

    def get_evaluated_snapshot(self) -> SessionSnapshot:
        """Return the newest snapshot, with the expected greedy returns that have been computed so far."""
        if self.greedy_evaluator is None:
            return self.snapshot
        run_snapshot = self.greedy_evaluator.add_expectations(
            self.snapshot.run, is_verdict_shown=self.snapshot.is_greedy_episode_complete
        )
        return replace(self.snapshot, run=run_snapshot)

    def build_view_model(self, banner: SpanRow | None = None) -> ViewModel:
        """Return the view model. `banner` is the instruction of the lesson in progress, if any."""
        snapshot = self.get_evaluated_snapshot()
        finding = self._displayed_finding
        view = self.active_view
        optimal_episode = self._get_optimal_episode()
        optimal_values = self._get_optimal_values(snapshot.run) if view in OPTIMALITY_VIEWS else None
        heading, text = self._build_text_pane(snapshot, has_banner=banner is not None)
        render_cache = self._get_render_cache(snapshot)

        submitted_table = None
        if finding and view == SUBMITTED_TABLE_VIEW:
            submitted_table = finding.tables
            view = ""
        if submission := self._current_submission:
            snapshot = replace(snapshot, greedy_episode=submission.reference_greedy_episode)
        if self.is_worker_busy:
            snapshot = replace(snapshot, notice=self.progress_description or "Working…")
        return ViewModel(
            snapshot=snapshot,
            terminal_style=self.terminal_style,
            is_large_layout=self.is_large_layout,
            zoom=self.zoom,
            view=view,
            heading=heading,
            text=text,
            is_text_required=_is_paused_at_first_mismatch(snapshot),
            banner=banner,
            optimal_episode=optimal_episode,
            optimal_values=optimal_values,
            overlay=self._select_overlay(optimal_episode, finding),
            submitted_table=submitted_table,
            is_plotext_loaded=self.is_warmed_up,
            scale_history=self._scale_history,
            render_cache=render_cache,
        )

    def _get_render_cache(self, snapshot: SessionSnapshot) -> dict[object, object] | None:
        """Return the cache of parts drawn for recent frames, or None if every part must be redrawn."""
        now = time.monotonic()
        has_recent_input = now <= self._last_input_time + UNCACHED_SECONDS_AFTER_INPUT
        if snapshot.activity != "training" or has_recent_input:
            self._render_cache = {}
            return None
        greedy_episode = snapshot.greedy_episode
        is_expired = greedy_episode is None and now > self._cache_creation_time + RENDER_CACHE_SECONDS
        if is_expired or greedy_episode is not self._cached_greedy_episode:
            self._render_cache = {}
            self._cached_greedy_episode = greedy_episode
            self._cache_creation_time = now
        return self._render_cache

    def _get_optimal_episode(self) -> OptimalEpisode | None:
        """Return the optimal episode, or None if there is none or the search has not finished."""
        if not self.is_warmed_up:
            return None
        config = self.snapshot.run.config
        seed = config.settings.seed if config.world.is_stochastic else None
        key = config.world, config.settings.steps, seed, config.recording is None
        return self.background_cache.get_or_request(
            "optimal episode", key, partial(find_optimal_episode, config)
        )

    def _get_optimal_values(self, run_snapshot: RunSnapshot) -> Tables | None:
        config = run_snapshot.config
        policy_config = config if run_snapshot.method.needs_policy else None
        key = run_snapshot.world, run_snapshot.settings.gamma, policy_config
        return self.background_cache.get_or_request(
            "optimal values", key, partial(compute_true_tables, config)
        )

    def _select_overlay(
        self, optimal_episode: OptimalEpisode | None, finding: Finding | None
    ) -> tuple[str, Episode] | None:
        """Return the label and the episode of the charts' second series."""
        if self.snapshot.first_action_results:
            second_result = self.snapshot.first_action_results[1]
            return f"{self.snapshot.run.world.actions[second_result.action]} 1st", second_result.episode
        if optimal_episode and self.is_optimal_episode_shown:
            return "best", optimal_episode.episode
        if finding and finding.episode is not None:
            return "yours", finding.episode
        return None

    def _build_text_pane(self, snapshot: SessionSnapshot, has_banner: bool) -> tuple[str, list[TextBlock]]:
        """Return the heading and the blocks of the text pane."""
        run_snapshot = snapshot.run
        greedy_episode = snapshot.greedy_episode
        if submission := self._current_submission:
            return "Your file", _describe_finding(submission.finding)
        if snapshot.first_action_results:
            return describe_first_actions(run_snapshot, snapshot.first_action_results)
        if self.is_physics_shown:
            episode = run_snapshot.trajectory if greedy_episode is None else greedy_episode
            return "The physics step", _describe_last_transition(run_snapshot, episode)
        if greedy_episode is not None:
            return self._describe_greedy_episode(snapshot, greedy_episode)
        if run_snapshot.config.is_read_only:
            is_paused = snapshot.activity == "paused"
            is_zoomed = self.zoom == "text"
            return "Your update", describe_logged_updates(
                run_snapshot, self.is_large_layout, is_paused, is_zoomed
            )
        if has_banner and should_offer_tour(run_snapshot):
            return "Start here", []  # The opening hint's keys would contradict the lesson's instruction.
        return _describe_last_update(run_snapshot, self.is_large_layout)

    def _describe_greedy_episode(
        self, snapshot: SessionSnapshot, episode: Episode
    ) -> tuple[str, list[TextBlock]]:
        if snapshot.is_greedy_episode_complete:
            return "Result", self._describe_verdict(snapshot.run, episode)
        if snapshot.activity == "training":
            return "Training", [describe_training(snapshot.run, episode), *describe_stability(snapshot.run)]
        return "Result", ["Driving, without learning."]

    def _describe_verdict(self, run_snapshot: RunSnapshot, greedy_episode: Episode) -> list[TextBlock]:
        optimal_episode = self._get_optimal_episode()
        optimality = None
        if not is_objective_undiscounted_return(run_snapshot):
            key = run_snapshot.config, run_snapshot.revision, run_snapshot.tick
            compute = partial(compute_optimality, run_snapshot)
            optimality = self.background_cache.get_or_request("optimality", key, compute)
        headline, *details = summarize_run(run_snapshot, greedy_episode, optimal_episode, optimality)
        role = VERDICT_ROLE_BY_SUCCESS[is_success(run_snapshot, greedy_episode, optimal_episode, optimality)]
        blocks: list[TextBlock] = [[(headline, role)]]
        if self.zoom != "text":
            if self.is_large_layout:  # The pane has room for the comparison with the optimum.
                blocks += details[:LARGE_LAYOUT_DETAIL_COUNT]
            return [*blocks, create_result_hint(run_snapshot)]
        blocks += details
        if run_snapshot.progress.stop_reason:
            blocks.append(run_snapshot.progress.stop_reason)
        return blocks


def _describe_finding(finding: Finding) -> list[TextBlock]:
    headline, *details = finding.lines
    role = UPDATE_VERDICT_ROLES.get(finding.verdict, "text!")
    return [[(headline, role)], *details, "The car is ours. Yours is the other line in the charts."]


def _describe_last_transition(run_snapshot: RunSnapshot, episode: Episode) -> list[TextBlock]:
    if len(episode) == 0:
        return ["Make a move to see it worked out."]
    world = run_snapshot.world
    transition = _get_last_transition(episode)
    return [*world.explain_transition(*transition), world.describe_unexpected_transition(*transition)]


def _describe_last_update(run_snapshot: RunSnapshot, is_large_layout: bool) -> tuple[str, list[TextBlock]]:
    """Return the heading and the explanation of the last step or backup, or else the opening hint."""
    explanation = run_snapshot.explanation
    progress = run_snapshot.progress
    blocks: list[TextBlock] = []
    if explanation.step:
        return "This step", describe_last_step(run_snapshot, is_large_layout)
    if run_snapshot.tick and explanation.lines:
        if progress.stop_reason:
            blocks.append([(progress.stop_reason, "good")])
        return f"This {run_snapshot.method.tick_name}", [*blocks, *explanation.lines]
    return "Start here", [*create_opening_hint(run_snapshot), *explanation.lines]


def _get_last_transition(episode: Episode) -> tuple[Array, int, Array]:
    """Return the state, the action and the next state of the last step of a non-empty `episode`."""
    return episode.states[-2], int(episode.actions[-1]), episode.states[-1]


def _is_paused_at_first_mismatch(snapshot: SessionSnapshot) -> bool:
    """Return whether the screen shows a student's first wrong update, whose diagnosis must not be cut."""
    breakpoint_tick = snapshot.run.config.breakpoint_tick
    return bool(breakpoint_tick) and snapshot.activity == "paused" and snapshot.run.tick == breakpoint_tick
