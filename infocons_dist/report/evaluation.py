"""A run's matches against ground truth."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from statistics import fmean, median
from typing import Any, NamedTuple

import numpy as np

from infocons_dist.errors import InputError
from infocons_dist.families import family_of
from infocons_dist.files import bop
from infocons_dist.files.containers.names import MemberName
from infocons_dist.files.dataset import Row, match_columns, read_rows
from infocons_dist.files.locations import Location
from infocons_dist.files.scenes import MESHES, list_scenes
from infocons_dist.files.truth import POSE_COLUMNS, GroundTruth, Labelled, read_truth, relabelled
from infocons_dist.report.pairing import ByBox, Comparison, Pair, pair_up
from infocons_dist.search.family import RigidModel

log = logging.getLogger(__name__)

_COLUMNS = [name for name, kind in match_columns(POSE_COLUMNS).items() if kind != "list"]
_MIN_WIDTH = 32  # pixels, at which complexities are compared


class Curve(NamedTuple):
    """One point for each threshold on significance, from strict to lax."""

    significance: list[float]
    recall: list[float]
    precision: list[float]

    @property
    def average_precision(self) -> float:
        """The area under the steps, not interpolated."""
        return float(np.diff([0, *self.recall]) @ self.precision)


class ClassResult(NamedTuple):
    label: str
    objects: int
    recognised: int
    misclassified: int  # found at the right place as another class
    missed: int
    wrong_matches: int  # with this label, on clutter or on another class
    average_precision: float | None  # None for a class with no objects
    complexity: float | None  # positional; None without its model


class PoseError(NamedTuple):
    objects: int
    bias: float
    rms: float
    largest: float


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A run's figures. A match is right if it has its object's class and lies on it by `comparison`."""

    pairs: list[Pair]
    scenes: int  # those that the run and the truth both cover
    failed_scenes: int  # of these; their objects count as missed
    scenes_not_searched: int  # in the truth only, and left out
    scenes_not_labelled: int  # in the run only, and left out
    complexities: Mapping[str, float]
    comparison: Comparison
    bop_recall: Mapping[str, float | None] | None = None  # against BOP's truth: the average recall by "mssd" and "mspd"

    @cached_property
    def confusion(self) -> Counter[tuple[str | None, str | None]]:
        """Counts by (true label, found label). None stands for clutter, and for a miss."""
        return Counter(pair.labels for pair in self.pairs)

    @cached_property
    def curve(self) -> Curve:
        return _curve(self.pairs)

    @property
    def objects(self) -> int:
        return sum(one.objects for one in self.classes)

    @property
    def average_precision(self) -> float:
        """The average precision of all matches in one ranking."""
        return self.curve.average_precision

    @property
    def mean_average_precision(self) -> float:
        return fmean(one.average_precision for one in self.classes if one.average_precision is not None)

    @property
    def recognition_rate(self) -> float:
        return sum(one.recognised for one in self.classes) / self.objects

    @property
    def best_match_rate(self) -> float:
        """The share of the scenes with objects whose most significant match is right."""
        right = {pair.scene for pair in self.pairs if pair.match and pair.match["rank"] == 1 and pair.is_right}
        return len(right) / len({pair.scene for pair in self.pairs if pair.true})

    @property
    def false_alarms(self) -> float:
        """The mean number of matches in a scene that lie on no object, or on one that is found already."""
        return sum(pair.true is None for pair in self.pairs) / self.scenes

    @cached_property
    def classes(self) -> list[ClassResult]:
        by_label = defaultdict(list)
        for pair in self.pairs:
            for label in {label for label in pair.labels if label is not None}:
                by_label[label].append(pair)
        labels = sorted(by_label, key=lambda label: label.zfill(20) if label.isdigit() else label)
        return [_class_result(label, by_label[label], self.complexities.get(label)) for label in labels]

    @cached_property
    def pose_errors(self) -> dict[str, PoseError]:
        """Each pose parameter's error over the recognised objects."""
        errors = defaultdict(list)
        for pair in self.pairs:
            for name, error in self.errors_of(pair).items():
                errors[name].append(error)
        return {
            name: PoseError(len(values), fmean(values), fmean(v * v for v in values) ** 0.5, max(map(abs, values)))
            for name, values in errors.items()
        }

    def errors_of(self, pair: Pair) -> dict[str, float]:
        return self.comparison.errors(pair.true, pair.match) if pair.true and pair.match and pair.is_right else {}

    def __repr__(self) -> str:
        rates = f"average_precision={self.average_precision:.3f}, recognition_rate={self.recognition_rate:.3f}"
        return f"Evaluation({self.objects} objects in {self.scenes} scenes, {rates})"

    def as_dict(self) -> dict[str, Any]:
        """Every figure as JSON data."""
        counts = ("scenes", "failed_scenes", "scenes_not_searched", "scenes_not_labelled", "objects")
        rates = ("average_precision", "mean_average_precision", "recognition_rate", "best_match_rate", "false_alarms")
        confusion = sorted(self.confusion.items(), key=str)
        return {name: getattr(self, name) for name in counts + rates} | {
            "classes": [one._asdict() for one in self.classes],
            "confusion": [{"true": true, "found": found, "count": count} for (true, found), count in confusion],
            "pose_errors": {name: error._asdict() for name, error in self.pose_errors.items()},
            "curve": self.curve._asdict(),
            "bop_recall": self.bop_recall,
        }


