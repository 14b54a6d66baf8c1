import json

import pytest
from PIL import Image

from infocons_dist.errors import InputError
from infocons_dist.files.locations import locate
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
        "scene,label,x,y,width,height\na.png,14,10,20,31,31\nb.png,13,100,0,21,31\nb.png,13,5,5,0,31",
        ",image,class,x_center,y_center,w,h\n0,a.png,14,25.5,35.5,31,31\n1,b.png,13,110.5,15.5,21,31",
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name\n14,10,20,31,31,a.png\n13,100,0,21,31,b.png",
        "ImageID;Width;Height;Roi.X1;Roi.Y1;Roi.X2;Roi.Y2;ClassId;iscrowd\n"
        "a.png;640;480;9.5;19.5;40.5;50.5;14;0\nb.png;640;480;99.5;-0.5;120.5;30.5;13;",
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


def test_detectrons_box_modes(read):
    first, second = COCO["annotations"]
    annotations = [first | {"bbox": [10, 20, 41, 51], "bbox_mode": 0}, second | {"bbox_mode": "1"}]
    assert read(json.dumps(COCO | {"annotations": annotations}), "t.json").objects == {
        "a.png": [STOP],
        "b.png": [YIELD],
    }
    with pytest.raises(InputError, match="annotation 1: its bbox_mode is 2"):
        read(json.dumps(COCO | {"annotations": [first | {"bbox_mode": 2}]}), "t.json")


def test_a_table_may_mark_crowds_and_ignored_objects(read):
    rows = ["scene,label,left,top,right,bottom,iscrowd,Difficult", "a,x,1,1,9,9,1,0", "a,x,2,2,9,9,0,TRUE"]
    assert [(one.is_crowd, one.is_ignored) for one in read("\n".join(rows)).objects["a"]] == [(1, 0), (0, 1)]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "Car 0 0 0 10 20 40 50 0 0 0 0 0 0 0", "expected YOLO's class number"),
        ("a.txt", "10,20,30,30,1,4,0,0", "expected YOLO's class number"),
        ("a.xml", "<annotation><object><name>x</name><robndbox/></object></annotation>", "it has no bndbox"),
    ],
)
def test_a_folder_of_another_format_is_told_what_is_expected(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        read_truth(tmp_path)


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
        ("a.png;1.100;2,5;1.200;40;5", "1.100 could mark thousands"),
        (HEADER + "a.png,stop,30,2,1,40", "line 2: its box is empty"),
        (HEADER + "a.png,,1,2,30,40", "line 2: it has no label"),
        (HEADER + ",stop,1,2,30,40", "line 2: it names no scene"),
        (HEADER + "a.png,stop,0.1,0.2,0.5,0.6", "fractions"),
        ("Filename;Tag;Upper X;Upper Y;Lower X;Lower Y\na.png;stop;1;2;30;40", "line 1: expected scene;left"),
        ("scene,label,tx,ty,tz,rx,ry,rz\na.png,cube,1,2,3,0,45,0", "line 2: .*in radians, not degrees"),
        ("scene,label,tx,ty,tz,rx,ry,rz,rw\na.png,cube,1,2,3,0,0.6,0,0.8", "line 2: .*quaternion"),
        ("scene,label,x,y,width\na.png,stop,1,2,30", "needs a header with scene, label, and left"),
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
        (json.dumps(COCO).replace("[10,", "[Infinity,"), "annotation 1: its box is not four finite"),
        (json.dumps(COCO).replace("21, 31", "-5, 31"), "annotation 2: its box is empty"),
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
        ("caf\u00e9.png", ["cafe\u0301.png"]),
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
    assert known_label("Cafe\u0301\u00a0sign", ["caf\u00e9 sign"]) == "caf\u00e9 sign"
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


def test_bop_ignores_what_can_hardly_be_seen(read, tmp_path):
    entry = {"cam_R_m2c": [1, 0, 0, 0, 1, 0, 0, 0, 1], "cam_t_m2c": [1, 2, 500]}
    (tmp_path / "scene_gt_info.json").write_text(json.dumps({"3": [{"visib_fract": 0.09}, {"visib_fract": 0.1}]}))
    truth = read(json.dumps({"3": [entry | {"obj_id": 1}, entry | {"obj_id": 2}]}), "scene_gt.json")
    assert [one.is_ignored for one in truth.objects["000003"]] == [True, False]
    assert known_label("5", ["obj_000005", "obj_000015"]) == "obj_000005"


def test_coco_with_a_stray_click_an_ignored_object_and_a_polygon(read, caplog):
    first, second = COCO["annotations"]
    outline = second | {"bbox": [], "segmentation": [[100, 0, 121, 9, 110, 31]], "ignore": False}
    annotations = [first | {"ignore": True}, first | {"bbox": [5, 5, 9, 0]}, outline]
    truth = read(json.dumps(COCO | {"annotations": annotations}), "truth.json")
    assert truth.objects == {"a.png": [Labelled("14", STOP.box, is_ignored=True)], "b.png": [YIELD]}
    assert "no width or height: 1, the first in a.png" in caplog.text


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (200, 100)).save(folder / name) if text is None else (folder / name).write_text(text)
    return [str(folder / name) for name, text in files.items() if text is None]


