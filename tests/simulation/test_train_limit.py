"""`train(episodes)` stops at that episode of a recording."""

import pytest
from support import index_by_state_name

from hillcar_tui import BadInput, replay


def test_train_on_recording_stops_after_the_requested_episodes():
    run = replay("four-episodes", method="direct-evaluation")

    run.train(2)

    # Both episodes are B, C, D, with rewards -1, -1 and +10. E starts the third.
    values = index_by_state_name(run)
    assert run.episodes == 2
    assert not run.finished
    assert (values["B"], values["C"], values["E"]) == (8, 9, 0)


@pytest.mark.parametrize("episodes", [None, 4, 100])
def test_train_on_recording_after_a_partial_run_trains_on_the_remaining_episodes(episodes):
    run = replay("four-episodes", method="direct-evaluation")
    run.train(2)

    run.train(episodes)

    assert run.episodes == 4
    assert run.finished
    assert index_by_state_name(run) == {"A": -10, "B": 8, "C": 4, "D": 10, "E": -2}


def test_train_on_recording_with_negative_episodes_raises():
    with pytest.raises(BadInput, match="episodes"):
        replay("four-episodes").train(-1)
