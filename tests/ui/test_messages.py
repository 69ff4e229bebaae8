"""The ordering of jobs, snapshots and background results between the app and its threads."""

import queue
import sys
import threading
import time

import pytest
from terminal import assert_terminal_restored, open_app
from user import SMALL_SIZE, async_test, run_app

from hillcar_tui import Simulation
from hillcar_tui.session.session import Session
from hillcar_tui.session.worker import SessionWorker

pytestmark = pytest.mark.usefixtures("fast_animations")

APP_WITH_BLOCKED_WORKER = """
import pathlib, threading
from hillcar_tui.simulation.analysis import optimal_values
from hillcar_tui.cli.main import run_and_exit

def block_forever(setup):
    pathlib.Path("blocked").touch()
    threading.Event().wait()

optimal_values.find_optimal_episode = block_forever
run_and_exit()
"""


def test_worker_with_coalesced_jobs_runs_the_last_and_reports_its_id():
    published = queue.Queue()
    worker = SessionWorker(Session(Simulation()), lambda *result: published.put(result), published.put)
    worker.submit_job(Session.append_notice, "first", coalesce_key="notice", should_keep_notice=True)
    worker.submit_job(Session.append_notice, "second", coalesce_key="notice", should_keep_notice=True)

    worker.start_thread()
    snapshot, job_id = published.get(timeout=60)
    worker.request_stop()

    assert snapshot.notice == "second"
    assert job_id == 2


@async_test
async def test_snapshot_published_but_not_delivered_is_not_current():
    async with run_app(size=SMALL_SIZE) as user:
        context = user.app.main_screen.context
        context.worker.submit_job(Session.take_step)
        while not context.worker.is_idle:
            time.sleep(0.01)  # Blocks the event loop, so the app cannot handle SnapshotReady.
        assert not context.is_snapshot_current

        await user.wait_until_idle()
        assert context.is_snapshot_current
        assert context.run_snapshot.tick == 1


@async_test
async def test_key_during_a_background_computation_is_handled():
    release_event = threading.Event()
    async with run_app(size=SMALL_SIZE) as user:
        user.app.background_cache.get_or_request("blocked", 0, release_event.wait)
        try:
            await user.send_keys("right")
            await user.wait_until(lambda: user.active_run.tick > 0)
            assert not user.app.background_cache.is_idle
        finally:
            release_event.set()


@pytest.mark.slow
@async_test
async def test_format_banner_with_the_completion_condition_met_does_not_advance_the_lesson(monkeypatch):
    async with run_app(size=SMALL_SIZE) as user:
        screen = user.app.main_screen
        screen.menus.open_lesson("tour")
        await user.wait_until_idle()
        first_part = screen.practice_mode.current_part
        monkeypatch.setattr(screen.practice_mode, "_is_part_completed", lambda view_model: True)

        screen.practice_mode.format_banner()
        assert screen.practice_mode.current_part is first_part

        screen.update_lesson()
        assert screen.practice_mode.current_part is not first_part


@pytest.mark.slow
def test_quit_during_a_background_computation_exits(tmp_path):
    with open_app(command=[sys.executable, "-c", APP_WITH_BLOCKED_WORKER]) as terminal:
        terminal.wait_until((tmp_path / "blocked").exists)

        terminal.send_keys("q")

        assert terminal.wait_for_exit() == 0
        assert_terminal_restored(terminal)
