"""BOP's truth goes to the right image, and its recalls are those of its toolkit."""

import json
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import infocons_dist as ic
from infocons_dist.files import bop
from infocons_dist.files.dataset import Outcome, match_columns, rows_of
from infocons_dist.files.run import Run
from infocons_dist.files.scenes import list_scenes
from infocons_dist.files.store import Store
from infocons_dist.files.truth import Labelled
from infocons_dist.report.bop import image_ids
from infocons_dist.report.rigid_errors import largest_distance
from infocons_dist.solid.pose import SolidPose, matrix_of, moved

K = [1000, 0, 320, 0, 1000, 240, 0, 0, 1]
PLATE = np.array([*product((-30, 30), (-40, 40), [0])])
HALF_TURN = np.diag([1.0, -1, -1, 1]) + np.outer([0, 0, 6, 0], [0, 0, 0, 1])  # about a line at z = 3
INFO = {
    "1": {"diameter": 200},  # not the plate's own 100
    "2": {
        "diameter": 100,
        "symmetries_discrete": [HALF_TURN.ravel().tolist()],
        "symmetries_continuous": [{"axis": [0, 0, 2], "offset": [5, 0, 0]}],
    },
}


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content if isinstance(content, str) else json.dumps(content))


def write_scene(folder, objects, visible=None, width=640, number=7):
    """One image, with an object for each (obj_id, x)."""
    entries = [{"obj_id": k, "cam_R_m2c": np.eye(3).ravel().tolist(), "cam_t_m2c": [x, 0, 1000]} for k, x in objects]
    write(f"{folder}/scene_gt.json", {number: entries})
    write(f"{folder}/scene_gt_info.json", {number: [{"visib_fract": one} for one in visible or [1] * len(objects)]})
    write(f"{folder}/scene_camera.json", {number: {"cam_K": K, "depth_scale": len(folder)}})
    for name in ("rgb", "depth", "mask_visib"):
        Path(folder, name).mkdir(exist_ok=True)
        Image.new("L", (width, 2)).save(f"{folder}/{name}/{number:06d}.png")


def write_run(found, out="run"):
    """`found` has, for each image, its matches as (obj_id, x, ...), the best first."""
    with Run(out, {}, match_columns(SolidPose._fields)) as run:
        for name, some in found.items():
            poses = [(f"obj_{k:06d}", SolidPose(x, *rest or (0, 1000, 0, 0, 0))) for k, x, *rest in some]
            matches = [ic.Match(label, 9, 9, matrix_of(pose), pose, np.eye(6), (0, 0, 9, 9)) for label, pose in poses]
            origin = {"path": str(Path(name).resolve())}
            run.add(rows_of(Outcome(name, matches, origin=origin), SolidPose._fields))


@pytest.fixture(autouse=True)
def _models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("models/models_info.json", INFO)
    for number in INFO:
        write(f"models/obj_00000{number}.obj", "".join(f"v {x} {y} {z}\n" for x, y, z in PLATE))


def recall(truth="test"):
    return tuple(ic.evaluate("run", truth, "models").bop_recall.values())


@pytest.mark.parametrize(
    ("objects", "matches", "width", "expected"),
    [
        ([(1, 0)], [(1, 0)], 640, (1, 1)),
        ([(1, 0)], [(1, 24)], 640, (0.8, 0.6)),  # 0.12 diameters, and 24 pixels
        ([(1, 0)], [(1, 24)], 1280, (0.8, 0.8)),
        ([(1, 0)], [(1, 100)], 640, (0, 0)),  # the threshold itself is too far
        ([(1, 0)], [(1, 500), (1, 0)], 640, (0, 0)),  # one object, so only the best match counts
        ([(1, 0), (1, 300)], [(1, 0), (1, 1)], 640, (0.5, 0.5)),
        ([(1, 0), (2, 300)], [(2, 0), (1, 0)], 640, (0.5, 0.5)),
        ([(1, 0), (1, 28)], [(1, 12), (1, 0)], 640, (0.9, 0.75)),  # the first takes the nearer, where it may
        ([(2, 0)], [(2, 10, 0, 1000, 0, 0, np.pi)], 640, (1, 1)),  # half a turn about the line x = 5
        ([(2, 0)], [(2, 0, 0, 1006, np.pi, 0, 0)], 640, (1, 1)),
        ([(1, 0)], [(1, 0, 0, 1000, 0, 0, np.pi)], 640, (0, 0)),  # the plate's own symmetry is not listed
    ],
)
def test_recall(objects, matches, width, expected):
    write_scene("test/000001", objects, width=width)
    write_run({"test/000001/rgb/000007.png": matches})
    assert recall() == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_the_bounds_on_symmetries_change_no_error(seed):
    rng = np.random.default_rng(seed)
    shape = bop.read_model("models/obj_000002.obj")._replace(vertices=rng.normal(0, 30, (300, 3)))
    true, found = (SolidPose(*rng.normal([0, 0, 900], 9), *Rotation.random(rng=rng).as_rotvec()) for _ in range(2))
    for project in (lambda points: points, lambda points: points[..., :2] / points[..., 2:]):
        seen = project(moved(shape.vertices, matrix_of(found)))
        places = (project(moved(moved(shape.vertices, one), matrix_of(true))) for one in shape.symmetries)
        expected = min(np.linalg.norm(place - seen, axis=1).max() for place in places)
        error, _ = largest_distance(shape, Labelled("", None, true._asdict()), found._asdict(), project)
        assert error == pytest.approx(expected) and len(shape.symmetries) == 2 * 315


