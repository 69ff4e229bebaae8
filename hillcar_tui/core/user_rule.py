"""A user-defined update rule, which is accepted wherever a method name is."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.local_imports import allow_local_imports, cache_until_imports_change
from hillcar_tui.common.user_code import execute_user_module


class UserRule(str):
    """The name of a user's rule, with its function attached. A plain `str` name never executes code."""

    function: Callable[..., Any] | None
    """The user's function. It is None for a rule from a saved run, since loading executes no code."""
    source: str
    path: Path | None
    cached_method: Any = None
    """The Method built from this instance. Rules compare equal by name, so a dict cannot cache it."""

    def __new__(
        cls, name: str, function: Callable[..., Any] | None = None, source: str = "", path: Path | None = None
    ) -> Self:
        rule = super().__new__(cls, name)
        rule.function = _unwrap_numba_function(function)
        rule.source = source
        rule.path = path
        return rule

    @classmethod
    def from_function(cls, function: Callable[..., Any]) -> Self:
        """Wrap `function`. Its source is padded with blank lines, so that line numbers match its file."""
        import inspect

        if not inspect.isfunction(_unwrap_numba_function(function)):
            raise BadInput(f"method must be a name or a Python function, got {type(function).__name__}")
        try:
            source_lines, first_line_number = inspect.getsourcelines(function)
        except OSError:
            return cls(function.__name__, function)
        padding = "\n" * (first_line_number - 1)
        return cls(function.__name__, function, source=padding + "".join(source_lines))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the rule for a sweep's workers. A file's rule has no module, so its source is sent."""
        if self.path and self.function:
            return load_rule_from_source, (str(self), self.source, self.path)
        return UserRule, (str(self), self.function, self.source)


def _unwrap_numba_function(function: Any) -> Any:
    """Return the Python function inside a `numba.njit` wrapper, or else `function` itself."""
    return getattr(function, "py_func", function)


@cache_until_imports_change
def load_rule_from_source(name: str, source: str, path: Path) -> UserRule:
    """Execute `source` and return its `update` function as a rule. The user must have named `path`."""
    with allow_local_imports(path.resolve().parent):
        namespace = execute_user_module(source, name)
    update_function = namespace.get("update")
    if not hasattr(_unwrap_numba_function(update_function), "__code__"):
        raise BadInput(f"{name}: a rule file must define a function named update that returns the new Q(s,a)")
    return UserRule(name, update_function, source, path)
