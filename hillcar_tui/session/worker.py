"""Runs a session on its own thread, so that the session and the UI thread never block each other."""

import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVarTuple

from hillcar_tui.common.errors import BadInput
from hillcar_tui.jit.dispatch import enable_background_compilation
from hillcar_tui.session.session import Session
from hillcar_tui.simulation.session_snapshot import SessionSnapshot
from hillcar_tui.simulation.simulation import Simulation

Arguments = TypeVarTuple("Arguments")

MIN_SNAPSHOT_INTERVAL_SECONDS = 0.015
SNAPSHOT_COST_FACTOR = 3
"""During an animation, the interval between snapshots is at least this multiple of a snapshot's duration."""
PREVIEW_DELAY_SECONDS = 0.15
"""How long a what-if run may train before a snapshot of its partial result is published."""
IDLE_AUTOSAVE_DELAY_SECONDS = 2.0
BUSY_AUTOSAVE_DELAY_SECONDS = 30.0
NOT_SCHEDULED = float("inf")


class Job(NamedTuple):
    id: int
    command: Callable[..., object]
    arguments: tuple[object, ...]
    coalesce_key: str | None
    should_keep_notice: bool


class SessionWorker:
    """Runs queued jobs, and between them the scheduled tasks: animation, snapshot and autosave."""

    def __init__(
        self,
        session: Session,
        on_snapshot: Callable[[SessionSnapshot, int], object],
        on_error: Callable[[Exception], object],
    ) -> None:
        """Both callbacks run on the worker thread. `on_snapshot` also gets the last completed job's id."""
        self.session = session
        self._on_snapshot = on_snapshot
        self._on_error = on_error
        self.last_snapshot = session.create_snapshot()
        self.lock = threading.Lock()
        """The lock that is held while the run is changing."""
        self._jobs: deque[Job] = deque()
        self._condition = threading.Condition()
        self._animation_due_time = NOT_SCHEDULED
        self._snapshot_due_time = NOT_SCHEDULED
        self._autosave_due_time = NOT_SCHEDULED
        self._earliest_snapshot_time = 0.0
        """The earliest time of an animation's next snapshot, so that snapshots do not starve training."""
        self._is_stopped = False
        self.last_submitted_job_id = 0
        self._last_completed_job_id = 0
        self._task_start_time: float | None = None
        self._thread = threading.Thread(target=self._run_task_loop, name="simulation", daemon=True)

    def start_thread(self) -> None:
        self._thread.start()

    def request_stop(self) -> None:
        with self._condition:
            self._is_stopped = True
            self._condition.notify()

    def shut_down(self, timeout: float) -> bool:
        """Stop, and wait up to `timeout` seconds for the queued jobs.

        Return whether the run is safe to read.
        """
        self.request_stop()
        if self._thread.is_alive():
            self._thread.join(timeout / 2)
        return self.lock.acquire(timeout=timeout / 2)

    @property
    def busy_seconds(self) -> float:
        """The elapsed time of the current task, or 0 if there is none."""
        start_time = self._task_start_time
        return 0.0 if start_time is None else time.monotonic() - start_time

    @property
    def is_idle(self) -> bool:
        with self._condition:
            return (
                not self._jobs
                and self._task_start_time is None
                and self._animation_due_time == NOT_SCHEDULED
                and self._snapshot_due_time == NOT_SCHEDULED
            )

    def submit_job(
        self,
        command: Callable[[Session, *Arguments], object],
        *arguments: *Arguments,
        coalesce_key: str | None = None,
        should_keep_notice: bool = False,
    ) -> None:
        """Queue `command(session, *arguments)`. Thread-safe.

        The job replaces the last queued job if both have the same `coalesce_key`. The session's notice is
        cleared before the job runs, unless `keep_notice` is set.
        """
        with self._condition:
            if coalesce_key and self._jobs and self._jobs[-1].coalesce_key == coalesce_key:
                self._jobs.pop()
            self.last_submitted_job_id += 1
            job = Job(
                id=self.last_submitted_job_id,
                command=command,
                arguments=arguments,
                coalesce_key=coalesce_key,
                should_keep_notice=should_keep_notice,
            )
            self._jobs.append(job)
            self._condition.notify()

    def copy_displayed_run(self) -> Simulation:
        """Return a copy of the displayed run, for another thread to replay. Blocks while a job runs."""
        with self.lock:
            return self.session.displayed_run.copy()

    def _run_task_loop(self) -> None:
        try:
            while task := self._wait_for_task():
                task()
        except Exception as error:
            self._on_error(error)

    def _wait_for_task(self) -> Callable[[], None] | None:
        """Block until a task is due and return it. Return None once stopped with an empty job queue."""
        with self._condition:
            self._task_start_time = None
            while (task := self._pop_due_task()) is None:
                if self._is_stopped:
                    return None
                due_time = min(self._snapshot_due_time, self._autosave_due_time, self._animation_due_time)
                timeout = None if due_time == NOT_SCHEDULED else due_time - time.monotonic()
                self._condition.wait(timeout)
            self._task_start_time = time.monotonic()
            return task

    def _pop_due_task(self) -> Callable[[], None] | None:
        """Return the due task with the highest priority. Jobs come first, unless a snapshot is overdue."""
        now = time.monotonic()
        is_snapshot_overdue = now >= self._snapshot_due_time + MIN_SNAPSHOT_INTERVAL_SECONDS
        if self._jobs and (self._is_stopped or not is_snapshot_overdue):
            return partial(self._run_job, self._jobs.popleft())
        if self._is_stopped:
            return None
        if self._snapshot_due_time <= now:
            return self._publish_snapshot
        if self._autosave_due_time <= now:
            return self._autosave_run
        if self._animation_due_time <= now:
            return self._advance_animation
        return None

    def _run_job(self, job: Job) -> None:
        session = self.session
        previous_animation = session.animation
        if not job.should_keep_notice:
            session.notice = ""
        self._run_locked(partial(job.command, session, *job.arguments))
        self._last_completed_job_id = job.id
        if session.animation is not previous_animation:
            self._animation_due_time = 0.0 if session.animation else NOT_SCHEDULED
        if session.animation and session.preview:
            self._earliest_snapshot_time = time.monotonic() + PREVIEW_DELAY_SECONDS
            self._snapshot_due_time = self._earliest_snapshot_time
        else:
            self._schedule_snapshot(time.monotonic())

    def _advance_animation(self) -> None:
        enable_background_compilation()  # The animation may start before the app has finished loading.
        delay = self._run_locked(self.session.advance_animation) or 0.0
        now = time.monotonic()
        if self.session.animation is None:
            self._animation_due_time = NOT_SCHEDULED
            self._schedule_snapshot(now)
        else:
            self._animation_due_time = now + delay
            self._schedule_snapshot(max(now, self._earliest_snapshot_time))

    def _schedule_snapshot(self, due_time: float) -> None:
        self._snapshot_due_time = min(self._snapshot_due_time, due_time)

    def _run_locked(self, operation: Callable[[], Any]) -> Any:
        """Call `operation` under `lock`, and schedule an autosave. Return None if it raises BadInput."""
        with self.lock:
            try:
                return operation()
            except BadInput as error:
                self._report_bad_input(error)
                return None
            finally:
                delay = BUSY_AUTOSAVE_DELAY_SECONDS if self.session.animation else IDLE_AUTOSAVE_DELAY_SECONDS
                self._autosave_due_time = min(self._autosave_due_time, time.monotonic() + delay)

    def _report_bad_input(self, error: BadInput) -> None:
        self.session.pause_animation()
        self.session.notice = str(error)

    def _publish_snapshot(self) -> None:
        start_time = time.monotonic()
        self._snapshot_due_time = NOT_SCHEDULED
        try:
            snapshot = self.session.create_snapshot()
        except BadInput as error:
            # A snapshot during training runs a greedy episode, which may fail. A paused snapshot does not.
            self._report_bad_input(error)
            snapshot = self.session.create_snapshot()
        self.last_snapshot = snapshot
        self._on_snapshot(snapshot, self._last_completed_job_id)
        end_time = time.monotonic()
        interval = max(MIN_SNAPSHOT_INTERVAL_SECONDS, SNAPSHOT_COST_FACTOR * (end_time - start_time))
        self._earliest_snapshot_time = end_time + interval

    def _autosave_run(self) -> None:
        self._autosave_due_time = NOT_SCHEDULED
        try:
            with self.lock:
                self.session.on_autosave(self.session.active_run)
        except BadInput as error:
            self.session.notice = str(error)
            self._schedule_snapshot(0.0)
