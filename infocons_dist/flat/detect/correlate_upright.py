"""The upright candidates of a tile of the scene: the maxima of the plain correlation coefficient."""

from collections.abc import Sequence

import cv2
import numpy as np

from infocons_dist.arrays import Floats
from infocons_dist.compiled.simd_float import MAX_LANES
from infocons_dist.flat.detect.cells import Tile
from infocons_dist.flat.detect.coarse_to_fine import SCORE_ONLY, refine_band
from infocons_dist.flat.detect.gate import Gate
from infocons_dist.flat.index.upright import ENDS, Upright
from infocons_dist.flat.kernels.records import BANDS, SHIFTS
from infocons_dist.flat.kernels.sampled_correlation import sampled_correlation
from infocons_dist.flat.prepared import PreparedTemplates
from infocons_dist.flat.sampling.candidates import Candidates, candidates_of, joined
from infocons_dist.imaging.kernels.sample import Octaves

APART = 6  # a maximum is the highest within the template's side over this


def correlate_upright(prepared: PreparedTemplates, scene: Octaves, tile: Tile, gate: Gate) -> Candidates:
    """The maxima that pass the gate and have their centres in the tile, scored on the bands."""
    uprights = prepared.uprights[tile.first : tile.end]
    if not (uprights := [each for each in uprights if not (each.is_turned and gate.is_quick)]):
        return joined([])
    reach = np.max([upright.size // 2 + upright.size // APART + 2 for upright in uprights], axis=0)
    corner, end = np.maximum(tile.box[:2] - reach, 0), np.minimum(tile.box[2:] + reach, scene.layout[0, 1:])
    planes = {channel: _cut(scene, channel, corner, end) for channel in {upright.channel for upright in uprights}}
    found = joined([_maxima(planes[each.channel], each, gate.correlation(each.is_turned)) for each in uprights])
    found["pose"][:, :2] += corner
    centres = found["pose"][:, :2]
    found = found.compress(((centres >= tile.box[:2]) & (centres < tile.box[2:])).all(axis=1))
    for band in range(BANDS):
        refine_band(prepared, scene, found, band, SCORE_ONLY)
    return found


def _cut(scene: Octaves, channel: int, corner: Sequence[int], end: Sequence[int]) -> Floats:
    """A box of the finest octave, with MAX_LANES more columns of zeros."""
    _, width, height = scene.layout[0].tolist()
    plane = (scene.bytes if scene.bytes.size else scene.floats)[channel * width * height :][: width * height]
    cut = np.zeros((end[1] - corner[1], end[0] - corner[0] + MAX_LANES), np.float32)
    cut[:, :-MAX_LANES] = plane.reshape(height, width)[corner[1] : end[1], corner[0] : end[0]]
    return cut


def _maxima(image: Floats, upright: Upright, least: float) -> Candidates:
    width, height = (np.array(image.shape[::-1]) - (MAX_LANES, 0) - upright.size + 1).tolist()
    if min(width, height) < 1:
        return joined([])
    scores = np.zeros((height, width + -width % MAX_LANES), np.float32)
    if not sampled_correlation(image, upright.taps, ENDS, upright.floors(least), upright.negatives, scores):
        return joined([])
    heights = np.abs(scores[:, :width]) if upright.negatives else scores[:, :width]
    highest = cv2.dilate(heights, np.ones((2 * (upright.size[::-1] // APART) + 3).tolist(), np.uint8))
    rows, columns = np.nonzero((heights == highest) & (heights >= least))
    found = candidates_of(np.tile(upright.pose, (len(rows), 1)), upright.model, np.sign(scores[rows, columns]))
    found["pose"][:, :2] += np.column_stack([columns, rows])
    found["freedom"] = SHIFTS
    return found
