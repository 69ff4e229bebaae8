"""`hillcar check` on trajectories from an independent simulator with injected mistakes."""

import math
import random
from pathlib import Path

import numpy as np
import pytest

GOAL_ACTIONS = [-1] * 4 + [1] * 22 + [-1] * 14
"""Actions that reach the goal, and so exercise the clipping at the wall."""


def return_exact_value(value, low, high):
    return value


def snap_ties_down(value, low, high):
    return low + math.ceil((value - low) / (high - low) * 19 - 0.5) * (high - low) / 19


def snap_ties_up(value, low, high):
    return low + math.floor((value - low) / (high - low) * 19 + 0.5) * (high - low) / 19


def snap_to_bin_centre(value, low, high):
    bin_index = min(int((value - low) / (high - low) * 20), 19)
    return low + (bin_index + 0.5) * (high - low) / 20


def snap_with_digitize(value, low, high):
    grid_points = np.linspace(low, high, 20)
    return grid_points[np.digitize(value, grid_points) - 1]


def round_to_single_precision(value, low, high):
    return float(np.float32(value))


SNAP_FUNCTION_DESCRIPTIONS = {
    snap_ties_down: "snapped to the 20x20 grid)",
    snap_ties_up: "ties upward",
    snap_to_bin_centre: "bin centres",
    snap_with_digitize: "digitize",
    round_to_single_precision: "single precision",
}


def simulate_trajectory(
    actions, mistake=None, snap_value=return_exact_value, start_state=(-0.5, 0.0), dt=0.05
):
    """Return a row of (u, x, xdot) for each state. The last row has an empty u."""
    gravity = {"gravity sign": 29.4, "gravity factor": -9.8}.get(mistake, -29.4)
    friction = 0.01 if mistake == "friction" else 0.5
    x = snap_value(start_state[0], -1.5, 0.5)
    xdot = snap_value(start_state[1], -5, 5)
    rows = []
    for u in actions:
        rows.append((u, x, xdot))
        next_xdot = xdot + dt * (gravity * math.cos(3 * x) + 10 * u - friction * xdot)
        if mistake != "no clipping":
            next_xdot = min(max(next_xdot, -5), 5)
        x += dt * (next_xdot if mistake == "update order" else xdot)
        if mistake != "no clipping" and not -1.5 <= x <= 0.5:
            x = min(max(x, -1.5), 0.5)
            if mistake == "inelastic wall":
                next_xdot = 0.0
        x = snap_value(x, -1.5, 0.5)
        xdot = snap_value(next_xdot, -5, 5)
    return [*rows, ("", x, xdot)]


def replace_actions(rows, actions):
    return [(u, x, xdot) for u, (_, x, xdot) in zip(actions, rows, strict=True)]


def write_trajectory(rows, number_format=".6f"):
    lines = [f"{u},{x:{number_format}},{xdot:{number_format}}" for u, x, xdot in rows]
    Path("mine.csv").write_text("\n".join(["u,x,xdot", *lines]) + "\n")


@pytest.mark.slow
@pytest.mark.parametrize("notation", "fge")
def test_check_correct_trajectory_at_any_precision_is_right(hillcar, notation):
    rng = random.Random(notation)
    for digit_count in range(3, 16):
        for actions in (GOAL_ACTIONS, rng.choices((-1, 1), k=20), rng.choices((-1, 1), k=120)):
            write_trajectory(simulate_trajectory(actions), f".{digit_count}{notation}")

            result = hillcar.run_json("check mine.csv")

            assert result["ok"] is True
            assert result["first_wrong_step"] is None
            assert result["cause"] is None


@pytest.mark.parametrize("number_format", [".3f", ".4g", ".15g"])
@pytest.mark.parametrize(
    ("mistake", "expected_cause"),
    [
        ("update order", "velocity updated before position"),
        ("friction", "k_f in place of k_f/m"),
        ("gravity sign", "gravity has the wrong sign"),
        ("gravity factor", "factor of 3"),
        ("no clipping", "no clipping"),
        ("inelastic wall", "wall stops the car"),
    ],
)
def test_check_known_mistake_is_identified_at_its_first_wrong_step(
    hillcar, mistake, expected_cause, number_format
):
    correct_rows = simulate_trajectory(GOAL_ACTIONS)
    faulty_rows = simulate_trajectory(GOAL_ACTIONS, mistake)
    expected_step = next(step for step, row in enumerate(faulty_rows) if row != correct_rows[step])
    write_trajectory(faulty_rows, number_format)

    result = hillcar.run_json("check mine.csv", code=1)

    assert expected_cause in result["cause"]
    assert result["first_wrong_step"] == expected_step
    assert result["right"] == pytest.approx(correct_rows[expected_step][1:], abs=1e-9)


