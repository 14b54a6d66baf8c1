"""How a candidate agrees with the scene, pixel for pixel: as a whole, in colour, and with a part of it hidden.

Agreement is given as the unexplained share of the scene's variance, 1 - r^2 for a correlation r. All of it follows from
the sums of 8x8 blocks (kernels/block_moments.py). A window is 2x2 of those blocks.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, Flags, Indices
from infocons_dist.flat.kernels.block_moments import ABOVE, ACROSS, AREA, BELOW, NOISE, NOISE_N, SS, ST, TT, N, S, T
from infocons_dist.flat.scoring.occluders import VISIBLE_PARTS

AGREEMENT = np.dtype(
    [
        ("likelihood", "f8"),  # the unit LLR under the best occluder or none, by which rivals are compared
        ("unexplained", "f8"),  # of the whole, beyond noise and uneven light
        ("scattered", "f8"),  # the share of the residual outside the worst quarter of the blocks; 0.7 for noise
        ("miscoloured", "f8"),  # the share of the variance that is chroma of the wrong hue, where the luminance fits
        ("tint", "f8"),  # the share of the scene's variance that is chroma
        ("occluder", "i8"),  # the row of VISIBLE_PARTS that fits best
        ("part_share", "f8"),  # what it leaves, of the object's area or of its detail, whichever is less
        ("part_unexplained", "f8"),  # there, beyond noise
        ("closest_part", "f8"),  # the same, whether or not an occluder explains the rest
        ("blocks", "f4", (ACROSS**2, TT + 1)),  # the luminance's moments, for occluders that are known only later
        ("detail", "f4", ACROSS**2),  # each block's share
        ("noise", "f8"),  # its variance
        ("is_drawn", "?"),  # whether template and scene are both free of a camera's noise here
        ("in_frame", "f8"),  # the share of the template's detail
        ("log_contrast", "f8"),  # of the scene over the template
        ("visible", "f8"),
        ("misfit", "f8"),
    ]
)
Agreements = NDArray[Any]

MIN_UNEXPLAINED = 1e-4  # about what rounding to 8 bits leaves
MIN_PART = 0.55  # the share that an unknown occluder must leave
OCCLUDER_COST = 0.3  # in unit LLR, for the choice among so many
MAX_ADDED = 0.3  # of an object's area, that an overlapping part may turn from ground to figure
LIGHT_COSTS = np.array([[0.0], [0.1], [0.2]])  # likewise, for light that is even, or that varies by window or by block
# In a smooth scene, uneven light would explain anything. So the share of the residual that it may explain goes by the
# best unit LLR among the bands, which light does not change.
LIGHT_SHARES = (0.35, 0.6, 1.1), (0.2, 0.7, 0.95)
UNEVEN_GAIN = 1.4  # how far light may raise or lower a window's gain
MIN_BLOCK_SAMPLES = (0, 5, 25)  # for each kind of light; in fewer, it would explain any residual
CHROMA_GAINS = (0.35, 1.6)  # over the luminance's: colours fade in haze and shade
MAX_NOISE_SHARE = 0.7  # of the scene's variance
# The share of the residual that counts even if all of it looks like noise. In this few samples, all of it counts.
NOISE_DOUBT, FEWEST_FOR_NOISE = 0.12, 36
FLATTEST_SHORTFALL = 6  # how far a few samples of noise can fall short of its variance
DRAWN_NOISE = 0.003  # of the scene's variance
WINDOW_TOLERANCE = 0.35  # the unexplained share up to which a window agrees


class _Spread(NamedTuple):
    """Sums of squares and products about the means, and the weight."""

    ss: Doubles
    st: Doubles
    tt: Doubles
    n: Doubles

    @classmethod
    def of(cls, sums: Doubles) -> "_Spread":
        """From moments whose second axis is the channel. The channels are pooled."""
        n = np.maximum(sums[..., N], 1e-6)
        ss, st, tt = ((sums[..., ab] - sums[..., a] * sums[..., b] / n).sum(axis=1) for ab, a, b in _PRODUCTS)
        return cls(np.maximum(ss, 1e-9), st, np.maximum(tt, 1e-9), n[:, 0])

    def unexplained(self, noise: Doubles | float = 0.0) -> Doubles:
        signal = np.maximum(self.ss - self.n * noise, (1 - MAX_NOISE_SHARE) * self.ss)
        explained = np.maximum(self.st, 0) ** 2 / self.tt
        least = np.clip(FEWEST_FOR_NOISE / self.n, NOISE_DOUBT**2, 1) ** 0.5 * (1 - explained / self.ss)
        return np.asarray(np.clip(np.maximum(1 - explained / signal, least), 0, 1 - MIN_UNEXPLAINED) + MIN_UNEXPLAINED)

    def residual(self, low: Doubles, high: Doubles) -> Doubles:
        """What is left by the best gain within these bounds."""
        gain = np.clip(self.st / self.tt, low, high)
        return np.asarray(self.ss - 2 * gain * self.st + gain**2 * self.tt)


_PARTS = VISIBLE_PARTS.T.astype(float)
_PRODUCTS = ((SS, S, S), (ST, S, T), (TT, T, T))


def unit_llr(unexplained: Doubles) -> Doubles:
    return np.asarray(-0.5 * np.log(unexplained))


def residuals_of(agreements: Agreements) -> Doubles:
    """The unexplained share that goes with the likelihood: with noise, and with the cost of light or occluder."""
    return np.asarray(np.exp(-2 * agreements["likelihood"]))


def agreements_of(moments: Doubles, signs: Doubles, in_colour: Flags, by_bands: Doubles) -> tuple[Agreements, Doubles]:
    """Each candidate's agreement, and the gain, offset and tolerance of the luminance beside its occluder.

    Chroma enters only `tint` where a candidate is not `in_colour`. `by_bands` is the best unit LLR of its bands.
    """
    found, total = np.zeros(len(moments), AGREEMENT), _Spread.of(moments.sum(axis=(2, 3)))
    found["tint"] = 1 - _Spread.of(moments[:, :1].sum(axis=(2, 3))).ss / total.ss
    moments[..., [T, ST]] *= signs[:, None, None, None, None]
    moments[~in_colour, 1:] = 0
    blocks, windows = moments.reshape(*moments.shape[:2], ACROSS**2, -1), _windows(moments)
    whole, local = _Spread.of(blocks.sum(axis=2)), _Spread.of(windows)
    white = windows[..., NOISE].sum(axis=1) / np.maximum(windows[:, 0, :, NOISE_N], 1e-6)
    each_block = _Spread.of(blocks)
    # Fine print that differs also leaves a white residual, but noise is everywhere: in the flattest blocks too.
    flattest = _quantile(each_block.ss / each_block.n, each_block.n * (each_block.n > 2), 0.1)
    noise = np.minimum(_quantile(white, windows[:, 0, :, NOISE_N], 0.2), FLATTEST_SHORTFALL * flattest)
    lit = [whole, _unevenly_lit(local), _unevenly_lit(each_block)]
    allowed = np.array([whole.n > least * ACROSS**2 for least in MIN_BLOCK_SAMPLES])
    found["unexplained"] = np.where(allowed, [each.unexplained(noise) for each in lit], 1).min(axis=0)
    found["blocks"], found["noise"] = blocks[:, 0, :, : TT + 1], noise
    found["likelihood"] = (unit_llr(np.where(allowed, [each.unexplained() for each in lit], 1)) - LIGHT_COSTS).max(
        axis=0
    )
    found["scattered"], found["miscoloured"] = _scattered(blocks, whole), _miscoloured(blocks.sum(axis=2))
    is_spread = np.interp(found["scattered"], (0.03, 0.12), (0, 1))  # what lies in one spot is not light
    by_light = is_spread * np.interp(by_bands, *LIGHT_SHARES)
    found["unexplained"] = np.maximum(found["unexplained"], (1 - by_light) * whole.unexplained(noise))
    found["is_drawn"] = noise * whole.n < DRAWN_NOISE * whole.ss
    found["log_contrast"] = 0.5 * np.log(whole.ss / whole.tt)
    area = blocks[:, 0, :, AREA].sum(axis=1)
    found["in_frame"] = np.where(
        whole.n > 0.95 * area, 1, np.minimum(whole.tt, whole.n) / area
    )  # a level's variance is 1
    found["visible"], found["misfit"] = _visible(blocks, local, noise), _misfit(blocks, whole, white, local.tt)
    return found, _add_partial_fit(found, blocks, local, noise)


class PartialFit(NamedTuple):
    unexplained: Doubles  # within the part
    share: Doubles  # of the object's area or of its detail, whichever is less
    explained: Doubles  # the share of the whole template's variance that fits there


def fit_in(agreements: Agreements, rows: Indices, shown: Flags) -> PartialFit:
    """The fit of each of the `rows` in those of its blocks that are `shown`."""
    sums = (shown[:, None].astype(np.float32) @ agreements["blocks"][rows]).astype(float)
    totals = agreements["blocks"].sum(axis=1)[rows]
    share = np.minimum(sums[:, 0, N] / totals[:, AREA], (agreements["detail"][rows] * shown).sum(axis=1))
    unexplained = _Spread.of(sums).unexplained(agreements["noise"][rows])
    return PartialFit(unexplained, share, sums[:, 0, TT] / (totals[:, TT] + 1e-9) * (1 - unexplained))


def check_occluders(agreements: Agreements, moments: Doubles, signs: Doubles) -> None:
    """Keep only the partial fits whose other part an occluder explains. `moments` count the pixels that are off.

    An occluder either replaces all that it covers, or only adds to the figure, as where dark parts overlap on a light
    ground. Another word or mark on the same ground does neither.
    """
    blocks = moments[:, 0].reshape(len(moments), ACROSS**2, -1)
    off = (blocks[..., ABOVE] + blocks[..., BELOW]) / np.maximum(blocks[..., N], 1e-6)
    is_replaced = _quantile(off, blocks[..., N] * ~VISIBLE_PARTS[agreements["occluder"]], 0.75) > 0.75
    above, below, area = blocks[..., [ABOVE, BELOW, N]].sum(axis=1).T
    is_ground_light = signs * moments[:, 0, :: ACROSS - 1, :: ACROSS - 1, T].sum(axis=(1, 2)) > 0  # as the corners are
    missing, added = np.where(is_ground_light, (above, below), (below, above)) / np.maximum(area, 1e-6)
    is_overlaid = (missing < 0.1 * added) & (added < MAX_ADDED)
    own = agreements["part_unexplained"]
    agreements["part_unexplained"] = np.where(
        is_overlaid, np.minimum(own, 2 * missing + 0.03), np.where(is_replaced, own, 1)
    )


def _windows(moments: Doubles) -> Doubles:
    rows = moments[:, :, 1:] + moments[:, :, :-1]
    return np.asarray(rows[:, :, :, 1:] + rows[:, :, :, :-1]).reshape(*moments.shape[:2], (ACROSS - 1) ** 2, -1)


def _around_blocks(windows: NDArray[Any]) -> NDArray[Any]:
    """(4, candidates, blocks): the values of the windows that hold each block; 0 where there is none."""
    padded = np.zeros((len(windows), ACROSS + 1, ACROSS + 1), windows.dtype)
    padded[:, 1:-1, 1:-1] = windows.reshape(-1, ACROSS - 1, ACROSS - 1)
    corners = [padded[:, row : row + ACROSS, column : column + ACROSS] for row in (0, 1) for column in (0, 1)]
    return np.reshape(corners, (4, len(windows), -1))


def _quantile(values: Doubles, weights: Doubles, share: float) -> Doubles:
    """The weighted quantile of each row."""
    order, rows = np.argsort(values, axis=1), np.arange(len(values))
    below = weights[rows[:, None], order].cumsum(axis=1)
    return np.asarray(values[rows, order[rows, (below > share * below[:, -1:]).argmax(axis=1)]])


def _line(sums: Doubles) -> tuple[Doubles, Doubles]:
    """The least-squares gain, and each channel's offset."""
    spread = _Spread.of(sums)
    gain = spread.st / spread.tt
    return gain, (sums[..., S] - gain[:, None] * sums[..., T]) / spread.n[:, None]


