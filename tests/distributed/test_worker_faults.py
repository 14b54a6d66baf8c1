"""Real Ray actors that die, hang or are slow."""

import logging
import os
import time

import psutil
import pytest

import infocons_dist as ic
from infocons_dist.files.dataset import read_rows
from tests.distributed.drivers import eventually, is_alive, results, rows, workers_under
from tests.distributed.spots import SpotFinder, draw_spots
from tests.files.packing import pack


def test_a_frame_that_kills_its_workers_is_one_error(actors, tmp_path):
    names = pack(tmp_path / "clip.mp4", [draw_spots(number) for number in range(12)])
    summary = actors.sweep(SpotFinder(hazards={6: ["die"] * 3}, diary=tmp_path), tmp_path, tmp_path / "run")
    assert summary.done == 11 and [row["scene"] for row in read_rows(tmp_path / "run") if row["error"]] == names[6:7]
    assert actors.sweep(SpotFinder(), tmp_path, tmp_path / "run").skipped == 12


def test_map_runs_a_slow_item_once(actors, tmp_path):
    def work(seconds):
        with (tmp_path / "runs").open("a") as runs:
            print(seconds, file=runs)
        time.sleep(seconds)

    actors.map(work, [3.5, 0])
    assert sorted((tmp_path / "runs").read_text().split()) == ["0", "3.5"]


def test_maximize_repeats_no_slow_task(actors, tmp_path):
    def log_likelihood(x):
        with (tmp_path / "runs").open("a") as runs:
            is_first = not runs.tell()
            print(x, file=runs)
        time.sleep(3.5 * is_first)
        return -(x[0] ** 2)

    maxima = actors.maximize(log_likelihood, [(-1, 2)], budget=200, progress=False)
    assert len((tmp_path / "runs").read_text().splitlines()) == maxima.evaluations


def test_map_repeats_a_dead_workers_item_only_if_told(actors, tmp_path):
    def die_once(name):
        with (tmp_path / name).open("a") as runs:
            runs.write("x")
        if (tmp_path / name).read_text() == "x":
            os._exit(1)
        return name

    with pytest.raises(ic.InputError, match=r"with item 0, which may have run.*repeatable=True"):
        actors.map(die_once, ["a"])
    assert actors.map(die_once, ["b"], repeatable=True) == ["b"]
    assert [(tmp_path / name).read_text() for name in "ab"] == ["x", "xx"]


def test_map_outlasts_a_worker_that_died_while_idle(actors):
    (idle := workers_under(psutil.Process())[0]).kill()
    eventually(lambda: not is_alive(idle))
    assert actors.map(abs, range(-9, 0)) == list(range(9, 0, -1))


def test_a_scene_that_kills_its_worker_three_times_gets_an_error_row(actors, scenes, undisturbed, tmp_path):
    finder = SpotFinder(hazards={30: ["die"] * 9, 50: ["die"]}, diary=tmp_path)
    assert actors.sweep(finder, scenes, tmp_path / "run").failed == 1
    assert finder.runs_of(30) == 3
    (failed,) = [row for row in results(tmp_path / "run") if row not in undisturbed]
    assert "030.png: it killed its worker 3 times" in failed["error"]
    assert len(results(tmp_path / "run")) == len(undisturbed)


def test_a_search_survives_a_death(actors, tmp_path):
    finder = SpotFinder(hazards={2: ["die"]}, diary=tmp_path)
    assert rows(actors.find(finder, draw_spots(2)), finder) == rows(SpotFinder().find(draw_spots(2)), finder)
    assert finder.runs_of(2) == 2


def test_hung_workers_are_replaced_even_if_all_hang(actors, scenes, undisturbed, tmp_path):
    hung = workers_under(psutil.Process())
    finder = SpotFinder(hazards={0: ["stop"], 1: ["wait 1000"]}, diary=tmp_path)
    actors.sweep(finder, scenes, tmp_path / "run")
    assert results(tmp_path / "run") == undisturbed
    actors.coordinator.wait_for_workers()
    eventually(lambda: len(hung) == 2 and not any(map(is_alive, hung)))


def test_a_slow_scene_outlasts_the_deadline_and_is_counted_once(actors, scenes, undisturbed, tmp_path, caplog):
    finder = SpotFinder(hazards={1: ["wait 8"] + ["wait 1000"] * 9}, diary=tmp_path)
    with caplog.at_level(logging.WARNING, "infocons_dist"):
        actors.sweep(finder, scenes, tmp_path / "run")
    assert "no answer from" in caplog.text
    assert results(tmp_path / "run") == undisturbed  # no copy could finish, so this is the first run's answer
