"""Each sparse solver against NumPy's dense solve."""

import numpy as np
import pytest
from scipy import sparse

from hillcar_tui.core.planning.solvers import (
    KrylovSolver,
    PointerDoublingSolver,
    SccOrderedSolver,
    factorize_lu,
)

STATE_COUNT = 60


def create_scc_ordered_solver(matrix):
    return SccOrderedSolver(matrix, ranks=np.arange(STATE_COUNT)[::-1])


@pytest.mark.parametrize("gamma", [0.0, 0.5, 0.9999])
def test_pointer_doubling_with_terminating_and_cyclic_paths_matches_dense_solve(gamma):
    rng = np.random.default_rng(1)
    next_states = rng.integers(0, STATE_COUNT, STATE_COUNT)
    next_states[:4] = [STATE_COUNT, 1, 3, 2]  # A terminal transition, a self-loop and a cycle of two states.
    rewards = np.append(rng.normal(size=STATE_COUNT), 0)
    system = np.eye(STATE_COUNT + 1)
    system[np.arange(STATE_COUNT), next_states] -= gamma

    values = PointerDoublingSolver(next_states, gamma).solve(rewards)

    assert values == pytest.approx(np.linalg.solve(system, rewards), rel=1e-10)


@pytest.mark.parametrize("create_solver", [factorize_lu, KrylovSolver, create_scc_ordered_solver])
def test_sparse_solver_with_several_components_matches_dense_solve(create_solver):
    rng = np.random.default_rng(2)
    shape = (STATE_COUNT, STATE_COUNT)
    weights = rng.random(shape)
    components = np.arange(STATE_COUNT) % 5
    edge_mask = (rng.random(shape) < 0.15) & (components[:, None] <= components)
    transitions = np.where(edge_mask, weights, 0.0)
    system = np.eye(STATE_COUNT) - 0.95 * transitions / transitions.sum(axis=1).max()
    rewards = rng.normal(size=STATE_COUNT)

    values = create_solver(sparse.csr_array(system)).solve(rewards)

    assert values == pytest.approx(np.linalg.solve(system, rewards), rel=1e-10)