def _unevenly_lit(regions: _Spread) -> _Spread:
    """The pooled sums, as they would be if each region had an offset of its own, and a gain near the common one."""
    pooled = _Spread(*(sums.sum(axis=1) for sums in regions))
    gain = np.maximum(pooled.st / pooled.tt, 0)[:, None]
    explained = np.maximum(pooled.ss - regions.residual(gain / UNEVEN_GAIN, gain * UNEVEN_GAIN).sum(axis=1), 0)
    return pooled._replace(st=np.sqrt(explained * pooled.tt))


def _scattered(blocks: Doubles, whole: _Spread) -> Doubles:
    """By least trimmed squares."""
    kept = np.ones((len(blocks), ACROSS**2), bool)
    for _ in range(3):
        gain, offsets = _line(np.einsum("ncbk,nb->nck", blocks, kept))
        g, o = gain[:, None, None], offsets[..., None]
        fitted = g * (g * blocks[..., TT] + 2 * o * blocks[..., T]) + o * o * blocks[..., N]
        residuals = (blocks[..., SS] - 2 * (g * blocks[..., ST] + o * blocks[..., S]) + fitted).sum(axis=1)
        kept = residuals <= _quantile(residuals, blocks[:, 0, :, N], 0.75)[:, None]
    return np.asarray((residuals * kept).sum(axis=1) / (residuals.sum(axis=1) + MIN_UNEXPLAINED * whole.ss))


