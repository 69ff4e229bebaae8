"""The main screen in the drive mode: keys, clicks, views, help and themes."""

from pathlib import Path

import pytest
from support import create_trained_run, get_fingerprint
from textual.theme import BUILTIN_THEMES
from user import LARGE_SIZE, SMALL_SIZE, async_test, run_app

from hillcar_tui import start
from hillcar_tui.session import animations
from hillcar_tui.ui.main_screen import list_key_groups
from hillcar_tui.views.primitives.terminal_style import compute_contrast_ratio
from hillcar_tui.views.primitives.themes import load_theme_preference, load_themes

pytestmark = pytest.mark.usefixtures("fast_animations")

TEXT_ROLES = ("text", "muted", "primary", "accent", "good", "bad")


def count_braille_characters(text):
    return sum("\u2800" < character <= "\u28ff" for character in text)


@pytest.mark.slow
@pytest.mark.parametrize("size", [SMALL_SIZE, LARGE_SIZE, (200, 60)])
@async_test
async def test_main_screen_at_each_size_displays_every_pane_and_explains_each_step(size):
    async with run_app(size=size) as user:
        user.assert_displayed("Hill", "Q-table", "Press ← or →", "? help", "r rewind", ": more")

        await user.press_keys("left", "left")
        user.assert_displayed("step 2/20", "you chose back", "max Q(s′,·)", "−0.5302", "= −0.053")
        assert count_braille_characters(user.screen_text) >= 3

        await user.press_keys("u", "space")
        user.assert_displayed("coin")
        assert len(user.active_run.path) == 2


@pytest.mark.slow
@pytest.mark.parametrize("world", ["hill", "book", "gambler"])
@pytest.mark.parametrize("method", ["q-learning", "value-iteration"])
@async_test
async def test_control_bar_at_the_minimum_size_offers_the_command_menu_help_and_quit(world, method):
    async with run_app(start(world, method=method), size=(64, 20)) as user:
        user.assert_displayed(": more", "? help", "q quit")


@pytest.mark.parametrize(("size", "keys"), [(LARGE_SIZE, []), (SMALL_SIZE, ["f"])])
@async_test
async def test_control_bar_at_the_large_size_or_after_training_offers_what_if(size, keys):
    async with run_app(start(episodes=5), size=size) as user:
        await user.press_keys(*keys)

        user.assert_displayed("y what if", ": more")


@pytest.mark.slow
@async_test
async def test_control_bar_clicks_at_the_small_size_run_their_actions():
    clicks = [("←→", 0, 1), ("←→", 1, 2), ("space step", 0, 3), ("u undo", 0, 2)]
    async with run_app(size=SMALL_SIZE) as user:
        for label, x_offset, expected_step_count in clicks:
            await user.click_text(label, x_offset)
            assert len(user.active_run.path) == expected_step_count, label
        assert user.active_run.path.actions.tolist() == [0, 1]

        await user.click_text("r rewind")
        assert "rewind" in user.header_line


@async_test
async def test_previous_run_command_after_a_restart_restores_the_trained_run():
    async with run_app(size=SMALL_SIZE) as user:
        await user.press_keys("f")
        user.assert_displayed("Greedy run: J")
        await user.run_command("restart")
        assert user.active_run.tick == 0

        await user.run_command("previous")

        assert user.active_run.episodes == 10_000


@pytest.mark.slow
@pytest.mark.parametrize(
    "opening_keys",
    ["r", "y", "i", "w", "s", "E", "question_mark", "V", "colon c o m p enter", "colon c o m p enter enter"],
)
@async_test
async def test_q_key_in_each_mode_and_dialog_exits_0(opening_keys):
    async with run_app(start(episodes=2), size=SMALL_SIZE) as user:
        for key in opening_keys.split():
            await user.press_keys(key)

        await user.send_keys("q")

        await user.wait_until(lambda: user.app.return_code is not None)
        assert user.app.return_code == 0


