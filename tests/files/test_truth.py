import json

import pytest

from infocons_dist.errors import InputError
from infocons_dist.files.truth import GroundTruth, Labelled, known_label, read_truth

STOP, YIELD = Labelled("14", (9.5, 19.5, 40.5, 50.5)), Labelled("13", (99.5, -0.5, 120.5, 30.5))
HEADER = "scene,label,left,top,right,bottom\n"
COCO = {
    "images": [{"id": 7, "file_name": "a.png"}, {"id": 8, "file_name": "b.png"}],
    "categories": [{"id": 1, "name": "14"}, {"id": 2, "name": "13"}],
    "annotations": [
        {"image_id": 7, "category_id": 1, "bbox": [10, 20, 31, 31]},
        {"image_id": 8, "category_id": 2, "bbox": [100, 0, 21, 31], "iscrowd": 0},
    ],
}


@pytest.fixture
def read(tmp_path):
    def read(text, name="truth.txt"):
        (tmp_path / name).write_bytes(text.encode())
        return read_truth(tmp_path / name)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "a.png;10;20;40;50;14\nb.png;100;0;120;30;13\nb.png;100;0;120;30;13\n",
        "\ufeffSigns in May,,,,,\r\n\r\na.png, 10, 20, 40, 50, 14\r\n,,,,,\r\nb.png,100,0,120,30,13,\r\n",
        HEADER + "a.png,14,9.5,19.5,40.5,50.5\nb.png,13,99.5,-0.5,120.5,30.5",
        "Survey\n\nClass;X min;Y min;X max;Y max;File\r\n14;9,5;19,5;40,5;50,5;a.png\r\n13;99,5;-0,5;120,5;30,5;b.png",
        "image\tlabel\tleft\ttop\twidth\theight\na.png\t14\t9.5\t19.5\t31\t31\nb.png\t13\t99.5\t-.5\t21\t31",
        "filename,width,height,class,xmin,ymin,xmax,ymax\n"
        "a.png,640,480,14,9.5,19.5,40.5,50.5\nb.png,640,480,13,99.5,-0.5,120.5,30.5",
    ],
)
def test_tables_as_people_save_them(read, text):
    assert read(text).objects == {"a.png": [STOP], "b.png": [YIELD]}


def test_coco(read):
    truth = read(json.dumps(COCO), "truth.JSON")
    assert truth.objects == {"a.png": [STOP], "b.png": [YIELD]}
    assert truth.for_scenes(["a.png", "c.png"]) == {"a.png": [STOP]}


def test_poses_and_empty_scenes(read):
    truth = read("scene,label,left,top,right,bottom,rotation,Scale X\na.png,stop,1,2,30,40,-5,\nb.png,,,,,,,\n")
    assert truth.objects == {"a.png": [Labelled("stop", (1, 2, 30, 40), {"rotation": -5})], "b.png": []}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no labelled boxes"),
        ("a.png;1;2;30;40;5\nb.png;1;2;30;5", "line 2: expected scene;left"),
        ("a.png;1.386;2;1.442;40;5", "line 1: .*thousands marks"),
        ("a.png;1;2;thirty;40;5", "line 1: right is 'thirty'"),
        (HEADER + "a.png,stop,1,2,nan,40", "line 2: right is 'nan'"),
        (HEADER + 'a.png,stop,1,2,"1,234",40', "line 2: .*thousands"),
        (HEADER + "a.png,stop,30,2,1,40", "line 2: its box is empty"),
        (HEADER + "a.png,,1,2,30,40", "line 2: it has no label"),
        (HEADER + ",stop,1,2,30,40", "line 2: it names no scene"),
        (HEADER + "a.png,stop,0.1,0.2,0.5,0.6", "fractions"),
        ("scene,label,x,y,width,height\na.png,stop,1,2,30,40", "needs a header with scene, label, left"),
    ],
)
def test_bad_tables(read, text, cause):
    with pytest.raises(InputError, match=f"truth.txt.*{cause}"):
        read(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not JSON"),
        ("[]", "not in COCO's or BOP's layout"),
        ("{}", "'images'"),
        (json.dumps(COCO).replace('"13"', "null"), "the name of id 2 is empty"),
        (json.dumps(COCO | {"annotations": [COCO["annotations"][0] | {"bbox": [0.1] * 4}]}), "fractions"),
        (json.dumps(COCO | {"images": COCO["images"][:1]}), "annotation 2: the field or id 8"),
        (json.dumps(COCO).replace("21, 31", "0, 31"), "annotation 2: its box is empty"),
    ],
)
def test_bad_coco(read, text, cause):
    with pytest.raises(InputError, match=f"truth.json.*{cause}"):
        read(text, "truth.json")


