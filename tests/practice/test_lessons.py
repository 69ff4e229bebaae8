"""Tests for the answers and versions of the built-in lessons, and for worksheets of a custom lesson."""

import math
import re
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from support import compute_reference_cell, compute_reference_step

from hillcar_tui.practice.lesson_loader import read_lesson

pytestmark = pytest.mark.usefixtures("interpreter_only")
WATER_PARK_STATES = "ABCDEFGhijklmn"
"""The states in their order around the ring."""
CUSTOM_LESSON = """\
title = "Racing"
world = "racing.csv"

[[part]]
text = "Run value iteration by hand."
gamma = 0.5
ask = ["V_2(cool)", "Q_2(warm, slow)", "V*(cool)", "policy(warm)"]
"""


def get_answers(questions):
    return [question.solution.question.answer for question in questions]


def parse_displayed_number(text):
    return float(text.replace("−", "-"))


def find_displayed_numbers(text):
    return [parse_displayed_number(token) for token in re.findall(r"−?\d+(?:\.\d+)?", text)]


def compute_water_park_values(rewards, sweep_count, gamma):
    """Run value iteration on the ring. `rewards` is indexed by state and next state."""
    next_states = {
        state: [WATER_PARK_STATES[index - 1], WATER_PARK_STATES[(index + 1) % len(WATER_PARK_STATES)]]
        for index, state in enumerate(WATER_PARK_STATES)
    }
    next_states |= {"F": ["G"], "G": ["h"], "h": ["i"]}
    values = dict.fromkeys(WATER_PARK_STATES, 0.0)
    for _ in range(sweep_count):
        values = {
            state: max(
                rewards.get((state, next_state), 0) + gamma * values[next_state] for next_state in options
            )
            for state, options in next_states.items()
        }
    return values


def compute_water_park_planning_answers(part, rewards):
    def compute_state_values(sweep_count, gamma, states="AE"):
        values = compute_water_park_values(rewards, sweep_count, gamma)
        return [values[state] for state in states]

    gamma = float(part.rows[2].label.split("= ")[1])
    has_positive_cycle = sum(rewards.values()) > 0
    undiscounted_optimal_values = [math.inf, math.inf] if has_positive_cycle else compute_state_values(60, 1)
    return [
        *compute_state_values(3, 1),
        *compute_state_values(10, 1),
        *compute_state_values(10, gamma),
        *("illegal", 0, "illegal"),
        *compute_state_values(9, 1, states="D"),
        *undiscounted_optimal_values,
        *compute_state_values(200, gamma),
    ]


def compute_water_park_learning_answers(part, rewards):
    alpha = float(re.search(r"α = ([\d.]*\d)", part.text)[1])
    actions = ("west", "east")
    q = {}
    answers = []
    for row in part.rows:
        state, action, reward_text, next_state = row.label.split(", ")
        reward = parse_displayed_number(reward_text)
        assert reward == rewards.get((state, next_state), 0)
        max_next_q = max(q.get((next_state, next_action), 0) for next_action in actions)
        q[state, action] = (1 - alpha) * q.get((state, action), 0) + alpha * (reward + max_next_q)
        answers += [q.get(pair, 0) for pair in product("DE", actions)]
    return answers


def compute_water_park_answers(lesson):
    """Compute the expected answers from the rewards and the constants in the text of `lesson`."""
    _, planning_part, learning_part = lesson.parts
    rewards = {
        (state, next_state): parse_displayed_number(reward)
        for state, next_state, reward in re.findall(r"(\w)→(\w) (−?\d+)", planning_part.text)
    }
    policy_count = 2048
    return [
        policy_count,
        *compute_water_park_planning_answers(planning_part, rewards),
        *compute_water_park_learning_answers(learning_part, rewards),
    ]


