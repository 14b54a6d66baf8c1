"""Templates at doubling resolutions: the levels on which a candidate is refined."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, Indices
from infocons_dist.compiled.simd_float import MAX_LANES
from infocons_dist.flat.index.template_level import TemplateLevel, chroma_weight, dof_of, level_of
from infocons_dist.flat.kernels.block_moments import ACROSS, MOMENTS, block_moments
from infocons_dist.flat.kernels.gauss_newton import Scratch, SolverOptions, new_scratch, refine
from infocons_dist.flat.kernels.photometric_fit import PARAMETERS
from infocons_dist.flat.kernels.records import BANDS
from infocons_dist.flat.model.space import AffineSpace
from infocons_dist.flat.sampling.candidates import Candidates
from infocons_dist.flat.sampling.template_sampler import BAND, WIDEST_SPACING, TemplateSampler
from infocons_dist.imaging.kernels.sample import Grid, Octaves, new_work

COARSEST_SIDE = 13  # samples across the object


def spacings(sampler: TemplateSampler) -> list[float]:
    """Each level's spacing, halving down to the template's own pixels or the finest that the scene can show."""
    coarsest = sampler.spacing_for(COARSEST_SIDE)
    found = [coarsest]
    while found[-1] / 2 > 1.3 * sampler.finest:
        found.append(found[-1] / 2)
    return [*found, sampler.finest] if coarsest > 1.15 * sampler.finest else found


def bounds_of(sampler: TemplateSampler, space: AffineSpace) -> dict[str, Any]:
    """The LEVEL fields that keep a refinement inside the space."""
    angles = (-np.inf, np.inf) if space.turns_fully else np.radians(space.rotation)
    low, high = np.column_stack([angles, np.log(sampler.scale)])
    return {"low": low, "high": high, "stretch": math.sinh(math.log(space.stretch) / 2)}


class TemplatePyramids:
    """The levels of all models, packed for the kernel. Tables have a row a model, and -1 past its last level."""

    def __init__(self, samplers: Sequence[TemplateSampler], space: AffineSpace) -> None:
        pyramids = [spacings(sampler) for sampler in samplers]
        self.bands = np.full((len(pyramids), BANDS), -1)
        self.unfiltered = np.full((len(pyramids), max(map(len, pyramids), default=0)), -1)
        self.dof = np.zeros((*self.bands.shape, 3))
        self.pixel_dof = np.zeros(len(pyramids))  # of a fit pixel for pixel
        levels: list[TemplateLevel] = []
        for model, (sampler, pyramid) in enumerate(zip(samplers, pyramids, strict=True)):
            first = len(levels)
            for slot, spacing in enumerate(pyramid[:BANDS]):
                self.bands[model, slot] = len(levels)
                levels.append(level_of(sampler, spacing, slot))
                self.dof[model, slot] = dof_of(levels[-1])
            for index, spacing in enumerate(pyramid):
                if index + 1 == len(pyramid) or spacing * sampler.scale[0] <= WIDEST_SPACING:
                    self.unfiltered[model, index] = len(levels)
                    levels.append(level_of(sampler, spacing, BANDS))
            self.pixel_dof[model] = self.dof[model, 0] @ (1, 1, chroma_weight(levels[-1]))
            for name, bound in bounds_of(sampler, space).items():
                for level in levels[first:]:
                    level.header[name] = bound
        self.levels = np.array([level.header for level in levels])
        self.levels["offset"] = np.cumsum([0, *(level.planes.size for level in levels[:-1])])
        self.planes = np.concatenate([*(level.planes.ravel() for level in levels), np.zeros(MAX_LANES, np.float32)])
        self.spacing = np.where(self.bands < 0, 0, self.levels["spacing"][self.bands])
        self.samples = np.where(self.bands < 0, 0, self.levels["samples"][self.bands])

    def unfiltered_levels(self, candidates: Candidates) -> NDArray[np.int64]:
        """For each candidate, the coarsest unfiltered level that misses none of the scene's detail."""
        levels = self.unfiltered[candidates["model"]]
        in_scene = np.where(levels < 0, np.inf, self.levels["spacing"][levels] * np.exp(candidates["pose"][:, 3:4]))
        enough = (in_scene <= WIDEST_SPACING) | (in_scene == in_scene.min(axis=1, keepdims=True))
        return np.asarray(levels[np.arange(len(levels)), enough.argmax(axis=1)])

    def refine(self, scene: Octaves, candidates: Candidates, levels: Indices, options: SolverOptions) -> None:
        """Refine each candidate in place on its level, unless that is -1."""
        self._refine(scene, candidates, levels, options, np.zeros((len(candidates), 0, 0)))

    def measure(
        self, scene: Octaves, candidates: Candidates, levels: Indices, options: SolverOptions
    ) -> tuple[Doubles, Doubles]:
        """After `refine`: the inverse covariances of p, and the log likelihood's gradients, in template pixels."""
        measures = np.zeros((len(candidates), PARAMETERS + 1, PARAMETERS))
        self._refine(scene, candidates, levels, options, measures)
        per_pixel = self.levels["spacing"][levels, None] ** np.array([-1, -1, 0, 0, 0, 0, 1, 1])
        return measures[:, :-1] * per_pixel[:, None] * per_pixel[..., None], measures[:, -1] * per_pixel

    def moments(self, scene: Octaves, candidates: Candidates, channels: int, lines: Doubles | None = None) -> Doubles:
        """The sums of kernels/block_moments.py, as (candidates, channels, blocks down, blocks across, sums)."""
        levels, out = self.unfiltered_levels(candidates), np.zeros((len(candidates), channels, ACROSS, ACROSS, MOMENTS))
        lines = np.zeros((len(candidates), 3)) if lines is None else np.ascontiguousarray(lines)
        block_moments(scene, self.planes, self.levels, BAND, candidates, levels, lines, self._scratch(levels), out)
        return out

    def _refine(
        self, scene: Octaves, candidates: Candidates, levels: Indices, options: SolverOptions, measures: Doubles
    ) -> None:
        if levels.max(initial=-1) >= 0:
            wanted, scratch = np.ascontiguousarray(levels), self._scratch(levels)
            refine(scene, self.planes, self.levels, BAND, options, candidates, wanted, scratch, measures)

    def _scratch(self, levels: Indices) -> Scratch:
        largest = self.levels["grid"][np.maximum(levels, 0)].max(axis=0, initial=0)
        return new_scratch(new_work(Grid(*largest.tolist())))
