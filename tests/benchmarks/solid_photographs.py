"""Drawn meshes, and photograph-like scenes of them: in front of scikit-image's photographs, print and other solids.

What is photographed is never quite the model. Its shape is a little off, its colours are seen under another light, and
it may carry print that the model lacks. It has gloss and shadows, and is often partly hidden.
"""

import colorsys
from functools import cache
from itertools import pairwise, product
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation
from skimage import data, measure

import infocons_dist as ic
from infocons_dist.solid import synthetic
from infocons_dist.solid.appearance.render import drawn, surface_of
from infocons_dist.solid.geometry.vectors import norms, unit
from infocons_dist.solid.model.surface import area_vectors

WIDTH, HEIGHT, FOCAL = 512, 384, 600.0
CAMERA = ic.Pinhole([[FOCAL, 0, 255.5], [0, FOCAL, 191.5], [0, 0, 1]])
SIZES = (42, 190)  # the least and greatest diameter in pixels
PHOTOGRAPHS = [
    "astronaut",
    "coffee",
    "chelsea",
    "rocket",
    "immunohistochemistry",
    "camera",
    "coins",
    "brick",
    "page",
    "text",
    "gravel",
    "clock",
]


class Shown(NamedTuple):
    model: int
    pose: np.ndarray  # of the model's `Surface`
    visible: float


def waves(points, rng, frequency, count=8):
    """Smooth noise of unit variance."""
    phases = points @ rng.normal(0, frequency, (3, count)) + rng.uniform(0, 7, count)
    return np.sin(phases).sum(axis=-1) * np.sqrt(2 / count)


def _primitive(points, rng, size, is_machined):
    """About the signed distance to an ellipsoid, a ring, a box or a cylinder."""
    turn = np.eye(3)[rng.permutation(3)] if is_machined else Rotation.random(rng=rng).as_matrix()
    shift = rng.uniform(-1, 1, 3) * (0.75 - size) * (rng.random(3) < (0.6 if is_machined else 1))
    x, y, z = np.moveaxis((points - shift.astype("f4")) @ turn.astype("f4"), -1, 0)
    a, b, c = (size * rng.uniform([0.8, 0.5, 0.3], [1.25, 1, 1])).tolist()
    match rng.choice(4, p=[0, 0.05, 0.5, 0.45] if is_machined else [0.55, 0.1, 0.15, 0.2]):
        case 0:
            return (np.sqrt((x / a) ** 2 + (y / b) ** 2 + (z / c) ** 2) - 1) * c
        case 1:
            return np.hypot(np.hypot(x, y) - a, z) - max(0.25 * c, 0.06)
        case 2:
            return np.maximum(np.maximum(np.abs(x) - a, np.abs(y) - 0.8 * b), np.abs(z) - 0.7 * c)
    return np.maximum(np.hypot(y, z) - 0.7 * b, np.abs(x) - a * rng.uniform(0.4, 1.3))


def _implicit(rng, is_machined):
    """The faces of a union of primitives, with holes if it is machined, and the primitive that each belongs to."""
    steps = np.linspace(-1.1, 1.1, 84 if is_machined else 64, dtype="f4")
    grid = np.stack(np.meshgrid(steps, steps, steps, indexing="ij"), axis=-1)
    sizes = [0.6, *rng.uniform(0.18, 0.45, rng.integers(2, 7))]
    fields = np.array([_primitive(grid, rng, size, is_machined) for size in sizes])
    softness = 0.004 if is_machined else rng.uniform(0.02, 0.07)
    field = -softness * np.logaddexp.reduce(-fields / softness)
    for _ in range(rng.integers(0, 5) if is_machined else rng.integers(0, 2)):
        field = np.maximum(field, -_primitive(grid, rng, rng.uniform(0.12, 0.4), True))
    field += 0 if is_machined else rng.uniform(0.002, 0.012) * waves(grid, rng, 9)
    corners, triangles, *_ = measure.marching_cubes(np.pad(field, 1, constant_values=1), 0)
    middles = np.rint(corners[triangles].mean(axis=1) - 1).astype(int).clip(0, len(steps) - 1)
    return (corners[triangles] / len(steps) * 2).astype(float), fields[:, *middles.T].argmin(axis=0)


