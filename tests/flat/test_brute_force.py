"""The search against `cv2.matchTemplate`, on scenes that people make: it finds what that finds, and no stranger."""

import math

import cv2
import numpy as np
import pytest

import infocons_dist as ic
from infocons_dist.search.match import Query
from tests.flat import manmade
from tests.flat.manmade import label, noisy, paste
from tests.flat.scenery import texture

SHIFTS = ic.AffineSpace(rotation=(0, 0), scale=(1, 1), stretch=1)
SPACES = {
    "shifts": SHIFTS,
    "rigid": ic.AffineSpace(scale=(1, 1), stretch=1),
    "affine": ic.AffineSpace(scale=(0.8, 1.3)),
}


def clear_copies(scene, template, least):
    """The centres of the maxima that reach `least`, and that no other maximum over 0.7 overlaps by a fifth."""
    scores, size = cv2.matchTemplate(scene, template, cv2.TM_CCOEFF_NORMED), np.array(template.shape[1::-1])
    peaks = np.argwhere((scores > 0.7) & (scores == cv2.dilate(scores, np.ones((3, 3)))))[:, ::-1]
    overlaps = (size - np.abs(peaks[:, None] - peaks)).clip(0).prod(axis=2) > 0.2 * size.prod()
    return peaks[(overlaps.sum(axis=1) == 1) & (scores[peaks[:, 1], peaks[:, 0]] >= least)] + (size - 1) / 2


def crop_of(scene, rng):
    """A patch whose halves all hold detail, and which is the only good reading of its own place."""
    while True:
        width, height = rng.integers(18, 70, 2)
        left, top = rng.integers(0, np.subtract(scene.shape[1::-1], (width, height)))
        template = scene[top : top + height, left : left + width]
        halves = [half for axis in (0, 1) for half in np.array_split(template, 2, axis)]
        if min(half.std(axis=(0, 1)).mean() for half in halves) > 15:
            copies = clear_copies(scene, template, 0.92)
            if (copies == (left + (width - 1) / 2, top + (height - 1) / 2)).all(axis=1).any():
                return template, copies


def centres(matches):
    return np.array([match.pose[:2] for match in matches]).reshape(-1, 2)


def missing(wanted, matches, within=1.5):
    found = np.vstack([centres(matches), [[1e9, 1e9]]])
    return [tuple(each) for each in wanted if np.linalg.norm(found - each, axis=1).min() > within]


def read(matches):
    return sorted((match.label, round(2 * match.pose.x) / 2, round(2 * match.pose.y) / 2) for match in matches)


def finder_of(pictures, space=None):
    return ic.Finder([ic.Template(picture, label=name) for name, picture in pictures.items()], space)


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("kind", manmade.KINDS)
def test_every_clear_copy_is_found(kind, space):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        template, copies = crop_of(scene := kind(rng), rng)
        matches = ic.Finder([ic.Template(template)], SPACES[space]).find(scene)
        # Where it may turn, something that only resembles the crop can fit as well at another pose.
        inexact = [match for match in matches if 0.92 < match.score < 0.97 and space != "shifts"]
        assert missing(missing(copies, matches), inexact, min(template.shape[:2]) / 4) == [], seed
        assert matches[0].score > 0.999, seed


@pytest.mark.parametrize("kind", manmade.KINDS)
def test_a_least_score_reports_what_brute_force_does(kind):
    rng = np.random.default_rng(5)
    template, _ = crop_of(scene := kind(rng), rng)
    scene, template = (each if each.ndim == 2 else each[..., 1] for each in (scene, template))
    matches = ic.Finder([ic.Template(template)], SHIFTS).find(scene, false_alarms=math.inf, min_score=0.75)
    assert missing(clear_copies(scene, template, 0.77), matches) == []
    assert min(match.score for match in matches) >= 0.75


@pytest.mark.parametrize("count", [1, 30, 600])
def test_the_count_and_the_offset_change_nothing(count):
    rng = np.random.default_rng(count)
    scene, first = np.full((450, 450), 50, np.uint8), rng.integers(3, 20, 2)
    truth = [paste(scene, manmade.pad(), *(first + 17 * np.array(divmod(k, 25)))) for k in range(count)]
    matches = ic.Finder([ic.Template(manmade.pad())], SPACES["affine"]).find(noisy(scene, 3, rng))
    assert (len(matches), missing(truth, matches, 0.5)) == (count, [])


