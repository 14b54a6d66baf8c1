import numpy as np
import pytest

from infocons_dist import InputError
from infocons_dist.search.match import Query
from infocons_dist.search.region import Region


def mask_of(rows, columns):
    mask = np.zeros((40, 60), np.uint8)
    mask[rows, columns] = 255
    return mask


def test_a_mask_of_a_box_is_that_box():
    box, mask = Region((9.5, 4.5, 29.5, 19.5)), Region(mask_of(slice(5, 20), slice(10, 30)))
    points = np.random.default_rng(0).uniform(-10, 70, (2000, 2))
    assert box.contains(points).tolist() == mask.contains(points).tolist()
    assert 0 < box.contains(points).sum() < 200
    for frame, area in (((0, 0, 60, 40), 300), ((20, 0, 60, 10), 50), ((40, 0, 60, 40), 0)):
        assert box.area_within(frame) == mask.area_within(frame) == area


def test_a_mask_leaves_out_its_holes():
    region = Region(mask_of([3, 30], [4, 50]))
    assert region.contains(np.array([[4.3, 2.6], [50, 30], [20, 20]])).tolist() == [True, True, False]
    assert region.area_within((0, 0, 60, 40)) == 2
    assert not Region(np.zeros((40, 60))).contains(np.zeros((1, 2))).any()


def test_queries_differ_by_their_masks():
    first, second = (Query.of(region=mask_of(3, column)).description for column in (4, 5))
    assert first != second
    assert first == Query.of(region=mask_of(3, 4) > 0).description


@pytest.mark.parametrize("region", [(0, 0, 10), (10, 0, 5, 5), (0, 0, np.nan, 5), "top", np.ones((4, 4, 3)), [[1], []]])
def test_what_is_no_region_is_refused(region):
    with pytest.raises(InputError, match="region"):
        Region(region)


@pytest.mark.parametrize("region", [(70, 0, 90, 10), np.ones((60, 40))])
def test_a_region_of_another_scene_is_refused(region):
    with pytest.raises(InputError, match="60x40"):
        Region(region).check_scene(60, 40)
