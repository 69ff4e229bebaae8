"""The session commands for new updates from a watched script, and for an edited rule or world file."""

from hillcar_tui.core.process import UNLIMITED
from hillcar_tui.core.settings import SETTINGS
from hillcar_tui.core.user_rule import UserRule
from hillcar_tui.core.worlds.world import World
from hillcar_tui.session.session import Session
from hillcar_tui.simulation.history import RunHistory
from hillcar_tui.simulation.run_config import RunConfig, UpdateLogConfig
from hillcar_tui.simulation.simulation import Simulation

MAX_TRIAL_TICKS = 1_000


def update_watched_run(session: Session, config: RunConfig) -> None:
    """Replace the watched script's run with the longer one in `config`, if it is still the active run.

    The tick stays the same, unless `config` has a new first mismatch, which becomes the current tick.
    """
    run = session.active_run
    if not isinstance(run.config, UpdateLogConfig) or not isinstance(config, UpdateLogConfig):
        return
    if run.config.script_path != config.script_path:
        return
    old_updates = run.config.updates
    new_updates = config.updates
    tick = run.tick
    run.history = RunHistory(config)
    run.advance_ticks(UNLIMITED)
    run.seek(tick)

    old_count = len(old_updates.new_values)
    new_count = len(new_updates.new_values)
    # Restarting only at each power of two bounds the number of value range estimates.
    has_same_magnitude = new_count.bit_length() == old_count.bit_length()
    if new_updates.first_mismatch_number not in (0, old_updates.first_mismatch_number):
        session.seek_to_tick(new_updates.first_mismatch_number)
    elif old_count == 0 and new_count > 0:
        session.toggle_playback()
    elif session.activity == "training" and not (new_updates.is_running and has_same_magnitude):
        session.restart_training_animation()


def reload_rule(session: Session, rule: UserRule) -> None:
    """Train a new run with the edited `rule`, if the active run uses that rule."""
    run = session.active_run
    if run.settings.method != rule:
        return
    # A trial episode raises BadInput for a faulty rule before the active run is replaced.
    run.variant(method=rule).advance_ticks(MAX_TRIAL_TICKS, episode_limit=1)
    session.replace_run(run.variant(method=rule), f"{rule} was saved, so it trains again.")
    session.finish_training()


def reload_world(session: Session, world: World) -> None:
    """Start a new run in the edited `world` with the same settings, if the active run uses that file.

    If the old run was finished, the new one is trained to its end, so that the two can be compared.
    """
    old_run = session.active_run
    if old_run.config.base_world.path != world.path or old_run.config.recording is not None:
        return
    known_names = {*SETTINGS, *world.parameter_specs}
    overrides = {name: value for name, value in old_run.config.overrides.items() if name in known_names}
    run = Simulation(RunConfig.from_overrides(world, overrides))
    session.replace_run(run, f"{world.name} was saved, so it is opened again.")
    if old_run.finished:
        session.finish_training()