def _miscoloured(sums: Doubles) -> Doubles:
    if sums.shape[1] == 1:
        return np.zeros(len(sums))
    luminance, chroma = _Spread.of(sums[:, :1]), _Spread.of(sums[:, 1:])
    low, high = (share * np.sqrt(luminance.ss / luminance.tt) for share in CHROMA_GAINS)
    wrong = np.minimum(chroma.residual(low, high) / np.maximum(chroma.ss, low**2 * chroma.tt), 1)
    share = np.maximum(chroma.ss / (chroma.ss + luminance.ss), chroma.tt / (chroma.tt + luminance.tt))
    # Light that spoils the luminance spoils the colour too.
    return np.asarray(wrong * np.maximum(share - 2 * luminance.unexplained(), 0))


def _visible(blocks: Doubles, local: _Spread, noise: Doubles) -> Doubles:
    """A block agrees if one of its windows does, at up to twice or half the usual gain."""
    usual = np.maximum(_quantile(local.st / local.tt, local.tt, 0.5), 0.3 * np.sqrt(local.ss.sum(1) / local.tt.sum(1)))[
        :, None
    ]
    excess = local.residual(usual / 2, usual * 2) - 2 * local.n * noise[:, None]
    mean_energy = local.n * (local.tt.sum(axis=1) / local.n.sum(axis=1))[:, None]
    agrees = excess < WINDOW_TOLERANCE * usual**2 * (local.tt + 0.2 * mean_energy)
    shown = (blocks[:, 0, :, N] * _around_blocks(agrees).any(axis=0)).sum(axis=1)
    return np.asarray(np.minimum(shown / blocks[:, 0, :, AREA].sum(axis=1), 1))