@pytest.mark.parametrize(
    ("name", "scenes"),
    [
        ("1.ppm", ["data/1.jpg", "data/11.jpg"]),
        ("1", ["data/1.jpg"]),
        ("day/1.png", ["s3://bucket/day/1.png?region=x", "s3://bucket/night/1.png?region=x"]),
        ("C:\\data\\day\\1.png", ["day/1.png", "night/1.png"]),
        ("1.png", ["data/1.png", "data/1.jpg"]),
        ("day/1.png", ["day/1.png", "old/day/1.png"]),
    ],
)
def test_a_name_stands_for_the_scene_that_ends_alike(name, scenes):
    objects = GroundTruth("truth", {name: [STOP]}, False).for_scenes(scenes)
    assert objects == {scenes[0]: [STOP]} | {other: [] for other in scenes[1:]}


@pytest.mark.parametrize(
    ("names", "scenes", "cause"),
    [
        (["1.png"], ["day/1.png", "night/1.png"], "could be day/1.png or night/1.png"),
        (["day/1.png", "night/1.png"], ["1.png"], "both"),
        (["day/1.png"], ["night/1.png"], "none of the scenes"),
    ],
)
def test_unclear_names_are_refused(names, scenes, cause):
    with pytest.raises(InputError, match=cause):
        GroundTruth("truth", {name: [STOP] for name in names}, False).for_scenes(scenes)


def test_labels_match_whatever_their_case_or_zeros():
    known = ["stop", "07", "a", "A"]
    assert [known_label(label, known) for label in ("STOP", "7", "7.0", "A", "x")] == ["stop", "07", "07", "A", "x"]


def test_poses_of_solids_need_no_box(read):
    truth = read("scene;label;tx;ty;tz;rx;ry;rz\nviews/a.png;cube;1;2;30,500;0;0;0,5\nb.png;;;;;;;\n```")
    cube = Labelled("cube", None, {"tx": 1, "ty": 2, "tz": 30.5, "rx": 0, "ry": 0, "rz": 0.5})
    assert truth.for_scenes(["views/a.csv", "b.csv"]) == {"views/a.csv": [cube], "b.csv": []}
    assert truth.has_rigid_poses and not truth.has_boxes
    with pytest.raises(InputError, match="line 2: ry is ''"):
        read("scene,label,tx,ty,tz,rx,ry,rz\na.png,cube,1,2,3,0,,0\n")


def test_bop_truth(read):
    entry = {"cam_R_m2c": [0, -1, 0, 1, 0, 0, 0, 0, 1], "cam_t_m2c": [1, 2, 500], "obj_id": 5}
    truth = read(json.dumps({"3": [entry], "4": []}), "scene_gt.json")
    objects = truth.for_scenes(["rgb/000003.png", "rgb/000004.png", "rgb/000005.png"])
    (one,), none = objects.values()
    assert one.label == "obj_000005" and none == []
    assert list(one.pose.values()) == pytest.approx([1, 2, 500, 0, 0, 1.570796])
    with pytest.raises(InputError, match="image 3: not in"):
        read(json.dumps({"3": [entry | {"cam_t_m2c": [1, 2]}]}), "scene_gt.json")
