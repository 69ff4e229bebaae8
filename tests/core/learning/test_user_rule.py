"""A user's update rule, given as a file or as a function."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from support import create_trained_run

from hillcar_tui import BadInput, Simulation, load, replay, save, start, sweep
from hillcar_tui.core.equations import Equation, TableEntry, Term, TermRole
from hillcar_tui.jit import dispatch

Q_LEARNING_SOURCE = """\
import numpy as np
def update(q, a, r, q_next, alpha, gamma):
    sample = r + gamma * np.max(q_next)
    return (1 - alpha) * q[a] + alpha * sample
"""
EXECUTION_MARKER = Path("was_executed")

use_interpreter = pytest.mark.usefixtures("interpreter_only")


def write_rule(source=Q_LEARNING_SOURCE):
    Path("rule.py").write_text(source)
    return "rule.py"


def sarsa(gamma, alpha, a_next, q_next, r, a, q):
    """SARSA, with its parameters in the reverse of the usual order."""
    return (1 - alpha) * q[a] + alpha * (r + gamma * q_next[a_next])


@pytest.fixture
def failing_rule(monkeypatch):
    """Q-learning that is always compiled, and raises IndexError on an entry's visit number 20,001."""
    monkeypatch.setattr(dispatch, "COMPILE_THRESHOLD", 0)  # A fast machine would interpret so short a job.
    failing_header = "gamma, visits, max_visits=20_000):\n    a += 2 * (visits > max_visits)\n"
    return write_rule(Q_LEARNING_SOURCE.replace("gamma):\n", failing_header))


@pytest.mark.slow
def test_user_rule_when_compiled_matches_builtin_q_learning(failing_rule, caplog):
    run = create_trained_run(method=failing_rule)

    np.testing.assert_array_equal(run.tables.q, create_trained_run().tables.q)
    assert run.process.tick_seconds == 0
    assert caplog.records == []


def test_user_rule_loaded_from_code_cache_reports_failing_line(failing_rule, caplog, monkeypatch):
    create_trained_run(method=failing_rule)
    monkeypatch.setattr(dispatch, "_machine_code", {})  # The next run must then load it from the disk.
    run = create_trained_run(method=failing_rule)
    assert caplog.records == []

    with pytest.raises(BadInput, match=r"rule.py, line 5: IndexError.*visits = 20001"):
        run.train(40_000)

    assert run.tables.visits.max() == 20_001


@use_interpreter
def test_user_rule_on_worksheet_recording_gives_worksheet_values():
    run = replay("water-park", "water-park", method=write_rule(), gamma=1, alpha=0.5)

    assert [run.step().update.new for _ in range(4)] == [-0.5, 1, 0, -0.25]


@use_interpreter
def test_rule_function_with_reordered_parameters_receives_arguments_by_name():
    user_run = create_trained_run("cliff", method=sarsa, episodes=5)
    builtin_run = create_trained_run("cliff", method="sarsa", episodes=5)

    np.testing.assert_array_equal(user_run.tables.q, builtin_run.tables.q)


@use_interpreter
def test_explanation_of_rule_function_shows_its_return_statement():
    step = Simulation(method=sarsa).act("back")

    assert step.lines[0].left_side == "return"


@use_interpreter
def test_explanation_of_rule_file_shows_each_statement_with_its_values():
    run = start(method=write_rule())

    run.drive("b")
    run.drive("b")

    sample_equation, return_equation = run.last_step.lines
    reward = Term("r", -0.5, role=TermRole.REWARD)
    gamma = Term("gamma", 0.95)
    next_value = Term("np.max(q_next)", 0, TableEntry(188, 1))
    assert sample_equation == Equation("sample", (reward, " + ", gamma, " * ", next_value), -0.5)
    assert Term("q[a]", -0.05) in return_equation.parts
    assert return_equation.result == pytest.approx(-0.095)


@use_interpreter
def test_user_rule_that_mutates_its_arguments_changes_table_only_by_return_value():
    source = "def update(q, q_next, terminal):\n q[:] = 7\n q_next[:] = 7\n print(q)\n return 1 + terminal"

    run = create_trained_run("random-walk", method=write_rule(source), episodes=3)

    assert set(run.tables.q[run.world.legal_mask]) <= {0, 1, 2}
    assert 2 in run.tables.q