def evaluate(
    run: Location,
    truth: Location | GroundTruth,
    models: Location | Iterable[Any] = (),
    overlap: float = 0.5,
    tolerance: float = 0.1,
) -> Evaluation:
    """The figures of the dataset in `run`, against a file or folder of labelled boxes or poses.

    `overlap` is the boxes' least intersection over union, and templates in `models` supply the complexities. Poses of
    solids need their `models`, and may be off by `tolerance` times the diameter. BOP's models are given as their
    folder, whose models_info.json has the diameters and symmetries.
    """
    if not 0 < overlap <= 1:
        raise InputError(f"overlap must be above 0 and at most 1, not {overlap:g}")
    if not tolerance > 0:
        raise InputError(f"tolerance must be above 0, not {tolerance:g}")
    truth = truth if isinstance(truth, GroundTruth) else read_truth(truth)
    matches, failed, paths = _matches_by_scene(run)
    if old := truth.superseded(paths):
        log.warning("left out scenes that are gone, for others of the same name: %d, such as %s", len(old), min(old))
        matches = {scene: rows for scene, rows in matches.items() if scene not in old}
    found_labels = {match["label"] for rows in matches.values() for match in rows}
    models = _bop_models(models) if isinstance(models, str | os.PathLike) else list(models)
    comparison = _by_pose(matches, models, tolerance) if truth.has_rigid_poses else ByBox(overlap)
    if not (truth.has_rigid_poses or truth.has_boxes):
        raise InputError(f"{truth.name}: give every object a box, or every object a pose")
    names = truth.names_of(matches, paths)
    labels = found_labels | {model.label for model in models}
    objects = relabelled(truth.for_scenes(matches, names, failed, paths), labels)
    pairs = [pair for scene in sorted(objects) for pair in pair_up(scene, objects[scene], matches[scene], comparison)]
    true = [pair.true for pair in pairs if pair.true]
    if not true:
        raise InputError(f"{truth.name}: it has no objects in the scenes of {run}")
    if found_labels and not found_labels & {one.label for one in true}:
        log.warning("no label is shared: the truth has %r, the run %r", true[0].label, min(found_labels))
    elif found_labels and not any(pair.true and pair.match for pair in pairs):
        log.warning("no match lies on an object; check that the truth has the units and the columns that are expected")
    return Evaluation(
        pairs,
        scenes=len(objects),
        failed_scenes=len(failed & objects.keys()),
        scenes_not_searched=len(truth.objects) - len(names),
        scenes_not_labelled=len(matches) - len(objects),
        complexities=_complexities(models, true),
        comparison=comparison,
        bop_recall=_bop_recall(truth, names, paths, objects, matches, comparison) if truth.bop_images else None,
    )


def _bop_models(folder: Location) -> list[Any]:
    if not bop.are_models(meshes := list_scenes(folder, (MESHES,)).scenes):
        raise InputError(f"{folder}: only BOP's models, with their {bop.MODELS_INFO}, are given by path; load others")
    return list(map(bop.read_model, meshes))


