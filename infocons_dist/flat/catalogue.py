"""Everything that a flat search prepares from its templates, once."""

from collections.abc import Iterator, Sequence

import numpy as np

from infocons_dist.flat.appearance import Appearance
from infocons_dist.flat.bank import Member, bank_of
from infocons_dist.flat.footprint import Footprints
from infocons_dist.flat.geometry import Doubles
from infocons_dist.flat.ladder import Ladders, rung_of
from infocons_dist.flat.lattice import scan_spacing, shapes_of, steps_of
from infocons_dist.flat.lookalikes import lookalikes_of
from infocons_dist.flat.space import AffineSpace
from infocons_dist.flat.template import Template

SHARED_SPACING = 1.4  # templates whose scans would differ by less than this share one
MOST_REPLICAS = 4000  # in a bank


class Catalogue:
    """The templates, sorted by label, for scenes with this many channels. A model is an index into them."""

    def __init__(
        self, templates: Sequence[Template], space: AffineSpace, log_priors: Doubles, channels: int = 3
    ) -> None:
        self.templates = templates
        self.log_priors = log_priors
        self.space = space
        self.appearances = [Appearance(template, space, channels) for template in self.templates]
        self.channels = max(appearance.channels for appearance in self.appearances)
        groups = [list(_members(group, self.appearances)) for group in _alike_in_spacing(self.appearances)]
        self.banks = [bank_of(members, space) for group in groups for members in _in_portions(group, space)]
        members = sorted((member for group in groups for member in group), key=lambda member: member.model)
        self.ladders = Ladders(self.appearances, [member.spacing for member in members], space)
        self.lookalikes = lookalikes_of(self.appearances, space)
        self.footprints = Footprints(self.templates, self.appearances)


def _alike_in_spacing(appearances: Sequence[Appearance]) -> list[dict[int, float]]:
    """Groups of models that one scan can serve, with the spacing that each wants in the scene at its smallest."""
    groups: list[dict[int, float]] = []
    keys = [(each.channels, each.negatives, scan_spacing(each) * each.scale[0]) for each in appearances]
    first = (0, False, 0.0)
    for model in sorted(range(len(keys)), key=keys.__getitem__):
        if keys[model][:2] != first[:2] or keys[model][2] > SHARED_SPACING * first[2]:
            first = keys[model]
            groups.append({})
        groups[-1][model] = keys[model][2]
    return groups


def _members(group: dict[int, float], appearances: Sequence[Appearance]) -> Iterator[Member]:
    shared = np.sqrt(min(group.values()) * max(group.values()))
    for model in sorted(group):
        spacing = float(shared / appearances[model].scale[0])
        yield Member(model, appearances[model], spacing, steps_of(rung_of(appearances[model], spacing)))


def _in_portions(members: list[Member], space: AffineSpace) -> list[list[Member]]:
    counts = np.cumsum([len(shapes_of(member.steps, space)) for member in members])
    portion = (counts - 1) * np.ceil(counts[-1] / MOST_REPLICAS) // counts[-1]
    return [[member for member, at in zip(members, portion, strict=True) if at == k] for k in np.unique(portion)]
