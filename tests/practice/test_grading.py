"""Tests for grading an answers file, sweep counts in a lesson, and questions about the model."""

from pathlib import Path

import pytest

from hillcar_tui.practice.lesson_loader import read_lesson
from hillcar_tui.practice.question import Question, grade_answer

pytestmark = pytest.mark.usefixtures("interpreter_only")
# The course's solution, with its illegal and unchanged cells left empty.
WATER_PARK_ANSWERS = {
    1: ["2048"],
    2: ["0", "4", "2", "4", "0", "2.2", "", "0", "", "3", "inf", "inf", "0", "2.2"],
    3: ["", "-0.5", "", "", "", "", "", "1", "", "", "0", "", "", "-0.25", "", ""],
}
MODEL_CSV = "s,a,s',p,r\na,go,a,0.35,7\na,go,b,0.45,8\na,go,c,0.2,9\nb,go,c,1,6\n"


def grade_answers_file(hillcar, lesson, text, code=1):
    Path("answers.csv").write_text(text)
    result = hillcar.run_json(f"worksheet {lesson} --answers answers.csv", code=code)
    return {question["id"]: question["right"] for question in result["questions"]}


def format_water_park_answers(overrides):
    answers = {"1.1": WATER_PARK_ANSWERS[1][0]}
    for part in (2, 3):
        answers |= {f"{part}.{index:02}": answer for index, answer in enumerate(WATER_PARK_ANSWERS[part], 1)}
    return "id,answer\n" + "".join(f"{key},{answer}\n" for key, answer in (answers | overrides).items())


def test_worksheet_with_three_decimals_after_a_comma_gives_full_score(hillcar):
    Path("world.csv").write_text("s,a,s',p,r\na,go,end,1,-1.3077\n")
    Path("lesson.toml").write_text('world="world.csv"\n[[part]]\nask=["V*(a)","V*(a)","V*(a)","V*(a)"]')

    grades = grade_answers_file(
        hillcar, "lesson.toml", "id;answer\n1.1;-1,31\n1.2;-1,308\n1.3;-1,3077\n1.4;-1.308\n", code=0
    )

    assert list(grades.values()) == [True] * 4


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id;answer\n1.1;2.048\n", True),
        ('id,answer\n1.1,2.048\n2.06,"2,2"\n', True),
        ("id,answer\n1.1,2 048\n", True),
        ("id,answer\n1.1,２０４８\n", True),
        ('id,answer\n1.1,"2,048"\n', True),
        ("id,answer\n1.1,2.048\n2.06,2.2\n", False),
    ],
)
def test_worksheet_with_2048_in_a_local_format_follows_the_decimal_mark(hillcar, text, expected):
    assert grade_answers_file(hillcar, "water-park", text)["1.1"] is expected


@pytest.mark.parametrize(
    ("answer_text", "answer", "expected"),
    [
        ("-1,308", -17 / 13, True),
        ("-1,318", -17 / 13, False),
        ("2\N{NARROW NO-BREAK SPACE}048", 2048.0, True),
        ("2.048", 2048.0, False),
        ("－１．３１", -17 / 13, True),
        ("２＾１１", 2048.0, True),
        ("-1.200,5", -1200.5, True),
        ("1 1/2", 1.5, True),
        ("1 1/2", 5.5, False),
        ("(1.5)", 1.5, True),
        ("(1.5)", -1.5, False),
        ("(-1.5)", -1.5, True),
        ("0,5*(2 + 0,5)", 1.25, True),
        ("0.5 (2 + 0.5)", 1.25, True),
        ("infinite", float("inf"), True),
        ("９，６", "9,6", True),
    ],
)
def test_grade_answer_localized_number_format_compares_parsed_value(answer_text, answer, expected):
    assert grade_answer(Question("", answer), answer_text).is_correct is expected


def test_worksheet_with_illegal_and_unchanged_cells_empty_gives_full_score(hillcar):
    grades = grade_answers_file(hillcar, "water-park", format_water_park_answers({}), code=0)

    assert list(grades.values()) == [True] * 31


