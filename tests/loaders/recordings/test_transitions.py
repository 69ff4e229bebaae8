"""Parsing of recorded transitions, and the round trip of exported episodes."""

import random
from pathlib import Path

import numpy as np
import pytest
from support import index_by_state_name

from hillcar_tui import BadInput, load, replay, save, start
from hillcar_tui.core.transition_model import OutcomeArrays
from hillcar_tui.core.worlds.tabular import TabularWorld
from hillcar_tui.loaders.recordings.transitions import read_recording
from hillcar_tui.simulation.run_config import RunConfig
from hillcar_tui.simulation.simulation import Simulation
from hillcar_tui.storage.exports import write_episode

HEADER = "state,action,reward,next_state"


def replay_text(text, **settings):
    Path("recording.csv").write_text(text, "utf-8")
    return replay("recording.csv", **settings)


def learn_values(text, **settings):
    run = replay_text(text, **settings)
    run.train()
    return index_by_state_name(run)


def create_two_episode_csv(first_state, second_state):
    """Return a recording that gives `first_state` the value 2.5 and `second_state` 7.5, at α = 0.5, γ = 1."""
    episode = f"{first_state},go,0,{second_state}\n{second_state},go,10,\n"
    return f"{HEADER}\n{episode}{episode}"


# The value after six updates with reward 1 and α = 0.5, in a state that leads to itself.
TERMINAL_VALUE = 1 - 0.5**6
BOOTSTRAPPED_VALUE = 6 * 0.5


@pytest.mark.parametrize(
    ("columns", "flags", "expected_value", "expected_episode_count"),
    [
        *[("done", flag, TERMINAL_VALUE, 6) for flag in ("True", "TRUE", "1", "1.0", "yes", " Y", "t")],
        *[("Done?", flag, BOOTSTRAPPED_VALUE, 1) for flag in ("False", "0", "0.0", "NO", "")],
        ("terminal", "1", TERMINAL_VALUE, 6),
        ("truncated", "1", BOOTSTRAPPED_VALUE, 6),
        ("terminated,truncated", "1,1", TERMINAL_VALUE, 6),
        ("terminated,truncated", "0,1", BOOTSTRAPPED_VALUE, 6),
        ("done,truncated", "1,0", TERMINAL_VALUE, 6),
        ("done,truncated", "1,1", BOOTSTRAPPED_VALUE, 6),
        ("done,truncated", "0,1", BOOTSTRAPPED_VALUE, 6),
        ("done,terminated", "1,0", BOOTSTRAPPED_VALUE, 6),
        ("probability", "1.0", BOOTSTRAPPED_VALUE, 1),
    ],
)
def test_replay_with_flag_columns_distinguishes_termination_from_truncation(
    columns, flags, expected_value, expected_episode_count
):
    run = replay_text(f"{HEADER},{columns}\n" + f"20,stick,1,20,{flags}\n" * 6)

    run.train()

    assert index_by_state_name(run) == {"20": expected_value}
    assert run.episodes == expected_episode_count


@pytest.mark.parametrize(
    ("first_state", "second_state"),
    [
        ("A", "#1"),
        ("#1", "#2"),
        ("#1", "B"),
        ("A", "%"),
        ("A", "# 1"),
        ("s₁", "s1"),
        ("10²", "102"),
        ("A", "---"),
    ],
)
def test_replay_with_special_characters_in_state_names_preserves_them(first_state, second_state):
    text = create_two_episode_csv(first_state, second_state)

    assert learn_values(text) == {first_state: 2.5, second_state: 7.5}


def test_replay_with_apostrophe_prefixes_distinguishes_states_by_case():
    assert learn_values(create_two_episode_csv("'a", "'A")) == {"a": 2.5, "A": 7.5}


def test_replay_with_explicit_world_matches_states_case_insensitively():
    assert learn_values(f"{HEADER}\nd,east,-1,e\nE,east,2,F", world="water-park")["E"] == 1


def test_replay_with_composed_and_decomposed_accents_merges_the_states():
    text = create_two_episode_csv("A", "caf\u00e9").replace("\ncaf\u00e9", "\ncafe\u0301")

    assert learn_values(text) == {"A": 2.5, "café": 7.5}


def test_replay_with_name_that_matches_two_world_states_raises():
    Path("grid.toml").write_text('grid = "Ab aB 1"')

    with pytest.raises(BadInput, match="line 2: state 'ab' could be Ab or aB"):
        replay_text(f"{HEADER}\nab,east,0,aB", world="grid.toml")


