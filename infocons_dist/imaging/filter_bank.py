"""Gradient fields of any origin, packed as the low-rank filters that a scan correlates with a scene."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from infocons_dist.arrays import Floats, Indices, Ints
from infocons_dist.imaging.kernels.correlate import ROWS_PER_PASS, SHIFT, Filters

KEPT_ENERGY = 0.8  # the share of the fields' energy that the low-rank basis keeps
LOST_TAPS = 0.08  # the share of the fields' energy that the weakest taps may take with them
WHITENING = 0.5


def filters_of(fields: Floats, max_correlation: float, half_turns: bool, negatives: bool) -> tuple[Filters, Indices]:
    """The filters for (n, 2 * channels, side, side) weighted fields of odd side, and the indices of those kept.

    A field that correlates with a kept one by more than `max_correlation` is left out. With `half_turns` each filter
    also stands for itself turned by 180 degrees, and with `negatives` for its negative.
    """
    taps, even, odd = _split_on_taps(fields)
    kept = _distinct(even, odd, max_correlation, half_turns)
    (even_basis, even_replicas), (odd_basis, odd_replicas) = _factored(even[kept]), _factored(odd[kept])
    matrices = (even_basis, odd_basis, even_replicas, odd_replicas)
    return Filters(taps, *matrices, half_turns, negatives, fields.shape[1] // 2), np.array(kept)


def is_tapped(channel: NDArray[np.int64], row: NDArray[np.int64], column: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Which samples a filter may read: the black squares of a chessboard, and for chroma every other row of them.

    A gradient field is smooth, so these are enough.
    """
    return np.asarray(((row + column) % 2 == 1) & ((channel == 0) | (row % 2 == 0)))


def whitened(fields: Floats, weights: Floats) -> Floats:
    """The (n, planes, h, w) weighted fields, partly whitened: the peaks of their spectra are attenuated.

    A long edge or a regular pattern is such a peak. Clutter is full of both, so they must not outweigh the rest.
    """
    height, width = fields.shape[-2:]
    size, roots = (fft.next_fast_len(height), fft.next_fast_len(width, real=True)), np.sqrt(weights)[:, None]
    spectra = fft.rfft2(fields * roots, size)
    power = (spectra.real**2 + spectra.imag**2).sum(axis=1, keepdims=True)
    spectra /= np.sqrt(1 + WHITENING * power / (power.mean(axis=(2, 3), keepdims=True) + 1e-20))
    return np.asarray(fft.irfft2(spectra, size)[..., :height, :width] * roots)


def _split_on_taps(replicas: Floats) -> tuple[NDArray[np.int64], Floats, Floats]:
    """The taps, and each replica's even and odd parts on them (x, y, x, y, ...), with unit length together."""
    radius = replicas.shape[-1] // 2
    pairs = np.moveaxis(replicas.reshape(len(replicas), -1, 2, *replicas.shape[2:]), 2, -1)
    channel, dy, dx = (np.indices(pairs.shape[1:4]).T - [0, radius, radius]).T
    energy = np.square(pairs).mean(axis=0).sum(axis=-1)
    energy = (energy + energy[:, ::-1, ::-1]) * is_tapped(channel, dy, dx) * ((dy > 0) | ((dy == 0) & (dx > 0)))
    weakest_first = np.sort(energy, axis=None)
    used = energy >= weakest_first[np.searchsorted(weakest_first.cumsum(), LOST_TAPS * energy.sum())]
    ahead, behind = (each[:, used].reshape(len(pairs), -1) for each in (pairs, pairs[:, :, ::-1, ::-1]))
    length = np.sqrt(2 * (np.square(ahead) + np.square(behind)).sum(axis=1, keepdims=True)) + np.float32(1e-12)
    return np.column_stack([channel[used], dy[used], dx[used]]), (ahead + behind) / length, (ahead - behind) / length


def _distinct(even: Floats, odd: Floats, max_correlation: float, half_turns: bool) -> list[int]:
    """The indices of a few replicas such that every other one correlates well with one of them.

    Symmetry and similar classes then cost nothing in the scan; a later stage has to tell them apart.
    """
    evens = even @ even.T
    alike = odd @ odd.T + (np.abs(evens) if half_turns else evens) > max_correlation
    kept, open_ = [], np.ones(len(alike), bool)
    for index in np.argsort(-alike.sum(axis=1), kind="stable").tolist():
        if open_[index]:
            kept.append(index)
            open_ &= ~alike[index]
    return sorted(kept)


def _factored(rows: Floats) -> tuple[Ints, Ints]:
    """A principal-component basis for the rows, and their coefficients in it, both packed for the kernel."""
    energies, vectors = np.linalg.eigh((rows.T @ rows).astype(float))
    rank = np.searchsorted(energies[::-1].cumsum(), energies.sum() - (1 - KEPT_ENERGY) / 2 * len(rows)) + 1
    basis = _zero_padded(vectors.T[::-1], len(vectors) + ROWS_PER_PASS)[: rank + -rank % ROWS_PER_PASS].astype(
        np.float32
    )
    return _packed(basis), _packed(rows @ basis.T)


def _packed(matrix: Floats) -> Ints:
    """The matrix in fixed point, as (rows / ROWS_PER_PASS, pairs of columns, ROWS_PER_PASS) pairs of int16."""
    pairs = np.ascontiguousarray(np.round(matrix * 2**SHIFT), np.int16).view(np.int32)
    pairs = _zero_padded(pairs, len(pairs) + -len(pairs) % ROWS_PER_PASS)
    return np.ascontiguousarray(pairs.reshape(-1, ROWS_PER_PASS, pairs.shape[1]).transpose(0, 2, 1))


def _zero_padded(values: NDArray[Any], count: int) -> NDArray[Any]:
    return np.concatenate([values, np.zeros((count - len(values), *values.shape[1:]), values.dtype)])
