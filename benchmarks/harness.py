"""Timers, process measurements and the report's format."""

import os
import re
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from tests.terminal import HILLCAR_COMMAND, PseudoTerminal

IDLE_CPU_FRACTION = 0.1
# A child's peak RSS starts at its parent's size, so this small process spawns and measures the command.
MEASURING_SCRIPT = """
import os, sys, time
start_time = time.perf_counter()
file_actions = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=file_actions)
_, status, usage = os.wait4(pid, 0)
print(time.perf_counter() - start_time, usage.ru_maxrss)
sys.exit(status != 0)
"""


class ResourceUsage(NamedTuple):
    seconds: float
    peak_megabytes: float


def time_call(function):
    """Return the seconds that `function()` takes."""
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def time_interleaved(functions, rounds):
    """Return each function's minimum time, by name. Calls alternate, so that load affects all equally."""
    for function in functions.values():
        function()
    samples = {name: [] for name in functions}
    for _ in range(rounds):
        for name, function in functions.items():
            samples[name].append(time_call(function))
    return {name: min(times) for name, times in samples.items()}


def measure_command(*arguments, env=None):
    """Run hillcar once with `arguments`, and return its resource usage."""
    process = subprocess.run(
        [HILLCAR_COMMAND[0], "-S", "-c", MEASURING_SCRIPT, *HILLCAR_COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
    )
    assert process.returncode == 0, process.stderr
    seconds, peak_kilobytes = process.stdout.split()
    return ResourceUsage(float(seconds), int(peak_kilobytes) / 1024)


def open_idle_app(*arguments, **options):
    """Start the app, and return its terminal once it has drawn a frame and finished compiling."""
    terminal = PseudoTerminal(*arguments, **options)
    terminal.wait_until("help")
    while measure_cpu_fraction(terminal, 0.25) > IDLE_CPU_FRACTION:
        pass
    return terminal


def read_process_file(terminal, name):
    return Path(f"/proc/{terminal.process.pid}/{name}").read_text()


def read_cpu_seconds(terminal):
    fields_after_name = read_process_file(terminal, "stat").rpartition(")")[2].split()
    user_ticks, system_ticks = map(int, fields_after_name[11:13])
    return (user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK")


def read_peak_megabytes(terminal):
    return int(re.search(r"VmHWM:\s+(\d+)", read_process_file(terminal, "status"))[1]) / 1024


def measure_cpu_fraction(terminal, seconds):
    initial_cpu_seconds = read_cpu_seconds(terminal)
    terminal.transfer_data_for(seconds)
    return (read_cpu_seconds(terminal) - initial_cpu_seconds) / seconds


def print_result(label, value, unit, at_most=None, at_least=None):
    """Print one line of the report, with MISSED if `value` is outside its target."""
    target = ""
    is_missed = False
    if at_most is not None:
        target = f"≤ {at_most}"
        is_missed = value > at_most
    elif at_least is not None:
        target = f"≥ {at_least}"
        is_missed = value < at_least
    decimals = 3 if abs(value) < 10 else 1
    status = "MISSED" if is_missed else ""
    print(f"{label:<66}{value:>10.{decimals}f} {unit:<10}{target:<8}{status}", flush=True)
