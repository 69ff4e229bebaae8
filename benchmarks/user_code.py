"""The overhead of watching a script, and of training with a user's rule or reward."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.harness import measure_command, print_result, time_call, time_interleaved
from tests import homework
from tests.support import create_trained_run
from tests.terminal import PseudoTerminal

RULE_SOURCE = """\
def update(q, a, r, q_next, alpha, gamma):
    return (1 - alpha) * q[a] + alpha * (r + gamma * max(q_next))
"""


def report_watch_overhead(directory):
    script_path = directory / "homework.py"
    run_script = partial(subprocess.run, [sys.executable, script_path], check=True)
    for table_type, episodes in (("array", 10_000), ("lists", 10_000), ("dict", 10_000), ("lists", 100_000)):
        homework.write_script(script_path, table=table_type, episodes=episodes)
        untraced_seconds = min(time_call(run_script) for _ in range(2))
        traced_seconds = min(measure_command("watch", script_path, "--json").seconds for _ in range(2))
        label = f"watch {episodes:,} episodes on {table_type} (alone, {untraced_seconds:.2f} s)"
        print_result(label, traced_seconds, "s", at_most=round(1.5 * untraced_seconds + 1, 2))


def report_first_update_latency(directory):
    """Time from the script's first line to its first update on the screen."""
    script_path = directory / "homework.py"
    timestamp_path = directory / "timestamp"
    first_line = f"import time; open({str(timestamp_path)!r}, 'w').write(str(time.time()))"
    homework.write_script(script_path, episodes=10_000, imports=first_line)
    latencies = []
    for _ in range(3):
        with PseudoTerminal("watch", str(script_path)) as terminal:
            terminal.wait_until("agrees")
            latencies.append(time.time() - float(timestamp_path.read_text()))
    print_result("the first update on the screen", median(latencies), "s", at_most=1)


def report_rule_overhead(directory):
    rule_path = directory / "rule.py"
    rule_path.write_text(RULE_SOURCE)
    train = partial(create_trained_run, episodes=100_000)
    times = time_interleaved(
        {
            "built-in": train,
            "rule": partial(train, method=str(rule_path)),
            "reward": partial(train, reward="x - 0.1*abs(xdot)"),
        },
        rounds=5,
    )
    print_result("a user's rule, against q-learning", times["rule"] / times["built-in"], "times", at_most=1.5)
    print_result("--reward 'x - 0.1*abs(xdot)', against x", times["reward"] / times["built-in"], "times")

    warm_usage = measure_command("train", "--method", rule_path)
    cold_usage = measure_command("train", "--method", rule_path, env={"NUMBA_CACHE_DIR": str(directory)})
    print_result("hillcar train --method rule.py", warm_usage.seconds, "s")
    print_result("  with nothing compiled yet", cold_usage.seconds, "s")


def main():
    with tempfile.TemporaryDirectory() as directory:
        report_watch_overhead(Path(directory))
        report_first_update_latency(Path(directory))
        report_rule_overhead(Path(directory))
