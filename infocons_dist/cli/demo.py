"""`infocons demo`: the main job on signs and scenes that the program draws itself."""

import csv
import logging
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from infocons_dist.cli.terminal import number, print_table
from infocons_dist.report.text import counted

if TYPE_CHECKING:
    from infocons_dist.files.dataset import Outcome
    from infocons_dist.finder import Finder
    from infocons_dist.report.evaluation import Evaluation
    from infocons_dist.report.pairing import Pair

log = logging.getLogger(__name__)

SCENES = 4
SIGNS_A_SCENE = 4
_POSE_FORMS = (".2f", ".2f", "z.2f", ".3f", ".3f", "z.2f")


def demo(
    out: Annotated[str, Option(metavar="DIR", help="A new folder; if it exists, DIR-2 and so on.")] = "demo",
    workers: Annotated[int, Option(metavar="N", min=0, help="Ray actors; 0 is this process.")] = 2,
    seed: Annotated[int, Option(metavar="N", min=0, help="Another seed draws other scenes.")] = 0,
) -> None:
    """Draw signs in clutter and find them on Ray actors."""
    from infocons_dist.cli.loading import load_templates
    from infocons_dist.finder import Finder
    from infocons_dist.report.evaluation import evaluate

    folder = _new_folder(out)
    scenes = _write_inputs(folder, seed)
    finder = Finder(load_templates([str(folder / "signs")]))
    log.info("Drew %s and %s into %s.", counted(len(finder.models), "sign"), counted(len(scenes), "scene"), folder)
    outcomes = _search(finder, scenes, folder / "run", workers)
    picture = _write_picture(finder, outcomes, folder / "found.png")
    _print_comparison(evaluate(folder / "run", folder / "truth.csv"), finder.pose_fields)
    log.info("Picture: %s", picture)
    log.info("Dataset: %s", folder / "run" / "matches")
    log.info("The same search: infocons find %s --model %s", folder / "scenes", folder / "signs")


def _new_folder(wanted: str) -> Path:
    from infocons_dist.files.outputs import make_folder

    if not Path(wanted).exists() or (Path(wanted).is_dir() and not any(Path(wanted).iterdir())):
        return make_folder(wanted)
    inside = Path(wanted) / "demo" if Path(wanted).name in ("", "..") else Path(wanted)
    return make_folder(next(folder for n in count(2) if not (folder := Path(f"{inside}-{n}")).exists()))


def _write_inputs(folder: Path, seed: int) -> list[str]:
    """signs/, scenes/ and truth.csv. Returns the scenes."""
    from infocons_dist.flat import synthetic
    from infocons_dist.flat.pose import FlatPose
    from infocons_dist.report.overlay import save_picture

    signs, scenes = synthetic.draw_signs(), []
    for label, sign in signs.items():
        save_picture(sign, folder / "signs" / f"{label}.png")
    with (folder / "truth.csv").open("x", encoding="utf-8", newline="") as file:
        truth = csv.writer(file)
        truth.writerow(["scene", "label", "left", "top", "right", "bottom", *FlatPose._fields])
        for place in range(SCENES):
            pixels, placements = synthetic.make_scene(signs, seed * SCENES + place, count=SIGNS_A_SCENE)
            scenes.append(save_picture(pixels, folder / "scenes" / f"{place + 1}.png"))
            for label, pose in placements:
                numbers = (*synthetic.box_of(signs[label], pose), *pose)
                truth.writerow([f"scenes/{scenes[-1].name}", label, *(f"{value:.4f}" for value in numbers)])
    return list(map(str, scenes))


def _search(finder: "Finder", scenes: Sequence[str], out: Path, workers: int) -> list["Outcome"]:
    """Both ways of sharing the work: the cells of one search, then the scenes of a sweep."""
    from infocons_dist.distributed.cluster import Cluster

    outcomes: dict[str, Outcome] = {}
    place = f"on {counted(workers, 'Ray actor')}" if workers else "in this process"
    log.info("Searching %s, for every class at any rotation, half to twice the size, and stretch up to 1.3.", place)
    with Cluster(workers) as cluster:
        log.info("One scene, cell by cell: %s.", counted(len(cluster.find(finder, scenes[0])), "match"))

        def on_scene(outcome: "Outcome") -> None:
            outcomes[outcome.scene] = outcome
            if outcome.error:
                log.error("%s", outcome.error)

        summary = cluster.sweep(finder, scenes, out, on_scene=on_scene)
    log.info("All scenes, into the dataset: %s.", counted(summary.matches, "match"))
    return [outcomes[scene] for scene in scenes]


def _write_picture(finder: "Finder", outcomes: Sequence["Outcome"], path: Path) -> Path:
    import numpy as np

    from infocons_dist.report.overlay import draw_matches, save_picture

    tiles = [np.pad(draw_matches(finder, one.scene, one.matches), [(2,), (2,), (0,)]) for one in outcomes]
    return save_picture(np.vstack([np.hstack(tiles[start : start + 2]) for start in range(0, SCENES, 2)]), path)


def _print_comparison(evaluation: "Evaluation", pose_fields: Sequence[str]) -> None:
    rows = [row for pair in evaluation.pairs for row in _true_and_found(pair, pose_fields)]
    print_table(["scene", "", "label", *pose_fields, "significance"], rows, text_columns=3)
    recognised = sum(pair.is_right for pair in evaluation.pairs)
    wrong = sum(one.wrong_matches for one in evaluation.classes)
    print(f"\n{recognised} of {evaluation.objects} signs found with the right class; {counted(wrong, 'wrong match')}.")
    errors = [f"{name} {error.rms:.2g}" for name, error in evaluation.pose_errors.items() if name in pose_fields]
    print(f"Root mean square errors, in pixels and degrees: {', '.join(errors) or 'none to give'}.")


def _true_and_found(pair: "Pair", pose_fields: Sequence[str]) -> list[list[str]]:
    def cells(values: Mapping[str, Any]) -> list[str]:
        return [number(values.get(name), form) for name, form in zip(pose_fields, _POSE_FORMS, strict=True)]

    true_label, found_label = pair.labels
    match = pair.match or {}
    return [
        [Path(pair.scene).name, "true", true_label or "-", *cells(pair.true.pose if pair.true else {}), ""],
        ["", "found", found_label or "-", *cells(match), number(match.get("significance"), ".1f")],
    ]
