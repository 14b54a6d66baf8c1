"""The dataset's writer, on a disk and on a real S3 server."""

import json
import math
import random
import time
from itertools import accumulate
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.dataset as ds
import pytest

import infocons_dist as ic
from infocons_dist.files import lock
from infocons_dist.files.dataset import Outcome, list_parts, match_columns, read_rows, rows_of
from infocons_dist.files.run import Run, commit_interval
from infocons_dist.files.scene_refs import scene_ref
from infocons_dist.files.store import Store
from infocons_dist.search.match import Match
from tests.distributed.drivers import Driver, eventually, results
from tests.distributed.spots import SpotFinder, SpotPose, write_scenes

SETTINGS = {"models": {"labels": ["a"]}, "false_alarms": math.inf}
FIELDS = SpotPose._fields
MATCH = Match("=a", 0.5, 3.0, np.eye(2, 3), SpotPose(1, 2), np.diag([4.0, 9.0]), (0, 0, 2, 2))


@pytest.fixture(params=["disk", "s3"])
def out(request, tmp_path):
    return str(tmp_path / "run") if request.param == "disk" else f"{request.getfixturevalue('bucket')}/run"


def open_run(out, settings=SETTINGS):
    return Run(out, settings, match_columns(FIELDS))


def resumed(run, *names, retry_failed=False):
    return run.resume(list(map(scene_ref, names)), retry_failed).done


def add(run, *outcomes):
    for outcome in outcomes:
        run.add(rows_of(outcome, FIELDS))


def test_rows_have_every_column_and_no_nan():
    odd = Match("b", math.nan, 1.0, np.eye(2, 3), SpotPose(1, 2), np.diag([4, np.inf]), (0, 0, 2, 2), "a", 1.5, ("y",))
    first, second = rows_of(Outcome("scene", [MATCH, odd], seconds=0.1), FIELDS)
    assert list(first) == list(match_columns(FIELDS))
    assert (first["rank"], first["x_sd"], first["y_sd"], first["matrix"]) == (1, 2, 3, [1, 0, 0, 0, 1, 0])
    assert (second["rank"], second["score"], second["y_sd"], second["covariance"]) == (2, None, None, [4, 0, 0, None])


def test_four_readers_read_it_from_the_start_and_during_the_run(tmp_path):
    def counts():
        parts = f"{tmp_path}/matches"
        in_duckdb = duckdb.sql(f"select count(*), count(score) from '{parts}/*.parquet'").fetchall()[0][0]
        return {in_duckdb, ds.dataset(parts).count_rows(), len(pd.read_parquet(parts)), len(pl.read_parquet(parts))}

    with open_run(tmp_path) as run:
        assert counts() == {0}
        add(run, Outcome("empty"), Outcome("broken", error="cut off"))
        eventually(lambda: counts() == {2})  # though nothing more arrives
        add(run, Outcome("two", [MATCH, MATCH]))
    assert counts() == {4}
    assert [row["status"] for row in read_rows(tmp_path)] == ["none", "error", "match", "match"]
    assert json.loads((tmp_path / "run.json").read_text(), parse_constant=pytest.fail)["format_version"] == 2


def test_commits_begin_often_and_a_day_makes_a_few_hundred_parts():
    intervals = [commit_interval(parts) for parts in range(10_000)]
    assert max(intervals[:7]) < 2
    assert max(intervals) == 300
    assert sum(seconds < 86_400 for seconds in accumulate(intervals)) < 400


def test_a_retry_replaces_only_the_error_rows_asked_for(out):
    with open_run(out) as run:
        add(run, Outcome("good", [MATCH]), Outcome("bad", error="cut off"), Outcome("other", error="cut off"))
    before = results(out)
    with open_run(out) as run:
        assert resumed(run, "good", "bad", "new") == {"good": "match", "bad": "error"}
        assert resumed(run, "good", "bad", "new", retry_failed=True) == {"good": "match"}
    assert results(out) == before[1:]  # as a crash would leave it: the scene is still to do
    with open_run(out) as run:
        assert resumed(run, "good", "bad") == {"good": "match"}


def test_other_settings_are_refused_by_name(out):
    with open_run(out):
        pass
    with pytest.raises(ic.InputError, match=r'other models labels \(\["a"\] then, \["b"\] now\)'):
        open_run(out, SETTINGS | {"models": {"labels": ["b"]}}).__enter__()
    with pytest.raises(ic.InputError, match="other false_alarms"):
        open_run(out, SETTINGS | {"false_alarms": 0.1}).__enter__()


def test_a_second_writer_is_refused_until_the_first_is_done(out):
    with open_run(out) as first:
        with pytest.raises(ic.InputError, match="another process is writing"):
            open_run(out).__enter__()
        add(first, Outcome("one"))
    with open_run(out) as second:
        assert resumed(second, "one") == {"one": "none"}


