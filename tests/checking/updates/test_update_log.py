"""`check_log` on the logs of solutions that share no code with hillcar."""

import itertools
import random
from pathlib import Path

import homework
import numpy as np
import pytest

from hillcar_tui import load, replay, save, start
from hillcar_tui.checking.updates.logged_run import create_logged_run
from hillcar_tui.checking.updates.logs import CarLog, TransitionLog, check_log

X_COLUMN = 1
STATE_COLUMNS = slice(1, 3)
ACTUAL_Q_COLUMN = 4
EXPECTED_Q_COLUMN = 5
WATER_PARK_SETTINGS = {"world": "water-park", "gamma": 1, "alpha": 0.5}


def check_car_log(rows, decimals=15, has_episode_labels=True, **settings):
    """Check the `rows` of a generated solution, rounded to `decimals`."""
    episode_labels, x, xdot, u, new_values = np.round(rows, decimals).T[:5]
    tolerance = np.full(len(rows), 0.5 * 10.0**-decimals)
    log = CarLog(
        u=u,
        states=np.column_stack([x, xdot]),
        state_tolerance=np.column_stack([tolerance, tolerance]),
        episode_labels=episode_labels if has_episode_labels else None,
        new_values=new_values,
        value_tolerance=tolerance,
    )
    return check_log(log, start(**settings).config)


def check_transition_log(recording_name, new_values, world=None, **settings):
    config = replay(recording_name, world, **settings).config
    tolerance = np.zeros(len(new_values))
    log = TransitionLog(
        world=config.world,
        recording=config.recording,
        reward_tolerance=tolerance,
        new_values=np.array(new_values),
        value_tolerance=tolerance,
    )
    return check_log(log, config)


@pytest.mark.slow
def test_check_log_every_valid_interpretation_is_right():
    rng = random.Random(0)
    interpretations = itertools.product(homework.DISCRETIZATIONS, (False, True), (False, True))
    for discretization, is_snapped, has_grid_reward in interpretations:
        if discretization == "digitize" and (is_snapped or has_grid_reward):
            continue  # Its cell index is one more than the index of its grid point.
        options = {
            "discretization": discretization,
            "is_snapped": is_snapped,
            "has_grid_reward": has_grid_reward,
        }
        rows = homework.collect_update_log(
            seed=rng.randrange(999), steps=rng.choice((19, 20)), episodes=40, **options
        )

        finding = check_car_log(rows, decimals=rng.choice((6, 15)), has_episode_labels=rng.random() < 0.5)

        assert finding.ok, (options, finding.lines)
        assert ("snapped" in finding.details["reading"]) == is_snapped, options


@pytest.mark.slow
@pytest.mark.parametrize("mistake", homework.FAULTY_UPDATES)
def test_check_log_faulty_update_rule_is_identified_at_its_first_wrong_update(mistake):
    rows = homework.collect_update_log(mistake=mistake, discretization="bins", episodes=30, seed=3)
    update_number = homework.find_first_wrong_update(rows)
    first_wrong_row = rows[update_number - 1]

    finding = check_car_log(rows, decimals=8)

    assert finding.verdict == "wrong"
    assert finding.mistake == mistake
    assert finding.first_wrong_step == update_number
    assert finding.details["yours"] == pytest.approx(first_wrong_row[ACTUAL_Q_COLUMN], abs=1e-7)
    assert finding.details["right"] == pytest.approx(first_wrong_row[EXPECTED_Q_COLUMN], abs=1e-7)


@pytest.mark.parametrize("mistake", homework.LOOP_MISTAKES)
def test_check_log_mistake_in_the_training_loop_is_identified(mistake):
    episode_count = 200 if mistake == "softmax-flipped" else 30
    rows = homework.collect_update_log(mistake=mistake, discretization="bins", episodes=episode_count, seed=3)

    finding = check_car_log(rows, decimals=8)

    assert finding.verdict == "wrong"
    assert finding.mistake == mistake


