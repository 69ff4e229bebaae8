"""Reads a car's episode, given as columns u, x and xdot, as a recording."""

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.recording import Recording
from hillcar_tui.core.worlds.layouts import CarLayout
from hillcar_tui.core.worlds.world import World
from hillcar_tui.formats.delimited_text import DelimitedTable, parse_float_or_nan

ALIAS_SUFFIXES = ("", "s", "hist", "history", "log", "traj", "vec", "list", "vals", "values", "t", "n", "k")


def expand_aliases(*names: str) -> tuple[str, ...]:
    """Return each of `names` with each of ALIAS_SUFFIXES: x gives x, xs, xhist, xlog and so on."""
    return tuple(name + suffix for suffix in ALIAS_SUFFIXES for name in names)


TRAJECTORY_COLUMNS = {
    "u": (*expand_aliases("u", "action", "control"), "a"),
    "x": expand_aliases("x", "position", "pos"),
    "xdot": expand_aliases(
        "xdot", "ẋ", "v", "velocity", "velocities", "vel", "x'", "dx", "xd", "dxdt", "speed"
    ),
}
STATE_TOLERANCE = 1e-5
"""The allowed error in x and xdot. It covers rounding to six decimals, but not a wrong action."""


def read_car_episode(table: DelimitedTable, world: World | None) -> Recording:
    """Read the episode. `table` has no rewards, so `world` supplies them, and must reproduce each step."""
    layout = None if world is None else world.get_layout(world.start_state)
    if world is None or not isinstance(layout, CarLayout):
        raise table.make_error(
            "this is a car's episode; replay it with --world hill or --world classic-car, "
            "or test it with hillcar check"
        )
    rows = table.read_rows(TRAJECTORY_COLUMNS, omittable_column="u")
    if len(rows) < 2:
        raise table.make_error(f"an episode must have at least 2 rows, not {len(rows)}")
    logged_states = _parse_states(table, rows)
    states = np.clip(logged_states, [layout.x.low, layout.xdot.low], [layout.x.high, layout.xdot.high])

    actions = []
    rewards = []
    terminal_flags = []
    next_state = np.zeros(2)
    for index, (line_number, (control_text, _, _)) in enumerate(rows[:-1]):
        control = parse_float_or_nan(control_text)
        if control not in layout.controls:
            allowed_controls = " or ".join(map(str, layout.controls))
            message = f"u must be {allowed_controls} in the world {world.name}, not {control_text[:40]!r}"
            raise table.make_error(message, line_number)
        action = layout.controls.index(int(control))
        reward, is_terminal = world.physics.apply_action(states[index], action, 0.0, next_state)
        step_errors = abs(next_state - logged_states[index + 1])
        clipping_errors = abs(states[index] - logged_states[index])
        if max(*step_errors, *clipping_errors) > STATE_TOLERANCE:
            raise table.make_error(
                f"with these settings, {world.name} does not reproduce the next row from this row; "
                "give the settings that made the file, or test it with hillcar check",
                line_number,
            )
        actions.append(action)
        rewards.append(reward)
        terminal_flags.append(is_terminal)

    state_indices = np.arange(len(actions))
    terminal_mask = np.array(terminal_flags)
    return Recording(
        states=states,
        state_indices=state_indices,
        actions=np.array(actions),
        rewards=np.array(rewards),
        next_state_indices=state_indices + 1,
        terminal_mask=terminal_mask,
        episode_end_mask=terminal_mask | (state_indices == state_indices[-1]),
    )


def _parse_states(table: DelimitedTable, rows: list[tuple[int, list[str]]]) -> Array:
    states = []
    for line_number, (_, x_text, xdot_text) in rows:
        x = table.parse_cell(x_text, "x", line_number)
        xdot = table.parse_cell(xdot_text, "xdot", line_number)
        states.append((x, xdot))
    return np.array(states)
