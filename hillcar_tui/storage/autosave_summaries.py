"""Describes each autosaved run from its metadata, without loading its arrays or its world."""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hillcar_tui.common.formatting import format_count
from hillcar_tui.core.methods import METHODS, get_method
from hillcar_tui.formats.directories import list_autosaves
from hillcar_tui.storage.run_file import CORRUPTION_ERRORS

MAX_LISTED_AUTOSAVES = 200
MAX_TRIVIAL_TICKS = 20
"""A run with no more ticks than this is offered only if there is no longer one."""


class AutosaveSummary(NamedTuple):
    path: Path
    save_time: datetime
    world_name: str
    method_name: str
    progress_text: str
    end_tick: int

    @property
    def description(self) -> str:
        return f"{self.world_name}, {self.method_name}, {self.progress_text}"


class UnreadableAutosave(NamedTuple):
    path: Path
    save_time: datetime

    @property
    def description(self) -> str:
        return f"cannot be read: {self.path.name}"


AutosaveEntry = AutosaveSummary | UnreadableAutosave


def iterate_autosave_entries() -> Iterator[AutosaveEntry]:
    """Yield an entry for each autosave, newest first."""
    for timestamp, path in list_autosaves()[:MAX_LISTED_AUTOSAVES]:
        save_time = datetime.fromtimestamp(timestamp)
        try:
            yield _read_summary(path, save_time)
        except CORRUPTION_ERRORS:
            yield UnreadableAutosave(path, save_time)


def select_offered_autosave(entries: Iterable[AutosaveEntry]) -> AutosaveSummary | None:
    """Return the first readable entry with more than MAX_TRIVIAL_TICKS, or else the first nonempty one."""
    fallback = None
    for entry in entries:
        if isinstance(entry, UnreadableAutosave):
            continue
        if entry.end_tick > MAX_TRIVIAL_TICKS:
            return entry
        if fallback is None and entry.end_tick > 0:
            fallback = entry
    return fallback


def _read_summary(path: Path, save_time: datetime) -> AutosaveSummary:
    """Read only the keys that formats 1 and 2 have in common."""
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        metadata = json.loads(archive["about"].item())
    method_name = metadata["settings"]["method"]
    end_tick = max(tick for tick, _ in metadata["checkpoints"])
    return AutosaveSummary(
        path=path,
        save_time=save_time,
        world_name=Path(metadata["settings"]["world"]).name,
        method_name=Path(method_name).name,
        progress_text=_format_progress(method_name, metadata["last_episode"], end_tick),
        end_tick=end_tick,
    )


def _format_progress(method_name: str, episode_count: int, tick_count: int) -> str:
    progress_unit = "episode"
    tick_name = "step"
    if method_name in METHODS:  # Any other name is a user's rule, which is a learner.
        method = get_method(method_name)
        progress_unit = method.progress_unit
        tick_name = method.tick_name
    if episode_count:
        return format_count(episode_count, progress_unit)
    return format_count(tick_count, tick_name)