def test_what_can_hardly_be_seen_or_is_no_target_does_not_count():
    write_scene("test/000001", [(1, 0), (1, 300), (1, 600), (2, 0)], visible=[0.05, 0.5, 0.9, 1])
    write_scene("test/000002", [(1, 0)])
    write_run({"test/000001/rgb/000007.png": [(1, 600)], "test/000002/rgb/000007.png": []})
    assert recall() == (0.25, 0.25)
    write("test_targets_bop19.json", [{"scene_id": 1, "im_id": 7, "obj_id": 1, "inst_count": 1}])
    assert recall() == (1, 1)


def test_truth_goes_only_to_its_own_scenes_image(monkeypatch, tmp_path):
    write_scene("test/000001", [(1, 0)])
    write_scene("test/000002", [(1, 300)])
    monkeypatch.chdir("test/000002")
    write_run({"rgb/000007.png": [(1, 300)]}, tmp_path / "run")
    monkeypatch.chdir(tmp_path)
    for truth in ("test", "test/000002", "test/000002/scene_gt.json"):
        assert recall(truth) == (1, 1)
    for truth in ("test/000001", "test/000001/scene_gt.json"):
        with pytest.raises(ic.InputError, match="names none of the scenes"):
            recall(truth)
    shutil.copytree("test", "copy")
    assert recall("copy") == (1, 1)
    write_scene("train/000002", [(1, 0)])
    with pytest.raises(ic.InputError, match="is of the split test"):
        recall("train")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda: shutil.rmtree("test/000001/rgb"),
        lambda: write("test/000001/scene_camera.json", {7: {"cam_K": [None, *K[1:]]}}),
    ],
)
def test_mspd_is_left_out_without_the_images_or_their_cameras(spoil, caplog):
    write_scene("test/000001", [(1, 0)])
    write_run({"test/000001/rgb/000007.png": [(1, 0)]})
    spoil()
    assert recall() == (1, None) and "MSPD is left out" in caplog.text


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("test/000001/scene_gt_info.json", {7: []}, "image 7: it has 1 objects, but scene_gt_info.json has 0"),
        ("test/000002/scene_camera.json", {}, "000002/scene_gt.json: no such file"),
        ("test_targets_bop19.json", [{"im_id": 7}], "bop19.json: the field or id"),
        ("models/models_info.json", {1: INFO["1"]}, "diameter of object 2 is missing"),
    ],
)
def test_files_that_disagree_are_named(file, content, cause):
    write_scene("test/000001", [(1, 0)])
    write_run({"test/000001/rgb/000007.png": [(1, 0)]})
    write(file, content)
    with pytest.raises(ic.InputError, match=cause):
        recall()


def test_depth_and_masks_are_passed_over_unless_they_are_named():
    write_scene("test/000001", [])
    for source in ("test", "test/000001", "test/**/*.png"):
        assert list_scenes(source).scenes == ["test/000001/rgb/000007.png"]
    assert list_scenes("test/000001/depth").scenes == ["test/000001/depth/000007.png"]
    Path("test/000001/scene_camera.json").unlink()
    assert len(list_scenes("test").scenes) == 3


def test_a_split_in_a_store(bucket):
    write_scene("test/000001", [(1, 0)])
    for file in filter(Path.is_file, Path("test").rglob("*")):
        Store(bucket).write(str(file), file.read_bytes())
    (scene,) = ic.bop_scenes(f"{bucket}/test")
    assert scene.loaded().camera.matrix.ravel().tolist() == K
    assert list(ic.read_truth(f"{bucket}/test").for_scenes([scene.name])) == [f"{bucket}/test/000001/rgb/000007.png"]


def test_results_keep_bops_numbers_or_are_refused(monkeypatch):
    write_scene("test/000048", [])
    monkeypatch.chdir("test/000048/rgb")
    assert image_ids({"000007.png": "000007.png"}) == {"000007.png": (48, 7)}
    for other, cause in (("/train/000048/rgb/000007.png", "takes one split"), ("/photo.png", "needs a number")):
        with pytest.raises(ic.InputError, match=cause):
            image_ids({name: name for name in ("000007.png", other)})
