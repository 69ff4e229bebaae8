"""Reads world_catalog.toml: what each built-in world teaches, and how the app opens it."""

import tomllib
from pathlib import Path
from typing import NamedTuple


class CatalogEntry(NamedTuple):
    """A built-in world's description, and its defaults in the app. The commands and the API ignore those."""

    description: str
    method: str
    metric: str = "return"
    """The metric of a learner's curve."""
    view: str | None = None
    """The view of the table, or None for the method's default view."""


_GROUP_TABLES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
WORLD_CATALOG = {
    name: CatalogEntry(**fields) for group in _GROUP_TABLES.values() for name, fields in group.items()
}
WORLD_GROUPS = {
    title: {name: WORLD_CATALOG[name].description for name in group} for title, group in _GROUP_TABLES.items()
}
"""The description of each built-in world, by group title and world name."""
BUILTIN_WORLD_NAMES = list(WORLD_CATALOG)
