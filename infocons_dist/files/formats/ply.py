"""Stanford PLY, binary or text."""

import re
import struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infocons_dist.errors import InputError
from infocons_dist.files.formats.mesh import Mesh, as_levels, mesh_of_polygons, plain_text, with_colours

_TYPES = {"char": "b", "uchar": "B", "short": "h", "ushort": "H", "int": "i", "uint": "I", "float": "f", "double": "d"}
_TYPES |= {np.dtype(code).name: code for code in _TYPES.values()} | {"int64": "q", "uint64": "Q"}
_WINDOWS_NAN = re.compile(rb"nan\(\w*\)|1\.#(ind|qnan|inf)\d*")
_BYTE_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">"}


class _Property(NamedTuple):
    name: str
    code: str  # of its type, as `struct` and NumPy write it
    length_code: str | None  # only a list has one


class _Element(NamedTuple):
    name: str
    rows: int
    properties: list[_Property]


class _Column(NamedTuple):
    values: NDArray[Any]  # of all rows, one after the other
    lengths: NDArray[Any]


def parse_ply(data: bytes) -> Mesh:
    """The vertices, and the faces of any number of corners."""
    if not (end := re.search(rb"(?i)[\r\n][ \t]*end_header[ \t]*(\r\n|\n|\r)", data)):
        raise InputError("the mesh is damaged, or is not UTF-8 text: its header has no end_header")
    layout, elements = _header(data[: end.start()])
    body = _Body(data[end.end() :], layout)
    tables = {element.name: body.read(element) for element in elements}
    body.check_end()
    vertices = np.column_stack([tables["vertex"][axis].values for axis in "xyz"])
    if not any(element.rows for element in elements if element.name in ("face", "tristrips")):
        return mesh_of_polygons(vertices, [], [])
    faces = tables.get("face", {})
    if not (corners := faces.get("vertex_indices") or faces.get("vertex_index")):
        raise InputError("its faces have no vertex_indices; export it with polygons, not triangle strips")
    mesh = mesh_of_polygons(vertices, *corners)
    if (colours := _colours(tables["vertex"], elements, "vertex")) is not None:
        return with_colours(mesh, colours.take(mesh.triangles, axis=0, mode="clip"))
    if (colours := _colours(faces, elements, "face")) is not None:
        triangles = (corners.lengths.astype(int) - 2).clip(0)
        return with_colours(mesh, colours.repeat(triangles, axis=0)[:, None].repeat(3, axis=1))
    return mesh


def _colours(table: dict[str, _Column], elements: list[_Element], element: str) -> NDArray[np.float64] | None:
    """The RGB, from 0 to 255, of each row of an element; None if it has none."""
    codes = {one.name: one.code for each in elements if each.name == element for one in each.properties}
    for names in (("red", "green", "blue"), ("diffuse_red", "diffuse_green", "diffuse_blue"), ("r", "g", "b")):
        if table.keys() >= set(names):
            colours = np.column_stack([table[name].values for name in names]).astype(float)
            return as_levels(colours) if codes[names[0]] in "fd" else colours / (257 if colours.max() > 255 else 1)
    return None


def _header(text: bytes) -> tuple[str, list[_Element]]:
    """The file's format and its elements."""
    layout, elements = "ascii", []
    for line in text.lower().splitlines():
        match line.decode(errors="replace").split():
            case ["format", layout, *_]:
                pass
            case ["element", name, rows, *_]:
                elements.append(_Element(name, int(rows), []))
            case ["property", "list", length, kind, name, *_]:
                elements[-1].properties.append(_Property(name, _TYPES[kind], _TYPES[length]))
            case ["property", kind, name, *_]:
                elements[-1].properties.append(_Property(name, _TYPES[kind], None))
    return layout, elements


class _Body:
    """The data after the header, read element by element. Text is first turned into binary doubles."""

    def __init__(self, data: bytes, layout: str) -> None:
        self._is_text, self._at = layout == "ascii", 0
        self._order = "=" if self._is_text else _BYTE_ORDERS[layout]
        if self._is_text:
            data = np.array(_WINDOWS_NAN.sub(b"nan", plain_text(data)).split(), float).tobytes()
        self._data = data

    def read(self, element: _Element) -> dict[str, _Column]:
        if element.rows > 0 and element.properties:
            columns = self._equal_rows(element) or self._unequal_rows(element)
        else:
            columns = [_Column(np.empty(0), np.empty(0))] * len(element.properties)
        return {
            name: _Column(values.astype(code if code == "f" else float), lengths)  # text rounds as binary does
            for (name, code, _), (values, lengths) in zip(element.properties, columns, strict=True)
        }

    def check_end(self) -> None:
        if self._is_text and self._at < len(self._data):
            raise InputError("the mesh is damaged: it holds more numbers than its header declares")

    def _equal_rows(self, element: _Element) -> list[_Column] | None:
        """The columns, read at once, if each list is as long in every row as in the first."""
        start, lengths = self._at, [len(self._values(one)) for one in element.properties]
        self._at, fields = start, []
        for k, (one, length) in enumerate(zip(element.properties, lengths, strict=True)):
            fields += [(f"length{k}", self._order + self._stored(one.length_code), 1)] if one.length_code else []
            fields += [(f"values{k}", self._order + self._stored(one.code), length)]
        row = np.dtype([(name, code, (length,)) for name, code, length in fields])
        if start + element.rows * row.itemsize > len(self._data):
            return None
        table = np.frombuffer(self._data, row, element.rows, start)
        lists = [k for k, one in enumerate(element.properties) if one.length_code]
        if any((table[f"length{k}"] != lengths[k]).any() for k in lists):
            return None
        self._at += table.nbytes
        return [_Column(table[f"values{k}"].ravel(), np.full(len(table), n)) for k, n in enumerate(lengths)]

    def _unequal_rows(self, element: _Element) -> list[_Column]:
        rows = [[self._values(one) for one in element.properties] for _ in range(element.rows)]
        return [
            _Column(np.array([value for cell in cells for value in cell]), np.array(list(map(len, cells))))
            for cells in zip(*rows, strict=True)
        ]

    def _values(self, one: _Property) -> tuple[float, ...]:
        return self._next(one.code, int(self._next(one.length_code, 1)[0]) if one.length_code else 1)

    def _next(self, code: str, count: int) -> tuple[float, ...]:
        layout = f"{self._order}{count}{self._stored(code)}"
        start, self._at = self._at, self._at + struct.calcsize(layout)
        if self._at > len(self._data):
            raise InputError("the mesh is damaged: it holds less than its header declares")
        return struct.unpack_from(layout, self._data, start)

    def _stored(self, code: str) -> str:
        return "d" if self._is_text else code