@pytest.mark.parametrize("space", SPACES)
def test_the_names_of_the_classes_change_nothing(space):
    glyphs = [label(letter, 12, 16, 15) for letter in "0689BDOSZ25"]
    scene, rng = np.full((50, 200), 235, np.uint8), np.random.default_rng(0)
    places = [paste(scene, glyph, 15 + 15 * k, 17) for k, glyph in enumerate(glyphs)]
    for _ in range(3):
        names = [f"class {k:02}" for k in rng.permutation(len(glyphs))]
        found = finder_of(dict(zip(names, glyphs, strict=True)), SPACES[space]).find(scene)
        assert read(found) == sorted((name, *place) for name, place in zip(names, places, strict=True))


@pytest.mark.parametrize("space", ["shifts", "rigid"])
def test_further_classes_take_nothing_from_one(space):
    rng, scene = np.random.default_rng(0), texture(130, 260, channels=(3,))
    sprites, truth = {}, []
    for k, reach in enumerate((4, 5, 5, 6, 7, 7)):
        mask = np.hypot(*np.indices((12, 12)) - 5.5) < reach + rng.uniform(-1, 1, (12, 12))
        colours = rng.integers(0, 256, (3, 3))[rng.integers(0, 3, (6, 6))].repeat(2, 0).repeat(2, 1)
        sprites[f"{k}"] = sprite = np.dstack([colours, 255 * mask]).astype(np.uint8).repeat(2, 0).repeat(2, 1)
        for top in (10 + k, 50, 95 - k):
            np.copyto(scene[top : top + 24, 10 + 41 * k :][:, :24], sprite[..., :3], where=sprite[..., 3:] > 0)
            truth.append((f"{k}", 21.5 + 41 * k, top + 11.5))
    assert read(finder_of(sprites, SPACES[space]).find(scene)) == sorted(truth)


