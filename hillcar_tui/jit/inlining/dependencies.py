"""Collects the code and constants that a kernel depends on, so that any edit changes its cache key."""

import hashlib
from enum import EnumType
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from hillcar_tui.jit.inlining.inliner import InlinedKernel
from hillcar_tui.jit.inlining.source_analysis import walk_code_objects
from hillcar_tui.jit.inlining.targets import MACHINE_PRIMITIVES
from hillcar_tui.jit.translation.native import NativeFunction

NUMBA_SUPPORTED_PACKAGES = ("numpy", "numba", "math", "random")


class KernelDependencies:
    """The source and constants of an inlined kernel, and of every function reachable from it."""

    def __init__(self, inlined_kernel: InlinedKernel) -> None:
        self.functions: list[FunctionType] = []
        self.methods: list[FunctionType] = []
        self.cache_key_items: list[object] = []
        self._visited_ids: set[int] = set()
        self._add_value((inlined_kernel.source, *inlined_kernel.globals.values()))
        self.is_self_contained = not (self.functions or self.methods)
        """Whether the kernel calls no function that would have to be compiled with it."""
        if not self.is_self_contained:
            self._add_value(tuple(MACHINE_PRIMITIVES.values()))

    def _add_value(self, value: object, referenced_names: tuple[str, ...] = ()) -> None:
        """Add `value`. If it is a module, add only its attributes that are in `referenced_names`."""
        if isinstance(value, ModuleType):
            self._add_module(value, referenced_names)
        elif isinstance(value, np.ndarray):
            self.cache_key_items.append((value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()))
        elif isinstance(value, tuple):
            if hasattr(value, "_fields"):
                self._add_value(type(value))
            for item in value:
                self._add_value(item)
        elif not callable(value):
            self.cache_key_items.append(repr(value))
        elif id(value) not in self._visited_ids:
            self._visited_ids.add(id(value))
            self._add_callable(value)

    def _add_module(self, module: ModuleType, referenced_names: tuple[str, ...]) -> None:
        if _is_library_module(module.__name__):
            return
        attributes = vars(module)
        for name in referenced_names:
            if name in attributes:
                # Dropping `name` ends the recursion between modules that import each other.
                other_names = tuple(other_name for other_name in referenced_names if other_name != name)
                self._add_value(attributes[name], other_names)

    def _add_callable(self, value: object) -> None:
        self.cache_key_items.append((getattr(value, "__name__", ""), getattr(value, "_fields", ())))
        dispatcher: Any = getattr(value, "_dispatcher", value)  # numba.vectorize wraps its dispatcher.
        if hasattr(dispatcher, "py_func"):  # The user has applied a numba decorator.
            self.cache_key_items.append(sorted(map(repr, dispatcher.targetoptions.items())))
            has_fixed_signatures = getattr(value, "_frozen", False)
            self.cache_key_items.append(getattr(value, "types", None) if has_fixed_signatures else None)
            self._add_function_code(dispatcher.py_func)
        elif isinstance(value, NativeFunction):
            self.cache_key_items.append(value)
        elif isinstance(value, EnumType):
            self.cache_key_items.append(repr(dict(value.__members__)))
        elif isinstance(value, FunctionType) and not _is_library_module(value.__module__ or ""):
            self.functions.append(value)
            self._add_function_code(value)
        elif hasattr(value, "_fields"):
            for name, member in vars(value).items():
                if isinstance(member, FunctionType) and not name.startswith("_"):
                    self.methods.append(member)
                    self._add_function_code(member)

    def _add_function_code(self, function: FunctionType) -> None:
        """Add the bytecode of `function`, and the globals, closure values and defaults that it references."""
        code_objects = list(walk_code_objects(function.__code__))
        for code in code_objects:
            constants = [constant for constant in code.co_consts if not isinstance(constant, CodeType)]
            self.cache_key_items.append((code.co_code, code.co_names, code.co_varnames, constants))

        referenced_names = tuple(name for code in code_objects for name in code.co_names)
        namespace = function.__globals__
        global_values = [namespace[name] for name in referenced_names if name in namespace]
        closure_values = [cell.cell_contents for cell in function.__closure__ or ()]
        keyword_defaults = tuple((function.__kwdefaults__ or {}).items())
        for value in (*global_values, *closure_values, function.__defaults__, keyword_defaults):
            self._add_value(value, referenced_names)


def _is_library_module(module_name: str) -> bool:
    return module_name.partition(".")[0] in NUMBA_SUPPORTED_PACKAGES