def voc(filename, label, sides, extra=""):
    box = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>".format
    part = f"<part><name>post</name>{box(1, 1, 5, 5)}</part>"
    content = f"<name>{label}</name>{part}{box(*sides)}{extra}"
    return f"<annotation><filename>{filename}</filename><object>{content}</object></annotation>"


A, B = "1 0.1275 0.355 0.155 0.31\n", "0 0.5525 0.155 0.105 0.31 0.93\n"
LAYOUTS = {
    "labelImg": (
        ".",
        {"a.png": None, "b.png": None, "train.txt": "a.png", "a.txt": A, "b.txt": B, "classes.txt": "13\n14\n"},
    ),
    "Ultralytics": (
        "data.yaml",
        {"images/val/a.png": None, "images/val/b.png": None, "labels/val/a.txt": A, "labels/val/b.txt": B}
        | {"data.yaml": "names:\n  0: 13\n  1: 14", "requirements.txt": "ultralytics"},
    ),
    "Roboflow, with a polygon": (
        "test/labels",
        {"test/images/a.rf.1.jpg": None, "test/images/b.rf.2.jpg": None, "data.yaml": "nc: 2\nnames: ['13', '14']"}
        | {"test/labels/a.rf.1.txt": "1 0.05 0.2 0.205 0.3 0.1 0.51", "test/labels/b.rf.2.txt": B},
    ),
    "one stem in two splits, and no names": (
        ".",
        {"train/images/a.png": None, "val/images/a.png": None, "README.dataset.txt": "Signs"}
        | {"train/labels/a.txt": "14" + A[1:], "val/labels/a.txt": "13" + B[1:]},
    ),
    "VOC, with a stale and a foreign name": (
        "Annotations",
        {"JPEGImages/a.png": None, "JPEGImages/b.png": None}
        | {"Annotations/a.xml": voc("IMG_7.png", 14, (11, 21, 41, 51))}
        | {"Annotations/2.xml": voc("b.png", 13, (101, 1, 121.0, 31), "<difficult>0</difficult>")},
    ),
    "CVAT": (
        "annotations.xml",
        {
            "a.png": None,
            "b.png": None,
            "annotations.xml": '<annotations><image name="a.png">'
            '<polygon label="14" points="10,20;41,30;20,51"/></image>'
            '<image name="b.png"><box label="13" xtl="95" ytl="5" xbr="126" ybr="26" rotation="90"/>'
            "</image></annotations>",
        },
    ),
}


@pytest.mark.parametrize("tool", LAYOUTS)
def test_labels_as_tools_export_them(tmp_path, tool):
    source, files = LAYOUTS[tool]
    scenes = write(tmp_path, files)
    objects = read_truth(tmp_path / source).for_scenes(scenes)
    for scene, expected in zip(scenes, (STOP, YIELD), strict=True):
        assert [(one.label, one.box, one.counts) for one in objects[scene]] == [
            (expected.label, pytest.approx(expected.box), True)
        ]


def test_a_folder_on_an_object_store(bucket):
    for key, text in {"labels/a.txt": A, "data.yaml": "names: [yield, stop]"}.items():
        store, path = locate(f"{bucket}/{key}")
        with store.open_output_stream(path) as stream:
            stream.write(text.encode())
    for source in ("", "/labels", "/data.yaml"):
        assert [one.label for one in read_truth(bucket + source).objects["a"]] == ["stop"]


