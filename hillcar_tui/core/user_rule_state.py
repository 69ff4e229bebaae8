"""Finds the state that a rule reads besides its parameters, in order to reject a non-deterministic rule."""

import dis
import hashlib
import inspect
import io
import random
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum
from functools import cache, partial
from itertools import takewhile, zip_longest
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.jit.inlining.source_analysis import walk_code_objects

RANDOMNESS_DESCRIPTION = "draws random numbers"
IMPURE_MODULES = {
    "random": RANDOMNESS_DESCRIPTION,
    "numpy.random": RANDOMNESS_DESCRIPTION,
    "secrets": RANDOMNESS_DESCRIPTION,
    "uuid": RANDOMNESS_DESCRIPTION,
    "time": "reads the clock",
    "datetime": "reads the clock",
}
RANDOM_FUNCTION_NAMES = ("rvs", "urandom")
"""The sampling method of SciPy's distributions, and the function of `os`."""
PURITY_REQUIREMENT = "a rule's result must depend only on its parameters, because undo calls it again"
PACKAGE_DIRECTORY = Path(__file__).parents[1]
SCALAR_TYPES = (bool, int, float, complex, str, bytes, bytearray, range, np.generic, type(None))


class RuleState:
    """A snapshot of the globals, closures, defaults and attributes that a rule reaches.

    Creating one raises BadInput if the rule draws random numbers, reads the clock or assigns to a global.
    """

    def __init__(self, rule_name: str, function: Callable[..., Any]) -> None:
        self._rule_name = rule_name
        self._function = function
        self._snapshot = _ReferenceScanner(rule_name, function).fingerprints

    def check_state_unchanged(self) -> None:
        """Raise BadInput if any reachable value differs from the snapshot."""
        snapshot = _ReferenceScanner(self._rule_name, self._function).fingerprints
        for old_fingerprint, new_fingerprint in zip_longest(self._snapshot, snapshot):
            if old_fingerprint != new_fingerprint:
                name, _ = new_fingerprint or old_fingerprint
                raise BadInput(
                    f"{self._rule_name} uses {name}, which changed during the run; {PURITY_REQUIREMENT}"
                )


class _ReferenceScanner:
    """Fingerprints every object that is reachable from a rule, in breadth-first order."""

    def __init__(self, rule_name: str, function: Any) -> None:
        self.fingerprints: list[tuple[str, object]] = []
        """Pairs the name through which the rule reaches a value with a comparable description of it."""
        self._rule_name = rule_name
        self._visited: dict[int, tuple[int, object]] = {id(function): (0, function)}
        """Maps each object's id to its index in the scan, and keeps it alive so that the id is not reused."""
        self._pending = deque[tuple[str, Any]]()
        self._scan_function(function)
        while self._pending:
            self._scan_value(*self._pending.popleft())

    def _make_impurity_error(self, impurity: str, name: str) -> BadInput:
        return BadInput(f"{self._rule_name} {impurity} ({name}); {PURITY_REQUIREMENT}")

    def _scan_value(self, name: str, value: Any) -> None:
        if isinstance(value, SCALAR_TYPES):
            comparable_value = value if isinstance(value, int) else repr(value)
            self.fingerprints.append((name, (type(value), comparable_value)))
            return
        if id(value) in self._visited:
            scan_index, _ = self._visited[id(value)]
            self.fingerprints.append((name, scan_index))
            return
        self._visited[id(value)] = (len(self._visited), value)
        if impurity := _describe_impurity(value):
            raise self._make_impurity_error(impurity, name)

        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            digest = hashlib.sha256(value.tobytes()).digest()
            self.fingerprints.append((name, (value.dtype, value.shape, digest)))
        elif isinstance(value, FunctionType) and not _is_library_file(value.__code__.co_filename):
            self.fingerprints.append((name, value.__code__))
            self._scan_function(value)
        else:
            members = _get_members(value)
            function_name = getattr(value, "__name__", None) if callable(value) else None
            self.fingerprints.append((name, (type(value), function_name, len(members))))
            self._pending.extend((name, member) for member in members)

    def _scan_function(self, function: FunctionType) -> None:
        code = function.__code__
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        for inner_code in walk_code_objects(code):
            self._scan_code(inner_code, function.__globals__, cells)
        positional_names = code.co_varnames[: code.co_argcount]
        self._pending.extend(
            zip(reversed(positional_names), reversed(function.__defaults__ or ()), strict=False)
        )
        self._pending.extend((function.__kwdefaults__ or {}).items())
        self._pending.extend((f"{function.__name__}.{key}", value) for key, value in vars(function).items())

    def _scan_code(self, code: CodeType, global_values: dict[str, Any], cells: dict[str, Any]) -> None:
        for opname, name, attributes in _list_references(code):
            is_cell = opname.endswith("_DEREF") and name in cells and name in code.co_freevars
            if opname in ("STORE_GLOBAL", "DELETE_GLOBAL") or (is_cell and opname == "STORE_DEREF"):
                raise self._make_impurity_error("keeps state between updates", name)
            if random_names := set(attributes).intersection(RANDOM_FUNCTION_NAMES):
                raise self._make_impurity_error(RANDOMNESS_DESCRIPTION, min(random_names))
            if opname == "IMPORT_NAME":
                for module_name in (name, *(f"{name}.{attribute}" for attribute in code.co_names)):
                    if module_name in IMPURE_MODULES:
                        raise self._make_impurity_error(IMPURE_MODULES[module_name], module_name)
            elif opname == "LOAD_GLOBAL" and name in global_values:
                self._scan_attribute_chain(name, global_values[name], attributes)
            elif is_cell:
                with suppress(ValueError):  # The cell is still empty.
                    self._scan_attribute_chain(name, cells[name].cell_contents, attributes)

    def _scan_attribute_chain(self, name: str, value: Any, attributes: tuple[str, ...]) -> None:
        """Scan only `config.alpha` of `config`, since its other attributes may change harmlessly."""
        is_library_value = False
        for attribute in attributes:
            if isinstance(value, ModuleType):
                is_library_value = _is_library_module(value)
                value = getattr(value, attribute, None)  # NumPy imports `random` on first use.
            elif attribute in getattr(value, "__dict__", ()) and not callable(value):
                value = inspect.getattr_static(value, attribute)
            else:
                break
            name = f"{name}.{attribute}"
        if impurity := _describe_impurity(value):
            raise self._make_impurity_error(impurity, name)
        if not is_library_value:  # These may change harmlessly, as sys.stderr does when the app opens.
            self._pending.append((name, value))