@pytest.mark.slow
@async_test
async def test_training_paused_and_resumed_matches_an_uninterrupted_run(monkeypatch):
    monkeypatch.setattr(animations, "TRAINING_SECONDS", 1.5)
    async with run_app() as user:
        await user.send_keys("t")
        await user.wait_until(lambda: "training" in user.header_line)

        await user.press_keys("t")
        assert "paused" in user.header_line
        assert user.active_run.episodes < 10_000

        await user.press_keys("t")
        assert get_fingerprint(user.active_run) == get_fingerprint(create_trained_run())
        user.assert_displayed("Result", "goal at step", "training", "greedy")

        await user.press_keys("z")
        user.assert_displayed("Optimal in 20 steps")


@async_test
async def test_details_box_at_the_small_size_displays_the_result_once():
    async with run_app(create_trained_run(), SMALL_SIZE) as user:
        await user.press_keys("g", "z")

        assert user.screen_text.count("Greedy run: J") == 1


@pytest.mark.slow
@async_test
async def test_view_menu_on_a_trained_run_selects_every_heatmap_view():
    title_by_option = {
        "change": "change in the last 500 episodes",
        "max Q": "max Q",
        "Q(back)": "Q(back)",
        "Q(forward)": "Q(forward)",
        "difference": "Q(forward) − Q(back)",
        "policy": "policy",
        "probability": "P(forward)",
        "visits": "visits",
        "error": "max Q*",
        "wrong": "wrong by",
        "Q ": "Q-table  ◆ Q(",
    }
    async with run_app(create_trained_run()) as user:
        for option, title in title_by_option.items():
            await user.press_keys("V")
            await user.select_option(option)

            assert title in user.screen_lines[1]
            has_discretization_note = "gridded car" in user.screen_text
            assert has_discretization_note == (option in ("error", "wrong")), title


@pytest.mark.slow
@pytest.mark.parametrize("bins", ["2x2", "7x300", "600x400"])
@async_test
async def test_heatmap_with_extreme_bin_counts_displays_its_labels(bins):
    async with run_app(start(bins=bins), size=SMALL_SIZE) as user:
        await user.press_keys("e")

        user.assert_displayed("+5", "−5", "updated")


@pytest.mark.slow
@async_test
async def test_view_menu_with_each_metric_charts_steps_error_and_return(interpreter_only):
    run = start("random-walk", method="td", alpha=1, episodes=2)
    run.drive("e3")
    async with run_app(run) as user:
        await user.press_keys("V")
        await user.select_option("steps curve")
        user.assert_displayed("Steps by episode", "steps 3")

        await user.press_keys("V")
        await user.select_option("error curve")
        user.assert_displayed("error 0.415")  # Only V(E) has changed, to 1.

        await user.press_keys("V")
        await user.select_option("return curve")
        user.assert_displayed("Return by episode")


@async_test
async def test_help_dialog_in_a_tall_window_lists_every_key():
    descriptions = [description for group in list_key_groups() for _, description in group.entries]
    async with run_app(size=(120, 150)) as user:
        await user.press_keys("question_mark")

        user.assert_displayed(*descriptions)


@pytest.mark.slow
@async_test
async def test_theme_change_to_each_theme_has_sufficient_contrast_and_is_saved():
    colour_themes, _ = load_themes()
    async with run_app(size=SMALL_SIZE) as user:
        for theme_name in [*BUILTIN_THEMES, *colour_themes]:
            user.app.theme = theme_name
            await user.pilot.pause()

            terminal_style = user.app.presenter.terminal_style
            if not terminal_style.has_theme_colours:
                continue
            colours = terminal_style.colours
            for role in TEXT_ROLES:
                assert compute_contrast_ratio(colours[role], colours["background"]) > 2.4, (theme_name, role)

        assert load_theme_preference() == "light"


@async_test
async def test_names_from_a_world_file_containing_markup_are_displayed_literally():
    Path("[red]odd.toml").write_text('grid = "S [bold]x[/] 日本語 1"')
    async with run_app(start("[red]odd.toml")) as user:
        await user.press_keys("right", "right")
        user.assert_displayed("[red]odd.toml", "[bold]x[/]", "日本語")

        await user.press_keys("s")
        user.assert_displayed("[red]odd")
