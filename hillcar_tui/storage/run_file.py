"""Saves and loads a run as one .npz file that NumPy alone can read. The format is in docs/files.md."""

import json
import zipfile
import zlib
from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.stored_keys import deserialize_fields, serialize_fields
from hillcar_tui.common.types import Array
from hillcar_tui.common.version import __version__
from hillcar_tui.core.assignment.logged_updates import LoggedUpdates
from hillcar_tui.core.planning.policies import UserPolicy, create_table_policy
from hillcar_tui.core.recording import Recording
from hillcar_tui.core.settings import SETTINGS, validate_settings
from hillcar_tui.core.user_rule import UserRule
from hillcar_tui.core.worlds.serialization import deserialize_world, serialize_world
from hillcar_tui.core.worlds.world import World
from hillcar_tui.formats.filesystem import expand_path, open_atomic
from hillcar_tui.formats.output_paths import write_output
from hillcar_tui.loaders.world_registry import rebuild_saved_world
from hillcar_tui.simulation.run_config import RunConfig, UpdateLogConfig
from hillcar_tui.simulation.simulation import Simulation
from hillcar_tui.simulation.timeline import Checkpoint, Timeline, TimelineEvent
from hillcar_tui.storage.migrate_v0_2 import migrate_release_0_2

FORMAT_NAME = "hillcar run"
FORMAT_VERSION = 2
ZIP_SIGNATURE = b"PK\x03\x04"
TUPLE_TAG = "$tuple"
MAX_UNCOMPRESSED_BYTES = 1_000_000_000
CORRUPTION_ERRORS = (
    zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, LookupError, TypeError,
    RuntimeError, AttributeError, SyntaxError,
)  # fmt: skip


class SavedRun(NamedTuple):
    """The contents of a run file, independent of its format version."""

    config: RunConfig
    timeline: Timeline
    tick: int


def save(simulation: Simulation, path: str | Path) -> Path | None:
    """Write `simulation` with its history. If that overwrites a file, return the path of its backup."""
    return write_output("save", expand_path(path), partial(write_run, simulation))


