"""`infocons learn`: templates from labelled boxes, or solids from views with their poses."""

import logging
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from infocons_dist.cli import options
from infocons_dist.cli.terminal import print_table
from infocons_dist.errors import InputError
from infocons_dist.report.text import counted

if TYPE_CHECKING:
    from infocons_dist.files.truth import GroundTruth, Labelled
    from infocons_dist.finder import Finder
    from infocons_dist.search.examples import BoxExample

log = logging.getLogger(__name__)


@options.taking_bounds
def learn(
    bounds: options.Bounds,
    sources: options.Scenes,
    truth: options.Truth,
    out: Annotated[str, Option(metavar="FILE", help="Save the finder here; `find --model FILE` takes it.")],
    models: Annotated[list[str] | None, options.MODELS] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace FILE if it exists.")] = False,
    workers: options.Workers = None,
    address: options.Address = None,
) -> None:
    """Improve templates from labelled boxes, or learn solids from posed views."""
    from infocons_dist.files.outputs import make_parent
    from infocons_dist.files.truth import read_truth

    began = time.perf_counter()
    make_parent(out)
    if Path(out).exists() and not overwrite:
        raise InputError(f"{out}: it exists; give another name, or --overwrite")
    if bool(models) == ("camera" in bounds):
        raise InputError("give either --model, the templates to start from, or --camera to learn solids from nothing")
    if models and (workers or address):
        raise InputError("templates are learned in this process; --workers and --address are for solids")
    if models:
        finder = _learn_templates(sources, read_truth(truth), models, bounds)
    else:
        from infocons_dist.cli.learn_solids import learn_from_poses

        finder = learn_from_poses(sources, read_truth(truth), bounds, workers, address)
    finder.save(out)
    total = sum(finder.priors.values())
    rows = [(model.label, repr(model), f"{finder.priors[model.label] / total:.1%}") for model in finder.models]
    print_table(["class", "model", "prior"], rows, text_columns=2)
    log.info("Saved as %s, after %.1f s.", out, time.perf_counter() - began)


def _learn_templates(
    sources: Sequence[str], truth: "GroundTruth", models: Sequence[str], bounds: options.Bounds
) -> "Finder":
    from infocons_dist.cli import loading
    from infocons_dist.files.truth import relabelled
    from infocons_dist.finder import Finder

    if not truth.has_boxes:
        raise InputError(f"{truth.name}: templates are learned from boxes, and it has objects without one")
    arguments = loading.finder_arguments(models, bounds)
    labels = [model.label for model in arguments.models]
    examples = _examples(relabelled(truth.for_scenes(loading.list_files(sources, "scenes")), labels), labels)
    objects = sum(len(boxes) for _, boxes in examples)
    log.info("Learning from %s in %s.", counted(objects, "object"), counted(len(examples), "scene"))
    return Finder(*arguments).learn(examples)


def _examples(objects: Mapping[str, list["Labelled"]], labels: Sequence[str]) -> list["BoxExample"]:
    """The boxes to learn from.

    Classes with no model count as clutter. A scene with a crowd or an ignored object is left out, since that is neither
    an example nor clutter.
    """
    if unknown := Counter(one.label for some in objects.values() for one in some if one.label not in labels):
        count = counted(unknown.total(), "object")
        log.warning("%s of classes with no model, such as %r, will count as clutter", count, min(unknown))
    known = {scene: [one for one in some if one.label not in unknown] for scene, some in objects.items()}
    return [
        (scene, [(one.label, one.box) for one in some if one.box])
        for scene, some in known.items()
        if all(one.counts for one in some)
    ]
