"""The pose of a known block from one image, and from two whose cameras are not quite where the rig says."""

import numpy as np
from scipy.spatial.transform import Rotation
from solid_scenes import BLOCKS, backgrounds, best_match, block_views, is_right, options

import infocons_dist as ic
from infocons_dist.solid.pose import composed
from infocons_dist.solid.synthetic import CAMERA, DISTANCE, render

VERGENCE, ANGLE_ERROR, POSITION_ERROR = np.radians(30), 0.003, 1.0


def main():
    arguments = options(__doc__, views=400)
    rng = np.random.default_rng(arguments.seed + 1)
    turn, focus = Rotation.from_rotvec([0, VERGENCE, 0]).as_matrix(), np.array([0, 0, np.mean(DISTANCE)])
    second = np.column_stack([turn, focus - turn @ focus])
    rig = ic.Rig([CAMERA, CAMERA], [np.eye(3, 4), second], ANGLE_ERROR, POSITION_ERROR)
    finders = {
        (kind, views): {s.label: ic.Finder([s], ic.RigidSpace(camera, DISTANCE, features=kind)) for s in BLOCKS}
        for kind in ("lines", "points")
        for views, camera in ((1, CAMERA), (2, rig))
    }
    results, others = {key: [] for key in finders}, backgrounds(arguments.backgrounds, rng)
    for solid, truth, image in block_views(arguments):
        slip = Rotation.from_rotvec(rng.normal(0, ANGLE_ERROR, 3)).as_matrix()
        actual = composed(np.column_stack([slip, rng.normal(0, POSITION_ERROR, 3)]), second)
        images = [image, render(solid, composed(actual, truth), next(others), rng)]
        for (kind, views), by_label in finders.items():
            match, seconds = best_match(by_label[solid.label], images[:views])
            results[kind, views].append((match is not None and is_right(solid, truth, match.matrix), seconds))
    for (kind, views), rows in results.items():
        right, seconds = np.sum(rows, axis=0)
        print(f"{kind}, {views} view(s): {right:.0f} of {len(rows)} right, {1000 * seconds / len(rows):.0f} ms")


if __name__ == "__main__":
    main()
