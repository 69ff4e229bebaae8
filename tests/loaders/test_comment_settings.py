"""A table's comments set its defaults, and any setting that is not used is named."""

from pathlib import Path

import pytest
from support import create_trained_run, index_by_state_name, write_workbook

from hillcar_tui import BadInput, load, replay, save, start

pytestmark = pytest.mark.usefixtures("interpreter_only")

SELF_LOOP = "s,a,s',p,r\na,go,a,1,1\n"
"""V(a) = 1 / (1 − γ)."""
SELF_LOOP_ROWS = [["s", "a", "s'", "p", "r"], ["a", "go", "a", 1, 1]]
RECORDING = "s,a,r,s'\nb,go,8,\na,go,0,b\n"


def write_table(text):
    Path("table.csv").write_text(text, "utf-8")
    return "table.csv"


def solve_start_value(file_name):
    return index_by_state_name(create_trained_run(file_name, method="value-iteration"))["a"]


@pytest.mark.parametrize(
    "comment",
    [
        "# discount = 0.5",
        "# γ = 0.5",
        "# gamma: 0.5",
        "  ## Discount factor (γ) := 1/2",
        "% gamma = 0.5; % as in the lecture",
        "# gamma = 0.5  # as in the lecture",
        "# gamma = 50%",
        "# gamma 0.5",
        "# $\\gamma = 0.5$",
        "# `gamma = 0.5`",
        "# gamma = 0.5.",
        "# gamma = 0,5,,,",
        '"# gamma = 0,5",,,,',
        '"# gamma = 0.5","","","",""',
        "# gamma =,0.5,,,",
        "＃ ｇａｍｍａ＝０．５",
        "gamma = 0.5",
        "gamma,0.5,,,",
        "# steps = 20, gamma = 0.5",
        "# steps=20 gamma=0.5",
        "# gamma = 0.5\n# discount = 0.50",
        "# padding\n" * 30 + "# gamma = 0.5",
    ],
)
def test_table_gamma_comment_sets_gamma(comment):
    assert solve_start_value(write_table(f"{comment}\n{SELF_LOOP}")) == pytest.approx(2)


def test_table_gamma_comment_below_rows_sets_gamma():
    assert solve_start_value(write_table(SELF_LOOP + "\n" * 60 + "# gamma = 0.5")) == pytest.approx(2)


@pytest.mark.parametrize(
    "row", [["# gamma = 0.5"], ["# γ", 0.5], ["", "discount:", 0.5], ['# gamma = "0,5"']]
)
def test_workbook_gamma_comment_sets_gamma(row):
    assert solve_start_value(write_workbook(world=[row, *SELF_LOOP_ROWS])) == pytest.approx(2)


@pytest.mark.parametrize("count", ["2000", "2,000", "2.000", "2 000"])
def test_table_count_comment_with_thousands_separator_sets_count(count):
    assert start(write_table(f"# episodes = {count}\n{SELF_LOOP}")).settings.episodes == 2000


@pytest.mark.parametrize(
    ("comment", "expected_note"),
    [
        ("# gama = 0.5\n# horizon: 3", "unused comment settings: gama, horizon"),
        ("# beta = 0.5", "unused comment setting: beta"),
        ("# Policy: always go slow", "unused comment setting: Policy"),
        ("# V is 2 if we take gamma = 0.5", "unused comment setting: we take gamma"),
    ],
)
def test_table_unused_comment_setting_is_named(comment, expected_note):
    run = start(write_table(f"{comment}\n{SELF_LOOP}"), start="a")
    assert expected_note in run.config.summary
    assert run.settings.gamma == 0.9


@pytest.mark.parametrize("comment", ["# Exercise 3", "# Source: the lecture", "# =====", "# alpha,1,a,1,0"])
def test_table_prose_comment_is_not_reported(comment):
    assert "unused" not in start(write_table(f"{comment}\n{SELF_LOOP}")).config.summary


def test_table_note_comment_keeps_its_text():
    run = start(write_table(f'"# note = Try it, gamma = 0.5",,,,\n{SELF_LOOP}'))
    assert run.world.note == "Try it, gamma = 0.5"
    assert run.settings.gamma == 0.9


@pytest.mark.parametrize(
    ("comment", "expected_pattern"),
    [
        ("# gamma: 1.5", "line 1: gamma must be"),
        ("# γ = nan", "line 1: γ sets gamma"),
        ("# gamma = one half", "line 1: gamma must be"),
        ("# temperature = 1,500", "line 1: temperature must be"),
        ("# gamma = 0.5\n# discount = 0.9", "line 2: .* both set gamma"),
    ],
)
def test_table_invalid_comment_setting_raises(comment, expected_pattern):
    with pytest.raises(BadInput, match=expected_pattern):
        start(write_table(f"{comment}\n{SELF_LOOP}"))


def test_recording_comments_set_gamma_and_alpha_and_persist_after_saving():
    save(replay(write_table(f"# γ = 0.25\n# alpha = 1\n# epsilon = 0.1\n{RECORDING}")), "run.npz")
    run = load("run.npz")
    run.train()
    assert index_by_state_name(run) == {"b": 8, "a": 0.25 * 8}
    assert "unused comment setting: epsilon" in run.config.summary


def test_recording_comment_with_explicit_world_is_named_as_unused():
    run = replay(write_table("# gamma = 0.25\ns,a,r,s'\nD,east,-1,E"), "water-park")
    assert run.settings.gamma == start("water-park").settings.gamma
    assert "unused comment setting: gamma" in run.config.summary
