import json
from pathlib import Path

import pytest

import infocons_dist as ic
from infocons_dist.flat import synthetic

LEARN = ("learn", "scenes", "--truth", "truth.csv", "--model", "models", "--out", "new/signs.finder")


@pytest.fixture(autouse=True)
def _boxes(truth):
    """Of the flag, and of a class that has no model."""
    box = synthetic.box_of(synthetic.draw_signs(48)["flag"], truth["scenes/day/a.png"].pose)
    rows = ["scene,label,left,top,right,bottom", f"day/a.png,FLAG,{','.join(map(str, box))}", "empty.png,cat,5,5,40,40"]
    Path("truth.csv").write_text("\n".join(rows))


def labels_found(infocons, *options):
    called = infocons("find", "scenes/day", "--model", "new/signs.finder", "--json", "--false-alarms", "1e-6", *options)
    return [json.loads(line)["label"] for line in called.out.splitlines()]


def test_what_is_learned_is_saved_with_its_space(infocons):
    code, out, err = infocons(*LEARN, "--width", "40", "70")
    assert code == 0 and "such as 'cat'" in err and "1 object in 3 scenes" in err and "66.7%" in out
    finder = ic.Finder.load("new/signs.finder")
    assert finder.priors == {"flag": 2, "turn-left": 1} and finder.space.width == (40, 70)
    assert labels_found(infocons) == ["flag"]
    assert labels_found(infocons, "--scale", "2.5", "3") == [None]
    assert "the only --model" in infocons("find", "scenes", "--model", "new/signs.finder", "--model", "models").err


def test_a_file_is_replaced_only_on_request(infocons):
    Path("new").mkdir()
    Path("new/signs.finder").write_text("mine")
    assert infocons(*LEARN).code == 2 and Path("new/signs.finder").read_text() == "mine"
    assert infocons(*LEARN, "--overwrite").code == 0 and labels_found(infocons) == ["flag"]
