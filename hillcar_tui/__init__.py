"""Learn reinforcement learning by hand. docs/python.md describes these names."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hillcar_tui.common.version import __version__ as __version__

if TYPE_CHECKING:
    from hillcar_tui.api import (
        BadInput,
        Episode,
        Finding,
        HillCar,
        Simulation,
        Step,
        check,
        load,
        replay,
        save,
        start,
        sweep,
    )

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


def __getattr__(name: str) -> Any:
    """Import the API lazily, so that `hillcar --help` does not import NumPy."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("hillcar_tui.api"), name)
