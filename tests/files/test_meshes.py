import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import infocons_dist as ic
from infocons_dist.files.meshes import read_mesh

# A pyramid on a square, whose faces mix a quad and triangles.
VERTICES = [(0, 0, 0), (4, 0, 0), (4, 2.5, 0), (0, 2.5, 0), (1, 1, 3)]
FACES = [(0, 1, 4), (0, 3, 2, 1), (1, 2, 4), (2, 3, 4), (3, 0, 4)]
TRIANGLES = np.array(VERTICES)[[(0, 1, 4), (0, 3, 2), (0, 2, 1), (1, 2, 4), (2, 3, 4), (3, 0, 4)]]


def obj(first=1, corner="{}", shift=0):
    vertices = "".join(f"v {x + shift} {y} {z}\n" for x, y, z in VERTICES)
    return vertices + "".join("f " + " ".join(corner.format(k + first) for k in face) + "\n" for face in FACES)


def ply(layout, faces=FACES):
    """With normals before the faces' indices, colours after them, and a further element, as MeshLab may write."""
    header = (
        f"ply\nformat {layout} 1.0\ncomment Gehäuse, end_header\nelement vertex 5\nproperty uchar red\n"
        f"property float x\nproperty float y\nproperty double z\nelement face {len(faces)}\nproperty short flags\n"
        "property list uint8 int32 vertex_index\nproperty list uchar float texcoord\n"
        "element edge 1\nproperty int vertex1\nproperty int vertex2\nend_header\n"
    )
    rows = [("Bffd", 9, *vertex) for vertex in VERTICES]
    rows += [(f"hB{len(face)}iB2f", 7, len(face), *face, 2, 0.5, 0.5) for face in faces] + [("ii", 0, 1)]
    if layout == "ascii":
        return header.encode("latin-1") + "".join(" ".join(map(str, row[1:])) + "\n" for row in rows).encode()
    order = "<" if "little" in layout else ">"
    return header.encode("latin-1") + b"".join(struct.pack(order + row[0], *row[1:]) for row in rows)


def binary_stl(header=b"solid part", count=6):
    facets = b"".join(struct.pack("<12fH", 0, 0, 0, *triangle.ravel(), 0) for triangle in TRIANGLES)
    return header.ljust(80) + struct.pack("<I", count) + facets


def text_stl(triangles=TRIANGLES):
    loops = ("".join(f"  vertex {x:e} {y:e} {z:e}\n" for x, y, z in triangle) for triangle in triangles)
    facets = "".join(f"facet normal 0 0 0\n outer loop\n{loop} endloop\nendfacet\n" for loop in loops)
    return f"solid vertex 1\n{facets}endsolid vertex 1\n"


def triangles_in(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    mesh = read_mesh(path)
    return mesh.vertices[mesh.triangles].tolist()


FILES = {
    "plain.obj": obj(),
    "relative.obj": obj(-5, "{}/-1/-1"),
    "normals.obj": "mtllib C:\\parts\\\nvn 0 0 1\nvt 0 0\ns off\n" + obj(corner="{}//1") + "l 1 2\n",
    "typed.obj": "\ufeff" + obj().replace(" ", "\t").replace("\n", " # v 9 9 9\r\n  "),
    "continued.obj": obj().replace("f 1 4", "f 1 \\\n 4").replace("\n", "\r"),
    "latin.obj": ("# Größe\ng Gehäuse\n" + obj()).encode("latin-1"),
    "colours and commas.obj": obj().replace("2.5 0", "2,5 0 0,1 0,2 0,3"),
    "older name.obj": obj().replace("f 1 4", "fo 1 4"),
    "stray vertex.obj": obj() + "v 1e9 0 0\n",
    "text.ply": ply("ascii"),
    "windows.ply": ply("ascii").replace(b"\n", b"\r\n"),
    "little.ply": ply("binary_little_endian"),
    "big.ply": ply("binary_big_endian") + b"\n",
    "triangles.ply": ply("binary_big_endian", [FACES[0], (0, 3, 2), (0, 2, 1), *FACES[2:]]),
    "not numbers.ply": ply("ascii").replace(b"0.5 0.5", b"-nan(ind) 1.#QNAN0"),
    "binary.stl": binary_stl(),
    "trailing.stl": binary_stl() + b"\r\n",
    "padded.stl": binary_stl() + bytes(128),
    "uncounted.stl": binary_stl(count=0),
    "text.stl": text_stl(),
    "upper.stl": text_stl().upper().replace("\n", "\r\n") + "\x1a",
    "two solids.stl": text_stl(TRIANGLES[:2]) + text_stl(TRIANGLES[2:]),
}


@pytest.mark.parametrize("name", FILES)
def test_meshes_as_exporters_write_them(tmp_path, name):
    assert triangles_in(tmp_path / name, FILES[name]) == TRIANGLES.tolist()


def test_relative_indices_keep_every_part(tmp_path):
    parts = "o a\nusemtl red\n" + obj(-5) + "o b\nusemtl blue\n" + obj(-5, shift=10) + "g c\n" + obj(11, shift=20)
    expected = np.concatenate([TRIANGLES + np.array([shift, 0, 0]) for shift in (0, 10, 20)])
    assert triangles_in(tmp_path / "parts.obj", parts) == expected.tolist()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.obj", obj(0), "does not exist"),
        ("a.obj", obj(-6), "does not exist"),
        ("a.obj", obj() + "v 1 2", "damaged at 'v 1 2'"),
        ("a.obj", obj().encode("utf-16"), "not UTF-8"),
        ("a.obj", "v 0 0 0\ncstype bspline\nsurf 0 1 0 1 1 1 1 1", "free-form"),
        ("a.ply", ply("ascii") + b"3 0 1 2\n", "more numbers"),
        ("a.ply", ply("ascii").replace(b"element face", b"element tristrips"), "strips"),
        ("a.ply", ply("ascii").replace(b"float x", b"float u"), "'x' is missing"),
        ("a.stl", text_stl()[:300], "cut off"),
        ("a.stl", binary_stl()[:-1], "cut off"),
        ("a.stl", binary_stl(count=5), "50 bytes follow the 5 facets"),
        ("a.stl", binary_stl() * 2, "do not join"),
        ("a.obj", obj()[:-3], "cut off"),
        ("a.obj", obj(corner="{}/1/1")[:-4], "cut off"),
        ("a.obj", obj() + "v 1 2 3", "cut off"),
    ],
    ids=lambda value: value[:15] if isinstance(value, str) else "",
)
def test_bad_meshes(tmp_path, name, content, cause):
    with pytest.raises(ic.InputError, match=f"{name}: .*{cause}"):
        triangles_in(tmp_path / name, content)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.sampled_from(["text.ply", "little.ply", "triangles.ply", "binary.stl", "text.stl"]), st.integers(0, 1200))
def test_a_cut_off_mesh_never_loses_faces_silently(tmp_path_factory, name, length):
    try:
        found = triangles_in(tmp_path_factory.getbasetemp() / name, FILES[name][:length])
    except ic.InputError:
        return
    assert found == TRIANGLES.tolist()
