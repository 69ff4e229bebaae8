"""The training settings that a check assumes, and the mistakes that other values of them imitate.

A final table does not record its settings. Where correct code with other settings gives the same table as a
mistake, only the settings that the user specifies can decide between the two.
"""

from collections.abc import Iterable
from typing import NamedTuple

from hillcar_tui.core.settings import Settings
from hillcar_tui.simulation.run_config import RunConfig

TRAINING_SETTINGS = ("alpha", "gamma", "explore", "episodes", "steps")
EXPLORATION_SETTINGS = ("explore", "epsilon", "temperature")


class MistakeEquivalence(NamedTuple):
    """The settings with which correct code produces the same table as a mistake."""

    description: str
    deciding_settings: tuple[str, ...] = TRAINING_SETTINGS

    @property
    def explanation(self) -> str:
        return f"Right code gives such values with {self.description}."


EQUIVALENCES = {
    "no-discount": MistakeEquivalence("γ at or near 1, such as --gamma 0.99", ("gamma",)),
    "alpha-swapped": MistakeEquivalence(
        "a larger α, such as --alpha 0.5, or more exploration or longer episodes"
    ),
    "too-few-episodes": MistakeEquivalence("fewer episodes, such as --episodes 1000, or a smaller α"),
    "table-reset": MistakeEquivalence("very few episodes, such as --episodes 1", ("episodes",)),
}


class TrainingAssumptions(NamedTuple):
    settings: Settings
    explicit_setting_names: frozenset[str]
    """The settings that the user specified, directly or by a preset. All others are only assumed."""

    @classmethod
    def from_config(cls, config: RunConfig) -> "TrainingAssumptions":
        preset_values = config.base_world.presets.get(config.settings.preset, {})
        return cls(config.settings, frozenset([*config.overrides, *preset_values]))

    def is_explicit(self, name: str) -> bool:
        return self._resolve_name(name) in self.explicit_setting_names

    def list_assumed_settings(self, names: Iterable[str]) -> tuple[str, ...]:
        """Return the settings in `names` that the user did not specify."""
        return tuple(self._resolve_name(name) for name in names if not self.is_explicit(name))

    def format_request(self, names: Iterable[str]) -> str:
        """Return a sentence that requests the values of the assumed settings `names`."""
        options = " ".join(f"--{name} {self.settings[name]:.12g}" for name in names)
        return f"To decide, give the settings that you trained with, even if they are the assumed {options}."

    def _resolve_name(self, name: str) -> str:
        """Map each exploration setting to ε or τ, since setting either one also selects its strategy."""
        if name in EXPLORATION_SETTINGS:
            return self.settings.exploration_setting_name
        return name