@use_interpreter
@pytest.mark.parametrize("command", ["train", "sweep --seeds 2"])
@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("def update(q:\n", "rule.py, line 1: SyntaxError"),
        ("\nimport nonexistent_module", "rule.py, line 2: ModuleNotFoundError"),
        ("raise SystemExit", "rule.py, line 1: SystemExit"),
        ("update = 3", "must define a function named update"),
        ("def update(qnext): ...", "did you mean 'q_next'"),
        ("def update(q): pass", "must return one number"),
        ("def update(q): return q", "must return one number"),
        ("def update(r):\n    return 1 / (r + 0.5)", "rule.py, line 2: ZeroDivisionError"),
    ],
)
def test_command_with_invalid_rule_reports_cause(hillcar, command, source, expected_message):
    message = hillcar.run_expecting_error(f"{command} --episodes 50 --method {write_rule(source)}")

    assert expected_message in message


@use_interpreter
def test_train_command_with_diverging_rule_reports_returned_value(hillcar):
    method = write_rule("def update(q, a): return 1e5 * q[a] + 1")

    message = hillcar.run_expecting_error(f"train --episodes 50 --method {method}")

    assert "rule.py returned 1.00001e+30" in message


@use_interpreter
def test_sweep_command_with_rule_file_matches_builtin_method(hillcar):
    result = hillcar.run_json(f"sweep --seeds 2 --episodes 20 --vary method=q-learning,{write_rule()}")

    builtin_row, user_row = result["rows"]
    assert user_row["exploring_return"] == builtin_row["exploring_return"]
    assert user_row["settings"]["method"] == "rule.py"


@use_interpreter
def test_sweep_with_rule_function_matches_builtin_method():
    user_row, builtin_row = sweep({"method": [sarsa, "sarsa"]}, 2, episodes=20)

    assert user_row.exploring_return == builtin_row.exploring_return


@use_interpreter
def test_variant_of_user_rule_run_applies_new_alpha():
    variant = start(method=write_rule()).variant(alpha=0.5)

    assert variant.act("back").update.new == -0.25


@use_interpreter
def test_settings_with_rule_file_keep_its_function_when_pickled():
    settings = start(method=write_rule()).settings

    restored_settings = pickle.loads(pickle.dumps(settings))

    assert restored_settings.method.function(q=[0], a=0, r=1, q_next=[0], alpha=1, gamma=1) == 1


@pytest.fixture
def saved_run(interpreter_only):
    """A run that is saved as run.npz. Its rule, now moved.py, creates EXECUTION_MARKER if it is run."""
    source = Q_LEARNING_SOURCE + f"open('{EXECUTION_MARKER}', 'w').close()"
    run = create_trained_run(method=write_rule(source), episodes=20)
    save(run, "run.npz")
    EXECUTION_MARKER.unlink()
    Path("rule.py").rename("moved.py")
    return run


def test_load_without_rule_file_restores_tables_and_last_update(saved_run):
    loaded_run = load("run.npz")

    np.testing.assert_array_equal(loaded_run.tables.q, saved_run.tables.q)
    assert loaded_run.last_step.update == saved_run.last_step.update
    assert not EXECUTION_MARKER.exists()


def test_train_command_without_rule_file_prints_saved_table(saved_run, hillcar):
    result = hillcar.run_json("train --load run.npz")

    assert len(result["q"]) == 400
    assert not EXECUTION_MARKER.exists()


def test_loaded_run_without_rule_file_rejects_step_but_allows_undo_and_redo(saved_run):
    loaded_run = load("run.npz")

    with pytest.raises(BadInput, match="pass --method rule"):
        loaded_run.step()
    loaded_run.undo()
    loaded_run.redo()

    np.testing.assert_array_equal(loaded_run.tables.q, saved_run.tables.q)
    assert not EXECUTION_MARKER.exists()


def test_train_command_with_renamed_rule_file_continues_saved_run(saved_run, hillcar):
    saved_run.train(30)

    result = hillcar.run_json("train --load run.npz --method moved.py --episodes 30")

    assert result["values"]["9,9"] == saved_run.tables.values[189]


def test_train_command_with_different_rule_rejects_saved_run(saved_run, hillcar):
    message = hillcar.run_expecting_error(f"train --load run.npz --method {write_rule()}")

    assert "not the rule that made" in message
