"""From a candidate for an anchor to one for its whole template."""

from collections.abc import Sequence

import numpy as np

from infocons_dist.arrays import Doubles
from infocons_dist.flat.index.anchors import Anchor
from infocons_dist.flat.index.confusions import Confusions
from infocons_dist.flat.index.template_pyramid import TemplatePyramids
from infocons_dist.flat.kernels.gauss_newton import SolverOptions
from infocons_dist.flat.model.polar_pose import affines_of
from infocons_dist.flat.model.space import AffineSpace
from infocons_dist.flat.sampling.candidates import Candidates, joined
from infocons_dist.flat.sampling.template_sampler import TemplateSampler
from infocons_dist.imaging.kernels.sample import Octaves

GROWING = SolverOptions(steps=4, tolerance=0.08, damping=0.005, min_llr_per_step=0.03)


class Growth:
    """The windows of all anchors that are parts. Tables have a row an anchor."""

    def __init__(self, anchors: Sequence[Anchor], samplers: Sequence[TemplateSampler], space: AffineSpace) -> None:
        self._models = np.array([anchor.model for anchor in anchors])
        self._counts = np.array([len(anchor.windows) for anchor in anchors])
        self._firsts, self._parts = self._counts.cumsum() - self._counts, np.flatnonzero(self._counts)
        if windows := [window for anchor in anchors for window in anchor.windows]:
            self._pyramids = TemplatePyramids(windows, space)
            parts = [anchor.sampler for anchor in anchors if anchor.windows]
            self._confusions = Confusions(parts, [1] * len(parts), space)
            chains = [[each.centre for each in (*one.windows, samplers[one.model])] for one in anchors]
            self._to_next = np.concatenate([np.diff(chain, axis=0) for chain in chains])  # from each window's centre

    def grown(self, scene: Octaves, candidates: Candidates, min_llr: float) -> Candidates:
        """Candidates for models, from those for anchors. A part is dropped once a window fits worse than `min_llr`."""
        if len(candidates) and self._counts[candidates["model"][0]]:  # all come from one bank
            candidates["model"] = np.searchsorted(self._parts, candidates["model"])
            candidates = joined([candidates, self._confusions.rivals_of(candidates)[0]])
            candidates["model"] = self._parts[candidates["model"]]
            for step in range(self._counts.max()):
                is_growing = self._counts[candidates["model"]] > step
                further = self._in_next_window(scene, candidates.compress(is_growing), step, min_llr)
                candidates = joined([candidates.compress(~is_growing), further])
        candidates["model"] = self._models[candidates["model"]]
        return candidates

    def _in_next_window(self, scene: Octaves, candidates: Candidates, step: int, min_llr: float) -> Candidates:
        # The coarse band of a thin part is much disturbed by what lies beside it, so little is asked of it alone.
        for band, least in enumerate((0.4 * min_llr, min_llr)):
            levels = self._pyramids.bands[self._firsts[candidates["model"]] + step, band]
            self._pyramids.refine(scene, candidates, levels, GROWING)
            candidates = candidates.compress(candidates["unit_llr"][:, :2, 0].max(axis=1) >= least)
        candidates["unit_llr"] = candidates["stands_in"] = 0
        offsets: Doubles = self._to_next[self._firsts[candidates["model"]] + step]
        candidates["pose"][:, :2] += np.einsum("nij,nj->ni", affines_of(candidates["pose"])[..., :2], offsets)
        return candidates