def _exact(rng):
    """The faces of a bracket, a prism or a turned part."""
    count, kind = rng.integers(4, 9), rng.integers(3)
    if kind == 0:  # an angle or a channel of sheet metal, or a bar with a step
        wall, height, back = rng.choice([0.1, 0.15, 0.3]), rng.uniform(0.5, 1.4), rng.choice([0, 0.6])
        end = [(2, wall + back), (2 - wall, wall + back), (2 - wall, wall)] if back else [(2, wall)]
        profile = [(0, 0), (2, 0), *end, (wall, wall), (wall, height), (0, height)]
        return synthetic.prism(profile, rng.uniform(0.4, 1.4)).faces
    if kind == 1:
        angles = (np.arange(count) + rng.uniform(-0.3, 0.3, count)) * 2 * np.pi / count
        profile = rng.uniform(0.5, 1, (count, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
        return synthetic.prism(profile, rng.uniform(0.3, 1.4)).faces
    radii, heights = rng.uniform(0.3, 1, count // 2), np.cumsum(rng.uniform(0.1, 0.7, count // 2 + 1))
    walls = [(radius, heights[k + end]) for k, radius in enumerate(radii) for end in (0, 1)]
    bore = rng.choice([0, 0.7 * radii.min()])
    return synthetic.turned([(bore, heights[0]), *walls, (bore, heights[-1])]).faces


def any_colour(rng):
    saturation = rng.uniform(0, 0.2) if rng.random() < 0.45 else rng.uniform(0.4, 0.95)
    return 255 * np.array(colorsys.hsv_to_rgb(rng.random(), saturation, rng.uniform(0.15, 0.95)))


@cache
def model(number):
    """Three in five are scans, whose colours hold noise and the light in which they were made. The rest have none."""
    (faces, colours), rng = original(number), np.random.default_rng([5, number])
    if colours is not None:
        middles, normals = faces.mean(axis=1), unit(area_vectors(faces))
        logs = normals @ rng.normal(0, 0.1, 3) + rng.uniform(0, 0.4) * (norms(middles - middles.mean(axis=0)) - 0.7)
        logs += sum(rng.uniform(0.01, 0.08) * waves(middles, rng, frequency) for frequency in (4, 9, 20))
        tints = np.column_stack([0.025 * waves(middles, rng, 7) for _ in range(3)])
        colours = (colours * np.exp(logs[:, None] + tints) + rng.uniform(0, 12)).clip(0, 255)
    return ic.Solid(faces=faces, colours=colours, label=str(number))


@cache
def original(number):
    """A model's faces, and their true colours."""
    rng, kind = np.random.default_rng([1, number]), number % 5
    if kind == 4 or number % 10 == 8:
        return _exact(rng), None
    faces, parts = _implicit(rng, is_machined=kind >= 2)
    if kind == 3:
        return faces, None
    palette, share = np.array([any_colour(rng) for _ in range(8)]), rng.choice([0, 0.15, 0.5])
    colours, middles = palette[np.where(rng.random(8) < share, np.arange(8), 0)[parts]], faces.mean(axis=1)
    colours[waves(middles, rng, 7) > rng.uniform(1.6, 3)] = palette[7]
    return faces, colours


@cache
def surface(number):
    return surface_of(model(number))


@cache
def photographs():
    images = [getattr(data, name)() for name in PHOTOGRAPHS] + [data.stereo_motorcycle()[0]] * 4
    return [np.dstack([image] * 3) if image.ndim == 2 else image for image in images]


def print_sheet(rng):
    """Markers, text, coloured blocks, or panels in frames as of shelves, windows and screens."""
    sheet, kind = np.full((320, 320, 3), rng.uniform(170, 245), "f4"), rng.integers(4)
    if kind == 3:
        sheet[:], bar = any_colour(rng), rng.integers(3, 16)
        rows, columns = (np.sort([0, 320, *rng.integers(0, 320, rng.integers(4))]) for _ in range(2))
        for (top, bottom), (left, right) in product(pairwise(rows), pairwise(columns)):
            panel = sheet[top + bar : max(bottom - bar, 0), left + bar : max(right - bar, 0)]
            panel[:] = any_colour(rng) * np.linspace(1, rng.uniform(0.6, 1), panel.shape[1])[:, None]
        return sheet
    if kind == 0:
        step = rng.choice([40, 64, 80])
        for top, left in np.ndindex(320 // step, 320 // step):
            marker = cv2.resize(np.pad(rng.random((4, 4)) < 0.5, 1).astype("f4"), (step * 3 // 4,) * 2, interpolation=0)
            sheet[top * step + 4 :, left * step + 4 :][: len(marker), : len(marker)] *= 0.12 + 0.88 * marker[..., None]
        return sheet
    sheet = sheet.astype(np.uint8)
    for _ in range(12 if kind == 2 else 0):
        cv2.rectangle(sheet, *rng.integers(0, 320, (2, 2)).tolist(), any_colour(rng).tolist(), -1)
    for row in range(20, 320, step := int(rng.integers(18, 60))):
        text = "".join(map(chr, rng.integers(48, 123, 30)))
        cv2.putText(sheet, text, (5, row), 0, step / 36, (0.4 * any_colour(rng)).tolist(), 1 + step // 25, cv2.LINE_AA)
    return sheet.astype("f4")


def background(rng, palette):
    """A photograph, partly covered by sheets of print, plain sheets and other photographs.

    Some sheets have a colour of the `palette`.
    """
    photo = photographs()[rng.integers(len(photographs()))][:, :: rng.choice([-1, 1]), rng.permutation(3)]
    image = cv2.resize(np.ascontiguousarray(photo), (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA).astype("f4")
    for _ in range(rng.integers(2, 12)):
        plain, other = np.full((320, 320, 3), any_colour(rng), "f4"), photographs()[rng.integers(len(photographs()))]
        sheet = [print_sheet(rng), plain, cv2.resize(other, (320, 320)).astype("f4")][rng.choice(3, p=[0.5, 0.3, 0.2])]
        if rng.random() < 0.3:
            sheet *= (palette[rng.integers(len(palette))] * rng.lognormal(0, 0.15, 3) / sheet.mean(axis=(0, 1))) ** 0.9
        linear = Rotation.random(rng=rng).as_matrix()[:2, :2] * rng.uniform(0.25, 1.4)
        matrix = np.column_stack([linear, rng.uniform(0, [WIDTH, HEIGHT]) - linear @ [160, 160]])
        cover, warped = (cv2.warpAffine(layer, matrix, (WIDTH, HEIGHT)) for layer in (np.ones_like(sheet), sheet))
        image = image * (1 - cover) + warped
    return image


def _albedo(number, owners, places, rng, colour):
    """The true colours at the pixels that show these faces and points of a model."""
    colours = original(number)[1]
    if colours is None or colour is not None:
        albedo = np.tile(any_colour(rng) if colour is None else colour, (len(owners), 1))
    else:
        logs = np.log(colours[owners] + 2) + rng.uniform(0, 0.08) * waves(places, rng, 3)[:, None]
        means = logs.mean(axis=1, keepdims=True)
        albedo = np.exp(means + (logs - means) * rng.lognormal(0, 0.2) + rng.normal(0, 0.05, 3) + rng.normal(0, 0.2))
    if rng.random() < (0.2 if colours is None or colour is not None else 0.05):
        columns, rows = ((places @ Rotation.random(rng=rng).as_matrix()[:, :2] + 1) * 159).astype(int).clip(0, 319).T
        label = waves(places, rng, 1.5) > rng.uniform(-1.5, 1)
        albedo[label] = print_sheet(rng)[rows, columns][label]
    return albedo * np.exp(rng.uniform(0, 0.04) * waves(places, rng, 25))[:, None]


def _lit(vertices, triangles, points, towards):
    """Whether a lamp in the direction `towards` reaches each of the points."""
    axes = Rotation.align_vectors([0, 0, 1], towards)[0].as_matrix().T * [70, 70, 1]
    nearness, seen = drawn(vertices @ axes + [80, 80, 0], triangles, (160, 160))[0], points @ axes + [80, 80, 0]
    return seen[:, 2] > nearness[*np.rint(seen[:, 1::-1]).astype(int).clip(0, 159).T] - 0.06


def paint_object(image, number, pose, lamps, rng, colour=None):
    """Draws the model over the image, with its shadow. Returns the share of each pixel that it covers."""
    vertices, triangles, looks, *_ = surface(number)
    error = rng.uniform(0, 0.003) if original(number)[1] is None else rng.uniform(0.004, 0.018)
    turned = (vertices + error * np.column_stack([waves(vertices, rng, 3) for _ in range(3)])) @ pose[:, :3].T
    pixels = CAMERA.project(turned + pose[:, 3])
    low, high = np.floor(pixels.min(axis=0)).astype(int) - 1, np.ceil(pixels.max(axis=0)).astype(int) + 2
    corners = np.column_stack([2 * (pixels - low) + 0.5, 1 / (turned[:, 2] + pose[2, 3])])
    nearness, owners = drawn(corners, triangles, 2 * (high - low)[::-1])
    rows, columns = np.nonzero(mask := owners >= 0)
    rays = np.insert(CAMERA.undistort((np.column_stack([columns, rows]) - 0.5) / 2 + low) / FOCAL, 2, 1, axis=1)
    points, normals = rays / nearness[mask][:, None] - pose[:, 3], looks[owners[mask], :3] @ pose[:, :3].T
    normals *= -np.sign((normals * rays).sum(axis=1))[:, None]
    normals = unit(normals + rng.uniform(0, 16) * error * np.column_stack([waves(points, rng, 8) for _ in range(3)]))
    depths = np.where(mask, 1 / nearness - pose[2, 3], 0).astype("f4")
    around, cover = (
        cv2.blur(layer, (int(0.5 * FOCAL / pose[2, 3]),) * 2)[mask] for layer in (depths, mask.astype("f4"))
    )
    openness = np.exp(-rng.uniform(0, 4) * (depths[mask] - around / cover).clip(0, 0.25))
    sunny = np.maximum(_lit(turned, triangles, points, lamps[0]), rng.uniform(0.2, 1.3)).clip(max=1)
    light = rng.uniform(0.15, 0.6) * openness * (1 + 0.4 * normals @ lamps[0])
    light += rng.uniform(0.3, 0.8) * (normals @ lamps[0]).clip(0) * sunny
    light += rng.uniform(0, 0.35) * (normals @ lamps[1]).clip(0)
    light += rng.uniform(0, 0.4) * (normals @ unit(rng.normal(size=3))).clip(0) ** 2  # from what stands around
    light = 0.85 * (light / light.mean()) ** rng.uniform(0.2, 1.1) * rng.lognormal(0, 0.15)
    highlights = (normals @ unit(lamps - [0, 0, 1]).T).clip(0) ** rng.uniform(8, 120)
    gloss = highlights @ rng.uniform(0, [11, 8]) ** 2 * sunny
    fine = np.zeros((*mask.shape, 4), "f4")
    albedo = _albedo(number, owners[mask], points @ pose[:, :3], rng, colour)
    fine[mask] = np.column_stack([albedo * light[:, None] + gloss[:, None], np.ones(len(rows))])
    shift = np.column_stack([np.eye(2), low])
    layer = cv2.warpAffine(cv2.resize(fine, high - low, interpolation=cv2.INTER_AREA), shift, (WIDTH, HEIGHT))
    cover, radius = layer[..., 3].copy(), FOCAL / pose[2, 3]
    cast = cv2.warpAffine(cover, np.column_stack([np.eye(2), -lamps[0, :2] * radius * rng.uniform(0, 0.4)]), None)
    image *= (1 - rng.uniform(0, 0.6) * cv2.blur(cast, (int(radius * rng.uniform(0.05, 0.4)) + 1,) * 2))[..., None]
    image[:] = image * (1 - cover[..., None]) + layer[..., :3]
    return cover


def photographed(image, rng, is_grey):
    """The scene as a camera records it: unevenly lit, blurred, perhaps sharpened, noisy and compressed."""
    light = np.exp(cv2.resize(rng.normal(-0.1, 0.13, (3, 4)), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC))
    image = cv2.GaussianBlur(
        (image * light[..., None] * rng.lognormal(0, 0.04, 3)).astype("f4"), (0, 0), rng.uniform(0.3, 1)
    )
    grey = image.mean(axis=2, keepdims=True)
    sharpened = grey + rng.uniform(-0.2, 0.6) * (grey - cv2.GaussianBlur(grey, (0, 0), 1.3)[..., None])
    image = sharpened if is_grey else sharpened + cv2.GaussianBlur(image - grey, (0, 0), rng.uniform(0.5, 1.4))
    image = (image + rng.normal(0, rng.uniform(1, 4), image.shape)).clip(0, 255).astype(np.uint8)
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(80, 100))]
    return cv2.imdecode(cv2.imencode(".jpg", image, quality)[1], cv2.IMREAD_UNCHANGED)


def pose_at(pixel, diameter, rng):
    ray = unit(np.append(CAMERA.undistort(np.asarray(pixel)) / FOCAL, 1))
    return np.column_stack([Rotation.random(rng=rng).as_matrix(), ray * 2 * FOCAL / diameter])


def distances_around(pose, rng):
    """A range of distances, in radii, that holds the pose's."""
    return norms(pose[:, 3]) * 2.0 ** (np.array([-1, 0]) + rng.uniform(0.15, 0.85))


def scene(seed, targets, sought, others, is_grey, hiding=0.55):
    """An image with each of the models `targets`, among some of `others`, and where the targets are.

    Some of the clutter has the colours of the models `sought`.
    """
    rng = np.random.default_rng([2, seed])
    palette = [np.median(colours, axis=0) for number in sought if (colours := original(number)[1]) is not None]
    palette += [any_colour(rng)]
    image, lamps = background(rng, palette), unit(np.column_stack([rng.normal(0, 0.9, (2, 2)), [-1, -1]]))

    def any_size():
        return np.exp(rng.uniform(*np.log(SIZES)))

    def stranger(pixel, diameter):
        alike = palette[rng.integers(len(palette))] * rng.lognormal(0, 0.12, 3)
        colour = [any_colour(rng), alike, None][rng.choice(3, p=[0.35, 0.25, 0.4])]
        return paint_object(image, rng.choice(others), pose_at(pixel, diameter, rng), lamps, rng, colour)

    for _ in range(rng.integers(3, 13)):
        stranger(rng.uniform(0, [WIDTH, HEIGHT]), 0.7 * any_size())
    placed = []
    for number, column in zip(targets, rng.permutation(len(targets)), strict=True):
        pixel = np.array([(column + rng.uniform(0.3, 0.7)) / len(targets) * WIDTH, rng.uniform(50, HEIGHT - 50)])
        pose = pose_at(pixel, diameter := any_size() if not is_grey else max(any_size(), any_size()), rng)
        covers = [paint_object(image, number, pose, lamps, rng)]
        placed.append((number, pose, covers[0].sum(), covers[0].copy()))
        if rng.random() < hiding:
            aside = unit(rng.normal(size=2)) * diameter * rng.uniform(0.3, 0.6)
            covers.append(stranger(pixel + aside, min(diameter * rng.uniform(0.7, 1.4), 230)))
        for *_, left in placed[:-1]:
            left *= 1 - covers[0]
        for *_, left in placed if len(covers) > 1 else []:
            left *= 1 - covers[1]
    shown = [Shown(number, pose, float(left.sum() / area)) for number, pose, area, left in placed]
    return photographed(image, rng, is_grey), shown
