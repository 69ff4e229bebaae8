"""Functions that machine code calls in the same C routines as Python and NumPy do.

numba's own versions can round differently: LLVM rewrites `pow(x, -1.0)` to `1.0 / x`, and NumPy picks its
exponential and its dot product by the processor. `jit/intrinsics.py` generates the calls, so each
function here only names one in the generated code.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class NativeFunction:
    name: str
    is_ufunc: bool
    """Whether `name` is a NumPy ufunc, whose float64 inner loop is called, or else a function of libm."""

    def __call__(self, *arguments: object) -> float:
        raise TypeError(f"{self.name} can be called only from machine code")


LIBM_FUNCTIONS = {
    name: NativeFunction(name, is_ufunc=False)
    for name in ("pow", "exp", "log", "log10", "sqrt", "sin", "cos", "tanh")
}
"""numba binds each of these names to the C runtime that Python uses, on Windows too."""
UFUNCS = {name: NativeFunction(name, is_ufunc=True) for name in ("exp", "log", "tanh", "matmul")}
