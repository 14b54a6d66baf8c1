"""OpenCV's fisheye lens: a ray at the angle t from the axis lands at the radius t (1 + k1 t^2 + ... + k4 t^8)."""

import math

import numpy as np
from numpy.polynomial import Polynomial

from infocons_dist.arrays import Doubles
from infocons_dist.solid.geometry.vectors import norms

MAX_ANGLE = math.radians(85)  # the search works in an image plane, which rays at 90 degrees never meet


def project(points: Doubles, coefficients: Doubles) -> Doubles:
    """Where points (..., 3) in the camera's frame land, in focal lengths from the principal point."""
    aside = norms(points[..., :2])
    radii = _radius(coefficients)(np.arctan2(aside, points[..., 2]))
    return np.asarray(points[..., :2] * (radii / np.maximum(aside, 1e-300))[..., None])


def undistort(places: Doubles, coefficients: Doubles) -> Doubles:
    """The x / z and y / z of the rays that land at `places`; NaN past MAX_ANGLE, or where the polynomial turns back."""
    radius, radii = _radius(coefficients), norms(places)
    table = np.linspace(0, MAX_ANGLE, 1024)
    table = table[np.logical_and.accumulate(radius.deriv()(table) > 0)]
    angles = np.interp(radii, radius(table), table, right=np.nan)
    angles -= (radius(angles) - radii) / radius.deriv()(angles)  # one step of Newton's method squares the error
    return np.asarray(places * (np.tan(angles) / np.maximum(radii, 1e-300))[..., None])


def _radius(coefficients: Doubles) -> Polynomial:
    return Polynomial(np.kron([1, *coefficients], [0, 1]))
