"""Faults on a real cluster of three hosts. Whatever happens, the dataset ends equal to that of an undisturbed run."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.distributed.drivers import ROOT, Driver, eventually, is_alive, results, workers_under

SCRIPT = str(ROOT / "cluster/namespaces.sh")


class Hosts:
    def __init__(self) -> None:
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        command = [SCRIPT, "run", "sh", "-c", "echo ready; exec cat"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = psutil.Popen(command, env=os.environ | {"PATH": path}, **pipes)
        assert self.process.stdout.readline() == b"ready\n"
        shell = eventually(lambda: [child for child in self.process.children()[0].children() if child.name() == "cat"])
        self.environment = shell[0].environ()
        self.on_head = ["nsenter", f"--target={shell[0].pid}", "--net", "--mount", "--pid", f"--wd={ROOT}"]

    def run(self, *command: object) -> None:
        subprocess.run([*self.on_head, *map(str, command)], env=self.environment, check=True)

    def sweep(self, scenes, out, seconds=0.1, environment=None, **cluster) -> Driver:
        settings = {"scenes": scenes, "out": out, "seconds": seconds, "cluster": {"address": "auto"} | cluster}
        return Driver(self.on_head, self.environment | (environment or {}), **settings)

    def workers(self, count: int = 2) -> list[psutil.Process]:
        eventually(lambda: len(workers_under(self.process)) == count)
        return workers_under(self.process)


@pytest.fixture(scope="module")
def hosts(namespaces):
    hosts = Hosts()
    yield hosts
    hosts.process.communicate()


def under_way(hosts: Hosts, driver: Driver) -> list[psutil.Process]:
    """Returns the workers once both are at work."""
    driver.hear("scene")
    eventually(lambda: [worker.cmdline()[0] for worker in hosts.workers()] == ["ray::Worker.run"] * 2)
    return hosts.workers()


def test_a_killed_actor(hosts, scenes, undisturbed, tmp_path):
    with hosts.sweep(scenes, tmp_path) as driver:
        under_way(hosts, driver)[0].kill()
        assert driver.finish() == 0
    assert "lost a worker" in driver.messages
    assert results(tmp_path) == undisturbed


def test_a_stopped_actor(hosts, scenes, undisturbed, tmp_path):
    with hosts.sweep(scenes, tmp_path, patience=2) as driver:
        stopped = under_way(hosts, driver)[0]
        stopped.suspend()
        assert driver.finish() == 0
    assert "no answer from" in driver.messages
    assert results(tmp_path) == undisturbed
    eventually(lambda: not is_alive(stopped))


def test_a_killed_driver(hosts, scenes, undisturbed, tmp_path):
    with hosts.sweep(scenes, tmp_path, seconds=0.3) as driver:
        workers = under_way(hosts, driver)
        eventually(lambda: results(tmp_path))
        driver.process.children()[0].kill()  # nsenter's child
        driver.finish()
    assert len(results(tmp_path)) < len(undisturbed)
    eventually(lambda: not any(map(is_alive, workers)))
    with hosts.sweep(scenes, tmp_path, seconds=0) as driver:
        assert driver.finish() == 0
    assert results(tmp_path) == undisturbed


def test_scenes_that_only_the_driver_can_see(hosts, scenes, undisturbed, tmp_path):
    hosts.run("cp", "-r", scenes, "/run/local/scenes")
    with hosts.sweep("/run/local/scenes", tmp_path, seconds=0) as driver:
        assert driver.finish() == 0
    for row, expected in zip(results(tmp_path), undisturbed, strict=True):
        name = expected["scene"].replace(str(scenes), "/run/local/scenes")
        assert row == expected | {"scene": name, "path": name, "stamp": row["stamp"]}


def test_a_wrong_token_is_named(hosts, scenes, tmp_path):
    with hosts.sweep(scenes, tmp_path, environment={"RAY_AUTH_TOKEN": "wrong"}) as driver:
        assert driver.finish() == 2
    assert "token is missing or wrong" in driver.messages


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("import ray; ray.__version__ = '2.0.0'", "Ray: 2.0.0"),
        ("import sys; sys.path.insert(0, {folder!r})", "infocons-dist is 0.0.1 here"),
    ],
)
def test_a_version_mismatch_is_named(hosts, scenes, tmp_path, change, named):
    (tmp_path / "infocons_dist-0.0.1.dist-info").mkdir()
    (tmp_path / "infocons_dist-0.0.1.dist-info/METADATA").write_text("Name: infocons-dist\nVersion: 0.0.1\n")
    (tmp_path / "sitecustomize.py").write_text(change.format(folder=str(tmp_path)))
    with hosts.sweep(scenes, tmp_path / "run", environment={"PYTHONPATH": str(tmp_path)}) as driver:
        assert driver.finish() == 2
    assert "ersion mismatch" in driver.messages
    assert named in driver.messages


def test_killed_nodes_and_one_that_joins(hosts, scenes, undisturbed, tmp_path):
    with hosts.sweep(scenes, tmp_path, workers=2) as driver:
        under_way(hosts, driver)
        hosts.run(SCRIPT, "kill", 2)
        driver.hear("scene", times=5)  # the other node goes on
        hosts.run(SCRIPT, "kill", 3)
        driver.hear("waiting for capacity")
        hosts.run(SCRIPT, "start", 4)
        assert driver.finish() == 0
    assert results(tmp_path) == undisturbed


def test_a_cut_link(hosts, scenes, undisturbed, tmp_path):
    for node in (2, 3, 4):
        hosts.run(SCRIPT, "kill", node)
    hosts.run(SCRIPT, "start", 5)
    with hosts.sweep(scenes, tmp_path, seconds=0.25, patience=3) as driver:
        driver.hear("scene")
        hosts.run(SCRIPT, "start", 6)  # with no count of workers given, the pool grows with the cluster
        under_way(hosts, driver)
        hosts.run(SCRIPT, "cut", 5)
        assert driver.finish() == 0
    assert "10.77.0.5" in driver.messages
    assert results(tmp_path) == undisturbed
