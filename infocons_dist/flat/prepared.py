"""Everything that a flat search prepares from its templates, once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, zip_longest

import numpy as np

from infocons_dist.arrays import Doubles
from infocons_dist.flat.index.anchors import Anchor, anchors_of
from infocons_dist.flat.index.confusions import Confusions, perturbations_of
from infocons_dist.flat.index.footprint import Footprints
from infocons_dist.flat.index.growth import Growth
from infocons_dist.flat.index.pose_grid import shared_spacings
from infocons_dist.flat.index.symmetry import symmetry_of
from infocons_dist.flat.index.template_bank import BankEntry, FilterBank, bank_of, entry_of
from infocons_dist.flat.index.template_pyramid import TemplatePyramids
from infocons_dist.flat.index.upright import uprights_of
from infocons_dist.flat.model.polar_pose import affines_of
from infocons_dist.flat.model.pose import centre_of
from infocons_dist.flat.model.space import AffineSpace
from infocons_dist.flat.model.template import Template
from infocons_dist.flat.sampling.candidates import Candidates
from infocons_dist.flat.sampling.template_sampler import TemplateSampler
from infocons_dist.flat.scoring.false_alarms import Clutter
from infocons_dist.flat.scoring.pose_prior import PosePrior

QUICK_SIDE, QUICK_SIDE_IN_COLOUR, FINE_SIDE = 12.0, 11.0, 18.5  # samples across an object
CHEAP, AFFORDABLE = 3000.0, 28000.0  # a fine scan's multiplications for each pixel of a scene
MIN_FINE_STRIDE = 1.2  # scene pixels between samples; below it the quick scan has seen most of what there is
MAX_REPLICAS = 2000  # in a bank
MAX_APART, NARROW = 16, 1.5  # the most classes, and the widest ratio of scales, that are scanned one by one


class PreparedTemplates:
    """The templates, sorted by label, for scenes with this many channels. A model is an index into them."""

    def __init__(
        self, templates: Sequence[Template], space: AffineSpace, log_priors: Doubles, clutter: Clutter, channels: int
    ) -> None:
        self.templates, self.space, self.log_priors, self.clutter = templates, space, log_priors, clutter
        self.samplers = [TemplateSampler(template, space, channels) for template in self.templates]
        self.are_neutral = np.array([template.is_neutral for template in templates])
        self.are_drawn = np.array([template.is_drawn for template in templates])
        self.are_silhouettes = np.array([template.is_silhouette for template in templates])
        self.channels = max(sampler.channels for sampler in self.samplers)
        self.anchors = anchors_of(templates, self.samplers, space)
        self.scans = _scans(self.anchors, space)
        self.pyramids = TemplatePyramids(self.samplers, space)
        self.symmetries = [symmetry_of(sampler) for sampler in self.samplers]
        orders = [symmetry.order for symmetry in self.symmetries]
        self.uprights = uprights_of(self.samplers, orders, self.are_drawn, space)
        self.pose_prior = PosePrior(self.uprights, self.samplers, FINE_SIDE)
        self.confusions = Confusions(self.samplers, orders, space)
        self.growth = Growth(self.anchors, self.samplers, space)
        self.perturbations = [
            perturbations_of(level, space) for level in self.pyramids.levels[self.pyramids.bands[:, 0]]
        ]
        self.footprints = Footprints(self.templates, self.samplers)
        # How far an object and the scan around it can reach from its centre, or from a part's, in scene pixels.
        diagonals = np.array([np.hypot(*template.mask.shape) for template in templates])
        self.reach = float((diagonals * [each.scale[1] for each in self.samplers]).max() * space.stretch**0.5 + 16)
        # From the centre of each object's box to that of its template.
        middles = np.array([centre_of(template.mask.shape) for template in templates])
        self.offsets = middles - [each.centre for each in self.samplers]

    def trials_in(self, area: int) -> float:
        """The hypotheses that a search of so many pixels tries. However few, each shape is tried at one position."""
        return sum(max(area * bank.trials, len(bank.entry_of) * len(bank.strides)) for bank in self.scans[0])

    def centres_of(self, candidates: Candidates) -> Doubles:
        """Where the candidates put the centres of their templates."""
        linears = affines_of(candidates["pose"])[..., :2]
        return np.asarray(
            candidates["pose"][:, :2] + np.einsum("nij,nj->ni", linears, self.offsets[candidates["model"]])
        )


def _scans(anchors: Sequence[Anchor], space: AffineSpace) -> list[list[FilterBank]]:
    """The banks of each scan.

    A bank gives one class at a position, and leaves the others to the rivals. So where the space is narrow enough to
    afford it, each class is scanned as if it were alone.
    """
    models, (low, high) = range(anchors[-1].model + 1), space.scale_for(1)
    if len(models) > MAX_APART or space.stretch > 1 or high > NARROW * low:
        return _shared_scans(dict(enumerate(anchors)), space)
    apart = [_shared_scans({k: one for k, one in enumerate(anchors) if one.model == model}, space) for model in models]
    return [list(chain(*banks)) for banks in zip_longest(*apart, fillvalue=[])]


def _shared_scans(anchors: Mapping[int, Anchor], space: AffineSpace) -> list[list[FilterBank]]:
    """A quick scan of all sizes, then a fine one of those affordable; or only a fine one, if that is cheap."""
    fine = list(_banks(anchors, FINE_SIDE, space))
    if _cost(fine) <= CHEAP:
        return [fine]
    colour = any(anchor.sampler.channels > 1 for anchor in anchors.values())
    quick = list(_banks(anchors, QUICK_SIDE_IN_COLOUR if colour else QUICK_SIDE, space))
    finest, budget = MIN_FINE_STRIDE, max(AFFORDABLE, 1.5 * _cost(quick))
    while _cost(fine := [replace(bank, strides=bank.strides[bank.strides >= finest]) for bank in fine]) > budget:
        finest *= 1.1
    return [quick, fine]


def _cost(banks: Sequence[FilterBank]) -> float:
    return float(sum((bank.cost / bank.strides**2).sum() for bank in banks))


def _banks(anchors: Mapping[int, Anchor], side: float, space: AffineSpace) -> Iterator[FilterBank]:
    """Whole templates and parts of templates do not share a bank, since their rivals are tried at different stages."""
    for are_parts in (False, True):
        numbers = [k for k, anchor in anchors.items() if bool(anchor.windows) == are_parts]
        samplers = [anchors[k].sampler for k in numbers]
        for group in shared_spacings(samplers, side):
            entries = [entry_of(numbers[k], samplers[k], spacing, space) for k, spacing in group.items()]
            yield from (bank_of(portion, space, side == FINE_SIDE) for portion in _in_portions(entries))


def _in_portions(entries: list[BankEntry]) -> Iterator[list[BankEntry]]:
    """The entries, split into lists of at most MAX_REPLICAS replicas."""
    portion: list[BankEntry] = []
    room = MAX_REPLICAS
    for entry in entries:
        for start in range(0, len(entry.shapes), MAX_REPLICAS):
            piece = entry._replace(shapes=entry.shapes[start : start + MAX_REPLICAS])
            if len(piece.shapes) > room:
                yield portion
                portion, room = [], MAX_REPLICAS
            portion.append(piece)
            room -= len(piece.shapes)
    yield portion
