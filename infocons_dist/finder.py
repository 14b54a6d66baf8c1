"""Models and a pose space, prepared once, make a search problem for each scene."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from infocons_dist.errors import InputError
from infocons_dist.files.dataset import Outcome, as_table
from infocons_dist.files.locations import Location
from infocons_dist.files.saved import Saved, damaged, read_saved, write_saved
from infocons_dist.files.scenes import FEATURES, IMAGES, SceneList, list_scenes, list_views
from infocons_dist.flat.model.space import AffineSpace
from infocons_dist.search.decision import log_priors
from infocons_dist.search.examples import checked_examples, priors_from
from infocons_dist.search.family import Arrays, Family, LearnsFromBoxes, Model, Space
from infocons_dist.search.match import Match, Query
from infocons_dist.search.problem import Problem
from infocons_dist.search.threads import solve_here

if TYPE_CHECKING:
    import pyarrow as pa

Scene = str | PathLike[str] | Any  # a path, or what the model family takes: an array, a Pillow image or Features

MAX_MODELS = 2000
_MAX_LABELS_SHOWN = 8
# The model and space of each kind, by name, so that loading one family does not import the other.
_CLASSES = {
    "flat": ("flat.model.template:Template", "flat.model.space:AffineSpace", "flat.family:FlatFamily"),
    "solid": ("solid.model.solid:Solid", "solid.model.space:RigidSpace", "solid.family:SolidFamily"),
}


class Finder:
    """Finds `models` anywhere in `space`. `priors` weighs the classes by label; those it leaves out weigh 1.

    `learned` is what `learn` found beside the models, such as the clutter's statistics.
    """

    def __init__(
        self,
        models: Iterable[Model],
        space: Space | None = None,
        priors: Mapping[str, float] | None = None,
        learned: Arrays | None = None,
    ) -> None:
        self.models = _checked_models(models)
        self.space: Space = space or AffineSpace()
        self.priors = {label: float(weight) for label, weight in (priors or {}).items()}
        self.learned = dict(learned or {})
        family = resolve_name(f"infocons_dist.{_CLASSES[self.space.kind][2]}")
        self._family: Family = family(self.models, self.space, log_priors(self.labels, self.priors), self.learned)

    def find(self, scene: Scene, max_matches: int | None = None, false_alarms: float = 0.01) -> list[Match]:
        """The objects in `scene`, most significant first.

        A match is reported if chance would put at most `false_alarms` as good in such a scene. `math.inf` reports the
        best whatever they are.
        """
        return solve_here(self.problem(self.read(scene), Query(max_matches, false_alarms)))

    def learn(self, examples: Iterable[tuple[Scene, Iterable[tuple[str, Sequence[float]]]]]) -> Self:
        """A new finder whose models, clutter and priors are estimated from `[(scene, [(label, box), ...]), ...]`.

        A box is (left, top, right, bottom). What lies outside a scene's boxes counts as clutter.
        """
        if not isinstance(self._family, LearnsFromBoxes):
            raise InputError(f"{self.kind} models do not learn from boxes; `Solid.learn` takes views with their poses")
        checked = checked_examples(examples, self.labels)
        models, learned = self._family.learn(checked)
        return type(self)(models, self.space, priors_from(checked, self.labels), learned)

    def save(self, path: Location) -> None:
        """Writes one data file, in place of any that is there."""
        models = {model.label: model.data for model in self.models}
        write_saved(path, Saved(self.kind, models, self.space.description, self.priors, self.learned))

    @classmethod
    def load(cls, path: Location) -> Self:
        return cls(*read_parts(path))

    def table(self, matches: Iterable[Match], scene: str = "") -> "pa.Table":
        """One row a match, with the columns of a sweep's dataset."""
        return as_table(Outcome(scene, list(matches)), self.pose_fields)

    def scenes_in(self, sources: Location | Iterable[Location]) -> list[Any]:
        """The scenes in files, folders, globs and lists. Several cameras take one source each, and give tuples."""
        return scenes_for(self.space, sources).scenes

    def read(self, scene: Scene) -> Any:
        """The scene in the form that `problem` takes."""
        return self._family.read(scene)

    def problem(self, scene: Any, query: Query) -> Problem[Match]:
        return self._family.problem(scene, query)

    def outline(self, label: str, matrix: NDArray[np.float64]) -> list[NDArray[np.float64]]:
        """The model's contours under a match's matrix: closed polygons, each (n, 2) in scene pixels."""
        return self._family.outline(self.labels.index(label), matrix)

    @property
    def kind(self) -> str:
        return self._family.kind

    @property
    def labels(self) -> list[str]:
        return [model.label for model in self.models]

    @property
    def pose_fields(self) -> tuple[str, ...]:
        return self._family.pose_fields

    @cached_property
    def description(self) -> dict[str, Any]:
        """All that decides the results, as JSON data. Finders that agree on it find the same."""
        digests = [(model.label, model.digest) for model in self.models]
        learned = [(name, array.dtype.str, array.shape, _hash(array.tobytes())) for name, array in self.learned.items()]
        models = {"labels": self.labels, "fingerprint": _hash(json.dumps([digests, sorted(learned)]).encode())}
        return {"kind": self.kind, "models": models, "space": self.space.description, "priors": self.priors}

    def __repr__(self) -> str:
        shown = [*map(repr, self.labels[:_MAX_LABELS_SHOWN])]
        shown += [f"and {rest} more"] if (rest := len(self.models) - len(shown)) else []
        return f"Finder([{', '.join(shown)}], {self.space}{', learned' if self.learned else ''})"


class Parts(NamedTuple):
    """A finder's arguments."""

    models: Sequence[Any]
    space: Any
    priors: Mapping[str, float] | None = None
    learned: Arrays | None = None


def read_parts(path: Location) -> Parts:
    """A saved finder, not yet prepared."""
    saved = read_saved(path)
    try:
        model, space = (resolve_name(f"infocons_dist.{name}") for name in _CLASSES[saved.kind][:2])
        models = [model.from_data(label, data) for label, data in saved.models.items()]
        priors = {label: float(weight) for label, weight in saved.priors.items()}
        return Parts(models, space.from_description(saved.space), priors, saved.learned)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise damaged(path, error) from None


def scenes_for(space: Any, sources: Location | Iterable[Location]) -> SceneList:
    if isinstance(space, AffineSpace):
        return list_scenes(sources)
    kinds, cameras = (IMAGES, FEATURES), len(space.cameras)
    return list_scenes(sources, kinds) if cameras == 1 else list_views(sources, kinds, cameras)


def check_count(models: int) -> None:
    if not models:
        raise InputError("a finder needs at least one model")
    if models > MAX_MODELS:
        raise InputError(f"{models:,} models are over the limit of {MAX_MODELS:,}; split them among several searches")


def _checked_models(models: Iterable[Model]) -> tuple[Model, ...]:
    """Sorted by label, so that their order decides nothing."""
    listed = list(models) if isinstance(models, Iterable) else [models]
    check_count(len(listed))
    if strangers := [model for model in listed if not hasattr(model, "label")]:
        raise InputError(f"a model is a Template or a Solid, not {type(strangers[0]).__name__}")
    label, count = Counter(model.label for model in listed).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} models have the label {label!r}; give each its own")
    return tuple(sorted(listed, key=lambda model: model.label))


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
