"""What a flat search refuses, before any work."""

import math
from collections.abc import Sequence
from typing import Any

from infocons_dist.errors import InputError
from infocons_dist.flat.model.space import AffineSpace
from infocons_dist.flat.model.template import Template
from infocons_dist.flat.sampling.template_sampler import SMALLEST_OBJECT, finest_spacing

MAX_VALUES = 100_000_000  # in all templates, at the resolution that the search keeps; each takes about 30 bytes
MIN_IN_VIEW = 0.8  # of a template at its smallest, in a scene that it is said to fit


def check_templates(templates: Sequence[Any], space: AffineSpace) -> None:
    for template in templates:
        if not isinstance(template, Template):
            raise InputError(f"an AffineSpace takes templates, not {template!r}")
        across = math.sqrt(math.prod(template.extent)) * space.scale_for(template.extent[0])[1]
        if across < SMALLEST_OBJECT:
            raise InputError(
                f"template {template.label!r} is {across:.2g} pixels across at its largest, and under "
                f"{SMALLEST_OBJECT} nothing can be recognised; allow a larger scale or width"
            )
    values = sum(
        each.pixels.size / finest_spacing(each.extent, space.scale_for(each.extent[0])[1]) ** 2 for each in templates
    )
    if values > MAX_VALUES:
        raise InputError(
            f"the templates hold {values / 1e6:.0f} million values, and a finder takes {MAX_VALUES // 10**6} million; "
            "use fewer or smaller ones"
        )


def check_scene(width: int, height: int, templates: Sequence[Template], space: AffineSpace) -> None:
    if min(width, height) < SMALLEST_OBJECT or all(
        _in_view(each, width, height, space) < MIN_IN_VIEW for each in templates
    ):
        smallest = min(templates, key=lambda each: math.prod(_smallest_size(each, space)))
        size = "{:.0f}x{:.0f}".format(*_smallest_size(smallest, space))
        raise InputError(
            f"template {smallest.label!r} cannot fit in the {width}x{height} scene: it is {size} at the smallest "
            "allowed scale. Allow a smaller one, or check that scene and template are not swapped"
        )


def _smallest_size(template: Template, space: AffineSpace) -> tuple[float, float]:
    scale = space.scale_for(template.extent[0])[0]
    return template.extent[0] * scale, template.extent[1] * scale


def _in_view(template: Template, width: int, height: int, space: AffineSpace) -> float:
    """The largest share of the smallest object that fits in the scene: upright or on its side, and squeezed."""
    across, down = (side / math.sqrt(space.stretch) for side in _smallest_size(template, space))
    ways = [(across, down)] if space.rotation == (0, 0) else [(across, down), (down, across)]
    return max(min(1, width / a) * min(1, height / b) for a, b in ways)
