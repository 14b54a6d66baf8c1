"""Scenes as people make them: print, forms, keypads, icons, trays and diagrams. Each is drawn from a generator."""

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

WORDS = ["amount", "total", "invoice", "order", "date", "number", "price", "tax"]
WORDS += ["paid", "due", "item", "unit", "note", "sum", "net"]
SIZE = (240, 320)


def label(words, width, height, size=12, ink=25, ground=235, outline=None):
    image = Image.new("L", (width, height), ground)
    pen = ImageDraw.Draw(image)
    if outline is not None:
        pen.rectangle((0, 0, width - 1, height - 1), outline=outline)
    pen.text((width // 2, height // 2), words, ink, ImageFont.load_default(size), "mm")
    return np.array(image)


def paste(scene, picture, left, top):
    """Returns where the picture's centre lands."""
    height, width = picture.shape[:2]
    scene[top : top + height, left : left + width] = picture
    return left + (width - 1) / 2, top + (height - 1) / 2


def noisy(scene, deviation, rng):
    return np.rint(scene + rng.normal(0, deviation, scene.shape)).clip(0, 255).astype(np.uint8)


def _grid(rng, pitch_y, pitch_x):
    first = rng.integers(2, 12, 2)
    return [
        (x, y) for y in range(first[0], SIZE[0] - pitch_y, pitch_y) for x in range(first[1], SIZE[1] - pitch_x, pitch_x)
    ]


def page(rng):
    image = Image.new("L", SIZE[::-1], 245)
    for top in range(4, SIZE[0] - 14, 17):
        ImageDraw.Draw(image).text((5, top), " ".join(rng.choice(WORDS, 14)), 20, ImageFont.load_default(12))
    return np.array(image)


def form(rng):
    scene = np.full(SIZE, 250, np.uint8)
    for number, (x, y) in enumerate(_grid(rng, 27, 33)):
        paste(scene, label("ABCD"[number % 4], 24, 20, 11, 90, 250), x, y)
        cv2.ellipse(scene, (x + 12, y + 10), (11, 8), 0, 0, 360, 60, -1 if rng.random() < 0.2 else 1, cv2.LINE_AA)
    return noisy(scene, 2, rng)


def key(face):
    return label(face, 36, 28, 15, 40, 215, outline=130)


def keypad(rng):
    scene = np.full(SIZE, 240, np.uint8)
    for x, y in _grid(rng, 33, 41):
        paste(scene, key(rng.choice(list("0123456789+=%C"))), x, y)
    return scene


def icon(rng, colour=None):
    picture = np.full((36, 36, 3), (40, 30, 90), np.uint8)
    cv2.circle(picture, (18, 18), 16, colour or rng.integers(60, 255, 3).tolist(), -1, cv2.LINE_AA)
    return cv2.polylines(picture, [rng.integers(8, 29, (5, 2), np.int32)], False, (255, 255, 255), 2, cv2.LINE_AA)


def icons(rng):
    scene, kinds = np.full((*SIZE, 3), (40, 30, 90), np.uint8), [icon(rng) for _ in range(9)]
    for x, y in _grid(rng, 45, 47):
        paste(scene, kinds[rng.integers(len(kinds))], x, y)
    return scene


def pad():
    picture = np.full((14, 14), 50, np.uint8)
    picture[3:11, 2:12], picture[4:7, 3:6] = 190, 100
    return cv2.GaussianBlur(picture, (0, 0), 0.7)


def tray(rng):
    scene = np.full(SIZE, 50, np.uint8)
    for x, y in _grid(rng, 19, 21):
        paste(scene, pad(), x + rng.integers(3), y + rng.integers(3))
    return noisy(scene, 3, rng)


def diagram(rng):
    scene = np.full(SIZE, 255, np.uint8)
    symbols = [rng.integers(2, 30, (6, 2), np.int32) for _ in range(5)]
    for x, y in _grid(rng, 44, 50):
        cv2.polylines(scene, [symbols[rng.integers(5)] + (x, y)], False, 0, 1, cv2.LINE_AA)
        cv2.line(scene, (x, y + 37), (x + int(rng.integers(20, 60)), y + 37), 0)
    return scene


def codes(rng):
    """Matrix codes, of which some repeat."""
    scene, kinds = np.full(SIZE, 230, np.uint8), np.kron(rng.integers(0, 2, (4, 12, 12)), np.ones((3, 3))) * 200 + 30
    for x, y in _grid(rng, 49, 52):
        paste(scene, kinds[rng.integers(4)], x, y)
    return noisy(cv2.GaussianBlur(scene, (0, 0), 0.6), 2, rng)


KINDS = (page, form, keypad, icons, tray, diagram, codes)
