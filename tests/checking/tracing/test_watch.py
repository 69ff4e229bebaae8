"""`hillcar watch`, without the app."""

import sys
from pathlib import Path

import homework
import pytest
from support import wait_for_process_exit

from hillcar_tui.checking.tracing.script_process import ScriptProcess, WatchOptions

EPISODE_COUNT = 30
AGENT_MODULE = """\
class Learner:
    def __init__(self): self.table = {}
    def row(self, i, j): return self.table.setdefault((i, j), [0.0, 0.0])
    def learn(self, s, a, sample):
        row = self.row(*s)
        row[a] += 0.1 * (sample - row[a])
"""
EVALUATION_ORDER_EPILOGUE = """\
order = []
def note(value): order.append(value); return value
box = {'a': 1.0}
note(box)[note('a')] = note(2.0)
note(box)[note('a')] += note(3.0)
import sys; print('noise'); print('\\x1b[2J', file=sys.stderr)
out = open('result', 'w')
out.write(repr((order, log[-1], __name__, sys.argv[0] == __file__)))
out.close(); input()"""


@pytest.mark.slow
@pytest.mark.parametrize("table", homework.TABLE_STYLES)
def test_watch_correct_script_with_any_table_style_is_right(hillcar, table):
    homework.write_script(table=table, episodes=EPISODE_COUNT)

    result = hillcar.run_json("watch homework.py")

    assert result["verdict"] == "right"
    assert result["updates"] == 600
    assert result["line"] is None


@pytest.mark.slow
@pytest.mark.parametrize("table", homework.TABLE_STYLES)
def test_watch_faulty_script_with_any_table_style_locates_the_first_wrong_update(hillcar, table):
    options = {"table": table, "mistake": "no-max", "episodes": EPISODE_COUNT}
    homework.write_script(**options)

    result = hillcar.run_json("watch homework.py", code=1)

    assert result["mistake"] == "no-max"
    assert result["first_wrong_step"] == homework.find_first_wrong_update(
        homework.collect_update_log(**options)
    )
    assert result["line"] == homework.UPDATE_LINE_NUMBER


@pytest.mark.slow
@pytest.mark.parametrize("mistake", ["sarsa", *homework.LOOP_MISTAKES])
def test_watch_mistake_in_the_training_loop_is_identified(hillcar, mistake):
    episode_count = 200 if mistake == "softmax-flipped" else EPISODE_COUNT
    homework.write_script(mistake=mistake, discretization="argmin", episodes=episode_count)

    assert hillcar.run_json("watch homework.py", code=1)["mistake"] == mistake


@pytest.mark.slow
def test_watch_late_wrong_update_reports_its_position_and_statement(hillcar):
    homework.write_script(update=f"{homework.CORRECT_UPDATE} - (episode == 290 and step == 5)", episodes=300)

    output = hillcar("watch homework.py", code=1)

    assert "Update 5,806 (episode 291, step 6)" in output
    assert "homework.py:24  Q[i][j][a] = new" in output


def test_watch_wrong_friction_reports_the_physics_mistake(hillcar):
    homework.write_script(friction=0.01, episodes=EPISODE_COUNT)

    assert "k_f in place of" in hillcar.run_json("watch homework.py", code=1)["cause"]


@pytest.mark.slow
def test_watch_aliased_row_in_an_imported_module_is_traced_without_bytecode_files(hillcar):
    Path("agent.py").write_text(AGENT_MODULE)
    homework.write_script(
        imports="import agent",
        create_table="me = agent.Learner()",
        back="me.row(i, j)[0]",
        forward="me.row(i, j)[1]",
        next_back="me.row(k, l)[0]",
        next_forward="me.row(k, l)[1]",
        update="me.learn((i, j), a, r + max(row))",
        update_target="unused",
        episodes=EPISODE_COUNT,
    )

    result = hillcar.run_json("watch homework.py", code=1)

    assert result["mistake"] == "no-discount"
    assert result["line"] == 6
    assert result["variable"] == "me.table"
    assert not Path("__pycache__").exists()


def write_script_with_two_tables_and_two_runs():
    homework.write_script(
        table="array",
        create_table="Q, old_q = np.zeros((20, 20, 2)), np.zeros((20, 20, 2))",
        update_target="old_q[i, j, a] = old; Q[i, j, a]",
        episodes=EPISODE_COUNT,
        after="train()",
    )


def test_watch_two_tables_and_two_runs_selects_q_and_reports_the_reset(hillcar):
    write_script_with_two_tables_and_two_runs()

    result = hillcar.run_json("watch homework.py")

    assert result["variable"] == "Q"
    assert result["updates"] == 1200
    assert "afresh 1 time" in " ".join(result["lines"])


