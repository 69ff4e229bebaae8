"""Record what release 0.2.0 (commit 914857c) saved and printed, as expected values for later code.

Run `python freeze_0_2_0.py release-0.2.0.tar.xz` with that release on the path. The functions that write the
archive call that release's internals; `get_observable_state` uses documented names only.
"""

import contextlib
import io
import json
import os
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

from hillcar_tui import BadInput, check, replay, save, start

SMALL_SETTINGS = {"episodes": 7, "steps": 9, "seed": 3, "planning": 3, "n": 3}
WORLDS_FOR_EVERY_METHOD = {
    "hill": ("hill", {"bins": "6x5", "gamma": 0.7}),
    "hill-reward": ("hill", {"bins": "5x4", "gamma": 0.7, "dynamics": "grid", "reward": "x-0.1*abs(xdot)"}),
    "classic-car": ("classic-car", {"bins": "5x4", "gamma": 0.7}),
    "book": ("book", {"noise": 0.1}),
    "water-park": ("water-park", {}),
    "pacman": ("pacman", {}),
    "pacman-maze": ("pacman-maze", {}),
    "lake": ("gym:FrozenLake-v1", {"gamma": 0.8}),
    "map": ("map.toml", {"alpha_decay": 0.9, "explore_decay": 0.8}),
    "table": ("table.csv", {"gamma": 0.5}),
    "matrices": ("forest.npz", {"gamma": 0.8}),
    "python": ("ruin.py", {"p": 0.45}),
}
OTHER_WORLDS = ("racing", "student", "robot", "random-walk", "long-walk", "windy", "blackjack", "gambler")
METHODS_FOR_OTHER_WORLDS = ("sarsa", "n-step-td", "policy-iteration")
RECORDINGS = {"recorded": ("four-episodes", None), "recorded-park": ("water-park", "water-park")}
TEXT_FILES = {
    "map.toml": 'step_reward = -1\nnoise = 0.3\ngrid = """\n. x . 1\n. # . -1\nS . . .\n"""\n'
    "[traps.x]\nreward = -100\n",
    "table.csv": "state,action,next_state,probability,reward\ncool,slow,cool,1,1\ncool,fast,cool,1/2,2\n"
    "cool,fast,warm,1/2,2\nwarm,slow,cool,0.5,1\nwarm,slow,warm,0.5,1\nwarm,fast,overheated,1,-10\n",
    "ruin.py": "P = 0.4\nTARGET = 6\ngamma = 1\nstart = TARGET // 2\n\n"
    "def actions(capital):\n    return range(1, min(capital, TARGET - capital) + 1)\n\n"
    "def outcomes(capital, stake):\n    yield P, capital + stake, capital + stake == TARGET\n"
    "    yield 1 - P, capital - stake, 0\n",
    "rule.py": "def update(q, a, r, q_next, alpha, gamma):\n"
    "    return (1 - alpha) * q[a] + alpha * (r + gamma * max(q_next))\n",
    "policy.csv": "state,action,probability\ncool,fast,1/2\ncool,slow,1/2\nwarm,slow,1\n",
    "log.csv": "episode,state,action,reward,next_state,q_new\n1,cool,fast,2,warm,1\n"
    "1,warm,slow,1,cool,0.75\n1,cool,slow,1,cool,0.75\n1,cool,fast,2,cool,1.75\n",
}
COMMANDS = [
    "drive f10 b1 f13 --bins 9x9",
    "drive north2 east3 --world book",
    "train --bins 8x8 --episodes 200",
    "train --world cliff --method rule.py --episodes 5 --steps 30",
    "train --world cliff --episodes 9 --steps 30 --measure steps",
    "sweep --world cliff --seeds 3 --episodes 9 --steps 30 --vary method=q-learning,sarsa,value-iteration",
    "sweep --world random-walk --seeds 3 --episodes 9 --measure error --vary method=td,n-step-td",
    "solve --world cliff",
    "solve --world book --sweeps 3",
    "solve --world table.csv --method policy-evaluation --policy policy.csv",
    "check log.csv --world table.csv --alpha 0.5 --gamma 0.5",
]
STEP_FIELDS = ("state", "action", "reward", "next_state", "probabilities", "coin", "chooser")
TABLE_FIELDS = ("values", "q", "policy", "probabilities", "visits", "weights")


def get_observable_state(run):
    """Return everything that the documented API shows of `run`, as JSON data."""
    arrays = {name: getattr(run.tables, name) for name in TABLE_FIELDS}
    arrays["states"] = run.path.states
    arrays["actions"] = run.path.actions
    arrays["greedy"] = run.greedy().actions
    state = {name: array.tolist() for name, array in arrays.items() if array is not None}
    state["episodes"] = run.episodes
    state["finished"] = run.finished
    state["alpha"] = run.settings.alpha
    state["gamma"] = run.settings.gamma
    if step := run.last_step:
        state["step"] = {name: getattr(step, name) for name in STEP_FIELDS}
        state["new"] = getattr(step.update, "new", None)
    return state


def create_history(run):
    """Apply every kind of event to `run`, and stop inside an episode or a sweep."""
    run.timeline.interval = 11
    if run.setup.method.needs_model:
        run.episode()
        run.episode()
    elif run.setup.recording is None:
        for _ in range(2):
            run.act(run.legal_actions[-1])
        run.new_episode()
        run.episode()
        run.change(alpha=0.05)
        run.episode()
        run.step()
        run.act(run.legal_actions[0])
        run.episode()
    for _ in range(3):
        run.step()


