"""One axis of a car's state grid."""

import math
from typing import Any, NamedTuple

from hillcar_tui.jit.primitives import select_max, select_min


class GridAxis(NamedTuple):
    """`point_count` evenly spaced points from `low` to `high`, inclusive."""

    low: float
    high: float
    point_count: int

    def clip_value(self, value: float) -> float:
        return select_min(select_max(value, self.low), self.high)

    def to_grid_units(self, value: float) -> float:
        """Map `value` linearly from [low, high] to [0, point_count − 1]."""
        return (value - self.low) / (self.high - self.low) * (self.point_count - 1)

    def find_nearest_index(self, value: float) -> int:
        """Return the index of the point nearest to `value`. An exact tie selects the lower index."""
        return math.ceil(self.to_grid_units(value) - 0.5)

    def get_point(self, index: Any) -> Any:
        """Return the coordinate of the point at `index`, which may be an array."""
        return self.low + (self.high - self.low) * index / (self.point_count - 1)

    @property
    def spacing(self) -> float:
        """The distance between adjacent points."""
        return float(self.get_point(1) - self.low)
