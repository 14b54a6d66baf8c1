"""Which scenes a user means by files, folders, globs and scene lists, local or on an object store."""

import glob
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from infocons_dist.errors import InputError
from infocons_dist.files import bop
from infocons_dist.files.containers.names import CONTAINER_SUFFIXES, is_container, readings_of, split_name
from infocons_dist.files.containers.reading import has_members
from infocons_dist.files.dataset import is_part
from infocons_dist.files.decoding import IMAGE_SUFFIXES
from infocons_dist.files.features import FEATURE_SUFFIXES
from infocons_dist.files.locations import (
    Location,
    Uri,
    beside,
    bucket_of,
    is_remote,
    kind_of,
    listed_path,
    locate,
    name_of,
    named_errors,
    parse_uri,
)
from infocons_dist.files.member_refs import expanded
from infocons_dist.files.meshes import MESH_SUFFIXES
from infocons_dist.files.outages import patiently
from infocons_dist.files.outputs import is_overlay
from infocons_dist.files.tables import SCENE_HEADINGS, SEPARATORS, columns_in, read_text, rows_under_header, split_rows

LIST_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")
_PLOT = re.compile(
    r"(^|/)(precision-recall|confusion|errors-against-complexity|ranking|noise|speedup(-replay)?"
    r"|[^/]+\.(autocorrelation|ambiguity))(-\d+)?\.png$"
)
_PLOT_DPI = 110
_BESIDE_BOP_PICTURES = re.compile(r"(depth|mask).*")
_HEADINGS = {"scene": SCENE_HEADINGS}


class FileType(NamedTuple):
    name: str
    suffixes: tuple[str, ...]

    def has(self, location: str) -> bool:
        return location.lower().endswith(self.suffixes) or (is_remote(location) and self.has(name_of(location)))


IMAGES = FileType("images", IMAGE_SUFFIXES)
FEATURES = FileType("feature files", FEATURE_SUFFIXES)
# Where images are wanted as scenes, these are wanted beside them. A .ts in a folder is more often a program.
CONTAINERS = FileType("containers", tuple(suffix for suffix in CONTAINER_SUFFIXES if suffix != ".ts"))
MESHES = FileType("meshes", MESH_SUFFIXES)


@dataclass(frozen=True)
class SceneList:
    scenes: list[Any]  # each once, in the order of the sources; a folder's in the order of their names
    passed_over: int  # other files in folders and globs


def list_scenes(sources: Location | Iterable[Location], types: Sequence[FileType] = (IMAGES,)) -> SceneList:
    """The files that `sources` name. No file in a scene list is opened.

    A folder gives its files at any depth, of the first of `types` that it holds. `CONTAINERS` come together with
    the images, and are not expanded.
    """
    scenes: dict[str, str] = {}
    others: set[str] = set()
    here = str(Path.cwd())
    for source in _each(sources):
        files, rest = _expand(source, types)
        if not files:
            only = f", only {len(rest)} other files" if rest else ""
            wanted = " or ".join(one.name for one in types if one != CONTAINERS)
            raise InputError(f"{source}: it holds no {wanted}{only}")
        for file in files:
            is_literal = is_remote(file) or "#" in file
            scenes.setdefault(file if is_literal else posixpath.normpath(posixpath.join(here, file)), file)
        others.update(rest)
    listed = _without_own_pictures(scenes.values())
    return SceneList(listed, len(others) + len(scenes) - len(listed))


def list_views(sources: Location | Iterable[Location], types: Sequence[FileType], cameras: int) -> SceneList:
    """Scenes as tuples of views, from one source for each camera. The nth file of each source makes the nth scene."""
    if len(sources := _each(sources)) != cameras:
        raise InputError(f"{cameras} cameras need {cameras} sources of scenes, one for each; not {len(sources)}")
    listed = (list_scenes(source, types) for source in sources)
    lists = [replace(one, scenes=expanded(one.scenes)) if CONTAINERS in types else one for one in listed]
    if len({len(one.scenes) for one in lists}) > 1:
        counts = ", ".join(f"{source} has {len(one.scenes)}" for source, one in zip(sources, lists, strict=True))
        raise InputError(f"each camera needs one view of every scene, but {counts}")
    return SceneList(list(zip(*(one.scenes for one in lists), strict=True)), sum(one.passed_over for one in lists))


