"""A scene that is cut into sections gives what it would give whole."""

import numpy as np
import pytest

import infocons_dist as ic
from infocons_dist.flat.detect import sections, tasks
from infocons_dist.flat.detect.sections import Sections
from infocons_dist.search.match import Query
from infocons_dist.search.region import Region
from infocons_dist.search.threads import solve_here
from tests.flat.scenery import RIGID, error, pasted, pose, texture

SPACE = ic.AffineSpace(scale=(0.8, 1.4), stretch=1.2)


@pytest.fixture
def small_sections(monkeypatch):
    monkeypatch.setattr(sections, "LEAST_SIDE", 200)
    monkeypatch.setattr(sections, "SIDE_IN_REACHES", 0)


@pytest.mark.parametrize("region", [None, (700, 90, 4100.5, 2900)])
def test_each_centre_has_one_section_with_all_that_it_can_reach(region):
    cut, rng = Sections(5000, 3100, region and Region(region), 130), np.random.default_rng(0)
    points = rng.uniform(*np.reshape(region or (0, 0, 5000, 3100), (2, 2)), (300, 2))
    boxes = np.array([np.tile(cut[k].origin, 2) + cut[k].around_region(0) for k in range(len(cut))])
    holds = ((points[:, None] >= boxes[:, :2]) & (points[:, None] < boxes[:, 2:])).all(axis=2)
    assert len(cut) >= 9 and np.array_equal(np.argwhere(holds)[:, 1], cut.numbers_at(points))
    for point, number in zip(points, cut.numbers_at(points), strict=True):
        for at, span, length in zip(point[::-1], cut[number].pixels, (3100, 5000), strict=True):
            assert span.start <= max(at - 130, 0) and span.stop >= min(at + 130, length)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", [(40, 44), (14, 130)], ids=["compact", "long"])
def test_copies_on_seams_are_found_once(small_sections, seed, shape):
    rng, part, scene = np.random.default_rng(seed), texture(*shape, seed=9), texture(600, 800, seed, blur=3)
    centres = rng.uniform(-3, 3, (5, 2)) + np.array([(200, 200), (400, 400), (600, 200), (600, 500), (100, 400)])
    poses = [pose(*centre, rng.uniform(-180, 180), rng.uniform(0.85, 1.35)) for centre in centres]
    for where in poses:
        scene = pasted(scene, part, where)
    matches = ic.Finder([ic.Template(part)], SPACE).find(scene)
    assert len(matches) == len(poses)
    assert all(min(error(match, where, shape) for match in matches) < 0.5 for where in poses)


def test_results_depend_neither_on_threads_nor_on_what_is_kept_nor_on_the_tasks(small_sections, monkeypatch):
    part = texture(40, 40, seed=9)
    scene = pasted(pasted(texture(600, 600), part, pose(200, 399, 30)), part, pose(399.5, 79.5))
    finder = ic.Finder([ic.Template(part)], SPACE)

    def found(threads):
        return [(one.pose, one.significance) for one in solve_here(finder.problem(scene, Query()), threads)]

    expected = found(1)
    monkeypatch.setattr(tasks, "KEPT_VALUES", 0)
    monkeypatch.setattr(tasks, "MAX_TASKS", 1)
    assert found(3) == expected and len(expected) == 2


def test_a_section_that_is_wholly_transparent_hides_its_colours(small_sections):
    part = texture(30, 30, seed=9)
    scene = np.dstack([pasted(pasted(texture(200, 1000), part, pose(80, 90)), part, pose(900, 90))] * 2)
    finder = ic.Finder([ic.Template(part)], RIGID)
    scene[..., 1] = 0  # an alpha that nobody has set
    assert len(finder.find(scene)) == 2
    scene[:, 800:, 1] = 255
    assert [round(match.pose.x) for match in finder.find(scene)] == [900]


def test_objects_that_need_too_much_of_a_scene_at_once_are_refused():
    with pytest.raises(ic.InputError, match="over 150 megapixels of the scene at once"):
        Sections(50_000, 50_000, None, 3000)
