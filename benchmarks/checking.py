"""The accuracy of `check` on Q-tables, with seeds on which its thresholds were not tuned."""

import itertools
import os
import subprocess
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import print_result, time_call
from hillcar_tui import start
from hillcar_tui.checking.q_table.axis_orders import SubmittedQTable
from hillcar_tui.checking.q_table.checker import check_table
from hillcar_tui.checking.q_table.reference_data import load_bundled_reference, train_distributions
from hillcar_tui.checking.q_table.training import CONVERGENT_VARIANT_INDICES
from hillcar_tui.core.assignment.interpretations import VALID_INTERPRETATIONS
from tests.student import BUGS, INTERPRETATIONS, sample_other_settings, train_student_table
from tests.support import create_trained_run

FIRST_SEED = 400_000
CORRECT_SEED_COUNT = 10
OTHER_SETTINGS_SEED_COUNT = 20
EQUIVALENT_BUGS = ("softmax-flipped", "wrong-action-updated/read too")
"""These give the same tables, so a finding names one and mentions the other."""
ASSIGNMENT_SETTINGS = {"alpha": 0.1, "gamma": 0.95, "temperature": 1, "episodes": 10_000, "steps": 20}
DECLARED_SETTINGS = (
    {"bins": "30x30", "alpha": 0.2, "episodes": 20_000},
    {"dynamics": "grid", "episodes": 5000},
    {"gamma": 0.99},
    {"reward": "x - 0.1*abs(xdot)"},
    {"method": "sarsa"},
    {"preset": "tuned"},
)
BATCH_CHECK_SCRIPT = """
import sys, numpy
from hillcar_tui.core.worlds.hill import HILL
from hillcar_tui.checking.q_table.axis_orders import SubmittedQTable
from hillcar_tui.checking.q_table.checker import check_table
from hillcar_tui.simulation.run_config import RunConfig
for q in numpy.load(sys.argv[1]):
    check_table(SubmittedQTable(q), RunConfig.from_overrides(HILL, {}))
assert "numba" not in sys.modules
"""


class TableGenerator:
    """Trains student tables with consecutive seeds, and saves each in a random layout."""

    def __init__(self):
        self.seeds = itertools.count(FIRST_SEED)
        self.rng = np.random.default_rng(FIRST_SEED)

    def create_table(self, interpretation, bug="none", **settings):
        discretization, dynamics, reward, steps = interpretation
        settings = {"steps": steps} | settings
        with np.errstate(all="ignore"):
            q = train_student_table(
                discretization, dynamics, reward, bug=bug, seed=next(self.seeds), **settings
            )
            return SubmittedQTable(self._randomize_layout(q))

    def _randomize_layout(self, q):
        """Reorder the actions and the axes, and round to a random precision."""
        q = q[..., :: self.rng.choice([1, -1])]
        q = q.transpose(self.rng.permutation(3))
        return q.round(self.rng.choice([2, 3, 4, 16]))


def check_tables(tables, **settings):
    config = start(**settings).config
    return [check_table(table, config) for table in tables]


def compute_verdict_percentage(findings, verdict):
    return 100 * np.mean([finding.verdict == verdict for finding in findings])


def report_correct_tables(generator):
    findings = check_tables(
        generator.create_table(interpretation)
        for interpretation in INTERPRETATIONS
        for _ in range(CORRECT_SEED_COUNT)
    )
    label = f"{len(findings):,} right tables, {len(INTERPRETATIONS)} interpretations: pass"
    print_result(label, compute_verdict_percentage(findings, "right"), "%", at_least=97)
    print_result("  called wrong", compute_verdict_percentage(findings, "wrong"), "%", at_most=1)


