"""The same contract in this process and on real Ray actors."""

import importlib
import os
import shutil
import sys
import threading
import types
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tifffile

import infocons_dist as ic
from infocons_dist.distributed.feed import Feed
from infocons_dist.distributed.runtime.jobs import Job
from infocons_dist.distributed.sweep import Sweep
from infocons_dist.files.dataset import read_rows
from infocons_dist.files.planning import planned
from infocons_dist.files.scene_refs import distinct
from infocons_dist.flat.synthetic import draw_signs, make_scene
from infocons_dist.search.match import Query
from tests.distributed.drivers import results, rows
from tests.distributed.spots import SpotFinder, draw_spots, write_scenes
from tests.files.packing import KINDS, pack
from tests.flat.scenery import SHIFTS, texture


@pytest.fixture(params=[0, 1, 2])
def cluster(request):
    if not request.param:
        return ic.Cluster(workers=0)
    actors = request.getfixturevalue("actors")
    actors.coordinator.limit = request.param
    return actors


def test_a_search_gives_the_same_bits_on_any_number_of_workers(cluster):
    signs = draw_signs()
    finder = ic.Finder([ic.Template(pixels, label=label) for label, pixels in signs.items()])
    scene, _ = make_scene(signs, seed=3)
    expected = finder.find(scene)
    assert expected
    assert rows(cluster.find(finder, scene), finder) == rows(expected, finder)


def test_a_sweep_gives_the_same_dataset_on_any_number_of_workers(cluster, scenes, undisturbed, tmp_path):
    heard = []
    summary = cluster.sweep(SpotFinder(), scenes, tmp_path, on_scene=heard.append)
    assert results(tmp_path) == undisturbed
    assert (summary.done, summary.skipped, summary.failed, summary.matches) == (60, 0, 0, 60)
    assert sorted(outcome.scene for outcome in heard) == sorted(map(str, scenes.iterdir()))


@pytest.mark.parametrize("is_shared", [True, False], ids=["shared disk", "workers lack the file"])
def test_workers_read_their_own_sections_of_a_tiled_tiff(actors, tmp_path, monkeypatch, is_shared):
    part, scene = texture(60, 60), np.full((4100, 4100), 128, np.uint8)
    for top, left in ((995, 995), (3000, 2020)):  # on seams
        scene[top : top + 60, left : left + 60] = part
    tifffile.imwrite(tmp_path / "a.tif", scene, tile=(256, 256))
    if not is_shared:  # to the workers, it is another file
        for module in ("stamps", "tiled"):
            monkeypatch.setattr(f"infocons_dist.files.{module}.local_stamp", lambda path: f"{scene.size}:2:3")
    finder, heard = ic.Finder([ic.Template(part)], SHIFTS), []
    expected = [match.pose for match in finder.find(scene)]
    assert [match.pose for match in actors.find(finder, tmp_path / "a.tif")] == expected and len(expected) == 2
    copies = [shutil.copy(tmp_path / "a.tif", tmp_path / f"{k}.tif") for k in range(actors.workers)]
    actors.sweep(finder, copies, on_scene=lambda outcome: heard.append([match.pose for match in outcome.matches]))
    assert heard == [expected] * len(copies)


@pytest.mark.parametrize("is_shared", [True, False], ids=["shared disk", "workers lack the files"])
def test_containers_give_the_matches_of_their_files_and_workers_draw_them(
    actors, undisturbed, tmp_path, monkeypatch, is_shared
):
    names = {kind: pack(tmp_path / kind, [draw_spots(number) for number in range(60)]) for kind in KINDS}
    if not is_shared:  # to the workers, these are other files
        monkeypatch.setattr("infocons_dist.files.stamps.local_stamp", lambda path: "1:2:3")
    heard, search = {}, partial(actors.search_each, draw=lambda *_: b"%d" % os.getpid())
    with Sweep(SpotFinder(), Query(), tmp_path, tmp_path / "run", False) as sweep:
        sweep.run(search, lambda outcome: heard.update({outcome.scene: int(outcome.overlay)}), progress=False)
    assert len(heard) == 60 * len(KINDS) and os.getpid() not in heard.values()
    found = sorted((row["scene"], row["x"], row["y"]) for row in read_rows(tmp_path / "run") if row["rank"])
    spots = [(int(Path(row["scene"]).stem), row["x"], row["y"]) for row in undisturbed if row["rank"]]
    assert found == sorted((names[kind][number], x, y) for kind in KINDS for number, x, y in spots)


