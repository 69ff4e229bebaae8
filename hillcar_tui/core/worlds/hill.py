"""The assignment's car."""

from typing import Any, NamedTuple

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.equations import ExplanationLine, LineRole, build_equation
from hillcar_tui.core.settings import Settings
from hillcar_tui.core.worlds.car import GOAL_X, Car, StateGrid
from hillcar_tui.jit.fast_math import cos
from hillcar_tui.jit.records import ActionRow, StateLike

X_BOUNDS = (-1.5, 0.5)
MAX_SPEED = 5.0
START_X = -0.5


class HillPhysics(NamedTuple):
    """x′ = x + Δt·ẋ and ẋ′ = ẋ + Δt·(−3g·cos(3x) + u·f/m − (k_f/m)·ẋ), each clipped. The reward is x′."""

    grid: StateGrid
    is_snapped: bool
    stagger: int
    dt: float
    gravity: float
    force_per_mass: float
    friction: float

    def write_start_state(self, uniform_sample: float, out: StateLike) -> None:
        out[0] = START_X
        out[1] = 0.0
        if self.is_snapped:
            self.grid.snap_state(out)

    def compute_acceleration(self, x: float, xdot: float, action: int) -> float:
        u = 2 * action - 1
        return -3 * self.gravity * cos(3 * x) - self.friction * xdot + u * self.force_per_mass

    def integrate_euler_step(self, x: float, xdot: float, acceleration: float) -> tuple[float, float]:
        """Return (x′, ẋ′) before clipping."""
        return x + self.dt * xdot, xdot + self.dt * acceleration

    def apply_action(
        self, state: StateLike, action: int, uniform_sample: float, out: StateLike
    ) -> tuple[float, bool]:
        acceleration = self.compute_acceleration(state[0], state[1], action)
        x, xdot = self.integrate_euler_step(state[0], state[1], acceleration)
        out[0] = self.grid.x.clip_value(x)
        out[1] = self.grid.xdot.clip_value(xdot)
        if self.is_snapped:
            self.grid.snap_state(out)
        return out[0], False

    def get_cell(self, state: StateLike) -> int:
        return self.grid.get_cell(state)

    def is_goal(self, state: StateLike, terminal: bool) -> bool:
        return state[0] >= GOAL_X

    def write_features(
        self,
        state: StateLike,
        weight_indices: list[list[int]],
        feature_values: list[list[float]],
        action_offsets: ActionRow,
    ) -> None:
        self.grid.write_tile_features(self.stagger, state, weight_indices, feature_values, action_offsets)


class HillCar(Car):
    """An underpowered car that cannot climb directly from (−0.5, 0) to x = 0.5. No state is terminal."""

    name = "hill"
    actions = ("back", "forward")
    controls = (-1, 1)
    base_physics: HillPhysics
    default_reward = "x"
    max_reward = GOAL_X
    is_scored_by_return = True
    setting_names = ("bins", "dynamics", "reward", "dt", "force", "gravity", "mass", "friction")
    presets = {
        "tuned": {
            "bins": "40x60",
            "alpha": 0.8,
            "gamma": 0.92,
            "initial": 5,
            "explore": "epsilon",
            "epsilon": 0.1,
        }
    }
    demo_scripts = {"10 forward, 1 back, then forward": "f10 b1 f13", "4 back, then forward": "b4 f16"}

    def __init__(self, settings: Settings | None = None) -> None:
        settings = settings or Settings()
        super().__init__(settings, x_bounds=X_BOUNDS, max_speed=MAX_SPEED)
        self.arrow_key_actions = {"left": "back", "right": "forward"}
        self.base_physics = HillPhysics(
            grid=self.grid,
            is_snapped=self.has_exact_cells,
            stagger=self.stagger,
            dt=settings.dt,
            gravity=settings.gravity,
            force_per_mass=settings.force / settings.mass,
            friction=settings.friction,
        )
        self.physics = self._apply_custom_reward(self.base_physics)

    def get_default_settings(self, method_name: str) -> dict[str, Any]:
        if method_name in ("value-iteration", "policy-iteration", "finite-horizon"):
            # The optimal policy for the 20x20 grid does not reach the goal under the continuous dynamics.
            return {"bins": "150x100"}
        return {}

    def explain_transition(self, state: Array, action: int, next_state: Array) -> list[ExplanationLine]:
        physics = self.base_physics
        x, xdot = state.tolist()
        acceleration = physics.compute_acceleration(x, xdot, action)
        unclipped_x, unclipped_xdot = physics.integrate_euler_step(x, xdot, acceleration)
        return [
            build_equation(
                "x′ = {x} + {Δt}·{ẋ}", x, physics.dt, xdot, unclipped_x, role=LineRole.NEXT_POSITION
            ),
            build_equation(
                "ẍ = −3·{g}·{cos(3x)} + {u}·{f/m} − {k_f/m}·{ẋ}",
                physics.gravity,
                cos(3 * x),
                self.controls[action],
                physics.force_per_mass,
                physics.friction,
                xdot,
                acceleration,
            ),
            build_equation(
                "ẋ′ = {ẋ} + {Δt}·{ẍ}",
                xdot,
                physics.dt,
                acceleration,
                unclipped_xdot,
                role=LineRole.NEXT_VELOCITY,
            ),
            *self._explain_step_result((unclipped_x, unclipped_xdot), action, next_state),
        ]

    def apply_settings(self, settings: Settings) -> "HillCar":
        return HillCar(settings)

    @property
    def jacobian_bound(self) -> Array:
        physics = self.base_physics
        return np.array(
            [[1, physics.dt], [9 * physics.gravity * physics.dt, abs(1 - physics.friction * physics.dt)]]
        )


HILL = HillCar()
"""The assignment's world with the default settings."""
