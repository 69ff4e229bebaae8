"""Usage: python -m benchmarks [GROUP ...]. With no argument, run every group except `ssh`."""

import os
import platform
import sys
import tempfile
from importlib import import_module
from timeit import timeit

# `peers` runs last, because forking is unsafe after JAX has started its threads.
GROUPS = (
    "learning_results",
    "figures",
    "commands",
    "user_code",
    "user_world",
    "checking",
    "latency",
    "slow_link",
    "shared_host",
    "large_inputs",
    "interfaces",
    "ssh",
    "peers",
)
CALIBRATION_STATEMENT = "sum(n * n for n in range(2_000_000))"
CALIBRATION_REPEATS = 5

if unknown_groups := set(sys.argv[1:]) - set(GROUPS):
    sys.exit(f"unknown group {unknown_groups.pop()}; choose from {', '.join(GROUPS)}")
selected_groups = sys.argv[1:] or set(GROUPS) - {"ssh"}
print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores")
with tempfile.TemporaryDirectory() as state_directory:
    os.environ.update(XDG_STATE_HOME=state_directory, XDG_CONFIG_HOME=state_directory)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for group in sorted(selected_groups, key=GROUPS.index):
        calibration_seconds = timeit(CALIBRATION_STATEMENT, number=CALIBRATION_REPEATS) / CALIBRATION_REPEATS
        print(f"\n## {group} (the calibration loop takes {calibration_seconds * 1e3:.0f} ms)", flush=True)
        import_module(f"benchmarks.{group}").main()
