"""Ground truth that has a file for each image."""

import posixpath
import re
from collections import Counter

from infocons_dist.files.annotations.yolo import CLASS_FILES, Classes, parse_classes
from infocons_dist.files.locations import beside, full_path, is_remote, kind_of, name_of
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
    depth = full_path(file).count("/") if is_remote(file) else _FOLDERS_UP + 1  # stays within the bucket
    places = (beside(file, "../" * up + name) for up in range(min(depth, _FOLDERS_UP + 1)) for name in CLASS_FILES)
    found = next((place for place in places if kind_of(place) == "File"), None)
    return parse_classes(read_text(found), found) if found else Classes({})


def stem_of(file: str) -> str:
    return posixpath.splitext(name_of(file))[0]


def _image_path(file: str, folder: str) -> str:
    """The end of the path of a label file's image. In Ultralytics' layout, images/ mirrors labels/."""
    return "/".join([*("images" if part == "labels" else part for part in _parts_below(file, folder)), stem_of(file)])


def _parts_below(file: str, folder: str) -> list[str]:
    """The folders that lead from `folder` to `file`."""
    return posixpath.relpath(full_path(file), full_path(folder)).split("/")[:-1]