def compute_pacman_answers(lesson):
    """Compute the expected answers from the weights and the constants in the text of `lesson`."""
    weights = np.array(find_displayed_numbers(lesson.parts[0].text)[-2:])
    reward, gamma, alpha = find_displayed_numbers(lesson.parts[3].text)
    features_by_action = {"left": (4, 1), "right": (4, 1), "up": (2, 3), "stay": (4, 1)}
    next_features = [(2, 0), (0, 0)]
    chosen_features = np.array(features_by_action["up"])
    sample = reward + gamma * max(weights @ features for features in next_features)
    td_error = sample - weights @ chosen_features
    return [
        *np.ravel([[*features, weights @ features] for features in features_by_action.values()]),
        "up",
        *np.ravel([[*features, weights @ features] for features in next_features]),
        sample,
        td_error,
        *(weights + alpha * td_error * chosen_features),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "compute_expected_answers"),
    [("water-park", compute_water_park_answers), ("pacman", compute_pacman_answers)],
)
def test_read_lesson_fifty_versions_match_independent_computation(name, compute_expected_answers):
    answers_by_version = []
    for version in range(50):
        lesson = read_lesson(name, version)
        answers = get_answers(lesson.questions)
        assert answers == pytest.approx(compute_expected_answers(lesson)), version
        answers_by_version.append(answers)

    assert len(set(map(tuple, answers_by_version))) > 40
    assert get_answers(read_lesson(name, 49).questions) == answers_by_version[49]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("value-iteration", [2, 1, 3.5, 2.5, 2, 2.75, 2.75, 1.75, 1.75, "fast", "slow", 3.5, 2.5]),
        ("policy-iteration", [2, 2, 3, -10, "fast", "slow", 3.5, 2.5, "fast", "slow"]),
        ("model-based", [1, 0.75, 0.25, -1, 10, -10, 4, 3, 3]),
        ("direct-evaluation", [10, -10, 8, 4, -2, 1.5, 1, -1.5]),
        ("td", [-0.5, -0.5, 5, -1, 1.75, 7.5, 0.375, 4.125]),
    ],
)
def test_read_lesson_default_version_matches_course_answers(name, expected):
    assert get_answers(read_lesson(name).questions) == pytest.approx(expected)


@pytest.mark.parametrize(
    "name", ["value-iteration", "policy-iteration", "model-based", "direct-evaluation", "td"]
)
def test_read_lesson_different_versions_have_different_answers(name):
    assert get_answers(read_lesson(name, 1).questions) != get_answers(read_lesson(name, 2).questions)


def test_hill_lesson_default_version_matches_assignment_answers():
    lesson = read_lesson("hill")

    answers = get_answers(list(lesson.questions)[:7])

    assert answers[:3] == pytest.approx([-0.589843, -1.633940, "9,6"], abs=1e-6)
    assert get_answers(lesson.parts[2].questions) == pytest.approx([0.513252, "back"], abs=1e-6)


def simulate_reference_car(script):
    """Return the state after `script`, such as "b4 f2", by the tests' independent physics."""
    state = (-0.5, 0)
    for command in script.split():
        control = 1 if command[0] == "f" else -1
        for _ in range(int(command[1:])):
            state = compute_reference_step(*state, control)
    return state


@pytest.mark.parametrize("version", range(5))
def test_hill_lesson_physics_questions_match_reference_simulation(version):
    for question in list(read_lesson("hill", version).questions)[:4]:
        x, xdot = simulate_reference_car(question.scenario.action_scripts[0])
        x_index, xdot_index = compute_reference_cell(x, xdot)
        expected_answers = {"x′": x, "ẋ′": xdot, "cell": f"{x_index},{xdot_index}"}
        assert question.solution.question.answer == pytest.approx(expected_answers[question.quantity])


@pytest.fixture
def lesson_path(tmp_path):
    directory = tmp_path / "course"
    directory.mkdir()
    world_path = Path(__file__).parents[2] / "hillcar_tui/loaders/builtin/racing.csv"
    (directory / "racing.csv").write_text(world_path.read_text())
    (directory / "racing.toml").write_text(CUSTOM_LESSON)
    return directory / "racing.toml"


def test_worksheet_custom_lesson_json_lists_questions_and_answers(hillcar, lesson_path):
    questions = hillcar.run_json(f"worksheet {lesson_path}")["questions"]

    assert [(question["id"], question["ask"], question["answer"]) for question in questions] == [
        ("1.1", "V_2(cool)", 2.75),
        ("1.2", "Q_2(warm, slow)", 1.75),
        ("1.3", "V*(cool)", pytest.approx(3.5)),
        ("1.4", "policy(warm)", "slow"),
    ]


def test_worksheet_blank_json_omits_answers(hillcar, lesson_path):
    questions = hillcar.run_json(f"worksheet {lesson_path} --blank")["questions"]

    assert [question for question in questions if "answer" in question] == []


@pytest.mark.parametrize("format_option", ["", "--markdown"])
def test_worksheet_blank_text_shows_model_and_omits_answers(hillcar, lesson_path, format_option):
    worksheet = hillcar(f"worksheet {lesson_path} --blank {format_option}")

    assert "overheated" in worksheet
    assert "________" in worksheet
    assert re.findall("[12].75|3.5", worksheet) == []


