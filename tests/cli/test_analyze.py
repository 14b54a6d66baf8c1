import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import infocons_dist as ic

pytestmark = pytest.mark.usefixtures("truth")


def test_one_template_with_its_plots(infocons):
    Path("models/flag.png").rename("$\\x$ [b].png")
    code, out, err = infocons(
        "analyze", "$\\x$ [b].png", "--noise", "4", "--plots", "out", "--scene", "scenes/day/a.png"
    )
    assert code == 0 and "warning" not in err
    assert out.startswith("$\\x$ [b]: ") and out.endswith("No weakness found.\n")
    printed = next(line for line in out.splitlines() if line.startswith("bound in clutter")).split()[3:]
    bounds = ic.analyze(ic.Template.load("$\\x$ [b].png"), noise=4).in_clutter.bounds
    assert list(map(float, printed)) == pytest.approx(list(bounds.values()), rel=0.01)
    assert sorted(path.name.split(".")[1] for path in Path("out").iterdir()) == ["ambiguity", "autocorrelation"]


def test_ranking_names_the_poor(infocons):
    disc = np.clip(20 - np.hypot(*(np.indices((48, 48)) - 23.5)), 0, 1) * 200
    Image.fromarray(disc.astype(np.uint8)).save("models/disc.png")
    code, out, _ = infocons("analyze", "models", "--plots", "out")
    assert code == 0 and Path("out/ranking.png").exists()
    assert [line.split()[0] for line in out.splitlines()[2:5]] == ["turn-left", "flag", "disc"]
    assert out.endswith("disc: its pattern leaves rotation undetermined.\n")


def test_frames_set_the_noise(infocons):
    Path("frames").mkdir()
    for number, frame in enumerate(np.random.default_rng(0).normal(100, 5, (4, 100, 100))):
        Image.fromarray(frame.round().astype(np.uint8)).save(f"frames/{number}.png")
    camera, flag = map(
        json.loads, infocons("analyze", "models/flag.png", "--frames", "frames", "--json").out.splitlines()
    )
    assert flag["noise"] == camera["camera"]["sigma"] == pytest.approx(5, rel=0.02)
    code, out, _ = infocons("analyze", "--frames", "frames", "--plots", "out")
    assert code == 0 and "kurtosis" in out and Path("out/noise.png").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "give a template"),
        (["models", "--noise", "-1"], "noise must be above 0"),
        (["models", "--noise", "1", "--frames", "scenes"], "both set the noise"),
        (["models", "--scene", "scenes/empty.png"], "--plots"),
        (["models", "--width", "2"], "too small"),
        (["--frames", "models"], "3 or more"),
    ],
)
def test_a_bad_call_gets_one_line(infocons, arguments, cause):
    code, out, err = infocons("analyze", *arguments)
    assert (code, out, err.count("\n")) == (2, "", 1) and cause in err
