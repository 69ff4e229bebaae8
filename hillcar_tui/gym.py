"""The hill car as a Gymnasium environment: `gymnasium.make("hillcar_tui.gym:HillCar-v0")`."""

from typing import Any

import gymnasium
import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.worlds.hill import HILL, HillCar
from hillcar_tui.simulation.run_config import RunConfig

RENDER_WIDTH = 64
RENDER_HEIGHT = 14


class HillCarEnv(gymnasium.Env[Array, Any]):
    """Action 0 is back and 1 is forward, and the observation is (x, ẋ). Keywords are hillcar's settings."""

    metadata = {"render_modes": ["ansi"], "render_fps": 20}

    def __init__(self, render_mode: str | None = None, **settings: Any) -> None:
        self.render_mode = render_mode
        self.settings = RunConfig.from_overrides(HILL, settings).settings
        self.car = HillCar(self.settings)
        low, high = np.array([(axis.low, axis.high) for axis in self.car.grid]).T
        self.observation_space = gymnasium.spaces.Box(low, high, dtype=np.float64)
        self.action_space = gymnasium.spaces.Discrete(len(self.car.actions))
        self._reset_state()

    def _reset_state(self) -> None:
        self.state = self.car.start_state
        self.step_count = 0
        self.thrust = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._reset_state()
        return self.state.copy(), {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise ValueError(f"action must be 0 (back) or 1 (forward), not {action!r}")
        next_state = np.zeros(2)
        reward, is_terminated = self.car.physics.apply_action(self.state, int(action), 0.0, next_state)
        self.state = next_state
        self.step_count += 1
        self.thrust = self.car.controls[action]
        is_truncated = self.step_count >= self.settings.steps
        return self.state.copy(), float(reward), is_terminated, is_truncated, {}

    def render(self) -> Any:
        if self.render_mode != "ansi":
            return None
        from hillcar_tui.views.car.hill import draw_hill
        from hillcar_tui.views.primitives.terminal_style import PLAIN_STYLE

        layout = self.car.get_layout(self.state)
        canvas = draw_hill(layout, self.thrust, RENDER_WIDTH, RENDER_HEIGHT, PLAIN_STYLE)
        lines = ["".join(segment.text for segment in row).rstrip() for row in canvas.render_rows()]
        return "\n".join(lines) + "\n"


gymnasium.register("HillCar-v0", f"{__name__}:HillCarEnv")
