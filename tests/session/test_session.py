"""What-if previews, and the previous run that a session retains."""

import pytest
from support import create_trained_run, get_fingerprint

from hillcar_tui import BadInput, Simulation, start
from hillcar_tui.session import file_commands, what_if
from hillcar_tui.session.session import Session


def run_animation_to_end(session):
    while session.animation:
        session.advance_animation()


@pytest.fixture(scope="module")
def trained_run():
    return create_trained_run()


def test_what_if_preview_displays_the_trained_variant():
    session = Session(Simulation(seed=4))
    session.take_action("back")

    what_if.train_variant(session, {"alpha": 0.3})
    run_animation_to_end(session)

    assert get_fingerprint(session.displayed_run) == get_fingerprint(create_trained_run(seed=4, alpha=0.3))


def test_what_if_preview_after_closing_displays_the_unchanged_active_run():
    session = Session(Simulation(seed=4))
    session.take_action("back")
    expected_state = get_fingerprint(session.active_run)
    what_if.train_variant(session, {"alpha": 0.3})
    run_animation_to_end(session)

    what_if.close_preview(session)

    assert get_fingerprint(session.displayed_run) == expected_state


def test_recorded_step_after_rewind_preserves_the_timeline(trained_run):
    saved_runs = []
    session = Session(trained_run.copy(), on_autosave=saved_runs.append)
    session.rewind_to_episode(5)

    session.take_step()

    assert session.active_run.timeline.final_episode_count == 10_000
    assert saved_runs == []


def test_manual_action_after_rewind_truncates_the_timeline_and_saves_the_original(trained_run):
    saved_runs = []
    session = Session(trained_run.copy(), on_autosave=saved_runs.append)
    session.rewind_to_episode(5)
    session.take_step()

    session.take_action("back")

    assert session.active_run.timeline.final_episode_count == 5
    assert get_fingerprint(saved_runs[0]) == get_fingerprint(trained_run)
    session.restore_previous_run()
    assert get_fingerprint(session.active_run) == get_fingerprint(trained_run)


@pytest.mark.slow
def test_training_over_a_recorded_setting_change_retains_the_original_run():
    session = Session(create_trained_run(episodes=9900))
    session.apply_settings({"alpha": 0.5})
    session.active_run.train(10_000)
    expected_state = get_fingerprint(session.active_run)
    session.rewind_to_episode(9899)

    session.finish_training()
    run_animation_to_end(session)

    assert get_fingerprint(session.previous_run) == expected_state


def test_agent_step_over_recorded_manual_actions_retains_the_original_run():
    session = Session(start("cliff"))
    for _ in range(3):
        session.active_run.drive("north east11 south")
    session.seek_to_tick(0)

    session.take_step()

    assert session.previous_run.episodes == 3


def test_recording_of_another_world_drops_world_parameters_and_keeps_settings():
    session = Session(start("book", noise=0.1, alpha=0.25))

    file_commands.play_recording(session, "four-episodes")

    assert session.active_run.world.name == "recorded"
    assert session.active_run.settings.alpha == 0.25


def test_restore_previous_run_from_an_empty_run_leaves_no_previous_run():
    session = Session(Simulation())
    session.take_action("back")
    session.reset_run()

    session.restore_previous_run()

    assert session.active_run.path.actions.tolist() == [0]
    with pytest.raises(BadInput, match="no run before"):
        session.restore_previous_run()
