"""The metrics that a learning curve can plot, and the episodes at which a sweep samples its curves."""

from typing import TYPE_CHECKING, NamedTuple

from hillcar_tui.common.errors import make_unknown_name_error

if TYPE_CHECKING:
    from hillcar_tui.common.types import Array

MAX_CURVE_POINTS = 250
"""The limit for a sweep's curve. With more episodes, each point aggregates several consecutive episodes."""


class Metric(NamedTuple):
    title: str
    axis_label: str
    improvement_sign: int
    """1 if higher values are better, and −1 if lower values are."""


METRICS = {
    "return": Metric(title="Training return", axis_label="return", improvement_sign=1),
    "steps": Metric(title="Steps in each episode", axis_label="steps", improvement_sign=-1),
    "error": Metric(
        title="Error against the true values", axis_label="root-mean-square error", improvement_sign=-1
    ),
}


def parse_metric_name(name: str) -> str:
    """Return the key in METRICS that `name` matches, ignoring case, or raise BadInput."""
    metric_name = str(name).strip().lower()
    if metric_name not in METRICS:
        raise make_unknown_name_error("measure", metric_name, METRICS)
    return metric_name


def get_next_metric_name(name: str) -> str:
    """Return the key that follows `name` in METRICS, wrapping around at the end."""
    metric_names = list(METRICS)
    next_index = (metric_names.index(name) + 1) % len(metric_names)
    return metric_names[next_index]


def compute_episodes_per_point(episode_count: int, max_points: int = MAX_CURVE_POINTS) -> int:
    """Return the number of episodes that one curve point aggregates, such as 4 for 1,000 episodes."""
    return max((episode_count + max_points - 1) // max_points, 1)


def compute_point_episodes(episode_count: int, max_points: int = MAX_CURVE_POINTS) -> "Array":
    """Return the last episode of each curve point, such as 4, 8, …, 1,000."""
    import numpy as np  # Deferred, because `--help` imports this module and NumPy is slow to import.

    interval = compute_episodes_per_point(episode_count, max_points)
    return np.minimum(np.arange(interval, episode_count + interval, interval), episode_count)
