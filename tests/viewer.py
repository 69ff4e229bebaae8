"""Renders a run's screen through a session and a presenter, without the Textual app."""

from hillcar_tui.session.session import Session
from hillcar_tui.ui.presenter import Presenter
from hillcar_tui.views.primitives.canvas import Canvas
from hillcar_tui.views.primitives.terminal_style import TerminalStyle
from hillcar_tui.views.primitives.themes import load_themes
from hillcar_tui.views.screen import draw_screen, fits_large_layout

TERMINAL_STYLE = TerminalStyle(load_themes()[0]["dark"].colours, "256", is_opaque=True)


def get_canvas_text(canvas):
    """Return the characters of `canvas`, with a newline between rows."""
    return "\n".join("".join(row) for row in canvas.chars)


class SynchronousCache:
    """A substitute for BackgroundCache that computes each result on the calling thread."""

    def get_or_request(self, name, key, compute):
        return compute()


class HeadlessViewer:
    """A session and a presenter for `run`. Each of `presenter_options` sets an attribute of the presenter."""

    def __init__(self, run, size=(120, 40), terminal_style=TERMINAL_STYLE, **presenter_options):
        self.run = run
        self.session = Session(run)
        self.size = size
        self.presenter = Presenter(self.session.create_snapshot(), terminal_style, SynchronousCache())
        self.presenter.is_large_layout = fits_large_layout(*size)
        self.presenter.is_warmed_up = True
        for name, value in presenter_options.items():
            assert hasattr(self.presenter, name), f"Presenter has no attribute {name!r}"
            setattr(self.presenter, name, value)

    @property
    def view_model(self):
        self.presenter.snapshot = self.session.create_snapshot()
        return self.presenter.build_view_model()

    @property
    def canvas(self):
        width, height = self.size
        empty_bar_row = Canvas(width, 1, self.presenter.terminal_style)
        return draw_screen(self.view_model, [empty_bar_row], width, height)

    @property
    def text(self):
        return get_canvas_text(self.canvas)

    def train_and_show_greedy_episode(self):
        """Train to completion and display the whole greedy episode. Return this viewer."""
        self.run.train()
        self.session.play_greedy_episode()
        self.session.advance_animation()
        self.session.pause_animation()
        return self