def _misfit(blocks: Doubles, whole: _Spread, white: Doubles, detail: Doubles) -> Doubles:
    """Noise is the white part of the residual, as it is where the detail lies: resampling adds to it there."""
    overall = blocks[..., NOISE].sum(axis=(1, 2)) / np.maximum(blocks[:, 0, :, NOISE_N].sum(axis=1), 1e-6)
    noise, floor = np.minimum(_quantile(white, detail, 0.5), overall), 0.002 * whole.ss / whole.n
    return np.asarray((whole.unexplained() * whole.ss / whole.n + floor) / (noise + floor))


def _add_partial_fit(found: Agreements, blocks: Doubles, local: _Spread, noise: Doubles) -> Doubles:
    detail = np.sqrt(_around_blocks(local.tt).max(axis=0)) * blocks[:, 0, :, N]
    found["detail"] = detail / (detail.sum(axis=1, keepdims=True) + 1e-30)
    by_kind, rows = np.moveaxis(blocks[..., : TT + 1], 3, 0), np.arange(len(blocks))
    # Each kind of sum stays contiguous, which makes all that follows several times faster.
    sums = np.moveaxis((by_kind.reshape(-1, ACROSS**2) @ _PARTS).reshape(*by_kind.shape[:3], -1), 0, 3)
    parts = _Spread.of(sums)
    shares = np.minimum(parts.n / blocks[:, 0, :, AREA].sum(axis=1, keepdims=True), found["detail"] @ _PARTS)
    merits = unit_llr(parts.unexplained() + 0.003) * shares * (shares >= MIN_PART)
    found["occluder"] = best = merits.argmax(axis=1)
    part, whole = _Spread(*(each[rows, best] for each in parts)), _Spread.of(blocks[:, :1].sum(axis=2))
    found["part_share"] = shares[rows, best]
    found["closest_part"] = found["part_unexplained"] = np.where(merits[rows, best] > 0, part.unexplained(noise), 1)
    found["likelihood"] = np.maximum(found["likelihood"], merits[rows, best] - OCCLUDER_COST)
    gain, offsets = _line(sums[rows, :1, best])
    tolerance = 1.5 * np.sqrt(part.unexplained() * part.ss / part.n) + 0.05 * np.abs(gain) * np.sqrt(whole.tt / whole.n)
    return np.column_stack([gain, offsets[:, 0], tolerance])
