"""Other ways to find a template. Each takes a template and a space, and gives a search from a scene to a 2x3 matrix."""

import itertools

import cv2
import numpy as np
from scipy.optimize import dual_annealing

import infocons_dist as ic
from infocons_dist.flat.model.polar_pose import affines_of


def ours(template, space, max_matches=1):
    finder = ic.Finder([ic.Template(template)], space)
    return lambda scene: next((match.matrix for match in finder.find(scene, max_matches, np.inf)), None)


def ours_without_a_count(template, space):
    """Not told that there is one object, so it never stops after the quick scan."""
    finder = ic.Finder([ic.Template(template)], space)
    return lambda scene: next((match.matrix for match in finder.find(scene)), None)


def refined(template, scene, matrix):
    """ECC's correlation and matrix. It works on the scene as the template sees it, with a margin."""
    margin = np.array([[1, 0, 12], [0, 1, 12], [0, 0, 1]], np.float32)
    scene_from_patch = matrix @ np.linalg.inv(margin)
    size = (template.shape[1] + 24, template.shape[0] + 24)
    patch = cv2.warpAffine(scene, scene_from_patch, size, flags=cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR)
    try:
        score, change = cv2.findTransformECC(
            template, patch, margin[:2].copy(), cv2.MOTION_AFFINE, (3, 30, 1e-4), None, 3
        )
    except cv2.error:  # it did not converge
        return -1, matrix
    return score, scene_from_patch @ np.vstack([change, [0, 0, 1]])


def _by_features(template, on_template, on_scene):
    points, descriptors = on_template.detectAndCompute(template, None)

    def search(scene):
        found, described = on_scene.detectAndCompute(scene, None)
        if len(points) < 3 or len(found) < 3:
            return None
        pairs = [a for a, b in cv2.BFMatcher().knnMatch(descriptors, described, 2) if a.distance < 0.8 * b.distance]
        if len(pairs) < 3:
            return None
        here, there = np.float32([(points[pair.queryIdx].pt, found[pair.trainIdx].pt) for pair in pairs]).swapaxes(0, 1)
        matrix = cv2.estimateAffine2D(here.copy(), there.copy(), ransacReprojThreshold=3)[0]
        return None if matrix is None else refined(template, scene, matrix)[1]

    return search


def sift(template, _):
    return _by_features(template, cv2.SIFT_create(), cv2.SIFT_create())


def asift(template, _):
    """Only the template is tilted, beforehand, which is far quicker than tilting the scene too."""
    return _by_features(template, cv2.AffineFeature_create(cv2.SIFT_create()), cv2.SIFT_create())


def _centred(pose, template):
    matrix = affines_of(np.array([pose], float))[0]
    matrix[:, 2] -= matrix[:, :2] @ (np.array(template.shape[::-1]) - 1) / 2
    return matrix


def sweep(template, space):
    """matchTemplate on the central square, 16 samples wide, at every 12 degrees and 13 % of scale; ECC on the best."""
    step = min(template.shape) / 16 / 1.3
    scales = np.geomspace(*space.scale, 1 + round(np.log(space.scale[1] / space.scale[0]) / 0.125))
    angles, soft = np.radians(np.arange(*space.rotation, 12)), cv2.GaussianBlur(template, (0, 0), step / 2)
    replicas = [cv2.warpAffine(soft, _centred([7.5, 7.5, a, -np.log(step), 0, 0], template), (16, 16)) for a in angles]

    def search(scene):
        starts = []
        for scale in scales:
            level = step * scale
            small = cv2.resize(scene, None, fx=1 / level, fy=1 / level, interpolation=cv2.INTER_AREA)
            for angle, replica in zip(angles, replicas, strict=True):
                _, score, _, corner = cv2.minMaxLoc(cv2.matchTemplate(small, replica, cv2.TM_CCOEFF_NORMED))
                starts.append((score, [*(np.add(corner, 8) * level - 0.5), angle, np.log(scale), 0, 0]))
        best = itertools.islice(sorted(starts, reverse=True), 10)
        return max((refined(template, scene, _centred(pose, template)) for _, pose in best), key=lambda fit: fit[0])[1]

    return search


def annealing(template, space):
    """The paper's optimiser: SciPy's simulated annealing on the correlation, 16 samples wide; then ECC."""
    small = cv2.resize(template, (16, 16), interpolation=cv2.INTER_AREA).astype(np.float32).ravel()
    small = (small - small.mean()) / np.linalg.norm(small - small.mean())
    (across, down), reach = np.array(template.shape[::-1]) / 16, np.sinh(np.log(space.stretch) / 2) + 1e-6
    template_from_small = np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])

    def search(scene):
        soft = cv2.GaussianBlur(scene.astype(np.float32), (0, 0), 0.4 * min(across, down))

        def cost(pose):
            patch = cv2.warpAffine(
                soft,
                _centred(pose, template) @ template_from_small,
                (16, 16),
                flags=cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR,
            )
            return -float(patch.ravel() @ small) / (16 * patch.std() + 1e-3)

        bounds = [
            (0, scene.shape[1]),
            (0, scene.shape[0]),
            np.radians(space.rotation),
            np.log(space.scale),
            *[(-reach, reach)] * 2,
        ]
        best = dual_annealing(cost, bounds, maxiter=2000, no_local_search=True, rng=0)
        return refined(template, scene, _centred(best.x, template))[1]

    return search
