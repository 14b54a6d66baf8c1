"""Gradient fields of any origin, packed as the low-rank filters that a scan correlates with a scene."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from infocons_dist.arrays import Floats, Indices, Ints
from infocons_dist.imaging.kernels.correlate import BLOCK, SHIFT, Filters

KEPT_ENERGY = 0.8
LOST_TAPS = 0.08  # the share of the fields' energy that the weakest taps may take with them
WHITENING = 0.5


def filters_of(fields: Floats, likeness: float, half_turns: bool, negatives: bool) -> tuple[Filters, Indices]:
    """The filters for (n, 2 * channels, side, side) weighted fields of odd side, and which fields they hold.

    A field that correlates with a kept one by more than `likeness` is left out. With `half_turns` each filter also
    stands for itself turned by 180 degrees, and with `negatives` for its negative.
    """
    taps, even, odd = _tapped(fields)
    kept = _distinct(even, odd, likeness, half_turns)
    (even_basis, even_replicas), (odd_basis, odd_replicas) = _factored(even[kept]), _factored(odd[kept])
    matrices = (even_basis, odd_basis, even_replicas, odd_replicas)
    return Filters(taps, *matrices, half_turns, negatives, fields.shape[1] // 2), np.array(kept)


def is_tapped(channel: NDArray[np.int64], row: NDArray[np.int64], column: NDArray[np.int64]) -> NDArray[np.bool_]:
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


def _tapped(replicas: Floats) -> tuple[NDArray[np.int64], Floats, Floats]:
    """The taps, and the even and odd parts of each replica on them (x, y, x, y, ...), with unit length together."""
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


def _distinct(even: Floats, odd: Floats, likeness: float, half_turns: bool) -> list[int]:
    """Few replicas that stand for all. Symmetry and similar classes then cost nothing; confusions.py sorts them out."""
    evens = even @ even.T
    alike = odd @ odd.T + (np.abs(evens) if half_turns else evens) > likeness
    kept, open_ = [], np.ones(len(alike), bool)
    for index in np.argsort(-alike.sum(axis=1), kind="stable").tolist():
        if open_[index]:
            kept.append(index)
            open_ &= ~alike[index]
    return sorted(kept)


def _factored(parts: Floats) -> tuple[Ints, Ints]:
    """parts ~ coefficients @ basis, by principal components; both in the kernel's blocks."""
    energies, vectors = np.linalg.eigh((parts.T @ parts).astype(float))
    rank = np.searchsorted(energies[::-1].cumsum(), energies.sum() - (1 - KEPT_ENERGY) / 2 * len(parts)) + 1
    basis = _lengthened(vectors.T[::-1], len(vectors) + BLOCK)[: rank + -rank % BLOCK].astype(np.float32)
    return _blocks(basis), _blocks(parts @ basis.T)


def _blocks(matrix: Floats) -> Ints:
    pairs = np.ascontiguousarray(np.round(matrix * 2**SHIFT), np.int16).view(np.int32)
    pairs = _lengthened(pairs, len(pairs) + -len(pairs) % BLOCK)
    return np.ascontiguousarray(pairs.reshape(-1, BLOCK, pairs.shape[1]).transpose(0, 2, 1))


def _lengthened(values: NDArray[Any], count: int) -> NDArray[Any]:
    return np.concatenate([values, np.zeros((count - len(values), *values.shape[1:]), values.dtype)])
