"""`infocons learn`: better models from labelled scenes."""

import logging
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from infocons_dist.cli import options
from infocons_dist.cli.terminal import print_table
from infocons_dist.report.text import counted
from infocons_dist.search.errors import InputError

if TYPE_CHECKING:
    from infocons_dist.files.truth import GroundTruth
    from infocons_dist.search.examples import Example

log = logging.getLogger(__name__)


def learn(
    sources: options.Scenes,
    truth: options.Truth,
    out: Annotated[str, Option(metavar="FILE", help="Save the finder here; `find --model FILE` takes it.")],
    models: options.Models,
    rotation: options.Rotation = None,
    scale: options.Scale = None,
    width: options.Width = None,
    stretch: options.Stretch = None,
    polarity: options.Polarity = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace FILE if it exists.")] = False,
) -> None:
    """Learn the models, clutter and priors from labelled scenes."""
    from infocons_dist.files.truth import read_truth

    began = time.perf_counter()
    _check_out(out, overwrite)
    labelled, scenes = read_truth(truth), options.list_images(sources, "scenes")
    finder = options.load_finder(
        models, rotation=rotation, scale=scale, width=width, stretch=stretch, polarity=polarity
    )
    examples = _examples(labelled, scenes, finder.labels)
    counts = Counter(label for _, objects in examples for label, _ in objects)
    log.info("Learning from %s in %s.", counted(counts.total(), "object"), counted(len(examples), "scene"))
    finder.learn(examples).save(out)
    print_table(["class", "examples"], [(label, counts[label]) for label in finder.labels])
    log.info("Saved as %s, after %.1f s.", out, time.perf_counter() - began)


def _check_out(out: str, overwrite: bool) -> None:
    """Before the work, which a failure to save would waste."""
    from infocons_dist.files.outputs import make_parent

    if Path(out).is_dir():
        raise InputError(f"{out}: it is a folder; --out names the file to write")
    if Path(out).exists() and not overwrite:
        raise InputError(f"{out}: it exists; give another name, or --overwrite")
    make_parent(out)


def _examples(truth: "GroundTruth", scenes: Sequence[str], labels: Sequence[str]) -> list["Example"]:
    """Objects of a class with no model are clutter to this finder. A crowd is neither, so its scene is left out."""
    from infocons_dist.files.truth import relabelled

    objects = relabelled(truth.for_scenes(scenes), labels)
    if strangers := {one.label for some in objects.values() for one in some} - set(labels):
        log.warning("%s with no model, such as %r: taken for clutter", counted(len(strangers), "class"), min(strangers))
    known = {scene: [one for one in some if one.label not in strangers] for scene, some in objects.items()}
    return [
        (scene, [(one.label, one.box) for one in some])
        for scene, some in known.items()
        if not any(one.is_crowd for one in some)
    ]
