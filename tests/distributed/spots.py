"""A small finder for testing the machinery: it finds bright spots, and can be made to misbehave on chosen scenes."""

import os
import signal
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from infocons_dist.files.images import read_image
from infocons_dist.files.scenes import CONTAINERS, IMAGES, list_scenes
from infocons_dist.search.match import Match, Query
from infocons_dist.search.threads import solve_here

SIZE = 32
STRIP = 4


class SpotPose(NamedTuple):
    x: float
    y: float


def draw_spots(number: int) -> np.ndarray:
    """Noise with `number % 3` spots. The first two pixels hold the number."""
    random = np.random.default_rng(number)
    pixels = random.integers(0, 50, (SIZE, SIZE), dtype=np.uint8)
    for spot in range(number % 3):
        pixels[4 + 14 * spot + random.integers(8), random.integers(2, SIZE - 2)] = 250 - 20 * spot
    pixels[0, :2] = divmod(number % 10_000, 100)
    return pixels


def write_scenes(folder: Path, count: int) -> list[str]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{number:03d}.png" for number in range(count)]
    for number, path in enumerate(paths):
        Image.fromarray(draw_spots(number)).save(path)
    return [str(path) for path in paths]


@dataclass(frozen=True)
class SpotFinder:
    """`hazards` maps a scene's number to what its first cell does, one entry for each time it is run.

    Runs are counted in the folder `diary`, since the process that makes them may not survive.
    """

    threshold: int = 128
    seconds: float = 0.0  # that each scene waits
    hazards: dict[int, list[str]] = field(default_factory=dict)
    diary: Path | None = None

    pose_fields = SpotPose._fields

    @property
    def vector_width(self) -> int:
        return int(os.environ.get("INFOCONS_LANES", 16))

    @property
    def description(self) -> dict:
        return {"kind": "spots", "models": {"threshold": self.threshold}}

    def files_in(self, sources) -> list[str]:
        return list_scenes(sources, (IMAGES, CONTAINERS)).scenes

    def read(self, scene) -> np.ndarray:
        return np.atleast_3d(scene if isinstance(scene, np.ndarray) else read_image(scene))[..., 0]

    def problem(self, scene: np.ndarray, query: Query) -> "SpotProblem":
        return SpotProblem(self, scene, query)

    def find(self, scene) -> list[Match]:
        return solve_here(self.problem(self.read(scene), Query()))

    def runs_of(self, number: int) -> int:
        return len(list(self.diary.glob(f"run-{number}-*")))

    def misbehave(self, number: int) -> None:
        time.sleep(self.seconds)
        if number not in self.hazards:
            return
        run = self.runs_of(number)
        (self.diary / f"run-{number}-{run}").touch()
        match self.hazards[number][run].split() if run < len(self.hazards[number]) else []:
            case ["die"]:
                os.kill(os.getpid(), signal.SIGKILL)
            case ["stop"]:
                os.kill(os.getpid(), signal.SIGSTOP)
            case ["wait", seconds]:
                time.sleep(float(seconds))
            case ["raise"]:
                raise ZeroDivisionError("asked for")


@dataclass(frozen=True)
class SpotProblem:
    """The cells are strips of rows. The second stage finds each spot's centroid."""

    finder: SpotFinder
    pixels: np.ndarray
    query: Query

    def search(self, run_stage):
        strips = run_stage("cells", list(range(0, len(self.pixels), STRIP)))
        matches = run_stage("centroids", [spot for spots in strips for spot in spots])
        return sorted(matches, key=lambda match: -match.significance)[: self.query.max_matches]

    def run(self, task):
        if isinstance(task, tuple):
            return self._centroid(*task)
        if task == 0:
            self.finder.misbehave(100 * int(self.pixels[0, 0]) + int(self.pixels[0, 1]))
        return [(task + y, x) for y, x in np.argwhere(self.pixels[task : task + STRIP] > self.finder.threshold)]

    def _centroid(self, y: int, x: int) -> Match:
        patch = self.pixels[y - 1 : y + 2, x - 1 : x + 2].astype(float)
        pose = SpotPose(x + patch.sum(0) @ [-1, 0, 1] / patch.sum(), y + patch.sum(1) @ [-1, 0, 1] / patch.sum())
        matrix = np.array([[1, 0, pose.x], [0, 1, pose.y]])
        box = (x - 1, y - 1, x + 1, y + 1)
        return Match("spot", patch[1, 1] / 255, patch[1, 1] / 10, matrix, pose, np.eye(2) / patch.sum(), box)
