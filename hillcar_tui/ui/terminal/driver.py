"""Reads from the terminal and writes to it. Every use of Textual's private API is in this module."""

import os
import select
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from textual import events
from textual._compositor import CompositorUpdate, LayoutUpdate
from textual._xterm_parser import XTermParser
from textual.app import App
from textual.message import Message
from textual.message_pump import MessagePump
from textual.widget import Widget

from hillcar_tui.jit.compiler_pause import pause_compiler
from hillcar_tui.ui.terminal.cell_writer import SGR_RESET, SgrCache, encode_cells
from hillcar_tui.ui.terminal.flow_control import FlowController
from hillcar_tui.ui.terminal.input_decoder import CTRL_C, ESC, InputDecoder, InputToken, PasteToken
from hillcar_tui.ui.terminal.screen_buffer import ScreenBuffer
from hillcar_tui.views.primitives.canvas import Canvas
from hillcar_tui.views.primitives.terminal_style import ASCII_GLYPH_TABLE

if sys.platform == "win32":
    from textual.drivers.windows_driver import WindowsDriver as PlatformDriver
else:
    from textual.drivers.linux_driver import LinuxDriver as PlatformDriver

CURSOR_POSITION_QUERY = "\x1b[6n"
FOCUS_IN_REPORT = "\x1b[I"
CYRILLIC_CTRL_C = "\x1b[1089;5u"
"""Some versions of Kitty send this for ctrl+c on a Cyrillic layout, even without the keyboard protocol."""
ANY_MOTION_MOUSE_MODE = "\x1b[?1003"
BUTTON_MOTION_MOUSE_MODE = "\x1b[?1002"
MAX_MODE_SEQUENCE_LENGTH = 19
"""A longer write is not searched for a mouse mode."""
MAX_PARSED_SEQUENCE_LENGTH = 32
"""Longer input sequences are discarded, since Textual's parser would emit their characters as keys."""
READ_BUFFER_BYTES = 4096
READ_TIMEOUT_SECONDS = 0.1
COMPILER_PAUSE_SECONDS = 0.06
"""How long the compiler pauses after a key or a click, to keep the input latency low."""
ESCAPE_QUERY_DELAY_SECONDS = 0.02
"""The delay between a lone ESC and the cursor position query that disambiguates it."""
ESCAPE_TIMEOUT_SECONDS = 0.1
"""The timeout after which a lone ESC is the Escape key, if the terminal does not reply to queries."""
REPLY_TIMEOUT_SECONDS = 1.0
"""The timeout after which a lone ESC is the Escape key, if the terminal has replied before."""


class EventParser:
    """Converts input tokens to Textual's events."""

    def __init__(self) -> None:
        self._parser = XTermParser()

    def parse_token(self, token: InputToken) -> list[Message]:
        """Return the events for `token`. A sequence that Textual does not recognize has none."""
        if isinstance(token, PasteToken):
            return [events.Paste(token.text)]
        if token == ESC:
            return [events.Key("escape", ESC)]
        if token == CYRILLIC_CTRL_C:
            token = CTRL_C
        if len(token) > MAX_PARSED_SEQUENCE_LENGTH:
            return []
        try:
            messages = list(self._parser.feed(token))
            if not messages:
                # The parser may have buffered the token as a partial sequence. A focus report flushes it.
                list(self._parser.feed(FOCUS_IN_REPORT))
        except (ValueError, OverflowError, ZeroDivisionError):  # A numeric parameter was out of range.
            self._parser = XTermParser()
            return []
        return messages


