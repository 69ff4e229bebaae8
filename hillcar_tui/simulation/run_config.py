"""The configuration that determines a run before its first tick."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, ClassVar

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.types import Array
from hillcar_tui.core.assignment.logged_updates import LoggedUpdates, LoggedUpdatesRun
from hillcar_tui.core.methods import get_method
from hillcar_tui.core.planning.policies import resolve_fixed_policy
from hillcar_tui.core.process import Method, MethodRun, Problem
from hillcar_tui.core.recording import Recording
from hillcar_tui.core.settings import (
    SETTINGS,
    Settings,
    SettingSpec,
    validate_and_infer_exploration,
    validate_settings,
)
from hillcar_tui.core.worlds.empirical import describe_recording
from hillcar_tui.core.worlds.world import World

ALWAYS_USED_SETTINGS = ("world", "method", "preset", "seed", "steps")


@dataclass(frozen=True, eq=False)
class RunConfig:
    base_world: World
    """The world before any setting is applied to it."""
    settings: Settings
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """The settings that the user specified. Unlike defaults, they persist when the method changes."""
    recording: Recording | None = None
    inherited_policy: Array | None = None
    """Each cell's greedy action in the previous run, which defines the policy named `greedy`."""
    recording_notes: tuple[str, ...] = ()
    """Notes on the ignored contents of the recording's file, such as unused columns."""
    saved_policy: Array | None = None
    """The fixed policy stored in a saved run, so that a change in tie-breaking cannot alter it."""

    is_read_only: ClassVar[bool] = False
    """Whether the run only displays updates that were computed elsewhere, so no setting can alter them."""

    @classmethod
    def from_overrides(
        cls,
        base_world: World,
        overrides: Mapping[str, Any],
        recording: Recording | None = None,
        inherited_policy: Array | None = None,
        recording_notes: tuple[str, ...] = (),
    ) -> "RunConfig":
        """Validate `overrides`, and resolve all other settings to their defaults."""
        validated_overrides = validate_and_infer_exploration(overrides, base_world.parameter_specs)
        world_name = validated_overrides.pop("world", base_world.name)
        if world_name != base_world.name:
            raise BadInput(
                f"world must be {base_world.name!r} in this run, not {world_name!r}; "
                "open another world with hillcar_tui.start(world=...)"
            )
        values = _resolve_setting_values(base_world, validated_overrides)
        if recording is not None:
            values["episodes"] = recording.episode_count
        config = cls(
            base_world=base_world,
            settings=Settings.from_values(values, base_world.parameter_specs),
            overrides=validated_overrides,
            recording=recording,
            inherited_policy=inherited_policy,
            recording_notes=recording_notes,
        )

        has_recording = recording is not None
        has_parameterized_recording = has_recording and base_world.parameter_specs
        if has_parameterized_recording and config.world.legal_mask.shape != base_world.legal_mask.shape:
            assignments = ", ".join(
                f"{name}={values[name]}" for name in base_world.parameter_specs if name in validated_overrides
            )
            raise BadInput(
                f"{assignments} would change the states or actions of the recorded transitions; "
                "pass the world's parameters to hillcar replay"
            )
        reason = get_method_unsupported_reason(config.method, config.world, has_recording)
        if reason is not None:
            raise BadInput(f"{values['method']} {reason}")
        return config

    def derive_config(self, changes: Mapping[str, Any]) -> "RunConfig":
        """Return the configuration of a new run with `changes` applied and the defaults resolved again."""
        changes = validate_and_infer_exploration(changes, self.base_world.parameter_specs)
        preset_values = self.base_world.presets.get(changes.get("preset", ""), {})
        retained_overrides = {
            name: value for name, value in self.overrides.items() if name not in preset_values
        }
        config = RunConfig.from_overrides(
            base_world=self.base_world,
            overrides=retained_overrides | changes,
            recording=self.recording,
            inherited_policy=self.inherited_policy,
            recording_notes=self.recording_notes,
        )
        has_same_cells = (
            config.settings.bins == self.settings.bins and config.world.state_count == self.world.state_count
        )
        if config.inherited_policy is None or has_same_cells:
            return config
        if config.used_settings.get("policy") != "greedy":
            return replace(config, inherited_policy=None)
        if self.world.axes:
            raise BadInput(
                f"the policy greedy comes from a {self.settings.bins} table, so bins cannot change"
            )
        raise BadInput("the policy greedy comes from another table, so the states cannot change")

    def replace_settings(self, changes: Mapping[str, Any]) -> "RunConfig":
        """Return a copy with only `changes` applied. Unlike `derive_config`, it resolves no defaults."""
        values = {name: self.settings[name] for name in self.setting_definitions}
        values.update(changes)
        settings = Settings.from_values(values, self.base_world.parameter_specs)
        return replace(self, settings=settings, overrides={**self.overrides, **changes})

    def create_process(self, seeds: Sequence[int] | None = None) -> MethodRun:
        problem = Problem(
            world=self.world, settings=self.settings, policy=self.fixed_policy, recording=self.recording
        )
        return self.method.create_run(problem, seeds)

    @cached_property
    def world(self) -> World:
        names = (
            *self.base_world.setting_names,
            *self.base_world.feature_setting_names,
            *self.base_world.parameter_specs,
        )
        return _build_world(self.base_world, tuple((name, self.settings[name]) for name in names))

    @property
    def setting_definitions(self) -> dict[str, SettingSpec]:
        """The specification of every setting, with the world's parameters directly after `world`."""
        return {"world": SETTINGS["world"], **self.base_world.parameter_specs, **SETTINGS}

    @property
    def method(self) -> Method:
        return get_method(self.settings.method)

    @property
    def title(self) -> str:
        """The display name of the method or program that computes the updates."""
        return self.method.title

    @property
    def method_setting_names(self) -> tuple[str, ...]:
        """The names of the settings that affect the updates."""
        return self.method.setting_names

    def get_reference_rule(self) -> Callable[..., Any]:
        """Return the rule that a student's updates are checked against, or raise BadInput if it has none."""
        if self.method.rule is None:
            raise BadInput(
                f"updates can be checked against Q-learning or SARSA, but not against {self.method.title}"
            )
        return self.method.rule

    @property
    def breakpoint_tick(self) -> int | None:
        """The tick at which playback pauses, or None."""
        return None

    @cached_property
    def fixed_policy(self) -> Array | None:
        """The fixed policy π[s, a], or None if the method uses none."""
        if self.saved_policy is not None or "policy" not in self.method.setting_names:
            return self.saved_policy
        return resolve_fixed_policy(self.world, self.settings, self.inherited_policy)

    @property
    def is_interactive(self) -> bool:
        """Whether the user or the agent chooses the actions. It is False for a planner or a recording."""
        return not self.method.needs_model and self.recording is None

    @property
    def used_settings(self) -> dict[str, Any]:
        """The values of the settings that affect this world and method."""
        names = {
            *ALWAYS_USED_SETTINGS,
            *self.world.setting_names,
            *self.base_world.parameter_specs,
            *self.method_setting_names,
        }
        if self.method.has_weights:
            names.update(self.world.feature_setting_names)
        return {name: self.settings[name] for name in self.setting_definitions if name in names}

    def find_unused_settings(self, names: Iterable[str]) -> list[str]:
        """Return the settings in `names` that have no effect on the run."""
        inactive_names = {"temperature", "epsilon"} - {self.settings.exploration_setting_name}
        if self.recording is not None:
            inactive_names.add("episodes")
        return [name for name in names if name in inactive_names or name not in self.used_settings]

    def can_change_mid_run(self, changes: Mapping[str, Any]) -> bool:
        """Return whether `changes` can be applied without restarting the run."""
        names = validate_settings(changes, self.base_world.parameter_specs)
        if self.method.needs_model or self.is_read_only:
            return False
        if "gamma" in names and self.method.needs_policy and self.settings.policy == "optimal":
            return False  # The optimal policy depends on γ, and a fixed policy must not change.
        return all(self.setting_definitions[name].is_live for name in names)

    @cached_property
    def summary(self) -> str:
        """A one-line description of the input files. It is empty for a built-in world with no recording."""
        sentences = []
        if self.base_world.summary:
            sentences.append(f"{self.base_world.name}: {self.world.summary}.")
        if self.recording is not None:
            clauses = [describe_recording(self.recording, self.world), *self.recording_notes]
            sentences.append("; ".join(clauses) + ".")
        return " ".join(sentences)


