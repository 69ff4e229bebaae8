"""Lays out the screen of a world without a map: one view of its table, above the text."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from hillcar_tui.views.grid.features import compute_features_width, get_feature_table
from hillcar_tui.views.panes import panes
from hillcar_tui.views.primitives.canvas import Canvas
from hillcar_tui.views.primitives.placement import PanePlacement
from hillcar_tui.views.primitives.terminal_style import TerminalStyle
from hillcar_tui.views.values.layers import ValueLayer, create_active_layer
from hillcar_tui.views.view_model import ViewModel


class MdpRenderer(NamedTuple):
    """Builds the panes of a world without a map from one function that draws its table."""

    draw_content: Callable[[ViewModel, ValueLayer, int, int, TerminalStyle], Canvas]
    compute_content_height: Callable[[ViewModel, int], int]
    """Returns the preferred height of the content at a given width."""

    def draw_table_pane(self, view_model: ViewModel, width: int, height: int) -> Canvas:
        """Draw the active layer."""
        layer = create_active_layer(view_model)
        draw_content = partial(self.draw_content, view_model, layer)
        return panes.draw_table_pane(view_model, layer, width, height, draw_content)

    def draw_world_pane(self, view_model: ViewModel, width: int, height: int) -> Canvas:
        """Draw the state values, since such a world has no separate picture."""
        return self.draw_table_pane(replace(view_model, view="value"), width, height)

    def compute_pane_height(self, view_model: ViewModel, width: int) -> int:
        """Return the preferred height of the table pane at `width`, including its frame."""
        return self.compute_content_height(view_model, width - view_model.frame_size) + view_model.frame_size

    def lay_out_panes(self, view_model: ViewModel, width: int, height: int) -> Iterator[PanePlacement]:
        """Yield the table pane, above the text and either the features or the learning curve."""
        features_width = 0
        if view_model.is_large_layout and (feature_table := get_feature_table(view_model)):
            features_width = min(compute_features_width(view_model, feature_table), width // 2)
        text_height = panes.get_text_height(view_model, height, self.compute_pane_height(view_model, width))
        table_height = height - text_height
        yield PanePlacement(self.draw_table_pane, x=0, y=0, width=width, height=table_height)
        yield from panes.lay_out_text_row(view_model, features_width, table_height, width, text_height)
