"""What trimesh reads: glTF, OFF and converted STEP, and the materials and textures of OBJ and PLY."""

import io
import logging
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from PIL import Image

from infocons_dist.errors import InputError
from infocons_dist.files.formats.mesh import Mesh, Paint

log = logging.getLogger(__name__)

ReadSibling = Callable[[str], bytes | None]
_MILLIMETRES = 1000  # to a metre, in which OpenCASCADE writes glTF
_STEP_ANGLE = 0.15  # radians between the facets of a curved face
_UNPAINTED = 180.0  # the grey of a part without a colour, among parts with one


class _Siblings:
    """The files that a mesh names, as trimesh asks for them."""

    def __init__(self, read: ReadSibling) -> None:
        self._read, self.missing = read, list[str]()

    def get(self, name: str) -> bytes:
        if (content := self._read(name)) is None:
            self.missing.append(name)
            raise InputError(f"it needs the file {name!r}, which is not beside it")
        return content

    __getitem__ = get


def parse_assembly(data: bytes, file_type: str, read_sibling: ReadSibling) -> Mesh:
    """All parts of the file, each in its place."""
    import trimesh

    siblings, offset = _Siblings(read_sibling), 0
    try:
        scene = trimesh.load_scene(io.BytesIO(data), file_type, resolver=siblings, process=False)  # type: ignore[arg-type,unused-ignore]
        parts = list(_parts_of(scene))
    except InputError:
        raise
    except Exception as error:  # trimesh has no errors of its own
        raise InputError(f"the mesh is damaged ({type(error).__name__}: {str(error)[:100]})") from None
    for name in dict.fromkeys(siblings.missing):
        log.warning("A mesh takes its colours from %r, which is not beside it; they are left out.", name)
    vertices, triangles = [np.empty((0, 3))], [np.empty((0, 3), np.int64)]
    for part in parts:
        vertices.append(part.vertices)
        triangles.append(part.triangles + offset)
        offset += len(part.vertices)
    is_painted = not siblings.missing and any(part.paints for part in parts)
    paints = [paint for part in parts if is_painted and len(part.triangles) for paint in part.paints or [_plain(part)]]
    return Mesh(np.concatenate(vertices), np.concatenate(triangles), tuple(paints))


def parse_step(data: bytes) -> Mesh:
    """The faces of all bodies, in millimetres. A CAD program's colours tell parts apart, and are left out."""
    try:
        import cascadio
    except ImportError:
        raise InputError("STEP files need an extra: pip install 'infocons-dist[step]'") from None
    if b"END-ISO-10303-21" not in data:
        raise InputError("it is cut off, or is no STEP file: it does not end with END-ISO-10303-21")
    converted = cascadio.load(
        data, "step", tol_linear=0.01, tol_relative=True, tol_angular=_STEP_ANGLE, use_parallel=False
    )
    if not converted:
        raise InputError("the STEP file is damaged, or holds no surface")
    mesh = parse_assembly(converted, "glb", lambda _: None)
    return Mesh(_MILLIMETRES * mesh.vertices, mesh.triangles)


def _parts_of(scene: Any) -> Iterator[Mesh]:
    for node in scene.graph.nodes_geometry:
        matrix, name = scene.graph[node]
        geometry = scene.geometry[name]
        if len(geometry.vertices):
            triangles = np.asarray(getattr(geometry, "faces", []), np.int64).reshape(-1, 3)
            mesh = Mesh(np.asarray(geometry.vertices) @ matrix[:3, :3].T + matrix[:3, 3], triangles)
            yield mesh._replace(paints=_paints_of(geometry.visual, mesh)) if len(triangles) else mesh


def _paints_of(visual: Any, mesh: Mesh) -> tuple[Paint, ...]:
    corners = mesh.vertices[mesh.triangles]
    if visual.kind == "vertex":
        return (Paint(corners, visual.vertex_colors[mesh.triangles, :3].astype(float)),)
    if visual.kind == "face":
        return (Paint(corners, visual.face_colors[:, None, :3].repeat(3, axis=1).astype(float)),)
    if visual.kind != "texture":
        return ()
    material, is_gltf = visual.material, hasattr(visual.material, "baseColorFactor")
    image: Image.Image | None = material.baseColorTexture if is_gltf else material.image
    if image is not None and visual.uv is not None:
        return (Paint(corners, np.asarray(visual.uv)[mesh.triangles, :2], np.asarray(image.convert("RGB"))),)
    if (colours := visual.vertex_attributes.get("color")) is not None:
        most = np.iinfo(colours.dtype).max if colours.dtype.kind == "u" else 1
        return (Paint(corners, np.asarray(colours)[mesh.triangles, :3] * (255 / most)),)
    if (colour := material.baseColorFactor if is_gltf else material.diffuse) is None:
        return ()
    levels = 255 * (colour[:3] / 255) ** (1 / 2.2 if is_gltf else 1)  # glTF's factor is linear in light
    return (Paint(corners, np.broadcast_to(levels, corners.shape)),)


def _plain(part: Mesh) -> Paint:
    corners = part.vertices[part.triangles]
    return Paint(corners, np.full(corners.shape, _UNPAINTED))
