"""The search by appearance on meshes and scenes that were not fitted to: recall, false alarms and covariance."""

import argparse
import math

import numpy as np
import solid_photographs as drawn
from scipy.stats import chi2
from solid_fit import STRANGERS, rightness

import infocons_dist as ic
from infocons_dist.solid import synthetic
from infocons_dist.solid.appearance.prepared import appearance_of
from infocons_dist.solid.locate.fusion import of_surface
from infocons_dist.solid.pose import pose_of

MODELS = range(200, 205)
RATES = (1, 0.1, 0.01)


def in_photographs(scenes):
    present, absent = [], []
    for number in MODELS:
        solid, radius = drawn.model(number), drawn.surface(number).radius
        space = ic.RigidSpace(drawn.CAMERA, (6 * radius, 30 * radius))
        finder, mesh = ic.Finder([solid], space), appearance_of(solid, space, space.distance, {})
        for k in range(scenes):
            seed, is_grey = 200_000 + 1000 * number + k, solid.colours is None and k % 2 == 0
            image, (shown,) = drawn.scene(seed, [number], [number], STRANGERS, is_grey)
            (match,) = finder.find(image, 1, math.inf)
            is_right = rightness(of_surface(match.matrix, mesh)[None], shown.pose, mesh)[0] > math.exp(-2)
            present.append((shown.visible, is_right, is_right and match.significance >= 2))
            matches = finder.find(drawn.scene(seed + 500, [], [number], STRANGERS, is_grey)[0], false_alarms=1)
            absent.append([sum(one.significance >= -math.log10(rate) for one in matches) for rate in RATES])
    visible, found, reported = np.array(present).T
    for name, some in (("over 70 %", visible > 0.7), ("at most 70 %", visible <= 0.7)):
        print(
            f"{name} visible: {some.sum()} scenes, {found[some].sum():.0f} found, {reported[some].sum():.0f} reported"
        )
    print(f"{len(absent)} scenes without the object: false matches at {RATES}: {np.sum(absent, axis=0)}")


def covariance(views):
    """Matt meshes in front of polygons. Those with a symmetry are left out, since they have no one true pose."""
    rng, squares = np.random.default_rng(0), []
    knob = synthetic.knob().faces
    bent = knob * [1, 0.7, 1] + knob[..., 2:] ** 2 * [0.006, 0.003, 0]
    for solid in (ic.Solid(faces=bent), *synthetic.blocks()[:2]):
        finder = ic.Finder([solid], ic.RigidSpace(synthetic.CAMERA, synthetic.DISTANCE))
        for _ in range(views):
            truth = synthetic.block_pose(solid, rng)
            (match,) = finder.find(synthetic.render(solid, truth, synthetic.backdrop(rng), rng), 1, math.inf)
            miss = np.subtract(match.pose, pose_of(truth))
            if np.abs(match.matrix - truth)[:, :3].max() < 0.1:
                squares.append(miss @ np.linalg.solve(match.covariance, miss))
    inside = np.array(squares) < chi2.ppf(0.95, 6)
    print(f"Of {3 * views} renderings, {len(inside)} are found, and the 95 % region holds {inside.sum()}.")
    print(f"It would hold 95 % with CORRELATED times {np.quantile(squares, 0.95) / chi2.ppf(0.95, 6):.2f}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=8, help="for each of five meshes, with it and without")
    parser.add_argument("--views", type=int, default=20, help="of each of three meshes, for the covariance")
    arguments = parser.parse_args()
    if arguments.views:
        covariance(arguments.views)
    if arguments.scenes:
        in_photographs(arguments.scenes)


if __name__ == "__main__":
    main()
