"""Session commands that preview a variant of the user's run without modifying the run."""

from collections.abc import Mapping
from typing import Any

from hillcar_tui.common.errors import BadInput
from hillcar_tui.session import animations
from hillcar_tui.session.session import Preview, Session


def train_variant(session: Session, changes: Mapping[str, Any]) -> None:
    """Preview a run that is trained from the same seed with the settings in `changes`."""
    try:
        session.require_editable_settings(changes)
        variant = session.active_run.variant(**changes)
    except BadInput:
        # Jobs are coalesced, so the previous variant depends on key timing and must not stay displayed.
        close_preview(session)
        raise
    original_greedy_episode = session.greedy_episode
    if session.preview is not None:
        original_greedy_episode = session.preview.original_greedy_episode
    session.start_animation(
        "training", animations.run_at_full_speed(variant), session.animate_greedy_episode(is_instant=True)
    )
    session.preview = Preview(variant, original_greedy_episode)


def close_preview(session: Session) -> None:
    """Display the user's run again, with the greedy episode that it had before the preview."""
    greedy_episode = session.greedy_episode
    if session.preview is not None:
        greedy_episode = session.preview.original_greedy_episode
    session.stop_animation()
    session.preview = None
    session.display_greedy_episode(greedy_episode)


def adopt_variant(session: Session) -> None:
    """Replace the user's run with the previewed variant, if there is one."""
    greedy_episode = session.greedy_episode
    session.stop_animation()
    if session.preview is not None:
        session.replace_run(session.preview.run)
    session.display_greedy_episode(greedy_episode)