def freeze_run(name, run):
    """Save `run` in mid-training, and return its expected state at several ticks and when finished."""
    create_history(run)
    last_tick = run.tick
    save(run, f"{name}.npz")
    states = {}
    for tick in sorted({0, 1, last_tick // 3, last_tick - 1, last_tick}):
        run.seek(tick)
        states[tick] = get_observable_state(run)
    run.train()
    return {"moments": states, "finished": get_observable_state(run)}


def run_json_command(command):
    from hillcar_tui.cli.main import main

    with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.redirect_stderr(io.StringIO()):
        exit_code = main([*command.split(), "--json"])
    assert exit_code in (0, 1), command
    return {"exit_code": exit_code, "output": json.loads(output.getvalue())}


def write_input_files():
    for name, text in TEXT_FILES.items():
        Path(name).write_text(text, "utf-8")
    transitions = [[[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3]
    np.savez("forest.npz", P=transitions, R=[[0, 0], [0, 1], [4, 2]])


def iterate_pairings():
    """Yield (name, world, method, settings) for each run to freeze."""
    from hillcar_tui.core.methods import METHODS

    for kind, (world, settings) in WORLDS_FOR_EVERY_METHOD.items():
        for method in METHODS:
            yield f"{kind}.{method}", world, method, SMALL_SETTINGS | settings
    for world in OTHER_WORLDS:
        for method in METHODS_FOR_OTHER_WORLDS:
            yield f"{world}.{method}", world, method, SMALL_SETTINGS


def freeze_runs_and_commands():
    from hillcar_tui import Simulation
    from hillcar_tui.core.methods import METHODS

    runs = {}
    commands = list(COMMANDS)
    for name, world, method, settings in iterate_pairings():
        try:
            run = start(world, method=method, **settings)
        except BadInput:
            continue
        runs[name] = freeze_run(name, run)
        options = " ".join(f"--{key.replace('_', '-')} {value}" for key, value in settings.items())
        options = options.replace("--p ", "--set p=")
        command = "solve" if run.setup.method.needs_model else "train"
        commands.append(f"{command} --world {world} --method {method} {options}")
    for kind, (file, world) in RECORDINGS.items():
        for method in METHODS:
            with contextlib.suppress(BadInput):
                runs[f"{kind}.{method}"] = freeze_run(f"{kind}.{method}", replay(file, world, method=method))
                world_option = f" --world {world}" if world else ""
                commands.append(f"replay {file} --method {method}{world_option}")

    trained_run = start("cliff", **SMALL_SETTINGS)
    trained_run.train()
    log_finding = check("log.csv", "table.csv", alpha=0.5, gamma=0.5)
    special_runs = {
        "greedy-policy": trained_run.variant(method="td", policy="greedy"),
        "given-policy": start("table.csv", method="td", policy="policy.csv", **SMALL_SETTINGS),
        "sample-average": start("book", alpha="1/n", **SMALL_SETTINGS),
        "iterative": start("jumps", method="policy-iteration", evaluation="iterative", tolerance=0.01),
        "taxi": start("gym:Taxi-v4", **SMALL_SETTINGS),
        "user-rule": start("cliff", method="rule.py", **SMALL_SETTINGS),
        "update-log": Simulation(log_finding.setup),
    }
    for name, run in special_runs.items():
        runs[name] = freeze_run(name, run)
    return runs, commands


def freeze_lesson_progress():
    """Answer two of every three questions rightly, and return each lesson's expected score."""
    from hillcar_tui.files import progress
    from hillcar_tui.files.lesson_file import LESSONS, read_lesson

    scores = []
    for name in LESSONS:
        for version in (0, 3):
            lesson = read_lesson(name, version)
            keys = [progress.key_of(blank) for blank in lesson.blanks] or [progress.FINISHED]
            for index, key in enumerate(keys):
                progress.remember(lesson, key, "shown" if index % 3 == 2 else "right")
            scores.append([name, version, *progress.standing(lesson)])
    Path("progress.json").write_bytes(progress._path().read_bytes())
    return scores


def write_expected_values():
    from hillcar_tui.files.lesson_file import LESSONS

    import hillcar_tui

    write_input_files()
    runs, commands = freeze_runs_and_commands()
    commands += [f"worksheet {name} --seed {version}" for name in LESSONS for version in (0, 3)]
    expected = {
        "runs": runs,
        "commands": {command: run_json_command(command) for command in commands},
        "lesson_scores": freeze_lesson_progress(),
    }
    Path("expected.json").write_text(json.dumps(expected))
    for theme in (Path(hillcar_tui.__file__).parents[1] / "themes").glob("*.toml"):
        Path(f"theme.{theme.name}").write_bytes(theme.read_bytes())


if __name__ == "__main__":
    with tarfile.open(sys.argv[1], "w:xz") as archive, tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        os.environ["XDG_STATE_HOME"] = str(Path(directory, "state"))
        write_expected_values()
        for path in sorted(path for path in Path().iterdir() if path.is_file()):
            entry = tarfile.TarInfo(path.name)
            entry.size = path.stat().st_size
            archive.addfile(entry, io.BytesIO(path.read_bytes()))
