"""Small linear systems inside kernels, where LAPACK's call would cost more than the arithmetic."""

from infocons_dist.arrays import Doubles
from infocons_dist.compiled.jit import kernel_helper


@kernel_helper
def solve_definite(system: Doubles, size: int) -> None:
    """Column `size` of `system` becomes the solution x of system[:size, :size] @ x = system[:size, size].

    The matrix must be positive definite. Only its upper triangle is read, and that is overwritten.
    """
    for k in range(size):
        system[k, k] = 1 / max(system[k, k], 1e-30)
        for i in range(k + 1, size):
            factor = system[k, i] * system[k, k]
            for j in range(i, size + 1):
                system[i, j] -= factor * system[k, j]
    for k in range(size - 1, -1, -1):
        for j in range(k + 1, size):
            system[k, size] -= system[k, j] * system[j, size]
        system[k, size] *= system[k, k]
