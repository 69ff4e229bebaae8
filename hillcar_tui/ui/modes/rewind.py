"""The mode that seeks backward and forward in the run's timeline."""

from dataclasses import replace

from hillcar_tui.session.session import Session
from hillcar_tui.simulation.analysis.provenance import Milestone, find_milestones, get_final_progress
from hillcar_tui.ui.bindings import KeyBinding
from hillcar_tui.ui.dialogs import prompt_for_job
from hillcar_tui.ui.modes.mode import Mode
from hillcar_tui.views.panes.control_bar import BarRow, draw_timeline
from hillcar_tui.views.view_model import ViewModel

MAX_TICK = 1 << 62
"""Greater than any run's length. The session clips it to the last tick."""
PAGES_PER_RUN = 20


class RewindMode(Mode):
    title = "Rewind (r)"
    BINDINGS = [
        KeyBinding(
            "left,u",
            "undo_tick",
            "step",
            key_display="← →",
            tooltip="Go back or forward by one step",
            waits_for="nothing",
        ),
        KeyBinding("right,space", "redo_tick", waits_for="nothing"),
        KeyBinding(
            "up",
            "skip_episodes(-1)",
            "episode",
            key_display="↑ ↓",
            tooltip="Go back or forward by one episode",
            waits_for="episode",
        ),
        KeyBinding("down", "skip_episodes(1)", waits_for="episode"),
        KeyBinding(
            "pageup",
            "skip_page(-1)",
            "leap",
            key_display="pgup pgdn",
            tooltip="Go back or forward by a twentieth of the run",
            waits_for="episode",
        ),
        KeyBinding("pagedown", "skip_page(1)", waits_for="episode"),
        KeyBinding(
            "home",
            "seek_tick(0)",
            key_display="home end",
            tooltip="Go to the start, or to the latest moment",
            waits_for="nothing",
        ),
        KeyBinding("end", f"seek_tick({MAX_TICK})", waits_for="nothing"),
        KeyBinding(
            "tab,l",
            "seek_milestone(1)",
            "landmark",
            tooltip="Go to the next landmark, such as the first goal",
            waits_for="nothing",
        ),
        KeyBinding("shift+tab,L", "seek_milestone(-1)", waits_for="nothing"),
        KeyBinding(
            "g",
            "play_greedy_episode",
            "greedy",
            tooltip="Run the greedy policy as it stood then",
            waits_for="nothing",
        ),
        KeyBinding("j", "prompt_for_position", "jump", tooltip="Jump to an episode and a step, by number"),
        KeyBinding(
            "enter",
            "continue_from_position",
            "go on here",
            tooltip="Stop rewinding, and go on from this step",
            waits_for="nothing",
        ),
        KeyBinding(
            "escape,r",
            "screen.set_mode('drive')",
            "back",
            tooltip="Stop rewinding, and go back to where you were",
            waits_for="nothing",
        ),
    ]

    target_episode: int | None = None
    """The episode that the last key requested, or None if the position is known only from a snapshot."""

    def enter_mode(self) -> None:
        self.target_episode = None

    def action_continue_from_position(self) -> None:
        self.mode_switcher.switch_mode("drive", should_keep_position=True)

    def action_undo_tick(self) -> None:
        self.target_episode = None
        self.worker.submit_job(Session.undo_tick)

    def action_redo_tick(self) -> None:
        self.target_episode = None
        self.worker.submit_job(Session.redo_tick)

    def action_seek_tick(self, tick: int) -> None:
        self.target_episode = None
        self.worker.submit_job(Session.seek_to_tick, tick, coalesce_key="rewind")

    def action_seek_episode(self, episode: int) -> None:
        """Seek to `episode`. Requests that arrive faster than the worker can seek are coalesced."""
        last_episode = self.context.run_snapshot.final_episode_count
        episode = min(max(episode, 0), last_episode + 1)
        # After the last complete episode, the resulting position is known only from the next snapshot.
        self.target_episode = episode if episode <= last_episode else None
        self.worker.submit_job(Session.rewind_to_episode, episode, coalesce_key="rewind")

    def action_skip_episodes(self, offset: int) -> None:
        current_episode = self.target_episode
        if current_episode is None:
            run_snapshot = self.context.run_snapshot
            current_episode = run_snapshot.episode_count
            is_mid_episode = not run_snapshot.progress.is_episode_over and len(run_snapshot.trajectory) > 0
            if is_mid_episode and offset < 0:
                current_episode += 1  # An offset of -1 then seeks to the start of this episode.
        self.action_seek_episode(current_episode + offset)

    def action_skip_page(self, direction: int) -> None:
        episodes_per_page = max(1, self.context.run_snapshot.final_episode_count // PAGES_PER_RUN)
        self.action_skip_episodes(direction * episodes_per_page)

    def action_seek_milestone(self, direction: int) -> None:
        self.target_episode = None
        self.worker.submit_job(Session.rewind_to_milestone, direction)

    def action_play_greedy_episode(self) -> None:
        self.worker.submit_job(Session.play_greedy_episode)

    def action_prompt_for_position(self) -> None:
        self.target_episode = None
        title = "The episode to jump to, and a step if you like, as in 120 7"
        prompt_for_job(self.context, title, "", Session.rewind_to_position)

    def _find_milestones(self) -> list[Milestone]:
        with self.worker.lock:
            return find_milestones(get_final_progress(self.worker.session.active_run))

    def extend_view_model(self, view_model: ViewModel) -> ViewModel:
        return replace(view_model, mode="rewind")

    def build_bar_rows(self, view_model: ViewModel, width: int) -> list[BarRow]:
        run_snapshot = view_model.run_snapshot
        key = run_snapshot.method, run_snapshot.revision, run_snapshot.end_tick
        milestones = self.context.background_cache.get_or_request("milestones", key, self._find_milestones)
        buttons = [
            *self.create_buttons("left", "up"),
            *self.create_buttons("pageup", "j", drop_order=3),
            *self.create_buttons("tab", "g", drop_order=2),
            *self.create_buttons("enter", "escape"),
            *self.create_buttons("question_mark", drop_order=1),
            *self.create_buttons("q", drop_order=3),
        ]
        return [draw_timeline(run_snapshot, milestones or (), width, view_model.terminal_style), buttons]
