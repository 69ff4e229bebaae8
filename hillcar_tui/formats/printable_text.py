"""Sanitizes user-supplied text for the terminal."""


def replace_unprintable(text: str) -> str:
    """Replace each unprintable character of `text` with "?", so that it cannot inject escape sequences."""
    return "".join(character if character.isprintable() else "?" for character in text)
