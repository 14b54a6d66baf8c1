"""Everything that a flat search prepares from its templates, once."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from infocons_dist.flat.appearance import Appearance
from infocons_dist.flat.bank import Bank, Member, bank_of, member_of
from infocons_dist.flat.cells import WINDOW
from infocons_dist.flat.clutter import NATURAL_OFFSET, NATURAL_WEIGHT, Clutter
from infocons_dist.flat.footprint import Footprints
from infocons_dist.flat.geometry import Doubles
from infocons_dist.flat.ladder import Ladders
from infocons_dist.flat.lookalikes import lookalikes_of, slips_of
from infocons_dist.flat.space import AffineSpace
from infocons_dist.flat.symmetry import symmetry_of
from infocons_dist.flat.template import Template

QUICK_SIDE, QUICK_SIDE_IN_COLOUR, CLOSE_SIDE = 12.0, 11.0, 18.5  # samples across an object
CHEAP, AFFORDABLE = 3000.0, 28000.0  # a close scan's multiplications for each pixel of a scene
FINEST_CLOSE_LEVEL = 1.2  # scene pixels between samples; at a finer level the quick scan has seen most of what there is
SHARED_SPACING = 1.4  # templates whose scans would differ by less than this share one
MOST_REPLICAS = 2000  # in a bank


class Catalogue:
    """The templates, sorted by label, for scenes with this many channels. A model is an index into them."""

    def __init__(
        self, templates: Sequence[Template], space: AffineSpace, log_priors: Doubles, clutter: Clutter, channels: int
    ) -> None:
        self.templates, self.space, self.log_priors, self.clutter = templates, space, log_priors, clutter
        self.appearances = [Appearance(template, space, channels) for template in self.templates]
        self.channels = max(appearance.channels for appearance in self.appearances)
        self.scans = _scans(self.appearances, space)
        self.promising = _promising(self.scans[0])
        self.ladders = Ladders(self.appearances, space)
        self.symmetries = [symmetry_of(appearance) for appearance in self.appearances]
        self.lookalikes = lookalikes_of(self.appearances, self.symmetries, space)
        self.slips = [slips_of(self.ladders.rungs[rung]) for rung in self.ladders.bands[:, 0]]
        self.footprints = Footprints(self.templates, self.appearances)


def _scans(appearances: Sequence[Appearance], space: AffineSpace) -> list[list[Bank]]:
    """A quick scan of all sizes and a close one of those that it can afford, or only the close one if that is cheap."""
    close = list(_banks(appearances, CLOSE_SIDE, space))
    if _cost(close) <= CHEAP:
        return [close]
    colour = any(appearance.channels > 1 for appearance in appearances)
    quick = list(_banks(appearances, QUICK_SIDE_IN_COLOUR if colour else QUICK_SIDE, space))
    finest, budget = FINEST_CLOSE_LEVEL, max(AFFORDABLE, 1.5 * _cost(quick))
    while _cost(close := [replace(bank, levels=bank.levels[bank.levels >= finest]) for bank in close]) > budget:
        finest *= 1.1
    return [quick, close]


def _promising(banks: Sequence[Bank]) -> float:
    """The evidence that clutter reaches in one cell of thirty. It keeps a candidate, however many have more."""
    trials = math.prod(WINDOW) * max(len(bank.owners) for bank in banks)
    return (math.log(30 * trials) + NATURAL_OFFSET) / NATURAL_WEIGHT


def _cost(banks: Sequence[Bank]) -> float:
    return float(sum(bank.costs.sum() for bank in banks))


def _banks(appearances: Sequence[Appearance], side: float, space: AffineSpace) -> Iterator[Bank]:
    for group in _alike_in_spacing(appearances, side):
        shared = np.sqrt(min(group.values()) * max(group.values()))
        members = [member_of(k, appearances[k], float(shared / appearances[k].scale[0]), space) for k in sorted(group)]
        yield from (bank_of(portion, space) for portion in _in_portions(members))


def _alike_in_spacing(appearances: Sequence[Appearance], side: float) -> list[dict[int, float]]:
    """Groups of models that one scan can serve, with the spacing that each wants in the scene at its smallest."""
    groups: list[dict[int, float]] = []
    keys = [(each.channels, each.negatives, each.spacing_for(side) * each.scale[0]) for each in appearances]
    first = (0, False, 0.0)
    for model in sorted(range(len(keys)), key=keys.__getitem__):
        if keys[model][:2] != first[:2] or keys[model][2] > SHARED_SPACING * first[2]:
            first = keys[model]
            groups.append({})
        groups[-1][model] = keys[model][2]
    return groups


def _in_portions(members: list[Member]) -> Iterator[list[Member]]:
    portion: list[Member] = []
    room = MOST_REPLICAS
    for member in members:
        for start in range(0, len(member.shapes), MOST_REPLICAS):
            part = member._replace(shapes=member.shapes[start : start + MOST_REPLICAS])
            if len(part.shapes) > room:
                yield portion
                portion, room = [], MOST_REPLICAS
            portion.append(part)
            room -= len(part.shapes)
    yield portion