def _each(sources: Location | Iterable[Location]) -> list[str]:
    return [os.fspath(source) for source in ([sources] if isinstance(sources, str | os.PathLike) else sources)]


def _expand(source: str, types: Sequence[FileType]) -> tuple[list[str], list[str]]:
    """The wanted files and the others that `source` stands for."""
    uri = parse_uri(source)
    if split_name(source):
        return [source], []
    files = patiently(partial(_files_in, source), bucket_of(source))
    if files is None:
        return _in_file(str(uri or Path(source)), types), []
    shown = [file for file in files if not posixpath.basename(file).startswith(".")]  # macOS leaves ._photo.jpg
    wanted = _wanted(_without_depth_and_masks(_without_own_pictures(shown), uri), types, uri)
    return [_in_full(file, uri) for file in sorted(wanted, key=natural_order)], list(files.difference(wanted))


def _in_full(file: str, uri: Uri | None) -> str:
    return str(uri._replace(path=file)) if uri else file


def _in_file(file: str, types: Sequence[FileType]) -> list[str]:
    """What a file that is named directly stands for: itself, or the scenes that it lists."""
    is_list = name_of(file).lower().endswith(LIST_SUFFIXES)
    if CONTAINERS in types and is_container(file):
        if has_members(file, or_faults=not is_list):
            return [file]
        if not is_list:
            return []
    return _listed_in(file, types) if is_list else [file]


def _wanted(files: Sequence[str], types: Sequence[FileType], uri: Uri | None) -> list[str]:
    """The files of the first type that is among them. No container is opened once a scene has been seen."""
    for one in (one for one in types if one != CONTAINERS):
        found = [file for file in files if file.lower().endswith(one.suffixes)]
        if one == IMAGES and CONTAINERS in types:
            containers = [file for file in files if file.lower().endswith(CONTAINERS.suffixes) and not is_part(file)]
            if found or any(has_members(_in_full(file, uri)) for file in containers):
                found += containers
        if found:
            return found
    return []


def _without_own_pictures(files: Collection[str]) -> list[str]:
    """The files that `--draw` and `--plots` did not write; all if there are no others, which must then be meant."""
    return [file for file in files if not (is_overlay(file) or _is_plot(file))] or list(files)


def _without_depth_and_masks(files: list[str], uri: Uri | None) -> list[str]:
    """The files that are not among the depth images and masks of a BOP scene; all if there are no others."""

    def is_passed_over(folder: str) -> bool:
        if not _BESIDE_BOP_PICTURES.fullmatch(posixpath.basename(folder)):
            return False
        return kind_of(beside(_in_full(folder, uri), bop.CAMERAS)) == "File"

    folders = set(filter(is_passed_over, {file.rpartition("/")[0] for file in files}))
    return [file for file in files if file.rpartition("/")[0] not in folders] or files


def _is_plot(file: str) -> bool:
    """Whether a file has a plot's name and header. The name alone, such as noise.png, could be a scene's."""
    if not (file.endswith(".png") and _PLOT.search(file)):
        return False
    try:
        with Image.open(file, formats=["PNG"]) as image:
            return "Matplotlib" in image.info.get("Software", "") and round(image.info["dpi"][0]) == _PLOT_DPI
    except OSError, KeyError, ValueError, Image.DecompressionBombError:
        return False


def _files_in(source: str) -> set[str] | None:
    with named_errors(source):
        return _remote_files(uri) if (uri := parse_uri(source)) else _local_files(source)


