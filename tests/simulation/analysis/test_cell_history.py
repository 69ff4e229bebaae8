"""The history of one cell's values."""

import pytest
from support import create_trained_run

from hillcar_tui.simulation.analysis.cell_history import sample_value_history


def test_value_history_of_a_trained_run_spans_the_initial_and_final_q():
    run = create_trained_run(episodes=200)
    cell = run.world.start_cell

    episodes, values = sample_value_history(run.copy())

    assert episodes[-1] == 200
    assert values[0, cell].tolist() == [0, 0]
    assert values[-1, cell] == pytest.approx(run.tables.q[cell])


def test_last_change_tick_of_a_cell_is_the_update_that_wrote_its_final_q():
    run = create_trained_run(episodes=200)
    cell = run.world.start_cell
    final_q = run.tables.q[cell].tolist()

    run.seek(run.tables.last_change_ticks[cell].max())

    assert run.last_step.state == "9,9"
    assert run.tables.q[cell].tolist() == final_q
    run.undo()
    assert run.tables.q[cell].tolist() != final_q
