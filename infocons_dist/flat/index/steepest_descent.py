"""A template's steepest-descent samples: its gradient field at the scan's resolution, prepared for coarse alignment."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles
from infocons_dist.flat.kernels.coarse_align import DESCENT_SAMPLE
from infocons_dist.flat.model.polar_pose import displacements
from infocons_dist.flat.model.space import AffineSpace
from infocons_dist.flat.sampling.template_sampler import TemplateSampler
from infocons_dist.imaging.filter_bank import is_tapped, whitened

# The displacements p (kernels/photometric_fit.py) of a unit change in x, y, angle, log scale, a and b.
GENERATORS = np.array(
    [
        [1, 0, 0, 0, 0, 0],
        [0, 1, 0, 0, 0, 0],
        [0, 0, 0, 1, -1, 0],
        [0, 0, 1, 0, 0, 1],
        [0, 0, 1, 0, 0, -1],
        [0, 0, 0, 1, 1, 0],
    ],
    float,
)
SECANT_STEP = 0.4  # samples; derivatives are secants over about the distance that a candidate has to go
RATE = 0.7  # of a full step: the normalised gradient is steeper than its secant says
DAMPING = 0.1


@dataclass(frozen=True)
class SteepestDescent:
    records: NDArray[Any]
    information: Doubles  # the field's Fisher information of x, y, angle, log scale, a and b, over its energy
    dof: float  # the number of samples over which the field's energy is spread


def descent_of(sampler: TemplateSampler, spacing: float, space: AffineSpace) -> SteepestDescent:
    """The steepest-descent samples and Fisher information of the template's field, at this spacing."""
    grid = sampler.grid_at(spacing)
    reach = np.array([1, 1, *[np.hypot(*sampler.extent) / spacing / np.sqrt(12)] * 4])  # samples moved by a unit
    moves = GENERATORS * (SECANT_STEP / reach)[:, None]
    moves = displacements(np.concatenate([np.zeros((1, 6)), moves, -moves]))
    fields, weights = sampler.fields(spacing * (np.eye(2, 3) + moves), grid)
    tapped = is_tapped(*np.indices((sampler.channels, grid.height, grid.width)))
    channel, row, column = np.nonzero(tapped & (weights[0] > 0.2 * weights[0].max()))
    planes, weight = (
        np.array([2 * channel, 2 * channel + 1], np.int64),
        np.tile(weights[0, row, column], 2).astype(float),
    )
    values = fields[:, planes, row, column].reshape(len(moves), -1).astype(float)
    values /= np.sqrt(values[0] ** 2 @ weight) + 1e-12
    jacobian = (values[1:7] - values[7:]) * (reach / (2 * SECANT_STEP))[:, None]
    jacobian -= np.outer(jacobian @ (weight * values[0]), values[0])  # the gain is unknown
    information = (jacobian * weight) @ jacobian.T
    response = whitened(fields[:1], weights[:1])[0, planes, row, column].ravel()
    response = response / (abs(response @ values[0]) + 1e-12)
    columns = np.vstack([_steps(information, reach, space) @ (jacobian * weight), values[0] * weight, response])
    records = np.zeros(len(row), DESCENT_SAMPLE)
    records["channel"], records["weight"] = channel, weight[: len(row)]
    records["u"], records["v"] = column - (grid.width - 1) / 2, row - (grid.height - 1) / 2
    records["x"], records["y"] = np.split(columns.T, 2)
    return SteepestDescent(records, information, _spread(values[0] ** 2 * weight))


def _spread(energies: Doubles) -> float:
    by_sample = energies.reshape(2, -1).sum(axis=0)
    return float(by_sample.sum() ** 2 / (by_sample @ by_sample + 1e-30))


def _steps(information: Doubles, reach: Doubles, space: AffineSpace) -> Doubles:
    """The matrix from a pose gradient to a damped displacement p, in the directions that the space leaves free."""
    damped = information + np.diag((DAMPING * information[:2, :2].trace() + 1e-9) * reach**2)
    free = np.eye(6)[space.free]
    return np.asarray(RATE * (free @ GENERATORS).T @ np.linalg.solve(free @ damped @ free.T, free))
