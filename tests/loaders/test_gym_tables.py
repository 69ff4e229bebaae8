"""Gymnasium environments as worlds: table formats, keywords, and the conformance of step() to P."""

from itertools import count

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.envs.toy_text import FrozenLakeEnv, TaxiEnv
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from gymnasium.spaces import Box, Discrete, MultiDiscrete, Tuple
from gymnasium.wrappers import FlattenObservation, StickyAction, TransformAction, TransformReward
from support import create_trained_run, index_by_state_name

from hillcar_tui import load, save, start, sweep
from hillcar_tui.gym import HillCarEnv

ENVIRONMENT_IDS = count()


@pytest.fixture
def register_entry_point(monkeypatch):
    """Return a function that registers an entry point under a unique id, and returns its world name."""

    def add_spec(entry_point, **keywords):
        name = f"Custom{next(ENVIRONMENT_IDS)}-v0"
        monkeypatch.setitem(gymnasium.registry, name, EnvSpec(name, entry_point, kwargs=keywords))
        return f"gym:{name}"

    return add_spec


@pytest.fixture
def register_table(register_entry_point):
    """Return a function that registers an environment with `table` as P, and returns its world name."""

    def add_table_spec(table, states=None, actions=None, start_state=0, **attributes):
        class TableEnv(gymnasium.Env):
            def __init__(self):
                self.P = table() if callable(table) else table
                self.observation_space = states or Discrete(2)
                self.action_space = actions or Discrete(1)
                vars(self).update(attributes)

            def reset(self, seed=None, options=None):
                observation = start_state(seed) if callable(start_state) else start_state
                return observation, {}

        return register_entry_point(TableEnv)

    return add_table_spec


def get_latest_id(family):
    return max(spec.id for spec in gymnasium.registry.values() if spec.name == family and not spec.namespace)


def create_chain_table(first_state, second_state, action=0):
    """Return a table in which, at γ = 0.5, V(second_state) = 4 and V(first_state) = 1 + 0.5·4."""
    return {
        first_state: {action: [(1.0, second_state, 1, False)]},
        second_state: {action: [(1.0, second_state, 4, True)]},
    }


@pytest.mark.parametrize(
    ("table", "options", "expected_values"),
    [
        ([[[[1, 1, 1, 0]]], [[[1, 1, 4, 1]]]], {}, {"0": 3, "1": 4}),
        (np.array([[[[1, 1, 1, 0]]], [[[1, 1, 4, 1]]]], float), {}, {"0": 3, "1": 4}),
        (
            create_chain_table(5, 6, -1),
            {"states": Discrete(2, start=5), "actions": Discrete(1, start=-1), "start_state": 5},
            {"5": 3, "6": 4},
        ),
        (
            create_chain_table((0, 0), (0, 1)),
            {"states": Tuple([Discrete(1), Discrete(2)]), "start_state": (0, 0)},
            {"0,0": 3, "0,1": 4},
        ),
        (
            create_chain_table((0, 0), (0, 1)),
            {"states": MultiDiscrete([1, 2]), "start_state": np.zeros(2, int)},
            {"0,0": 3, "0,1": 4},
        ),
        (
            create_chain_table((0, 1), (0, 0)),
            {"states": MultiDiscrete([1, 2]), "isd": np.array([[0, 1]])},
            {"0,1": 3, "0,0": 4},
        ),
        (create_chain_table("in", "out"), {"states": Box(0, 1), "start_state": "in"}, {"in": 3, "out": 4}),
        ({0: {0: [(0.333, 1, reward, True) for reward in (0, 3, 6)]}}, {}, {"0": 3, "1": 0}),
    ],
)
def test_gym_table_in_each_supported_format_gives_the_optimal_values(
    register_table, table, options, expected_values
):
    run = create_trained_run(register_table(table, **options), method="value-iteration", gamma=0.5)

    assert index_by_state_name(run) == pytest.approx(expected_values, abs=1e-12)
    assert run.world.compute_start_value(run.tables.values) == pytest.approx(3)


