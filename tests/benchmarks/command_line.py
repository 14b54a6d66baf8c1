"""Wall times of the command line and of listing scenes: `python tests/benchmarks/command_line.py`."""

import statistics
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

from PIL import Image

from infocons_dist.files.scenes import list_scenes
from infocons_dist.flat.synthetic import draw_signs, make_scene

SCENES = 100_000


def report(name, action):
    action()  # fills the caches
    print(f"{name}: {statistics.median(timeit.repeat(action, number=1, repeat=5)):.2f} s")


def infocons(*arguments):
    subprocess.run([sys.executable, "-m", "infocons_dist", *arguments], check=True, capture_output=True)


def main(folder):
    signs = {"flag": draw_signs()["flag"]}
    Image.fromarray(signs["flag"]).save(folder / "flag.png")
    Image.fromarray(make_scene(signs, seed=0, count=1)[0]).save(folder / "scene.png")
    report("--help", lambda: infocons("--help"))
    report(
        "find, one template in 640x480", lambda: infocons("find", folder / "scene.png", "--model", folder / "flag.png")
    )

    names = [f"many/{number}.png" for number in range(SCENES)]
    (folder / "many").mkdir()
    for name in names:
        (folder / name).touch()
    (folder / "list.csv").write_text("\n".join(["scene", *names]))
    for source in ("many", "many/*.png", "list.csv"):
        report(f"listing {SCENES:,} scenes from {source}", lambda source=source: list_scenes(folder / source))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
