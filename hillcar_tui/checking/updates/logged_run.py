"""Builds the run that replays a student's logged updates."""

from hillcar_tui.core.process import UNLIMITED
from hillcar_tui.simulation.run_config import RunConfig
from hillcar_tui.simulation.simulation import Simulation


def create_logged_run(config: RunConfig) -> Simulation:
    """Return a run of all the updates in `config`, positioned at the first wrong one or else at update 1."""
    assert config.is_read_only
    run = Simulation(config)
    run.advance_ticks(UNLIMITED)
    run.seek(config.breakpoint_tick or 1)
    return run
