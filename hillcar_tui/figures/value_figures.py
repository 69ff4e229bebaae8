"""Maps each layout without a map to the function that plots its values and policy."""

from collections.abc import Callable
from typing import Any

from hillcar_tui.core.worlds.layouts import GraphLayout, LatticeLayout, ListLayout, NumberLineLayout
from hillcar_tui.figures.bar_chart import plot_bar_chart
from hillcar_tui.figures.diagram import plot_diagram
from hillcar_tui.figures.lattice import plot_lattice
from hillcar_tui.figures.number_line import plot_number_line
from hillcar_tui.simulation.snapshot import RunSnapshot

PLOTTERS_BY_LAYOUT: dict[type, Callable[[Any, RunSnapshot, Any], None]] = {
    GraphLayout: plot_diagram,
    NumberLineLayout: plot_number_line,
    LatticeLayout: plot_lattice,
    ListLayout: plot_bar_chart,
}
"""Each function takes a matplotlib figure, a snapshot and the layout."""
