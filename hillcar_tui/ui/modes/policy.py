"""The mode in which the user edits a policy cell by cell, with a preview of its values."""

from dataclasses import replace

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.methods import POLICY_EVALUATION_METHOD, POLICY_ITERATION_METHOD
from hillcar_tui.core.worlds.layouts import WALL
from hillcar_tui.session import what_if
from hillcar_tui.session.run_options import create_manual_policy_settings, get_displayed_policy
from hillcar_tui.session.session import Session
from hillcar_tui.ui.bindings import KeyBinding
from hillcar_tui.ui.modes.inspect import CURSOR_BINDINGS, InspectMode
from hillcar_tui.views.panes.control_bar import BarRow
from hillcar_tui.views.view_model import ViewModel


class ManualPolicyMode(InspectMode, inherit_bindings=False):
    title = "Set a policy (in the : menu)"
    BINDINGS = [
        *CURSOR_BINDINGS,
        KeyBinding(
            "space",
            "cycle_action(1)",
            "next action",
            tooltip="Give the cell its next action; backspace gives the one before",
        ),
        KeyBinding("backspace", "cycle_action(-1)"),
        KeyBinding(
            "shift+right",
            "assign_direction('right')",
            key_display="shift+arrows",
            tooltip="Give the cell the action of that arrow",
        ),
        *(KeyBinding(f"shift+{key}", f"assign_direction('{key}')") for key in ("left", "up", "down")),
        KeyBinding(
            "a",
            "assign_to_all_cells",
            "all",
            tooltip="Give this cell's action to every cell where it is legal",
        ),
        KeyBinding(
            "enter",
            f"start_run('{POLICY_EVALUATION_METHOD}')",
            "evaluate",
            tooltip="Evaluate the policy in a new run",
        ),
        KeyBinding(
            "I",
            f"start_run('{POLICY_ITERATION_METHOD}')",
            "improve",
            tooltip="Start policy iteration from this policy",
        ),
        KeyBinding(
            "escape",
            "screen.set_mode('drive')",
            "my run",
            tooltip="Go back to your own run, which is unchanged",
        ),
    ]

    _policy: Array
    """The action probabilities, indexed by [cell, action]."""

    def enter_mode(self) -> None:
        super().enter_mode()
        self._policy = get_displayed_policy(self.context.run_snapshot)
        self._preview_policy()

    def exit_mode(self) -> None:
        self.worker.submit_job(what_if.close_preview)

    def _preview_policy(self) -> None:
        config = self.context.run_snapshot.config
        overrides = create_manual_policy_settings(config, self._policy, POLICY_EVALUATION_METHOD)
        self.worker.submit_job(what_if.train_variant, overrides, coalesce_key="policy")

    def _list_legal_actions(self) -> list[int]:
        """Return the legal actions of the selected cell."""
        cell = self.selected_cell
        if cell == WALL:
            return []
        return [int(action) for action in np.flatnonzero(self.context.run_snapshot.world.legal_mask[cell])]

    def _assign_action(self, action: int, cells: Array | int) -> None:
        """Give `action` probability 1 in `cells`, which is a cell index or a boolean mask."""
        action_count = self._policy.shape[1]
        self._policy[cells] = np.arange(action_count) == action
        self._preview_policy()

    def action_cycle_action(self, direction: int) -> None:
        legal_actions = self._list_legal_actions()
        if not legal_actions:
            return
        cell = self.selected_cell
        probabilities = self._policy[cell, legal_actions]
        if probabilities.max() == 1:
            index = int(probabilities.argmax()) + direction
        else:  # A stochastic cell has no current action, so start from the first or the last.
            index = 0 if direction > 0 else -1
        self._assign_action(legal_actions[index % len(legal_actions)], cell)

    def action_assign_direction(self, key: str) -> None:
        world = self.context.run_snapshot.world
        if key not in world.arrow_key_actions:
            return
        action = world.get_action_index(world.arrow_key_actions[key])
        if action in self._list_legal_actions():
            self._assign_action(action, self.selected_cell)

    def action_assign_to_all_cells(self) -> None:
        if self._list_legal_actions():
            action = int(self._policy[self.selected_cell].argmax())
            self._assign_action(action, self.context.run_snapshot.world.legal_mask[:, action])

    def action_start_run(self, method_name: str) -> None:
        overrides = create_manual_policy_settings(self.context.run_snapshot.config, self._policy, method_name)
        self.mode_switcher.switch_mode("drive")
        self.worker.submit_job(Session.apply_settings, overrides)

    def extend_view_model(self, view_model: ViewModel) -> ViewModel:
        view_model = view_model.replace_snapshot(greedy_episode=None)
        return replace(super().extend_view_model(view_model), mode="policy")

    def build_bar_rows(self, view_model: ViewModel, width: int) -> list[BarRow]:
        buttons = [
            *self.create_buttons("right", "a", drop_order=2),
            *self.create_buttons("space", "enter", "I", "escape"),
            *self.create_buttons("question_mark", drop_order=1),
            *self.create_buttons("q", drop_order=3),
        ]
        return [buttons]
