"""Verifies a rounded trajectory step by step with interval arithmetic, under one motion model."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.assignment.faulty_dynamics import StepFunction
from hillcar_tui.core.assignment.interpretations import TIE_BREAKS, Interpretation, InterpretedPhysics
from hillcar_tui.core.worlds.hill import HILL, HillCar

DOUBLE_PRECISION_ERROR = 1e-13
SINGLE_PRECISION_ERROR = 2e-6
"""The maximum floating-point error of one step, in each precision."""
GRID_POINT_TOLERANCE = 1e-8
"""The maximum offset that an interpretation adds to its grid points to break ties."""
SNAP_PROBE_OFFSET = 1e-6
CURVATURE_FACTOR = 40
"""Bounds the second-order error of one step, in units of Δt · g · (the interval's radius in x)²."""
RADIUS_PER_WIDTH = 0.501
"""Half of an interval's width, plus a safety margin."""
CORNER_SIGNS = np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)])
SNAPPING_MODES = {
    "nearest point": ("snapped to the {} grid", "down"),
    "equal bins": ("snapped to {} bin centres", "up"),
    "digitize − 1": ("snapped down to the {} grid, as digitize − 1 does", "up"),
    "digitize": ("snapped up to the {} grid, as digitize does", "up"),
}
"""The description template and the default tie-break of each discretization."""


class SubmittedTrajectory(NamedTuple):
    u: Array
    """The action of each row: −1 or +1, or 0 if the cell is empty."""
    states: Array
    tolerance: Array
    """The maximum rounding error of each element of `states`."""


class StartMode(Enum):
    SNAPPED = auto()
    """The assignment's start state, snapped if the motion model has a grid."""
    EXACT = auto()
    SUBMITTED = auto()
    """The first row of the submitted trajectory."""


class MotionModel(NamedTuple):
    """Valid dynamics of the car. It represents all the interpretations that produce the same trajectory."""

    name: str
    snapping_physics: tuple[InterpretedPhysics, ...] = ()
    """The physics that snap the state: none for real dynamics, and two if ties may break either way."""
    step_error: float = DOUBLE_PRECISION_ERROR
    start_mode: StartMode = StartMode.SNAPPED

    @property
    def is_snapped(self) -> bool:
        return bool(self.snapping_physics)

    def snap_state(self, state: Array, submitted_state: Array) -> Array:
        """Snap `state` to the grid. Break an ambiguous tie towards `submitted_state`."""
        if not self.is_snapped:
            return state
        x, xdot = state
        grid_points = np.array(
            [(physics.x.snap_value(x), physics.xdot.snap_value(xdot)) for physics in self.snapping_physics]
        )
        nearest_indices = abs(grid_points - submitted_state).argmin(axis=0)
        return grid_points[nearest_indices, (0, 1)]

    def is_reachable_state(self, state: Array, tolerance: Array) -> bool:
        """Return whether `state` is within `tolerance` of a grid point, or the model has no grid."""
        if not self.is_snapped:
            return True
        # `digitize` may map a grid point to its neighbour, so both sides of `state` are probed.
        offset = tolerance + SNAP_PROBE_OFFSET
        grid_points = np.array([self.snap_state(probe, state) for probe in (state - offset, state + offset)])
        is_near = abs(grid_points - state) <= tolerance + GRID_POINT_TOLERANCE
        return bool(is_near.any(axis=0).all())


def list_valid_motion_models(car: HillCar, bins: str) -> list[MotionModel]:
    """Return every motion model that counts as correct, the most likely first."""
    snapping_models = []
    for discretization in SNAPPING_MODES:
        snapping_models += _list_snapping_models(car, discretization, bins)
    exact_start_models = [
        model._replace(name=f"{model.name}, from the exact start", start_mode=StartMode.EXACT)
        for model in snapping_models
    ]
    return [
        MotionModel("real dynamics"),
        MotionModel("real dynamics, in single precision", step_error=SINGLE_PRECISION_ERROR),
        *snapping_models,
        *exact_start_models,
    ]


def _list_snapping_models(car: HillCar, discretization: str, bins: str) -> list[MotionModel]:
    """Return a motion model for each tie-break of `discretization`."""
    name_template, default_tie_break = SNAPPING_MODES[discretization]
    name = name_template.format(bins)
    opposite_tie_break = "up" if default_tie_break == "down" else "down"
    physics_by_tie_break = {
        tie_break: Interpretation(discretization, tie_break).create_physics(car) for tie_break in TIE_BREAKS
    }
    default_physics = physics_by_tie_break.pop(default_tie_break)
    opposite_physics = physics_by_tie_break.pop(opposite_tie_break)

    mixed_name = f"{name}, ties either way"
    models = [
        MotionModel(name, (default_physics,), GRID_POINT_TOLERANCE),
        MotionModel(f"{name}, ties {opposite_tie_break}ward", (opposite_physics,), GRID_POINT_TOLERANCE),
        MotionModel(mixed_name, (default_physics, opposite_physics), GRID_POINT_TOLERANCE),
    ]
    for physics in physics_by_tie_break.values():
        models.append(MotionModel(mixed_name, (physics,), GRID_POINT_TOLERANCE))
    return models


def find_first_mismatch(
    trajectory: SubmittedTrajectory, step_function: StepFunction, model: MotionModel, car: HillCar
) -> tuple[int, Array]:
    """Return the index of the first row that `model` cannot produce, and the expected state of that row.

    The index is the row count if every row matches. Submitted values are rounded, so this tracks an interval
    that contains the true state: `step_function` maps the interval, and each row then narrows it.
    """
    u, states, tolerance = trajectory
    expected_state = HILL.start_state
    radius = np.zeros(2)
    if model.start_mode is StartMode.SNAPPED:
        expected_state = model.snap_state(expected_state, states[0])
    elif model.start_mode is StartMode.SUBMITTED:
        expected_state = states[0]
        radius = tolerance[0] + model.step_error

    for row_index, submitted_state in enumerate(states):
        low = np.maximum(expected_state - radius, submitted_state - tolerance[row_index] - model.step_error)
        high = np.minimum(expected_state + radius, submitted_state + tolerance[row_index] + model.step_error)
        if (low > high).any():
            return row_index, expected_state
        if row_index + 1 == len(states):
            break
        if model.is_snapped:
            next_state = step_function(expected_state, u[row_index])
            expected_state = model.snap_state(next_state, states[row_index + 1])
        else:
            expected_state, radius = _propagate_interval(low, high, u[row_index], step_function, car)
            radius += model.step_error
    return len(states), expected_state


def _propagate_interval(
    low: Array, high: Array, u: int, step_function: StepFunction, car: HillCar
) -> tuple[Array, Array]:
    """Return the centre and the radius of an interval that contains the image of [`low`, `high`]."""
    centre = (low + high) / 2
    radius = (high - low) / 2
    next_corners = np.array([step_function(corner, u) for corner in centre + radius * CORNER_SIGNS])
    next_low = next_corners.min(axis=0)
    next_high = next_corners.max(axis=0)
    curvature_error = CURVATURE_FACTOR * car.base_physics.dt * car.base_physics.gravity * radius[0] ** 2
    return (next_low + next_high) / 2, RADIUS_PER_WIDTH * (next_high - next_low) + curvature_error
