"""Meshes of any shape and format: their colours, their reduction and their symmetries."""

import json

import numpy as np
import pytest
import trimesh
from PIL import Image

import infocons_dist as ic
from infocons_dist.files.meshes import Mesh
from infocons_dist.solid import synthetic
from infocons_dist.solid.geometry.vectors import norms
from infocons_dist.solid.model import surface
from infocons_dist.solid.model.surface_symmetry import free_axes_of
from infocons_dist.solid.pose import moved

RED, BLUE = (200, 30, 30), (20, 40, 220)


def assert_red_left_and_blue_right(solid):
    x = solid.faces[..., 0].mean(axis=1)
    for colours, colour in ((solid.colours[x < -0.3], RED), (solid.colours[x > 0.3], BLUE)):
        assert len(colours) and np.abs(colours - colour).max() <= 1


def textured():
    ball = trimesh.creation.icosphere(2)
    image = Image.fromarray(np.array([[RED, BLUE], [(0, 0, 0)] * 2], np.uint8).repeat(8, 0).repeat(8, 1))
    ball.visual = trimesh.visual.TextureVisuals(ball.vertices[:, :2] * [0.45, 0.2] + [0.5, 0.75], image=image)
    return ball


@pytest.mark.parametrize("suffix", ["ply", "obj", "glb"])
def test_colours_at_the_vertices(tmp_path, suffix):
    ball = trimesh.creation.icosphere(3)
    ball.visual.vertex_colors = np.where(ball.vertices[:, :1] < 0, RED, BLUE).astype(np.uint8)
    ball.export(path := tmp_path / f"ball.{suffix}")
    assert_red_left_and_blue_right(ic.Solid.load(path))
    assert ic.Solid.load(path, colours=False).colours is None


@pytest.mark.parametrize("suffix", ["obj", "glb", "gltf"])
def test_a_texture(tmp_path, suffix):
    textured().export(tmp_path / f"ball.{suffix}")
    assert_red_left_and_blue_right(ic.Solid.load(tmp_path / f"ball.{suffix}"))


def test_a_texture_that_a_ply_names_and_one_that_is_missing(tmp_path, caplog):
    ball, path = textured(), tmp_path / "ball.ply"
    content = ball.export(file_type="ply", encoding="ascii")
    path.write_bytes(content.replace(b"element vertex", b"comment TextureFile skin.png\nelement vertex"))
    assert ic.Solid.load(path).colours is None and "skin.png" in caplog.text
    ball.visual.material.image.save(tmp_path / "skin.png")
    assert_red_left_and_blue_right(ic.Solid.load(path))


def test_a_default_grey_is_no_colour(tmp_path):
    box = trimesh.creation.box()
    for colour, kept in (((202, 209, 238), False), (RED, True)):
        box.visual.face_colors = colour
        box.export(tmp_path / "box.ply")
        assert (ic.Solid.load(tmp_path / "box.ply").colours is not None) == kept


def test_the_parts_of_an_assembly_keep_their_places(tmp_path):
    scene = trimesh.Scene()
    for x in (0, 5):
        scene.add_geometry(trimesh.creation.box(), transform=trimesh.transformations.translation_matrix([x, 0, 0]))
    scene.export(tmp_path / "two.glb")
    scene.to_mesh().export(tmp_path / "two.off")
    for name in ("two.glb", "two.off"):
        solid = ic.Solid.load(tmp_path / name)
        assert len(solid.edges) == 24 and np.ptp(solid.vertices, axis=0) == pytest.approx([6, 1, 1])