def _bop_recall(
    truth: GroundTruth,
    names: Mapping[str, str],
    paths: Mapping[str, str],
    objects: Mapping[str, list[Labelled]],
    matches: Mapping[str, list[Row]],
    by_pose: Any,
) -> Mapping[str, float | None]:
    from infocons_dist.report.bop_recall import Searched, bop_recall

    images = [Searched(truth.bop_images[names[one]], one, paths[one], objects[one], matches[one]) for one in objects]
    return bop_recall(images, by_pose.shapes)


def _by_pose(matches: Mapping[str, list[Row]], models: Sequence[Any], tolerance: float) -> Comparison:
    from infocons_dist.report.rigid_errors import ByPose

    solids: list[Any] = [model for model in models if isinstance(model, RigidModel | bop.RigidShape)]
    rows = [row for some in matches.values() for row in some]
    if rows and "tx" not in rows[0]:
        raise InputError("the truth holds the poses of solids, but the run is one of flat objects")
    if lacking := {row["label"] for row in rows} - {solid.label for solid in solids}:
        raise InputError(f"judging poses needs the models, for their symmetry and size; {min(lacking)!r} is not given")
    return ByPose(solids, tolerance)


def _matches_by_scene(run: Location) -> tuple[dict[str, list[Row]], set[str], dict[str, str]]:
    """Each scene's matches, the scenes that failed, and each scene's path."""
    matches: dict[str, list[Row]] = {}
    failed, paths = set(), {}
    for row in read_rows(run, _COLUMNS):
        if "left" not in row:
            raise InputError(f"{run}: its rows have no boxes, so it is not the dataset of a search in images")
        if row["scene"] in matches and row["rank"] in (None, 1):
            raise InputError(f"{run}: it holds {row['scene']} twice; remove the part that was copied into it")
        paths[row["scene"]] = str(MemberName(row.get("path", "member") or row["scene"], row.get("member") or ""))
        listed = matches.setdefault(row["scene"], [])
        if row["status"] == "match":
            listed.append(row)
        elif row["status"] == "error":
            failed.add(row["scene"])
    if not matches:
        raise InputError(f"{run}: it holds no results; give the folder that a run had as its out")
    return matches, failed, paths


def _complexities(models: Sequence[Any], objects: Sequence[Labelled]) -> dict[str, float]:
    """The complexity of each model that has one, by label.

    Complexity grows with resolution, so all are taken at the median width of the true boxes.
    """
    width = max(_MIN_WIDTH, median([one.box[2] - one.box[0] for one in objects if one.box] or [0]))
    found = {model.label: family.complexity_of(model, width) for model in models if (family := family_of(model))}
    return {label: complexity for label, complexity in found.items() if complexity is not None}


def _curve(pairs: Sequence[Pair]) -> Curve:
    """The precision-recall curve. Matches of equal significance make one point, so their order does not count."""
    objects = sum(pair.true is not None for pair in pairs)
    verdicts = sorted(((pair.match["significance"], pair.is_right) for pair in pairs if pair.match), reverse=True)
    curve, right, reported = Curve([], [], []), 0, 0
    for significance, group in groupby(verdicts, key=lambda verdict: verdict[0]):
        hits = [is_right for _, is_right in group]
        right, reported = right + sum(hits), reported + len(hits)
        for column, value in zip(curve, (significance, right / objects, right / reported), strict=True):
            column.append(value)
    return curve


def _class_result(label: str, pairs: Sequence[Pair], complexity: float | None) -> ClassResult:
    """One class's figures, from the `pairs` in which the object or the match has this label."""
    own = [
        Pair(scene, true if labels[0] == label else None, match if labels[1] == label else None)
        for (scene, true, match), labels in ((pair, pair.labels) for pair in pairs)
    ]
    objects = sum(pair.true is not None for pair in own)
    recognised, missed = sum(pair.is_right for pair in pairs), sum(pair.match is None for pair in pairs)
    precision = _curve(own).average_precision if objects else None
    wrong = len(pairs) - objects
    return ClassResult(label, objects, recognised, objects - recognised - missed, missed, wrong, precision, complexity)
