"""The rotations that leave a surface looking as it does, within a tolerance."""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from infocons_dist.arrays import Doubles
from infocons_dist.solid.geometry.vectors import norms, unit
from infocons_dist.solid.model.surface import area_vectors

TOLERANCE = 0.025  # of the radius
COLOUR_TOLERANCE = 50.0  # levels
MAX_MISFITS = 0.04  # the share of the surface that a symmetry may leave outside the tolerances
STEPS = 360  # the turns that stand for a continuous symmetry
_SAMPLES, _PROBES, _MAX_TRIALS = 20_000, 1500, 120
_DISTINCT = np.radians(5)
_ANY_ANGLES = np.array([0.37, 0.93, 1.41, 2.2, 2.9])


class _Samples:
    """Points spread evenly over a surface, against which rotations are tried."""

    def __init__(self, faces: Doubles, colours: Doubles | None) -> None:
        rng, vectors = np.random.default_rng(0), area_vectors(faces)
        areas = norms(vectors).cumsum()
        chosen = rng.permutation(np.searchsorted(areas, (np.arange(_SAMPLES) + 0.5) / _SAMPLES * areas[-1]))
        self.points = np.einsum("nc,nck->nk", rng.dirichlet(np.ones(3), _SAMPLES), faces[chosen])
        self._normals, self._colours = unit(vectors[chosen]), None if colours is None else colours[chosen]
        self._tree, self._spacing = KDTree(self.points), float(np.sqrt(areas[-1] / _SAMPLES))

    def misfits(self, rotations: Doubles, count: int, slack: float = 1.0) -> Doubles:
        """For each rotation, the share of `count` points that it takes off the surface, or onto another colour."""
        turned, reach = self.points[:count] @ rotations.mT, slack * TOLERANCE + 1.5 * self._spacing
        gaps, nearest = self._tree.query(turned, distance_upper_bound=reach)
        nearest = nearest % _SAMPLES
        heights = np.abs(((turned - self.points[nearest]) * self._normals[nearest]).sum(axis=2))
        off = np.isinf(gaps) | (heights > slack * TOLERANCE)
        if self._colours is not None:
            off |= np.abs(self._colours[nearest] - self._colours[:count]).max(axis=2) > COLOUR_TOLERANCE
        return np.asarray(off.mean(axis=1))

    def holds(self, rotations: Doubles) -> bool:
        return bool((self.misfits(rotations, _PROBES) <= MAX_MISFITS).all())

    def improved(self, rotation: Doubles) -> Doubles:
        """The rotation after some steps of point-to-plane ICP."""
        for _ in range(5):
            turned = self.points[:250] @ rotation.T
            nearest = self._tree.query(turned)[1]
            heights = ((self.points[nearest] - turned) * self._normals[nearest]).sum(axis=1)
            rows = np.cross(turned, self._normals[nearest])
            weighted = rows.T / (1 + (heights / TOLERANCE) ** 2)
            step = np.linalg.solve(weighted @ rows + 0.01 * np.eye(3), weighted @ heights)
            rotation = Rotation.from_rotvec(step).as_matrix() @ rotation
        return rotation


def turns_about(axis: Doubles, angles: Doubles) -> Doubles:
    return np.asarray(Rotation.from_rotvec(np.outer(angles, unit(axis))).as_matrix())


def all_turns_about(axis: Doubles) -> Doubles:
    """The rotations that stand for a continuous symmetry, the identity first."""
    return turns_about(axis, 2 * np.pi * np.arange(STEPS) / STEPS)


def principal_axes(faces: Doubles) -> tuple[Doubles, Doubles]:
    """The surface's second moments about the origin, ascending, and their axes as rows."""
    weights, sums = norms(area_vectors(faces)), faces.sum(axis=1)
    moments = np.einsum("t,tci,tcj->ij", weights, faces, faces, optimize=True) + (sums.T * weights) @ sums
    values, axes = np.linalg.eigh(moments / (12 * weights.sum()))
    return values, axes.T


def free_axes_of(symmetries: Doubles) -> Doubles:
    """The axes (0, 1 or 3, 3) about which these rotations stand for every turn."""
    vectors = Rotation.from_matrix(symmetries).as_rotvec()
    axes = unit(vectors[np.abs(norms(vectors) * STEPS / (2 * np.pi) - 1) < 0.01])
    return np.eye(3) if len(axes) and np.abs(axes @ axes[0]).min() < 0.9 else axes[:1]


def surface_symmetries(faces: Doubles, colours: Doubles | None) -> Doubles:
    """The rotations (k, 3, 3) that keep a surface of radius 1, with its centroid at the origin; the identity first."""
    samples, (moments, axes) = _Samples(faces, colours), principal_axes(faces)
    free = [k for k, axis in enumerate(axes) if samples.holds(turns_about(axis, _ANY_ANGLES))]
    if len(free) > 1:
        return np.concatenate([np.eye(3)[None], *(all_turns_about(axis)[1:] for axis in axes)])
    if free:
        turns, reversal = all_turns_about(axes[free[0]]), turns_about(axes[free[0] - 1], np.array([np.pi]))
        return np.concatenate([turns, turns @ reversal]) if samples.holds(reversal) else turns
    return _discrete(samples, _trials(moments, axes))


def _trials(moments: Doubles, axes: Doubles) -> Doubles:
    """Rotations near all that keep the second moments, as any symmetry must."""
    alike = moments[:-1] > 0.85 * moments[1:]
    trials = [turns_about(axis, np.array([np.pi])) for axis in axes]
    for odd in np.array([2, 0])[alike]:
        turns = all_turns_about(axes[odd])
        trials += [turns, turns @ trials[1]]
    if alike.all():
        trials.append(Rotation.random(4000, rng=0).as_matrix())
    return np.concatenate(trials)


def _discrete(samples: _Samples, trials: Doubles) -> Doubles:
    """The distinct symmetries near the best of the trials."""
    misfits = samples.misfits(trials, 60, slack=2) + samples.misfits(trials, 60) / 2
    tried, found = [np.eye(3)], [np.eye(3)]
    for trial in trials[np.argsort(misfits, kind="stable")][: (misfits < 0.75).sum()]:
        if len(tried) < _MAX_TRIALS and _is_new(trial, tried + found):
            tried.append(trial)
            if _is_new(rotation := samples.improved(trial), found) and samples.holds(rotation[None]):
                found.append(rotation)
    for rotation in (first @ second for first in found[1:25] for second in found[1:25]):
        if _is_new(rotation, found) and samples.holds(rotation[None]):
            found.append(rotation)
    return np.array(found)


def _is_new(rotation: Doubles, known: list[Doubles]) -> bool:
    return bool(np.tensordot(known, rotation).max() < 1 + 2 * np.cos(_DISTINCT))
