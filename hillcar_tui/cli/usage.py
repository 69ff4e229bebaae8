"""The commands and their options, as --help lists them. It must not import NumPy, so that --help is fast."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from hillcar_tui.core.methods import DEFAULT_PLANNER, METHODS
from hillcar_tui.core.metrics import METRICS
from hillcar_tui.core.settings import SETTINGS, ChoiceParser, Settings
from hillcar_tui.loaders.world_catalog import BUILTIN_WORLD_NAMES

Options = Mapping[str, Any]
"""The parsed options that the user specified, by name."""
OptionSpec = dict[str, Any]
"""The keyword arguments of argparse's add_argument."""

BUILTIN_CHOICES = {"world": BUILTIN_WORLD_NAMES, "method": list(METHODS)}
GREEK_LETTER_NAMES = str.maketrans({"α": "alpha", "ε": "epsilon", "τ": "temperature"})


def define_option(metavar: str, help_text: str, **keywords: Any) -> OptionSpec:
    return {"metavar": metavar, "help": help_text, **keywords}


def define_flag(help_text: str) -> OptionSpec:
    return {"action": "store_true", "help": help_text}


def _define_setting_option(name: str) -> OptionSpec:
    spec = SETTINGS[name]
    default = Settings()[name]
    help_text = f"{spec.help} [{'auto' if default is None else default}]"
    metavar = "X"
    if name in BUILTIN_CHOICES:
        help_text += f"; built in: {', '.join(BUILTIN_CHOICES[name])}"
        metavar = "NAME"
    if isinstance(spec.parse, ChoiceParser):
        metavar = "|".join(spec.parse.choices)
    return define_option(metavar, help_text.translate(GREEK_LETTER_NAMES))


WORLD_PARAMETER_OPTIONS = {
    "noise": define_option("X", "the probability that a move on a map slips sideways"),
    "step_reward": define_option("X", "the reward for each move on a map"),
    "start": define_option("STATE", "the state to start in, for a world from a table, matrices or Python"),
    "axes": define_option("ass|sas|ssa", "the order of P's axes, where a is the action and s a state"),
}
RUN_OPTIONS = {
    **{name: _define_setting_option(name) for name in SETTINGS},
    **WORLD_PARAMETER_OPTIONS,
    "set": define_option("NAME=X", "set a Python world's parameter or a Gymnasium keyword", action="append"),
}
"""Every command that creates a run accepts all of these, and reports those that the run does not use."""

FILE_OPTIONS = {
    "save": define_option("FILE", "save the run and its history in a .npz file"),
    "load": define_option("FILE", "go on from a saved run"),
    "resume": define_flag("go on from the run that the app saved last"),
    "plot": define_option("FILE", "draw a figure in a .png, .pdf or .svg file"),
    "csv": define_option("FILE", "write the episode's steps to a .csv file"),
    "table": define_option("FILE", "write the Q-table to a .csv, .npy or .mat file"),
}
OUTPUT_OPTIONS = {
    "json": define_flag("print one JSON object and nothing else"),
    "theme": define_option("NAME", "the colour theme: dark, light, high-contrast, colour-blind or your own"),
    "ascii": define_flag("draw with plain ASCII characters only"),
    "colors": {"choices": ("16", "256", "true", "none"), "help": "say how many colours the terminal has"},
}
KBIT_OPTION = {"kbit": define_option("N", "on a slow link, send at most N kilobits a second", type=float)}
APP_OPTIONS = {"app": define_flag("show the result in the app"), **KBIT_OPTION}
MEASURE_OPTION = {
    "measure": define_option("|".join(METRICS), "what the learning curves show for each episode")
}
LESSON_VERSION_OPTION = {
    "seed": define_option("N", "use version N of the lesson, which has different numbers [0]")
}
LESSON_HELP = "a built-in lesson, such as water-park or pacman, or a TOML file"

PROBLEM_GROUP = ("world", "gamma", "steps", "seed", *WORLD_PARAMETER_OPTIONS, "set")
METHOD_GROUP = ("method", "preset", "policy")
LEARNING_GROUP = (
    "episodes", "alpha", "explore", "temperature", "epsilon", "alpha_decay", "explore_decay", "initial",
)  # fmt: skip
PLANNING_GROUP = ("evaluation", "sweeps", "tolerance")
CAR_GROUP = ("bins", "dynamics", "reward", "dt", "force", "gravity", "mass", "friction")
_GROUPED_NAMES = {*PROBLEM_GROUP, *METHOD_GROUP, *LEARNING_GROUP, *PLANNING_GROUP, *CAR_GROUP}
LEARNER_SPECIFIC_GROUP = tuple(name for name in RUN_OPTIONS if name not in _GROUPED_NAMES)
"""A new setting is listed here unless another group names it."""
OPTION_GROUPS = {
    "the problem": PROBLEM_GROUP,
    "the method": METHOD_GROUP,
    "learning": LEARNING_GROUP,
    "for some learners only": LEARNER_SPECIFIC_GROUP,
    "planning": PLANNING_GROUP,
    "the car": CAR_GROUP,
}


def _exclude_run_options(*excluded_names: str) -> frozenset[str]:
    return frozenset(RUN_OPTIONS).difference(excluded_names)


class CommandSpec(NamedTuple):
    summary: str
    operand: tuple[str, OptionSpec] | None = None
    options: dict[str, OptionSpec] = {}
    """The options that only this command has."""
    file_options: dict[str, OptionSpec] = {}
    visible_run_options: frozenset[str] = frozenset()
    """The RUN_OPTIONS that its help lists. If there are none, it accepts none."""


