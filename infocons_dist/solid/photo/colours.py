"""The probability that a colour in a picture is the object's, from histograms of the mesh and of the picture."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from infocons_dist.arrays import Doubles, Floats

_BINS = 32  # along each of the roots of R, G and B
_BIN_OF = (np.sqrt(np.arange(256) / 256) * _BINS).astype(np.uint16)
_SAMPLES = 200_000
_FLOOR = 0.01 / _BINS**3


def bins_of(levels: NDArray[Any]) -> NDArray[np.uint16]:
    """The histogram's bin for each RGB colour, of levels from 0 to 255."""
    bins = _BIN_OF.take(levels.astype(np.uint8))
    return np.asarray((bins[..., 0] * np.uint16(_BINS) + bins[..., 1]) * np.uint16(_BINS) + bins[..., 2])


def histogram_of(bins: NDArray[np.uint16]) -> Floats:
    """The smoothed share of the colours in each bin."""
    counts = np.bincount(bins.ravel(), minlength=_BINS**3).astype(np.float32) / np.float32(bins.size)
    return np.asarray(gaussian_filter(counts.reshape((_BINS,) * 3), 0.7)).ravel()


def mesh_histogram(colours: Doubles, areas: Doubles) -> Floats:
    """The histogram of a mesh's colours under any exposure, white balance, saturation and black level."""
    rng = np.random.default_rng(0)
    logs = np.log(colours[rng.choice(len(colours), _SAMPLES, p=areas / areas.sum())] + 2)
    means = logs.mean(axis=1, keepdims=True)
    logs = means + (logs - means) * rng.lognormal(0, 0.2, means.shape)
    logs += rng.normal(-0.25, 0.45, means.shape) + rng.normal(0, 0.09, logs.shape)
    return histogram_of(bins_of((np.exp(logs) + rng.normal(-4, 10, means.shape)).clip(0, 255)))


def object_odds(mesh: Floats, scene: Floats) -> Floats:
    """For each bin, the probability that its colour is the object's, if object and clutter are equally likely."""
    return np.asarray(mesh / (mesh + scene + np.float32(_FLOOR)))
