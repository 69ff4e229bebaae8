"""Seekable streams of uniform samples in [0, 1). A run's random state is only its offset in the stream."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from hillcar_tui.common.types import Array

MAX_BUFFER_SIZE = 1 << 19
"""The most samples per read. Smaller reads would return to Python more often, where threads share the GIL."""


@lru_cache(1024)
def _get_seed_sequence(seed: int) -> np.random.SeedSequence:
    """Cache the sequence: creating one takes longer than a short run, and all rows of a sweep share seeds."""
    return np.random.SeedSequence(seed)


class RandomStream:
    """One independent stream for each seed."""

    def __init__(self, seeds: Sequence[int]) -> None:
        self._bit_generators = [np.random.PCG64(_get_seed_sequence(seed)) for seed in seeds]
        self._offsets = [0] * len(seeds)
        self._buffer = np.empty(0)

    def read_samples(self, offsets: Array, sample_count: int) -> Array:
        """Return `sample_count` samples per seed, starting at `offsets`. The next call overwrites them."""
        total_count = len(self._bit_generators) * sample_count
        # The buffer is reused, because the page faults of a new one cost more than filling it.
        if total_count > len(self._buffer):
            self._buffer = np.empty(total_count)
        samples = self._buffer[:total_count].reshape(-1, sample_count)
        for seed_index, offset in enumerate(offsets.tolist()):
            bit_generator = self._bit_generators[seed_index]
            bit_generator.advance(offset - self._offsets[seed_index])
            np.random.Generator(bit_generator).random(out=samples[seed_index])
            self._offsets[seed_index] = offset + sample_count
        return samples
