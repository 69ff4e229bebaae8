"""`hillcar check` on files in the formats that students save, and on a directory of submissions."""

import csv
import io
import math
import pickle
import random
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat
from student import train_student_table
from support import compute_reference_cell, compute_reference_step, write_workbook

from hillcar_tui import BadInput, check, replay, start
from hillcar_tui.checking.check_files import create_reference_run
from hillcar_tui.checking.readers.reader import SubmissionReader

pytestmark = pytest.mark.usefixtures("interpreter_only")


def simulate_states(actions, **physics_overrides):
    states = [(-0.5, 0.0)]
    for u in actions:
        states.append(compute_reference_step(*states[-1], u, **physics_overrides))
    return np.array(states)


def train_with_log(gamma=0.95):
    """Run Q-learning, and return the table and a row of (episode, x, xdot, u, q_new) for each update."""
    rng = random.Random(0)
    q = np.zeros((20, 20, 2))
    log_rows = []
    for episode in range(1, 16):
        state = (-0.5, 0.0)
        for _ in range(20):
            q_row = q[compute_reference_cell(*state)]
            forward_probability = 1 / (1 + math.exp(q_row[0] - q_row[1]))
            action = int(rng.random() < forward_probability)
            u = 2 * action - 1
            next_state = compute_reference_step(*state, u)
            target = next_state[0] + gamma * q[compute_reference_cell(*next_state)].max()
            q_row[action] = 0.9 * q_row[action] + 0.1 * target
            log_rows.append((episode, *state, u, q_row[action]))
            state = next_state
    return q, np.array(log_rows)


U = np.array([-1] * 4 + [1] * 16)
STATES = simulate_states(U)
X, XDOT = STATES.T
TRAJECTORY_ROWS = np.column_stack([np.append(U, np.nan), STATES])
Q, LOG_ROWS = train_with_log()
_, UNDISCOUNTED_LOG_ROWS = train_with_log(gamma=1)
LOG_COLUMN_NAMES = "episode", "x", "xdot", "u", "q_new"
UNRELATED_VARIABLES = {
    "alpha": 0.1,
    "name": "Ada",
    "xs": np.linspace(-1.5, 0.5, 20),
    "vs": np.linspace(-5, 5, 20),
    "actions": [-1, 1],
    "N": np.ones((20, 20, 2)),
    "policy": Q.argmax(2),
    "Vmax": Q.max(2),
    "J": LOG_ROWS[:, 4],
    "Q_old": Q / 2,
}
WATER_PARK_LOG = [
    ("state", "action", "reward", "next_state", "q_new"),
    ("D", "east", -1, "E", -0.5),
    ("E", "east", 2, "F", 1),
    ("E", "west", 0, "D", 0),
    ("D", "east", -1, "E", -0.25),
]


def write_text_file(rows, header="", path="mine.csv", fmt="%s", delimiter=","):
    np.savetxt(path, rows, fmt=fmt, delimiter=delimiter, header=header, comments="")
    return path


def write_mat(**variables):
    savemat("mine.mat", variables, do_compression=True)
    return "mine.mat"


def write_npz(*arrays, **variables):
    np.savez("mine.npz", *arrays, **variables)
    return "mine.npz"


def write_npy(array):
    np.save("mine.npy", array)
    return "mine.npy"


def write_binary_file(path, data):
    Path(path).write_bytes(data)
    return path


def pad_with_zeros(values, length=50):
    return np.pad(values, (0, length - len(values)))


def read_artifacts(path):
    return SubmissionReader(Path(path), start().config, is_world_explicit=False).read_contents().artifacts


def read_world_name(path):
    """Return the name of the world of the transition log at `path`."""
    return read_artifacts(path)[0].candidates[0].submission.world.name


