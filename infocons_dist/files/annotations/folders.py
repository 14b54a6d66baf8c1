"""Ground truth that has a file for each image, and the files that lie beside a file of ground truth."""

import posixpath
import re
from collections import Counter
from functools import partial
from pathlib import Path

from infocons_dist.files.annotations.yolo import CLASS_FILES, Classes, parse_classes
from infocons_dist.files.locations import bucket_of, is_remote, locate, name_of, named_errors, parse_uri
from infocons_dist.files.outages import patiently
from infocons_dist.files.scenes import FileType, list_scenes
from infocons_dist.files.tables import read_text

_LABEL_FILES = (FileType("VOC .xml files", (".xml",)), FileType("YOLO .txt files", (".txt",)))
_OTHER_FILES = re.compile(r"(?i)(classes|labels|(readme|licen[cs]e).*|train|trainval|val|valid|validation|test)\.txt")
_FOLDERS_UP = 2  # from labels/train, or train/labels, to data.yaml


def label_files(folder: str) -> dict[str, str]:
    """The files of labels below `folder`, by the name of their scene: the stem, with folders if stems repeat."""
    listed = list_scenes(folder, _LABEL_FILES).scenes
    files = [file for file in listed if not _OTHER_FILES.fullmatch(name_of(file))]
    files = [file for file in files if "labels" in _parts_below(file, folder)] or files  # Ultralytics' layout
    counts = Counter(map(stem_of, files))
    return {stem_of(file) if counts[stem_of(file)] == 1 else _image_path(file, folder): file for file in files}


def classes_near(file: str) -> Classes:
    """YOLO's classes, from the nearest list of them in the folder of `file` or above it."""
    depth = _path(file).count("/") if is_remote(file) else _FOLDERS_UP + 1  # stays within the bucket
    places = (beside(file, "../" * up + name) for up in range(min(depth, _FOLDERS_UP + 1)) for name in CLASS_FILES)
    found = next((place for place in places if kind_of(place) == "File"), None)
    return parse_classes(read_text(found), found) if found else Classes({})


def stem_of(file: str) -> str:
    return posixpath.splitext(name_of(file))[0]


def beside(file: str, relative: str) -> str:
    """Where a path leads from the folder of `file`, on this machine or on an object store."""
    uri, path = parse_uri(file), posixpath.normpath(posixpath.join(_path(file), "..", relative))
    return str(uri._replace(path=path)) if uri else path


def kind_of(location: str) -> str:
    """What is there: "File", "Directory" or "NotFound"."""
    return patiently(partial(_kind_of, location), bucket_of(location))


def _kind_of(location: str) -> str:
    with named_errors(location):
        if not is_remote(location):
            return "Directory" if Path(location).is_dir() else "File" if Path(location).exists() else "NotFound"
        store, path = locate(location)
        return str(store.get_file_info(path).type.name)


def _image_path(file: str, folder: str) -> str:
    """The end of the path of a label file's image. In Ultralytics' layout, images/ mirrors labels/."""
    return "/".join([*("images" if part == "labels" else part for part in _parts_below(file, folder)), stem_of(file)])


def _parts_below(file: str, folder: str) -> list[str]:
    """The folders that lead from `folder` to `file`."""
    return posixpath.relpath(_path(file), _path(folder)).split("/")[:-1]


def _path(location: str) -> str:
    return uri.path if (uri := parse_uri(location)) else Path(location).as_posix()
