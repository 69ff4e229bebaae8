"""The method, the curve and the view with which the app opens a built-in world."""

import pytest
from viewer import HeadlessViewer

import hillcar_tui
from hillcar_tui.cli.commands.app import _open_initial_run
from hillcar_tui.loaders.world_catalog import WORLD_CATALOG
from hillcar_tui.session.file_commands import change_world
from hillcar_tui.session.session import Session


@pytest.mark.slow
@pytest.mark.parametrize(
    ("world_name", "expected_method", "expected_metric"),
    [
        ("gambler", "value-iteration", "return"),
        ("racing", "value-iteration", "return"),
        ("car-rental", "policy-iteration", "return"),
        ("windy", "sarsa", "steps"),
        ("dyna-maze", "dyna-q", "steps"),
        ("random-walk", "td", "error"),
        ("blackjack", "monte-carlo", "return"),
        ("hill", "q-learning", "return"),
    ],
)
def test_change_world_builtin_uses_its_method_and_metric(world_name, expected_method, expected_metric):
    session = Session(hillcar_tui.start(world="cliff", method="double-q"))
    session.set_metric("error")

    change_world(session, world_name)

    assert session.active_run.settings.method == expected_method
    assert session.create_snapshot().metric == expected_metric


@pytest.mark.parametrize("world_name", WORLD_CATALOG)
def test_change_world_catalog_method_is_supported(world_name):
    session = Session(hillcar_tui.start())

    change_world(session, world_name)

    assert session.active_run.settings.method == WORLD_CATALOG[world_name].method
    assert "Switched" not in session.notice


def test_change_world_explicit_method_takes_precedence():
    session = Session(hillcar_tui.start(method="sarsa"))
    session.explicit_method = "sarsa"

    change_world(session, "gambler")

    assert session.active_run.settings.method == "sarsa"


@pytest.mark.parametrize(
    ("options", "expected_method"),
    [({"world": "Gambler"}, "value-iteration"), ({"world": "gambler", "method": "sarsa"}, "sarsa")],
)
def test_open_initial_run_with_world_option_selects_method(options, expected_method):
    run, _ = _open_initial_run(options, watcher=None, notices=[])

    assert run.settings.method == expected_method


def test_metric_planner_in_steps_world_is_return():
    session = Session(hillcar_tui.start(world="dyna-maze", method="value-iteration"))

    assert session.metric == "return"


def test_commands_and_api_without_method_use_q_learning(hillcar):
    result = hillcar.run_json("train --world racing --episodes 1")

    assert result["settings"]["method"] == "q-learning"
    assert hillcar_tui.start(world="racing").settings.method == "q-learning"


def test_blackjack_default_view_shows_values_and_policy():
    viewer = HeadlessViewer(hillcar_tui.start(world="blackjack", method="monte-carlo"))

    assert viewer.presenter.active_view == "value"
