"""A correct log of another world is never wrong, whatever its settings."""

import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hillcar_tui import replay
from hillcar_tui.checking.updates.logs import TransitionLog, check_log

GOAL_STATE = 11


def train_in_corridor(seed, get_alpha, gamma, step_reward=0.0, step_limit=40, is_truncation_terminal=False):
    """Write the transitions of Q-learning under a random policy to log.csv, and return each new Q."""
    rng = random.Random(seed)
    q = np.zeros((GOAL_STATE + 1, 2))
    rows = ["episode,s,a,r,s',done"]
    new_values = []
    for episode in range(60):
        state = 0
        for step in range(step_limit):
            action = rng.randrange(2)
            next_state = max(state + 2 * action - 1, 0)
            is_terminal = next_state == GOAL_STATE
            reward = 1.0 if is_terminal else step_reward
            next_value = q[next_state].max()
            if is_truncation_terminal and step == step_limit - 1:
                next_value = 0.0
            q[state, action] += get_alpha(episode) * (reward + gamma * next_value - q[state, action])
            rows.append(f"{episode},{state},a{action},{reward},{next_state},{is_terminal}")
            new_values.append(q[state, action])
            state = next_state
            if is_terminal:
                break
    Path("log.csv").write_text("\n".join(rows))
    return np.array(new_values)


def check_corridor_log(new_values, defaults=None, **settings):
    """Check log.csv. `defaults` replaces settings without marking them as given by the user."""
    config = replay("log.csv", **settings).config
    config = replace(config.replace_settings(defaults or {}), overrides=config.overrides)
    tolerance = np.zeros(len(new_values))
    return check_log(TransitionLog(config.world, config.recording, tolerance, new_values, tolerance), config)


@pytest.mark.parametrize("seed", range(8))
def test_check_log_sparse_rewards_with_other_settings_is_right(seed):
    rng = random.Random(seed)
    alpha = rng.choice((0.2, 0.5, 0.8))
    gamma = rng.choice((0.5, 0.9, 0.99))

    finding = check_corridor_log(train_in_corridor(seed, lambda episode: alpha, gamma))

    assert finding.verdict == "right"
    assert finding.config.settings.alpha == alpha
    assert finding.config.settings.gamma == gamma


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_check_log_sparse_rewards_with_decaying_alpha_is_unrecognised(seed):
    new_values = train_in_corridor(seed, lambda episode: 1 / (1 + episode / 7), gamma=0.9)

    assert check_corridor_log(new_values).verdict == "unrecognised"


def test_check_log_truncation_as_terminal_is_not_wrong():
    new_values = train_in_corridor(
        0, lambda episode: 0.5, gamma=0.9, step_reward=-0.1, step_limit=100, is_truncation_terminal=True
    )

    assert check_corridor_log(new_values, alpha=0.5, gamma=0.9).verdict == "unrecognised"


@pytest.fixture
def high_alpha_values():
    """The values for α = 0.9, which `alpha-swapped` also gives with α = 0.1."""
    return train_in_corridor(0, lambda episode: 0.9, gamma=0.8, step_reward=-0.1)


def test_check_log_alpha_complementary_to_the_default_requests_alpha(high_alpha_values):
    finding = check_corridor_log(high_alpha_values, defaults={"alpha": 0.1}, gamma=0.8)

    assert finding.verdict == "unrecognised"
    assert "--alpha" in " ".join(finding.lines)


def test_check_log_alpha_equal_to_the_given_alpha_is_right(high_alpha_values):
    assert check_corridor_log(high_alpha_values, gamma=0.8, alpha=0.9).verdict == "right"


def test_check_log_alpha_complementary_to_the_given_alpha_reports_alpha_swapped(high_alpha_values):
    assert check_corridor_log(high_alpha_values, gamma=0.8, alpha=0.1).mistake == "alpha-swapped"


def test_check_log_one_outlier_among_informative_updates_is_wrong():
    new_values = train_in_corridor(0, lambda episode: 0.5, gamma=0.9, step_reward=-0.1)
    new_values[-1] += 0.3

    finding = check_corridor_log(new_values, alpha=0.5, gamma=0.9)

    assert finding.verdict == "wrong"
    assert finding.first_wrong_step == len(new_values)
