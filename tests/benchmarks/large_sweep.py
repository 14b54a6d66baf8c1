"""Sweeps of many small scenes, an actor a core: the driver's memory, throughput, and resuming.

The arguments are numbers of scenes, by default 10,000 and 100,000. With --shards they lie in tar files. With
--no-search they have 16x16 pixels, and a worker reads and decodes each, but answers with a match that was found once.
The driver's work is the same.
"""

import io
import os
import re
import shutil
import sys
import tarfile
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from importlib import import_module
from itertools import count
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from PIL import Image

import infocons_dist as ic
from infocons_dist.cli import main as infocons
from infocons_dist.files.dataset import read_rows
from infocons_dist.flat.synthetic import draw_signs, make_scene
from infocons_dist.search.threads import thread_count

SIGNS = dict([*draw_signs(32).items()][:1])
SPACE = ic.AffineSpace(rotation=(-10, 10), scale=(0.9, 1.1), stretch=1)
WORKERS = max(2, min(thread_count(), 12))
SHARD = 10_000  # scenes
PICTURES = 100  # the other scenes are copies of these


def draw_scene(number: int) -> np.ndarray:
    return make_scene(SIGNS, number, (64, 64), count=1, space=SPACE)[0]


def write_scenes(folder: Path, scenes: int, side: int) -> None:
    folder.mkdir()
    for number in range(scenes):
        path = folder / f"{number:06d}.png"
        if number < PICTURES:
            Image.fromarray(draw_scene(number)[:side, :side]).save(path)
        else:
            path.write_bytes((folder / f"{number % PICTURES:06d}.png").read_bytes())


def write_shards(folder: Path, scenes: int, side: int) -> None:
    write_scenes(files := folder.with_name("files"), SHARD, side)
    folder.mkdir()
    with tarfile.open(first := folder / "0000.tar", "w") as shard:
        shard.add(files, "day")
    for number in range(1, scenes // SHARD):
        shutil.copy(first, folder / f"{number:04d}.tar")


def make_finder() -> ic.Finder:
    return ic.Finder([ic.Template(pixels, label=label) for label, pixels in SIGNS.items()], SPACE)


class WithoutSearch(ic.Finder):
    matches: list

    def problem(self, scene, query):
        return SimpleNamespace(search=lambda run_stage: self.matches, run=None)


def drive(folder: Path, is_searching: bool) -> tuple:
    """In a process of its own, whose peak memory is the driver's."""
    finder = make_finder()
    first = draw_scene(0)
    if not is_searching:
        matches, finder = finder.find(first), WithoutSearch(finder.models, finder.space)
        finder.matches = matches
    clocks, done = [], count()

    def note(_: object = None) -> None:
        if next(done) % 1000 == 0:
            clocks.append((time.perf_counter(), time.process_time()))

    with ic.Cluster(WORKERS) as cluster:
        cluster.coordinator.wait_for_workers()
        cluster.map(finder.find, [first] * 4 * WORKERS)  # the workers load their code
        cluster.coordinator.busy_seconds = 0.0
        note()
        summary = cluster.sweep(finder, folder / "scenes", folder / "run", on_scene=note)
        return summary, np.array(clocks), cluster.coordinator.busy_seconds, peak_megabytes()


def resume(folder: Path) -> tuple:
    """The command line on the finished dataset, table and all."""
    began = time.perf_counter()
    make_finder().save(folder / "finder")
    with redirect_stdout(io.StringIO()):
        assert infocons(["find", f"{folder}/scenes", "--model", f"{folder}/finder", "--out", f"{folder}/run"]) == 0
    return time.perf_counter() - began, peak_megabytes()


def peak_megabytes() -> float:
    """Not getrusage's, which starts from the parent's."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def in_new_process(function, *arguments) -> tuple:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure(folder: Path, scenes: int, options: list[str]) -> None:
    is_searching = "--no-search" not in options
    (write_shards if "--shards" in options else write_scenes)(folder / "scenes", scenes, 64 if is_searching else 16)
    summary, clocks, busy, megabytes = in_new_process(drive, folder, is_searching)
    seconds, driver = clocks[-1] - clocks[0]
    tenths = np.diff(clocks[:: (len(clocks) - 1) // 10], axis=0) / (scenes / 10)
    print(f"{scenes:,} scenes, {summary.matches:,} matches: driver's peak {megabytes:.0f} MB")
    print(f"  {scenes / seconds:.0f} scenes a second, {WORKERS} workers busy {busy / (WORKERS * seconds):.0%}")
    print("  in each tenth:", *(f"{1 / wall:.0f}" for wall, _ in tenths))
    print(f"  {driver / scenes * 1e6:.0f} us of the driver's CPU a scene")
    print("  in each tenth:", *(f"{cpu * 1e6:.0f}" for _, cpu in tenths), flush=True)
    print("  resuming: {:.1f} s, peak {:.0f} MB".format(*in_new_process(resume, folder)), flush=True)
    firsts = [row["scene"] for row in read_rows(folder / "run", ["scene", "rank"]) if row["rank"] in (1, None)]
    assert summary.done == len(firsts) == len(set(firsts)) == scenes


def main(arguments: list[str]) -> None:
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[2])  # workers import this module
    make_finder()  # compiling would count towards a driver's memory
    for scenes in [int(one) for one in arguments if one.isdigit()] or [10_000, 100_000]:
        with tempfile.TemporaryDirectory() as name:
            measure(Path(name), scenes, arguments)


if __name__ == "__main__":
    import_module("tests.benchmarks.large_sweep").main(sys.argv[1:])
