"""The public Python API. Its functions are named after the commands."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from os import PathLike, fspath
from typing import Any

from hillcar_tui.checking.check_files import check_file, check_files, list_files
from hillcar_tui.checking.finding import Finding
from hillcar_tui.common.errors import BadInput
from hillcar_tui.core.episode import Episode
from hillcar_tui.core.methods import get_method
from hillcar_tui.core.results import Step
from hillcar_tui.core.settings import Settings, validate_settings
from hillcar_tui.core.worlds.hill import HillCar
from hillcar_tui.core.worlds.world import World
from hillcar_tui.formats.filesystem import expand_path
from hillcar_tui.loaders.recordings.transitions import find_recording, read_recording
from hillcar_tui.loaders.setting_files import load_setting_files
from hillcar_tui.loaders.world_registry import create_world_from_object, open_world
from hillcar_tui.simulation.run_config import RunConfig
from hillcar_tui.simulation.simulation import Simulation
from hillcar_tui.simulation.sweep import create_sweep_entry, expand_combinations, run_sweep
from hillcar_tui.simulation.sweep_results import SweepResult
from hillcar_tui.storage.run_file import load, save

__all__ = [
    "BadInput",
    "Episode",
    "Finding",
    "HillCar",
    "Simulation",
    "Step",
    "check",
    "load",
    "replay",
    "save",
    "start",
    "sweep",
]

PathArgument = str | PathLike[str]


def start(world: Any = "hill", **settings: Any) -> Simulation:
    """Start a run in `world`: a built-in name, a file path, gym:ID, or an object that describes a world."""
    return Simulation(RunConfig.from_overrides(_resolve_world(world), load_setting_files(settings)))


def _resolve_world(world: Any) -> World:
    if isinstance(world, str | PathLike):
        return open_world(fspath(world))
    return create_world_from_object(world)


def replay(file: PathArgument, world: Any = None, **settings: Any) -> Simulation:
    """Start a run whose steps are the transitions in `file`."""
    settings = load_setting_files(settings)
    requested_world = None
    if world is not None:
        requested_world = start(world, **settings).world
    method_setting = validate_settings({"method": settings.get("method", Settings.method)})
    method = get_method(method_setting["method"])
    base_world, recording, notes = read_recording(
        find_recording(fspath(file)), requested_world, method.needs_whole_episodes
    )
    return Simulation(RunConfig.from_overrides(base_world, settings, recording, recording_notes=notes))


def check(path: PathArgument, world: Any = None, **settings: Any) -> Finding | list[Finding]:
    """Check the file `path` and return its finding, or a list of findings if `path` is a directory.

    No code in the files is executed.
    """
    is_world_explicit = world is not None
    base_world = _resolve_world(world if is_world_explicit else "hill")
    config = RunConfig.from_overrides(base_world, load_setting_files(settings))
    input_path = expand_path(path)
    if input_path.is_dir():
        return list(check_files(list_files([input_path]), config, is_world_explicit))
    return check_file(input_path, config, is_world_explicit)


def sweep(
    vary: Mapping[str, Sequence[Any]] | None = None,
    seeds: int = 100,
    *,
    measure: str | None = None,
    executor: Executor | None = None,
    progress: Callable[[float, list[SweepResult]], bool | None] | None = None,
    **settings: Any,
) -> list[SweepResult]:
    """Train seeds 0 to `seeds` − 1 for every combination of `vary`, and return a result for each.

    `measure` is "return", "steps" or "error". `executor` defaults to one thread for each core. `progress`
    receives the completed fraction and the completed results, and returns True to cancel.
    """
    worlds_by_id: dict[int, World] = {}  # An object that describes a world may be unhashable.
    entries = []
    for combination in expand_combinations(vary or {}):
        overrides = load_setting_files(settings | combination)
        world = overrides.pop("world", "hill")
        if id(world) not in worlds_by_id:
            worlds_by_id[id(world)] = _resolve_world(world)
        config = RunConfig.from_overrides(worlds_by_id[id(world)], overrides)
        entries.append(create_sweep_entry(combination, config))
    return run_sweep(entries, seed_count=seeds, executor=executor, on_progress=progress, metric=measure)
