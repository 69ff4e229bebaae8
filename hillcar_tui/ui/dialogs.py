"""Modal dialogs: a menu, a searchable menu, a text prompt and a scrollable text."""

import os
import textwrap
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar, TypeVarTuple

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList, Static
from textual.widgets.option_list import Option

from hillcar_tui.formats.filesystem import expand_path
from hillcar_tui.formats.printable_text import replace_unprintable
from hillcar_tui.session.session import Session
from hillcar_tui.ui.app_context import AppContext

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")

MAX_DIALOG_WIDTH = 104
"""The same value as in app.tcss."""
DECORATION_WIDTH = 7
"""The columns that a dialog's border, padding, scroll bar and column gap use."""
COLUMN_GAP = "  "
MIN_DESCRIPTION_WIDTH = 20
MAX_INPUT_LENGTH = 4096


class MenuItem(NamedTuple):
    name: str
    description: str
    callback: Callable[[], object]
    is_heading: bool = False
    """A heading displays only its description, and cannot be selected."""


class Dialog(ModalScreen[Result | None], Generic[Result]):
    """A bordered dialog with a heading, a body and a key hint. Its result is None if it is cancelled."""

    BINDINGS = [Binding("escape", "close_dialog")]
    AUTO_FOCUS = "OptionList, Input, VerticalScroll"
    KEY_HINT = ""

    def __init__(self, heading: Text) -> None:
        super().__init__()
        self.heading = heading

    def compose(self) -> ComposeResult:
        with Vertical():
            yield Static(self.heading, classes="heading")
            yield from self.compose_body()
            yield Static(self.KEY_HINT, classes="hint")

    def compose_body(self) -> ComposeResult:
        raise NotImplementedError

    def dismiss_if_active(self, result: Result | None) -> None:
        if self.is_active:
            self.dismiss(result)

    def action_close_dialog(self) -> None:
        self.dismiss_if_active(None)


class MenuDialog(Dialog[int]):
    """A list of options. Its result is the index of the selected option."""

    BINDINGS = [Binding("q", "app.quit")]
    KEY_HINT = "arrows and enter pick, esc closes, q quits"

    def __init__(self, heading: Text, options: Sequence[Option], initial_index: int) -> None:
        super().__init__(heading)
        self.options = options
        self._initial_index = initial_index

    def compose_body(self) -> ComposeResult:
        option_list = OptionList(*self.options, compact=True)
        option_list.highlighted = self._initial_index
        yield option_list

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss_if_active(event.option_index)


class SearchMenuDialog(Dialog[int]):
    """A list of options that typed text filters. Its result is the selected option's unfiltered index."""

    BINDINGS = [
        Binding("up", "run_list_action('cursor_up')"),
        Binding("down", "run_list_action('cursor_down')"),
        Binding("pageup", "run_list_action('page_up')"),
        Binding("pagedown", "run_list_action('page_down')"),
    ]
    AUTO_FOCUS = "Input"
    KEY_HINT = "type to search, arrows and enter pick, esc closes"

    def __init__(self, heading: Text, items: Sequence[MenuItem], options: Sequence[Option]) -> None:
        super().__init__(heading)
        self._items = items
        self._options = options
        self._matching_indices = list(range(len(items)))
        self._option_list = OptionList(*options, compact=True)
        self._option_list.can_focus = False

    def compose_body(self) -> ComposeResult:
        yield _create_input("")
        self._option_list.highlighted = 0
        yield self._option_list

    def on_input_changed(self, event: Input.Changed) -> None:
        self._matching_indices = search_items(self._items, event.value)
        self._option_list.set_options(self._options[index] for index in self._matching_indices)
        self._option_list.action_first()

    def on_input_submitted(self) -> None:
        self._option_list.action_select()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss_if_active(self._matching_indices[event.option_index])

    async def action_run_list_action(self, action: str) -> None:
        await self._option_list.run_action(action)


class PromptDialog(Dialog[str]):
    """A one-line text input. Its result is the stripped text, or None if that is empty."""

    KEY_HINT = "enter accepts, esc cancels"

    def __init__(self, heading: Text, initial_text: str) -> None:
        super().__init__(heading)
        self._initial_text = initial_text

    def compose_body(self) -> ComposeResult:
        yield _create_input(self._initial_text)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss_if_active(event.value.strip() or None)


class TextDialog(Dialog[None]):
    """A scrollable read-only text."""

    BINDINGS = [Binding("question_mark,enter", "close_dialog"), Binding("q", "app.quit")]
    KEY_HINT = "arrows scroll, esc closes, q quits"

    def __init__(self, heading: Text, text: Text) -> None:
        super().__init__(heading)
        self._body_text = text

    def compose_body(self) -> ComposeResult:
        yield VerticalScroll(Static(self._body_text))


