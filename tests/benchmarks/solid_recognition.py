"""Which of four blocks is in the image, from corners and from segments (the paper's Table 2)."""

import numpy as np
from solid_scenes import BLOCKS, best_match, block_views, is_right, options

import infocons_dist as ic
from infocons_dist.solid.synthetic import CAMERA, DISTANCE


def main():
    arguments = options(__doc__, views=1600)
    finders = {kind: ic.Finder(BLOCKS, ic.RigidSpace(CAMERA, DISTANCE, features=kind)) for kind in ("points", "lines")}
    results = {kind: {solid.label: [] for solid in BLOCKS} for kind in finders}
    for solid, truth, image in block_views(arguments):
        for kind, finder in finders.items():
            match, seconds = best_match(finder, image)
            named = match is not None and match.label == solid.label
            placed = named and is_right(solid, truth, match.matrix)
            results[kind][solid.label].append((named, placed, placed and match.significance >= 2, seconds))
    for kind, classes in results.items():
        for label, rows in [*classes.items(), ("all", np.concatenate(list(classes.values())))]:
            named, placed, reported, seconds = np.mean(rows, axis=0)
            print(
                f"{kind:6} {label:5} class {named:.1%}, class and pose {placed:.1%}, "
                f"and over the default threshold {reported:.1%}, {seconds:.2f} s"
            )


if __name__ == "__main__":
    main()
