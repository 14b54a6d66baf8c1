"""Models and a pose space, prepared once, make a search problem for each scene."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from infocons_dist.errors import InputError
from infocons_dist.families import DEFAULT_FAMILY, FAMILIES
from infocons_dist.files.dataset import Outcome, as_table
from infocons_dist.files.locations import Location
from infocons_dist.files.member_refs import expanded
from infocons_dist.files.saved import Saved, damaged, read_saved, write_saved
from infocons_dist.files.scene_refs import opened
from infocons_dist.files.scenes import CONTAINERS, FEATURES, IMAGES, SceneList, list_scenes, list_views
from infocons_dist.search.decision import log_priors
from infocons_dist.search.examples import checked_examples, priors_from
from infocons_dist.search.family import (
    Arrays,
    Family,
    GivesResiduals,
    KeepsPrepared,
    LearnsFromBoxes,
    Model,
    Space,
    TakesCameras,
)
from infocons_dist.search.match import Match, Query
from infocons_dist.search.problem import Problem
from infocons_dist.search.threads import solve_here

if TYPE_CHECKING:
    import pyarrow as pa

SceneLike = str | PathLike[str] | Any  # a path, a SceneRef, an array, a Pillow image or Features

MAX_MODELS = 2000
_MAX_LABELS_SHOWN = 8


class Finder:
    """Finds `models` anywhere in `space`. `priors` weighs the classes by label; those it leaves out weigh 1.

    `learned` is what `learn` found beside the models, such as the clutter's statistics. `prepared` comes from a saved
    finder, and only saves time.
    """

    def __init__(
        self,
        models: Iterable[Model],
        space: Space | None = None,
        priors: Mapping[str, float] | None = None,
        learned: Arrays | None = None,
        prepared: Arrays | None = None,
    ) -> None:
        self.models = _checked_models(models)
        self.space: Space = space or DEFAULT_FAMILY.space_class()
        self.priors = {label: float(weight) for label, weight in (priors or {}).items()}
        self.learned = dict(learned or {})
        family = FAMILIES[self.space.kind].family_class
        family = partial(family, prepared=prepared) if prepared else family
        self._family: Family = family(self.models, self.space, log_priors(self.labels, self.priors), self.learned)

    def find(
        self,
        scene: SceneLike,
        max_matches: int | None = None,
        false_alarms: float = 0.01,
        min_score: float | None = None,
        region: ArrayLike | None = None,
        camera: Any = None,
    ) -> list[Match]:
        """The objects in `scene`, most significant first.

        A match is reported if chance would put at most `false_alarms` as good in such a scene. `math.inf` reports the
        best whatever they are. It must also score at least `min_score`, and have its centre in `region`, which is
        (left, top, right, bottom) or a mask of the scene's size. For solids, `camera` is the one that took this scene,
        in place of the space's.
        """
        query = Query.of(max_matches, false_alarms, min_score, region, camera)
        return solve_here(self.problem(self.read(scene), query))

    def residual(self, scene: SceneLike, match: Match) -> NDArray[Any]:
        """What differs between the scene at `match` and its model, in the model's frame."""
        if not isinstance(self._family, GivesResiduals):
            raise InputError(f"{self.kind} models have no residual: it compares a template's pixels with the scene's")
        if not isinstance(match, Match):
            raise InputError(f"a residual is that of one Match, not of {type(match).__name__}")
        return self._family.residual(self.read(scene), self._index_of(match.label), match)

    def learn(self, examples: Iterable[tuple[SceneLike, Iterable[tuple[str, Sequence[float]]]]]) -> Self:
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
        prepared = self._family.prepared if isinstance(self._family, KeepsPrepared) else {}
        write_saved(path, Saved(self.kind, models, self.space.description, self.priors, self.learned, prepared))

    @classmethod
    def load(cls, path: Location) -> Self:
        return cls(*read_arguments(path))

    def table(self, matches: Iterable[Match], scene: str = "") -> "pa.Table":
        """A table with one row for each match, and the columns of a sweep's dataset."""
        return as_table(Outcome(scene, list(matches)), self.pose_fields)

    def scenes_in(self, sources: Location | Iterable[Location]) -> list[Any]:
        """The scenes in files, folders, globs and lists. Several cameras take one source each, and give tuples."""
        return expanded(self.files_in(sources))

    def files_in(self, sources: Location | Iterable[Location]) -> list[Any]:
        """What `scenes_in` gives, but with each container's name in the place of its scenes."""
        return scenes_for(self.space, sources).scenes

    def read(self, scene: SceneLike) -> Any:
        """The scene in the form that `problem` takes."""
        return self._family.read(opened(scene))

    def problem(self, scene: Any, query: Query) -> Problem[Match]:
        if query.camera is not None and not self.space.has_rigid_poses:
            raise InputError(f"a camera is for solid models, and these are {self.kind}")
        return self._family.problem(scene, query)

    def outline(self, label: str, matrix: NDArray[np.float64]) -> list[NDArray[np.float64]]:
        """The model's contours under a match's matrix or homography: closed polygons, each (n, 2) in scene pixels."""
        return self._family.outline(self._index_of(label), matrix)

    def overlay_image(self, scene: SceneLike) -> Any:
        """The array or raster on which the scene's matches are drawn."""
        return self._family.overlay_image(opened(scene))

    def overlay_lines(self, label: str, matrix: ArrayLike, camera: Any = None) -> list[NDArray[np.float64]]:
        """The closed polygons that show a match on that image. `matrix` may be a list, row by row, as in a dataset."""
        shaped = np.asarray(matrix, float).reshape(-1, self._family.matrix_columns)
        if camera is not None and isinstance(self._family, TakesCameras):
            return self._family.seen_by(camera).overlay_lines(self._index_of(label), shaped)
        return self._family.overlay_lines(self._index_of(label), shaped)

    def searched_sizes(self) -> str:
        """The sizes or distances that a search covers, in words."""
        return self._family.searched_sizes()

    def _index_of(self, label: str) -> int:
        if label not in self.labels:
            raise InputError(f"this finder has no model with the label {label!r}")
        return self.labels.index(label)

    @property
    def kind(self) -> str:
        return self.space.kind

    @property
    def labels(self) -> list[str]:
        return [model.label for model in self.models]

    @property
    def pose_fields(self) -> tuple[str, ...]:
        return self._family.pose_fields

    @property
    def vector_width(self) -> int:
        """How many numbers the kernels take at once in this process. Another width may round differently."""
        from infocons_dist.compiled.simd_float import LANES

        return LANES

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


