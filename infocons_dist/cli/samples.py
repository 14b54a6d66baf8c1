"""Models, scenes and their truth as files, drawn for `demo` and `speedup`."""

import csv
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from infocons_dist.cli.options import Bounds
from infocons_dist.files.outputs import make_folder, write_new
from infocons_dist.report.overlay import save_picture

_CLOUD_DISTANCE = (6.0, 12.0)
_BLOCK_RAYS = ((-0.2, -0.06, 1), (0.2, 0.06, 1))  # far enough apart that neither solid hides the other


class DrawnInputs(NamedTuple):
    """The files and bounds of a drawn job, as a command line would name them."""

    scenes: Path
    models: Path
    bounds: Bounds
    truth: Path


def draw_signs(
    folder: Path, seeds: Sequence[int], height: int = 480, count: int = 4, suffix: str = ".png"
) -> DrawnInputs:
    """Writes a scene for each seed, with `count` of eight signs in each."""
    from infocons_dist.flat import synthetic
    from infocons_dist.flat.model.pose import FlatPose

    inputs = DrawnInputs(folder / "scenes", folder / "signs", {}, folder / "truth.csv")
    signs, truth = synthetic.draw_signs(), []
    for label, sign in signs.items():
        save_picture(sign, inputs.models / f"{label}.png")
    for number, seed in enumerate(seeds, 1):
        pixels, placements = synthetic.make_scene(signs, seed, (height, height * 4 // 3), count=count)
        scene = save_picture(pixels, inputs.scenes / f"{number}{suffix}")
        truth += [(scene, label, *synthetic.box_of(signs[label], pose), *pose) for label, pose in placements]
    _write_truth(inputs.truth, ["left", "top", "right", "bottom", *FlatPose._fields], truth)
    return inputs


def draw_blocks(folder: Path, seeds: Sequence[int]) -> DrawnInputs:
    """Writes a scene for each seed, with a turned knob and one of two similar blocks in each."""
    from infocons_dist.solid import synthetic
    from infocons_dist.solid.pose import SolidPose, pose_of

    inputs, blocks, truth = _solid_inputs(folder, synthetic.DISTANCE), synthetic.blocks()[:2], []
    for solid in (*blocks, knob := synthetic.knob()):
        _write_mesh(inputs.models / f"{solid.label}.stl", solid.faces)
    for number, seed in enumerate(seeds, 1):
        random = np.random.default_rng(seed)
        pixels, scene = synthetic.backdrop(random), inputs.scenes / f"{number}.png"
        for solid, ray in zip((knob, blocks[1]) if seed % 2 else (blocks[0], knob), _BLOCK_RAYS, strict=True):
            matrix = _turned_onto(ray, synthetic.block_pose(solid, random), solid.centre)
            pixels = synthetic.render(solid, matrix, pixels, random, noise=2)
            truth.append((scene, solid.label, *pose_of(matrix)))
        save_picture(pixels, scene)
    _write_truth(inputs.truth, SolidPose._fields, truth)
    return inputs


def draw_clouds(folder: Path, classes: int) -> DrawnInputs:
    """Writes clouds of 80 points, and one view of the first, which shows 48 of them among 100 of clutter."""
    from infocons_dist.solid import synthetic
    from infocons_dist.solid.pose import SolidPose, pose_of

    inputs, random = _solid_inputs(folder, _CLOUD_DISTANCE), np.random.default_rng(0)
    clouds = [synthetic.cloud(80, random, str(number)) for number in range(classes)]
    for cloud in clouds:
        np.savetxt(inputs.models / f"{cloud.label}.txt", cloud.points)
    matrix, scene = synthetic.random_pose(clouds[0], random, _CLOUD_DISTANCE), inputs.scenes / "1.txt"
    np.savetxt(scene, synthetic.observe(clouds[0], matrix, random, detected=0.6, clutter=100).points)
    _write_truth(inputs.truth, SolidPose._fields, [(scene, clouds[0].label, *pose_of(matrix))])
    return inputs


def _solid_inputs(folder: Path, distance: tuple[float, float]) -> DrawnInputs:
    from infocons_dist.solid.synthetic import CAMERA

    camera = write_new(folder / "camera.json", json.dumps(CAMERA.description).encode())
    bounds = {"camera": str(camera), "distance": distance}
    return DrawnInputs(make_folder(folder / "scenes"), make_folder(folder / "models"), bounds, folder / "truth.csv")


def _turned_onto(ray: Sequence[float], matrix: Any, centre: Any) -> Any:
    """The pose turned about the camera until the object's centre lies on `ray`, so that the same side shows."""
    from scipy.spatial.transform import Rotation

    return Rotation.align_vectors(ray, matrix @ [*centre, 1])[0].as_matrix() @ matrix


def _write_mesh(path: Path, triangles: Any) -> None:
    import trimesh

    trimesh.Trimesh(**trimesh.triangles.to_kwargs(triangles)).export(path)


def _write_truth(path: Path, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    with path.open("x", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["scene", "label", *columns])
        for scene, label, *numbers in rows:
            table.writerow([f"scenes/{scene.name}", label, *(f"{number:.4f}" for number in numbers)])
