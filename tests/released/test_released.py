"""Datasets and saved finders that an earlier release wrote open whole. `write_files.py` wrote them."""

import json
import shutil
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pytest

import infocons_dist as ic
from infocons_dist.files.dataset import match_columns, read_rows


@pytest.fixture(autouse=True, params=["0.1.0"])
def _in_a_copy(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name(request.param), tmp_path / "copy"))


def expected_of(name):
    return json.loads(Path("expected.json").read_text())[name]


@pytest.mark.parametrize("name", ["flat", "learned", "solid"])
def test_a_saved_finder_opens_whole_and_finds_its_object(name):
    finder, expected = ic.Finder.load(f"{name}.finder"), expected_of(name)
    # The fingerprint covers the models' arrays and the learned ones.
    assert {key: finder.description[key] for key in expected["description"]} == expected["description"]
    assert bool(finder.learned) == (name == "learned")
    best = finder.find(expected["scene"])[0]
    assert best.label == expected["label"]
    assert best.box == pytest.approx(expected["box"], abs=1)


def test_a_dataset_resumes_with_further_scenes():
    before, finder = list(read_rows("run")), ic.Finder.load("flat.finder")
    assert {row["status"] for row in before} == {"match", "error"}
    with ic.Cluster(workers=0) as cluster:
        summary = cluster.sweep(finder, ["scenes/2.jpg", "scenes/missing.jpg"], "run", max_matches=3)
    assert (summary.skipped, summary.failed_before, summary.done, summary.failed) == (1, 1, 1, 0)
    after = list(read_rows("run"))
    assert [{name: row[name] for name in before[0]} for row in after[: len(before)]] == before
    assert {row["scene"] for row in after[len(before) :]} == {"scenes/2.jpg"}
    assert after[len(before)]["label"] == expected_of("flat")["label"]


def test_scenes_that_moved_with_a_dataset_are_searched_again_and_held_once():
    finder = ic.Finder.load("flat.finder")
    sweeps = [ic.Cluster(workers=0).sweep(finder, "scenes", "run", max_matches=3) for _ in range(2)]
    assert [summary.done for summary in sweeps] == [3, 0]
    firsts = sorted(row["scene"] for row in read_rows("run") if row["rank"] == 1)
    assert firsts == finder.scenes_in("scenes")


def test_plain_readers_get_every_column_of_a_resumed_dataset():
    finder = ic.Finder.load("flat.finder")
    ic.Cluster(workers=0).sweep(finder, "scenes", "run", max_matches=3)
    shape = len(list(read_rows("run"))), len(match_columns(finder.pose_fields))
    assert duckdb.sql("select * from 'run/matches/*.parquet'").df().shape == shape
    assert pd.read_parquet("run/matches").shape == pl.read_parquet("run/matches").shape == shape
