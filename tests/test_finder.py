import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import infocons_dist as ic
from infocons_dist.families import FAMILIES
from infocons_dist.files.saved import read_saved
from infocons_dist.flat.synthetic import draw_signs, make_scene

SIGNS = dict([*draw_signs(40).items()][:2])
SPACE = ic.AffineSpace(rotation=(-30, 30), scale=(0.8, 1.25), stretch=1.1)
BOX = (1, 2, 30, 40)


@pytest.fixture(scope="module")
def finder():
    return ic.Finder([ic.Template(sign, label=label) for label, sign in SIGNS.items()], SPACE, {min(SIGNS): 3})


@pytest.fixture(scope="module")
def scene():
    return make_scene(SIGNS, 0, (160, 200), count=2, space=SPACE)[0]


@pytest.fixture
def saved(finder, tmp_path):
    finder.save(tmp_path / "signs.finder")
    return tmp_path / "signs.finder"


class Word(NamedTuple):
    label: str
    digest: str = ""

    @property
    def data(self):
        return {"letters": np.frombuffer(self.label.encode(), np.uint8)}


class Recorder:
    """A space that is its own family, and keeps what it is given."""

    kind = "words"
    description = ()

    def prepare(self, models, priors, learned):
        self.arguments = models, priors, learned
        return self

    def learn(self, examples):
        self.examples = examples
        return self.arguments[0], {"count": np.array([len(examples)])}


@pytest.fixture(autouse=True)
def _a_third_family(monkeypatch):
    registration = SimpleNamespace(family_class=lambda models, space, *rest: space.prepare(models, *rest))
    monkeypatch.setitem(FAMILIES, Recorder.kind, registration)


def test_a_saved_finder_finds_the_same(finder, scene, saved):
    loaded = ic.Finder.load(saved)
    assert loaded.description == finder.description
    assert finder.table(finder.find(scene)).num_rows >= 2
    assert loaded.table(loaded.find(scene)) == finder.table(finder.find(scene))
    assert [path.name for path in saved.parent.iterdir()] == ["signs.finder"]


def test_the_order_of_the_models_decides_nothing(finder, scene):
    other = ic.Finder(finder.models[::-1], SPACE, finder.priors)
    assert other.description == finder.description
    assert other.table(other.find(scene)) == finder.table(finder.find(scene))


def test_any_label_and_what_was_learned_are_saved(tmp_path):
    labels = ["../a/b", "header", "é\0="]
    ic.Finder(map(Word, labels), Recorder(), learned={"a/b": np.arange(3.0)}).save(tmp_path / "new/words")
    saved = read_saved(tmp_path / "new/words")
    assert {label: bytes(data["letters"]).decode() for label, data in saved.models.items()} == {s: s for s in labels}
    assert saved.learned["a/b"].tolist() == [0, 1, 2]


def with_header(content: bytes, **changes) -> bytes:
    arrays = dict(np.load(io.BytesIO(content)))
    header = json.dumps(json.loads(bytes(arrays["header"])) | changes)
    return npz(**arrays | {"header": np.frombuffer(header.encode(), np.uint8)})


def npz(**arrays) -> bytes:
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def with_a_flipped_bit(content: bytes) -> bytes:
    at = zipfile.ZipFile(io.BytesIO(content)).infolist()[1].header_offset + 200
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda content: b"", "not a saved finder"),
        (lambda content: npz(other=np.zeros(3)), "not a saved finder"),
        (lambda content: content[: len(content) // 2], "damaged"),
        (with_a_flipped_bit, "damaged"),
        (lambda content: with_header(content, format_version=3), "format version 3.*upgrade"),
        (lambda content: with_header(content, kind="liquid"), "damaged"),
        (lambda content: with_header(content, space={"stretch": 0}), "damaged.*stretch"),
        (lambda content: with_header(content, models=[["a", []]]), "damaged"),
    ],
)
def test_a_file_that_cannot_be_loaded_is_named(saved, spoil, cause):
    saved.write_bytes(spoil(saved.read_bytes()))
    with pytest.raises(ic.InputError, match=f"signs.finder: .*{cause}"):
        ic.Finder.load(saved)


def test_loading_unpickles_nothing(tmp_path):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "pickled").write_bytes(npz(header=np.array([Toucher()])))
    with pytest.raises(ic.InputError, match="damaged"):
        ic.Finder.load(tmp_path / "pickled")
    assert not (tmp_path / "ran").exists()


def test_learning_reads_no_scene_and_smooths_the_priors():
    before = ic.Finder([Word("a"), Word("b")], space := Recorder())
    assert space.arguments[2] == {}
    after = before.learn(iter([("missing.png", [("a", np.array(BOX))] * 2), ("empty.png", [])]))
    assert space.examples == [("missing.png", [("a", BOX)] * 2), ("empty.png", [])]
    assert np.exp(space.arguments[1]) == pytest.approx([3 / 4, 1 / 4]) and space.arguments[2]["count"] == 2
    assert after.description["models"] != before.description["models"] and not before.learned


@pytest.mark.parametrize(
    ("examples", "cause"),
    [
        ([("s.png", [])], "no labelled box"),
        ([("s.png", [("c", BOX)])], "s.png: no model has the label 'c'"),
        ([(np.zeros((9, 9)), [("a", (5, 5, 5, 9))])], "example 1: its box is empty"),
        ([("s.png", [("a", (0, 0, np.nan, 9))])], "finite"),
        ([("s.png", [("a", BOX[:3])])], "an example is"),
        (["s.png"], "an example is"),
    ],
)
def test_a_bad_example_is_named(examples, cause):
    with pytest.raises(ic.InputError, match=cause):
        ic.Finder([Word("a")], Recorder()).learn(examples)


def test_a_path_is_no_model():
    with pytest.raises(ic.InputError, match="Template or a Solid, not str"):
        ic.Finder(["sign.png"])


def test_the_table_is_a_sweeps_dataset(finder, scene, tmp_path):
    Image.fromarray(scene).save(path := str(tmp_path / "scene.png"))
    ic.Cluster(workers=0).sweep(finder, [path], tmp_path / "run")
    dataset = pq.read_table(tmp_path / "run/matches")
    of_a_sweep = ["seconds", "version", "vector_width", "path", "stamp", "digest"]
    assert finder.table(finder.find(scene), path).drop(of_a_sweep).to_pylist() == dataset.drop(of_a_sweep).to_pylist()
    assert finder.table([]).num_rows == 0 and finder.table([]).column_names == dataset.column_names


def test_the_repr_of_many_classes_is_short():
    assert repr(ic.Finder(map(Word, "abcdefghijkl"), Recorder())).startswith(
        "Finder(['a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', and 4 more], "
    )


def test_importing_and_searching_change_no_setting():
    code = """
import logging, os, signal, warnings
import cv2, numba, numpy as np, pyarrow, scipy.optimize, scipy.special
def settings():
    threads = cv2.getNumThreads(), numba.config.NUMBA_NUM_THREADS, pyarrow.cpu_count()
    handlers = list(logging.root.handlers), logging.root.level, signal.getsignal(signal.SIGINT)
    return dict(os.environ), threads, handlers, list(warnings.filters), np.geterr(), np.random.get_state()[1].tolist()
before = settings()
from infocons_dist import *
pixels = np.random.default_rng(0).random((60, 60))
Finder([Template(pixels[:30, :30])]).find(pixels)
assert settings() == before
"""
    environment = {name: value for name, value in os.environ.items() if "THREADS" not in name}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
