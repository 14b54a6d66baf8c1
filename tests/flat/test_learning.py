import numpy as np
import pytest

import infocons_dist as ic
from infocons_dist.flat.synthetic import clutter
from tests.flat.scenery import pasted, pose, texture

SPACE = ic.AffineSpace(rotation=(-30, 30), scale=(0.8, 1.25), stretch=1.1)
DRAWN = {label: texture(40, 40, seed, blur=2.5) for seed, label in enumerate(["seen", "unseen"])}
REAL = (0.6 * DRAWN["seen"] + 0.4 * texture(40, 40, seed=7, blur=1.5)).astype(np.uint8)  # the drawing is only a sketch


def example(seed):
    rng = np.random.default_rng(seed)
    where = pose(*rng.uniform(50, 110, 2), rng.uniform(-20, 20), rng.uniform(0.9, 1.15))
    scene = pasted(clutter((300, 300), rng).mean(axis=2), REAL, where) * rng.uniform(0.5, 1)
    reach = 20 * where.scale_x * np.abs([np.cos(angle := np.radians(where.rotation)), np.sin(angle)]).sum()
    box = np.array([where.x - reach, where.y - reach, where.x + reach, where.y + reach]) + rng.uniform(-2, 2, 4)
    return scene + rng.normal(0, 3, scene.shape), [("seen", tuple(box))]


@pytest.fixture(scope="module")
def finders():
    finder = ic.Finder([ic.Template(pixels, label=label) for label, pixels in DRAWN.items()], SPACE)
    return finder, finder.learn([example(seed) for seed in range(30)])


def test_the_appearance_moves_to_the_real_one(finders):
    before, after = (np.corrcoef(finder.models[0].pixels.ravel(), REAL.ravel())[0, 1] for finder in finders)
    assert before < 0.87 and after > 0.93
    old, new = (finder.find(example(99)[0], 1, np.inf)[0] for finder in finders)
    assert new.score > old.score + 0.05 and new.pose[:2] == pytest.approx(old.pose[:2], abs=1)


def test_a_class_with_no_example_keeps_its_template(finders):
    assert finders[1].models[1].digest == finders[0].models[1].digest
    assert finders[1].priors == {"seen": 31, "unseen": 1}


def test_the_learned_clutter_is_calibrated_and_saved(finders, tmp_path):
    finders[1].save(tmp_path / "finder.npz")
    loaded = ic.Finder.load(tmp_path / "finder.npz")
    assert loaded.learned and loaded.description == finders[1].description
    rng = np.random.default_rng(100)
    scenes = [clutter((300, 300), rng).mean(axis=2) * 0.75 + rng.normal(0, 3, (300, 300)) for _ in range(40)]
    significances = np.array([match.significance for scene in scenes for match in loaded.find(scene, 20, np.inf)])
    assert 0.2 < np.count_nonzero(significances > -np.log10(0.5)) / len(scenes) < 1.2
    assert np.mean([len(loaded.find(scene, false_alarms=0.5)) for scene in scenes]) < 1.2


def test_few_examples_and_tight_crops_leave_the_natural_clutter(finders):
    learned = finders[0].learn([(REAL, [("seen", (-0.5, -0.5, 39.5, 39.5))]), (REAL, [("seen", (500, 500, 540, 540))])])
    assert not learned.learned
    assert np.corrcoef(learned.models[0].pixels.ravel(), REAL.ravel())[0, 1] > 0.93


def test_a_large_template_keeps_its_pixels_and_so_its_scale():
    large = ic.Template(np.kron(DRAWN["seen"], np.ones((5, 5))), label="seen")
    finder = ic.Finder([large], ic.AffineSpace(rotation=(-30, 30), scale=(0.16, 0.25)))
    learned = finder.learn([example(seed) for seed in range(4)])
    old, new = (each.find(example(99)[0], 1, np.inf)[0] for each in (finder, learned))
    assert new.pose[3:5] == pytest.approx(old.pose[3:5], rel=0.03)
