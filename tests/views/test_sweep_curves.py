"""The curves of the Compare screen."""

from unittest.mock import Mock

import pytest
from viewer import TERMINAL_STYLE

import hillcar_tui
from hillcar_tui.views.panes import sweep


@pytest.mark.parametrize(("selected_index", "expected_bound_count"), [(1, 2), (None, 0)])
def test_draw_curves_pane_draws_a_band_only_for_the_selected_row(
    selected_index, expected_bound_count, monkeypatch
):
    results = hillcar_tui.sweep({"alpha": [0.1, 0.3, 0.5]}, seeds=3, world="racing", episodes=20)
    draw_line_plot = Mock(wraps=sweep.draw_line_plot)
    monkeypatch.setattr(sweep, "draw_line_plot", draw_line_plot)

    sweep.draw_curves_pane(results, False, False, 60, 12, TERMINAL_STYLE, selected_index)

    traces = draw_line_plot.call_args.args[0]
    assert [trace.is_connected for trace in traces] == [False] * expected_bound_count + [True] * 3