def test_vocs_difficult_object_is_ignored(read):
    truth = read(voc("a.png", 14, (11, 21, 41, 51), "<difficult>1</difficult>"), "one.xml")
    assert truth.objects == {"a.png": [Labelled("14", STOP.box, is_ignored=True)]}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.txt": "0 50 50 20 20"}, "a.txt, line 1: .*not pixels"),
        ({"a.txt": A + "0 0.5 0.5"}, "a.txt, line 2: expected YOLO's"),
        ({"a.txt": A, "classes.txt": "stop"}, "class 1 is not among"),
        ({"a.txt": A}, "need each image's size: .*No such file"),
        ({"a.xml": "<annotation>"}, "a.xml: it is not valid XML"),
        ({"a.xml": voc("a.png", 14, (1, 2, "", 4))}, "a.xml, object 1: xmax is ''"),
        ({"notes.md": ""}, "holds no VOC"),
    ],
)
def test_bad_folders(tmp_path, files, cause):
    write(tmp_path, files)
    with pytest.raises(InputError, match=cause):
        read_truth(tmp_path).for_scenes([str(tmp_path / "a.png")])


@pytest.mark.parametrize(
    "text",
    [
        "image,label,width,height,x,y,w,h\na.png,14,640,480,10,20,31,31",
        "image,label,w,h,x,y,width,height\na.png,14,640,480,10,20,31,31",
        "Image,Class,Left (px),Top [px],right_px,Bottom (pixels)\na.png,14,9.5,19.5,40.5,50.5",
    ],
)
def test_the_images_size_and_units_among_the_headings(read, text):
    assert read(text).objects == {"a.png": [STOP]}


@pytest.mark.parametrize("keypoints", [".5 .5 2 .45 .45 2", ".5 .5 1", ".5 .5 2 0 0 0"])
def test_yolo_keypoints_are_no_polygon(read, keypoints):
    (one,) = read(f"0 .5 .5 .2 .4 {keypoints}", "a.txt").objects["a"]
    assert one.box == pytest.approx((0.4, 0.3, 0.6, 0.7))


@pytest.mark.parametrize(("shape", "box"), [("kpt_shape: [2, 2]", (0.4, 0.3, 0.6, 0.7)), ("", (0.2, 0.4, 0.55, 0.6))])
def test_yolo_keypoints_without_visibility_need_the_yaml(read, shape, box):
    with pytest.raises(InputError, match=r"line 1: it could be a polygon, or a box with keypoints"):
        read("0 .5 .5 .2 .4 .45 .45 .55 .6", "a.txt")
    assert read(f"names: [a]\n{shape}", "data.yaml").objects["a"][0].box == pytest.approx(box)


def test_cocos_ids_and_cvats_rotation(read):
    turned = {"image_id": "8", "category_id": "2", "bbox": [95, 5, 31, 21], "attributes": {"rotation": 90.0}}
    (one,) = read(json.dumps(COCO | {"annotations": [turned]}), "a.json").objects["b.png"]
    assert one.box == pytest.approx(YIELD.box)
    with pytest.raises(InputError, match=r"both 'a.png' and 'c.png' have the id 7"):
        read(json.dumps(COCO | {"images": [*COCO["images"], {"id": 7, "file_name": "c.png"}]}), "a.json")


SIZED = {
    "voc.xml": "<annotation><filename>a.png</filename><size><width>64</width><height>60</height></size><object><name>14"
    "</name><bndbox><xmin>11</xmin><ymin>21</ymin><xmax>41</xmax><ymax>51</ymax></bndbox></object></annotation>",
    "cvat.xml": '<annotations><image name="a.png" width="64" height="60">'
    '<box label="14" xtl="10" ytl="20" xbr="41" ybr="51"/></image></annotations>',
    "coco.json": json.dumps(COCO).replace('"id": 7', '"width": 64, "height": 60, "id": 7'),
}


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
@pytest.mark.parametrize("name", SIZED)
def test_an_image_of_another_size_than_was_labelled_is_refused(read, tmp_path, name, suffix):
    truth, scene, turned = read(SIZED[name], name), str(tmp_path / f"a.{suffix}"), Image.Exif()
    turned[274] = 6
    assert truth.for_scenes([scene]) == {scene: [STOP]}
    Image.new("L", (60, 64)).save(scene, exif=turned)
    assert truth.for_scenes([scene]) == {scene: [STOP]}
    Image.new("L", (32, 30)).save(scene)
    with pytest.raises(InputError, match=r"labelled at 64x60, but .* is 32x30"):
        truth.for_scenes([scene])


def test_messages_name_a_workbook_and_another_folder(read):
    with pytest.raises(InputError, match=r"ZIP archive, as \.xlsx"):
        read("PK\3\4\0", "a.xlsx")
    with pytest.raises(InputError, match="the folders differ"):
        read("images\\a.png;10;20;40;50;14").for_scenes(["scenes/a.png"])
