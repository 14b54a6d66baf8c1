"""Triangles drawn with a depth buffer."""

import math

from numba import types

from infocons_dist.arrays import Doubles, Floats, Ints
from infocons_dist.compiled.jit import kernel, reads, writes


@kernel(reads("f8", 2), reads("i4", 2), writes("f4", 2), writes("i4", 2))
def rasterise(corners: Doubles, triangles: Ints, nearness: Floats, owners: Ints) -> None:
    """Writes to each pixel the nearest triangle that covers its centre, if that is nearer than what is there.

    `corners` holds x, y and a nearness that is linear in the image, such as one over the depth.
    """
    height, width = owners.shape
    for face in range(len(triangles)):
        a, b, c = triangles[face, 0], triangles[face, 1], triangles[face, 2]
        ax, ay, bx, by, cx, cy = (
            corners[a, 0],
            corners[a, 1],
            corners[b, 0],
            corners[b, 1],
            corners[c, 0],
            corners[c, 1],
        )
        area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay)
        if not abs(area) > 1e-12:
            continue
        left, right = math.ceil(max(min(ax, min(bx, cx)), 0.0)), math.floor(min(max(ax, max(bx, cx)), width - 1.0))
        top, bottom = math.ceil(max(min(ay, min(by, cy)), 0.0)), math.floor(min(max(ay, max(by, cy)), height - 1.0))
        inverse = 1 / area
        for y in range(top, bottom + 1):
            for x in range(left, right + 1):
                p = ((x - ax) * (cy - ay) - (cx - ax) * (y - ay)) * inverse
                q = ((bx - ax) * (y - ay) - (x - ax) * (by - ay)) * inverse
                if p >= -1e-9 and q >= -1e-9 and p + q <= 1 + 1e-9:
                    near = corners[a, 2] * (1 - p - q) + corners[b, 2] * p + corners[c, 2] * q
                    if near > nearness[y, x]:
                        nearness[y, x], owners[y, x] = near, face


@kernel(reads("i4", 2), reads("f4", 2), reads("f4", 2), reads("f8", 2), types.float64, writes("f4", 3))
def fill_layers(owners: Ints, depths: Floats, looks: Floats, rotation: Doubles, focal: float, layers: Floats) -> None:
    """Writes to each covered pixel 1, its face's normal turned towards the camera, its three colours and its depth.

    `looks` holds each face's normal and colours. The optical axis goes through the middle of the image.
    """
    middle = (len(owners) - 1) / 2
    for y in range(len(owners)):
        for x in range(len(owners)):
            face = owners[y, x]
            if face >= 0:
                for k in range(3):
                    turned = rotation[k, 0] * looks[face, 0] + rotation[k, 1] * looks[face, 1]
                    layers[y, x, 1 + k] = turned + rotation[k, 2] * looks[face, 2]
                    layers[y, x, 4 + k] = looks[face, 3 + k]
                if layers[y, x, 1] * (x - middle) + layers[y, x, 2] * (y - middle) + layers[y, x, 3] * focal > 0:
                    for k in range(1, 4):
                        layers[y, x, k] = -layers[y, x, k]
                layers[y, x, 0], layers[y, x, 7] = 1, depths[y, x]
