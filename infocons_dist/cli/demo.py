"""`infocons demo`: the main job on models and scenes that the program draws itself."""

import logging
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from infocons_dist.cli.terminal import number, print_table
from infocons_dist.report.text import counted

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from infocons_dist.cli.samples import DrawnInputs
    from infocons_dist.distributed.cluster import Cluster
    from infocons_dist.files.dataset import Outcome
    from infocons_dist.finder import Finder
    from infocons_dist.report.evaluation import Evaluation
    from infocons_dist.report.pairing import Pair

log = logging.getLogger(__name__)

_FINE = ("scale_x", "scale_y", "rx", "ry", "rz")
_UNITS = {"x": " px", "y": " px", "rotation": " deg", "scale_x": "", "scale_y": "", "skew": " deg"}
_UNITS |= {"angle": " deg", "position": " mm"}


def demo(
    out: Annotated[str, Option(metavar="DIR", help="A new folder; if it exists, DIR-2 and so on.")] = "demo",
    workers: Annotated[int, Option(metavar="N", min=0, help="Ray actors; 0 is this process.")] = 2,
    seed: Annotated[int, Option(metavar="N", min=0, help="Another seed draws other scenes.")] = 0,
) -> None:
    """Draw signs and solids in clutter, and find them on Ray actors."""
    from infocons_dist.cli import loading, samples
    from infocons_dist.distributed.cluster import Cluster
    from infocons_dist.finder import Finder

    folder = _new_folder(out)
    signs = samples.draw_signs(folder, range(4 * seed, 4 * seed + 4))
    blocks = samples.draw_blocks(folder / "solids", range(2 * seed, 2 * seed + 2))
    log.info("Drew the models and scenes into %s.", folder)
    flat, solid = (Finder(*loading.finder_arguments([str(one.models)], one.bounds)) for one in (signs, blocks))
    log.info("Searching %s.", f"on {counted(workers, 'Ray actor')}" if workers else "in this process")
    with Cluster(workers) as cluster:
        tiles = _show(cluster, flat, signs, "sign") + _show(cluster, solid, blocks, "solid")
    log.info("Picture: %s", _write_picture(tiles, folder / "found.png"))
    log.info("Datasets: %s and %s", *(one.truth.with_name("run") for one in (signs, blocks)))
    log.info("The same search for signs: infocons find %s --model %s", signs.scenes, signs.models)


def _new_folder(wanted: str) -> Path:
    from infocons_dist.files.outputs import make_folder

    if not Path(wanted).exists() or (Path(wanted).is_dir() and not any(Path(wanted).iterdir())):
        return make_folder(wanted)
    inside = Path(wanted) / "demo" if Path(wanted).name in ("", "..") else Path(wanted)
    return make_folder(next(folder for n in count(2) if not (folder := Path(f"{inside}-{n}")).exists()))


def _show(cluster: "Cluster", finder: "Finder", inputs: "DrawnInputs", noun: str) -> list["NDArray[np.uint8]"]:
    """Runs one search and then a sweep, prints the sweep's results against the truth, and returns its overlays."""
    from infocons_dist.files.truth import read_truth
    from infocons_dist.report.evaluation import evaluate
    from infocons_dist.report.overlay import draw_matches

    scenes, run = finder.scenes_in(inputs.scenes), inputs.truth.with_name("run")
    found = counted(len(cluster.find(finder, scenes[0])), "match")
    log.info("%s in one scene, cell by cell: %s. Now all scenes.", counted(len(finder.models), f"{noun} class"), found)
    outcomes: list[Outcome] = []
    cluster.sweep(finder, scenes, run, on_scene=outcomes.append)
    for error in filter(None, (outcome.error for outcome in outcomes)):
        log.error("%s", error)
    truth = read_truth(inputs.truth)
    _print_comparison(evaluate(run, truth, finder.models if truth.has_rigid_poses else ()), finder, noun)
    return [draw_matches(finder, one.scene, one.matches) for one in sorted(outcomes, key=lambda one: one.scene)]


def _write_picture(tiles: Sequence["NDArray[np.uint8]"], path: Path) -> Path:
    """Writes the tiles as one picture with two rows, and returns its path."""
    import numpy as np

    from infocons_dist.report.overlay import save_picture

    framed = [np.pad(tile, [(2,), (2,), (0,)]) for tile in tiles]
    return save_picture(np.vstack([np.hstack(framed[row::2]) for row in (0, 1)]), path)


def _print_comparison(evaluation: "Evaluation", finder: "Finder", noun: str) -> None:
    rows = [row for pair in evaluation.pairs for row in _true_and_found(pair, finder.pose_fields)]
    print_table(["scene", "", "label", *finder.pose_fields, "significance"], rows, text_columns=3)
    recognised = sum(pair.is_right for pair in evaluation.pairs)
    wrong = counted(sum(one.wrong_matches for one in evaluation.classes), "wrong match")
    print(f"\n{recognised} of {counted(evaluation.objects, noun)} found with the right class; {wrong}.")
    errors = [
        f"{name} {error.rms:.2g}{_UNITS[name]}" for name, error in evaluation.pose_errors.items() if name in _UNITS
    ]
    print(f"Root mean square errors: {', '.join(errors) or 'none to give'}.\n")


def _true_and_found(pair: "Pair", pose_fields: Sequence[str]) -> list[list[str]]:
    def cells(values: Mapping[str, Any]) -> list[str]:
        return [number(values.get(name), "z.3f" if name in _FINE else "z.2f") for name in pose_fields]

    true_label, found_label = pair.labels
    match = pair.match or {}
    return [
        [Path(pair.scene).name, "true", true_label or "-", *cells(pair.true.pose if pair.true else {}), ""],
        ["", "found", found_label or "-", *cells(match), number(match.get("significance"), ".1f")],
    ]
