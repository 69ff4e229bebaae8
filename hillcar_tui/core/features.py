"""The active features and weights of one state, as a table."""

from typing import NamedTuple

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.worlds.world import World


class FeatureTable(NamedTuple):
    """The features of one state. Each array has a row per legal action and a column per active feature."""

    actions: list[int]
    weight_indices: Array
    """The index of each feature's weight in the full weight vector."""
    feature_values: Array
    weights: Array
    feature_summands: list[list[tuple[int, ...]]]
    """The summands of each feature value, if the course presents it as a sum."""

    @property
    def q(self) -> Array:
        return (self.weights * self.feature_values).sum(axis=1)

    @property
    def has_shared_weights(self) -> bool:
        """Whether all actions use the same weights."""
        return bool((self.weight_indices == self.weight_indices[:1]).all())


def compute_feature_table(world: World, weights: Array, state: Array) -> FeatureTable:
    """Evaluate the features of each legal action in `state`, and look up their `weights`."""
    weight_indices = [[0] * world.active_feature_count for _ in world.actions]
    feature_values = [[0.0] * world.active_feature_count for _ in world.actions]
    action_offsets = [0.0] * len(world.actions)
    world.physics.write_features(state, weight_indices, feature_values, action_offsets)

    legal_actions = [action for action, offset in enumerate(action_offsets) if offset == 0]
    legal_weight_indices = np.array(weight_indices)[legal_actions]
    feature_summands = [
        [world.get_feature_summands(state, action, index) for index in weight_indices[action]]
        for action in legal_actions
    ]
    return FeatureTable(
        actions=legal_actions,
        weight_indices=legal_weight_indices,
        feature_values=np.array(feature_values)[legal_actions],
        weights=weights[legal_weight_indices],
        feature_summands=feature_summands,
    )
