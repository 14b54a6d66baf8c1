"""What an object's Fisher information says about it (Betke and Makris, sections 4 and 5).

    J_ij = sum over pixels of (dq / da_i) (dq / da_j) / sigma^2        Eq. 6
    l_i  = sqrt([J^-1]_ii E / sigma^2)                                 Eq. 8, coherence scale
    V    = (E / sigma^2)^(n / 2) / sqrt(det J)                         Eq. 9, coherence volume
    C    = outer volume / V                                            Eq. 22, complexity

q is the object, E its energy and a its pose, in the order and units of `FlatPose`.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh

from infocons_dist.flat.model.pose import FlatPose

POSITION, ROTATION, CONTRACTION = ("x", "y"), ("rotation",), ("scale_x", "scale_y")
_OUTER_SCALES = {"rotation": 360.0, "scale_x": 1.0, "scale_y": 1.0, "skew": 180.0}  # x and y: the root of the area
_MIN_SHARE = 1e-5  # of the information about the best-known motion, for a motion to be seen
_MIN_PART = 0.05  # of a parameter in an unseen motion, for it to be undetermined


@dataclass(frozen=True, eq=False)
class Information:
    """The Fisher information about the pose parameters `names`, with all others known."""

    fisher: NDArray[np.float64]
    energy: float
    area: float  # pixels
    noise: float  # sigma
    visibility: NDArray[np.float64]  # `fisher` scaled to be at most `motion`, without a round object's rotation
    motion: NDArray[np.float64]  # the quadratic form of how far a change of pose moves the object's pixels
    names: tuple[str, ...] = FlatPose._fields

    def about(self, *names: str) -> Self:
        """The information when only these parameters are unknown."""
        places = [self.names.index(name) for name in names]
        block = np.ix_(places, places)
        return replace(
            self, fisher=self.fisher[block], visibility=self.visibility[block], motion=self.motion[block], names=names
        )

    @property
    def undetermined(self) -> tuple[str, ...]:
        """The parameters that take part in a motion which leaves the object as it is."""
        in_pixels = self._motions(seen=False) * np.sqrt(np.diag(self.motion))[:, None]
        parts = np.linalg.norm(np.linalg.qr(in_pixels)[0], axis=1)
        return tuple(name for name, part in zip(self.names, parts, strict=True) if part > _MIN_PART)

    @property
    def bounds(self) -> dict[str, float]:
        """The Cramer-Rao bound on each standard deviation (Eq. 7); infinite where it is undetermined."""
        seen = self._motions(seen=True)
        deviations = np.sqrt(np.diag(seen @ np.linalg.solve(seen.T @ self.fisher @ seen, seen.T)))
        return dict(zip(self.names, deviations.tolist(), strict=True)) | dict.fromkeys(self.undetermined, math.inf)

    @property
    def bandwidth(self) -> NDArray[np.float64]:
        """B = J sigma^2 / E. For position, the mean-square bandwidths of Eq. 12 to 14, in radians a pixel, squared."""
        return self.fisher * self.noise**2 / self.energy

    @property
    def coherence_scales(self) -> dict[str, float]:
        return {name: bound * math.sqrt(self.energy) / self.noise for name, bound in self.bounds.items()}

    @property
    def coherence_volume(self) -> float:
        """For two parameters, the coherence area (Eq. 16 and 21)."""
        return math.inf if self.undetermined else float(np.linalg.det(self.bandwidth)) ** -0.5

    @property
    def recognisability(self) -> float:
        """det J, the volume of information."""
        return 0.0 if self.undetermined else float(np.linalg.det(self.fisher))

    @property
    def complexity(self) -> float:
        """How many coherence volumes fit into the outer volume."""
        return math.prod(_OUTER_SCALES.get(name, math.sqrt(self.area)) for name in self.names) / self.coherence_volume

    def _motions(self, seen: bool) -> NDArray[np.float64]:
        shares, motions = eigh(self.visibility, self.motion)
        return np.asarray(motions[:, (shares > _MIN_SHARE) == seen])