@pytest.mark.parametrize("space", ["shifts", "affine"])
def test_forty_labels_that_differ_in_a_digit_or_two_are_read(space):
    pictures = {f"{k}": label(f"Part 10{k}", 84, 26, 13, outline=120) for k in range(10, 50)}
    scene = np.full((270, 470), 250, np.uint8)
    truth = [
        (name, *paste(scene, each, 8 + 91 * (k % 5), 5 + 33 * (k // 5)))
        for k, (name, each) in enumerate(pictures.items())
    ]
    assert read(finder_of(pictures, SPACES[space]).find(scene)) == sorted(truth)
    for name, x, y in truth[::7]:
        assert read(finder_of({name: pictures[name]}, SPACES[space]).find(scene, max_matches=1)) == [(name, x, y)]


@pytest.mark.parametrize("covered", [0.3, 0.5, 0.58])
@pytest.mark.parametrize("seed, direction", [(0, "across"), (1, "down"), (2, "diagonal")])
def test_copies_under_one_another_are_all_found(covered, seed, direction):
    card, scene = texture(64, 64, seed=seed + 10), texture(240, 240, seed=seed)
    step = {"across": (1 - covered, 0), "down": (0, 1 - covered), "diagonal": (1 - covered**0.5,) * 2}[direction]
    truth = [paste(scene, card, *(20 + k * np.round(np.multiply(step, 64)).astype(int))) for k in range(4)]
    matches = ic.Finder([ic.Template(card)], SPACES["affine"]).find(scene)
    assert (len(matches), missing(truth, matches, 0.5)) == (4, [])
    assert sorted(match.visible for match in matches) == pytest.approx([1 - covered] * 3 + [1], abs=0.15)


def test_dark_parts_that_overlap_on_a_light_ground_are_both_found():
    ring = cv2.ellipse(np.full((70, 70), 240, np.uint8), (35, 35), (26, 26), 0, 30, 300, 20, 9, cv2.LINE_AA)
    layers = np.full((2, 160, 200), 240, np.uint8)
    truth = [paste(layers[0], ring, 40, 40), paste(layers[1], np.rot90(ring), 68, 55)]
    matches = ic.Finder([ic.Template(ring)], SPACES["rigid"]).find(
        noisy(layers.min(axis=0), 2, np.random.default_rng(0))
    )
    assert (len(matches), missing(truth, matches)) == (2, [])


@pytest.mark.parametrize("space", SPACES)
def test_what_only_resembles_the_object_is_not_reported(space):
    rng = np.random.default_rng(1)
    scene = np.full((150, 260), 240, np.uint8)
    for k, face in enumerate("012345689+=%CM"):
        paste(scene, manmade.key(face), 10 + 41 * (k % 6), 10 + 33 * (k // 6))
    wanted = paste(scene, manmade.key("W"), 10, 112)
    assert read(finder_of({"W": manmade.key("W")}, SPACES[space]).find(scene)) == [("W", *wanted)]
    for template, elsewhere in [
        (manmade.page(rng)[20:110, 40:150], manmade.page(rng)),
        (manmade.icon(rng), manmade.icons(rng)),  # one of the same colour correlates at over 0.8
        (manmade.codes(rng)[10:50, 10:50], manmade.codes(rng)),
    ]:
        assert ic.Finder([ic.Template(template)], SPACES[space]).find(elsewhere) == []


def test_another_word_beside_the_same_one_is_no_occluder():
    def button(words):
        return label(words, 130, 24, 13)

    template, scene = button("Export selected rows"), np.full((80, 200), 235, np.uint8)
    paste(scene, template, 30, 30)
    scene[30:54, 108:160] = label("x Q7 #%", 52, 24, 13)
    assert ic.Finder([ic.Template(template)], SHIFTS).find(scene) == []


def suit(ink):
    picture = np.full((44, 44, 3), 240, np.uint8)
    return cv2.fillPoly(picture, [np.array([(22, 4), (38, 24), (26, 26), (28, 40), (16, 40), (18, 26), (6, 24)])], ink)


@pytest.mark.parametrize(
    "own, other", [((205, 25, 35), (25, 25, 25)), ((25, 25, 25), (205, 25, 35)), ((20, 130, 40), (20, 90, 200))]
)
def test_colour_counts(own, other):
    scene = np.full((120, 260, 3), 240, np.uint8)
    wanted, others = paste(scene, suit(own), 20, 30), [paste(scene, suit(other), 80 + 55 * k, 50) for k in range(3)]
    scene = noisy(scene, 2, np.random.default_rng(0))
    assert missing([wanted], matches := finder_of({"own": suit(own)}).find(scene)) == []
    assert len(matches) == 1
    both = finder_of({"own": suit(own), "other": suit(other)}).find(scene)
    assert [(name, x) for name, x, _ in read(both)] == [*(("other", x) for x, _ in others), ("own", wanted[0])]


def test_a_grey_picture_in_three_channels_is_matched_in_grey():
    red, scene = suit((205, 25, 35)), np.full((100, 120, 3), 240, np.uint8)
    wanted = paste(scene, red, 20, 30)

    def greyed(picture):
        return np.repeat(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)[..., None], 3, axis=2)

    for template, searched in ((greyed(red), scene), (red, greyed(scene))):
        assert read(finder_of({"it": template}).find(searched)) == [("it", *wanted)]


@pytest.mark.parametrize("to_scene", [lambda pixels: pixels, lambda pixels: pixels / 255, lambda pixels: pixels * 0.8])
def test_contrast_tells_a_label_from_its_greyed_twin(to_scene):
    pictures = {"on": label("Undo", 50, 22, 14, ink=20), "off": label("Undo", 50, 22, 14, ink=170)}
    scene = np.full((60, 260), 235, np.uint8)
    truth = [
        (name, *paste(scene, pictures[name], 10 + 60 * k, 20)) for k, name in enumerate(["off", "on", "on", "off"])
    ]
    assert read(finder_of(pictures, SHIFTS).find(to_scene(scene))) == sorted(truth)
    for name, picture in pictures.items():
        assert read(finder_of({name: picture}, SHIFTS).find(to_scene(scene), max_matches=1))[0] in truth


@pytest.mark.parametrize("ground", [20, 128, 255])
@pytest.mark.parametrize("space", ["shifts", "affine"])
def test_a_nearly_empty_dialog_is_found_on_any_desktop(ground, space):
    dialog, scene = (
        label("Delete 3 files?", 300, 160, 12, ground=222, outline=100),
        np.full((300, 420), ground, np.uint8),
    )
    wanted = paste(scene, dialog, 53, 71)
    assert read(finder_of({"dialog": dialog}, SPACES[space]).find(scene)) == [("dialog", *wanted)]


@pytest.mark.parametrize("length, turn", [(280, 0), (280, 37), (150, -100)])
def test_a_long_thin_template_is_found_from_few_replicas(length, turn):
    scene = np.pad(manmade.page(np.random.default_rng(2)), 60, constant_values=245)
    template, matrix = scene[99:111, 70 : 70 + length], cv2.getRotationMatrix2D((220, 180), turn, 1)
    finder = ic.Finder([ic.Template(template)], ic.AffineSpace(scale=(0.9, 1.1)))
    best = finder.find(cv2.warpAffine(scene, matrix, scene.shape[::-1], borderValue=245))[0]
    assert best.pose[:3] == pytest.approx([*matrix @ (70 + (length - 1) / 2, 104.5, 1), turn], abs=0.3)
    assert sum(len(bank.entry_of) for bank in finder.problem(scene, Query()).prepared.scans[0]) < 2000
