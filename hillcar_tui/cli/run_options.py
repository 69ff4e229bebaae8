"""Creates or loads the run that a command's options describe."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from hillcar_tui.cli.messages import print_note
from hillcar_tui.cli.parser import format_flag
from hillcar_tui.cli.usage import WORLD_PARAMETER_OPTIONS, Options
from hillcar_tui.common.errors import BadInput
from hillcar_tui.core.settings import (
    SETTINGS,
    normalize_setting_name,
    validate_and_infer_exploration,
    validate_settings,
)
from hillcar_tui.core.user_rule import UserRule
from hillcar_tui.formats.filesystem import expand_path
from hillcar_tui.loaders.setting_files import load_setting_files
from hillcar_tui.loaders.world_registry import open_world
from hillcar_tui.simulation.run_config import RunConfig
from hillcar_tui.simulation.simulation import Simulation


def parse_overrides(options: Options) -> dict[str, Any]:
    """Return the settings and world parameters in `options`. The world validates its parameters later."""
    parameters = {name: options[name] for name in WORLD_PARAMETER_OPTIONS if name in options}
    for assignment in options.get("set", []):
        name, separator, value = assignment.partition("=")
        if not separator:
            raise BadInput(f"--set must be NAME=VALUE, such as p=0.55, got {assignment[:40]!r}")
        parameters[name.upper()] = value
    settings = validate_settings({name: value for name, value in options.items() if name in SETTINGS})
    return load_setting_files(settings) | parameters


def create_config(options: Options, **defaults: Any) -> RunConfig:
    overrides = defaults | parse_overrides(options)
    world = open_world(overrides.pop("world", "hill"))
    return RunConfig.from_overrides(world, overrides)


def open_run(options: Options, on_note: Callable[[str], None] = print_note, **defaults: Any) -> Simulation:
    """Return a new run, a replay or a saved run, with the settings in `options` applied."""
    overrides = parse_overrides(options)
    if "load" in options and "resume" in options:
        raise BadInput("--load and --resume are mutually exclusive")
    is_saved_run = "load" in options or "resume" in options
    if options.get("command") == "replay":
        from hillcar_tui.api import replay

        if is_saved_run:
            raise BadInput("replay starts a new run; hillcar train --load continues a saved one")
        run = replay(expand_path(options["file"]), **overrides)
    elif is_saved_run:
        run = _load_run(options, overrides.get("world"), on_note)
        if isinstance(overrides.get("method"), UserRule):
            run.attach_rule(overrides.pop("method"))
        run = _apply_overrides(run, overrides)
    else:
        run = Simulation(create_config(options, **defaults))
    report_unused_settings(overrides, [run.config])
    return run


def report_unused_settings(names: Iterable[str], configs: Sequence[RunConfig]) -> None:
    """Print a note that lists the settings in `names` that none of the `configs` uses."""

    def is_unused(name: str, config: RunConfig) -> bool:
        normalized_name = normalize_setting_name(name, config.base_world.parameter_specs)
        return bool(config.find_unused_settings([normalized_name]))

    if not configs:
        return
    unused_flags = [format_flag(name) for name in names if all(is_unused(name, config) for config in configs)]
    if unused_flags:
        print_note(f"with these settings, nothing uses {', '.join(unused_flags)}")


def _load_run(options: Options, world_name: str | None, on_note: Callable[[str], None]) -> Simulation:
    from hillcar_tui.storage.autosave import load_latest_autosave
    from hillcar_tui.storage.run_file import load

    world = None if world_name is None else open_world(world_name)
    if "load" in options:
        return load(options["load"], world)
    return load_latest_autosave(on_note)


def _apply_overrides(run: Simulation, overrides: dict[str, Any]) -> Simulation:
    """Apply `overrides` to a loaded run. Raise BadInput for one that cannot change in mid-run."""
    overrides = validate_and_infer_exploration(overrides, run.config.base_world.parameter_specs)
    is_method_changed = overrides.get("method", run.settings.method) != run.settings.method
    if is_method_changed and overrides.get("policy") == "greedy":
        return run.variant(**overrides)

    overrides = {name: value for name, value in overrides.items() if name in run.config.used_settings}
    if overrides.get("world") == run.settings.world:
        _validate_world_source(run)
    for name, value in overrides.items():
        if value != run.settings[name] and not run.config.can_change_mid_run({name: value}):
            raise BadInput(
                f"{format_flag(name)} cannot change in a saved run, which has {run.settings[name]}"
            )
    if overrides.get("episodes", run.episodes) < run.episodes:
        print_note(f"--episodes is a total, and the saved run has done {run.episodes:,} already")
        overrides["episodes"] = run.episodes
    run.change(**overrides)
    return run


def _validate_world_source(run: Simulation) -> None:
    world_name = run.settings.world
    if run.world.source and open_world(world_name).source != run.world.source:
        raise BadInput(f"{world_name} has changed since the run was saved; omit --world to use its copy")