@pytest.mark.parametrize("shifted_actions", [[1, *GOAL_ACTIONS], [*GOAL_ACTIONS[1:], 1, ""]])
def test_check_actions_shifted_by_one_row_reports_the_shift(hillcar, shifted_actions):
    write_trajectory(replace_actions(simulate_trajectory(GOAL_ACTIONS), shifted_actions))

    assert "shifted by a row" in hillcar.run_json("check mine.csv", code=1)["cause"]


@pytest.fixture(params=[[], [("", -0.5, 0.0)], [(0, -0.5, 0.0)]], ids=["omitted", "empty u", "zero u"])
def start_rows(request):
    """The rows that precede the first action in a file of post-action states."""
    return request.param


def test_check_correct_post_action_states_is_right(hillcar, start_rows):
    next_state_rows = simulate_trajectory(GOAL_ACTIONS)[1:]
    write_trajectory(start_rows + replace_actions(next_state_rows, GOAL_ACTIONS))

    output = hillcar("check mine.csv")

    assert "J = −1.8338, goal at step 15" in output
    assert "state after" in output


def test_check_faulty_post_action_states_identifies_the_mistake(hillcar, start_rows):
    next_state_rows = simulate_trajectory(GOAL_ACTIONS, "friction")[1:]
    write_trajectory(start_rows + replace_actions(next_state_rows, GOAL_ACTIONS))

    result = hillcar.run_json("check mine.csv", code=1)

    assert result["first_wrong_step"] == 2
    assert "k_f" in result["cause"]


@pytest.mark.parametrize("dt", [0.01, 0.025, 0.1])
def test_check_other_time_step_not_given_suggests_the_dt_option(hillcar, dt):
    write_trajectory(simulate_trajectory(GOAL_ACTIONS, dt=dt), ".4f")

    result = hillcar.run_json("check mine.csv", code=1)

    assert result["verdict"] == "wrong"
    assert result["first_wrong_step"] == 1
    assert f"--dt {dt}" in result["cause"]


@pytest.mark.parametrize("dt", [0.01, 0.025, 0.1])
def test_check_other_time_step_given_is_right(hillcar, dt):
    write_trajectory(simulate_trajectory(GOAL_ACTIONS, dt=dt), ".4f")

    assert hillcar.run_json(f"check mine.csv --dt {dt}")["verdict"] == "right"


@pytest.mark.parametrize(("step_count", "number_format"), [(1, ".15f"), (2, ".1f")])
def test_check_short_or_low_precision_trajectory_is_unrecognised(hillcar, step_count, number_format):
    write_trajectory(simulate_trajectory(GOAL_ACTIONS[:step_count]), number_format)

    result = hillcar.run_json("check mine.csv", code=1)

    assert result["verdict"] == "unrecognised"
    assert result["ok"] is False
    assert "k_f in place" in " ".join(result["lines"])
    assert "never touched a wall" in " ".join(result["lines"])


def test_check_mistake_hidden_by_snapping_is_unrecognised(hillcar):
    actions = [-1, -1, 1, 1, -1, -1, 1, 1, -1, -1, 1, 1, 1, -1, -1, -1, 1, -1, -1]
    rows = simulate_trajectory(actions, "friction", snap_ties_up)
    assert rows == simulate_trajectory(actions, snap_value=snap_ties_up)
    write_trajectory(rows)

    result = hillcar.run_json("check mine.csv", code=1)

    assert result["verdict"] == "unrecognised"
    assert "k_f in place of k_f/m" in result["lines"][1]
    assert "snapping turned off" in result["lines"][2]


def test_check_unknown_mistake_reports_the_step_and_both_states(hillcar):
    rows = simulate_trajectory(GOAL_ACTIONS)
    u, x, xdot = rows[7]
    rows[7] = (u, x + 0.001, xdot)
    write_trajectory(rows)

    result = hillcar.run_json("check mine.csv", code=1)
    output = hillcar("check mine.csv", code=1)

    assert result["first_wrong_step"] == 7
    for expected_text in ("Step 7", "yours", "right", "No known mistake"):
        assert expected_text in output


@pytest.mark.parametrize(("snap_value", "expected_description"), SNAP_FUNCTION_DESCRIPTIONS.items())
def test_check_other_valid_interpretation_is_right_and_described(hillcar, snap_value, expected_description):
    write_trajectory(simulate_trajectory(GOAL_ACTIONS, snap_value=snap_value), ".12f")

    assert expected_description in hillcar("check mine.csv")


@pytest.mark.parametrize("snap_value", SNAP_FUNCTION_DESCRIPTIONS)
def test_check_mistake_under_another_interpretation_is_identified(hillcar, snap_value):
    write_trajectory(simulate_trajectory(GOAL_ACTIONS, "gravity sign", snap_value), ".12f")

    assert "wrong sign" in hillcar("check mine.csv", code=1)


def test_check_different_tie_break_on_each_axis_is_right(hillcar):
    def snap_ties_to_even(value, low, high):
        """Round the start's index down in x (74.5) and up in xdot (49.5)."""
        max_index = 149 if high < 1 else 99
        return low + round((value - low) / (high - low) * max_index) * (high - low) / max_index

    write_trajectory(simulate_trajectory(GOAL_ACTIONS, snap_value=snap_ties_to_even))

    assert "ties either way" in hillcar("check mine.csv --bins 150x100")