class FinderArguments(NamedTuple):
    """A finder's arguments."""

    models: Sequence[Any]
    space: Any
    priors: Mapping[str, float] | None = None
    learned: Arrays | None = None
    prepared: Arrays | None = None


def read_arguments(path: Location) -> FinderArguments:
    """The arguments of the finder saved in `path`. No kernel is loaded."""
    saved = read_saved(path)
    try:
        family = FAMILIES[saved.kind]
        models = [family.model_class.from_data(label, data) for label, data in saved.models.items()]
        priors = {label: float(weight) for label, weight in saved.priors.items()}
        space = family.space_class.from_description(saved.space)
        return FinderArguments(models, space, priors, saved.learned, saved.prepared)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise damaged(path, error) from None


def scenes_for(space: Space, sources: Location | Iterable[Location]) -> SceneList:
    """The scenes in `sources` that a search in `space` can take."""
    types = (IMAGES, CONTAINERS, FEATURES) if space.takes_feature_files else (IMAGES, CONTAINERS)
    return list_scenes(sources, types) if space.view_count == 1 else list_views(sources, types, space.view_count)


def check_count(models: int) -> None:
    if not models:
        raise InputError("a finder needs at least one model")
    if models > MAX_MODELS:
        raise InputError(f"{models:,} models are over the limit of {MAX_MODELS:,}; split them among several searches")


def _checked_models(models: Iterable[Model]) -> tuple[Model, ...]:
    """The models sorted by label, so that their order decides nothing."""
    listed = list(models) if isinstance(models, Iterable) else [models]
    check_count(len(listed))
    if unknown := [model for model in listed if not hasattr(model, "label")]:
        raise InputError(f"a model is a Template or a Solid, not {type(unknown[0]).__name__}")
    label, count = Counter(model.label for model in listed).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} models have the label {label!r}; give each its own")
    return tuple(sorted(listed, key=lambda model: model.label))


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
