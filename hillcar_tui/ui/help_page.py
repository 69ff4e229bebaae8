"""Formats the help page, which lists the keys and explains the symbols."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.text import Text

from hillcar_tui.ui.app_context import AppContext
from hillcar_tui.ui.dialogs import format_entry


class HelpSection(NamedTuple):
    title: str
    entries: list[tuple[str, str]]
    """The label and the description of each key or symbol."""


SYMBOL_SECTION = HelpSection(
    title="Symbols",
    entries=[
        ("s, a, r, s′", "The state, the action, the reward and the next state"),
        ("Q(s,a)", "The estimated discounted return of taking action a in state s"),
        ("V, π", "The value of a state; the policy, which picks the action in each state"),
        ("Q*, V*", "The optimal values"),
        ("α", "The learning rate: how far an update moves Q toward its sample"),
        ("γ", "The discount: what a reward is worth for each step of delay"),
        ("τ, ε", "The exploration: the softmax temperature; the probability of a random action"),
        ("x, ẋ, u", "The car's position, its velocity, and the push: back or forward"),
        ("J, T", "The return, which is the sum of an episode's rewards; its step limit"),
        ("◆", "The entry that was just updated. On the timeline: the last change of the greedy run."),
        ("●", "An entry that the update read, such as max Q(s′,·)"),
        ("S, ◉", "The start, and the car, at the two ends of the episode's dotted trail"),
        ("■", "The end of the other first move's trail, after b"),
        ("·", "An entry that has never been updated"),
        ("◇", "Another entry that the same step updated"),
        ("⚑", "The goal. On the timeline: the first episode that reached it."),
    ],
)


def format_help(context: AppContext, sections: Sequence[HelpSection]) -> Text:
    terminal_style = context.presenter.terminal_style
    label_width = max(
        len(terminal_style.convert_text(label)) for section in sections for label, _ in section.entries
    )
    paragraphs = []
    for section in sections:
        lines = [Text(section.title, f"bold {terminal_style.resolve_colour('primary')}")]
        for label, description in section.entries:
            aligned_label = terminal_style.convert_text(label).rjust(label_width)
            entry = format_entry(context, aligned_label, description, label_width)
            entry.stylize(terminal_style.resolve_colour("accent"), 0, label_width)
            lines.append(entry)
        paragraphs.append(Text("\n").join(lines))
    return Text("\n\n").join(paragraphs)
