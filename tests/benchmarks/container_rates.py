"""The same scenes as files and in each container, on two actors: scenes a second, and CPU time a scene.

The kinds take turns, so that a change in the machine's load meets them all. The arguments are the number of scenes and
of turns.
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import av
import numpy as np
import psutil

import infocons_dist as ic
from infocons_dist.flat.synthetic import make_scene
from tests.benchmarks.large_sweep import SIGNS, SPACE, make_finder
from tests.files.packing import pack, png, write_parquet, write_video

SIZE = (120, 160)
PICTURES = 50  # the other scenes are copies of these


def write_all(folder: Path, count: int) -> list[Path]:
    some = [make_scene(SIGNS, number, SIZE, count=1, space=SPACE)[0] for number in range(PICTURES)]
    drawn = [some[number % PICTURES] for number in range(count)]
    write_video(folder / "clip.mp4", drawn, sc_threshold="0")  # x264's defaults: B-frames, and a key frame in 250
    with av.open(folder / "clip.mp4") as video:  # it is lossy, so its frames are the scenes of all
        pictures = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    (folder / "files").mkdir()
    for number, picture in enumerate(pictures):
        (folder / f"files/{number}.png").write_bytes(png(picture))
    for kind in ("stack.tif", "photos.zip", "shard.tar", "shard.tar.gz"):
        pack(folder / kind, pictures)
    write_parquet(folder / "rows.parquet", list(map(png, pictures)), rows_in_group=100)  # as Hugging Face does
    return [folder / "files", *sorted(path for path in folder.iterdir() if path.is_file())]


def cpu_seconds() -> float:
    """Of the driver, the actors and Ray."""
    return sum(sum(one.cpu_times()[:2]) for one in [psutil.Process(), *psutil.Process().children(recursive=True)])


def timed(cluster: ic.Cluster, finder: ic.Finder, source: Path) -> tuple[float, float, int]:
    with tempfile.TemporaryDirectory() as out:
        used, began = cpu_seconds(), time.perf_counter()
        summary = cluster.sweep(finder, source, out, progress=False)
        seconds = time.perf_counter() - began
        assert not summary.failed
        return summary.done / seconds, (cpu_seconds() - used) / summary.done, summary.matches


def main(count: int = 400, turns: int = 3) -> None:
    finder = make_finder()
    with tempfile.TemporaryDirectory() as name, ic.Cluster(2) as cluster:
        sources = write_all(Path(name), count)
        cluster.coordinator.wait_for_workers()
        first_scenes = [scene for source in sources for scene in finder.scenes_in(source)[:2]]
        cluster.map(lambda _: [finder.find(scene) for scene in first_scenes], range(4))  # the workers load their code
        runs = np.array([[timed(cluster, finder, source) for source in sources] for _ in range(turns)])
    assert len(set(runs[..., 2].ravel())) == 1, "the containers give other matches than the files"
    rates, costs = ([median(column) for column in runs[..., k].T] for k in (0, 1))
    print(f"{count} scenes of {SIZE[1]}x{SIZE[0]}, the median of {turns} turns")
    for source, rate, cost in zip(sources, rates, costs, strict=True):
        shares = f"{rate:6.1f} scenes/s ({rate / rates[0]:4.0%})  {cost * 1e3:5.1f} ms of CPU ({cost / costs[0]:4.0%})"
        print(f"{source.name:13} {shares}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
