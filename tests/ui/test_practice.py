"""The quiz mode, the tour and the lessons."""

from pathlib import Path

import pytest
from textual import events
from user import LARGE_SIZE, SMALL_SIZE, async_test, run_app

from hillcar_tui import start
from hillcar_tui.practice.lesson_loader import BUILTIN_LESSON_NAMES, list_lesson_summaries
from hillcar_tui.views.primitives.text_layout import OVERFLOW_HINT
from hillcar_tui.views.screen import ZOOM_MODES

pytestmark = pytest.mark.usefixtures("fast_animations")


async def open_lesson(user, name):
    user.app.main_screen.menus.open_lesson(name)
    await user.wait_until_idle()


@async_test
async def test_quiz_mode_with_wrong_answers_and_hints_applies_the_backup_only_when_answered():
    async with run_app(start("racing", method="value-iteration"), SMALL_SIZE) as user:
        await user.press_keys("e", "k")
        user.assert_displayed("What is V_2(cool)?")
        assert "2.75" not in user.screen_text

        await user.press_keys(*"q3.5", "enter")
        user.assert_displayed("Type a number")

        await user.press_keys(*["backspace"] * 4, *"3.5", "enter")
        user.assert_displayed("without γ")
        assert user.active_run.tick == 3

        await user.press_keys("tab", *"2+.75", "enter", "2", "enter")
        user.assert_displayed("Q(fast) = 2.75,  Q(slow) = 2")
        assert user.active_run.tick == 3

        user.app.post_message(events.Paste("11/4\n"))
        await user.press_keys("enter")
        user.assert_displayed("Right: V_2(cool) is 2.75")
        assert "1/1" in user.header_line
        assert user.active_run.tick == 4


@async_test
async def test_quiz_mode_with_a_revealed_answer_counts_it_as_wrong_and_applies_the_backup():
    async with run_app(start("racing", method="value-iteration"), SMALL_SIZE) as user:
        await user.press_keys("e", "k", *"2.75", "enter")

        await user.press_keys("enter", *["tab"] * 4)
        user.assert_displayed("The answer: V_2(warm) is 1.75")
        assert "1/2" in user.header_line

        await user.press_keys("escape", "u")
        assert user.active_run.tick == 4


@async_test
async def test_tour_before_the_first_step_replaces_the_opening_hint_and_says_how_to_end():
    async with run_app(size=SMALL_SIZE) as user:
        await user.press_keys("enter")

        user.assert_displayed("Tour 1/8", "esc ends")
        assert "starts a short tour" not in user.screen_text


@pytest.mark.slow
@async_test
async def test_tour_with_each_completion_condition_met_advances_to_the_next_part():
    keys_by_part = [
        ["enter"],
        ["right"] * 10,
        ["n", *["left"] * 4, *["right"] * 11],
        ["space"],
        ["f"],
        ["b"],
        ["space"],
        ["r", "pageup"],
    ]
    async with run_app(size=SMALL_SIZE) as user:
        for part_number, keys in enumerate(keys_by_part, start=1):
            await user.press_keys(*keys)

            control_bar = user.screen_lines[-1]
            user.assert_displayed(f"Tour {part_number}/8", "+1┤", "−1.5┤", "−5┤")
            assert " z more " not in user.screen_text
            assert "…" not in control_bar
            assert ("esc back" if "rewind" in user.header_line else "q quit") in control_bar

        await user.press_keys("escape", "escape")  # The first one leaves the rewind mode.
        assert "Tour" not in user.screen_text


async def submit_correct_answer(user, attempt):
    answer_text, _, _ = attempt.question.answer_text.partition(" or ")
    await user.press_keys(*answer_text, "enter")
    user.assert_displayed("Right: ")


async def reveal_answer_after_wrong_attempt(user, attempt):
    await user.press_keys(*"987", "enter")
    user.assert_displayed("987? ")
    assert not attempt.outcome

    await user.press_keys(*["tab"] * (len(attempt.question.hints) + 2))
    user.assert_displayed("The answer: ")


@pytest.mark.slow
@pytest.mark.parametrize("lesson_name", BUILTIN_LESSON_NAMES[1:])
@async_test
async def test_lesson_with_every_fourth_answer_revealed_reports_and_saves_the_score(lesson_name):
    async with run_app(size=SMALL_SIZE) as user:
        practice_mode = user.app.main_screen.practice_mode
        correct_count = 0
        question_count = 0
        await user.press_keys("L")
        await user.select_option(lesson_name)

        while practice_mode.lesson:
            question_count += 1
            if question_count % 4 == 2:
                await reveal_answer_after_wrong_attempt(user, practice_mode.current_attempt)
            else:
                await submit_correct_answer(user, practice_mode.current_attempt)
                correct_count += 1
            assert OVERFLOW_HINT not in user.screen_text, user.screen_text
            await user.press_keys("enter")

        user.assert_displayed(f"{correct_count} of {question_count} right")
        assert f"{correct_count}/{question_count}" in dict(list_lesson_summaries())[lesson_name]
        assert user.active_run.tick == 0


