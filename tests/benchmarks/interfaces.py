"""Every command and public call on a small and a large input: `python tests/benchmarks/interfaces.py [GROUP]...`.

Commands run in a process of their own, on one thread, with kernels cached. Prints a Markdown table.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

import infocons_dist as ic
from infocons_dist.cli import samples
from infocons_dist.files.dataset import Outcome, match_columns, rows_of
from infocons_dist.files.run import Run
from infocons_dist.files.scene_refs import scene_ref
from infocons_dist.flat.synthetic import clutter, draw_signs, make_scene
from infocons_dist.report.text import counted
from infocons_dist.search.match import Query

SIGNS = draw_signs()
FLAG = {"flag": SIGNS["flag"]}
NARROW = ("--rotation", "-10", "10", "--scale", "0.9", "1.1", "--stretch", "1")
NARROW_SPACE = ic.AffineSpace(rotation=(-10, 10), scale=(0.9, 1.1), stretch=1)
# A child's peak memory starts from its parent's, so a small process stands between.
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"""


def cpu_seconds():
    """Of this process and its children. Other load on the machine changes it less than the clock."""
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def timed(action):
    """The result and the median seconds of three calls, or of one if that takes long."""
    times = []
    while len(times) < 3 and sum(times) < 3:
        began = cpu_seconds()
        result = action()
        times.append(cpu_seconds() - began)
    return result, np.median(times)


def call(name, action):
    result, seconds = timed(action)
    print(f"| {name} | {seconds:.3g} | |", flush=True)
    return result


def infocons(*arguments) -> float:
    """Its peak memory in MB. {} in an argument stands for a new folder."""
    words = [str(argument).replace("{}", tempfile.mkdtemp(dir=".")) for argument in arguments]
    done = subprocess.run(
        [sys.executable, "-c", MEASURE, sys.executable, "-m", "infocons_dist", *words], capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    return float(done.stdout)


def command(name, *arguments):
    megabytes, seconds = timed(lambda: infocons(*arguments))
    print(f"| {name} | {seconds:.3g} | {megabytes:.0f} |", flush=True)


def write(path, pixels):
    Path(path).parent.mkdir(exist_ok=True)
    Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8)).save(path, quality=95)


def copy(source, folder, count):
    Path(folder).mkdir()
    for number in range(count):
        Path(folder, f"{number}{Path(source).suffix}").write_bytes(Path(source).read_bytes())


def patches(count, side=48):
    return [clutter((side, side), np.random.default_rng(seed)) for seed in range(count)]


def start_up():
    command("`--help`", "--help")
    command("`find`: one template, 640x480", "find", "scene.jpg", "--model", "flag.png")


def templates():
    scene = np.array(Image.open("scene.jpg"))
    for count in (1, 50, 500):
        models = [ic.Template(pixels, label=str(label)) for label, pixels in enumerate(patches(count))]
        finder = call(f"`Finder`: {counted(count, 'template')} of 48x48", lambda models=models: ic.Finder(models))
        call(f"`finder.find`: {counted(count, 'template')} in 640x480", lambda finder=finder: finder.find(scene))
    call("`finder.save`: 500 templates", lambda: finder.save("saved"))
    call("`Finder.load`: 500 templates", lambda: ic.Finder.load("saved"))


def sizes():
    write("large.jpg", large := make_scene(FLAG, 1, (3872, 5164), count=40)[0])
    write("medium.jpg", large[:1224, :1634])
    write("tiny.png", np.array(Image.fromarray(FLAG["flag"]).resize((12, 12))))
    write("huge.png", large[500:2000, 500:2500])
    command("`find`: a template of 12x12 in 640x480", "find", "scene.jpg", "--model", "tiny.png")
    command("`find`: 2 megapixels", "find", "medium.jpg", "--model", "flag.png")
    command("`find`: 20 megapixels", "find", "large.jpg", "--model", "flag.png")
    command("`find --draw`: 20 megapixels", "find", "large.jpg", "--model", "flag.png", "--draw", "{}")
    command("`find`: a template of 2000x1500 in 20 megapixels", "find", "large.jpg", "--model", "huge.png")


def sweeps():
    write("small.png", make_scene(FLAG, 0, (128, 128), count=1, space=NARROW_SPACE)[0])
    for count in (200, 2000):
        copy("small.png", folder := f"small-{count}", count)
        for shown in ([], ["--json"], ["--out", "{}"], ["--draw", "{}"]):
            name = f"`{' '.join(['find', *shown[:1]])}`: {count:,} scenes of 128x128"
            command(name, "find", folder, "--model", "flag.png", *NARROW, *shown)


