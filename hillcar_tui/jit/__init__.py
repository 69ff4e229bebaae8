"""Executes a kernel in the interpreter or as machine code. The only package that imports numba.

Rules for writing a kernel:

- It allocates nothing, and its array arguments do not overlap.
- It does not return a record or a record's row, because compiled code would return a copy.
- A NamedTuple argument exposes only its fields and public methods: the interpreter omits the rest.
- `inlining` replaces each call with the callee's body, replaces NamedTuples with their fields, and removes
  branches on constants. `inline_kernel(kernel, arguments, PYTHON_TARGET).source` shows the result.
- A function from outside the package stays a call, so that its errors keep their line numbers. So does one
  with a comprehension or recursion, which compiles more slowly and which the inliner's tests report.
- numba takes about 4 ms for each inlined line, at every call site. A kernel that it rejects is interpreted.

To let users' rules compile another function, add it to translation/library.py and to the grammar in
tests/rule_generator.py.
"""
