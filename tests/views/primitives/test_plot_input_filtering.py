"""Values that would abort plotext's process never reach it."""

import numpy as np

from hillcar_tui.views.primitives.line_plot import PlotTrace, draw_line_plot
from hillcar_tui.views.primitives.terminal_style import PLAIN_STYLE


def test_draw_line_plot_with_non_finite_and_huge_values_draws_the_finite_points():
    values = np.array([np.nan, np.inf, -1e308, 1e308, 0.5] * 5000)
    trace = PlotTrace(np.arange(len(values)), values, "line0")

    canvas = draw_line_plot([trace], 0, ((1, "a"), (1, "b")), 30, 6, PLAIN_STYLE)

    text = "".join(segment.text for row in canvas.render_rows() for segment in row)
    assert [character for character in text if "\u2800" < character <= "\u28ff"], text