@async_test
async def test_lesson_after_exploring_an_answered_question_resumes_at_that_question():
    async with run_app(size=SMALL_SIZE) as user:
        await open_lesson(user, "water-park")
        await user.press_keys(*"2^11", "enter", "enter", "down", "right", "4", "enter", "escape")
        user.assert_displayed("V_10(E) = max", "goes back to answer")

        await user.press_keys("u")
        user.assert_displayed("V_10(D) = max")

        await user.press_keys("enter")
        user.assert_displayed("Right: V_10(E) is 4")


@pytest.mark.slow
@async_test
async def test_lesson_reopened_in_a_new_app_resumes_with_the_saved_answers():
    async with run_app(size=SMALL_SIZE) as user:
        await open_lesson(user, "water-park")
        await user.press_keys(*"2^11", "enter", "enter", "down", "right", "4", "enter", "pagedown")
        user.assert_displayed("E, east, 2, F ")
        assert "…" not in user.screen_text

        await user.press_keys("0", "enter", *"-.5", "enter")  # Typing "-" selects the next question.
        user.assert_displayed("Right: Q(D, east)", "−0.5")

        await user.press_keys("escape", "escape")
        assert "water park" not in user.screen_text

    async with run_app(size=SMALL_SIZE) as user:
        await user.press_keys("L")
        await user.select_option("water-park")
        user.assert_displayed("What is V_3(A)?")
        assert "2/3" in user.header_line

        await user.click_text("V_10, γ = 1", x_offset=32)
        user.assert_displayed("Right: V_10(E) is 4")


def write_model_lesson(extra_toml=""):
    Path("world.csv").write_text("s,a,s',p,r\na,go,a,0.35,7\na,go,b,0.45,8\na,go,c,0.2,9\nb,go,c,1,6\n")
    Path("lesson.toml").write_text(
        f'world = "world.csv"\n{extra_toml}\n[[part]]\nask = ["T(a, go, b)", "V_1(a)"]'
    )


@pytest.mark.slow
@pytest.mark.parametrize("size", [SMALL_SIZE, LARGE_SIZE])
@async_test
async def test_lesson_asking_for_a_probability_masks_it_until_it_is_answered(size):
    write_model_lesson()
    async with run_app(size=size) as user:
        await open_lesson(user, "lesson.toml")
        user.assert_displayed("0.35")
        assert ".45" not in user.screen_text

        await user.press_keys("down", *["tab"] * 3)
        user.assert_displayed("The answer: V_1(a)")
        assert ".45" not in user.screen_text

        await user.press_keys("up", *".45", "enter", "down")
        user.assert_displayed("0.45·(8")


@pytest.mark.parametrize("size", [SMALL_SIZE, LARGE_SIZE])
@async_test
async def test_lesson_with_show_model_false_hides_the_model_from_the_page_and_from_exploring(size):
    write_model_lesson("show_model = false")
    async with run_app(size=size) as user:
        await open_lesson(user, "lesson.toml")
        user.assert_displayed("The model is hidden")
        assert ".35" not in user.screen_text

        await user.press_keys("escape")
        assert user.active_run.world.name == "hill"


@async_test
async def test_zoom_with_unanswered_questions_never_shows_the_features():
    async with run_app() as user:
        await open_lesson(user, "pacman")
        await user.press_keys("4", "enter")

        for _ in ZOOM_MODES:
            await user.press_keys("z")
            user.assert_displayed("Right: f[ghosts](left)")
            assert "280" not in user.screen_text


@async_test
async def test_explanation_after_the_other_questions_are_answered_is_unredacted():
    async with run_app(size=SMALL_SIZE) as user:
        await open_lesson(user, "water-park")
        await user.press_keys("pagedown", "down", "right", "4", "enter")
        assert "west =" not in user.screen_text

        await user.press_keys(*["down"] * 3, "3", "enter", *["up"] * 3)
        user.assert_displayed("west = 1·(0 + 1·3) = 3")


@async_test
async def test_part_without_questions_with_show_model_false_does_not_open_its_run():
    write_model_lesson('show_model = false\n[[part]]\ntext = "Read the story first."')
    async with run_app() as user:
        await open_lesson(user, "lesson.toml")

        user.assert_displayed("Read the story first.")
        assert user.active_run.world.name == "hill"