class TerminalDriver(PlatformDriver):
    """A driver that writes only changed cells, measures the connection, and decodes the input itself."""

    flow_controller = FlowController()
    is_ascii = False
    on_reply: Callable[[], Any]

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._file = sys.__stdout__
        self._bytes_since_query = 0
        self.is_query_enabled = True
        self.screen_buffer = ScreenBuffer()

    def start_application_mode(self) -> None:
        self.screen_buffer.invalidate_cells()
        super().start_application_mode()
        self.request_acknowledgement()  # No frame has been sent, so this measures the round-trip time.

    def write(self, data: str) -> None:
        if len(data) <= MAX_MODE_SEQUENCE_LENGTH:
            # Only drags are used, so reports of motion without a button would waste bandwidth.
            data = data.replace(ANY_MOTION_MOUSE_MODE, BUTTON_MOTION_MOUSE_MODE)
        if self.is_ascii and not data.isascii():
            data = data.translate(ASCII_GLYPH_TABLE)
        data = self.screen_buffer.diff_output(data)
        if data:
            self._bytes_since_query += len(data.encode(errors="replace"))
            super().write(data)

    def request_acknowledgement(self) -> None:
        """Send a cursor position query, if there is new output for its reply to acknowledge."""
        byte_count = self._bytes_since_query
        self._bytes_since_query = 0
        if byte_count:
            self._send_cursor_query(byte_count)

    def _send_cursor_query(self, byte_count: int) -> None:
        if self.is_query_enabled:
            tag = self.flow_controller.record_frame(byte_count, time.monotonic())
            # The cursor is hidden, so its column can encode the tag.
            super().write(f"\x1b[2;{tag + 1}H{CURSOR_POSITION_QUERY}")

    def process_message(self, message: Message) -> None:
        if isinstance(message, events.CursorPosition):
            self.flow_controller.record_reply(tag=message.x, now=time.monotonic())
            with suppress(AttributeError, RuntimeError):  # The app may be starting or closing.
                self.on_reply()
            return
        if isinstance(message, events.Key | events.MouseDown):
            pause_compiler(COMPILER_PAUSE_SECONDS)
        super().process_message(message)

    if sys.platform != "win32":  # A Windows console supplies events, not bytes, so Textual reads those.

        def run_input_thread(self) -> None:
            try:
                self._read_input()
            except (OSError, EOFError):
                os.kill(os.getpid(), signal.SIGHUP)

        def _read_input(self) -> None:
            decoder = InputDecoder()
            parser = EventParser()
            while not self.exit_event.is_set():
                for token in self._read_tokens(decoder):
                    for message in parser.parse_token(token):
                        self.process_message(message)

        def _read_tokens(self, decoder: InputDecoder) -> list[InputToken]:
            if decoder.has_ambiguous_escape and not self._wait_for_byte_after_escape():
                return decoder.flush_escape()
            if not self._wait_until_readable(READ_TIMEOUT_SECONDS):
                return []
            data = os.read(self.fileno, READ_BUFFER_BYTES)
            if not data:
                raise EOFError
            return decoder.decode_bytes(data)

        def _wait_until_readable(self, timeout: float) -> bool:
            readable_files, _, _ = select.select([self.fileno], [], [], timeout)
            return bool(readable_files)

        def _wait_for_byte_after_escape(self) -> bool:
            """Wait for the byte that distinguishes the Escape key from a sequence. Return False on timeout.

            Input is ordered, so the reply to a query sent now follows the remainder of any sequence. That
            resolves the ambiguity in one round trip, whereas a fixed timeout can be too short.
            """
            if not (self.flow_controller.has_received_reply and self.is_query_enabled):
                return self._wait_until_readable(ESCAPE_TIMEOUT_SECONDS)
            if self._wait_until_readable(ESCAPE_QUERY_DELAY_SECONDS):
                return True
            self._loop.call_soon_threadsafe(self._send_cursor_query, 0)
            return self._wait_until_readable(REPLY_TIMEOUT_SECONDS)


def _has_queued_messages(node: MessagePump) -> bool:
    return bool(node.message_queue_size or node._pending_message or node._next_callbacks)


class _EncodedUpdate(CompositorUpdate):
    """A screen update that is already encoded as escape sequences."""

    def __init__(self, data: str) -> None:
        self.data = data

    def render_segments(self, console: Any) -> str:
        return self.data


class TerminalApp(App[None]):
    """An app that uses `TerminalDriver`, and can bypass Textual's compositor to write single cells."""

    _needs_full_redraw = True
    """The terminal's contents are unknown until the whole screen has been written at its current size."""
    _sgr_cache: SgrCache | None = None

    def __init__(self, flow_controller: FlowController, is_ascii: bool, **options: Any) -> None:
        # Textual instantiates the driver, so these cannot be constructor arguments.
        TerminalDriver.flow_controller = flow_controller
        TerminalDriver.is_ascii = is_ascii
        super().__init__(driver_class=TerminalDriver, **options)

    @property
    def terminal_driver(self) -> TerminalDriver | None:
        """The driver, or None in a headless test."""
        return self._driver if isinstance(self._driver, TerminalDriver) else None

    @property
    def has_pending_messages(self) -> bool:
        """Whether the app or any widget has unprocessed messages. Valid only in the app's own task."""
        if _has_queued_messages(self):
            return True
        return any(
            not widget.is_mounted or _has_queued_messages(widget)
            for screen in self.screen_stack
            for widget in screen.walk_children(Widget, with_self=True)
        )

    def write_cells(self, widget: Widget, canvas: Canvas, changed_columns: dict[int, list[int]]) -> bool:
        """Write only the changed cells of `widget`. Return False if the compositor must draw it instead."""
        may_be_covered = widget.screen is not self.screen or bool(self._notifications)
        if may_be_covered or self._needs_full_redraw or self._batch_count or self.terminal_driver is None:
            return False
        widget._styles_cache.clear()
        if self._sgr_cache is None:
            self._sgr_cache = SgrCache(widget)
        output = encode_cells(canvas, changed_columns, widget.region.offset, self._sgr_cache)
        self._display(self.screen, _EncodedUpdate(output))
        return True

    def action_redraw_screen(self) -> None:
        """Write every cell again, in case another process has written to the terminal."""
        if driver := self.terminal_driver:
            driver.write(SGR_RESET)
        self._needs_full_redraw = True
        self.screen.refresh(layout=True)

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Resize):
            self._needs_full_redraw = True
        await super().on_event(event)

    def _display(self, screen: Any, renderable: Any) -> None:
        driver = self.terminal_driver
        is_layout_update = isinstance(renderable, LayoutUpdate)
        if driver and self._needs_full_redraw:
            driver.screen_buffer.invalidate_cells()
            is_full_redraw = is_layout_update and not self._batch_count and screen.size == self.size
            self._needs_full_redraw = not is_full_redraw
        if is_layout_update:
            self._sgr_cache = None  # The theme may have changed.
        super()._display(screen, renderable)
        if driver:
            driver.request_acknowledgement()
