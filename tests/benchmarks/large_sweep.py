"""Sweeps of 10,000 and 100,000 small scenes, an actor a core: the driver's memory, throughput, and resuming."""

import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from PIL import Image

import infocons_dist as ic
from infocons_dist.files.dataset import read_rows
from infocons_dist.flat.synthetic import draw_signs, make_scene
from infocons_dist.search.threads import thread_count

SIGNS = dict([*draw_signs(32).items()][:1])
SPACE = ic.AffineSpace(rotation=(-10, 10), scale=(0.9, 1.1), stretch=1)
WORKERS = min(thread_count(), 12)
PICTURES = 100  # the other scenes are copies of these


def write_scenes(folder: Path, count: int) -> None:
    folder.mkdir()
    for number in range(count):
        path = folder / f"{number:06d}.png"
        if number < PICTURES:
            Image.fromarray(make_scene(SIGNS, number, (64, 64), count=1, space=SPACE)[0]).save(path)
        else:
            path.write_bytes((folder / f"{number % PICTURES:06d}.png").read_bytes())


def make_finder() -> ic.Finder:
    return ic.Finder([ic.Template(pixels, label=label) for label, pixels in SIGNS.items()], SPACE)


def drive(folder: Path) -> tuple:
    """In a process of its own, whose peak memory is the driver's."""
    finder = make_finder()
    with ic.Cluster(WORKERS) as cluster:
        cluster.coordinator.wait_for_workers()
        cluster.sweep(finder, sorted((folder / "scenes").glob("0000??.png")))  # the workers load their code
        cluster.coordinator.busy_seconds, began, used = 0.0, time.perf_counter(), time.process_time()
        summary = cluster.sweep(finder, folder / "scenes", folder / "run")
        costs = time.perf_counter() - began, time.process_time() - used, cluster.coordinator.busy_seconds
    return summary, *costs, peak_megabytes()


def peak_megabytes() -> float:
    """Not getrusage's, which starts from the parent's."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def in_new_process(folder: Path) -> tuple:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(drive, folder).result()


def main(counts: list[int]) -> None:
    make_finder()  # compiling would count towards a driver's memory
    for count in counts:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_scenes(folder / "scenes", count)
            summary, seconds, driver, busy, megabytes = in_new_process(folder)
            began = time.perf_counter()
            again, resume_seconds, *_ = in_new_process(folder)
            whole = time.perf_counter() - began
            firsts = [row["scene"] for row in read_rows(folder / "run", ["scene", "rank"]) if row["rank"] in (1, None)]
            assert summary.done == again.skipped == len(firsts) == len(set(firsts)) == count
            parts = len(list((folder / "run/matches").iterdir()))
        print(f"{count:,} scenes, {summary.matches:,} matches, {parts} parts: driver's peak {megabytes:.0f} MB")
        print(f"  {count / seconds:.0f} scenes a second, {WORKERS} workers busy {busy / (WORKERS * seconds):.0%}")
        print(f"  {driver / count * 1e6:.0f} us of the driver's CPU a scene")
        print(f"  resuming: {resume_seconds:.1f} s; {whole:.1f} s with starting Python and Ray", flush=True)


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or [10_000, 100_000])
