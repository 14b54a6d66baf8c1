"""A camera's noise, from repeated frames of a still scene (Betke and Makris, section 2).

A residual from the mean of n frames has these shares of the noise's second, third and fourth cumulants:

    (n - 1) / n,   (n - 1) (n - 2) / n^2,   (n - 1) (n^2 - 3 n + 3) / n^3
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infocons_dist.errors import InputError
from infocons_dist.files.pixels import split_alpha

MIN_FRAMES = 3
_BANDS = 5  # of brightness, with equal numbers of pixels


@dataclass(frozen=True)
class CameraNoise:
    """The paper's model holds for skew 0, kurtosis 3, no correlation and one deviation at every brightness."""

    frames: int
    sigma: float
    skew: float
    kurtosis: float
    correlation: dict[str, float]  # with the next pixel "across", the next "down", and the next frame in "time"
    by_brightness: list[tuple[float, float]]  # mean brightness and sigma, from dark to bright
    left_out: float  # the share of pixels that are clipped or not finite in some frame

    @property
    def warnings(self) -> list[str]:
        """Where the camera departs from white Gaussian noise, on which the bounds rest."""
        sigmas = [sigma for _, sigma in self.by_brightness]
        checks = {
            "it is not Gaussian": abs(self.skew) > 0.5 or abs(self.kurtosis - 3) > 1,
            "neighbouring pixels are correlated": max(abs(self.correlation[way]) for way in ("across", "down")) > 0.1,
            "successive frames are correlated": abs(self.correlation["time"]) > 0.1,
            "it depends on brightness": max(sigmas) > 1.5 * min(sigmas),
        }
        return [warning for warning, applies in checks.items() if applies]

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {"warnings": self.warnings}


def measure_noise(frames: Sequence[NDArray[Any]]) -> CameraNoise:
    """The noise of three or more frames of one size, in the order taken. Colour channels are pooled."""
    pictures, n = _checked(frames), len(frames)
    usable = np.logical_and.reduce([_is_measured(picture) for picture in pictures])
    mean = sum((np.where(usable, picture, 0).astype(np.float64) for picture in pictures), np.zeros(usable.shape)) / n
    squares, sums = _residual_sums(np.where(usable, picture - mean, 0) for picture in pictures)
    if not squares.sum() > 1e-24 * np.vdot(mean, mean):
        raise InputError("the frames show no noise: they are copies of one picture, or clipped everywhere")
    second, third, fourth = np.array([squares.sum(), sums["cubes"], sums["fourths"]]) / (n * usable.sum())
    variance = second * n / (n - 1)
    pairs = {"across": usable[:, 1:] & usable[:, :-1], "down": usable[1:] & usable[:-1]}
    correlation = {way: float(sums[way] / (n * max(1, both.sum()) * second)) for way, both in pairs.items()}
    return CameraNoise(
        frames=n,
        sigma=math.sqrt(variance),
        skew=float(third * n**2 / ((n - 1) * (n - 2)) / variance**1.5),
        kurtosis=float(3 + (fourth - 3 * second**2) * n**3 / ((n - 1) * (n**2 - 3 * n + 3)) / variance**2),
        correlation=correlation | {"time": float(1 - sums["steps"] / (2 * squares.sum()))},  # von Neumann's ratio
        by_brightness=_by_brightness(mean[usable], squares[usable] / (n - 1)),
        left_out=float(1 - usable.mean()),
    )


def _residual_sums(residuals: Iterable[NDArray[np.float64]]) -> tuple[NDArray[np.float64], dict[str, float]]:
    """Each pixel's sum of squares, and sums over all pixels. One frame at a time is held in float64."""
    squares, previous = np.zeros(()), None
    sums: dict[str, float] = defaultdict(float)
    for residual in residuals:
        squared = residual**2
        sums["cubes"] += np.vdot(squared, residual)
        sums["fourths"] += np.vdot(squared, squared)
        sums["across"] += np.vdot(residual[:, 1:], residual[:, :-1])
        sums["down"] += np.vdot(residual[1:], residual[:-1])
        sums["steps"] += 0 if previous is None else np.sum((residual - previous) ** 2)
        squares, previous = squares + squared, residual
    return squares, sums


def _checked(frames: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    if len(frames) < MIN_FRAMES:
        raise InputError(f"frames: noise is measured from {MIN_FRAMES} or more, not {len(frames)}")
    pictures = [split_alpha(np.asarray(frame))[0] for frame in frames]
    for number, picture in enumerate(pictures, 1):
        if picture.shape != pictures[0].shape:
            raise InputError(f"frames: number {number} has shape {picture.shape}, the first {pictures[0].shape}")
    return pictures


def _is_measured(picture: NDArray[Any]) -> NDArray[np.bool_]:
    if picture.dtype.kind not in "ui":
        return np.asarray(np.isfinite(picture))
    return np.asarray((picture > np.iinfo(picture.dtype).min) & (picture < np.iinfo(picture.dtype).max))


def _by_brightness(means: NDArray[np.float64], variances: NDArray[np.float64]) -> list[tuple[float, float]]:
    bands = np.array_split(np.argsort(means), min(_BANDS, len(means)))
    return [(float(means[band].mean()), math.sqrt(variances[band].mean())) for band in bands]
