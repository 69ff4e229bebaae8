"""Dispatches keys and clicks one at a time, so that the result does not depend on the typing speed.

Textual sends each key to the widget that has the focus when the key arrives, although the previous key may
be about to open or close a dialog. This queue holds each item until the previous one is fully processed.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from textual import events

from hillcar_tui.ui.terminal.driver import TerminalApp

InputItem = events.Event | Callable[[], Any]
"""An input event, or a callback that continues the handling of an earlier event."""

QUEUED_EVENT_TYPES = (events.InputEvent, events.Paste, events.AppFocus, events.AppBlur)
FORCE_QUIT_KEYS = ("ctrl+c", "ctrl+q")
POLL_INTERVAL_SECONDS = 0.002
MAX_IMMEDIATE_POLLS = 30
"""A key passes through Textual's queues in fewer event loop iterations, so later polls can be delayed."""
REACTION_SECONDS = 0.3
"""The approximate time that a user needs to notice that the app is blocked."""
QUIT_TIMEOUT_SECONDS = 1.0
"""How long a quit key waits for earlier keys that are blocked by a slow job."""


class QueuedInput(NamedTuple):
    item: InputItem
    enqueue_time: float


class InputQueue:
    def __init__(
        self,
        app: TerminalApp,
        should_defer: Callable[[InputItem, float], bool],
        dispatch_event: Callable[[events.Event], Awaitable[None]],
    ) -> None:
        """`should_defer(item, waited_seconds)` returns whether `item` would read stale state."""
        self._app = app
        self._should_defer = should_defer
        self._dispatch_event = dispatch_event
        self._queue: deque[QueuedInput] = deque()
        self._wait_start_time: float | None = None
        """When the item at the head of the queue was first polled."""
        self._poll_count = 0
        self._is_closed = False
        self._is_previous_item_processed = False
        """The app has had no pending messages at some poll since the last dispatch."""
        self.is_idle = True

    async def enqueue_event(self, event: events.Event) -> None:
        if self._is_closed:
            return
        self._queue.append(QueuedInput(event, time.monotonic()))
        if self.is_idle:
            await self._poll_queue()

    def prepend_item(self, item: InputItem) -> None:
        """Queue a continuation of the current key or click, ahead of the input that arrived after it."""
        self._queue.appendleft(QueuedInput(item, time.monotonic()))
        self._is_previous_item_processed = False
        if self.is_idle:
            self._schedule_poll()

    def close_queue(self) -> None:
        self._is_closed = True

    async def _poll_queue(self) -> None:
        if self._is_closed:
            return
        self.is_idle = False
        if not self._is_previous_item_processed:
            self._is_previous_item_processed = not self._app.has_pending_messages
        if self._queue:
            await self._dispatch_head_if_ready()
        elif self._is_previous_item_processed:
            self.is_idle = True
            return
        self._schedule_poll()

    async def _dispatch_head_if_ready(self) -> None:
        now = time.monotonic()
        if self._wait_start_time is None:
            self._wait_start_time = now
        waited_seconds = now - self._wait_start_time
        if self._is_previous_item_processed and not self._should_defer(self._queue[0].item, waited_seconds):
            await self._dispatch_item(self._queue.popleft().item)
        elif self._should_force_quit(self._wait_start_time, now):
            await self._app.action_quit()

    async def _dispatch_item(self, item: InputItem) -> None:
        self._is_previous_item_processed = False
        self._wait_start_time = None
        self._poll_count = 0
        if isinstance(item, events.Event):
            await self._dispatch_event(item)
        else:
            item()

    def _schedule_poll(self) -> None:
        """Poll again through the event loop, so widgets run first, and the app, so it reports errors."""
        self.is_idle = False
        self._poll_count += 1
        loop = asyncio.get_running_loop()
        if self._is_previous_item_processed or self._poll_count > MAX_IMMEDIATE_POLLS:
            loop.call_later(POLL_INTERVAL_SECONDS, self._app.call_later, self._poll_queue)
        else:
            loop.call_soon(self._app.call_later, self._poll_queue)

    def _should_force_quit(self, wait_start_time: float, now: float) -> bool:
        """Return whether a queued quit key should bypass the blocked items ahead of it.

        A "q" could be text for a prompt, so it counts only as the last key, typed while the app was blocked.
        """
        if now - wait_start_time < QUIT_TIMEOUT_SECONDS:
            return False
        keys = [
            (item.key, enqueue_time) for item, enqueue_time in self._queue if isinstance(item, events.Key)
        ]
        if not keys:
            return False
        if any(key in FORCE_QUIT_KEYS for key, _ in keys):
            return True
        last_key, enqueue_time = keys[-1]
        was_typed_while_blocked = enqueue_time > wait_start_time + REACTION_SECONDS
        return last_key == "q" and was_typed_while_blocked and enqueue_time < now - QUIT_TIMEOUT_SECONDS