def test_worksheet_markdown_escapes_asterisk(hillcar, lesson_path):
    assert "| 1.3 | V\\*(cool) | 3.5 |" in hillcar(f"worksheet {lesson_path} --markdown")


def test_worksheet_with_seed_changes_questions(hillcar, lesson_path):
    default_questions = hillcar.run_json(f"worksheet {lesson_path}")["questions"]

    assert hillcar.run_json(f"worksheet {lesson_path} --seed 4")["questions"] != default_questions


def test_worksheet_partly_correct_answers_reports_score_and_feedback(hillcar, lesson_path):
    Path("answers.csv").write_text("ID;Answer\n1.1;3,5\n1.2;7/4\n\n1.4;Slow\n")

    result = hillcar.run_json(f"worksheet {lesson_path} --answers answers.csv", code=1)

    assert result["score"] == 2
    assert result["out_of"] == 4
    assert "without γ" in result["questions"][0]["remark"]


def test_worksheet_correct_answers_prints_full_score(hillcar, lesson_path):
    Path("answers.csv").write_text("id,answer\n1.1,2.75\n1.2,1.75\n1.3,3.50\n1.4,slow\n")

    assert "4 of 4" in hillcar(f"worksheet {lesson_path} --answers answers.csv")


def test_worksheet_unknown_question_id_reports_line_number(hillcar, lesson_path):
    Path("answers.csv").write_text("id,answer\n9.1,2")

    assert "line 2: unknown id" in hillcar.run_expecting_error(
        f"worksheet {lesson_path} --answers answers.csv"
    )


def test_worksheet_generated_answers_round_trip_to_full_score(hillcar):
    questions = hillcar.run_json("worksheet water-park --seed 3")["questions"]
    rows = "".join(f"{question['id']},{question['answer']}\n" for question in questions)
    Path("answers.csv").write_text("id,answer\n" + rows)

    assert hillcar.run_json("worksheet water-park --seed 3 --answers answers.csv")["score"] == 31


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_message"),
    [
        ("gamma", "gama", "part 1: unknown key 'gama'; did you mean 'gamma'"),
        ("0.5", "5", "part 1: gamma must be"),
        ("V*(cool)", "V*(cold)", "part 1, ask 'V*(cold)': unknown state"),
        ("V*(cool)", "the answer", "part 1, ask 'the answer': unknown quantity"),
        ("V*(cool)", "V_99999(cool)", "limit is 1,000 sweeps"),
        ("V*(cool)", "x", "requires a car"),
        ('"V*(cool)"', "3", "part 1: ask must be text"),
        ('"Run value iteration by hand."', "3", "part 1: text must be"),
        ("[[part]]", "", "needs at least one [[part]]"),
        ("racing.csv", "untrusted.py", "never runs code"),
        ("racing.csv", "gym:untrusted:Thing-v0", "never runs code"),
        ("gamma = 0.5", 'method = "course/untrusted.py"', "never runs code"),
        ("gamma = 0.5", 'Method = "course/untrusted.py"', "never runs code"),
        ("gamma = 0.5", 'vary = { method = ["course/untrusted.py"] }', "never runs code"),
        ('"V*(cool)"', '{ ask = "J", METHOD = "course/untrusted.py" }', "never runs code"),
    ],
)
def test_worksheet_invalid_lesson_reports_error_and_executes_no_code(
    hillcar, lesson_path, old_text, new_text, expected_message
):
    lesson_path.with_name("untrusted.py").write_text("open('executed', 'w')")
    lesson_path.write_text(CUSTOM_LESSON.replace(old_text, new_text))

    assert expected_message in hillcar.run_expecting_error(f"worksheet {lesson_path} --seed 1")
    assert not Path("executed").exists()


def test_worksheet_ids_reformatted_by_spreadsheet_match_question_ids(hillcar):
    Path("answers.csv").write_text("id;answer\n2,01;0\n2,1;4\n")

    questions = hillcar.run_json("worksheet water-park --answers answers.csv", code=1)["questions"]

    submitted_answers = {question["id"]: question["given"] for question in questions if question["given"]}
    assert submitted_answers == {"2.01": "0", "2.10": "4"}


def test_worksheet_sweep_count_with_leading_zeros_is_parsed(hillcar):
    Path("lesson.toml").write_text('[[part]]\nworld = "racing"\nask = ["V_00(cool)", "V_01(cool)"]')

    questions = hillcar.run_json("worksheet lesson.toml")["questions"]

    assert [question["answer"] for question in questions] == [0, 2]
