"""Lets a user's code import the modules in its own directory, as `python script.py` does."""

import importlib
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import lru_cache, wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

CACHE_SIZE = 8

_import_lock = threading.RLock()
_local_module_names: set[str] = set()
"""The entries of `sys.modules` that came from a user's directory."""
_imported_files: dict[Path, dict[Path, bytes | None]] = {}
"""For each directory, the local files that were imported, with their contents at that time."""
_cache_resets: list[Callable[[], None]] = []


@contextmanager
def allow_local_imports(directory: Path) -> Iterator[None]:
    """Put `directory` first on `sys.path` for the block, and reimport its modules.

    The directory leaves `sys.path` afterwards, so that no later import of a library can run a file in it.
    Output goes to standard error, because standard output may be reserved for JSON.
    """
    with _import_lock, redirect_stdout(sys.stderr):
        while _local_module_names:
            sys.modules.pop(_local_module_names.pop(), None)
        importlib.invalidate_caches()
        previous_names = set(sys.modules)
        previous_bytecode_flag = sys.dont_write_bytecode
        # Bytecode is validated by size and whole seconds, so it would miss a recent edit.
        sys.dont_write_bytecode = True
        sys.path.insert(0, str(directory))
        try:
            yield
        finally:
            _record_local_modules(directory, set(sys.modules) - previous_names)
            sys.dont_write_bytecode = previous_bytecode_flag
            if str(directory) in sys.path:
                sys.path.remove(str(directory))


def get_imported_files(directory: Path) -> list[Path]:
    """Return the local files that code in `directory` has imported."""
    return list(_imported_files.get(directory, ()))


def cache_until_imports_change(function: Callable[P, T]) -> Callable[P, T]:
    """Memoise `function`, which runs a user's code, until a local module that was imported is edited."""
    cached_function = lru_cache(CACHE_SIZE)(function)
    _cache_resets.append(cached_function.cache_clear)

    @wraps(function)
    def call_cached_function(*arguments: P.args, **keywords: P.kwargs) -> T:
        _reset_stale_caches()
        return cached_function(*arguments, **keywords)  # type: ignore[arg-type]

    return call_cached_function


def _reset_stale_caches() -> None:
    with _import_lock:
        for files in _imported_files.values():
            current_files = {path: _read_file_contents(path) for path in files}
            if current_files != files:
                files.update(current_files)
                for reset_cache in _cache_resets:
                    reset_cache()


def _record_local_modules(directory: Path, new_names: set[str]) -> None:
    local_packages = {
        name for name in new_names if "." not in name and _is_module_in_directory(directory, name)
    }
    for name in new_names:
        if name.partition(".")[0] not in local_packages:
            continue
        _local_module_names.add(name)
        if file_name := getattr(sys.modules[name], "__file__", None):
            path = Path(file_name)
            _imported_files.setdefault(directory, {}).setdefault(path, _read_file_contents(path))


def _is_module_in_directory(directory: Path, module_name: str) -> bool:
    """Return whether the module is a direct child of `directory`, which may contain a virtual environment."""
    spec = getattr(sys.modules[module_name], "__spec__", None)
    if spec is None:
        return False
    locations = spec.submodule_search_locations or [spec.origin]
    return any(location and Path(location).parent == directory for location in locations)


def _read_file_contents(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None