def test_replay_with_comments_and_a_hash_prefixed_state_skips_only_the_comments():
    comments = '# a note, "unclosed\n#note, with, many, commas, in, it\n# A,go,99,\n#A,go,99,\n% more\n'
    text = create_two_episode_csv("A", "#1").replace("\nA", f"\n{comments}A", 1)

    assert learn_values(text) == {"A": 2.5, "#1": 7.5}
    assert "2 rows commented out" in replay_text(text).config.summary


def test_replay_with_line_breaks_in_quoted_cells_reads_them_as_spaces():
    header = 'state,action,"reward\n(points)",next_state,note'
    episode = 'A,go,0,"big\nroom","one, two\n\n# three"\n"big\nroom",go,10,,5" disk\n'

    assert learn_values(f"{header}\n{episode}{episode}") == {"A": 2.5, "big room": 7.5}


def test_replay_with_no_break_space_in_state_name_reads_it_as_a_space():
    text = create_two_episode_csv("A", "b c").replace("\nb c", "\nb\u00a0c")

    assert learn_values(text) == {"A": 2.5, "b c": 7.5}


def test_replay_with_full_width_characters_reads_them_as_ascii():
    assert learn_values("ｓｔａｔｅ,action,reward,next\u00a0state\nA,go,\u00a0－１０,") == {"A": -5}


@pytest.mark.parametrize(
    ("text", "expected_pattern"),
    [
        (f"{HEADER},done\nA,go,1,A,0\nA,go,1,A,maybe", "line 3: done must be true or false"),
        (f"{HEADER},truncated\nA,go,1,A,2", "line 2: truncated must be"),
        (f"{HEADER},truncated\nA,go,1,,1", "line 2: the next state is empty"),
        ("s a r s' done\n0 go 1 1", "line 2: a cell is missing"),
        *[
            (f"{HEADER},{title}\nA,go,1,A,1\nA,stay,1,A,0.8", "line 3: .*probability of '0.8'")
            for title in ("probability", "p", "Transition prob.", '"T(s,a,s\')"', "P(s'|s)")
        ],
        (f"{HEADER}\nA,go,0,b\nB,go,10,", "line 3: the states 'b' and 'B'"),
        (f"{HEADER}\na,go,0,A\nA,go,10,", "line 2: the states 'a' and 'A'"),
        (f"{HEADER}\nA,go,0,room 1\nroom1,go,10,", "'room 1' and 'room1'"),
        (f"{HEADER}\nA,go,0,na\nNA,go,10,", "'na' and 'NA'"),
        (f"{HEADER}\nA,go on,0,A\nA,goon,10,", "line 3: the actions"),
        (f"{HEADER}\nA,go,10²,", "line 2: reward must be a number"),
        (f"{HEADER}\nA,go,1,#REF!", "line 2: #REF! is a formula"),
        (f"{HEADER}\n#start,go,1,B", "line 2: this could be a comment or a row"),
        (f'{HEADER}\nA,go,0,B\nB,go,0,"C\nC,go,1,\n', "line 3: a quote"),
        (f'{HEADER}\nA,go,0,"B', "line 2: a quote"),
        (f'{HEADER}\nA,go,0,"B\nB,go,1"', "line 2: a quote"),
        (f'{HEADER},note\nA,go,0,B,"\nB,go,1,C,"\nC,go,1,,', "line 2: a quote"),
        pytest.param(f'{HEADER}\n"A,go,0,B\n' + "B,go,1,B\n" * 20_000, "line 2: .*a quote", id="long"),
        ("u,x,xdot\n1,-0.5,0\n,-0.5,0.4", "--world hill .* hillcar check"),
    ],
)
def test_replay_with_invalid_content_reports_the_cause(text, expected_pattern):
    with pytest.raises(BadInput, match=expected_pattern):
        replay_text(text)


@pytest.mark.parametrize("world", [None, "water-park"])
def test_recording_summary_after_method_change_or_reload_is_preserved(world):
    expected_summary = (
        "2 transitions, 2 states, 2 actions; first start D; 1 episode (0 ended, 1 cut off); "
        "columns not used: Notes."
    )
    run = replay_text(f"{HEADER},truncated,Notes\nD,east,-1,E,0,up\nE,west,0,D,1,down", world=world)

    save(run, "run.npz")

    assert run.config.derive_config({"method": "sarsa"}).summary == expected_summary
    assert load("run.npz").config.summary == expected_summary


def test_recording_summary_with_truncation_in_state_without_actions_names_the_state():
    assert "B has no actions" in replay_text(f"{HEADER},truncated\nA,go,1,B,1").config.summary