def test_an_abandoned_lease_expires_and_its_holder_cannot_go_on(bucket, monkeypatch, caplog):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 1.5)
    paused = lock.Lease(Store(bucket))
    successor = lock.Lease(Store(bucket))
    assert "waiting up to" in caplog.text
    with pytest.raises(ic.InputError, match="lost its lease"):
        paused.renew()
    successor.renew()


def test_a_writer_that_lost_its_lease_commits_nothing(bucket):
    store = Store(bucket)
    with pytest.raises(ic.InputError, match="lost its lease"), open_run(bucket) as run:
        store.delete(f"leases/{store.files('leases')[0].base_name}")  # as a successor does
        add(run, Outcome("late"))
    assert results(bucket) == []


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("run.json", "{}", "not the record"),
        ("run.json", "notes", "not the record"),
        ("run.json", '{"format": "infocons-dist dataset", "format_version": 3}', "format version 3"),
        ("matches/mine.parquet", "data", "but no run.json"),
        ("", "a file", "it is a file"),
    ],
)
def test_a_folder_that_holds_something_else_is_refused_untouched(tmp_path, name, content, cause):
    foreign = tmp_path / "run" / name
    foreign.parent.mkdir(parents=True, exist_ok=True)
    foreign.write_text(content)
    with pytest.raises(ic.InputError, match=cause):
        open_run(tmp_path / "run").__enter__()
    assert {path: path.read_text() for path in tmp_path.rglob("*") if path.is_file()} == {foreign: content}


def test_only_its_own_drafts_are_cleared(out):
    store = Store(out)
    for name in ("notes.txt", "tmp/part-1.parquet", f"tmp/infocons-{'0' * 32}.draft"):
        store.write(name, b"data")
    with open_run(out):
        pass
    assert [file.base_name for file in store.files("tmp")] == ["part-1.parquet"]
    assert store.read("notes.txt") == b"data"


def test_a_damaged_part_is_named(tmp_path):
    with open_run(tmp_path):
        (part,) = list_parts(Store(tmp_path))
    (tmp_path / part).write_bytes(b"damaged")
    with pytest.raises(ic.InputError, match=Path(part).name), open_run(tmp_path) as run:
        resumed(run, "scene")


def test_a_sweep_from_s3_to_s3_on_actors(bucket, tmp_path):
    for path in map(Path, write_scenes(tmp_path, 6)):
        Store(bucket).write(f"scenes/{path.name}", path.read_bytes())
    with Driver(scenes=f"{bucket}/scenes", out=f"{bucket}/run", cluster={"workers": 1}) as driver:
        assert driver.finish() == 0
    assert ic.Cluster(0).sweep(SpotFinder(), f"{bucket}/scenes", f"{bucket}/run").skipped == 6
    ic.Cluster(0).sweep(SpotFinder(), tmp_path, tmp_path / "run")
    local = results(tmp_path / "run")
    for here, there in zip(local, results(f"{bucket}/run"), strict=True):
        name = here["scene"].replace(str(tmp_path), f"{bucket}/scenes")
        assert there == here | {"scene": name, "path": name, "stamp": there["stamp"]}


def test_a_sweep_resumes_after_a_full_disk_and_after_kills(tmp_path):
    write_scenes(tmp_path / "scenes", 150)
    ic.Cluster(0).sweep(SpotFinder(), tmp_path / "scenes", tmp_path / "undisturbed")
    out, chance = tmp_path / "run", random.Random(0)
    settings = {"scenes": tmp_path / "scenes", "out": out, "cluster": {"workers": 0}}

    with Driver(**settings, largest_file=11_000) as driver:
        assert driver.finish() == 2
    assert "File too large" in driver.messages
    assert "the same call resumes" in driver.messages
    assert list((out / "tmp").iterdir()) == []

    for _ in range(2):
        with Driver(**settings, seconds=0.05):
            parts = len(list_parts(Store(out)))
            eventually(lambda parts=parts: len(list_parts(Store(out))) > parts)
            time.sleep(chance.random() / 4)
    assert 0 < len(results(out)) < len(results(tmp_path / "undisturbed"))
    ic.Cluster(0).sweep(SpotFinder(), tmp_path / "scenes", out)
    assert results(out) == results(tmp_path / "undisturbed")


def test_a_camera_whose_size_was_not_recorded_is_the_same_camera(tmp_path):
    def begin(size, out):
        settings = {"space": {"camera": {"size": size, "cameras": [{"size": size}]}}}
        with Run(tmp_path / out, settings, {"scene": "string"}):
            pass

    for size, out in [(None, "old"), ([640, 480], "old"), ([640, 480], "new")]:
        begin(size, out)
    with pytest.raises(ic.InputError, match="camera size"):
        begin([320, 240], "new")
