"""Templates at doubling resolutions: the rungs that a candidate climbs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infocons_dist.compiled.lanes import MOST_LANES
from infocons_dist.flat.appearance import BAND, WIDEST_SPACING, Appearance
from infocons_dist.flat.candidates import Candidates
from infocons_dist.flat.geometry import Doubles
from infocons_dist.flat.kernels.climb import BANDS, Effort, climb, new_scratch
from infocons_dist.flat.kernels.patch import Grid, Octaves, new_work
from infocons_dist.flat.rung import Rung, freedom_of, rung_of
from infocons_dist.flat.space import AffineSpace

COARSEST_SIDE = 13  # samples across the object


def spacings(appearance: Appearance) -> list[float]:
    """Halving, down to the template's own pixels or the finest that the scene can show."""
    coarsest = appearance.spacing_for(COARSEST_SIDE)
    found = [coarsest]
    while found[-1] / 2 > 1.3 * appearance.finest:
        found.append(found[-1] / 2)
    return [*found, appearance.finest] if coarsest > 1.15 * appearance.finest else found


def bounds_of(appearance: Appearance, space: AffineSpace) -> dict[str, Any]:
    """The RUNG fields that keep a climb inside the space."""
    angles = (-np.inf, np.inf) if space.turns_fully else np.radians(space.rotation)
    low, high = np.column_stack([angles, np.log(appearance.scale)])
    return {"low": low, "high": high, "stretch": math.sinh(math.log(space.stretch) / 2)}


class Ladders:
    """The rungs of all models, packed for the kernel. Tables have a row a model, and -1 where it has no more rungs."""

    def __init__(self, appearances: Sequence[Appearance], space: AffineSpace) -> None:
        ladders = [spacings(appearance) for appearance in appearances]
        self.bands = np.full((len(ladders), BANDS), -1)
        self.sharp = np.full((len(ladders), max(map(len, ladders))), -1)
        self.freedom = np.zeros((*self.bands.shape, 3))
        rungs: list[Rung] = []
        for model, (appearance, ladder) in enumerate(zip(appearances, ladders, strict=True)):
            first = len(rungs)
            for slot, spacing in enumerate(ladder[:BANDS]):
                self.bands[model, slot] = len(rungs)
                rungs.append(rung_of(appearance, spacing, slot))
                self.freedom[model, slot] = freedom_of(rungs[-1])
            for index, spacing in enumerate(ladder):
                if index + 1 == len(ladder) or spacing * appearance.scale[0] <= WIDEST_SPACING:
                    self.sharp[model, index] = len(rungs)
                    rungs.append(rung_of(appearance, spacing, BANDS))
            for name, bound in bounds_of(appearance, space).items():
                for rung in rungs[first:]:
                    rung.header[name] = bound
        self.rungs = np.array([rung.header for rung in rungs])
        self.rungs["offset"] = np.cumsum([0, *(rung.planes.size for rung in rungs[:-1])])
        self.planes = np.concatenate([*(rung.planes.ravel() for rung in rungs), np.zeros(MOST_LANES, np.float32)])
        self.spacing = np.where(self.bands < 0, 0, self.rungs["spacing"][self.bands])
        self.samples = np.where(self.bands < 0, 0, self.rungs["samples"][self.bands])

    def sharp_rungs(self, candidates: Candidates) -> NDArray[np.int64]:
        """For each candidate, the coarsest sharp rung that misses none of the scene's detail."""
        rungs = self.sharp[candidates["model"]]
        in_scene = np.where(rungs < 0, np.inf, self.rungs["spacing"][rungs] * np.exp(candidates["pose"][:, 3:4]))
        enough = (in_scene <= WIDEST_SPACING) | (in_scene == in_scene.min(axis=1, keepdims=True))
        return np.asarray(rungs[np.arange(len(rungs)), enough.argmax(axis=1)])

    def climb(
        self, scene: Octaves, candidates: Candidates, rungs: NDArray[np.int64], effort: Effort, measure: bool = False
    ) -> Doubles:
        """Climb in place. If asked to measure, returns the inverse covariances of a displacement in template pixels."""
        precisions = np.zeros((len(candidates), 6 * measure, 6 * measure))
        scratch = new_scratch(new_work(Grid(*self.rungs["grid"][np.maximum(rungs, 0)].max(axis=0, initial=0).tolist())))
        climb(
            scene, self.planes, self.rungs, BAND, effort, candidates, np.ascontiguousarray(rungs), scratch, precisions
        )
        if measure:
            spacing = self.rungs["spacing"][rungs, None, None]
            precisions[:, :2] /= spacing
            precisions[:, :, :2] /= spacing
        return precisions