def test_scenes_that_were_searched_earlier_are_drawn_with_their_own_marks(cluster, tmp_path):
    names = pack(tmp_path / "clip.mp4", [draw_spots(number) for number in range(9)])
    scenes, drawn = Feed(planned(distinct(names[2:]))[0].spans()), {}

    def draw(finder, pixels, marks, camera):
        return pixels[0, 1, 0], marks, os.getpid() != driver

    driver = os.getpid()
    cluster.draw_each(
        SpotFinder(), scenes, lambda one: [one.name], draw, lambda one, got: drawn.update({one.name: got})
    )
    assert drawn == {names[number]: (number, [names[number]], cluster.workers > 0) for number in range(2, 9)}


def test_workers_have_the_drivers_priority(actors):
    assert actors.map(os.nice, [0]) == [os.nice(0)]


def test_map_keeps_the_order_of_its_items(cluster):
    assert cluster.map(lambda number: number**2, iter(range(40))) == [number**2 for number in range(40)]


def test_two_scenes_cannot_share_their_first_view():
    with pytest.raises(ic.InputError, match=r"a\.png: a scene is known by its first view"):
        ic.Cluster(workers=0).sweep(SpotFinder(), [("a.png", "b.png"), ("a.png", "c.png")])


def test_a_bad_scene_gets_an_error_row_and_can_be_tried_again(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # not where the workers started
    write_scenes(tmp_path, 4)
    intact = (tmp_path / "001.png").read_bytes()
    (tmp_path / "001.png").write_bytes(intact[:200])
    names = ["000.png", "001.png", "002.png", "003.png", "missing.png", "000.png"]
    finder = SpotFinder(hazards={3: ["raise"]}, diary=tmp_path)

    first = cluster.sweep(finder, names, "run")
    errors = {row["scene"]: row["error"] for row in read_rows("run") if row["status"] == "error"}
    assert (first.done, first.failed) == (2, 3)
    assert errors.pop("001.png").startswith("001.png: ")
    assert errors == {
        "003.png": "ZeroDivisionError: asked for",
        "missing.png": "missing.png: No such file or directory",
    }

    second = cluster.sweep(finder, names, "run")
    assert (second.done, second.skipped, second.failed_before) == (0, 5, 3)
    (tmp_path / "001.png").write_bytes(intact)
    third = cluster.sweep(finder, names, "run", retry_failed=True)
    assert (third.done, third.skipped, third.failed) == (2, 2, 1)
    assert [row["status"] for row in results("run")] == ["none", "match", "match", "match", "none", "error"]


def test_a_name_that_is_not_utf8_is_stored_and_resumed(cluster, tmp_path):
    for number, path in enumerate(write_scenes(tmp_path, 2)):
        os.rename(path, os.fsencode(tmp_path) + b"/caf\xe9%d.png" % number)  # noqa: PTH104
    assert cluster.sweep(SpotFinder(), tmp_path, tmp_path / "run").done == 2
    assert cluster.sweep(SpotFinder(), tmp_path, tmp_path / "run").skipped == 2


def test_an_interrupted_sweep_keeps_what_was_done(cluster, scenes, undisturbed, tmp_path):
    heard = []

    def interrupt(outcome):
        heard.append(outcome.scene)
        if len(heard) == 7:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cluster.sweep(SpotFinder(seconds=0.01), scenes, tmp_path, on_scene=interrupt)
    assert {row["scene"] for row in read_rows(tmp_path)} == set(heard)
    assert cluster.sweep(SpotFinder(), scenes, tmp_path).done == 53
    assert results(tmp_path) == undisturbed


def two_hills(x):
    return np.logaddexp(-((x[0] - 1) ** 2) * 4, -((x[0] + 2) ** 2) * 4 - 1) - x[1] ** 2


def test_maximize_records_its_maxima_and_reads_them_back(cluster, tmp_path):
    bounds = {"shift": (-4, 4), "tilt": (-1, 2)}
    expected = ic.Cluster(workers=0).maximize(two_hills, bounds, cells=8)
    for _ in ("search", "read back"):
        found = cluster.maximize(lambda x: two_hills(x), bounds, out=tmp_path, cells=8)
        assert [(*one.x, one.log_likelihood) for one in found] == [(*one.x, one.log_likelihood) for one in expected]
    assert [(row["rank"], round(row["shift"], 5)) for row in read_rows(tmp_path)] == [(1, 1), (2, -2)]
    with pytest.raises(ic.InputError, match="other log_likelihood"):
        cluster.maximize(lambda x: two_hills(x + 0.1), bounds, out=tmp_path, cells=8)


def test_every_kind_of_task_of_maximize_gives_the_same_on_actors(actors):
    def rugged(x):
        return np.cos(6 * x).sum() - np.abs(x - 0.3).sum()

    here, there = (one.maximize(rugged, [(-9, 9)] * 2, budget=16_000) for one in (ic.Cluster(workers=0), actors))
    assert [(*one.x, one.log_likelihood) for one in there] == [(*one.x, one.log_likelihood) for one in here]
    assert there.evaluations == here.evaluations


def test_maximize_sees_data_that_changed_between_calls(cluster):
    centre = np.zeros(1)

    def log_likelihood(x):
        return -((x - centre) ** 2).sum()

    for centre[0] in (0.25, 0.5):
        assert cluster.maximize(log_likelihood, [(0, 1)], cells=2)[0].x == pytest.approx(centre, abs=1e-6)


def test_a_users_exception_arrives_as_itself(cluster):
    with pytest.raises(IndexError):
        cluster.maximize(lambda x: x[5], [(0, 1)])
    assert len(cluster.find(SpotFinder(), draw_spots(2))) == 2


class Picky(Exception):
    def __init__(self, code, reason):
        super().__init__(f"{code}: {reason}")
        self.code, self.lock = code, threading.Lock()


class Prefixing(OSError):
    def __init__(self, reason):
        super().__init__(f"failed: {reason}")


@pytest.mark.parametrize("make", [lambda: Picky(7, "no"), lambda: Prefixing("no"), lambda: SystemExit("no")])
def test_an_exception_that_pickle_would_break_arrives_as_itself(actors, make):
    def fail(_):
        raise make()

    with pytest.raises(type(make()), match=f"^{make()}$") as raised:
        actors.map(fail, [0])
    assert vars(raised.value).keys() == vars(make()).keys() and "in fail" in str(raised.value.__cause__)


def test_a_function_has_its_arrays_and_the_callers_folder_and_modules(cluster, tmp_path, monkeypatch):
    scratch, module = np.zeros(50_000), f"beside_{cluster.workers}"
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("offset.txt").write_text("5")
    Path(f"{module}.py").write_text("FACTOR = 10")

    def work(number):
        scratch[:] = number
        return scratch[-1] * importlib.import_module(module).FACTOR + int(Path("offset.txt").read_text())

    assert cluster.map(work, [1, 2]) == [15, 25]


def test_work_that_cannot_reach_the_workers_is_named(actors, monkeypatch):
    lock = threading.Lock()
    with pytest.raises(ic.InputError, match=r"cannot be sent.*lock"):
        actors.maximize(lambda x: float(lock.locked()), [(0, 1)])
    module = types.ModuleType("only_on_the_driver")
    exec("def flat(x): return 0.0", module.__dict__)
    monkeypatch.setitem(sys.modules, module.__name__, module)
    with pytest.raises(ic.InputError, match=r"cannot load the work.*only_on_the_driver"):
        actors.maximize(module.flat, [(0, 1)])


@dataclass
class CountedModel:
    loads = 0

    def __setstate__(self, state):
        CountedModel.loads += 1

    def __getstate__(self):
        return True


def loads_so_far(model):
    return lambda item: (os.getpid(), CountedModel.loads)


def test_a_model_reaches_each_worker_once(actors):
    model, seen = CountedModel(), set()
    for _ in range(3):
        actors.coordinator.map(Job(loads_so_far, model), 50, int, lambda index, result: seen.add(result))
    assert [loads for _, loads in seen] == [1, 1]


def test_work_in_flight_is_bounded(actors):
    sent, ahead = [], []
    job = Job(lambda model: abs)
    actors.coordinator.map(job, 50_000, lambda index: sent.append(index) or 0, lambda *_: ahead.append(len(sent)))
    assert max(count - done for done, count in enumerate(ahead)) < 10_000


def test_a_batch_ends_at_large_items(actors):
    sent, ahead = [], []

    def item_at(index):
        sent.append(index)
        return np.zeros(9_000_000 if index >= 2000 else 1, np.uint8)

    actors.coordinator.map(Job(lambda model: len), 2030, item_at, lambda index, _: ahead.append((index, len(sent))))
    counts = [count for index, count in ahead if index >= 2000]
    assert sorted(sent) == list(range(2030))
    assert counts[0] <= 2000 + 16  # two a call, two calls a worker, and as many sent before the first callback


def test_misuse_is_refused(actors, scenes):
    with pytest.raises(ic.InputError, match="open already"):
        ic.Cluster(workers=1)
    with pytest.raises(ic.InputError, match="own callback"):
        actors.sweep(SpotFinder(), scenes, on_scene=lambda outcome: actors.find(SpotFinder(), outcome.scene))
    with pytest.raises(ic.InputError, match="paths or URIs, not ndarray"):
        actors.sweep(SpotFinder(), [draw_spots(1)])
    with pytest.raises(ic.InputError, match="workers must be"):
        ic.Cluster(workers=-1)
    with ic.Cluster(workers=0) as closed:
        pass
    with pytest.raises(ic.InputError, match="closed"):
        closed.find(SpotFinder(), draw_spots(1))