PLANNER_NAMES = [name for name, (import_path, _) in METHODS.items() if import_path.startswith("planning")]
CHECKED_RUN_OPTIONS = _exclude_run_options(
    *PLANNING_GROUP, *LEARNER_SPECIFIC_GROUP, "seed", "preset", "policy"
)
MAIN_HELP_OPTIONS = {
    "world": define_option("NAME", "one of hillcar worlds, a file or gym:ID [hill]"),
    "method": define_option("NAME", "how to learn or plan, or your own rule.py"),
    **{name: RUN_OPTIONS[name] for name in ("alpha", "gamma", "episodes", "seed")},
    **{name: FILE_OPTIONS[name] for name in ("resume", "load", "save")},
    **{name: OUTPUT_OPTIONS[name] for name in ("theme", "ascii")},
    **KBIT_OPTION,
}
"""The options that `hillcar --help` lists, so that it fits two screens. The app accepts the others too."""
APP_COMMAND = ""
COMMANDS = {
    APP_COMMAND: CommandSpec(
        summary="Learn reinforcement learning by hand. With no command, this opens the app.",
        options=KBIT_OPTION,
        file_options=FILE_OPTIONS,
        visible_run_options=frozenset(RUN_OPTIONS),
    ),
    "practice": CommandSpec(
        summary="open a lesson in the app, or list the lessons",
        operand=("lesson", define_option("LESSON", LESSON_HELP, nargs="?")),
        options=LESSON_VERSION_OPTION | KBIT_OPTION,
    ),
    "watch": CommandSpec(
        summary="run your own Q-learning script, and find its first wrong update",
        operand=("file", define_option("SCRIPT", "a Python script, which runs unchanged")),
        options={
            "variable": define_option(
                "NAME", "your Q-table's variable, or one for each action: V_back,V_fwd"
            ),
            "python": define_option("PATH", "the Python to run the script with [the one that runs hillcar]"),
            "timeout": define_option(
                "N", "interrupt the script after N seconds, if the app is not open", type=float
            ),
            **KBIT_OPTION,
        },
        visible_run_options=CHECKED_RUN_OPTIONS - {"world", "set", *WORLD_PARAMETER_OPTIONS},
    ),
    "check": CommandSpec(
        summary="check whether your own trajectory, Q-table or update log is right",
        operand=(
            "paths",
            define_option("PATH", "a file that your program saved, or a directory of such files", nargs="+"),
        ),
        options=APP_OPTIONS,
        file_options={"csv": define_option("FILE", "write each file's verdict to a .csv file")},
        visible_run_options=CHECKED_RUN_OPTIONS,
    ),
    "drive": CommandSpec(
        summary="make the moves that you list, such as b4 f16, and learn from them",
        operand=(
            "script",
            define_option("MOVE", "an action and a count: f10 means forward ten times", nargs="+"),
        ),
        file_options=FILE_OPTIONS,
        visible_run_options=_exclude_run_options(*PLANNING_GROUP, "episodes", "alpha_decay", "explore_decay"),
    ),
    "train": CommandSpec(
        summary="train without the app, then show what was learned",
        options=MEASURE_OPTION,
        file_options=FILE_OPTIONS,
        visible_run_options=_exclude_run_options(*PLANNING_GROUP),
    ),
    "solve": CommandSpec(
        summary="work out values and a policy from the world's known probabilities and rewards",
        options={
            "method": define_option("NAME", f"the planner [{DEFAULT_PLANNER}]: {', '.join(PLANNER_NAMES)}"),
            **MEASURE_OPTION,
        },
        file_options=FILE_OPTIONS,
        visible_run_options=_exclude_run_options(*LEARNING_GROUP, *LEARNER_SPECIFIC_GROUP, "preset"),
    ),
    "replay": CommandSpec(
        summary="learn from recorded transitions, and show how each update is worked out",
        operand=(
            "file",
            define_option("FILE", "a file of transitions, or the example water-park or four-episodes"),
        ),
        options=APP_OPTIONS,
        file_options=FILE_OPTIONS,
        visible_run_options=_exclude_run_options(
            *PLANNING_GROUP, "episodes", "steps", "explore", "temperature", "epsilon", "explore_decay"
        ),
    ),
    "sweep": CommandSpec(
        summary="compare settings, by training many seeds for each combination",
        options={
            "vary": define_option(
                "NAME=A,B",
                "try these values, as in alpha=0.1,0.3; repeat to vary more settings",
                action="append",
            ),
            "seeds": define_option("N", "train each combination with the seeds 0 to N-1 [100]", type=int),
            "workers": define_option("N", "how many threads to use [one for each core]", type=int),
            **MEASURE_OPTION,
        },
        file_options={
            "plot": FILE_OPTIONS["plot"],
            "csv": define_option("FILE", "write each run's results to a .csv file"),
        },
        visible_run_options=_exclude_run_options(*PLANNING_GROUP, "seed"),
    ),
    "worksheet": CommandSpec(
        summary="print a lesson with or without its worked answers, or mark your answers",
        operand=("lesson", define_option("LESSON", LESSON_HELP)),
        options={
            **LESSON_VERSION_OPTION,
            "blank": define_flag("print the questions only"),
            "markdown": define_flag("print the lesson as Markdown"),
            "answers": define_option("FILE", "mark the answers in a table with the columns id and answer"),
        },
    ),
    "worlds": CommandSpec(summary="list the built-in worlds, and what each teaches"),
    "prepare": CommandSpec(
        summary="compile the built-in worlds and methods now, for every user of this install",
        options={
            "world": define_option("A,B", "compile only these worlds"),
            "method": define_option("A,B", "compile only these methods"),
        },
    ),
}