EDGE_CASE_NAMES = [
    "#1", "# 2", "#", "%", "none", "None", "NA", "nan", "-", "---", "3.0", "3", "-1", "+1", "=1+1",
    "@home", "'a", "a", "A", "s'", "'q'", "a,b", "a;b", 'say "hi"', '"', "a b", "ab",
    "s₁", "s1", "#N/A", "#REF!", "state", "é",
]  # fmt: skip


def create_random_world(seed, state_count=8, action_count=3):
    """Return a deterministic world whose state and action names are sampled from EDGE_CASE_NAMES."""
    generator = random.Random(seed)
    state_names = generator.sample(EDGE_CASE_NAMES, state_count)
    action_names = generator.sample(sorted({name.lower() for name in EDGE_CASE_NAMES}), action_count)
    pair_count = state_count * action_count
    states, actions = np.divmod(np.arange(pair_count), action_count)
    next_states = np.array([generator.randrange(state_count) for _ in range(pair_count)])
    uniform_samples = np.array([generator.random() for _ in range(pair_count)])
    outcomes = OutcomeArrays(
        states=states,
        actions=actions,
        probabilities=np.ones(pair_count),
        next_states=next_states,
        rewards=uniform_samples - 0.5,
        terminal_mask=uniform_samples < 0.1,
    )
    return TabularWorld("random", action_names, state_names, outcomes, np.eye(state_count)[0])


def sample_episode(world, seed, max_steps=12):
    run = Simulation(RunConfig.from_overrides(world, {"steps": max_steps, "epsilon": 1.0, "seed": seed}))
    for _ in range(max_steps):
        run.step()
        if run.create_snapshot().progress.is_episode_over:
            break
    return run.path


@pytest.mark.slow
@pytest.mark.usefixtures("interpreter_only")
@pytest.mark.parametrize("seed", range(60))
def test_read_recording_of_exported_episode_restores_its_transitions(seed):
    world = create_random_world(seed)
    episode = sample_episode(world, seed)
    *expected_states, final_state = [world.get_state_name(state) for state in episode.states]
    expected_actions = [world.actions[action] for action in episode.actions]

    write_episode(Path("episode.csv"), world, episode)

    for explicit_world in (world, None):
        loaded_world, recording, _ = read_recording(Path("episode.csv"), explicit_world)
        state_names = [loaded_world.get_state_name(state) for state in recording.states]
        assert [state_names[index] for index in recording.state_indices] == expected_states
        assert [loaded_world.actions[action] for action in recording.actions] == expected_actions
        assert recording.rewards.tolist() == episode.rewards.tolist()
        assert recording.episode_end_mask.sum() == 1
        if not episode.is_terminated:
            assert state_names[recording.next_state_indices[-1]] == final_state
        # Without a world, a state that has no row of its own is inferred to be terminal.
        is_inferred_terminal = explicit_world is None and final_state not in expected_states
        assert recording.terminal_mask[-1] == (episode.is_terminated or is_inferred_terminal)


CAR_EPISODES = [
    ("--world hill", "b4 f16"),
    ("--world hill --dynamics grid", "b4 f3"),
    ("--world classic-car", "c2 f5 c b"),
]


@pytest.mark.parametrize(("options", "script"), CAR_EPISODES)
def test_replay_car_episode_in_the_same_world_gives_the_same_q_values(hillcar, options, script):
    expected_q = hillcar.run_json(f"drive {script} {options} --method q-learning --csv car.csv")["q"]

    assert hillcar.run_json(f"replay car.csv {options} --method q-learning")["q"] == expected_q


@pytest.mark.parametrize(("options", "script"), CAR_EPISODES)
def test_replay_car_episode_with_other_dynamics_is_rejected(hillcar, options, script):
    hillcar.run_json(f"drive {script} {options} --method q-learning --csv car.csv")

    message = hillcar.run_expecting_error("replay car.csv --world classic-car --dynamics grid")

    assert "does not reproduce the next row" in message


def test_replay_classic_car_episode_that_reaches_the_goal_is_terminal():
    Path("car.csv").write_text("u,x,xdot\n0,0.49,0.07\n,0.55974842,0.06974842")

    assert replay("car.csv", "classic-car").config.recording.terminal_mask.tolist() == [True]


def test_check_with_classic_car_episode_names_that_world(hillcar):
    hillcar("drive f c f --world classic-car --csv car.csv")

    assert "--world classic-car" in hillcar.run_expecting_error("check car.csv")


def test_classic_car_summary_without_a_recording_is_empty():
    assert start("classic-car").config.summary == ""
