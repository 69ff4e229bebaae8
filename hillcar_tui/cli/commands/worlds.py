"""The command `hillcar worlds`, which lists the built-in worlds."""

import json
from dataclasses import replace

from hillcar_tui.cli.tables import print_columns
from hillcar_tui.cli.terminal_detection import detect_terminal_style
from hillcar_tui.cli.usage import Options
from hillcar_tui.loaders.world_catalog import WORLD_GROUPS


def main(options: Options) -> int:
    if options.get("json"):
        print(json.dumps(WORLD_GROUPS))
        return 0
    terminal_style = replace(detect_terminal_style(options), colour_depth="none")
    for group_title, descriptions in WORLD_GROUPS.items():
        print(group_title)
        print_columns(list(descriptions.items()), terminal_style, indent=2)
    return 0
