"""Reads the parameters of a user's function."""

import inspect
import sys
from collections.abc import Callable


def get_signature(function: Callable[..., object], follow_wrapped: bool = True) -> inspect.Signature:
    """Return the signature, even if an annotation names something imported only under TYPE_CHECKING."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, follow_wrapped=follow_wrapped, annotation_format=Format.STRING)
    return inspect.signature(function, follow_wrapped=follow_wrapped)
