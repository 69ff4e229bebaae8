"""Solvers of (I − γT)·x = b for a sparse T. They differ in speed, and agree to within rounding error."""

from typing import Any, Protocol

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from hillcar_tui.common.types import Array

MINIMUM_DEGREE_ORDER = "MMD_AT_PLUS_A"
NATURAL_ORDER = "NATURAL"
NO_PIVOTING_OPTIONS: dict[str, Any] = {
    "diag_pivot_thresh": 0,
    "options": {"SymmetricMode": True, "Equil": False},
}
"""I − γT needs no pivoting, and without it a tiny component of the solution keeps its relative precision."""
MAX_REFINEMENT_STEPS = 6
RESIDUAL_TOLERANCE = 1e-14
"""Iterative refinement stops at this residual, relative to the largest component of the solution."""


class LinearSolver(Protocol):
    def solve(self, right_side: Array) -> Array: ...


def factorize_lu(matrix: sparse.sparray, order: str = MINIMUM_DEGREE_ORDER) -> linalg.SuperLU:
    """Return the LU factors of `matrix`, with its columns permuted by `order`."""
    # The columns' sparsity patterns differ too much to benefit from supernodes or panels.
    return linalg.splu(sparse.csc_array(matrix), order, relax=1, panel_size=1, **NO_PIVOTING_OPTIONS)


def compute_ordering_ranks(matrix: sparse.sparray) -> Array:
    """Return each state's index in the column order of `factorize_lu`, without computing the full factors."""
    incomplete_factors = linalg.spilu(
        sparse.csc_array(matrix),
        drop_tol=1,
        fill_factor=1,
        permc_spec=MINIMUM_DEGREE_ORDER,
        panel_size=1,
        **NO_PIVOTING_OPTIONS,
    )
    return incomplete_factors.perm_c.copy()


class PointerDoublingSolver:
    """Solves a deterministic chain at γ < 1 by doubling the horizon: G_2n(s) = G_n(s) + γⁿ·G_n(s after n)."""

    def __init__(self, next_states: Array, gamma: float) -> None:
        terminal_state = len(next_states)
        step_count = 1.0
        successors = np.append(next_states, terminal_state).astype(np.intp)
        self._jump_tables: list[tuple[float, Array]] = []
        """For n = 1, 2, 4, …, the discount γⁿ and each state's successor after n steps."""
        while gamma**step_count > 0 and successors.min() < terminal_state:
            self._jump_tables.append((gamma**step_count, successors))
            successors = successors[successors]
            step_count *= 2

    def solve(self, right_side: Array) -> Array:
        solution = right_side.astype(float)
        for discount, successors in self._jump_tables:
            solution += discount * solution[successors]
        return solution


class SccOrderedSolver:
    """Eliminates the strongly connected components in topological order, and their states by `ranks`.

    The LU factors then have little fill-in outside the components, and the order needs no search.
    """

    def __init__(self, matrix: sparse.csr_array, ranks: Array) -> None:
        # SciPy labels the components in reverse topological order.
        _, components = csgraph.connected_components(matrix, connection="strong")
        rank_count = ranks.max(initial=0) + np.int64(1)
        self._permutation = np.argsort(ranks - components * rank_count)
        self._inverse_permutation = np.empty(len(ranks), matrix.indices.dtype)
        self._inverse_permutation[self._permutation] = np.arange(len(ranks))
        rows = matrix[self._permutation]
        column_indices = self._inverse_permutation[rows.indices]
        permuted_matrix = sparse.csr_array((rows.data, column_indices, rows.indptr), matrix.shape)
        # The transpose of a CSR matrix is in CSC format, so the factorization need not copy it.
        self._factors = factorize_lu(permuted_matrix.T, NATURAL_ORDER)

    def solve(self, right_side: Array) -> Array:
        permuted_solution = self._factors.solve(right_side[self._permutation], trans="T")
        return permuted_solution[self._inverse_permutation]


class KrylovSolver:
    """An iterative solver for a large chain with non-local transitions, whose LU factors would be too dense.

    Its error is relative to the largest component of the solution, so a tiny component may lose precision.
    """

    def __init__(self, matrix: sparse.csr_array) -> None:
        self._matrix = matrix
        # Symmetric Gauss–Seidel propagates a value along a whole oscillation of a car in one application.
        lower_factors = factorize_lu(sparse.tril(matrix), NATURAL_ORDER)
        upper_factors = factorize_lu(sparse.triu(matrix), NATURAL_ORDER)
        diagonal = matrix.diagonal()

        def apply_preconditioner(vector: Array) -> Array:
            return upper_factors.solve(diagonal * lower_factors.solve(vector))

        self._preconditioner = linalg.LinearOperator(matrix.shape, apply_preconditioner, dtype=float)

    def solve(self, right_side: Array) -> Array:
        scale = np.abs(right_side).max() or 1.0  # bicgstab reports a breakdown for tiny inputs.
        solution = np.zeros(len(right_side))
        for _ in range(MAX_REFINEMENT_STEPS):
            residual = right_side - self._matrix @ solution
            if np.abs(residual).max() <= RESIDUAL_TOLERANCE * np.abs(solution).max():
                return solution
            with np.errstate(all="ignore"):
                correction, _ = linalg.bicgstab(
                    self._matrix, residual / scale, rtol=1e-8, maxiter=1000, M=self._preconditioner
                )
            solution = solution + scale * correction
        return factorize_lu(self._matrix).solve(right_side)