@dataclass(frozen=True, eq=False, kw_only=True)
class UpdateLogConfig(RunConfig):
    """A run that plays back a student's updates. `method` is the one that they are checked against."""

    updates: LoggedUpdates
    """The value that the student's program wrote after each transition of `recording`."""
    script_path: Path | None = None
    """The watched script that produces `updates`, or None for a log file or a loaded run."""

    is_read_only: ClassVar[bool] = True

    @classmethod
    def from_config(cls, config: RunConfig, updates: LoggedUpdates) -> "UpdateLogConfig":
        """Return a run of `updates` with the world, the settings and the recording of `config`."""
        field_values = {spec.name: getattr(config, spec.name) for spec in fields(RunConfig)}
        return cls(**field_values, updates=updates)

    def derive_config(self, changes: Mapping[str, Any]) -> RunConfig:
        """Return an ordinary run that learns from the recording, or this one if `changes` is empty."""
        return super().derive_config(changes) if changes else self

    def create_process(self, seeds: Sequence[int] | None = None) -> MethodRun:
        return LoggedUpdatesRun(self.updates, Problem(self.world, self.settings, recording=self.recording))

    @property
    def title(self) -> str:
        return self.updates.title

    @property
    def method_setting_names(self) -> tuple[str, ...]:
        return ("alpha", "gamma", "alpha_decay", "initial")

    @property
    def breakpoint_tick(self) -> int | None:
        return self.updates.first_mismatch_number or None