def test_check_log_terminal_goal_is_right_and_reported():
    update = "(1 - alpha) * old + alpha * (r + gamma * max(row) * (x2 < 0.5))"

    finding = check_car_log(
        homework.collect_update_log(steps=90, stop_condition="x >= 0.5", update=update, episodes=30)
    )

    assert finding.ok
    assert "no future at the goal" in finding.lines[-2]


def test_check_log_post_action_states_reports_that_convention():
    # Step 21 updates nothing: it only supplies the state after step 20.
    rows = np.array(
        homework.collect_update_log(
            steps=21, update=f"{homework.CORRECT_UPDATE} if step < 20 else old", episodes=30
        )
    )
    rows[:-1, STATE_COLUMNS] = rows[1:, STATE_COLUMNS].copy()
    is_update = np.arange(len(rows)) % 21 < 20

    finding = check_car_log(rows[is_update], has_episode_labels=False)

    assert "logged after its move" in finding.lines[-2]


def test_check_log_single_episode_reports_insufficient_evidence():
    assert "proves too little" in check_car_log(homework.collect_update_log(episodes=1)).cause


def test_check_log_mistake_hidden_by_rounding_is_unrecognised():
    rows = homework.collect_update_log(mistake="no-discount", episodes=10)

    assert check_car_log(rows, decimals=2).verdict == "unrecognised"


@pytest.fixture(scope="module")
def decaying_alpha_rows():
    return homework.collect_update_log(
        update=homework.CORRECT_UPDATE.replace("alpha", "(alpha * 0.9**episode)"), episodes=30
    )


def test_check_log_alpha_decay_not_given_is_unrecognised_from_the_second_episode(decaying_alpha_rows):
    finding = check_car_log(decaying_alpha_rows)

    assert finding.verdict == "unrecognised"
    assert finding.first_wrong_step == 21


def test_check_log_alpha_decay_given_is_right(decaying_alpha_rows):
    assert check_car_log(decaying_alpha_rows, alpha_decay=0.9).ok


@pytest.fixture(scope="module")
def other_alpha_and_gamma_rows():
    return homework.collect_update_log(alpha=0.25, gamma=0.8, episodes=30)


def test_check_log_other_alpha_and_gamma_not_given_suggests_both_options(other_alpha_and_gamma_rows):
    finding = check_car_log(other_alpha_and_gamma_rows)

    assert finding.verdict == "unrecognised"
    assert "--alpha 0.25 --gamma 0.8" in finding.lines[1]


def test_check_log_other_alpha_and_gamma_given_is_right(other_alpha_and_gamma_rows):
    assert check_car_log(other_alpha_and_gamma_rows, alpha=0.25, gamma=0.8).verdict == "right"


def test_check_log_single_outlier_is_wrong_at_that_update():
    rows = np.array(homework.collect_update_log(episodes=30))
    rows[456, ACTUAL_Q_COLUMN] += 0.01

    finding = check_car_log(rows)

    assert finding.verdict == "wrong"
    assert finding.mistake is None
    assert finding.first_wrong_step == 457


def test_check_log_wrong_friction_reports_the_physics_mistake():
    finding = check_car_log(homework.collect_update_log(friction=0.01, episodes=5))

    assert finding.verdict == "wrong"
    assert finding.cause == "in the car's equations, friction uses k_f in place of k_f/m"


def test_check_log_mistake_with_another_alpha_is_identified():
    rows = homework.collect_update_log(mistake="min-for-max", alpha=0.3, episodes=30)

    assert check_car_log(rows).mistake == "min-for-max"


def test_check_log_update_without_bootstrap_term_is_not_right():
    rows = homework.collect_update_log(update="old + alpha * (r - old)", episodes=30)

    assert not check_car_log(rows, gamma=0.9).ok


@pytest.mark.slow
def test_check_log_truncated_values_reports_an_integer_table():
    rows = homework.collect_update_log(update=f"int({homework.CORRECT_UPDATE})", episodes=30)

    assert "whole numbers" in check_car_log(rows).cause