@pytest.mark.parametrize("question_id", ["2.01", "2.08", "3.02", "3.08", "3.14"])
def test_worksheet_with_a_required_cell_empty_grades_only_that_cell_incorrect(hillcar, question_id):
    grades = grade_answers_file(hillcar, "water-park", format_water_park_answers({question_id: ""}))

    assert [key for key, is_correct in grades.items() if not is_correct] == [question_id]


def test_worksheet_with_an_empty_part_scores_zero_for_that_part(hillcar):
    grades = grade_answers_file(hillcar, "water-park", "id,answer\n1.1,2048\n3.01,\n")

    assert sum(grades.values()) == 1


def test_lesson_with_one_sweep_of_policy_evaluation_gives_the_mean_reward():
    Path("lesson.toml").write_text(
        'world="student"\nmethod="policy-evaluation"\n[[part]]\ntrain=1\nask=["V(C1)"]'
    )

    (lesson_question,) = read_lesson("lesson.toml").questions

    assert lesson_question.solution.question.answer == (-1 + -2) / 2


@pytest.mark.parametrize("sweep_count", [1, 2, 3])
@pytest.mark.parametrize("method", ["policy-evaluation", "value-iteration", "policy-iteration"])
def test_lesson_with_a_planner_trains_as_many_sweeps_as_solve(hillcar, method, sweep_count):
    Path("lesson.toml").write_text(
        f'world="student"\nmethod="{method}"\n[[part]]\ntrain={sweep_count}\nask=["V(C1)"]'
    )
    solution = hillcar.run_json(f"solve --world student --method {method} --sweeps {sweep_count}")

    (lesson_question,) = read_lesson("lesson.toml").questions

    assert lesson_question.solution.question.answer == pytest.approx(solution["values"]["C1"])


def write_model_lesson(part_source):
    Path("world.csv").write_text(MODEL_CSV)
    Path("lesson.toml").write_text(f'world = "world.csv"\n[[part]]\n{part_source}')


@pytest.mark.parametrize("option", ["", "--markdown"])
def test_blank_worksheet_with_model_questions_masks_requested_entries(hillcar, option):
    write_model_lesson('ask = ["T(a, go, b)", "R(a, go, c)"]')

    worksheet = hillcar(f"worksheet lesson.toml --blank {option}")

    assert "0.35" in worksheet
    assert "0.45" not in worksheet
    assert "9" not in worksheet


def test_blank_worksheet_with_show_model_false_omits_the_model(hillcar):
    write_model_lesson('show_model = false\nask = ["T(a, go, b)"]')

    assert "0." not in hillcar("worksheet lesson.toml --blank")


def test_blank_worksheet_with_a_later_part_showing_the_model_prints_masked_model_in_that_part(hillcar):
    write_model_lesson('show_model = false\nask = ["T(a, go, b)"]\n[[part]]\nask = ["V_1(a)"]')

    first_part, second_part = hillcar("worksheet lesson.toml --blank").split("T(a, go, b)")

    assert "0.35" not in first_part
    assert "0.35" in second_part
    assert "0.45" not in second_part


def test_lesson_with_show_model_as_text_reports_error(hillcar):
    write_model_lesson('show_model = "no"\nask = ["T(a, go, b)"]')

    assert "part 1: show_model must be true or false" in hillcar.run_expecting_error("worksheet lesson.toml")


@pytest.mark.parametrize(
    ("part_source", "expected_message"),
    [
        ('method = "direct-evaluation"\ndrive = "fast"\nask = "update"', "the last step made no update"),
        ('method = "approximate-q"\ntrain = 1\nask = "best action"', "terminal state"),
        ('explore = "softmax"\ntrain = 2\nask = "P(fast)"', "terminal state"),
        ('explore = "softmax"\ntrain = 2\ncoin = 0.3\nask = "action"', "terminal state"),
    ],
)
def test_lesson_with_unavailable_quantity_reports_error(hillcar, part_source, expected_message):
    Path("lesson.toml").write_text(f'world = "racing"\n[[part]]\n{part_source}')

    assert expected_message in hillcar.run_expecting_error("worksheet lesson.toml")
