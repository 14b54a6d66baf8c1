"""A mesh's silhouette in a camera's image."""

import cv2
import numpy as np

from infocons_dist.arrays import Doubles
from infocons_dist.solid.appearance.render import Surface, drawn
from infocons_dist.solid.geometry.camera import Camera, Orthographic
from infocons_dist.solid.pose import moved

_SIDE = 1200  # pixels in which it is drawn


def silhouette(surface: Surface, matrix: Doubles, camera: Camera) -> list[Doubles]:
    """The closed polygons, each (n, 2) in pixels, around the mesh and its holes. `matrix` is the solid's pose."""
    points = moved(surface.centre + surface.radius * surface.vertices, matrix)
    ahead = isinstance(camera, Orthographic) | (points[:, 2] > 0.05 * surface.radius)
    if not ahead.any():
        return []
    pixels = camera.project(np.where(ahead[:, None], points, points[ahead][0]))
    zoom = (_SIDE - 5) / max(np.ptp(pixels, axis=0).max(), 1)
    corner, triangles = pixels.min(axis=0) - 2 / zoom, surface.triangles[ahead[surface.triangles].all(axis=1)]
    owners = drawn(np.insert((pixels - corner) * zoom, 2, 0, axis=1), triangles, (_SIDE, _SIDE))[1]
    contours = cv2.findContours((owners >= 0).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    polygons = (cv2.approxPolyDP(one, 1.0, True)[:, 0] for one in contours if cv2.contourArea(one) > zoom**2)
    return [np.asarray(polygon / zoom + corner, float) for polygon in polygons]
