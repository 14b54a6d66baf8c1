import numpy as np
import pytest
from numba import types

from infocons_dist.compiled.jit import kernel, writes
from infocons_dist.compiled.linalg import solve_definite


@kernel(writes("f8", 2), types.int64)
def solve(system, size):
    solve_definite(system, size)


@pytest.mark.parametrize("size", [1, 2, 6])
def test_solve_definite_agrees_with_lapack_from_the_upper_triangle_alone(size):
    rng = np.random.default_rng(size)
    jacobian, right = rng.normal(size=(20, size)) * np.logspace(-2, 2, size), rng.normal(size=size)
    matrix, system = jacobian.T @ jacobian, np.full((9, 9), np.nan)
    system[:size, :size], system[:size, size] = np.where(np.tri(size, k=-1), np.nan, matrix), right
    solve(system, size)
    assert system[:size, size] == pytest.approx(np.linalg.solve(matrix, right), rel=1e-9)
