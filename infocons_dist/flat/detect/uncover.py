"""The search for objects that lie under matches, as cards in a fan do.

Too little of such an object shows for the scan. So the matches' pixels are taken for missing, and their surroundings
are searched again for objects of about their size.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, Flags, Indices
from infocons_dist.files.raster import Raster
from infocons_dist.flat.detect.cells import BankWindow, windows_over
from infocons_dist.flat.detect.coarse_to_fine import proposals_of, seeds_of
from infocons_dist.flat.detect.gate import Gate
from infocons_dist.flat.detect.places import places_of, refine_places
from infocons_dist.flat.detect.sections import octaves_in
from infocons_dist.flat.kernels.block_scores import BLOCKS, BLOCKS_ACROSS
from infocons_dist.flat.model.polar_pose import homographies_of, mapped
from infocons_dist.flat.prepared import PreparedTemplates
from infocons_dist.flat.sampling.candidates import Candidates, joined

STRICTNESS = 0.7  # the response of a copy falls with the share that shows
COVERED = 0.3, 0.8  # the shares of its blocks that matches may touch: with less, the scan has found it
SIZE_RATIO = 1.2  # between a match and what is sought under it
TILE = 10  # radii across the part of the scene whose matches one task takes
CLEAR_LLR = 0.45  # on the second band, of what shows; a poorer fit is not taken for a covered object in the end


class Uncovering(NamedTuple):
    upper: Candidates  # the matches to search under; they have about the same size
    around: Candidates  # all matches that reach into the box
    box: Indices  # left, top, right and bottom of the pixels to read
    gate: Gate


def uncoverings_of(prepared: PreparedTemplates, new: Candidates, matches: Candidates, gate: Gate) -> list[Uncovering]:
    """The tasks that search under the `new` ones of the `matches`."""
    radii, centres = prepared.footprints.radii_of(new), new["pose"][:, :2]
    sizes = np.round(np.log2(radii))[:, None]
    groups = np.unique(np.hstack([sizes, centres // (TILE * 2**sizes)]), axis=0, return_inverse=True)[1].ravel()
    reach, others = prepared.footprints.radii_of(matches)[:, None], matches["pose"][:, :2]
    tasks = []
    for own in (groups == group for group in range(groups.max(initial=-1) + 1)):
        box = np.maximum(_bounds(centres[own], 2.2 * radii[own]), 0).astype(int)
        around = matches.compress(((others + reach > box[:2]) & (others - reach < box[2:])).all(axis=1))
        tasks.append(Uncovering(new.compress(own), around, box, gate._replace(strictness=STRICTNESS)))
    return tasks


def uncover(prepared: PreparedTemplates, pixels: Raster, channels: int, task: Uncovering) -> Candidates:
    """The candidates that fit clearly where no match lies. Their fits leave out the blocks under matches."""
    (left, top, right, bottom), upper, around = task.box, task.upper.copy(), task.around.copy()
    right, bottom = min(right, pixels.shape[1]), min(bottom, pixels.shape[0])
    for matches in (upper, around):
        matches["pose"][:, :2] -= left, top
    known = _uncovered(prepared, around, (bottom - top, right - left))
    scene = octaves_in(pixels, np.s_[top:bottom, left:right], channels, known)
    found = proposals_of(prepared, scene, tuple(_windows(prepared, upper)), task.gate)
    shares = _under(prepared, found, around).mean(axis=1)
    found = found.compress((shares > COVERED[0]) & (shares < COVERED[1]))
    found["stands_in"] = 0
    seeds = seeds_of(prepared, scene, found, task.gate._replace(strictness=1))
    seeds = seeds.compress(seeds["unit_llr"][:, 1, 0] > CLEAR_LLR / 2)
    found = joined([refine_places(prepared, scene, each) for _, each in places_of(prepared, seeds, task.gate)])
    found = found.compress(found["unit_llr"][:, 1, 0] > CLEAR_LLR)
    quarters = _under(prepared, found, around).reshape(-1, BLOCKS_ACROSS, 2, BLOCKS_ACROSS, 2).mean(axis=(2, 4))
    found["ignored"] = (quarters.reshape(-1, BLOCKS) > 0.5) @ (1 << np.arange(BLOCKS))
    found["pose"][:, :2] += left, top
    return found


def _bounds(centres: Doubles, radii: Doubles) -> Doubles:
    return np.append((centres - radii[:, None]).min(axis=0), (centres + radii[:, None]).max(axis=0) + 1)


def _uncovered(prepared: PreparedTemplates, matches: Candidates, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """1 for the pixels that no match lies on."""
    free, homographies = np.ones(shape, np.uint8), homographies_of(matches["pose"], matches["perspective"])
    for model, homography in zip(matches["model"].tolist(), homographies, strict=True):
        contours, centre = prepared.templates[model].contours, prepared.samplers[model].centre
        cv2.fillPoly(free, [mapped(each - centre, homography).round().astype(np.int32) for each in contours], (0,))
    return free


def _windows(prepared: PreparedTemplates, upper: Candidates) -> Iterator[BankWindow]:
    """The positions within the matches' reach, at their sizes, in the finest scan that has those."""
    smallest = np.array([prepared.samplers[model].scale[0] for model in upper["model"].tolist()])
    sizes = np.exp(upper["pose"][:, 3]) / smallest  # over the smallest in the space
    box = _bounds(upper["pose"][:, :2], prepared.footprints.radii_of(upper))
    for depth in reversed(range(len(prepared.scans))):
        windows = []
        for index, bank in enumerate(prepared.scans[depth]):
            wanted = sizes * bank.spacings[0] * prepared.anchors[bank.anchors[0]].sampler.scale[0]
            is_near = (np.abs(np.log(bank.strides[:, None] / wanted)) < np.log(SIZE_RATIO)).any(axis=1)
            for stride in bank.strides[is_near].tolist():
                windows += [BankWindow(depth, index, each) for each in windows_over(box.tolist(), stride)]
        if windows:
            yield from windows
            return


def _under(prepared: PreparedTemplates, candidates: Candidates, matches: Candidates) -> Flags:
    """Which of each candidate's 8x8 blocks touch a match."""
    rows = np.arange(len(candidates) + len(matches))
    pairs, blocks = prepared.footprints.overlaps(joined([candidates, matches]), *np.split(rows, [len(candidates)]))
    under = np.zeros((len(candidates), blocks.shape[1]), bool)
    np.logical_or.at(under, pairs[:, 0], blocks)
    return under
