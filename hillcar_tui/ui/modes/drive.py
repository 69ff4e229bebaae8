"""The default mode, in which the user takes actions, steps the agent and trains it."""

from hillcar_tui.common.formatting import format_number
from hillcar_tui.session.session import Session
from hillcar_tui.simulation.snapshot import RunSnapshot
from hillcar_tui.ui.bindings import KEY_LABELS, KeyBinding
from hillcar_tui.ui.modes.mode import Mode
from hillcar_tui.views.panes.control_bar import BarControl, BarRow, create_button, create_stepper
from hillcar_tui.views.view_model import ViewModel


class DriveMode(Mode):
    title = "Drive and train"
    BINDINGS = [
        KeyBinding(
            "left",
            "act_in_direction('left')",
            key_display="arrows",
            tooltip="Take that action by hand, and let the agent learn from it",
            waits_for="nothing",
        ),
        *(
            KeyBinding(key, f"act_in_direction('{key}')", waits_for="nothing")
            for key in ("right", "up", "down")
        ),
        KeyBinding(
            "1",
            "act_by_index(0)",
            key_display="1 to 9",
            tooltip="Take the action with that number",
            waits_for="nothing",
        ),
        *(KeyBinding(str(index + 1), f"act_by_index({index})", waits_for="nothing") for index in range(1, 9)),
        KeyBinding(
            "space",
            "take_step",
            "step",
            tooltip="Let the agent take one step, or a planner do one backup",
            waits_for="nothing",
        ),
        KeyBinding("u", "undo_tick", "undo", tooltip="Undo a step", waits_for="nothing"),
        KeyBinding(
            "e", "finish_episode", tooltip="Finish the episode, or a planner's sweep", waits_for="nothing"
        ),
        KeyBinding("n", "start_episode", tooltip="Start a new episode", waits_for="nothing"),
        KeyBinding(
            "t",
            "toggle_training",
            "train",
            tooltip="Train slowly enough to watch, or pause",
            waits_for="nothing",
        ),
        KeyBinding(
            "f", "finish_training", "finish", tooltip="Finish the training at full speed", waits_for="nothing"
        ),
        KeyBinding(
            "g",
            "play_greedy_episode",
            "greedy",
            tooltip="Run the greedy policy, without learning",
            waits_for="nothing",
        ),
        KeyBinding(
            "enter",
            "screen.resume_lesson",
            tooltip="Go on with the lesson, or start the tour on the opening screen",
        ),
        KeyBinding(
            "escape",
            "screen.close_overlays",
            tooltip="Stop playing; close the zoom, the physics or a checked file; or end the lesson",
        ),
    ]

    def action_take_step(self) -> None:
        self.worker.submit_job(Session.take_step)

    def action_undo_tick(self) -> None:
        self.worker.submit_job(Session.undo_tick)

    def action_finish_episode(self) -> None:
        self.worker.submit_job(Session.finish_episode)

    def action_toggle_training(self) -> None:
        self.worker.submit_job(Session.toggle_training)

    def action_finish_training(self) -> None:
        self.worker.submit_job(Session.finish_training)

    def action_play_greedy_episode(self) -> None:
        self.worker.submit_job(Session.play_greedy_episode)

    def action_start_episode(self) -> None:
        self.worker.submit_job(Session.start_episode)

    def action_act_in_direction(self, direction: str) -> None:
        self.worker.submit_job(Session.act_in_direction, direction)

    def action_act_by_index(self, index: int) -> None:
        self.worker.submit_job(Session.act_by_number_key, index)

    def action_change_speed(self, direction: int) -> None:
        self.worker.submit_job(Session.change_speed, direction)

    def action_change_time_step(self, direction: int) -> None:
        self.worker.submit_job(Session.change_time_step, direction)

    def build_bar_rows(self, view_model: ViewModel, width: int) -> list[BarRow]:
        """Return only the controls that apply to the current state, since the help page lists every key."""
        if view_model.activity == "paused":
            controls = self._create_paused_controls(view_model)
        else:
            controls = self._create_animation_controls(view_model)
        return [[*controls, *self.create_buttons("question_mark", "q")]]

    def _create_animation_controls(self, view_model: ViewModel) -> list[BarControl]:
        if view_model.activity == "training":
            pause_button = create_button("t", "pause")
        else:
            pause_button = create_button("escape", "pause", key_label="esc")
        speed_text = format_number(self.context.presenter.snapshot.speed, 3)
        return [
            pause_button,
            *self.create_buttons("f"),
            create_stepper("speed", speed_text, action_prefix="change_speed("),
            *self.create_buttons("v"),
        ]

    def _create_paused_controls(self, view_model: ViewModel) -> list[BarControl]:
        run_snapshot = view_model.run_snapshot
        method = run_snapshot.method
        if run_snapshot.is_finished and view_model.greedy_episode is not None:
            controls = [*self.create_buttons("g"), *self.create_buttons("i", "E", drop_order=1)]
        elif method.needs_model:
            controls = [
                *self._create_action_controls(run_snapshot),
                create_button("space", method.tick_name),
                create_button("e", method.boundary_name, drop_order=1),
                *self.create_buttons("u", drop_order=2),
                create_button("t", "plan"),
            ]
        else:
            controls = [
                *self._create_action_controls(run_snapshot),
                *self.create_buttons("space"),
                *self.create_buttons("u", drop_order=1),
                *self.create_buttons("t"),
            ]
        if method.has_time_indexed_tables and run_snapshot.is_finished:
            time_text = str(run_snapshot.time_step)
            controls.append(create_stepper("time", time_text, action_prefix="change_time_step("))
        return [
            *controls,
            *self.create_buttons("r"),
            *self.create_buttons("y", drop_order=1),
            *self.create_buttons("k", drop_order=3),
            *self.create_buttons("v", drop_order=2),
            *self.create_buttons("w", "m", drop_order=3),
            *self.create_buttons("colon"),  # Never omitted: it is the only way to the commands without a key.
        ]

    def _create_action_controls(self, run_snapshot: RunSnapshot) -> list[BarControl]:
        """Return the controls for taking an action manually: the arrow keys, or else the action menu."""
        world = run_snapshot.world
        if not run_snapshot.config.is_interactive:
            return []
        if not world.arrow_key_actions:
            return [BarControl([(":", "accent!", "open_action_menu"), (" act", "text", "open_action_menu")])]
        arrow_parts = [
            (KEY_LABELS[key], "accent!", f"act_in_direction('{key}')")
            for key in ("left", "up", "down", "right")
            if key in world.arrow_key_actions
        ]
        label = " drive" if world.axes else " move"
        return [BarControl([*arrow_parts, (label, "text", "")])]
