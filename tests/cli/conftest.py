import os
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image

from infocons_dist.cli import main
from infocons_dist.flat import synthetic
from infocons_dist.flat.model.pose import FlatPose


class Called(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def infocons(capsys):
    def call(*arguments):
        code = main([os.fspath(argument) for argument in arguments])
        return Called(code, *capsys.readouterr())

    return call


@pytest.fixture
def truth(tmp_path, monkeypatch):
    """Makes models/ and scenes/ in a new current folder. Returns the one object of each scene that has one."""
    monkeypatch.chdir(tmp_path)
    signs = {label: sign for label, sign in synthetic.draw_signs(48).items() if label in ("flag", "turn-left")}
    objects = {
        "scenes/day/a.png": synthetic.Placement("flag", FlatPose(60.3, 50.6, 30, 1.1, 1.1, 0)),
        "scenes/night/a.png": synthetic.Placement("turn-left", FlatPose(90.5, 70.2, -100, 0.9, 0.9, 0)),
    }
    pictures = {f"models/{label}.png": sign for label, sign in signs.items()}
    for seed, name in enumerate([*objects, "scenes/empty.png"]):
        background = synthetic.clutter((120, 160), np.random.default_rng(seed))
        pictures[name] = synthetic.render(background, signs, [objects[name]] if name in objects else [])
    for name, pixels in pictures.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(name)
    return objects
