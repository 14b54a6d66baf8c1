"""The filter bank's scan, beside a plain NumPy twin and beside true correlation."""

import numpy as np
import pytest
from scipy import ndimage

from infocons_dist.compiled.jit import frozen
from infocons_dist.compiled.simd_float import MAX_LANES
from infocons_dist.imaging.filter_bank import WHITENING, filters_of, whitened
from infocons_dist.imaging.kernels.correlate import SHIFT, TAGS, scan
from infocons_dist.imaging.kernels.sample import as_image, new_work
from tests.imaging.images import GRID, IMAGES, each_image, field_of

RADIUS = 6
MARGIN = RADIUS + 1
CENTRES = [(row, column) for row in (9, 15, 21, 27) for column in (9, 15, 21, 27, 33)]


def replicas_of(pairs):
    """Cut-outs of a field around CENTRES, as (n, 2 * channels, side, side) with unit length."""
    planes = pairs.transpose(0, 3, 1, 2).reshape(-1, 38, 45)
    cut = np.array([planes[:, y - RADIUS : y + RADIUS + 1, x - RADIUS : x + RADIUS + 1] for y, x in CENTRES], float)
    return (cut / np.sqrt(np.square(cut).sum(axis=(1, 2, 3), keepdims=True))).astype(np.float32)


def padded(replicas):
    """The fields with a border, and their weights."""
    fields = np.pad(replicas, [(0, 0), (0, 0), (1, 1), (1, 1)])
    return fields, np.pad(np.ones_like(replicas[:, 0]), [(0, 0), (1, 1), (1, 1)])


def scanned(filters, field, floor=0):
    """The best response at each position, upright and perhaps turned, and the peaks."""
    best, peaks = new_work(GRID, 1 + filters.half_turns).view(np.int32), np.empty(38 * 45, np.int64)
    lanes = np.empty((4, (len(filters.taps) + 4) * MAX_LANES), np.int32)
    count = scan(frozen(filters), GRID, MARGIN, floor, field, lanes, best, peaks)
    return as_image(best, GRID), peaks[:count]


def unpacked(tiles):
    return np.ascontiguousarray(tiles.transpose(0, 2, 1)).view(np.int16).reshape(4 * len(tiles), -1).astype(np.int64)


@each_image
@pytest.mark.parametrize(("half_turns", "negatives"), [(True, False), (False, True)])
def test_the_scan(image, half_turns, negatives):
    replicas = replicas_of(field_of(IMAGES["colour" if image.ndim == 3 else "texture"][::-1])[1])
    filters, (field, pairs) = filters_of(*padded(replicas), 0.95, half_turns, negatives).filters, field_of(image)
    ahead, behind = (
        np.concatenate([np.roll(pairs[tap[0]], way * tap[1:], (0, 1)) for tap in filters.taps], 2) for way in (-1, 1)
    )
    even = ((ahead + behind) @ unpacked(filters.even_basis).T >> SHIFT) @ unpacked(filters.even_replicas).T
    odd = ((ahead - behind) @ unpacked(filters.odd_basis).T >> SHIFT) @ unpacked(filters.odd_replicas).T
    expected = []
    for turned, responses in enumerate([odd + even, odd - even][: 1 + half_turns]):
        responses = np.abs(responses) if negatives else responses
        top = (responses // TAGS * TAGS + 2 * np.arange(responses.shape[2]) + turned).max(axis=2)
        ranks = top * top.size - np.arange(top.size).reshape(top.shape)  # of equal neighbours, the first
        is_peak = (ranks == ndimage.maximum_filter(ranks, 3)) & (top > TAGS)
        inner = np.pad(is_peak[MARGIN:-MARGIN, MARGIN:-MARGIN], MARGIN)
        expected += ((top[inner] << 32) + np.flatnonzero(inner)).tolist()
    assert sorted(scanned(filters, field)[1].tolist()) == sorted(expected) and bool(expected) == bool(np.ptp(image))
    floor = max(expected, default=0) >> 33
    assert sorted(scanned(filters, field, floor)[1].tolist()) == sorted(peak for peak in expected if peak >> 32 > floor)


@pytest.mark.parametrize("name", ["texture", "colour"])
def test_the_banks_response_follows_true_correlation(name):
    """The bank reads under half of the samples, through a low-rank basis, so the two agree closely but not exactly."""
    field, pairs = field_of(IMAGES[name])
    planes, replicas = pairs.transpose(0, 3, 1, 2).reshape(-1, 38, 45) * 1.0, replicas_of(pairs)
    filters, kept, ideal = filters_of(*padded(replicas), 0.95, True, False)
    replicas = whitened(*padded(replicas))
    best, inner = scanned(filters, field)[0], (slice(MARGIN, -MARGIN),) * 2
    for found, shown in zip(best, (replicas, -replicas[..., ::-1, ::-1]), strict=True):  # a turn negates a gradient
        true = np.max([sum(map(ndimage.correlate, planes, replica, strict=True)) for replica in shown], axis=0)
        assert np.corrcoef(found[inner].ravel(), true[inner].ravel())[0, 1] > 0.83
    assert [kept[best[0][centre] % TAGS // 2] for centre in CENTRES] == list(range(len(CENTRES)))
    lengths = [np.linalg.norm(planes[:, y - RADIUS : y + RADIUS + 1, x - RADIUS : x + RADIUS + 1]) for y, x in CENTRES]
    assert [best[0][centre] >> SHIFT for centre in CENTRES] == pytest.approx(ideal * lengths, rel=0.03)


@pytest.mark.parametrize("shape", [(7, 10), (12, 9)])
def test_whitening_equals_its_formula(shape):
    fields = np.random.default_rng(0).normal(size=(3, 2, *shape)).cumsum(axis=3).astype(np.float32)
    spectra = np.fft.rfft2(fields)
    power = (np.abs(spectra) ** 2).sum(axis=1, keepdims=True)
    expected = np.fft.irfft2(spectra / np.sqrt(1 + WHITENING * power / power.mean(axis=(2, 3), keepdims=True)), shape)
    assert whitened(fields, np.ones((3, *shape), np.float32)) == pytest.approx(expected, abs=1e-4)