def write_run(run: Simulation, path: Path) -> None:
    arrays: dict[str, Any] = _serialize_run(run)
    with open_atomic(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def _serialize_run(run: Simulation) -> dict[str, Array]:
    config_metadata, config_arrays = _serialize_config(run.history.initial_config)
    timeline_metadata, timeline_arrays = _serialize_timeline(run)
    metadata = {"written_by": __version__, **config_metadata, **timeline_metadata}
    arrays = {
        "format": np.array(FORMAT_NAME),
        "version": np.array(FORMAT_VERSION),
        "about": np.array(json.dumps(metadata).encode()),
        **timeline_arrays,
        **serialize_fields(run.tables),
        **config_arrays,
    }
    return {key: array for key, array in arrays.items() if array is not None}


def _serialize_config(config: RunConfig) -> tuple[dict[str, Any], dict[str, Array | None]]:
    """Return the JSON metadata and the arrays of `config`."""
    world = config.world if config.base_world.parameter_specs else config.base_world
    world_metadata, world_arrays = serialize_world(world)
    if "values" in world_metadata:
        world_metadata["values"] = _encode_tuples(world_metadata["values"])
    metadata = {
        "settings": _encode_tuples(config.used_settings),
        "chosen": _encode_tuples(config.overrides),
        "world": world_metadata,
        "notes": config.recording_notes,
        "given_policy": isinstance(config.used_settings.get("policy"), UserPolicy),
        "written": {},
    }
    if isinstance(config.settings.method, UserRule):
        metadata["rule"] = config.settings.method.source

    arrays = {"inherited": config.inherited_policy, "fixed_policy": config.fixed_policy}
    for key, array in world_arrays.items():
        arrays[f"world.{key}"] = array
    if isinstance(config, UpdateLogConfig):
        for key, value in serialize_fields(config.updates).items():
            if isinstance(value, np.ndarray):
                arrays[f"written.{key}"] = value
            else:
                metadata["written"][key] = value
    if config.recording is not None:
        arrays.update(serialize_fields(config.recording, "recording."))
    return metadata, arrays


def _serialize_timeline(run: Simulation) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the JSON metadata and the arrays of the timeline, with a checkpoint at the current tick."""
    timeline = run.timeline
    candidates = [*timeline.checkpoints, run.history.create_checkpoint(), timeline.end_checkpoint]
    checkpoints_by_tick = {checkpoint.tick: checkpoint for checkpoint in candidates if checkpoint}
    checkpoints = [checkpoints_by_tick[tick] for tick in sorted(checkpoints_by_tick)]

    arrays = {}
    lengths_by_key: dict[str, list[int] | None] = {}
    for key in checkpoints[0].state:
        state_arrays = [checkpoint.state[key] for checkpoint in checkpoints]
        if len({array.shape for array in state_arrays}) == 1:
            arrays[f"checkpoints.{key}"] = np.stack(state_arrays)
            lengths_by_key[key] = None
        else:
            arrays[f"checkpoints.{key}"] = np.concatenate(state_arrays)
            lengths_by_key[key] = [len(array) for array in state_arrays]
    metadata = {
        "tick": run.tick,
        "events": [event.to_list() for event in timeline.events],
        "last_episode": timeline.final_episode_count,
        "interval": timeline.checkpoint_interval,
        "checkpoints": [[checkpoint.tick, checkpoint.episode_count] for checkpoint in checkpoints],
        "results": lengths_by_key,
        "approximate": sorted(timeline.approximate_keys),
    }
    return metadata, arrays


def _encode_tuples(value: Any) -> Any:
    """Tag each plain tuple in `value`, since JSON would convert it to a list."""
    if isinstance(value, Mapping):
        return {key: _encode_tuples(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_encode_tuples(item) for item in value]
    if type(value) is tuple:
        return {TUPLE_TAG: [_encode_tuples(item) for item in value]}
    return value


def _decode_tuple(json_object: dict[str, Any]) -> Any:
    if json_object.keys() == {TUPLE_TAG}:
        return tuple(json_object[TUPLE_TAG])
    return json_object


def load(path: str | Path, world: World | None = None) -> Simulation:
    """Load the run in `path`, at the tick at which it was saved.

    `world` is required only for a file in format 1 that stores nothing but its world's name.
    """
    path = expand_path(path)
    try:
        with path.open("rb") as file:
            return _load_from_file(file, world)
    except OSError as error:
        raise BadInput(f"{path}: cannot be read: {error.strerror}") from None
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None


def _load_from_file(file: BinaryIO, world: World | None) -> Simulation:
    signature = file.read(len(ZIP_SIGNATURE))
    if not signature:
        raise BadInput("damaged: the file is empty")
    if signature != ZIP_SIGNATURE:
        raise BadInput("not a hillcar run")
    file.seek(0)
    try:
        with np.load(file, allow_pickle=False) as archive:
            return _restore_run(_read_archive(archive, world))
    except BadInput:  # It is a ValueError, so CORRUPTION_ERRORS would match it.
        raise
    except KeyError as error:
        raise BadInput(f"damaged: the key {str(error)[:80]} is missing") from None
    except CORRUPTION_ERRORS as error:
        raise BadInput(f"damaged, and cannot be loaded ({str(error)[:80]})") from None


def _read_archive(archive: Any, world: World | None) -> SavedRun:
    if sum(entry.file_size for entry in archive.zip.infolist()) > MAX_UNCOMPRESSED_BYTES:
        raise BadInput(f"larger than the limit of {MAX_UNCOMPRESSED_BYTES // 10**6} MB")
    if {"format", "about"}.isdisjoint(archive):
        raise BadInput("not a hillcar run")
    arrays = dict(archive)  # Unlike NumPy's mapping, a dict raises KeyError with only the key.
    if str(arrays["format"]) != FORMAT_NAME:
        raise BadInput("not a hillcar run")
    version = int(arrays["version"])
    if version > FORMAT_VERSION:
        raise BadInput(
            f"saved by a newer hillcar (format {version}; this one reads {FORMAT_VERSION}): "
            "upgrade to open it"
        )
    metadata = json.loads(arrays["about"].item(), object_hook=_decode_tuple)
    if version == 1:
        from hillcar_tui.storage.migrate_v1 import migrate_v1

        return SavedRun(*migrate_v1(metadata, arrays, world))
    if metadata["written_by"] == "0.1.0":  # Release 0.2.0 still reported that version number.
        metadata = migrate_release_0_2(metadata)
    return SavedRun(
        config=_deserialize_config(metadata, arrays),
        timeline=_deserialize_timeline(metadata, arrays),
        tick=metadata["tick"],
    )


def _select_arrays(arrays: Mapping[str, Array], prefix: str) -> dict[str, Array]:
    """Return the arrays whose keys start with `prefix`, with the prefix removed."""
    return {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}


def _deserialize_config(metadata: Mapping[str, Any], arrays: Mapping[str, Array]) -> RunConfig:
    base_world = deserialize_world(metadata["world"], _select_arrays(arrays, "world."), rebuild_saved_world)
    recording = None
    if _select_arrays(arrays, "recording."):
        recording = deserialize_fields(Recording, arrays, "recording.")

    known_names = {*SETTINGS, *base_world.parameter_specs}
    known_overrides = {name: value for name, value in metadata["chosen"].items() if name in known_names}
    overrides = validate_settings(known_overrides, base_world.parameter_specs)
    settings = dict(metadata["settings"])
    if "rule" in metadata:
        settings["method"] = UserRule(settings["method"], None, metadata["rule"])
        overrides["method"] = settings["method"]
    if metadata["given_policy"]:
        settings["policy"] = create_table_policy(settings["policy"], arrays["fixed_policy"])
        overrides["policy"] = settings["policy"]

    config = RunConfig.from_overrides(
        base_world=base_world,
        overrides=overrides | settings,
        recording=recording,
        inherited_policy=arrays.get("inherited"),
        recording_notes=tuple(metadata["notes"]),
    )
    config = replace(config, overrides=overrides, saved_policy=arrays.get("fixed_policy"))
    if metadata["written"]:
        updates = deserialize_fields(LoggedUpdates, metadata["written"] | _select_arrays(arrays, "written."))
        config = UpdateLogConfig.from_config(config, updates)
    _require_keys(settings, config.used_settings, prefix="settings.")
    if config.fixed_policy is not None:
        _require_keys(arrays, ["fixed_policy"])
    return config


def _deserialize_timeline(metadata: Mapping[str, Any], arrays: Mapping[str, Array]) -> Timeline:
    states: list[dict[str, Array]] = [{} for _ in metadata["checkpoints"]]
    for key, lengths in metadata["results"].items():
        joined_array = arrays[f"checkpoints.{key}"]
        state_arrays = joined_array if lengths is None else np.split(joined_array, np.cumsum(lengths)[:-1])
        for state, array in zip(states, state_arrays, strict=True):
            state[key] = np.asarray(array)
    checkpoints = [
        Checkpoint(tick, episode_count, state)
        for (tick, episode_count), state in zip(metadata["checkpoints"], states, strict=True)
    ]
    return Timeline(
        checkpoints=checkpoints,
        checkpoint_interval=metadata["interval"],
        events=[TimelineEvent.from_list(event) for event in metadata["events"]],
        final_episode_count=metadata["last_episode"],
        approximate_keys=frozenset(metadata["approximate"]),
    )


def _require_keys(data: Container[str], required_keys: Iterable[str], prefix: str = "") -> None:
    """Raise KeyError for the first key that `data` lacks, since a default would silently alter the run."""
    for key in required_keys:
        if key not in data:
            raise KeyError(prefix + key)


def _restore_run(saved_run: SavedRun) -> Simulation:
    """Rebuild the run. Every key of the method's state is required, and any other key is ignored."""
    run = Simulation(saved_run.config)
    timeline = saved_run.timeline
    state_keys = run.timeline.checkpoints[0].state.keys()
    _require_keys(timeline.checkpoints[0].state, state_keys, prefix="checkpoints.")
    checkpoints = []
    for checkpoint in timeline.checkpoints:
        state = {key: checkpoint.state[key] for key in state_keys}
        checkpoints.append(checkpoint._replace(state=state))
    run.history.timeline = replace(timeline, checkpoints=checkpoints, loaded_until_tick=timeline.end_tick)
    current_checkpoint = next(checkpoint for checkpoint in checkpoints if checkpoint.tick == saved_run.tick)
    run.history.restore_checkpoint(current_checkpoint)
    return run
