"""Transition probabilities between model features, for observed features that come in contour order."""

import numpy as np
from scipy.spatial.distance import cdist

from infocons_dist.arrays import Doubles
from infocons_dist.solid.model.solid import Solid

TO_NEIGHBOUR = 0.7


def transitions_of(solid: Solid) -> Doubles:
    """The solid's transition matrix, with rows that sum to 1. If it has none, one that favours neighbours."""
    transitions = solid.transitions
    if transitions is None:
        near = _neighbours(solid) * solid.weights
        near /= np.maximum(near.sum(axis=1, keepdims=True), 1e-300)
        transitions = TO_NEIGHBOUR * near + (1 - TO_NEIGHBOUR) * solid.weights / solid.weights.sum()
    return np.asarray(transitions / transitions.sum(axis=1, keepdims=True))


def affinities_of(transitions: Doubles, weights: Doubles) -> Doubles:
    """The transition probabilities divided by the probabilities under independent assignments."""
    return np.asarray(transitions * (weights.sum() / weights))


def _neighbours(solid: Solid) -> Doubles:
    """The adjacency matrix of the model's features: edges that touch, and points that an edge joins.

    In a model without edges, the points are taken to be listed along a closed contour.
    """
    n, tolerance = len(solid.points), 0.01 * solid.radius
    near = np.zeros((len(solid.weights),) * 2)
    starts, stops = solid.edges[:, 0], solid.edges[:, 1]
    near[n:, n:] = np.any([cdist(a, b) < tolerance for a in (starts, stops) for b in (starts, stops)], axis=0)
    if len(solid.edges):
        near[:n, :n] = (cdist(solid.points, starts) < tolerance).astype("f4") @ (cdist(stops, solid.points) < tolerance)
    else:
        near[:n, :n] = np.roll(np.eye(n), 1, axis=1)
    return np.asarray((near + near.T) > 0, float)
