"""Everything that a flat search prepares from its templates, once."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from infocons_dist.arrays import Doubles
from infocons_dist.flat.index.confusions import confusions_of, perturbations_of
from infocons_dist.flat.index.footprint import Footprints
from infocons_dist.flat.index.symmetry import symmetry_of
from infocons_dist.flat.index.template_bank import BankEntry, FilterBank, bank_of, entry_of
from infocons_dist.flat.index.template_pyramid import TemplatePyramids
from infocons_dist.flat.model.space import AffineSpace
from infocons_dist.flat.model.template import Template
from infocons_dist.flat.sampling.template_sampler import TemplateSampler
from infocons_dist.flat.scoring.false_alarms import NATURAL_OFFSET, NATURAL_WEIGHT, Clutter
from infocons_dist.imaging.scan import WINDOW

QUICK_SIDE, QUICK_SIDE_IN_COLOUR, FINE_SIDE = 12.0, 11.0, 18.5  # samples across an object
CHEAP, AFFORDABLE = 3000.0, 28000.0  # a fine scan's multiplications for each pixel of a scene
MIN_FINE_STRIDE = 1.2  # scene pixels between samples; below it the quick scan has seen most of what there is
MAX_SPACING_RATIO = 1.4  # templates whose scans would differ by less than this share one
MAX_REPLICAS = 2000  # in a bank


class PreparedTemplates:
    """The templates, sorted by label, for scenes with this many channels. A model is an index into them."""

    def __init__(
        self, templates: Sequence[Template], space: AffineSpace, log_priors: Doubles, clutter: Clutter, channels: int
    ) -> None:
        self.templates, self.space, self.log_priors, self.clutter = templates, space, log_priors, clutter
        self.samplers = [TemplateSampler(template, space, channels) for template in self.templates]
        self.channels = max(sampler.channels for sampler in self.samplers)
        self.scans = _scans(self.samplers, space)
        self.promising = _promising(self.scans[0])
        self.pyramids = TemplatePyramids(self.samplers, space)
        self.symmetries = [symmetry_of(sampler) for sampler in self.samplers]
        self.confusions = confusions_of(self.samplers, self.symmetries, space)
        self.perturbations = [perturbations_of(self.pyramids.levels[level]) for level in self.pyramids.bands[:, 0]]
        self.footprints = Footprints(self.templates, self.samplers)


def _scans(samplers: Sequence[TemplateSampler], space: AffineSpace) -> list[list[FilterBank]]:
    """The banks of each scan: a quick one of all sizes, then a fine one of those affordable; or a cheap fine one."""
    fine = list(_banks(samplers, FINE_SIDE, space))
    if _cost(fine) <= CHEAP:
        return [fine]
    colour = any(sampler.channels > 1 for sampler in samplers)
    quick = list(_banks(samplers, QUICK_SIDE_IN_COLOUR if colour else QUICK_SIDE, space))
    finest, budget = MIN_FINE_STRIDE, max(AFFORDABLE, 1.5 * _cost(quick))
    while _cost(fine := [replace(bank, strides=bank.strides[bank.strides >= finest]) for bank in fine]) > budget:
        finest *= 1.1
    return [quick, fine]


def _promising(banks: Sequence[FilterBank]) -> float:
    """The evidence that clutter reaches in one cell of thirty. A candidate with more is kept beyond any quota."""
    trials = math.prod(WINDOW) * max(len(bank.entry_of) for bank in banks)
    return (math.log(30 * trials) + NATURAL_OFFSET) / NATURAL_WEIGHT


def _cost(banks: Sequence[FilterBank]) -> float:
    return float(sum(bank.costs.sum() for bank in banks))


def _banks(samplers: Sequence[TemplateSampler], side: float, space: AffineSpace) -> Iterator[FilterBank]:
    for group in _alike_in_spacing(samplers, side):
        shared = np.sqrt(min(group.values()) * max(group.values()))
        entries = [entry_of(k, samplers[k], float(shared / samplers[k].scale[0]), space) for k in sorted(group)]
        yield from (bank_of(portion, space) for portion in _in_portions(entries))


def _alike_in_spacing(samplers: Sequence[TemplateSampler], side: float) -> list[dict[int, float]]:
    """Groups of models that one scan can serve, with the spacing that each wants in the scene at its smallest."""
    groups: list[dict[int, float]] = []
    keys = [(each.channels, each.negatives, each.spacing_for(side) * each.scale[0]) for each in samplers]
    first = (0, False, 0.0)
    for model in sorted(range(len(keys)), key=keys.__getitem__):
        if keys[model][:2] != first[:2] or keys[model][2] > MAX_SPACING_RATIO * first[2]:
            first = keys[model]
            groups.append({})
        groups[-1][model] = keys[model][2]
    return groups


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
