import json
import pickle

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import infocons_dist as ic
from infocons_dist.solid import synthetic
from infocons_dist.solid.geometry.vectors import lengths_of
from infocons_dist.solid.pose import matrix_of, moved, pose_of, rotation_vector_jacobian
from tests.solid import naive

# A fan from the first corner of this U folds over, and one of its triangles has no area.
U = [(0, 0), (1, 0), (1, 2), (2, 2), (2, 0), (3, 0), (3, 3), (0, 3)]


def area(solid):
    return trimesh.triangles.area(solid.faces).sum()


def write_polygons(path, scale=1.0, offset=0.0):
    n = len(U)
    faces = [range(n), range(n, 2 * n), *([k, (k + 1) % n, (k + 1) % n + n, k + n] for k in range(n))]
    lines = ["v {} {} {}".format(*(np.array([x, y, z]) * scale + offset)) for z in (0, 1) for x, y in U]
    path.write_text("\n".join(lines + ["f " + " ".join(str(k + 1) for k in face) for face in faces]))
    return path


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-3, 0), (40, 25_000)])
def test_concave_polygons_give_no_diagonal_and_cover_no_notch(tmp_path, scale, offset):
    solid = ic.Solid.load(write_polygons(tmp_path / "u part.OBJ", scale, offset))
    assert (solid.label, len(solid.points), len(solid.edges)) == ("u part", 16, 24)
    assert lengths_of(solid.edges).sum() == pytest.approx((2 * 16 + 8) * scale)
    assert area(solid) == pytest.approx((2 * 7 + 16) * scale**2)


@pytest.mark.parametrize("kind", ["stl", "stl_ascii", "ply", "obj"])
def test_a_finely_divided_box_is_a_box(tmp_path, kind):
    mesh = trimesh.creation.box([3, 2, 1]).subdivide().subdivide()
    mesh.apply_transform(trimesh.transformations.euler_matrix(0.3, 0.5, 0.1))
    mesh.export(path := tmp_path / f"box.{kind[:3]}", file_type=kind)
    solid = ic.Solid.load(path)
    assert sorted(lengths_of(solid.edges)) == pytest.approx(np.repeat([1, 2, 3], 4), abs=1e-5)
    assert (len(solid.points), len(solid.symmetries)) == (8, 4)


def test_an_open_sheet_has_its_rim_and_a_cylinder_its_two(tmp_path):
    (tmp_path / "sheet.obj").write_text("v 0 0 0\nv 2 0 0\nv 2 1 0\nv 0 1 0\nf 1 2 3\nf 1 3 4\nf 3 2 1\n")
    assert sorted(lengths_of(ic.Solid.load(tmp_path / "sheet.obj").edges)) == [1, 1, 2, 2]
    trimesh.creation.cylinder(1, 2, sections=32).export(tmp_path / "can.stl")
    can = ic.Solid.load(tmp_path / "can.stl")
    assert (len(can.points), len(can.edges), len(can.feature_symmetries)) == (0, 64, 64)


def test_clouds_and_tables_are_models(tmp_path, rng):
    points = rng.normal(size=(6, 3)).round(3)
    trimesh.PointCloud(points).export(tmp_path / "cloud.ply")
    np.savetxt(tmp_path / "wires.txt", points.reshape(3, 6))
    (tmp_path / "both.json").write_text(json.dumps({"points": points.tolist(), "edges": [points[:2].tolist()]}))
    assert np.sort(ic.Solid.load(tmp_path / "cloud.ply").points, axis=0) == pytest.approx(np.sort(points, axis=0))
    assert ic.Solid.load(tmp_path / "wires.txt").edges == pytest.approx(points.reshape(3, 2, 3))
    assert repr(ic.Solid.load(tmp_path / "both.json")) == "Solid('both', 6 points, 1 edges, 0 faces)"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("empty.stl", b"", "no vertices"),
        ("notes.obj", b"not a mesh\n", "no vertices"),
        ("noise.ply", bytes(range(256)), "damaged"),
        ("cut.stl", trimesh.creation.box().export(file_type="stl")[:300], "cut off|damaged"),
        ("cut.ply", trimesh.creation.box().export(file_type="ply")[:-40], "damaged"),
        ("index.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 9\n", "damaged|does not exist"),
        ("nan.obj", b"v 0 0 0\nv 1 0 nan\nv 0 1 0\nf 1 2 3\n", "not finite"),
        ("huge.obj", b"v 0 0 0\nv 1e300 0 0\nv 0 1e300 0\nf 1 2 3\n", "not finite"),
        ("line.obj", b"v 0 0 0\nv 1 0 0\nv 2 0 0\nf 1 2 3\n", "no face with an area"),
        ("dot.obj", b"v 1 1 1\nf 1 1 1\n", "no face with an area"),
        ("part.step", b"ISO-10303", "cut off"),
        ("part.glb", b"glTF", "damaged"),
        ("part.iges", b"", "must be one of"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_mesh_is_named(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ic.InputError, match=f"{name}: .*({cause})"):
        ic.Solid.load(tmp_path / name)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"points": np.ones((5, 2))}, r"shape \(n, 3\)"),
        ({"points": [[1, 2, 3], [1, 2]]}, "real numbers"),
        ({"points": np.ones((5, 3))}, "3 distinct"),
        ({"points": np.ones((4001, 3))}, "limit of 4,000"),
        ({"edges": np.ones((3, 2, 3))}, "edge 0 has no length"),
        ({"points": np.eye(3), "weights": [1, 0, 1]}, "above 0"),
        ({"points": np.eye(3), "covariances": [-np.eye(3)] * 3}, "negative variance"),
        ({"points": np.eye(3), "transitions": np.zeros((3, 3))}, "each row"),
    ],
)
def test_bad_arrays_are_refused(arguments, cause):
    with pytest.raises(ic.InputError, match=f"solid 'part'.*{cause}"):
        ic.Solid(label="part", **arguments)


def test_symmetries(cube, blocks, rng):
    hexagon = [(np.cos(angle), np.sin(angle)) for angle in np.arange(6) * np.pi / 3]
    solids = cube, synthetic.prism(hexagon, 1), blocks[0], synthetic.cloud(30, rng)
    assert [len(solid.symmetries) for solid in solids] == [24, 12, 1, 1]
    poses = cube.equivalent_poses(pose := synthetic.random_pose(cube, rng))
    assert poses[0] == pytest.approx(pose)
    assert np.sort(moved(cube.points, poses[7]), axis=0) == pytest.approx(np.sort(moved(cube.points, pose), axis=0))


def test_a_solid_survives_as_plain_arrays(blocks):
    again = ic.Solid.from_data("again", pickle.loads(pickle.dumps(blocks[0].data)))
    assert again.digest == blocks[0].digest != ic.Solid(again.points, again.edges).digest


def test_the_pose_and_its_slopes(cube, rng):
    pose = pose_of(matrix := synthetic.random_pose(cube, rng))
    turn = Rotation.from_rotvec(pose[3:])
    assert matrix_of(pose) == pytest.approx(matrix)
    expected = naive.slopes(lambda step: (Rotation.from_rotvec(step) * turn).as_rotvec(), 3)
    assert rotation_vector_jacobian(np.array(pose[3:])) == pytest.approx(expected, abs=1e-6)
    assert rotation_vector_jacobian(np.zeros(3)) == pytest.approx(np.eye(3))
