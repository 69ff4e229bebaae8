"""Caches slow results that Textual's thread workers compute, so that drawing never waits for them."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, TypeVar

from textual.app import App

from hillcar_tui.common.errors import BadInput, logger
from hillcar_tui.ui.messages import ResultReady

T = TypeVar("T")


class BackgroundCache:
    """Caches one result for each group, and runs at most one computation for each. UI thread only."""

    def __init__(self, app: App[None]) -> None:
        self._app = app
        self._results: dict[str, tuple[Hashable, Any]] = {}
        self._running_groups: set[str] = set()

    @property
    def is_idle(self) -> bool:
        return not self._running_groups

    def get_or_request(self, group: str, key: Hashable, compute: Callable[[], T]) -> T | None:
        """Return the cached result for `key`. Otherwise return None, and start `compute` if `group` is idle.

        A request for a busy group is dropped, because the repaint after each result repeats it.
        """
        if group in self._results:
            cached_key, result = self._results[group]
            if cached_key == key:
                return result
        if group not in self._running_groups:
            self._running_groups.add(group)
            task = partial(self._compute_result, group, key, compute)
            self._app.run_worker(task, group=group, description=group, thread=True)
        return None

    def store_result(self, message: ResultReady) -> None:
        self._results[message.group] = (message.key, message.result)
        self._running_groups.remove(message.group)

    def _compute_result(self, group: str, key: Hashable, compute: Callable[[], object]) -> None:
        try:
            result = compute()
        except BadInput as error:  # The search may reach a state where the user's reward is undefined.
            logger.warning("%s", error)
            result = None
        self._app.post_message(ResultReady(group, key, result))
