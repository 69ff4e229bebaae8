"""The view model, which holds all the data that is displayed in one frame."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from hillcar_tui.common.types import Array
from hillcar_tui.core.episode import Episode
from hillcar_tui.core.results import UpdateExplanation
from hillcar_tui.core.value_tables import Tables
from hillcar_tui.core.worlds.layouts import CarLayout
from hillcar_tui.simulation.analysis.optimal_values import OptimalEpisode
from hillcar_tui.simulation.session_snapshot import Activity, SessionSnapshot
from hillcar_tui.simulation.snapshot import RunSnapshot
from hillcar_tui.views.primitives.canvas import get_border_size
from hillcar_tui.views.primitives.terminal_style import TerminalStyle
from hillcar_tui.views.primitives.text_layout import TextBlock
from hillcar_tui.views.values.colour_scale import ScaleHistory

T = TypeVar("T")


@dataclass(frozen=True)
class ViewModel:
    """A session snapshot together with the display options and the text of one frame."""

    snapshot: SessionSnapshot
    terminal_style: TerminalStyle
    is_large_layout: bool = True
    """Whether the window is large enough to draw a border around each pane."""
    mode: str = ""
    zoom: str = ""
    view: str = ""
    heading: str = "This step"
    text: Sequence[TextBlock] = ()
    optimal_episode: OptimalEpisode | None = None
    optimal_values: Tables | None = None
    overlay: tuple[str, Episode] | None = None
    """The name and data of a second episode to draw in the episode charts."""
    pinned: "ViewModel | None" = None
    submitted_table: Tables | None = None
    cursor: tuple[int, int] | None = None
    cell_history: tuple[int, Array, Array] | None = None
    """A cell index, the sampled episode numbers, and the cell's values at those episodes."""
    layout_override: "Callable[[ViewModel, int, int], Iterable[Any]] | None" = None
    """A pane layout that replaces the world's default, as on a lesson page."""
    is_plotext_loaded: bool = True
    scale_history: ScaleHistory = field(default_factory=ScaleHistory)
    banner: TextBlock | None = None
    """A lesson's instruction, which precedes the other text."""
    is_text_required: bool = False
    """Whether text that exceeds its pane opens the details box, as a question's inputs must."""
    render_cache: dict[object, Any] | None = None
    """Results from earlier frames that may be reused, or None to disable caching."""

    @property
    def run_snapshot(self) -> RunSnapshot:
        return self.snapshot.run

    @property
    def greedy_episode(self) -> Episode | None:
        return self.snapshot.greedy_episode

    @property
    def activity(self) -> Activity:
        return self.snapshot.activity

    @property
    def notice(self) -> str:
        return self.snapshot.notice

    @property
    def border_size(self) -> int:
        """The thickness of a pane's left and bottom borders."""
        return get_border_size(self.is_large_layout)

    @property
    def frame_size(self) -> int:
        """The number of rows, and also of columns, that a titled pane's frame occupies."""
        return 1 + self.border_size

    @property
    def is_greedy_episode_complete(self) -> bool:
        """Whether the greedy episode is displayed in full, which it always is during training."""
        return self.snapshot.is_greedy_episode_complete or self.activity == "training"

    def replace_snapshot(self, **changes: Any) -> "ViewModel":
        """Return a copy whose snapshot has the field values in `changes`."""
        return replace(self, snapshot=replace(self.snapshot, **changes))

    def get_cached_result(self, key: object, compute: Callable[[], T]) -> T:
        """Return `compute()`, or the recent result for `key` if `render_cache` is enabled."""
        if self.render_cache is None:
            return compute()
        cache_key = (key, self.terminal_style)
        if cache_key not in self.render_cache:
            self.render_cache[cache_key] = compute()
        return self.render_cache[cache_key]

    def get_cached_result_if_greedy(self, key: object, compute: Callable[[], T]) -> T:
        """Return `compute()`, cached only while a greedy episode is displayed, for per-step content."""
        if self.greedy_episode is None:
            return compute()
        return self.get_cached_result(key, compute)

    @property
    def episode(self) -> Episode:
        """The displayed episode: the greedy episode if there is one, or else the current trajectory."""
        if self.greedy_episode is None:
            return self.run_snapshot.trajectory
        return self.greedy_episode

    @property
    def explanation(self) -> UpdateExplanation:
        """The update that the markers refer to. It is empty for a greedy episode, which makes no updates."""
        if self.greedy_episode is None:
            return self.run_snapshot.explanation
        return UpdateExplanation()

    @property
    def has_agent(self) -> bool:
        """Whether there is an agent to draw."""
        return self.greedy_episode is not None or not self.run_snapshot.method.needs_model

    @property
    def is_explanation_hidden(self) -> bool:
        """Whether no update is being explained, which frees space for the curve even in a small window."""
        return self.greedy_episode is not None or self.cursor is not None or self.activity == "training"

    def get_world_layout(self, layout_type: type[T]) -> T:
        """Return the world's layout at the current state, which must be an instance of `layout_type`."""
        layout = self.run_snapshot.world.get_layout(self.episode.states[-1])
        assert isinstance(layout, layout_type)
        return layout

    @property
    def cells(self) -> Array:
        """The cell index at each row and column of a tabular world's layout."""
        layout = self.run_snapshot.world.get_layout(self.episode.states[-1])
        assert not isinstance(layout, CarLayout)
        return layout.cells

    @property
    def text_blocks(self) -> list[TextBlock]:
        """The content of the text pane: the banner and the notice, if any, followed by `text`."""
        blocks: list[TextBlock] = []
        if self.banner:
            blocks.append(self.banner)
        if self.notice:
            blocks.append([(self.notice, "accent")])
        return [*blocks, *self.text]
