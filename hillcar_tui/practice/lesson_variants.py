"""Variants of a lesson: the same questions with other numbers, which are still easy to compute by hand."""

import hashlib
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.stored_keys import serialize_fields
from hillcar_tui.common.types import Array
from hillcar_tui.core.recording import Recording
from hillcar_tui.core.worlds.empirical import build_empirical_world
from hillcar_tui.core.worlds.pacman import PacmanRewards
from hillcar_tui.core.worlds.serialization import deserialize_world, serialize_world
from hillcar_tui.core.worlds.world import World
from hillcar_tui.formats.toml_document import TomlDocument
from hillcar_tui.loaders.world_registry import parse_map_world, rebuild_saved_world
from hillcar_tui.simulation.run_config import RunConfig

T = TypeVar("T")

MAX_DISTINCT_REWARDS = 20
"""A world with more distinct rewards is not solved by hand, so its rewards are not varied."""
REWARD_DIGITS = (1, 2, 3, 4, 5)
ALPHA_OPTIONS = (0.1, 0.2, 0.25, 0.4, 0.5)
LOW_GAMMA_OPTIONS = (0.1, 0.2, 0.4, 0.5, 0.6, 0.8)
HIGH_GAMMA_OPTIONS = (0.8, 0.9, 0.95)
GRID_REWARD_PATTERN = re.compile(r"(?<!\S)[-+−]?[\d.]*\d(?!\S)")


class LessonVariant(NamedTuple):
    """Replaces each number by one that depends only on that number and `version`. Version 0 changes none."""

    version: int

    def _select_option(self, hash_key: object, options: Sequence[T]) -> T:
        """Return one of `options`, selected by a hash of `version` and `hash_key`."""
        digest = hashlib.sha256(f"{self.version} {hash_key}".encode()).digest()
        return options[int.from_bytes(digest[:8]) % len(options)]

    def vary_reward(self, value: float) -> float:
        """Return a reward with the sign and order of magnitude of `value`: −10 gives −10, −20, … or −50."""
        if not value or not self.version:
            return value
        digit = self._select_option(float(value), REWARD_DIGITS)
        exponent = math.floor(math.log10(abs(value)))
        return math.copysign(float(f"{digit}e{exponent}"), value)

    def select_alternatives(self, alternatives: object) -> dict[str, Any]:
        """Select one value for each key of `alternatives`, which is a lesson's `vary` table."""
        if not isinstance(alternatives, dict) or not all(
            isinstance(options, list) and options for options in alternatives.values()
        ):
            raise BadInput(f"vary must map each key to a non-empty list, got {alternatives!r:.40}")
        if not self.version:
            return {}
        return {key: self._select_option(key, options) for key, options in alternatives.items()}

    def vary_config(self, config: RunConfig, fixed_keys: Sequence[str] = ()) -> RunConfig:
        """Return `config` with another α, γ and seed, except for the settings in `fixed_keys`.

        An α or γ of 0 or 1 is unchanged, because a lesson uses it to show a limiting case.
        """
        if not self.version:
            return config
        overrides: dict[str, Any] = {"seed": self.version}
        for name in ("alpha", "gamma"):
            value = config.settings[name]
            if isinstance(value, float) and 0 < value < 1:
                overrides[name] = self._select_option((name, value), _get_setting_options(name, value))
        return config.derive_config({key: value for key, value in overrides.items() if key not in fixed_keys})

    def _vary_reward_array(self, rewards: Array) -> Array:
        distinct_rewards, inverse_indices = np.unique(rewards, return_inverse=True)
        if len(distinct_rewards) > MAX_DISTINCT_REWARDS:
            return rewards
        new_rewards = np.array([self.vary_reward(reward) for reward in distinct_rewards.tolist()])
        return new_rewards[inverse_indices]

    def vary_recording(self, world: World, recording: Recording) -> tuple[World, Recording]:
        """Return `world` and `recording` with other recorded rewards. An empirical `world` is rebuilt."""
        recording = recording._replace(rewards=self._vary_reward_array(recording.rewards))
        if world.is_empirical:
            state_names = [world.cell_name(cell) for cell in range(world.state_count)]
            world = build_empirical_world(world.actions, state_names, recording)
        return world, recording

    def vary_world(self, world: World) -> World:
        """Return `world` with other rewards, and without its note, which may mention the original ones."""
        if not self.version or world.axes:
            return world
        if "start" not in world.parameter_specs and world.source:
            return self._vary_map_world(world.name, world.source)
        metadata, arrays = serialize_world(world)
        new_metadata = metadata | {"note": ""}
        new_arrays = arrays | {"reward": self._vary_reward_array(arrays["reward"])}
        return deserialize_world(new_metadata, new_arrays, rebuild_saved_world)

    def _vary_map_world(self, name: str, source: str) -> World:
        """Rewrite the TOML `source` and parse it again, because a map's layout displays its rewards."""
        document = TomlDocument(name, source)
        if "board" in document.root:
            document.root = serialize_fields(PacmanRewards()) | document.root
        for key, value in list(document.root.items()):
            new_value = "" if key == "note" else self._vary_toml_value(key, value)
            document.set_value(key, new_value)
        return parse_map_world(name, document.source, is_literal=True)

    def _vary_toml_value(self, key: str, value: Any) -> Any:
        """Return `value`, which is stored under `key` in a map's file, with each nested reward varied."""
        if key == "grid":
            return GRID_REWARD_PATTERN.sub(self._vary_grid_reward, value)
        if isinstance(value, Mapping):
            # Feature weights are on the scale of the rewards, so they are varied in the same way.
            return {
                item_key: self._vary_toml_value("reward" if key == "weights" else item_key, item)
                for item_key, item in value.items()
            }
        if isinstance(value, list):
            return [self._vary_toml_value(key, item) for item in value]
        if key.endswith("reward"):
            return self.vary_reward(value)
        return value

    def _vary_grid_reward(self, match: re.Match[str]) -> str:
        reward = float(match[0].replace("−", "-"))
        return f"{self.vary_reward(reward):g}"


def _get_setting_options(name: str, value: float) -> Sequence[float]:
    """Return the possible replacements for `value` of the setting `name`, which is "alpha" or "gamma"."""
    if name == "alpha":
        return ALPHA_OPTIONS
    if value > max(LOW_GAMMA_OPTIONS):
        return HIGH_GAMMA_OPTIONS
    return LOW_GAMMA_OPTIONS
