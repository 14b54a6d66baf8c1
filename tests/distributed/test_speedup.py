import pickle

import pyarrow.parquet as pq
import pytest
from PIL import Image

from infocons_dist.cli import main
from infocons_dist.distributed.runtime.startup import ray_session
from infocons_dist.distributed.speedup.ceiling import IndependentProcesses
from infocons_dist.distributed.speedup.measure import measure, measure_replay
from infocons_dist.distributed.speedup.replay import record
from infocons_dist.distributed.speedup.workload import Workload
from infocons_dist.errors import InputError
from infocons_dist.search.match import Query
from tests.distributed.spots import SIZE, STRIP, SpotFinder, write_scenes


@pytest.fixture(scope="module")
def shared_ray():
    with ray_session(None, cpus=3):
        yield


class FickleFinder(SpotFinder):
    """It sees no spot on a Ray actor."""

    def problem(self, scene, query):
        import ray

        return super().problem(scene * (not ray.is_initialized()), query)


def test_the_command_measures_a_built_in_search(shared_ray, tmp_path, capsys):
    assert main(["speedup", "--size", "0.3", "--workers", "2,1", "--repeats", "2", "--out", str(tmp_path)]) == 0
    assert "The matches equal those of one process." in capsys.readouterr().out
    rows = pq.read_table(tmp_path / "speedup.parquet").to_pylist()
    assert [(row["workers"], row["replay"]) for row in rows] == [(1, False), (2, False)] * 2
    assert all(0 < row["busy"] <= 1 and row["ceiling"] > 0 for row in rows)
    Image.open(tmp_path / "speedup.png").verify()


def test_the_command_replays_a_search_for_solids(shared_ray, tmp_path, capsys):
    job = ["--job", "solid", "--size", "1", "--effort", "0.1"]
    assert main(["speedup", *job, "--replay", "--workers", "3", "--repeats", "1", "--out", str(tmp_path)]) == 0
    assert capsys.readouterr().out.startswith("REPLAY of one search")
    assert pq.read_table(tmp_path / "speedup-replay.parquet")["replay"].to_pylist() == [True]


def test_matches_that_differ_are_noticed(shared_ray, tmp_path):
    scenes = write_scenes(tmp_path, 4)
    assert measure(Workload(SpotFinder(), scenes, Query()), [2], 1).same_matches is True
    assert measure(Workload(FickleFinder(), scenes, Query()), [2], 1).same_matches is False


def test_a_recording_has_the_stages_of_the_search(tmp_path):
    recording = record(Workload(SpotFinder(), write_scenes(tmp_path, 3)[2:], Query()))
    assert [len(one.tasks) for one in recording.stages] == [SIZE // STRIP, 2]
    assert recording.stages[0].tasks[0].result_bytes == len(pickle.dumps([]))


@pytest.mark.parametrize("count", [1, 6])
def test_a_replay_waits_out_every_task_and_has_no_ceiling(shared_ray, tmp_path, count):
    measurement = measure_replay(Workload(SpotFinder(seconds=0.03), write_scenes(tmp_path, count), Query()), [3], 1)
    (trial,) = measurement.trials
    assert measurement.is_replay
    assert trial.together is None
    assert trial.busy * trial.workers * trial.seconds >= 0.03 * count  # a sleep is never short


def test_a_bad_scene_is_named(tmp_path):
    workload = Workload(SpotFinder(), [str(tmp_path / "missing.png")], Query())
    with IndependentProcesses(1, workload) as processes, pytest.raises(InputError, match=r"missing\.png"):
        processes.run(Workload.alone, 1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--workers", "0,2"], "--workers takes"),
        (["--workers", "many"], "--workers takes"),
        (["scene.png"], "both scenes and --model"),
        (["scene.png", "--model", "sign.png", "--job", "sweep"], "built-in job"),
        (["--size", "nan"], "--size must be"),
    ],
)
def test_a_bad_call_is_named(arguments, cause, capsys):
    assert main(["speedup", *arguments]) == 2
    assert cause in capsys.readouterr().err
