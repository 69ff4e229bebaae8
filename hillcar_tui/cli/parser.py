"""Builds the argparse parser from usage.py, and parses a command line."""

import argparse
import re
from collections.abc import Mapping
from typing import Any, NoReturn

from hillcar_tui.cli.usage import (
    APP_COMMAND,
    COMMANDS,
    MAIN_HELP_OPTIONS,
    OPTION_GROUPS,
    OUTPUT_OPTIONS,
    RUN_OPTIONS,
    CommandSpec,
    OptionSpec,
)
from hillcar_tui.common.errors import BadInput, make_unknown_name_error
from hillcar_tui.common.version import __version__

PARSER_KEYWORDS: dict[str, Any] = {"argument_default": argparse.SUPPRESS, "allow_abbrev": False}
DEFAULTS_EPILOG = (
    "The values in brackets are the defaults on the hill. Another world or method may have its own."
)
MAIN_EPILOG = "The app also takes the settings in hillcar train --help and hillcar solve --help."
OPERAND_USAGE_FORMATS = {None: "{}", "?": "[{}]", "+": "{}..."}
"""How the usage line shows an operand, by its `nargs`."""
VARIADIC_OPERANDS = {"drive": "script", "check": "paths"}
OPTION_BEFORE_NEGATIVE_VALUE = re.compile(r"(--[\w-]+(?=\0-[\d.]|\0-inf)|--reward(?=\0-[^-]))\0")
"""Matches in the arguments joined by NUL, which no argument can contain."""


class CommandLineParser(argparse.ArgumentParser):
    """An argument parser that raises BadInput instead of exiting."""

    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message} (see {self.prog} --help)")


def format_flag(name: str) -> str:
    """Return "--alpha-decay" for "alpha_decay"."""
    return "--" + name.replace("_", "-")


def _get_accepted_options(command: CommandSpec) -> dict[str, OptionSpec]:
    run_options = RUN_OPTIONS if command.visible_run_options else {}
    return run_options | command.options | command.file_options | OUTPUT_OPTIONS


def _add_options(container: argparse._ActionsContainer, options: Mapping[str, OptionSpec]) -> None:
    for name, option in options.items():
        container.add_argument(format_flag(name), **option)


def _select_run_options(command: CommandSpec, names: tuple[str, ...]) -> dict[str, OptionSpec]:
    """Return the run options in `names`. Those that `command` does not list are accepted but hidden."""
    options = {}
    for name in names:
        if name in command.options:
            continue
        options[name] = dict(RUN_OPTIONS[name])
        if name not in command.visible_run_options:
            options[name]["help"] = argparse.SUPPRESS
    return options


def _add_command_arguments(parser: argparse.ArgumentParser, command: CommandSpec) -> None:
    if command.operand:
        operand_name, operand = command.operand
        parser.add_argument(operand_name, **operand)
    _add_options(parser, command.options)
    if command.visible_run_options:
        parser.epilog = DEFAULTS_EPILOG
        for title, names in OPTION_GROUPS.items():
            _add_options(parser.add_argument_group(title), _select_run_options(command, names))
    _add_options(parser.add_argument_group("files"), command.file_options)
    _add_options(parser.add_argument_group("the terminal"), OUTPUT_OPTIONS)


def _add_app_arguments(parser: argparse.ArgumentParser) -> None:
    """Add every option of the app, and hide those that are not in MAIN_HELP_OPTIONS."""
    _add_options(parser.add_argument_group("common options"), MAIN_HELP_OPTIONS)
    for name, option in _get_accepted_options(COMMANDS[APP_COMMAND]).items():
        if name not in MAIN_HELP_OPTIONS:
            _add_options(parser, {name: option | {"help": argparse.SUPPRESS}})


def _format_usage(command: CommandSpec) -> str:
    if command.operand is None:
        return "%(prog)s [options]"
    _, operand = command.operand
    operand_usage = OPERAND_USAGE_FORMATS[operand.get("nargs")].format(operand["metavar"])
    return f"%(prog)s {operand_usage} [options]"