@cache
def _list_references(code: CodeType) -> list[tuple[str, str, tuple[str, ...]]]:
    """Return each instruction that has a name, with the chain of attributes that is loaded after it."""
    instructions = [item for item in dis.get_instructions(code) if item.opname != "EXTENDED_ARG"]
    references = []
    for index, instruction in enumerate(instructions):
        loads = takewhile(lambda item: item.opname in ("LOAD_ATTR", "LOAD_METHOD"), instructions[index + 1 :])
        attributes = tuple(load.argval for load in loads)
        if attributes or isinstance(instruction.argval, str):
            references.append((instruction.opname, str(instruction.argval), attributes))
    return references


def _describe_impurity(value: Any) -> str | None:
    """Describe why using `value` makes a rule non-deterministic, or return None if it does not."""
    owner = value.__self__ if isinstance(value, MethodType) or inspect.isbuiltin(value) else value
    if isinstance(owner, random.Random | np.random.RandomState | np.random.Generator):
        return RANDOMNESS_DESCRIPTION
    if isinstance(owner, Iterator) and not isinstance(owner, io.IOBase):
        return "keeps state between updates"
    module_name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    for impure_name, impurity in IMPURE_MODULES.items():
        if f"{module_name}.".startswith(f"{impure_name}."):
            return impurity
    is_sampler = inspect.isroutine(value) and getattr(value, "__name__", None) in RANDOM_FUNCTION_NAMES
    return RANDOMNESS_DESCRIPTION if is_sampler else None


def _get_members(value: Any) -> list[Any]:
    """Return the objects that `value` holds. A library's own objects, such as loggers, are opaque."""
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, list | tuple | set | frozenset | deque):
        return list(value)
    if isinstance(value, np.ndarray):
        return value.ravel().tolist()
    if isinstance(value, Enum):
        return [value.value]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if inspect.isbuiltin(value):
        return [value.__self__]
    if isinstance(value, ModuleType | type):
        return _get_user_attributes(value)
    if isinstance(value, SimpleNamespace) or not _is_library_type(type(value)):
        slots = [name for name, member in inspect.getmembers_static(type(value), inspect.ismemberdescriptor)]
        slot_values = [getattr(value, name, None) for name in slots]
        return [type(value), *getattr(value, "__dict__", {}).values(), *slot_values]
    # Decorators such as lru_cache, numba.njit and numpy.vectorize keep the user's function in these.
    return [getattr(value, name) for name in ("__wrapped__", "pyfunc") if hasattr(value, name)]


def _get_user_attributes(owner: ModuleType | type) -> list[Any]:
    if isinstance(owner, ModuleType):
        namespaces: list[Any] = [] if _is_library_module(owner) else [owner]
    else:
        namespaces = [base for base in owner.__mro__ if not _is_library_type(base)]
    return [
        member
        for namespace in namespaces
        for name, member in vars(namespace).items()
        if not name.startswith("__") or isinstance(member, FunctionType)
    ]


def _is_library_type(value_type: type) -> bool:
    return value_type.__module__ in sys.modules and _is_library_module(sys.modules[value_type.__module__])


def _is_library_module(module: ModuleType) -> bool:
    file_name = getattr(module, "__file__", None)
    return _is_library_file(file_name) if file_name else module.__name__ in sys.builtin_module_names


@cache
def _is_library_file(file_name: str) -> bool:
    path = Path(file_name)
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    is_bundled = path.is_relative_to(sysconfig.get_path("stdlib")) or path.is_relative_to(PACKAGE_DIRECTORY)
    return is_installed or file_name.startswith("<frozen") or is_bundled