STEP_BALL = """ISO-10303-21;
HEADER;FILE_DESCRIPTION((''),'2;1');FILE_NAME('','',(''),(''),'','','');FILE_SCHEMA(('AUTOMOTIVE_DESIGN'));ENDSEC;
DATA;
#1=APPLICATION_CONTEXT('');#2=PRODUCT_CONTEXT('',#1,'mechanical');#3=PRODUCT('ball','ball','',(#2));
#4=PRODUCT_DEFINITION_FORMATION('','',#3);#5=PRODUCT_DEFINITION_CONTEXT('part definition',#1,'design');
#6=PRODUCT_DEFINITION('','',#4,#5);#7=PRODUCT_DEFINITION_SHAPE('','',#6);#8=SHAPE_DEFINITION_REPRESENTATION(#7,#9);
#9=ADVANCED_BREP_SHAPE_REPRESENTATION('',(#10),#20);#10=MANIFOLD_SOLID_BREP('',#11);#11=CLOSED_SHELL('',(#12));
#12=ADVANCED_FACE('',(#13),#17,.T.);#13=FACE_BOUND('',#14,.T.);#14=VERTEX_LOOP('',#15);#15=VERTEX_POINT('',#16);
#16=CARTESIAN_POINT('',(1.,2.,-7.));#17=SPHERICAL_SURFACE('',#18,10.);#18=AXIS2_PLACEMENT_3D('',#19,$,$);
#19=CARTESIAN_POINT('',(1.,2.,3.));
#20=(GEOMETRIC_REPRESENTATION_CONTEXT(3)GLOBAL_UNIT_ASSIGNED_CONTEXT((#21,#22))REPRESENTATION_CONTEXT('',''));
#21=(LENGTH_UNIT()NAMED_UNIT(*)SI_UNIT(.MILLI.,.METRE.));#22=(NAMED_UNIT(*)PLANE_ANGLE_UNIT()SI_UNIT($,.RADIAN.));
ENDSEC;
END-ISO-10303-21;
"""


def test_a_step_file_is_in_millimetres_and_in_its_own_axes(tmp_path):
    (tmp_path / "ball.step").write_text(STEP_BALL)
    ball = ic.Solid.load(tmp_path / "ball.step")
    assert ball.centre == pytest.approx([1, 2, 3], abs=0.02) and ball.radius == pytest.approx(10, abs=0.02)
    assert len(free_axes_of(ball.symmetries)) == 3


def test_reduction_keeps_the_shape_and_its_corners(monkeypatch):
    monkeypatch.setattr(surface, "MAX_FACES", 1000)
    box = trimesh.creation.box([3, 2, 1]).subdivide_to_size(0.08)
    faces = surface.reduced(Mesh(box.vertices, box.faces))
    assert 300 < len(faces) <= 1000 < len(box.faces) / 10
    assert np.abs(faces / [1.5, 1, 0.5]).max(axis=2) == pytest.approx(1, abs=0.01)
    assert norms(faces - [1.5, 1, 0.5]).min() < 0.01


def test_symmetry_within_a_tolerance(rng):
    def count(faces, colours=None):
        return len(ic.Solid(faces=faces, colours=colours).symmetries)

    knob, ball = synthetic.knob(), trimesh.creation.icosphere(3).triangles
    assert len(knob.symmetries) == 360 and np.abs(free_axes_of(knob.symmetries)) == pytest.approx(
        np.eye(3)[2:], abs=1e-6
    )
    assert count(knob.faces + rng.normal(0, 0.05, knob.faces.shape)) == 360
    assert count(knob.faces * [1, 0.8, 1]) == 2
    assert count(knob.faces, np.where(knob.faces[:, :, :1].mean(axis=1) < 0, RED, BLUE)) == 1
    assert count(ball * [1, 1, 2]) == 720
    assert count(np.sign(ball) * np.abs(ball) ** 0.3) == 24


def test_symmetries_listed_beside_a_mesh(tmp_path):
    trimesh.creation.box([1, 2, 3]).export(path := tmp_path / "obj_000007.ply")
    flip = np.diag([1.0, -1, -1, 1]).ravel().tolist()
    info = {"7": {"symmetries_discrete": [flip], "symmetries_continuous": [{"axis": [0, 0, 1], "offset": [4, 0, 0]}]}}
    (tmp_path / "models_info.json").write_text(json.dumps(info))
    poses = ic.Solid.from_data("again", ic.Solid.load(path).data).equivalent_poses(np.eye(3, 4))
    assert len(poses) == 720 and poses[0] == pytest.approx(np.eye(3, 4))
    assert np.abs([moved(np.array([4, 0, 1]), pose) for pose in poses]) == pytest.approx(np.tile([4, 0, 1], (720, 1)))
    (tmp_path / "models_info.json").write_text("{")
    with pytest.raises(ic.InputError, match=r"models_info\.json beside it is damaged"):
        ic.Solid.load(path)