@pytest.mark.parametrize(
    "write_file",
    [
        lambda: write_text_file(TRAJECTORY_ROWS),
        lambda: write_text_file(TRAJECTORY_ROWS.T),
        lambda: write_text_file(TRAJECTORY_ROWS[:, [2, 1, 0]], fmt="%.6e", delimiter="  "),
        lambda: write_text_file(np.column_stack([range(21), TRAJECTORY_ROWS]), ",0,1,2"),
        lambda: write_text_file(np.column_stack([range(21), TRAJECTORY_ROWS]), ",us,Positions,velocities"),
        lambda: write_text_file(np.column_stack([["u", "x", "x_dot"], TRAJECTORY_ROWS.T])),
        lambda: write_text_file(np.column_stack([(U + 1) // 2, STATES[1:]]), "action,x_hist,v_hist"),
        lambda: write_text_file(np.vstack([TRAJECTORY_ROWS, TRAJECTORY_ROWS]), "u,x,xdot"),
        lambda: write_npy(TRAJECTORY_ROWS.astype(np.float32)),
        lambda: write_npz(us=U, xs=X.round(4), x_dot=XDOT.round(4)),
        lambda: write_npz(actions=(1 - U) // 2, states=STATES),
        lambda: write_mat(u=(U + 3) / 2, S=STATES.T),
        lambda: write_mat(u_opt=U, xOpt=X, xdot_opt=XDOT, **UNRELATED_VARIABLES),
        lambda: write_mat(result={"best": {"u": U, "x": X, "v": XDOT}}),
        lambda: write_mat(steps=np.rec.fromarrays(TRAJECTORY_ROWS.T, names="u,x,xdot")),
        lambda: write_mat(u=pad_with_zeros(U), x=pad_with_zeros(X), v=pad_with_zeros(XDOT)),
        lambda: write_workbook(notes=[["By Ada"]], run=[["u", "x", "xdot"], *TRAJECTORY_ROWS]),
    ],
)
def test_check_correct_trajectory_in_any_format_is_right(write_file):
    finding = check(write_file())

    assert finding.verdict == "right", finding.lines
    assert finding.episode.total == pytest.approx(-1.8338, abs=1e-3)
    assert finding.episode.goal_step == 15


@pytest.mark.parametrize(
    ("write_file", "expected_name"),
    [
        (lambda: write_mat(V=Q, **UNRELATED_VARIABLES), "V"),
        (lambda: write_mat(agent={"brain": Q, "visits": Q + 0.5}, N=np.ones(Q.shape)), "agent.brain"),
        (lambda: write_mat(V_fwd=Q[..., 1], V_back=Q[..., 0], **UNRELATED_VARIABLES), "V_back, V_fwd"),
        (lambda: write_npz(Qplus=Q[..., 1], Qminus=Q[..., 0]), "Qminus, Qplus"),
        (lambda: write_npz(Q[..., 0], Q[..., 1]), "arr_0, arr_1"),
        (lambda: write_workbook(forward=Q[..., 1], back=Q[..., 0]), "back, forward"),
    ],
)
def test_read_contents_q_table_in_any_format_returns_its_name_and_values(write_file, expected_name):
    (artifact,) = read_artifacts(write_file())

    assert artifact.name == expected_name
    np.testing.assert_array_equal(artifact.candidates[0].submission.values, Q, strict=True)


@pytest.mark.parametrize("name", ["dQ", "Qold", "Q_grad", "Q_std", "Qsum"])
def test_check_derived_array_beside_q_is_not_checked(name):
    q = train_student_table()

    finding = check(write_npz(Q=q, **{name: q / 1000}))

    assert finding.verdict == "right"
    assert f"Not checked: {name}." in finding.lines


@pytest.mark.parametrize("name", ["Q2", "Q_second"])
def test_check_faulty_second_table_makes_the_file_wrong(name):
    finding = check(write_npz(Q=train_student_table(), **{name: train_student_table(bug="min-for-max")}))

    assert finding.mistake == "min-for-max"


GRID_Q = np.random.default_rng(0).random((11, 5))
"""The world `book` has 11 states and 5 actions."""


@pytest.mark.parametrize(
    "write_file",
    [
        lambda: write_npy(GRID_Q),
        lambda: write_npy(GRID_Q.T),
        lambda: write_mat(Q=GRID_Q, N=GRID_Q.round(), V=GRID_Q.max(axis=1)),
        lambda: write_text_file(GRID_Q),
        lambda: write_text_file(np.column_stack([range(11), GRID_Q]), "state,north,south,west,east,exit"),
    ],
)
def test_check_q_table_of_another_world_is_recognised_but_not_classified(write_file):
    finding = check(write_file(), "book")

    assert finding.verdict == "unrecognised"
    assert "not checked" in finding.cause
    assert "Q-table of book: 11 states × 5 actions" in finding.lines[1]


def test_check_table_of_the_wrong_shape_for_the_world_reports_the_expected_shape():
    finding = check(write_npy(np.ones((16, 4))), "book")

    assert finding.verdict == "unreadable"
    assert "11 states × 5 actions" in finding.cause


def test_create_reference_run_snapped_trajectory_uses_grid_dynamics(hillcar):
    hillcar("drive b4 f16 --dynamics grid --csv snapped.csv")

    assert create_reference_run(check("snapped.csv")).settings.dynamics == "grid"


def test_read_contents_saved_run_returns_only_its_q_table(hillcar):
    hillcar("train --episodes 2 --save run.npz --json")

    assert [artifact.name for artifact in read_artifacts("run.npz")] == ["q"]


def test_check_workspace_with_several_artifacts_returns_the_most_severe_verdict():
    faulty_x, faulty_xdot = simulate_states(U, k=0).T
    path = write_mat(u=U, x=X, xdot=XDOT, u2=U, x2=faulty_x, xdot2=faulty_xdot, log=LOG_ROWS, J=[1.5, 2.5])

    finding = check(path)

    assert finding.verdict == "wrong"
    assert finding.cause == "friction is left out"
    verdicts = {artifact["name"]: artifact["verdict"] for artifact in finding.details["pieces"]}
    assert verdicts == {"u, x, xdot": "right", "u2, x2, xdot2": "wrong", "log": "right"}
    assert "Not checked: J." in finding.lines


LOG_WRITERS = [
    lambda log: write_text_file(log, "Episode,x,xdot,u,Q_new", fmt="%.6f"),
    lambda log: write_text_file(log, fmt="%.17g"),
    lambda log: write_text_file(log[:, 1:], fmt="%g", delimiter=" "),
    lambda log: write_text_file(np.insert(log, 20, [1, 0.1, 0.2, np.nan, np.nan], 0), "ep,x,v,u,V_new"),
    lambda log: write_npz(**dict(zip(LOG_COLUMN_NAMES, log.T, strict=True))),
    lambda log: write_workbook(log=[LOG_COLUMN_NAMES, *log]),
]


@pytest.mark.parametrize("write_log", LOG_WRITERS)
def test_check_correct_log_in_any_format_is_right(write_log):
    assert check(write_log(LOG_ROWS)).verdict == "right"


@pytest.mark.slow
@pytest.mark.parametrize("write_log", LOG_WRITERS)
def test_check_faulty_log_in_any_format_locates_the_mistake(write_log):
    finding = check(write_log(UNDISCOUNTED_LOG_ROWS))

    assert finding.mistake == "no-discount"
    assert create_reference_run(finding).tick == finding.first_wrong_step


TRANSITION_LOG_WRITERS = [
    lambda: write_text_file(WATER_PARK_LOG),
    lambda: write_npz(**{name: values for name, *values in zip(*WATER_PARK_LOG, strict=True)}),
    lambda: write_workbook(log=WATER_PARK_LOG),
]


@pytest.mark.parametrize("write_file", TRANSITION_LOG_WRITERS)
def test_read_contents_transition_log_with_unknown_states_uses_an_empirical_world(write_file):
    assert read_world_name(write_file()) == "recorded"


@pytest.mark.parametrize("write_file", TRANSITION_LOG_WRITERS)
def test_check_correct_transition_log_with_explicit_world_is_not_wrong(write_file):
    assert check(write_file(), "water-park", gamma=1, alpha=0.5).verdict != "wrong"


def test_replay_transition_log_in_a_workbook_loads_its_rewards():
    run = replay(write_workbook(log=WATER_PARK_LOG), "water-park")

    assert run.config.recording.rewards.tolist() == [-1, 2, 0, -1]


def test_read_contents_transition_log_with_hill_cell_names_uses_the_hill():
    path = write_text_file([WATER_PARK_LOG[0], ("9,9", "back", -0.5, "9,8", -0.05)], delimiter=";")

    assert read_world_name(path) == "hill"


def write_compressed_mat():
    """Write a MAT-file with one compressed element (type 15) that expands to 3 MB."""
    header = b"MATLAB 5.0".ljust(124) + b"\0\1IM"
    body = zlib.compress(bytes(3_000_000))
    return write_binary_file("mine.mat", header + struct.pack("<II", 15, len(body)) + body)


def write_mat_with_unknown_type():
    savemat("mine.mat", {"x": X})
    double_tag = struct.pack("<II", 9, X.nbytes)
    unknown_tag = struct.pack("<II", 99, X.nbytes)
    return write_binary_file("mine.mat", Path("mine.mat").read_bytes().replace(double_tag, unknown_tag))


def write_compressed_npz(path):
    """Write a ZIP archive that expands to 3.2 MB."""
    buffer = io.BytesIO()
    np.savez_compressed(buffer, np.zeros(400_000))
    return write_binary_file(path, buffer.getvalue())


@pytest.mark.parametrize(
    ("write_file", "expected_message"),
    [
        (lambda: write_binary_file("q.dat", pickle.dumps(Q)), "np.savez"),
        (lambda: write_npy({"Q": Q}), "np.savez"),
        (lambda: write_binary_file("q.mat", b"# Created by Octave 9\n# name: Q\n"), "'-v7'"),
        (lambda: write_binary_file("q.mat", b"MATLAB 7.3 MAT-file".ljust(600)), "'-v7'"),
        (lambda: write_binary_file("hw.m", b"Q = 1"), "save('work.mat'"),
        (lambda: write_binary_file("hw.py", b"open('ran', 'w')"), "hillcar watch"),
        (lambda: write_npy(Q.max(2)[:10]), "has the shape of V"),
        (lambda: write_mat(alpha=0.1, J=X), "fprintf(fid"),
        (lambda: write_npz(J=X), "file=log"),
        (lambda: write_text_file([row[:4] for row in WATER_PARK_LOG]), "no column q_new"),
        (lambda: write_binary_file("q.xlsx", b"PK\3\4"), "not a .xlsx file"),
        (write_mat_with_unknown_type, "is corrupt"),
        (write_compressed_mat, "limit"),
        (lambda: write_compressed_npz("q.npz"), "limit"),
        (lambda: write_compressed_npz("q.xlsx"), "limit"),
    ],
)
def test_check_unsupported_file_is_unreadable_with_advice(hillcar, monkeypatch, write_file, expected_message):
    monkeypatch.setattr("hillcar_tui.formats.filesystem.MAX_FILE_BYTES", 2_000_000)
    path = write_file()

    assert expected_message in hillcar.run_expecting_error(f"check {path}")
    assert hillcar.run_json(f"check {path}", code=2)["verdict"] == "unreadable"
    assert not Path("ran").exists()
    with pytest.raises(BadInput):
        create_reference_run(check(path))


@pytest.fixture
def submissions_directory():
    """Submissions whose paths look like a spreadsheet formula, and one that contains a terminal escape."""
    Path("=class/late/.git").mkdir(parents=True)
    write_text_file(TRAJECTORY_ROWS, path="=class/ada.csv")
    write_text_file(UNDISCOUNTED_LOG_ROWS, path="=class/late/bo\x1b[2J.csv")
    for name in ("cy.mat", ".hidden", "late/.git/HEAD"):
        write_binary_file(f"=class/{name}", b"\0damaged")
    return "=class"


def test_check_directory_with_csv_option_writes_an_escaped_row_per_file(hillcar, submissions_directory):
    csv_path = Path(submissions_directory, "all.csv")
    for _ in range(2):  # The second run must not check the output of the first.
        output = hillcar(f"check {submissions_directory} --csv {csv_path}", code=1)

        assert "3 files: 1 right, 1 wrong, 1 unreadable" in output
        assert "\x1b" not in output

    assert [row[:3] for row in csv.reader(csv_path.read_text().splitlines())] == [
        ["file", "verdict", "mistake"],
        ["'=class/ada.csv", "right", ""],
        ["'=class/cy.mat", "unreadable", ""],
        ["'=class/late/bo?[2J.csv", "wrong", "no-discount"],
    ]


def test_check_several_files_with_json_option_lists_each_file(hillcar, submissions_directory):
    result = hillcar.run_json(f"check {submissions_directory}/ada.csv {write_text_file(TRAJECTORY_ROWS)}")

    assert list(result) == ["files"]
    assert [entry["file"] for entry in result["files"]] == ["=class/ada.csv", "mine.csv"]
    assert [entry["ok"] for entry in result["files"]] == [True, True]


def test_check_api_with_a_directory_returns_a_finding_per_visible_file(submissions_directory):
    assert [finding.mistake for finding in check(f"{submissions_directory}/late")] == ["no-discount"]


def test_check_csv_option_equal_to_an_input_path_is_rejected(hillcar):
    path = write_text_file(TRAJECTORY_ROWS)

    assert "would overwrite" in hillcar.run_expecting_error(f"check {path} --csv {path}")