def natural_order(name: str) -> tuple[str, str]:
    """A sort key under which frame 2 comes before frame 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name


def _local_files(source: str) -> set[str] | None:
    """The files in a folder or glob; None if `source` is itself a file. A name that exists is never a pattern."""
    if source and Path(source).exists():
        return set(_walk(str(Path(source)))) if Path(source).is_dir() else None
    if not (paths := [Path(path) for path in glob.iglob(source, recursive=True)]):  # noqa: PTH207 (may be absolute)
        raise _missing(source)
    return {file for path in paths for file in (_walk(str(path)) if path.is_dir() else [str(path)])}


def _walk(folder: str, parents: frozenset[Path] = frozenset()) -> Iterator[str]:
    """The files below `folder`. It follows links, but not in circles, and stays out of hidden folders."""
    if (real := Path(folder).resolve()) in parents:
        return
    with named_errors(folder), os.scandir(folder) as entries:
        for entry in entries:
            if not (Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()):  # the latter raises on a loop
                if entry.is_symlink() or entry.is_file():  # reading a pipe or a device might never end
                    yield entry.path.removeprefix("./")
            elif not entry.name.startswith("."):
                yield from _walk(entry.path, parents | {real})


def _remote_files(uri: Uri) -> set[str] | None:
    from pyarrow import fs

    store, path = locate(str(uri))
    kind = store.get_file_info(path).type
    if kind == fs.FileType.File:
        return None
    parts = path.split("/")
    fixed = parts if kind == fs.FileType.Directory else list(takewhile(lambda part: not glob.has_magic(part), parts))
    listing = store.get_file_info(fs.FileSelector("/".join(fixed), recursive=True, allow_not_found=True))
    below = {entry.path: entry.path.split("/")[len(fixed) :] for entry in listing if entry.is_file}
    shown = {file: rest for file, rest in below.items() if not any(part.startswith(".") for part in rest[:-1])}
    files = {file for file, rest in shown.items() if _starts_with(rest, parts[len(fixed) :])}
    if not files and kind != fs.FileType.Directory:
        raise _missing(str(uri))
    return files


def _starts_with(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether a glob matches a path or one of its folders."""
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_starts_with(parts[skipped:], pattern[1:]) for skipped in range(len(parts)))
    return bool(parts) and fnmatchcase(parts[0], pattern[0]) and _starts_with(parts[1:], pattern[1:])


def _missing(source: str) -> InputError:
    return InputError(f"{source}: no such file or folder" + (", and no match" if glob.has_magic(source) else ""))


def _listed_in(source: str, types: Sequence[FileType]) -> list[str]:
    """The scenes in a list. Relative paths start at the list's own folder."""
    is_parquet = name_of(source).lower().endswith(".parquet")
    names = patiently(partial(_parquet_names, source), bucket_of(source)) if is_parquet else _text_names(source, types)
    if names is None:
        return [source]
    return [_listed_path(source, name) for name in names]


def _listed_path(source: str, name: str) -> str:
    """Where a name in a list leads. A member's name is not a path, and stays as it is."""
    for parts in readings_of(name) if "#" in name else ():
        if split_name(whole := str(parts._replace(container=listed_path(source, parts.container)))):
            return whole
    return listed_path(source, name)


def _parquet_names(source: str) -> list[str]:
    import pyarrow.parquet as pq

    store, path = locate(source)
    with named_errors(source), pq.ParquetFile(path, filesystem=store) as file:
        header = file.schema_arrow.names
        place = columns_in(header, _HEADINGS).get("scene", 0 if len(header) == 1 else None)
        names = [] if place is None else file.read([header[place]]).column(0).drop_null().to_pylist()
    if place is None or not all(isinstance(name, str) for name in names):
        raise InputError(f"{source}: a scene list needs a text column named 'scene' or 'path', or a column of images")
    return [name for name in names if name]


def _text_names(source: str, types: Sequence[FileType]) -> list[str] | None:
    """The names in a text scene list; None if the table holds features instead."""
    text = read_text(source)
    if (rows := rows_under_header(text, _HEADINGS, source)) is not None:
        return [row.cells["scene"] for row in rows if row.cells["scene"]]
    last = text.rstrip(SEPARATORS + ' "\r\n').rpartition("\n")[2]
    if FEATURES in types and not _is_name(last, types):
        return None
    return _bare_names(text, source, types)


def _is_name(text: str, types: Sequence[FileType]) -> bool:
    return any(one.has(text) for one in types) or bool(readings_of(text))


def _bare_names(text: str, source: str, types: Sequence[FileType]) -> list[str]:
    """The names in a list without a header. Nothing says which column is meant, so a line may hold only a name."""
    lines = {line: "\t".join(cells).strip(SEPARATORS + " ") for line, cells in split_rows(text, "\t", source)}
    names = {line: name for line, name in lines.items() if name}
    has_columns = any(all(separator in name for name in names.values()) for separator in SEPARATORS)
    for line, name in names.items():
        if has_columns or not _is_name(name, types):
            raise InputError(
                f"{source}, line {line}: {name[:60]!r} is not the name of an image; "
                "give one a line, or a column headed 'scene'"
            )
    return list(names.values())
