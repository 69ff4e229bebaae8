"""Computes the positions and sizes of panes."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from hillcar_tui.views.primitives.canvas import Canvas
from hillcar_tui.views.view_model import ViewModel

PaneRenderer = Callable[[ViewModel, int, int], Canvas]
"""A function that draws a pane from a view model, a width and a height."""
WeightedPane = tuple[PaneRenderer, float]
"""A pane and its relative width within a row."""


class PanePlacement(NamedTuple):
    draw_pane: PaneRenderer
    x: int
    y: int
    width: int
    height: int


def lay_out_row(panes: Sequence[WeightedPane], y: int, width: int, height: int) -> Iterator[PanePlacement]:
    """Yield a placement at row `y` for each of `panes`, dividing `width` in proportion to their weights."""
    weights = [weight for _, weight in panes]
    total_weight = sum(weights) or 1
    edges = [round(width * cumulative / total_weight) for cumulative in accumulate(weights, initial=0.0)]
    for (draw_pane, _), (left, right) in zip(panes, pairwise(edges), strict=True):
        yield PanePlacement(draw_pane, x=left, y=y, width=right - left, height=height)
