"""The upright candidates of a tile of the scene: the maxima of the plain correlation coefficient."""

from collections.abc import Sequence

import cv2
import numpy as np

from infocons_dist.arrays import Floats, Indices
from infocons_dist.compiled.simd_float import MAX_LANES
from infocons_dist.flat.detect.cells import Tile
from infocons_dist.flat.detect.coarse_to_fine import SCORE_ONLY, refine_band
from infocons_dist.flat.detect.gate import Gate
from infocons_dist.flat.detect.places import refine_fully
from infocons_dist.flat.index.upright import ENDS, Upright
from infocons_dist.flat.kernels.records import BANDS, SHIFTS
from infocons_dist.flat.kernels.sampled_correlation import sampled_correlation
from infocons_dist.flat.prepared import PreparedTemplates
from infocons_dist.flat.sampling.candidates import Candidates, candidates_of, joined
from infocons_dist.imaging.kernels.sample import Octaves

APART = 6  # a maximum is the highest within the template's side over this


def correlate_upright(prepared: PreparedTemplates, scene: Octaves, tile: Tile, gate: Gate) -> Candidates:
    """The maxima that pass the gate and have their centres in the tile, scored on the bands."""
    uprights = [each for each in prepared.uprights[tile.first : tile.end] if not (each.is_turned and gate.is_quick)]
    found = []
    for octave in sorted({each.octave for each in uprights if each.octave < len(scene.layout)}):
        own = _in_octave(scene, [each for each in uprights if each.octave == octave], tile.box, gate)
        if octave:  # their positions are only as fine as its pixels
            refine_band(prepared, scene, own, 0, SCORE_ONLY)
            refine_fully(prepared, scene, own)
        for band in range(0 if octave else BANDS):
            refine_band(prepared, scene, own, band, SCORE_ONLY)
        found.append(own)
    return joined(found)


def _in_octave(scene: Octaves, uprights: Sequence[Upright], box: Indices, gate: Gate) -> Candidates:
    octave = uprights[0].octave
    reach = np.max([upright.size // 2 + upright.size // APART + 3 for upright in uprights], axis=0)
    corner = np.maximum((box[:2] >> octave) - reach, 0)
    end = np.minimum((box[2:] >> octave) + reach, scene.layout[octave, 1:])
    planes = {channel: _cut(scene, octave, channel, corner, end) for channel in {each.channel for each in uprights}}
    found = joined([_maxima(planes[each.channel], each, gate.correlation(each.is_turned)) for each in uprights])
    found["pose"][:, :2] = centres = (found["pose"][:, :2] + corner) * 2**octave
    return found.compress(((centres >= box[:2]) & (centres < box[2:])).all(axis=1))


def _cut(scene: Octaves, octave: int, channel: int, corner: Indices, end: Indices) -> Floats:
    """A box of an octave, with MAX_LANES more columns of zeros."""
    offset, width, height = scene.layout[octave].tolist()
    values = scene.bytes if scene.bytes.size and not octave else scene.floats
    plane = values[offset + channel * width * height :][: width * height]
    cut = np.zeros((end[1] - corner[1], end[0] - corner[0] + MAX_LANES), np.float32)
    cut[:, :-MAX_LANES] = plane.reshape(height, width)[corner[1] : end[1], corner[0] : end[0]]
    return cut


def _maxima(image: Floats, upright: Upright, least: float) -> Candidates:
    width, height = (np.array(image.shape[::-1]) - (MAX_LANES, 0) - upright.size + 1).tolist()
    if min(width, height) < 1:
        return joined([])
    scores, floors = np.zeros((height, width + -width % MAX_LANES), np.float32), upright.floors(least)
    if not sampled_correlation(image, upright.taps, ENDS, floors, upright.negatives, scores):
        return joined([])
    heights = np.abs(scores[:, :width]) if upright.negatives else scores[:, :width]
    left, top, across, down = cv2.boundingRect((heights >= floors[-1]).view(np.uint8))
    if not (heights := heights[top : top + down, left : left + across]).size:
        return joined([])
    highest = cv2.dilate(heights, np.ones((2 * (upright.size[::-1] // APART) + 3).tolist(), np.uint8))
    rows, columns = np.divmod(np.flatnonzero((heights == highest) & (heights >= floors[-1])), across)
    signs = np.sign(scores[top + rows, left + columns])
    found = candidates_of(np.tile(upright.pose, (len(rows), 1)), upright.model, signs)
    found["pose"][:, :2] += np.column_stack([left + columns, top + rows])
    found["freedom"] = SHIFTS
    return found
