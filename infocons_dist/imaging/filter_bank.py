"""Gradient fields of any origin, packed as the low-rank filters that a scan correlates with a scene."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, Floats, Indices, Ints
from infocons_dist.imaging.kernels.correlate import ROWS_PER_PASS, SHIFT, Filters

KEPT_ENERGY = 0.8  # the share of the fields' energy that the low-rank basis keeps
LOST_TAPS = 0.08  # the share of the fields' energy that the weakest taps may take with them
WHITENING = 0.5
_CHUNK = 24  # fields, which then stay in the processor's cache


class Packed(NamedTuple):
    filters: Filters
    kept: Indices  # the fields that the filters stand for
    ideal: Doubles  # each filter's response to its own field


def filters_of(fields: Floats, weights: Floats, max_correlation: float, half_turns: bool, negatives: bool) -> Packed:
    """The filters for (n, 2 * channels, side, side) fields of odd side, whose outermost samples have no weight.

    A field that correlates with a kept one by more than `max_correlation` is left out. With `half_turns` each filter
    also stands for itself turned by 180 degrees, and with `negatives` for its negative.
    """
    chunks = (slice(at, at + _CHUNK) for at in range(0, len(fields), _CHUNK))
    replicas = np.concatenate([whitened(fields[chunk], weights[chunk]) for chunk in chunks])
    taps = _taps(replicas)
    even, odd = _even_and_odd(replicas, taps)
    length = np.sqrt((np.square(even) + np.square(odd)).sum(axis=1, keepdims=True)) + np.float32(1e-12)
    kept = _distinct(even / length, odd / length, max_correlation, half_turns)
    (even_basis, even), (odd_basis, odd) = _factored((even / length)[kept]), _factored((odd / length)[kept])
    own_even, own_odd = _even_and_odd(fields[kept], taps)
    ideal = (own_even @ even_basis.T * even).sum(axis=1) + (own_odd @ odd_basis.T * odd).sum(axis=1)
    matrices = (_packed(even_basis), _packed(odd_basis), _packed(even), _packed(odd))
    filters = Filters(taps, *matrices, half_turns, negatives, fields.shape[1] // 2)
    return Packed(filters, np.array(kept), ideal.astype(float))


def is_tapped(channel: NDArray[np.int64], row: NDArray[np.int64], column: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Which samples a filter may read: the black squares of a chessboard, and for chroma every other row of them.

    A gradient field is smooth, so these are enough.
    """
    return np.asarray(((row + column) % 2 == 1) & ((channel == 0) | (row % 2 == 0)))


def whitened(fields: Floats, weights: Floats) -> Floats:
    """The (n, planes, h, w) weighted fields, partly whitened: the peaks of their spectra are attenuated.

    A long edge or a regular pattern is such a peak. Clutter is full of both, so they must not outweigh the rest.
    """
    # The fields are small and many, so products with the Fourier matrices are several times faster than an FFT.
    height, width = fields.shape[-2:]
    down, across, roots = _fourier(height, height), _fourier(width, width // 2 + 1), np.sqrt(weights)[:, None]
    rows = ((fields * roots).reshape(-1, width) @ across.view("f4")).view("c8")
    spectra = down @ rows.reshape(*fields.shape[:-1], -1)
    power = (spectra.real**2 + spectra.imag**2).sum(axis=1, keepdims=True)
    spectra *= 1 / np.sqrt(1 + WHITENING * power / (power.mean(axis=(2, 3), keepdims=True) + 1e-20))
    repeats = np.where(2 * np.arange(width // 2 + 1) % width, 2, 1).astype("f4")  # the other half is the conjugate
    back = (across * repeats / (height * width)).view("f4").T
    return np.asarray(((down.conj() @ spectra).view("f4").reshape(-1, len(back)) @ back).reshape(fields.shape) * roots)


def _fourier(samples: int, frequencies: int) -> NDArray[np.complex64]:
    return np.asarray(np.exp(np.outer(range(samples), range(frequencies)) * (-2j * np.pi / samples)), np.complex64)


def _taps(replicas: Floats) -> Indices:
    """The (channel, dy, dx) that hold most of the replicas' energy; of two mirrored ones, only the later."""
    radius = replicas.shape[-1] // 2
    energy = np.square(replicas).mean(axis=0).reshape(-1, 2, *replicas.shape[2:]).sum(axis=1)
    channel, dy, dx = (np.indices(energy.shape).T - [0, radius, radius]).T
    energy = (energy + energy[:, ::-1, ::-1]) * is_tapped(channel, dy, dx) * ((dy > 0) | ((dy == 0) & (dx > 0)))
    weakest_first = np.sort(energy, axis=None)
    used = energy >= weakest_first[np.searchsorted(weakest_first.cumsum(), LOST_TAPS * energy.sum())]
    return np.column_stack([channel[used], dy[used], dx[used]])


def _even_and_odd(fields: Floats, taps: Indices) -> tuple[Floats, Floats]:
    """The sums and the differences of each field at the taps and at their mirror images, as (x, y, x, y, ...)."""
    radius, (channel, dy, dx) = fields.shape[-1] // 2, np.repeat(taps, 2, axis=0).T
    planes = 2 * channel + np.arange(len(channel)) % 2
    ahead, behind = fields[:, planes, radius + dy, radius + dx], fields[:, planes, radius - dy, radius - dx]
    return ahead + behind, ahead - behind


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


def _factored(rows: Floats) -> tuple[Floats, Floats]:
    """A principal-component basis for the rows, and their coefficients in it."""
    if len(rows) < rows.shape[1]:
        singular, vectors = np.linalg.svd(rows, full_matrices=False)[1:]
        energies = np.square(singular, dtype=float)
    else:
        energies, columns = np.linalg.eigh((rows.T @ rows).astype(float))
        energies, vectors = energies[::-1], columns.T[::-1]
    rank = np.searchsorted(energies.cumsum(), energies.sum() - (1 - KEPT_ENERGY) / 2 * len(rows)) + 1
    basis = _zero_padded(vectors, len(vectors) + ROWS_PER_PASS)[: rank + -rank % ROWS_PER_PASS].astype(np.float32)
    return basis, rows @ basis.T


def _packed(matrix: Floats) -> Ints:
    """The matrix in fixed point, as (rows / ROWS_PER_PASS, pairs of columns, ROWS_PER_PASS) pairs of int16."""
    pairs = np.ascontiguousarray(np.round(matrix * 2**SHIFT), np.int16).view(np.int32)
    pairs = _zero_padded(pairs, len(pairs) + -len(pairs) % ROWS_PER_PASS)
    return np.ascontiguousarray(pairs.reshape(-1, ROWS_PER_PASS, pairs.shape[1]).transpose(0, 2, 1))


def _zero_padded(values: NDArray[Any], count: int) -> NDArray[Any]:
    return np.concatenate([values, np.zeros((count - len(values), *values.shape[1:]), values.dtype)])
