"""Common student mistakes in implementing the hill's equations of motion."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.settings import Settings
from hillcar_tui.core.worlds.axis import GridAxis
from hillcar_tui.core.worlds.car import StateGrid
from hillcar_tui.core.worlds.hill import HillCar

TRACK_PERIOD = 2 * np.pi / 3
MAX_COSINE_X = 1.57
"""The largest |x| for which the car's polynomial approximation of cos(3x) is valid."""
UNBOUNDED_AXIS = GridAxis(low=-np.inf, high=np.inf, point_count=2)

StepFunction = Callable[[Array, int], Array]
"""Maps a state and the control u to the next state."""


class PhysicsMistake(NamedTuple):
    """A faulty step function, with the text that reports it."""

    step_function: StepFunction
    summary: str
    correction: str | None = None

    @property
    def description(self) -> str:
        if self.correction is None:
            return self.summary
        return f"{self.summary}: {self.correction}"


def create_step_function(car: HillCar, **changes: Any) -> StepFunction:
    """Return the unsnapped step function of `car`, with `changes` applied to the fields of its physics."""
    physics = car.base_physics._replace(is_snapped=False, **changes)

    def compute_next_state(state: Array, u: int) -> Array:
        # Without clipping, x can exceed MAX_COSINE_X, so it is shifted by a multiple of the period.
        shift = np.zeros(2)
        if abs(state[0]) > MAX_COSINE_X:
            shift[0] = TRACK_PERIOD * np.round(state[0] / TRACK_PERIOD)
        next_state = np.zeros(2)
        physics.apply_action(state - shift, int(u > 0), 0.0, next_state)
        return next_state + shift

    return compute_next_state


def list_physics_mistakes(car: HillCar, settings: Settings) -> list[PhysicsMistake]:
    """Return the known mistakes in a step, in the order in which the checkers try them."""
    return [
        *_list_integration_mistakes(car),
        *_list_constant_mistakes(car, settings),
        *_list_boundary_mistakes(car),
    ]


def _list_integration_mistakes(car: HillCar) -> list[PhysicsMistake]:
    """Return the mistakes that use an updated state variable where the old one is required."""
    dt = car.base_physics.dt
    correct_step = create_step_function(car)
    unclipped_step = create_step_function(car, grid=StateGrid(UNBOUNDED_AXIS, UNBOUNDED_AXIS))

    def step_with_new_velocity(state: Array, u: int) -> Array:
        next_xdot = correct_step(state, u)[1]
        return np.array([car.grid.x.clip_value(state[0] + dt * next_xdot), next_xdot])

    def step_with_new_unclipped_velocity(state: Array, u: int) -> Array:
        unclipped_xdot = unclipped_step(state, u)[1]
        next_xdot = correct_step(state, u)[1]
        return np.array([car.grid.x.clip_value(state[0] + dt * unclipped_xdot), next_xdot])

    def step_with_new_position(state: Array, u: int) -> Array:
        next_x = correct_step(state, u)[0]
        next_xdot = correct_step(np.array([next_x, state[1]]), u)[1]
        return np.array([next_x, next_xdot])

    velocity_correction = "x′ must use the old ẋ"
    return [
        PhysicsMistake(step_with_new_velocity, "velocity updated before position", velocity_correction),
        PhysicsMistake(
            step_with_new_unclipped_velocity,
            "velocity updated before position, and clipped after",
            velocity_correction,
        ),
        PhysicsMistake(step_with_new_position, "gravity taken at the new position", "ẋ′ must use the old x"),
    ]


def _list_constant_mistakes(car: HillCar, settings: Settings) -> list[PhysicsMistake]:
    """Return the mistakes that use a wrong value for a physical constant."""
    physics = car.base_physics
    create_step = partial(create_step_function, car)
    return [
        PhysicsMistake(
            create_step(friction=physics.friction * settings.mass), "friction uses k_f in place of k_f/m"
        ),
        PhysicsMistake(
            create_step(friction=physics.friction / settings.mass),
            "friction divides by m twice",
            "k_f is 0.5·m, so k_f/m is 0.5",
        ),
        PhysicsMistake(create_step(friction=0.0), "friction is left out"),
        PhysicsMistake(create_step(friction=-physics.friction), "friction has the wrong sign"),
        PhysicsMistake(create_step(gravity=-physics.gravity), "gravity has the wrong sign"),
        PhysicsMistake(create_step(gravity=physics.gravity / 3), "gravity lacks its factor of 3"),
        PhysicsMistake(create_step(force_per_mass=settings.force), "the force is not divided by m"),
        PhysicsMistake(create_step(force_per_mass=-physics.force_per_mass), "u has the wrong sign"),
    ]


def _list_boundary_mistakes(car: HillCar) -> list[PhysicsMistake]:
    """Return the mistakes that omit clipping, or that reset the velocity at a bound of x."""
    x_axis, xdot_axis = car.grid
    create_step = partial(create_step_function, car)
    create_wall_step = partial(_create_wall_step_function, car)
    wall_correction = "clipping x must leave ẋ alone"
    return [
        PhysicsMistake(
            create_step(grid=StateGrid(UNBOUNDED_AXIS, UNBOUNDED_AXIS)),
            "no clipping",
            "x and ẋ must stay within their bounds",
        ),
        PhysicsMistake(create_step(grid=StateGrid(x_axis, UNBOUNDED_AXIS)), "no clipping of ẋ"),
        PhysicsMistake(create_step(grid=StateGrid(UNBOUNDED_AXIS, xdot_axis)), "no clipping of x"),
        PhysicsMistake(create_wall_step(x_axis.low, x_axis.high), "a wall stops the car", wall_correction),
        PhysicsMistake(
            create_wall_step(x_axis.low, x_axis.high, should_stop_inward_motion=False),
            "a wall stops the car that runs into it",
            wall_correction,
        ),
        PhysicsMistake(create_wall_step(x_axis.low), "the left wall stops the car", wall_correction),
        PhysicsMistake(create_wall_step(x_axis.high), "the right wall stops the car", wall_correction),
    ]


def _create_wall_step_function(
    car: HillCar, *wall_positions: float, should_stop_inward_motion: bool = True
) -> StepFunction:
    """Return a step function that sets ẋ to 0 when x is one of `wall_positions`."""
    correct_step = create_step_function(car)

    def compute_next_state(state: Array, u: int) -> Array:
        x, xdot = correct_step(state, u)
        is_moving_outward = xdot * x > 0
        if x in wall_positions and (should_stop_inward_motion or is_moving_outward):
            xdot = 0.0
        return np.array([x, xdot])

    return compute_next_state


def build_faulty_step_functions(car: HillCar, settings: Settings) -> dict[str, StepFunction]:
    """Map the description of each known mistake to its step function."""
    return {mistake.description: mistake.step_function for mistake in list_physics_mistakes(car, settings)}
