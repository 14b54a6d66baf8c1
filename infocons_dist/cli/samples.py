"""Models, scenes and their truth as files, drawn for `demo` and `speedup`."""

import csv
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from infocons_dist.cli.options import Bounds
from infocons_dist.report.overlay import save_picture

_BLOCK_RAYS = ((-0.2, -0.06, 1), (0.2, 0.06, 1))  # far enough apart that neither block hides the other


class Sample(NamedTuple):
    """What a command line would name."""

    scenes: Path
    models: Path
    bounds: Bounds
    truth: Path


def draw_signs(folder: Path, seeds: Sequence[int], height: int = 480, count: int = 4, suffix: str = ".png") -> Sample:
    """A scene for each seed, with `count` of eight signs in each."""
    from infocons_dist.flat import synthetic
    from infocons_dist.flat.pose import FlatPose

    sample = Sample(folder / "scenes", folder / "signs", {}, folder / "truth.csv")
    signs, truth = synthetic.draw_signs(), []
    for label, sign in signs.items():
        save_picture(sign, sample.models / f"{label}.png")
    for number, seed in enumerate(seeds, 1):
        pixels, placements = synthetic.make_scene(signs, seed, (height, height * 4 // 3), count=count)
        scene = save_picture(pixels, sample.scenes / f"{number}{suffix}")
        truth += [(scene, label, *synthetic.box_of(signs[label], pose), *pose) for label, pose in placements]
    _write_truth(sample.truth, ["left", "top", "right", "bottom", *FlatPose._fields], truth)
    return sample


def draw_blocks(folder: Path, seeds: Sequence[int]) -> Sample:
    """A scene for each seed, with two of four similar blocks in each."""
    from infocons_dist.solid import synthetic
    from infocons_dist.solid.pose import SolidPose, pose_of

    bounds = {"camera": str(folder / "camera.json"), "distance": synthetic.DISTANCE}
    sample = Sample(folder / "scenes", folder / "models", bounds, folder / "truth.csv")
    blocks, truth = synthetic.blocks(), []
    sample.models.mkdir(parents=True)
    (folder / "camera.json").write_text(json.dumps(synthetic.CAMERA.description) + "\n")
    for block in blocks:
        _write_mesh(sample.models / f"{block.label}.stl", block.faces)
    for number, seed in enumerate(seeds, 1):
        random = np.random.default_rng(seed)
        pixels, scene = synthetic.backdrop(random), sample.scenes / f"{number}.png"
        for block, ray in zip(blocks[seed % 2 :: 2], _BLOCK_RAYS, strict=True):
            matrix = _swung_onto(ray, synthetic.block_pose(block, random), block.centre)
            pixels = synthetic.render(block, matrix, pixels, random, noise=2)
            truth.append((scene, block.label, *pose_of(matrix)))
        save_picture(pixels, scene)
    _write_truth(sample.truth, SolidPose._fields, truth)
    return sample


def _swung_onto(ray: Sequence[float], matrix: Any, centre: Any) -> Any:
    """Turned about the camera, so the same side shows."""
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
