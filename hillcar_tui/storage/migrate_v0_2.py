"""Supplies the keys that release 0.2.0 did not write to a run in format 2."""

from collections.abc import Mapping
from typing import Any

from hillcar_tui.loaders.world_catalog import BUILTIN_WORLD_NAMES


def migrate_release_0_2(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Return `metadata` with the world's `is_empirical` and `is_user_defined`, inferred from its name."""
    world = metadata["world"]
    if world["kind"] not in ("table", "pacman"):  # A car is stored as its kind alone.
        return dict(metadata)
    name = world["name"]
    is_empirical = name == "recorded" and not world["source"]
    is_user_defined = not (name in BUILTIN_WORLD_NAMES or name.startswith("gym:") or is_empirical)
    return {**metadata, "world": {"is_empirical": is_empirical, "is_user_defined": is_user_defined, **world}}