@pytest.mark.parametrize(
    ("table", "options", "expected_message"),
    [
        (
            {0: {0: [(0.5, 0, 1, False), (0.4, 1, 0, True)]}},
            {},
            "state 0, action 0: the probabilities sum to 0.9",
        ),
        ({0: {0: [(1.5, 0, 1, False), (-0.5, 1, 0, True)]}}, {}, "1.5 is not a probability"),
        ({0: {0: [(-0.5, 1, 0, True), (1.5, 0, 1, False)]}}, {}, "-0.5 is not a probability"),
        ({0: {0: [(1, 0, float("nan"), True)]}}, {}, "a reward must be a number"),
        ({0: {0: [(1, 0, 1)]}}, {}, "P must list"),
        ({0: {0: [(1, 1, 1, False)]}}, {}, "leads to state 1, but has no entry"),
        (create_chain_table(0, 7), {}, "state 7, which is not in the observation space"),
        (create_chain_table(0, 1, 3), {}, "not in the action space"),
        (create_chain_table(0, 1), {"actions": Box(0, 1)}, "must be Discrete"),
        (create_chain_table(0, 1), {"start_state": (0, 0)}, "start state 0,0 is not a state"),
        (
            create_chain_table(0, 1),
            {"initial_state_distrib": [1, 1]},
            "the start probabilities sum to 2",
        ),
        ({}, {}, "empty"),
        (lambda: 1 / 0, {}, "ZeroDivisionError"),
    ],
)
def test_gym_table_with_invalid_definition_reports_the_cause(
    hillcar, register_table, table, options, expected_message
):
    world = register_table(table, **options)

    assert expected_message in hillcar.run_expecting_error(f"solve --world {world}")


def test_drive_with_many_gym_actions_accepts_alphabetic_names(register_table):
    table = [[[(1, 0, action, False)] for action in range(256)]]  # The reward is the action's index.
    run = start(register_table(table, Discrete(1), Discrete(256)))

    episode = run.drive("action-a action-z2 action-aa action-bh action-iv")

    assert episode.rewards.tolist() == [0, 25, 25, 26, 59, 255]


def test_gym_summary_with_deterministic_reset_has_no_estimation_note(register_table):
    world = register_table(create_chain_table(0, 1))

    assert start(world).config.summary.endswith(": 2 states, 1 action; start 0; terminal state 1.")


def test_gym_summary_with_random_reset_notes_the_estimated_start(register_table):
    world = register_table(create_chain_table(0, 1), start_state=lambda seed: seed % 2)

    assert "estimated" in start(world).config.summary


def test_start_distribution_undeclared_random_starts_uses_reset_frequencies(register_table):
    name = register_table(create_chain_table(0, 1), start_state=lambda seed: int(seed % 4 > 0))

    run = create_trained_run(name, method="value-iteration")

    assert run.world.start_probabilities.tolist() == [0.25, 0.75]
    assert run.estimate_expected_return().mean == pytest.approx(0.25 * (1 + 4) + 0.75 * 4)


@pytest.mark.parametrize("family", ["FrozenLake", "FrozenLake8x8", "CliffWalking", "Taxi"])
def test_open_gym_with_toy_text_environment_preserves_outcome_order_and_values(family):
    environment_id = get_latest_id(family)
    env = gymnasium.make(environment_id).unwrapped
    expected_outcomes = [
        (probability, next_state, reward)
        for state in sorted(env.P)
        for action in sorted(env.P[state])
        for probability, next_state, reward, _ in env.P[state][action]
        if probability > 0
    ]
    start_probabilities = env.initial_state_distrib[env.initial_state_distrib > 0]

    world = start(f"gym:{environment_id}").world

    outcomes = zip(world.model.probabilities, world.physics.next_states, world.model.rewards, strict=True)
    assert list(outcomes) == expected_outcomes
    assert world.physics.cumulative_start_probabilities.tolist() == start_probabilities.cumsum().tolist()