def finished_run(count):
    """As a sweep would leave it, with three matches in each scene, and the truth beside it."""
    finder = ic.Finder([ic.Template.load("flag.png")])
    match = finder.find("scene.jpg")[0]
    matches = [replace(match, box=(left, 0, left + 50, 50)) for left in (0, 100, 200)]
    copy("scene.jpg", f"scenes-{count}", count)
    names = [f"scenes-{count}/{number}.jpg" for number in range(count)]
    settings = finder.description | Query().description
    with Run(f"run-{count}", settings, match_columns(finder.pose_fields)) as run:
        rows = rows_of(Outcome("", matches), finder.pose_fields)
        for name in names:
            source = scene_ref(name).loaded().source._asdict()
            run.add([row | source | {"scene": name} for row in rows])
    boxes = (f"{name},flag,{left},1,{left + 50},51" for name in names for left in (0, 100, 300))
    Path(f"truth-{count}.csv").write_text("\n".join(["scene,label,left,top,right,bottom", *boxes]))


def datasets():
    for count in (100, 10_000, 100_000):
        finished_run(count)
        command(
            f"`find`: resuming {count:,} finished scenes",
            "find",
            f"scenes-{count}",
            "--model",
            "flag.png",
            "--out",
            f"run-{count}",
        )
        command(f"`evaluate`: {3 * count:,} objects", "evaluate", f"run-{count}", "--truth", f"truth-{count}.csv")
    command("`evaluate --plots`: 300 objects", "evaluate", "run-100", "--truth", "truth-100.csv", "--plots", "{}")


def analysis():
    for number, pixels in enumerate(patches(100)):
        write(f"patches/{number}.png", pixels)
    write("poster.png", patches(1, 1000)[0])
    command("`analyze`: one template of 64x64", "analyze", "flag.png")
    command("`analyze --plots`: one template of 64x64", "analyze", "flag.png", "--plots", "{}")
    command("`analyze`: one template of 1000x1000", "analyze", "poster.png")
    command("`analyze`: 100 templates of 48x48", "analyze", "patches")


def solids():
    blocks = samples.draw_blocks(Path("blocks"), range(200))
    space = ("--camera", blocks.bounds["camera"], "--distance", *blocks.bounds["distance"])
    infocons("find", blocks.scenes / "1.png", "--model", blocks.models, *space)  # compiles
    command(
        "`find`: a mesh in 640x480", "find", blocks.scenes / "1.png", "--model", blocks.models / "bench.stl", *space
    )
    copy(blocks.scenes / "1.png", "twenty", 20)
    command("`find`: four meshes in 20 scenes of 640x480", "find", "twenty", "--model", blocks.models, *space)
    for count in (1, 10):
        clouds = samples.draw_clouds(Path(f"clouds-{count}"), count)
        arguments = (clouds.scenes, "--model", clouds.models, *space[:3], *clouds.bounds["distance"])
        command(f"`find`: {counted(count, 'solid')} of 80 points in a view of 148 points", "find", *arguments)
    for name, scenes in {"20": "*0.png", "200": "*.png"}.items():
        arguments = (blocks.scenes / scenes, "--truth", blocks.truth, *space, "--out", "{}/f")
        command(f"`learn`: four solids from {name} images", "learn", *arguments)


def learning():
    for count in (10, 100):
        signs = samples.draw_signs(Path(f"signs-{count}"), range(count), suffix=".jpg")
        arguments = (signs.scenes, "--truth", signs.truth, "--model", signs.models, "--out", "{}/f")
        command(f"`learn`: eight templates from {count} scenes", "learn", *arguments)


def likelihoods():
    for size in (2, 10):
        with ic.Cluster(workers=0) as cluster:
            bounds = [(-2, 2)] * size
            call(
                f"`maximize`: {size} parameters",
                lambda b=bounds, c=cluster: c.maximize(lambda x: -((x**2 - 1) ** 2).sum(), b),
            )


GROUPS = {
    group.__name__: group
    for group in (start_up, templates, sizes, sweeps, datasets, solids, learning, analysis, likelihoods)
}

if __name__ == "__main__":
    if os.environ.get("OMP_NUM_THREADS") != "1":
        sys.exit("set OMP_NUM_THREADS=1")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        write("flag.png", FLAG["flag"])
        write("scene.jpg", make_scene(FLAG, seed=0, count=1)[0])
        infocons("find", "scene.jpg", "--model", "flag.png")
        print("| Call | CPU seconds | Peak MB |\n|---|---|---|")
        for name in sys.argv[1:] or GROUPS:
            GROUPS[name]()