@pytest.mark.parametrize("seed", range(6))
def test_check_log_table_reset_every_second_episode_is_identified(seed):
    create_table, _ = homework.TABLE_STYLES["lists"]
    reset = f"x, v = -0.5, 0.0; Q = Q if episode % 2 else {create_table.removeprefix('Q = ')}"

    assert check_car_log(homework.collect_update_log(reset=reset, seed=seed)).mistake == "table-reset"


@pytest.fixture(scope="module")
def faulty_rows():
    return np.array(homework.collect_update_log(mistake="no-max", episodes=30))


@pytest.fixture(scope="module")
def faulty_log_config(faulty_rows):
    return check_car_log(faulty_rows).config


def test_create_logged_run_faulty_log_starts_at_the_first_wrong_update(faulty_rows, faulty_log_config):
    run = create_logged_run(faulty_log_config)

    assert run.tick == homework.find_first_wrong_update(faulty_rows)
    assert not run.last_step.logged_value.is_match


def test_logged_run_seek_in_either_direction_restores_the_logged_state(faulty_rows, faulty_log_config):
    run = create_logged_run(faulty_log_config)
    for tick in (600, 77, 300):
        expected_q = np.zeros((20, 20, 2))
        for _, x, xdot, u, new_value, _ in faulty_rows[:tick]:
            expected_q[round((x + 1.5) / 2 * 19), round((xdot + 5) / 10 * 19), int(u > 0)] = new_value

        run.seek(tick)

        assert run.tables.q == pytest.approx(expected_q.reshape(400, 2))
        assert run.last_step.update.new == pytest.approx(faulty_rows[tick - 1, EXPECTED_Q_COLUMN])
        assert run.path.states[-2] == pytest.approx(faulty_rows[tick - 1, STATE_COLUMNS])


def test_logged_run_save_and_load_preserves_the_explanation(faulty_log_config):
    run = create_logged_run(faulty_log_config)
    run.seek(300)

    save(run, "run.npz")

    assert load("run.npz").create_snapshot().explanation == run.create_snapshot().explanation


def test_logged_run_learning_curve_starts_at_the_first_episode_return(faulty_rows, faulty_log_config):
    run = create_logged_run(faulty_log_config)
    run.seek(300)

    curve = run.create_snapshot().progress.curves["training"]

    # The log omits the episode's last x, which is its last reward and at most 1.5 in magnitude.
    assert curve.y[0] == pytest.approx(faulty_rows[1:20, X_COLUMN].sum(), abs=1.5)


def test_check_log_correct_worksheet_updates_is_right_with_no_max_untested():
    finding = check_transition_log("water-park", [-0.5, 1, 0, -0.25], **WATER_PARK_SETTINGS)

    assert finding.ok
    assert "apart from no-max" in finding.lines[1]


def test_check_log_faulty_worksheet_updates_identifies_the_mistake():
    finding = check_transition_log("water-park", [-0.5, 1, 0.5, -0.75], **WATER_PARK_SETTINGS)

    assert finding.mistake == "max-of-old-state"
    assert finding.first_wrong_step == 3


@pytest.mark.parametrize(
    ("select_next_value", "settings", "expected_verdict"),
    [
        (max, {"method": "q-learning"}, "right"),
        (max, {"method": "sarsa"}, "unrecognised"),
        (min, {"method": "q-learning", "alpha": 0.3, "gamma": 0.9}, "wrong"),
    ],
)
def test_check_log_empirical_world_verdict_follows_the_method(select_next_value, settings, expected_verdict):
    rng = random.Random(1)
    q = np.zeros((7, 3))
    state = 0
    lines = ["s,a,r,s',done"]
    new_values = []
    for _ in range(300):
        action = rng.randrange(3)
        reward = rng.choice((-1, 0.5))
        next_state = min(max(state + action - 1, 0), 6)
        is_terminal = next_state == 6
        q[state, action] += 0.3 * (reward + 0.9 * select_next_value(q[next_state]) - q[state, action])
        lines.append(f"{state},a{action},{reward},{next_state},{is_terminal}")
        new_values.append(q[state, action])
        state = 0 if is_terminal else next_state
    Path("log.csv").write_text("\n".join(lines))

    assert check_transition_log("log.csv", new_values, **settings).verdict == expected_verdict