def test_hill_car_env_with_preset_uses_its_bin_counts():
    assert [axis.point_count for axis in HillCarEnv(preset="tuned").car.grid] == [40, 60]


def solve_first_state(world, **settings):
    return create_trained_run(world, method="value-iteration", gamma=0.9, **settings).tables.values[0]


@pytest.mark.parametrize("end_marker", [-1, None, "end"])
def test_gym_table_terminated_outcome_may_name_any_state(register_table, end_marker):
    table = {0: {0: [(0.75, end_marker, 1.0, True), (0.25, end_marker, -1.0, True)]}}

    assert solve_first_state(register_table(table, Discrete(1), isd=[1.0])) == 0.5


def test_open_gym_table_on_a_wrapper_overrides_the_inner_one(register_entry_point):
    def double_rewards(outcomes):
        return [
            (probability, next_state, 2 * reward, terminated)
            for probability, next_state, reward, terminated in outcomes
        ]

    class DoubledRewardWrapper(gymnasium.RewardWrapper):
        def __init__(self, env):
            super().__init__(env)
            self.P = {
                state: {action: double_rewards(outcomes) for action, outcomes in row.items()}
                for state, row in env.P.items()
            }

        def reward(self, reward):
            return 2 * reward

    world = register_entry_point(
        lambda: DoubledRewardWrapper(FrozenLakeEnv(desc=["SF", "HG"], is_slippery=False))
    )

    assert solve_first_state(world) == pytest.approx(1.8)


@pytest.mark.parametrize("text", ['["SF","HG"]', "('SF','HG')", "[“SF”,“HG”]", '[["S","F"],["H","G"]]'])
def test_set_list_keyword_reaches_the_environment(hillcar, text):
    result = hillcar.run_json(
        f"solve --world gym:FrozenLake-v1 --set desc={text} --set is_slippery=false --gamma 0.9"
    )

    assert result["values"]["0"] == pytest.approx(0.9)


@pytest.mark.parametrize("container", [list, tuple, np.array])
def test_start_sequence_keyword_reaches_the_environment(container):
    keywords = {"desc": container(["SF", "HG"]), "reward_schedule": container([10, 0, -1])}

    assert solve_first_state("gym:FrozenLake-v1", is_slippery=False, **keywords) == pytest.approx(8)


@pytest.mark.parametrize("text", ["[1,0", "5", "[open('x')]", "[1e999,0,0]"])
def test_set_malformed_list_is_rejected(hillcar, text):
    assert "must be a list" in hillcar.run_expecting_error(
        f"solve --world gym:FrozenLake-v1 --set reward_schedule={text}"
    )


def test_list_keyword_after_save_and_load_is_preserved():
    save(start("gym:FrozenLake-v1", desc=["SF", "HG"], method="value-iteration", gamma=0.9), "run.npz")

    run = load("run.npz").variant(is_slippery=False)
    run.train()

    assert run.settings["desc"] == ["SF", "HG"]
    assert run.tables.values[0] == pytest.approx(0.9)


def test_sweep_over_list_keyword_uses_each_value():
    vary = {"reward_schedule": [(1, 0, 0), (5, 0, 0)]}

    rows = sweep(vary, 1, world="gym:FrozenLake-v1", is_slippery=False, method="value-iteration")

    assert [row.greedy_return for row in rows] == [[1], [5]]


def test_open_gym_keyword_without_effect_is_named():
    summary = start("gym:FrozenLake-v1", desc=["SF", "HG"], map_name="8x8").config.summary

    assert summary.endswith("unused keyword: map_name.")


def test_open_gym_keyword_read_by_step_is_rejected(hillcar):
    message = hillcar.run_expecting_error(
        f"solve --world gym:{get_latest_id('Taxi')} --set fickle_passenger=true"
    )

    assert "fickle_passenger acts in step()" in message


class FicklePassengerTaxiEnv(TaxiEnv):
    def __init__(self):
        super().__init__(fickle_passenger=True)