@pytest.mark.slow
def test_watch_variable_option_naming_another_table_is_unrecognised(hillcar):
    write_script_with_two_tables_and_two_runs()

    assert hillcar.run_json("watch homework.py --variable old_q", code=1)["verdict"] == "unrecognised"


def test_watch_variable_option_naming_no_table_reports_no_update(hillcar):
    write_script_with_two_tables_and_two_runs()

    assert "made no update to W" in hillcar.run_expecting_error("watch homework.py --variable W")


def write_script_with_other_grid_and_initial_value():
    homework.write_script(
        table="array",
        create_table="Q = np.ones((30, 30, 2))",
        cell_index="round((v - lo) / (hi - lo) * 29)",
        episodes=EPISODE_COUNT,
    )


def test_watch_other_initial_value_suggests_the_initial_option(hillcar):
    write_script_with_other_grid_and_initial_value()

    assert "--initial 1" in hillcar("watch homework.py", code=1)


def test_watch_other_table_shape_infers_the_bins(hillcar):
    write_script_with_other_grid_and_initial_value()

    assert hillcar.run_json("watch homework.py --initial 1")["settings"]["bins"] == "30x30"


def test_watch_copied_table_with_signed_action_index_and_postprocessing_counts_only_updates(hillcar):
    homework.write_script(
        table="array",
        create_table="Q = np.zeros((20, 20, 3))",
        back="Q[i, j, -1]",
        forward="Q[i, j, 1]",
        next_back="Q[k, l, -1]",
        next_forward="Q[k, l, 1]",
        update_target="Q = Q.copy(); Q[i, j, 2 * a - 1], _ = new, 0; _",
        after="Q = np.zeros((20, 20, 3))\nfor i in range(20): Q[i, i, 1] = i / 2",
    )

    assert hillcar.run_json("watch homework.py")["updates"] == 2000


def test_watch_traced_script_has_the_same_side_effects_as_untraced(hillcar):
    homework.write_script(after=EVALUATION_ORDER_EPILOGUE, episodes=EPISODE_COUNT)
    with pytest.raises(OSError, match="stdin"):
        exec(Path("homework.py").read_text(), {"__name__": "__main__", "__file__": sys.argv[0]})
    untraced_output = Path("result").read_text()
    hillcar.capsys.readouterr()
    Path("result").unlink()

    result = hillcar.run_json("watch homework.py")

    assert Path("result").read_text() == untraced_output
    assert "waits for input" in result["error"]


@pytest.mark.parametrize(
    ("source", "expected_cause"),
    [
        ("x = (\n", "homework.py, line 1: SyntaxError"),
        ("\nimport nothing_of_the_kind", "line 2: No module named"),
        ("Q = [[0.0]]\nv = 1.0\nQ[0][3] = v", "line 3: IndexError"),
        ("import os; os.abort()", "terminated abnormally"),
        ("pass", "made no update"),
    ],
)
def test_watch_script_without_updates_is_unreadable(hillcar, source, expected_cause):
    Path("homework.py").write_text(source)

    result = hillcar.run_json("watch homework.py", code=2)

    assert result["verdict"] == "unreadable"
    assert expected_cause in result["cause"]


def test_watch_exception_during_training_is_unrecognised_with_its_line(hillcar):
    homework.write_script(stop_condition="1 / (episode - 20) > 1")

    result = hillcar.run_json("watch homework.py", code=1)

    assert result["verdict"] == "unrecognised"
    assert result["line"] == 28


@pytest.mark.slow
def test_watch_exception_after_correct_updates_is_unrecognised(hillcar):
    homework.write_script(after="raise ValueError('the policy is none')", episodes=EPISODE_COUNT)

    assert hillcar.run_json("watch homework.py", code=1)["verdict"] == "unrecognised"


@pytest.mark.slow
def test_watch_timeout_terminates_the_script_and_its_child_processes(hillcar):
    Path("homework.py").write_text(
        "import os\nif not os.fork(): open('pid', 'w').write(str(os.getpid()))\nwhile True: pass"
    )

    assert "was stopped" in hillcar.run_expecting_error("watch homework.py --timeout 0.7")
    assert wait_for_process_exit(int(Path("pid").read_text()))


def test_script_process_stop_after_exit_sends_no_interrupt():
    Path("homework.py").write_text("pass")
    process = ScriptProcess(WatchOptions(Path("homework.py"), sys.executable), cell_count=400)
    while not any("exit_code" in message for message in process.receive_messages(timeout=1)):
        pass

    process.stop_script()
    process.stop_script()

    assert not process.was_interrupted
