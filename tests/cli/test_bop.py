"""A BOP split goes in as it is."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image

import infocons_dist as ic
from infocons_dist.files.dataset import read_rows
from infocons_dist.solid import synthetic

FIND = ("find", "test", "--model", "models", "--distance", "250", "520", "--max-matches", "1", "--out", "run")
FOCALS = {(2, 3): 420, (2, 17): 520, (48, 3): 470}  # by scene and image
PROFILE = [(0, 0), (80, 0), (80, 20), (26, 52), (0, 52)]


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    folder, rng, block = tmp_path_factory.mktemp("bop"), np.random.default_rng(0), synthetic.prism(PROFILE, 38)
    (folder / "models").mkdir()
    mesh = synthetic.prism_mesh(PROFILE, 38)
    trimesh.Trimesh(mesh.vertices, mesh.triangles).export(folder / "models/obj_000005.ply")
    Image.new("L", (8, 8)).save(folder / "models/obj_000005.png")  # as a texture would lie there
    files = {"models/models_info.json": {"5": {"diameter": 102.7}}}
    for (scene, number), focal in FOCALS.items():
        camera, pose = (
            ic.Pinhole([[focal, 0, 150 + number], [0, focal, 120], [0, 0, 1]]),
            synthetic.block_pose(block, rng),
        )
        image = synthetic.render(block, pose, np.full((240, 320), 230, np.uint8), rng, camera)
        for kind in ("rgb", "depth", "mask", "mask_visib"):
            (place := folder / f"test/{scene:06d}/{kind}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(place / f"{number:06d}.png")
        truth = {"obj_id": 5, "cam_R_m2c": pose[:, :3].ravel().tolist(), "cam_t_m2c": pose[:, 3].tolist()}
        for name, entry in (("camera", {"cam_K": camera.matrix.ravel().tolist()}), ("gt", [truth])):
            files.setdefault(f"test/{scene:06d}/scene_{name}.json", {})[number] = entry
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


@pytest.fixture(autouse=True)
def _in_a_copy(split, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(split, tmp_path / "bop"))


def test_find_and_evaluate(infocons):
    assert infocons("find", "test/000048", *FIND[2:]).code == 0
    code, _, err = infocons(*FIND, "--bop", "poses.csv", "--draw", "drawn")
    assert code == 0 and "1 scene done earlier" in err
    lines = list(csv.reader(Path("poses.csv").read_text().splitlines()))[1:]
    assert [tuple(map(int, line[:3])) for line in lines] == [(*image, 5) for image in FOCALS]

    evaluate = ("evaluate", "run", "--truth", "test", "--model", "models")
    result = json.loads(infocons(*evaluate, "--json").out)
    assert result["objects"] == 3 and result["recognition_rate"] == 1  # another image's focal length is 10 % off
    assert result["bop_recall"]["mssd"] > 0.9 and result["bop_recall"]["mspd"] == 1
    assert "BOP recall, MSPD" in infocons(*evaluate).out

    drawn = np.asarray(Image.open("drawn/000002/rgb/000017.png.found.jpg"), int)
    outline = np.argwhere(drawn[..., 1] > drawn[..., 0] + 60)
    shown = np.argwhere(np.abs(np.asarray(Image.open("test/000002/rgb/000017.png"), int) - 230) > 20)
    assert outline[:, 1].max() == pytest.approx(shown[:, 1].max(), abs=4)


def test_workers_use_each_images_camera():
    scenes = ic.bop_scenes("test")
    finder = ic.Finder([ic.Solid.load("models/obj_000005.ply")], ic.RigidSpace(scenes[0].camera, (250, 520)))
    with ic.Cluster(workers=1) as cluster:
        cluster.sweep(finder, scenes, "run", max_matches=1)
    expected = {scene.name: finder.find(scene, 1, camera=scene.camera)[0].pose.tz for scene in scenes}
    assert {row["scene"]: row["tz"] for row in read_rows("run")} == expected


def test_a_changed_camera_is_a_changed_scene(infocons):
    find, cameras = ("find", "test/000048", *FIND[2:]), Path("test/000048/scene_camera.json")
    assert infocons(*find).code == 0
    cameras.write_text(cameras.read_text().replace('"3"', '"4"'))
    code, _, err = infocons(*find)
    assert code == 1 and "has no cam_K of nine numbers for image 3" in err


def test_images_of_no_split_get_no_camera_from_one(infocons):
    shutil.copy("test/000002/rgb/000003.png", "loose.png")
    code, _, err = infocons(*FIND, "loose.png")
    assert code == 2 and "loose.png: unlike the other images" in err