def get_method_unsupported_reason(method: Method, world: World, has_recording: bool) -> str | None:
    """Return why `method` cannot run in `world` or on a recording, or None if it can."""
    if world.size_limit_error and method.needs_table:
        return f"cannot run: {world.size_limit_error}; use {_get_default_method_name(world)}"
    if has_recording and method.needs_model:
        return "plans from a model and learns nothing from transitions; use a learner, such as model-based"
    return None


def _get_default_method_name(world: World) -> str:
    return world.get_default_settings("").get("method", Settings.method)


def _resolve_setting_values(base_world: World, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Merge the world's defaults, the method's defaults, the preset and `overrides`.

    Each takes precedence over those before it, except that a setting in a user-defined world takes
    precedence over the method's default.
    """
    method_name = overrides.get("method", _get_default_method_name(base_world))
    preset = overrides.get("preset", Settings.preset)
    if preset not in (Settings.preset, *base_world.presets):
        raise BadInput(f"preset {preset} is for the world {Settings.world}")
    world = _apply_parameters(base_world, overrides)
    user_settings = world.settings if world.is_user_defined else {}
    method_defaults = {
        name: value for name, value in get_method(method_name).defaults.items() if name not in user_settings
    }
    return {
        **base_world.parameter_values,
        **world.get_default_settings(method_name),
        **method_defaults,
        **base_world.presets.get(preset, {}),
        **overrides,
        "world": base_world.name,
        "method": method_name,
    }


def _apply_parameters(base_world: World, overrides: Mapping[str, Any]) -> World:
    """Apply the world parameters in `overrides`, since a world file may derive γ or `steps` from them."""
    if overrides.keys().isdisjoint(base_world.parameter_specs):
        return base_world
    values = validate_settings(base_world.parameter_values, base_world.parameter_specs) | dict(overrides)
    return _build_world(base_world, tuple((name, values[name]) for name in base_world.parameter_specs))


@lru_cache(4)
def _build_world(base_world: World, setting_items: tuple[tuple[str, Any], ...]) -> World:
    """Apply `setting_items` to `base_world`. The cache lets runs share its model and optimal episode."""
    return base_world.apply_settings(Settings.from_values(dict(setting_items), base_world.parameter_specs))
