"""Searches for absent templates, and for damaged ones that are present. Constants are fitted to them."""

import math
import sys
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

import infocons_dist as ic
from infocons_dist.flat import synthetic
from infocons_dist.flat.model.polar_pose import affines_of
from infocons_dist.flat.model.pose import pose_of
from infocons_dist.search.match import Query

sys.path.append(str(Path(__file__).parents[1] / "flat"))
import manmade

SPACES = {
    "shifts": ic.AffineSpace(rotation=(0, 0), scale=(1, 1), stretch=1),
    "rigid": ic.AffineSpace(scale=(1, 1), stretch=1),
    "affine": ic.AffineSpace(),
}
PHOTOS = "astronaut.png camera.png chelsea.png coffee.png coins.png grass.png gravel.png brick.png ihc.png"
PHOTOS += " motorcycle_left.png rocket.jpg hubble_deep_field.jpg"


@cache
def backgrounds():
    """The photographs that come with scikit-image, and drawn clutter."""
    photos = [cv2.imread(str(files("skimage.data") / name), cv2.IMREAD_COLOR_RGB) for name in PHOTOS.split()]
    drawn = [synthetic.clutter((480, 640), np.random.default_rng(seed)) for seed in range(2)]
    return photos + [picture.clip(0, 255).astype(np.uint8) for picture in drawn]


class Drawn(NamedTuple):
    kind: str
    pixels: np.ndarray  # RGBA
    source: int = -1  # the background that it was cut from

    def template(self):
        grey = self.kind != "drawing" and not np.ptp(self.pixels[..., :3], axis=2).any()
        return ic.Template(self.pixels[..., 2:] if grey else self.pixels)


def patch(rng):
    while True:
        source, zoom = rng.integers(len(PHOTOS.split())), rng.uniform(1, 2.5)
        size = np.exp(rng.uniform(np.log(14), np.log(90)) + rng.normal(0, 0.2, 2)).astype(int)
        photo, (height, width) = backgrounds()[source], (size * zoom).astype(int)
        if height < photo.shape[0] and width < photo.shape[1]:
            top, left = rng.integers(0, np.subtract(photo.shape[:2], (height, width)))
            cut = photo[top : top + height, left : left + width]
            cut = cv2.resize(cut, size[::-1].tolist(), interpolation=cv2.INTER_AREA)
            cut = cut if rng.random() < 0.3 else np.repeat(cv2.cvtColor(cut, cv2.COLOR_RGB2GRAY)[..., None], 3, axis=2)
            if cut.std(axis=(0, 1)).mean() > 15:
                return Drawn("patch", cv2.cvtColor(cut, cv2.COLOR_RGB2RGBA), source)


def drawing(rng):
    signs, side = list(synthetic.draw_signs().values()), int(rng.integers(20, 64))
    return Drawn("drawing", cv2.resize(signs[rng.integers(len(signs))], (side, side), interpolation=cv2.INTER_AREA))


def glyph(rng):
    side = int(rng.integers(14, 48))
    image, font = Image.new("RGBA", (side, side), (240, 240, 240, 255)), ImageFont.load_default(0.9 * side)
    ImageDraw.Draw(image).text((side / 2, side / 2), rng.choice(list("A7o+Lg8=kR")), (20, 20, 20), font, "mm")
    return Drawn("glyph", np.array(image))


def silhouette(rng):
    mask = np.zeros((48, 48), np.uint8)
    while np.count_nonzero(mask) < 400:
        mask = cv2.fillConvexPoly(mask, cv2.convexHull(rng.integers(2, 46, (3, 2), np.int32)), 255, cv2.LINE_AA)
    return Drawn("silhouette", np.dstack([0 * mask] * 3 + [mask]))


KINDS = (patch, patch, patch, drawing, drawing, glyph, silhouette)


def tile(drawn, side, rng):
    """A square of a background that the template was not cut from."""
    sources = [k for k, each in enumerate(backgrounds()) if k != drawn.source and min(each.shape[:2]) > side]
    background = backgrounds()[rng.choice(sources)]
    top, left = rng.integers(0, np.subtract(background.shape[:2], side))
    return background[top : top + side, left : left + side]


def decision(finder, scene, query):
    """The search's own record of all that it verified, and its number of trials."""
    problem = finder.problem(scene, query)
    return problem.detect(lambda _, tasks: [problem.run(task) for task in tasks]), problem.trials


class Absent(NamedTuple):
    kind: str
    space: str
    side: int
    trials: float
    terms: np.ndarray  # of the best maxima
    unexplained: np.ndarray  # by each of them
    bandwidths: np.ndarray  # of the scene there, in the second band


