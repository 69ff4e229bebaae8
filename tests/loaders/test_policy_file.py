"""Policies that are read from a table or from a mapping."""

from pathlib import Path

import numpy as np
import pytest

from hillcar_tui import load, start

pytestmark = pytest.mark.usefixtures("interpreter_only")

POLICY_PATH = Path("policy.csv")
STOCHASTIC_POLICY_CSV = "State,Action,Probability\ncool,slow,1/2\ncool,fast,50%\nwarm,slow,\noverheated,,\n"
EVALUATION_COMMAND = f"solve --world racing --policy {POLICY_PATH} --method policy-evaluation"


def test_policy_file_with_probabilities_is_evaluated(hillcar):
    POLICY_PATH.write_text(STOCHASTIC_POLICY_CSV)
    expected = np.linalg.solve(np.eye(2) - 0.5 * np.array([[0.75, 0.25], [0.5, 0.5]]), [1.5, 1])

    values = hillcar.run_json(EVALUATION_COMMAND)["values"]

    assert [values["cool"], values["warm"]] == pytest.approx(expected)


def test_saved_run_after_policy_file_deletion_preserves_the_policy(hillcar):
    POLICY_PATH.write_text(STOCHASTIC_POLICY_CSV)
    hillcar.run_json(f"{EVALUATION_COMMAND} --save run.npz")
    POLICY_PATH.unlink()

    run = load("run.npz").variant(method="td")

    assert run.config.fixed_policy[0].tolist() == [0.5, 0.5]


def test_policy_iteration_with_policy_mapping_evaluates_it_first():
    run = start("racing", method="policy-iteration", policy={"cool": "slow", "warm": "slow"})

    run.step()

    assert run.tables.values.tolist() == pytest.approx([2, 2, 0])


@pytest.mark.parametrize(
    ("rows", "expected_message"),
    [
        ("cool,slow", "state warm: the policy has no row"),
        ("cool,slow\ncool,fast\nwarm,slow", "state cool: the probabilities sum to 2"),
        ("cold,slow", "line 2: unknown state"),
        ("cool,stop", "line 2: unknown action"),
    ],
)
def test_policy_file_with_invalid_rows_reports_the_cause(hillcar, rows, expected_message):
    POLICY_PATH.write_text(f"state,action\n{rows}")

    assert expected_message in hillcar.run_expecting_error(EVALUATION_COMMAND)
