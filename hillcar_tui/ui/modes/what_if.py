"""The mode that overrides settings and previews a full training run with the same seed."""

from dataclasses import replace
from typing import Any

from hillcar_tui.common.formatting import format_number
from hillcar_tui.core.episode import Episode
from hillcar_tui.core.settings import SETTINGS, ChoiceParser
from hillcar_tui.session import what_if
from hillcar_tui.simulation.analysis.run_summary import describe_outcome
from hillcar_tui.simulation.run_config import RunConfig
from hillcar_tui.simulation.session_snapshot import SessionSnapshot
from hillcar_tui.simulation.snapshot import RunSnapshot
from hillcar_tui.ui.bindings import KeyBinding
from hillcar_tui.ui.modes.mode import Mode
from hillcar_tui.views.panes.control_bar import BarControl, BarRow, create_stepper
from hillcar_tui.views.primitives.text_layout import TextBlock
from hillcar_tui.views.view_model import ViewModel

PRIORITY_SETTINGS = (
    "alpha", "gamma", "temperature", "epsilon", "explore", "bins", "dynamics", "force", "mass", "gravity",
)  # fmt: skip
"""These are listed after the world's parameters, and before the other settings."""


class WhatIfMode(Mode):
    title = "What if (y)"
    BINDINGS = [
        KeyBinding(
            "right",
            "adjust_selected_setting(1)",
            "change",
            key_display="← →",
            tooltip="Change the setting, and train again",
            waits_for="nothing",
        ),
        KeyBinding("left", "adjust_selected_setting(-1)", waits_for="nothing"),
        KeyBinding(
            "down,tab",
            "move_selection(1)",
            "setting",
            key_display="↑ ↓",
            tooltip="Pick another setting",
            waits_for="nothing",
        ),
        KeyBinding("up,shift+tab", "move_selection(-1)", waits_for="nothing"),
        KeyBinding(
            "p",
            "toggle_pin",
            "pin",
            tooltip="Pin this run to compare the next ones with it, or unpin it",
            waits_for="evaluation",
        ),
        KeyBinding(
            "enter",
            "adopt_variant",
            "keep this",
            tooltip="Make this your run; the old one is kept",
            waits_for="training",
        ),
        KeyBinding(
            "escape,y",
            "screen.set_mode('drive')",
            "my run",
            tooltip="Go back to your own run, which is unchanged",
            waits_for="nothing",
        ),
    ]

    _base_config: RunConfig
    _overrides: dict[str, Any]
    _selected_name: str
    _should_adopt_variant = False
    _pinned_snapshot: SessionSnapshot | None = None

    def enter_mode(self) -> None:
        self._base_config = self.context.run_snapshot.config
        self._overrides = {}
        self._selected_name = self._list_adjustable_settings()[0]
        self._should_adopt_variant = False
        self._pinned_snapshot = None
        self._train_variant()

    def exit_mode(self) -> None:
        if self._should_adopt_variant:
            self.worker.submit_job(what_if.adopt_variant)
        else:
            self.worker.submit_job(what_if.close_preview)

    def _get_setting_value(self, name: str) -> Any:
        return self._overrides.get(name, self._base_config.settings[name])

    def _list_adjustable_settings(self) -> list[str]:
        """Return the names of the settings that this run uses and that have values to step through."""
        config = self._base_config
        unused_name = "epsilon" if self._get_setting_value("explore") == "softmax" else "temperature"
        used_names = config.used_settings.keys() - {unused_name, "preset"}
        adjustable_names = []
        for name in dict.fromkeys([*config.base_world.parameter_specs, *PRIORITY_SETTINGS, *SETTINGS]):
            if name not in used_names:
                continue
            setting = config.setting_definitions[name]
            if setting.step_values or isinstance(setting.parse, ChoiceParser):
                adjustable_names.append(name)
        return adjustable_names

    def _train_variant(self) -> None:
        overrides = dict(self._overrides)  # A copy, since the worker thread reads it later.
        self.worker.submit_job(what_if.train_variant, overrides, coalesce_key="what-if")

    def action_move_selection(self, direction: int) -> None:
        names = self._list_adjustable_settings()
        index = (names.index(self._selected_name) + direction) % len(names)
        self._selected_name = names[index]
        self.context.request_repaint()

    def action_adjust_selected_setting(self, direction: int) -> None:
        self.action_adjust_override(self._selected_name, direction)

    def action_adjust_override(self, name: str, direction: int) -> None:
        if name not in self._list_adjustable_settings():
            return
        self._selected_name = name
        setting = self._base_config.setting_definitions[name]
        self._overrides[name] = setting.get_adjacent_value(self._get_setting_value(name), direction)
        self._train_variant()

    def action_toggle_pin(self) -> None:
        snapshot = self.context.presenter.get_evaluated_snapshot()
        pinned_snapshot = self._pinned_snapshot
        is_already_pinned = (
            pinned_snapshot is not None and pinned_snapshot.run.settings == snapshot.run.settings
        )
        if snapshot.is_greedy_episode_complete and not is_already_pinned:
            self._pinned_snapshot = snapshot
        else:
            self._pinned_snapshot = None
        self.context.request_repaint()

    def action_adopt_variant(self) -> None:
        self._should_adopt_variant = True
        self.mode_switcher.switch_mode("drive")

    def extend_view_model(self, view_model: ViewModel) -> ViewModel:
        text = list(view_model.text)
        if view_model.is_large_layout:
            setting = self._base_config.setting_definitions[self._selected_name]
            text.append([(f"{self._selected_name}: {setting.help}", "muted")])

        pinned_snapshot = self._pinned_snapshot
        if pinned_snapshot is None or pinned_snapshot.greedy_episode is None:
            return replace(view_model, mode="what if", text=text)
        pinned_episode = pinned_snapshot.greedy_episode
        insertion_index = min(1, len(view_model.text))
        text.insert(insertion_index, self._describe_pinned_run(pinned_snapshot.run, pinned_episode))
        if not self.context.presenter.is_optimal_episode_shown:
            view_model = replace(view_model, overlay=("pinned", pinned_episode))
        pinned_view_model = ViewModel(
            snapshot=SessionSnapshot(pinned_snapshot.run, greedy_episode=pinned_episode),
            terminal_style=view_model.terminal_style,
        )
        return replace(view_model, mode="what if", text=text, pinned=pinned_view_model)

    def _describe_pinned_run(self, pinned_run: RunSnapshot, greedy_episode: Episode) -> TextBlock:
        """Describe the outcome of `pinned_run`, and its settings that differ from the displayed run's."""
        displayed_settings = self.context.run_snapshot.settings
        differences = [
            f"{setting.symbol or name} {pinned_run.settings[name]}"
            for name, setting in self._base_config.setting_definitions.items()
            if displayed_settings[name] != pinned_run.settings[name]
        ]
        label = ", ".join(differences) or "this run"
        if pinned_run.expected_return is None:
            outcome = describe_outcome(pinned_run.world, greedy_episode)
        else:
            outcome = f"expected J = {format_number(pinned_run.expected_return.mean)}"
        return [(f"Pinned ({label}): {outcome}.", "line2")]

    def build_bar_rows(self, view_model: ViewModel, width: int) -> list[BarRow]:
        names = self._list_adjustable_settings()
        selected_index = names.index(self._selected_name)
        steppers = [
            self._create_setting_stepper(name)._replace(drop_order=abs(index - selected_index))
            for index, name in enumerate(names)
        ]
        buttons = [
            *self.create_buttons("down", "right", "p", "enter", "escape"),
            *self.create_buttons("v", drop_order=2),
            *self.create_buttons("question_mark", "q", drop_order=1),
        ]
        return [steppers, buttons]

    def _create_setting_stepper(self, name: str) -> BarControl:
        value = self._get_setting_value(name)
        label = self._base_config.setting_definitions[name].symbol or name.replace("_", " ")
        if name == self._selected_name:
            label = f"▸{label}"
            value_role = "accent!"
        elif value != self._base_config.settings[name]:
            value_role = "good"
        else:
            value_role = "primary"
        return create_stepper(
            label, str(value), action_prefix=f"adjust_override('{name}', ", value_role=value_role
        )
