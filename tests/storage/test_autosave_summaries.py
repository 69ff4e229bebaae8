"""The descriptions of autosaved runs, and the run that a new launch offers."""

import pytest
from terminal import open_app

from hillcar_tui import start
from hillcar_tui.formats.directories import make_autosave_path
from hillcar_tui.storage.autosave import Autosaver
from hillcar_tui.storage.autosave_summaries import iterate_autosave_entries, select_offered_autosave


def autosave_run(tick_count, world="hill", **settings):
    run = start(world, **settings)
    run.advance_ticks(tick_count)
    Autosaver().save_if_changed(run)


def list_descriptions():
    return {entry.description for entry in iterate_autosave_entries()}


def test_summaries_of_different_runs_give_the_world_the_method_and_the_progress():
    autosave_run(60)
    autosave_run(1, "cliff", method="sarsa")
    autosave_run(3 * 3, "racing", method="value-iteration")

    assert list_descriptions() == {
        "hill, q-learning, 3 episodes",
        "cliff, sarsa, 1 step",
        "racing, value-iteration, 3 sweeps",
    }


def write_corrupt_autosave():
    path = make_autosave_path("corrupt")
    path.write_bytes(b"PK\x03\x04 truncated")
    return path


def test_entries_with_a_corrupt_file_list_it_as_unreadable():
    autosave_run(1)
    path = write_corrupt_autosave()

    assert list_descriptions() == {"hill, q-learning, 1 step", f"cannot be read: {path.name}"}


def test_offered_autosave_with_a_newer_corrupt_file_is_the_readable_run():
    autosave_run(2)
    write_corrupt_autosave()

    assert select_offered_autosave(iterate_autosave_entries()).end_tick == 2


def test_offered_autosave_with_only_a_short_run_is_that_run():
    autosave_run(2)

    assert select_offered_autosave(iterate_autosave_entries()).end_tick == 2


@pytest.mark.slow
def test_app_launched_after_a_one_step_run_offers_and_opens_the_trained_run():
    autosave_run(60)
    autosave_run(1)

    with open_app(size=(80, 24)) as terminal:
        terminal.wait_until("o reopens your hill run: 3 episodes")
        terminal.send_keys("right", "o", "enter")
        terminal.wait_until("step 20/20")
        terminal.send_keys("q")

        assert terminal.wait_for_exit() == 0
