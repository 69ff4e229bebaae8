"""Records what a release saved and printed, for later code to be held to.

Run it with that release on the path: `python freeze.py release-0.1.0.tar.xz`. It uses only names that the
manual gives, apart from the timeline's stride, which it shortens so that a short run has several checkpoints.
"""

import contextlib
import io
import json
import os
import sys
import tarfile
import tempfile
from pathlib import Path

from hillcar_tui import BadInput, replay, save, start
from hillcar_tui.cli.main import main
from hillcar_tui.core.methods import METHODS

SMALL = {"episodes": 7, "steps": 9, "seed": 3, "planning": 3}
WORLDS = {
    "hill": ("hill", {"bins": "6x5", "gamma": 0.7}),
    "hill-snapped": ("hill", {"bins": "7x6", "gamma": 0.7, "dynamics": "grid", "epsilon": 0.3, "tilings": 6}),
    "classic-car": ("classic-car", {"bins": "5x4", "gamma": 0.7}),
    "book": ("book", {}),
    "water-park": ("water-park", {}),
    "random-walk": ("random-walk", {"initial": 0.5}),
    "pacman": ("pacman", {}),
    "pacman-maze": ("pacman-maze", {}),
    "lake": ("gym:FrozenLake-v1", {"gamma": 0.8}),
    "own": ("own.toml", {"alpha_decay": 0.9, "explore_decay": 0.8}),
}
OWN = 'step_reward = -1\nnoise = 0.3\ngrid = """\n. x . 1\n. # . –1\nS . ½ .\n"""\n[traps.X]\nreward = -100\n'
RECORDINGS = {"recorded": ("four-episodes", None), "recorded-park": ("water-park", "water-park")}
COMMANDS = [
    "drive f10 b1 f13 --bins 9x9",
    "drive north2 east3 --world book",
    "worksheet water-park",
    "worksheet pacman",
    "sweep --world cliff --seeds 3 --episodes 9 --steps 30 --vary method=q-learning,sarsa,value-iteration",
    "solve --world cliff",
    "solve --world jumps --method policy-iteration",
    "solve --world book --sweeps 3",
]


def seen(run):
    """What a script can read of a run."""
    tables, step = run.tables, run.last_step
    arrays = {name: getattr(tables, name) for name in ("values", "q", "policy", "weights")}
    arrays |= {"states": run.path.states, "actions": run.path.actions, "greedy": run.greedy().actions}
    found = {name: array.tolist() for name, array in arrays.items() if array is not None}
    found |= {"episodes": run.episodes, "finished": run.finished, "alpha": run.settings.alpha}
    if step:
        found["step"] = {name: value for name, value in vars(step).items() if name not in ("lines", "update")}
        found["update"] = step.update._asdict()
    return found


def live(run):
    """A past with a bit of everything, which ends in mid-episode or mid-sweep."""
    run.timeline.stride = 11
    if run.setup.plans:
        run.episode()
        run.episode()
    elif run.setup.tape is None:
        for _ in range(2):
            run.act(run.legal_actions[-1])
        run.new_episode()
        run.episode()
        run.change(alpha=0.05, **{} if run.settings.policy == "optimal" else {"gamma": 0.6})
        run.episode()
        run.step()
        run.act(run.legal_actions[0])
        run.episode()
    for _ in range(3):
        run.step()


def freeze(name, run):
    live(run)
    end, moments = run.tick, {}
    save(run, f"{name}.npz")
    for tick in sorted({0, 1, end // 3, end - 1, end}):
        run.seek(tick)
        moments[tick] = seen(run)
    run.train()
    save(run, f"{name}.finished.npz")
    return {"moments": moments, "finished": seen(run)}


def printed(line):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()):
        assert main([*line.split(), "--json"]) == 0, line
    return json.loads(out.getvalue())


def record():
    Path("own.toml").write_text(OWN, "utf-8")
    runs, outputs = {}, {line: printed(line) for line in COMMANDS}
    for method in METHODS:
        for kind, (world, settings) in WORLDS.items():
            with contextlib.suppress(BadInput):
                run = start(world, method=method, **SMALL, **settings)
                runs[f"{kind}.{method}"] = freeze(f"{kind}.{method}", run)
                flags = " ".join(f"--{k.replace('_', '-')} {v}" for k, v in (SMALL | settings).items())
                line = f"{'solve' if run.setup.plans else 'train'} --world {world} --method {method} {flags}"
                outputs[line] = printed(line)
        for kind, (file, world) in RECORDINGS.items():
            with contextlib.suppress(BadInput):
                runs[f"{kind}.{method}"] = freeze(f"{kind}.{method}", replay(file, world, method=method))
                line = f"replay {file} --method {method} --world {world}".removesuffix(" --world None")
                outputs[line] = printed(line)
    taught = start("cliff", **SMALL)
    taught.train()
    runs["cliff.greedy"] = freeze("cliff.greedy", taught.variant(method="td", policy="greedy"))
    runs["jumps.optimal"] = freeze("jumps.optimal", start("jumps", method="td", policy="optimal", **SMALL))
    runs["taxi"] = freeze("taxi", start("gym:Taxi-v4", **SMALL))
    for method in ("policy-evaluation", "policy-iteration"):
        swept = start("jumps", method=method, evaluation="iterative", tolerance=0.01)
        runs[f"swept.{method}"] = freeze(f"swept.{method}", swept)
    Path("expected.json").write_text(json.dumps({"runs": runs, "outputs": outputs}))


if __name__ == "__main__":
    with tarfile.open(sys.argv[1], "w:xz") as archive, tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        record()
        for path in sorted(Path().iterdir()):
            entry = tarfile.TarInfo(path.name)
            entry.size = path.stat().st_size
            archive.addfile(entry, io.BytesIO(path.read_bytes()))
