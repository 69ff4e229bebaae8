"""Generates the machine code for calls of a NativeFunction. Importing this module registers it with numba."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import binding, ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, signature
from numba.extending import lower_builtin, typeof_impl

from hillcar_tui.jit.translation.native import LIBM_FUNCTIONS, UFUNCS, NativeFunction

DOUBLE = ir.DoubleType()
ITEM_SIZE = np.dtype(np.float64).itemsize
ARRAY_ALIGNMENT = 16
"""NumPy's arrays have this alignment, on which the order of a BLAS dot product can depend."""


class _UfuncObject(ctypes.Structure):
    """The first fields of PyUFuncObject, which is part of NumPy's public C API."""

    _fields_ = (
        ("object_header", ctypes.c_byte * object.__basicsize__),
        ("nin", ctypes.c_int),
        ("nout", ctypes.c_int),
        ("nargs", ctypes.c_int),
        ("identity", ctypes.c_int),
        ("functions", ctypes.POINTER(ctypes.c_void_p)),
    )


def _get_symbol(function: NativeFunction) -> str:
    return f"hillcar_numpy_{function.name}" if function.is_ufunc else function.name


def _get_loop_address(ufunc: np.ufunc) -> int:
    loop_index = ufunc.types.index("d" * ufunc.nin + "->d")
    return _UfuncObject.from_address(id(ufunc)).functions[loop_index]


def _allocate_array(builder: Any, item_type: Any, items: Sequence[Any]) -> Any:
    """Put `items` on the stack, and return a void pointer to them."""
    pointer = cgutils.alloca_once(builder, ir.ArrayType(item_type, len(items)))
    pointer.align = ARRAY_ALIGNMENT
    builder.store(cgutils.pack_array(builder, items, item_type), pointer)
    return builder.bitcast(pointer, cgutils.voidptr_t)


def _call_libm(builder: Any, symbol: str, arguments: Sequence[Any]) -> Any:
    function_type = ir.FunctionType(DOUBLE, [DOUBLE] * len(arguments))
    declaration = cgutils.get_or_insert_function(builder.module, function_type, symbol)
    declaration.attributes.add("nobuiltin")
    return builder.call(declaration, arguments)


def _call_ufunc_loop(builder: Any, symbol: str, arguments: Sequence[Any]) -> Any:
    """Call a unary loop on one number, or matmul's on two vectors: the two halves of `arguments`."""
    if len(arguments) == 1:
        operands = [arguments]
        dimensions = [1]
        strides = [ITEM_SIZE, ITEM_SIZE]
    else:
        length = len(arguments) // 2
        operands = [arguments[:length], arguments[length:]]
        dimensions = [1, 1, length, 1]
        strides = [0, 0, 0, 0, ITEM_SIZE, ITEM_SIZE, 0, 0, 0]
    # Padding separates the buffers, because NumPy has another code path for those that may overlap.
    padding = [DOUBLE(0.0)] * 8
    buffers = [_allocate_array(builder, DOUBLE, [*items, *padding]) for items in (*operands, [])]
    loop_arguments = [
        _allocate_array(builder, cgutils.voidptr_t, buffers),
        _allocate_array(builder, cgutils.intp_t, [cgutils.intp_t(size) for size in dimensions]),
        _allocate_array(builder, cgutils.intp_t, [cgutils.intp_t(stride) for stride in strides]),
        cgutils.voidptr_t(None),
    ]
    function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(loop_arguments))
    builder.call(cgutils.get_or_insert_function(builder.module, function_type, symbol), loop_arguments)
    return builder.load(builder.bitcast(buffers[-1], DOUBLE.as_pointer()))


def _register_function(function: NativeFunction) -> Any:
    """Register the typing and lowering of `function`, and return the function's numba type."""
    symbol = _get_symbol(function)
    if function.is_ufunc:
        # Cached machine code refers to the symbol, since the address differs in each process.
        binding.add_symbol(symbol, _get_loop_address(getattr(np, function.name)))

    class CallTemplate(AbstractTemplate):  # type: ignore[misc]
        key = symbol + "_call"

        def generic(self, argument_types: Sequence[Any], _: object) -> Any:
            return signature(types.float64, *[types.float64] * len(argument_types))

    @lower_builtin(CallTemplate.key, types.VarArg(types.float64))  # type: ignore[untyped-decorator]
    def lower_call(context: object, builder: Any, call_signature: object, arguments: Sequence[Any]) -> Any:
        generate_call = _call_ufunc_loop if function.is_ufunc else _call_libm
        return generate_call(builder, symbol, arguments)

    return types.Function(CallTemplate)


_NUMBA_TYPES = {
    function: _register_function(function) for function in (*LIBM_FUNCTIONS.values(), *UFUNCS.values())
}
typeof_impl.register(NativeFunction)(lambda function, _: _NUMBA_TYPES[function])
