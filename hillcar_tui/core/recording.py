"""Recorded transitions, which a learner can use instead of sampling a world."""

from typing import Annotated, NamedTuple

import numpy as np

from hillcar_tui.common.stored_keys import Key
from hillcar_tui.common.types import Array


class Recording(NamedTuple):
    """Transition n goes from `states[state_indices[n]]` to `states[next_state_indices[n]]`."""

    states: Annotated[Array, Key("states")]
    state_indices: Annotated[Array, Key("origin")]
    actions: Annotated[Array, Key("action")]
    rewards: Annotated[Array, Key("reward")]
    next_state_indices: Annotated[Array, Key("target")]
    terminal_mask: Annotated[Array, Key("terminal")]
    episode_end_mask: Annotated[Array, Key("last")]
    """Whether transition n is the last of its episode."""

    @property
    def episode_count(self) -> int:
        return int(self.episode_end_mask.sum())

    @property
    def max_episode_length(self) -> int:
        episode_lengths = np.diff(np.flatnonzero(self.episode_end_mask), prepend=-1)
        return int(episode_lengths.max())
