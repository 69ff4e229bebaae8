"""A watched script's updates replace only that script's own run."""

from dataclasses import replace
from pathlib import Path

import pytest

from hillcar_tui import Simulation, load, save
from hillcar_tui.checking.updates.reporting import create_empty_log_config
from hillcar_tui.session.reload import update_watched_run
from hillcar_tui.session.session import Session

pytestmark = pytest.mark.usefixtures("interpreter_only")

SCRIPT_PATH = Path("script.py")


def create_log_config(script_path, title="script.py"):
    config = create_empty_log_config(Simulation().config, title, verdict="", lines=[], is_running=True)
    return replace(config, script_path=script_path)


@pytest.mark.parametrize("title", ["script.py", "another title"])
def test_update_of_the_watched_run_with_any_title_replaces_its_config(title):
    session = Session(Simulation(create_log_config(SCRIPT_PATH)))
    new_config = create_log_config(SCRIPT_PATH, title)

    update_watched_run(session, new_config)

    assert session.active_run.config is new_config


def test_update_with_a_loaded_run_of_the_same_title_active_is_ignored():
    save(Simulation(create_log_config(SCRIPT_PATH)), "run.npz")
    session = Session(load("run.npz"))
    expected_config = session.active_run.config

    update_watched_run(session, create_log_config(SCRIPT_PATH))

    assert session.active_run.config is expected_config


def test_update_with_an_ordinary_run_active_is_ignored():
    session = Session(Simulation())
    expected_config = session.active_run.config

    update_watched_run(session, create_log_config(SCRIPT_PATH))

    assert session.active_run.config is expected_config