def build_parser() -> CommandLineParser:
    parser = CommandLineParser(
        prog="hillcar",
        usage="%(prog)s [command] [options]",
        description=COMMANDS[APP_COMMAND].summary,
        epilog=MAIN_EPILOG,
        **PARSER_KEYWORDS,
    )
    parser.add_argument("--version", action="version", version=f"hillcar {__version__}")
    subparsers = parser.add_subparsers(
        dest="command", title="commands (each has its own --help)", metavar="COMMAND", prog="hillcar"
    )
    for name, command in COMMANDS.items():
        if name == APP_COMMAND:
            _add_app_arguments(parser)
            continue
        subparser = subparsers.add_parser(
            name,
            help=command.summary,
            description=f"{command.summary[0].upper()}{command.summary[1:]}.",
            usage=_format_usage(command),
            **PARSER_KEYWORDS,
        )
        _add_command_arguments(subparser, command)
    return parser


def parse_arguments(arguments: list[str]) -> dict[str, Any]:
    """Return the options that `arguments` gives, without defaults."""
    _validate_command_name(arguments)
    arguments = _join_negative_values(arguments)
    flags = _list_flags(arguments)
    _reject_unknown_flags(flags)
    if "--help" not in flags and COMMANDS.keys().isdisjoint(arguments):
        _reject_unsupported_flags(flags, APP_COMMAND)

    namespace, unparsed_arguments = build_parser().parse_known_args(arguments)
    options = vars(namespace)
    command_name = options.get("command") or APP_COMMAND
    # The main parser accepts these before any command's name.
    file_flags = map(format_flag, options.keys() & COMMANDS[APP_COMMAND].file_options)
    _reject_unsupported_flags([*unparsed_arguments, *file_flags], command_name)

    if unparsed_arguments:
        has_unparsed_option = any(argument.startswith("-") for argument in unparsed_arguments)
        if has_unparsed_option or command_name not in VARIADIC_OPERANDS:
            raise BadInput(f"unexpected argument {unparsed_arguments[0][:60]!r}")
        options[VARIADIC_OPERANDS[command_name]] += unparsed_arguments
    return options


def _validate_command_name(arguments: list[str]) -> None:
    command_names = [name for name in COMMANDS if name != APP_COMMAND]
    if arguments and not arguments[0].startswith("-") and arguments[0] not in command_names:
        raise make_unknown_name_error("command", arguments[0], command_names)


def _join_negative_values(arguments: list[str]) -> list[str]:
    """Rewrite `--initial -1e3` as `--initial=-1e3`, since argparse would read the value as an option."""
    if not arguments:
        return []
    return OPTION_BEFORE_NEGATIVE_VALUE.sub(r"\1=", "\0".join(arguments)).split("\0")


def _list_flags(arguments: list[str]) -> list[str]:
    """Return the long options before any `--`, without their values."""
    if "--" in arguments:
        arguments = arguments[: arguments.index("--")]
    return [argument.partition("=")[0] for argument in arguments if argument.startswith("--")]


def _reject_unknown_flags(flags: list[str]) -> None:
    """Reject an unknown option, whose value argparse would report as an unknown command."""
    known_flags = dict.fromkeys(
        format_flag(name) for command in COMMANDS.values() for name in _get_accepted_options(command)
    )
    for flag in flags:
        if flag not in (*known_flags, "--help", "--version"):
            raise make_unknown_name_error("option", flag, known_flags)


def _reject_unsupported_flags(arguments: list[str], command_name: str) -> None:
    accepted_flags = {*map(format_flag, _get_accepted_options(COMMANDS[command_name])), "--version", "--"}
    for argument in arguments:
        flag = argument.partition("=")[0]
        if flag.startswith("--") and flag not in accepted_flags:
            raise BadInput(f"{flag} is not an option of hillcar {command_name or 'without a command'}")