def absent_searches(templates, rng):
    for number in range(templates):
        drawn = KINDS[number % len(KINDS)](rng)
        for name, space in SPACES.items():
            finder = ic.Finder([drawn.template()], space)
            for side in (side for side in (64, 64, 128, 128, 280, 400) if side > 1.25 * max(drawn.pixels.shape)):
                found, trials = decision(finder, tile(drawn, side, rng), Query(false_alarms=1))
                best = found.verified.take(places := np.argsort(-found.maxima.significance)[:1])
                seen = best.agreements["unexplained"], best.candidates["bandwidth"][:, 1]
                yield Absent(drawn.kind, name, side, trials, found.terms[places], *seen)


def lookalike_fits(scenes, rng):
    """What is unexplained where a crop of one form, keypad or page stands out from natural clutter in another."""
    kinds = (manmade.page, manmade.icons, manmade.diagram, manmade.codes)
    for number in range(scenes):
        source, scene = (kinds[number % len(kinds)](rng) for _ in range(2))
        top, left, height, width = *rng.integers(0, 170, 2), *rng.integers(28, 70, 2)
        if (crop := source[top : top + height, left : left + width]).std(axis=(0, 1)).mean() > 15:
            finder = ic.Finder([ic.Template(crop)], SPACES["rigid"])
            found, trials = decision(finder, scene, Query(false_alarms=1))
            clutter = finder.problem(scene, Query()).prepared.clutter
            expected = clutter.log_expected(np.maximum(found.terms, 0), found.maxima.classes, trials)
            yield from found.verified.agreements["unexplained"][expected < math.log(Query().false_alarms)]


def _faded(scene, rng):
    grey = scene.mean(axis=2, keepdims=True)
    return (grey + rng.uniform(0.3, 1) * (scene - grey)) * rng.uniform(0.9, 1.1, 3) * rng.uniform(0.25, 1)


def _damaged(scene, rng):
    """As a camera sees a thing that differs a little from its picture: bent, faded, unevenly lit, blurred and noisy."""
    field = [
        cv2.resize(rng.normal(0, 0.6, (12, 12)).astype(np.float32), scene.shape[1::-1], interpolation=2) for _ in "xy"
    ]
    rows, columns = np.indices(scene.shape[:2], np.float32)
    strength = np.float32(rng.choice([0, 1]))
    scene = cv2.remap(scene, columns + strength * field[0], rows + strength * field[1], cv2.INTER_CUBIC, None, 1)
    light = 1 + rng.uniform(0, 0.3) * np.tanh((columns - 64) / rng.uniform(4, 30))
    scene = cv2.GaussianBlur(_faded(scene, rng) * light[..., None], (0, 0), rng.uniform(0.3, 1.4))
    scene = (scene + rng.normal(0, rng.uniform(1, 8), scene.shape)).clip(0, 255).astype(np.uint8)
    return cv2.imdecode(cv2.imencode(".jpg", scene, (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(40, 100))))[1], 1)


class Present(NamedTuple):
    kind: str
    terms: np.ndarray
    agreement: np.ndarray
    error: np.ndarray  # of the pose
    match: ic.Match


def present_searches(templates, rng):
    """Only those in which the object is the best match."""
    for number in range(templates):
        drawn = KINDS[number % len(KINDS)](rng)
        finder, side = ic.Finder([drawn.template()]), math.sqrt(np.prod(drawn.pixels.shape[:2]))
        for _ in range(3):
            scale = np.clip(rng.uniform(16, 60) / side, 0.55, 1.8)
            pose = np.array(
                [[*rng.uniform(60, 68, 2), rng.uniform(-np.pi, np.pi), np.log(scale), *rng.normal(0, 0.04, 2)]]
            )
            matrix = affines_of(pose)[0]
            matrix[:, 2] -= matrix[:, :2] @ (np.array(drawn.pixels.shape[1::-1]) - 1) / 2
            true = pose_of(matrix, drawn.pixels.shape)
            scene = synthetic.render(tile(drawn, 128, rng), {"it": drawn.pixels}, [synthetic.Placement("it", true)])
            scene = _damaged(scene, rng)
            found, matches = decision(finder, scene, Query(1, 10))[0], finder.find(scene, 1, 10)
            if (
                matches
                and np.abs((matches[0].matrix - matrix) @ [[0, side], [0, side], [1, 1]]).max() < 0.15 * side * scale
            ):
                error, best = np.subtract(matches[0].pose, true), found.winners[0]
                error[2] = math.remainder(error[2], 360)
                yield Present(drawn.kind, found.terms[best], found.verified.agreements[best], error, matches[0])
