"""A template's edge field at the scan's resolution, as the probes with which its candidates settle."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from infocons_dist.flat.appearance import Appearance
from infocons_dist.flat.geometry import Doubles, displacements
from infocons_dist.flat.kernels.patch import Floats
from infocons_dist.flat.kernels.settle import PROBE
from infocons_dist.flat.space import AffineSpace

# The displacements p (kernels/fit.py) of a unit change in x, y, angle, log scale, a and b.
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
NUDGE = 0.4  # samples; slopes are secants over about the distance that a candidate has to go
RATE = 0.7  # of a full step: the divided gradient is steeper than its secant says
DAMPING = 0.1
WHITENING = 0.5


@dataclass(frozen=True)
class Probes:
    records: NDArray[Any]
    information: Doubles  # the field's Fisher information of x, y, angle, log scale, a and b, over its energy


def is_probed(channel: NDArray[np.int64], row: NDArray[np.int64], column: NDArray[np.int64]) -> NDArray[np.bool_]:
    """A field is smooth, so the black squares of a chessboard are enough, and for chroma every other row of them."""
    return np.asarray(((row + column) % 2 == 1) & ((channel == 0) | (row % 2 == 0)))


def whitened(fields: Floats, weights: Floats) -> Floats:
    """(n, planes, h, w) weighted fields with the peaks of their spectra cut down.

    A long edge or a regular pattern is such a peak. Clutter is full of both, so they must not outweigh the rest.
    """
    height, width = fields.shape[-2:]
    size, roots = (fft.next_fast_len(height), fft.next_fast_len(width, real=True)), np.sqrt(weights)[:, None]
    spectra = fft.rfft2(fields * roots, size)
    power = (spectra.real**2 + spectra.imag**2).sum(axis=1, keepdims=True)
    spectra /= np.sqrt(1 + WHITENING * power / (power.mean(axis=(2, 3), keepdims=True) + 1e-20))
    return np.asarray(fft.irfft2(spectra, size)[..., :height, :width] * roots)


def probes_of(appearance: Appearance, spacing: float, space: AffineSpace) -> Probes:
    grid = appearance.grid_at(spacing)
    reach = np.array([1, 1, *[np.hypot(*appearance.extent) / spacing / np.sqrt(12)] * 4])  # samples moved by a unit
    moves = GENERATORS * (NUDGE / reach)[:, None]
    moves = displacements(np.concatenate([np.zeros((1, 6)), moves, -moves]))
    fields, weights = appearance.fields(spacing * (np.eye(2, 3) + moves), grid)
    probed = is_probed(*np.indices((appearance.channels, grid.height, grid.width)))
    channel, row, column = np.nonzero(probed & (weights[0] > 0.2 * weights[0].max()))
    planes, weight = (
        np.array([2 * channel, 2 * channel + 1], np.int64),
        np.tile(weights[0, row, column], 2).astype(float),
    )
    values = fields[:, planes, row, column].reshape(len(moves), -1).astype(float)
    values /= np.sqrt(values[0] ** 2 @ weight) + 1e-12
    slopes = (values[1:7] - values[7:]) * (reach / (2 * NUDGE))[:, None]
    slopes -= np.outer(slopes @ (weight * values[0]), values[0])  # the gain is unknown
    information = (slopes * weight) @ slopes.T
    response = whitened(fields[:1], weights[:1])[0, planes, row, column].ravel()
    response = response / (abs(response @ values[0]) + 1e-12)
    columns = np.vstack([_steps(information, reach, space) @ (slopes * weight), values[0] * weight, response])
    records = np.zeros(len(row), PROBE)
    records["channel"], records["weight"] = channel, weight[: len(row)]
    records["u"], records["v"] = column - (grid.width - 1) / 2, row - (grid.height - 1) / 2
    records["x"], records["y"] = np.split(columns.T, 2)
    return Probes(records, information)


def _steps(information: Doubles, reach: Doubles, space: AffineSpace) -> Doubles:
    """From a pull on the pose to a cautious displacement p, in the directions that the space leaves free."""
    damped = information + np.diag((DAMPING * information[:2, :2].trace() + 1e-9) * reach**2)
    free = np.eye(6)[space.free]
    return np.asarray(RATE * (free @ GENERATORS).T @ np.linalg.solve(free @ damped @ free.T, free))