@pytest.mark.parametrize(
    ("entry_point", "expected_message"),
    [
        (FicklePassengerTaxiEnv, "step() led to state"),
        (
            lambda: TransformReward(FrozenLakeEnv(), lambda reward: 10 * reward),
            "step() returned the reward 10",
        ),
        (
            lambda: TransformAction(FrozenLakeEnv(), lambda action: 3 - action, None),
            "wrappers: TransformAction",
        ),
        (lambda: StickyAction(FrozenLakeEnv(is_slippery=False), 0.1), "wrappers: StickyAction"),
    ],
)
def test_open_gym_step_that_contradicts_the_table_is_rejected(
    hillcar, register_entry_point, entry_point, expected_message
):
    assert expected_message in hillcar.run_expecting_error(
        f"solve --world {register_entry_point(entry_point)}"
    )


class BernoulliEnv(gymnasium.Env):
    """In state 0, step() returns the reward 1 with probability 0.75, regardless of `outcomes`."""

    observation_space = Discrete(2)
    action_space = Discrete(1)

    def __init__(self, outcomes):
        self.P = {0: {0: outcomes}, 1: {0: [(1.0, 0, 0, False)]}}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def step(self, action):
        if self.state == 1:
            self.state = 0
            return 0, 0, False, False, {}
        self.state = int(self.np_random.random() < 0.75)
        return self.state, self.state, False, False, {}


@pytest.mark.parametrize(
    ("outcomes", "expected_message"),
    [
        ([(0.5, 1, 1, False), (0.5, 0, 0, False)], "probability of 0.5"),
        ([(0.75, 1, 0.5, False), (0.25, 0, 0.5, False)], "has a mean reward of 0.5"),
    ],
)
def test_open_gym_step_with_another_distribution_is_rejected(
    hillcar, register_entry_point, outcomes, expected_message
):
    world = register_entry_point(BernoulliEnv, outcomes=outcomes)

    assert expected_message in hillcar.run_expecting_error(f"solve --world {world}")


def test_open_gym_table_of_mean_rewards_is_accepted(register_entry_point):
    world = register_entry_point(BernoulliEnv, outcomes=[(0.75, 1, 0.75, False), (0.25, 0, 0.75, False)])

    assert solve_first_state(world) == pytest.approx(0.75 / (1 - 0.25 * 0.9 - 0.75 * 0.81))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_open_gym_conforming_random_lake_is_accepted_without_a_note(register_entry_point, seed):
    lake = generate_random_map(size=4, seed=seed)
    world = register_entry_point(lambda: FlattenObservation(FrozenLakeEnv(desc=lake)))

    assert "step()" not in start(world).config.summary


@pytest.mark.parametrize(
    "table",
    [
        {0: {0: [(1.0, 0, 0.5, True)]}},
        {0: [[(1.0, 0, 0.5, True)]]},
        {"here": {"go": [(1.0, "there", 0.5, True)], "wait": [(1.0, "here", 0, False)]}},
    ],
)
def test_start_gym_table_in_memory_is_a_world(table):
    assert solve_first_state(table) == 0.5


def test_open_gym_wrapper_with_different_states_ignores_the_inner_start_distribution(register_entry_point):
    class SingleStateWrapper(gymnasium.Wrapper):
        observation_space = Discrete(1)
        P = {0: {0: [(1.0, 0, 0.5, True)]}}

        def reset(self, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return 0, 0.5, True, False, {}

    assert solve_first_state(register_entry_point(lambda: SingleStateWrapper(FrozenLakeEnv()))) == 0.5


def test_start_auto_for_a_none_keyword_keeps_the_default():
    assert start("gym:FrozenLake-v1", desc="auto").world.state_count == 16


def test_open_gym_list_equal_to_the_default_tuple_is_not_reported_unused():
    assert "unused" not in start("gym:FrozenLake-v1", reward_schedule=[1, 0, 0]).config.summary