def report_buggy_tables(generator):
    cases = list(itertools.product(INTERPRETATIONS, BUGS[1:]))
    tables = [generator.create_table(interpretation, bug) for interpretation, bug in cases]
    findings = check_tables(tables)
    label = "buggy tables, with no settings given: pass"
    print_result(label, compute_verdict_percentage(findings, "right"), "%", at_most=1)
    print_result("  called wrong", compute_verdict_percentage(findings, "wrong"), "%", at_least=55)

    findings = check_tables(tables, **ASSIGNMENT_SETTINGS)
    label = f"{len(tables):,} buggy tables, with the settings given: pass"
    print_result(label, compute_verdict_percentage(findings, "right"), "%", at_most=1)
    unnamed_count = 0
    unmentioned_counts = Counter()
    for (_, bug), finding in zip(cases, findings, strict=True):
        mistake = bug.partition("/")[0]
        if finding.mistake == mistake:
            continue
        unnamed_count += 1
        if bug not in EQUIVALENT_BUGS or mistake not in finding.lines[1]:
            unmentioned_counts[bug] += 1
    print_result("  named", 100 * (1 - unnamed_count / len(tables)), "%", at_least=90)
    print_result("  named, or given as equivalent", 100 * (1 - unmentioned_counts.total() / len(tables)), "%")
    for bug, count in unmentioned_counts.most_common(3):
        print_result(f"  {bug}: neither", 100 * count / len(INTERPRETATIONS), "%")


def report_wrong_friction(generator):
    findings = check_tables(
        generator.create_table(interpretation, friction=friction)
        for interpretation in INTERPRETATIONS
        for friction in (0.01, 25.0)
    )
    label = f"{len(findings)} tables with the wrong friction: pass"
    print_result(label, compute_verdict_percentage(findings, "right"), "%", at_most=1)


def report_undeclared_settings(generator):
    findings = check_tables(
        generator.create_table(interpretation, **sample_other_settings(generator.rng))
        for interpretation in INTERPRETATIONS * OTHER_SETTINGS_SEED_COUNT
    )
    label = f"{len(findings):,} right tables with other settings, not given: called wrong"
    print_result(label, compute_verdict_percentage(findings, "wrong"), "%", at_most=0.1)


def report_declared_settings(generator):
    for settings in DECLARED_SETTINGS:
        runs = [create_trained_run(seed=next(generator.seeds), **settings) for _ in range(10)]
        tables = [SubmittedQTable(run.tables.q.reshape(*run.settings.grid_shape, 2)) for run in runs]
        seconds = time_call(partial(check_tables, tables[:1], **settings))
        label = f"10 of ours with {', '.join(settings)} ({seconds:.1f} s for the first): pass"
        print_result(label, compute_verdict_percentage(check_tables(tables, **settings), "right"), "%")


def report_reference_reproduction():
    """Retrain one interpretation of each program variant, and compare it with the bundled reference."""
    bundled = load_bundled_reference().reference_set.distributions
    bundled_by_key = {distribution[:3]: distribution for distribution in bundled}
    matches = []
    for variant_index in CONVERGENT_VARIANT_INDICES:
        interpretation_index = 3 * variant_index % len(VALID_INTERPRETATIONS)
        for distribution, _ in train_distributions(interpretation_index, variant_index):
            matches.append(all(map(np.allclose, bundled_by_key[distribution[:3]], distribution)))
    print_result("bundled distributions that training reproduces", 100 * np.mean(matches), "%", at_least=100)


def report_batch_time():
    cases = zip(INTERPRETATIONS[:100], itertools.cycle(BUGS))
    tables = [train_student_table(*interpretation, bug) for interpretation, bug in cases]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "tables.npy")
        np.save(path, tables)
        command = [sys.executable, "-c", BATCH_CHECK_SCRIPT, path]
        environment = os.environ | {"NUMBA_CACHE_DIR": directory}
        seconds = time_call(partial(subprocess.run, command, env=environment, check=True))
    print_result("100 tables in a fresh process, with nothing compiled", seconds, "s", at_most=4)


def main():
    generator = TableGenerator()
    report_correct_tables(generator)
    report_buggy_tables(generator)
    report_wrong_friction(generator)
    report_undeclared_settings(generator)
    report_declared_settings(generator)
    report_reference_reproduction()
    report_batch_time()