WRONG_START_STATES = [(0.0, 0.0), (-0.6, 0.0), (-0.5, 0.5)]


@pytest.mark.parametrize("start_state", WRONG_START_STATES)
def test_check_wrong_start_with_correct_steps_reports_only_the_start(hillcar, start_state):
    write_trajectory(simulate_trajectory(GOAL_ACTIONS, start_state=start_state))

    result = hillcar.run_json("check mine.csv", code=1)

    assert result["yours"] == list(start_state)
    assert result["right"] == [-0.5, 0]
    assert "every step from it is right" in result["cause"]


@pytest.mark.parametrize("start_state", WRONG_START_STATES)
def test_check_wrong_start_with_faulty_steps_reports_both(hillcar, start_state):
    write_trajectory(simulate_trajectory(GOAL_ACTIONS, "gravity factor", start_state=start_state))

    output = hillcar("check mine.csv", code=1)

    assert "factor of 3" in output
    assert "start is wrong too" in output


@pytest.mark.parametrize(("row", "expected_step"), [("1,-0.5,0", 1), ("1,0,0", 0)])
def test_check_constant_state_is_wrong_despite_low_precision(hillcar, row, expected_step):
    Path("mine.csv").write_text("\n".join(["u,x,xdot"] + [row] * 20))

    assert hillcar.run_json("check mine.csv", code=1)["first_wrong_step"] == expected_step


def convert_to_european_excel(csv_text):
    body = csv_text.replace(",", ";").replace(".", ",").replace("\n", "\r\n").replace("xdot", "ẋ")
    return "\ufeffMy run;;\r\n\r\n" + body


def comment_out_header(csv_text):
    return "# " + csv_text.replace(",", " ")


def prepend_comment(csv_text):
    return "# u x xdot of my run\n" + csv_text.replace(",", " ")


def append_q_column(csv_text):
    return csv_text.replace("\n", ",7\n").replace("xdot,7", "xdot,Q")


def convert_to_matlab(csv_text):
    return csv_text.replace("\n,", "\nNaN,").replace("u,x,xdot", "U,X (m),Velocity")


def convert_to_pandas(csv_text):
    header, *lines = csv_text.replace("1,", "1.0,", 1).splitlines()
    indexed_lines = [f"{index},{line}" for index, line in enumerate(lines)]
    return "\n".join([f",{header}", *indexed_lines])


@pytest.mark.parametrize(
    "convert_text",
    [
        convert_to_european_excel,
        comment_out_header,
        prepend_comment,
        append_q_column,
        convert_to_matlab,
        convert_to_pandas,
    ],
)
def test_check_other_csv_dialect_gives_the_same_result(hillcar, convert_text):
    write_trajectory(simulate_trajectory(GOAL_ACTIONS, "friction"))
    expected_result = hillcar.run_json("check mine.csv", code=1)
    path = Path("mine.csv")
    path.write_text(convert_text(path.read_text()))

    assert hillcar.run_json("check mine.csv", code=1) == expected_result


def test_check_csv_exported_by_drive_is_right(hillcar):
    hillcar("drive f10 b1 f13 --csv exported.csv")

    assert "Right: all 24 steps" in hillcar("check exported.csv")


@pytest.mark.parametrize(
    ("file_text", "expected_message"),
    [
        ("u,x\n1,-0.5\n1,-0.5", "column xdot is missing"),
        ("u,x,v\n3,-0.5,0\n,0,0", "line 2: u must be"),
        ("u,x,v\n1,a,0\n,0,0", "line 2: x must be"),
        ("u,x,v\n1,-0.5,0\n#DIV/0!,0,0\n,0,0", "line 3: u must be"),
        ("u,x,v,q_new\n1,-0.5,0,\n1,-0.5,0.4,0.1", "line 2: q_new must be"),
        ("1,x0.5,0\n1,-0.5,0.4\n1,-0.48,0.8", "line 1: a cell must be"),
        ("", "empty"),
        ("5,-0.5,0\n7,-0.5,0.4", "no Q-table, log or trajectory"),
        ("i,j,x,xdot,back\n0,0,-1.5,-5,1", "column forward is missing"),
        ("NaN,0\n" + "0,0\n" * 7, "line 1: a Q-value must be"),
        ("#DIV/0!,0\n" + "0,0\n" * 7, "line 1: a Q-value must be"),
        ("0.5,\n" + "0,0\n" * 7, "line 1: 1 cell, but most rows have 2"),
        ("i,j,back,forward\n0,0,1,2\n0,1,1,2\n1,0,1,2", "one row for each i, j"),
    ],
)
def test_check_malformed_file_reports_the_cause(hillcar, file_text, expected_message):
    Path("mine.csv").write_text(file_text)

    assert expected_message in hillcar.run_expecting_error("check mine.csv")
