"""However `infocons find` is ended, it keeps what is done, says so in a line, and does not exit with 0 or 1."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from infocons_dist.files import run
from infocons_dist.files.dataset import read_rows
from infocons_dist.files.store import Store
from tests.distributed.drivers import ROOT, TIMEOUT, eventually, is_alive

FIND = ["find", "many", "--model", "models", "--out", "run", "--json"]
# No part is due while the test runs, so all that the dataset holds was committed on the way out.
PROGRAM = """
from infocons_dist.cli import main
from infocons_dist.files import run
run.commit_interval = lambda parts: 1000
raise SystemExit(main())
"""


@pytest.fixture(autouse=True)
def _many(truth):
    Path("many").mkdir()
    for number in range(400):
        shutil.copy("scenes/day/a.png", f"many/{number}.png")


@contextmanager
def started(workers, change=""):
    command = [sys.executable, "-c", change + PROGRAM, *FIND, "--workers", workers]
    environment = {"PYTHONPATH": str(ROOT)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with psutil.Popen(command, env=os.environ | environment, start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def raylets_of(process):
    with suppress(psutil.NoSuchProcess):
        return [child for child in process.children(recursive=True) if child.name() == "raylet"]


def ending_of(process, heard=()):
    """The exit code and the messages, after checking that the dataset holds every scene that was printed."""
    printed, messages = [*heard, *process.stdout], process.stderr.read().splitlines()
    assert {json.loads(line)["scene"] for line in printed} <= {row["scene"] for row in read_rows("run")}
    return process.wait(TIMEOUT), [line for line in messages if not line.startswith(("Compiling", "warning: "))]


@pytest.mark.parametrize(("workers", "name"), [("0", "SIGHUP"), ("0", "SIGINT"), ("1", "SIGTERM")])
def test_a_signal_to_all_its_processes(workers, name):
    with started(workers) as process:
        heard = [process.stdout.readline() for _ in range(3)]
        os.killpg(process.pid, signal.Signals[name])
        code, messages = ending_of(process, heard)
    assert code == 128 + signal.Signals[name]
    assert messages[:-1] == ["Got 1 worker on 1 node."] * int(workers)
    assert messages[-1] == f"error: stopped by {name} before the end; the same command resumes the run"


def test_a_signal_to_it_alone():
    with started("0") as process:
        heard = [process.stdout.readline()]
        process.send_signal(signal.SIGINT)
        code, (line,) = ending_of(process, heard)
    assert code == 130 and "SIGINT" in line


def test_a_signal_to_each_process_while_ray_starts():
    """The raylet is frozen first, so that the driver is surely waiting for it."""
    change = """
import os, signal, ray
def connect(node, *rest, connect=ray._private.worker.connect, **options):
    os.kill(node.all_processes["raylet"][0].process.pid, signal.SIGSTOP)
    print(node.get_temp_dir_path(), flush=True)
    connect(node, *rest, **options)
ray._private.worker.connect = connect
"""
    with started("1", change) as process:
        folder = Path(process.stdout.readline().strip())
        assert folder.name.startswith("infocons-")
        time.sleep(0.3)
        for one in (every := [*process.children(recursive=True), process]):
            with suppress(psutil.NoSuchProcess):
                one.terminate()
        assert process.wait(20) == 143
        (line,) = ending_of(process)[1]
    assert "SIGTERM" in line
    eventually(lambda: not any(map(is_alive, every)) and not folder.exists(), seconds=20)


@pytest.mark.parametrize(("end", "cause"), [("os._exit(1)", "Ray or another"), ("os.kill(os.getpid(), 9)", "signal 9")])
def test_an_end_that_python_cannot_catch(end, cause):
    change = f"import os, infocons_dist.cli.loading as loading; loading.finder_arguments = lambda *_: {end}"
    with started("0", change) as process:
        code, (line,) = ending_of(process)
    assert code == 3 and "unfinished" in line and cause in line and "resumes" in line


def test_a_kill_ends_its_child_too():
    with started("0", "import time, infocons_dist.cli as cli; cli._call = lambda _: time.sleep(1000)") as process:
        (child,) = eventually(process.children)
        process.kill()
        eventually(lambda: not is_alive(child), seconds=20)


def test_the_death_of_its_raylet():
    with started("1") as process:
        heard = [process.stdout.readline() for _ in range(3)]
        eventually(lambda: raylets_of(process))[0].kill()
        code, messages = ending_of(process, heard)
    assert code == 3 and "raylet on this machine has died; the run is unfinished" in messages[-1]


def test_a_ray_that_does_not_start():
    change = (
        "import ray\ndef fail(**_): raise Exception('The current node timed out\\nduring startup')\nray.init = fail"
    )
    with started("1", change) as process:
        code, (line,) = ending_of(process)
    assert code == 3 and "Ray did not start" in line and "timed out during startup" in line


def test_a_reader_that_goes_away():
    with started("0") as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait(TIMEOUT) == 3 and "unfinished" in process.stderr.read().splitlines()[-1]


def test_signals_during_the_last_commit(infocons, monkeypatch):
    commit = Store.commit

    def disturbed(store, name, data):
        for _ in range(2 * ("part-00001" in name)):
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(0.1)
        commit(store, name, data)

    monkeypatch.setattr(Store, "commit", disturbed)
    monkeypatch.setattr(run, "commit_interval", lambda parts: 1000)
    assert infocons("find", "scenes", *FIND[2:]).code == 143
    assert len({row["scene"] for row in read_rows("run")}) == 3
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_a_full_disk_leaves_no_cut_off_overlay(infocons, monkeypatch):
    def half(path, content):
        with path.open("wb") as file:
            file.write(content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(Path, "write_bytes", half)
    code, _, err = infocons("find", "scenes", *FIND[2:], "--draw", "drawn")
    assert code == 3 and "No space left" in err
    assert not [path for path in Path("drawn").rglob("*") if path.is_file()]
