"""Generates the manual's tables of settings and keys from their declarations."""

import re
from pathlib import Path

from hillcar_tui.cli.parser import format_flag
from hillcar_tui.core.settings import SETTINGS, Settings
from hillcar_tui.ui.main_screen import list_key_groups

DOCS_DIRECTORY = Path(__file__).parent


def format_settings_table():
    """Return the Markdown lines of the table of settings."""
    default_settings = Settings()
    lines = ["| Option | Default | Meaning | Allowed values | Live |", "|---|---|---|---|---|"]
    for name, setting in SETTINGS.items():
        default = default_settings[name]
        default_text = "auto" if default is None else str(default)
        meaning = f"{setting.symbol}: {setting.help}" if setting.symbol else setting.help
        live_text = "yes" if setting.is_live else ""
        lines.append(
            f"| `{format_flag(name)}` | {default_text} | {meaning} | {setting.parse} | {live_text} |"
        )
    return lines


def format_key_tables():
    """Return the Markdown lines of one table for each group of keys."""
    lines = []
    for group in list_key_groups():
        lines += [f"## {group.title}", "", "| Key | What it does |", "|---|---|"]
        lines += [f"| `{key_label}` | {description} |" for key_label, description in group.entries]
        lines.append("")
    return lines


def replace_section(page_text, section_name, lines):
    """Return `page_text` with `lines` between its `<!-- section_name -->` and `<!-- end -->` markers."""
    start_marker = f"<!-- {section_name} -->\n"
    prefix, _, suffix = re.split(f"({start_marker}.*)(?=<!-- end -->)", page_text, flags=re.DOTALL)
    return prefix + start_marker + "\n".join(lines) + "\n" + suffix


def generate_pages():
    """Yield the path and the expected text of each page that has a generated section."""
    sections = [
        ("commands.md", "settings", format_settings_table()),
        ("keys.md", "keys", format_key_tables()),
    ]
    for file_name, section_name, lines in sections:
        path = DOCS_DIRECTORY / file_name
        yield path, replace_section(path.read_text("utf-8"), section_name, lines)