def _create_input(initial_text: str) -> Input:
    text_input = Input(initial_text, compact=True, max_length=MAX_INPUT_LENGTH)
    text_input.cursor_blink = False  # Each blink would write to the terminal while the app is idle.
    return text_input


def search_items(items: Sequence[MenuItem], query: str) -> list[int]:
    """Return the indices of the items that contain every word of `query`, with matching names first."""
    words = query.casefold().split()
    ranked_indices = []
    for index, item in enumerate(items):
        name = item.name.casefold()
        text = f"{name} {item.description.casefold()}"
        if all(word in text for word in words):
            is_prefix = name.startswith(" ".join(words))
            is_in_name = all(word in name for word in words)
            ranked_indices.append((not is_prefix, not is_in_name, index))
    return [index for _, _, index in sorted(ranked_indices)]


def create_heading(title: str) -> MenuItem:
    return MenuItem(name="", description=title, callback=lambda: None, is_heading=True)


def create_plain_text(context: AppContext, text: str) -> Text:
    """Return `text` with no markup or control characters, in the terminal's character set."""
    return Text(replace_unprintable(context.presenter.terminal_style.convert_text(text)))


def format_entry(context: AppContext, name: str, description: str, name_width: int) -> Text:
    """Return a two-column entry, with `description` wrapped to the right of `name_width` columns."""
    terminal_style = context.presenter.terminal_style
    dialog_width = min(context.app.size.width, MAX_DIALOG_WIDTH)
    description_width = max(dialog_width - DECORATION_WIDTH - name_width, MIN_DESCRIPTION_WIDTH)
    description_lines = textwrap.wrap(terminal_style.convert_text(description), description_width)
    first_line, *other_lines = description_lines or [""]

    lines = [terminal_style.convert_text(name).ljust(name_width) + COLUMN_GAP + first_line]
    lines += [" " * name_width + COLUMN_GAP + line for line in other_lines]
    entry = Text("\n").join(create_plain_text(context, line) for line in lines)
    entry.stylize("bold", 0, name_width)
    return entry


def _create_options(context: AppContext, items: Sequence[MenuItem]) -> list[Option]:
    name_width = max(len(context.presenter.terminal_style.convert_text(item.name)) for item in items)
    options = []
    for item in items:
        if item.is_heading:
            options.append(Option(create_plain_text(context, item.description), disabled=True))
        else:
            options.append(Option(format_entry(context, item.name, item.description, name_width)))
    return options


def _run_selected_item(items: Sequence[MenuItem], index: int | None) -> None:
    if index is not None:
        items[index].callback()


def show_menu(
    context: AppContext,
    title: str,
    items: Sequence[MenuItem],
    current_name: str | None = None,
    initial_index: int | None = None,
) -> None:
    """Open a menu. Highlight `initial_index`, or else the item named `current_name`, or else the first."""
    if initial_index is None:
        selectable_indices = [index for index, item in enumerate(items) if not item.is_heading]
        current_indices = (index for index in selectable_indices if items[index].name == current_name)
        initial_index = next(current_indices, selectable_indices[0])
    dialog = MenuDialog(create_plain_text(context, title), _create_options(context, items), initial_index)
    context.app.push_screen(dialog, partial(_run_selected_item, items))


def show_search_menu(context: AppContext, title: str, items: Sequence[MenuItem]) -> None:
    dialog = SearchMenuDialog(create_plain_text(context, title), items, _create_options(context, items))
    context.app.push_screen(dialog, partial(_run_selected_item, items))


def prompt_for_text(
    context: AppContext, title: str, default: str, on_submit: Callable[[str], object]
) -> None:
    """Prompt for a line of text, and pass it to `on_submit` unless the user cancels."""

    def submit_text(text: str | None) -> None:
        if text is not None:
            on_submit(text)

    context.app.push_screen(PromptDialog(create_plain_text(context, title), default), submit_text)


def prompt_for_job(
    context: AppContext,
    title: str,
    default: str,
    command: Callable[[Session, *Arguments, str], object],
    *arguments: *Arguments,
) -> None:
    """Prompt for a line of text, and submit `command(session, *arguments, text)` as a job."""

    def submit_job(text: str) -> None:
        context.worker.submit_job(command, *arguments, text)

    prompt_for_text(context, title, default, submit_job)


def prompt_for_output_path(
    context: AppContext, default: str, command: Callable[[Session, Path], None]
) -> None:
    """Prompt for a path, and submit `command(session, path)`. Overwriting a file needs confirmation."""

    def confirm_path(file_name: str) -> None:
        path = expand_path(file_name)
        submit_job = partial(context.worker.submit_job, command, path)
        if os.path.exists(path):  # noqa: PTH110 (unlike Path.exists, it never raises)
            items = [MenuItem("Keep it", "", lambda: None), MenuItem("Replace it", "", submit_job)]
            show_menu(context, f"{file_name} exists", items)
        else:
            submit_job()

    prompt_for_text(context, "The file to write", default, confirm_path)
