"""Embedded Ray keeps to this machine, and leaves nothing behind."""

import ipaddress
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from tests.distributed.drivers import ROOT, TIMEOUT, Driver, eventually, is_alive, results

SEARCH = """
import json, os, sys
import infocons_dist as ic
from tests.distributed.spots import SpotFinder, draw_spots

def search(cluster):
    assert len(cluster.find(SpotFinder(), draw_spots(2))) == 2
"""


def python(code: str, prefix=(), **environment):
    command = [*prefix, sys.executable, "-c", SEARCH + code]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, timeout=TIMEOUT)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def test_no_workers_means_no_ray():
    assert python("search(ic.Cluster(workers=0)); print(json.dumps('ray' in sys.modules))") is False


def test_it_listens_on_loopback_with_a_token_even_if_ray_was_imported_first(tmp_path):
    code = """
import psutil, ray, subprocess
from ray._private.authentication.authentication_utils import is_token_auth_enabled
is_token_auth_enabled()  # makes Ray's core read its settings now
before = dict(os.environ)
with ic.Cluster(workers=1) as cluster:
    search(cluster)
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [one for process in processes for one in process.net_connections()]
    address = ray.get_runtime_context().gcs_address
    join = [sys.executable, "-c", f"import infocons_dist as ic; ic.Cluster(address={address!r})"]
    tokenless = subprocess.run(join, env=before | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}, capture_output=True)
    same_environment = dict(os.environ) == before
print(json.dumps([[one.laddr.ip for one in sockets], tokenless.stderr.decode(), same_environment]))
"""
    long_folder = tmp_path / ("long" * 30)
    long_folder.mkdir()
    settings = {"HOME": str(tmp_path), "TMPDIR": str(long_folder), "RAY_AUTH_MODE": "disabled"}
    addresses, tokenless, same_environment = python(code, **settings, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="1")
    assert len(addresses) > 4
    assert all(ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback for address in addresses)
    assert "token is missing or wrong" in tokenless
    assert same_environment
    assert not (tmp_path / ".ray").exists()


def test_it_addresses_nothing_outside_the_machine(namespaces):
    """In a namespace with loopback alone, the kernel counts each attempt to reach anything else."""
    code = """
import contextlib, pathlib, socket, time

def attempts():
    names, values = (line.split() for line in pathlib.Path("/proc/net/snmp").read_text().splitlines()[:2])
    return int(values[names.index("OutNoRoutes")])

with ic.Cluster(workers=1) as cluster:
    search(cluster)
    time.sleep(2)
during = attempts()
with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as control:
    control.connect(("192.0.2.1", 9))  # reserved for examples; this sends nothing, and shows that the count works
print(json.dumps([during, attempts()]))
"""
    assert python(code, ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]) == [0, 1]


def test_a_ray_that_the_caller_started_is_used_and_left_running():
    code = """
import pytest, ray
from infocons_dist.distributed.runtime.startup import ray_session
with ray_session(None, cpus=1):
    with ic.Cluster() as cluster:
        search(cluster)
        workers = cluster.workers
    ic.Cluster()  # dropped without being closed
    answer = ray.get(ray.remote(lambda: "its CPU is free").remote(), timeout=100)
    orphan = ic.Cluster()
with orphan, pytest.raises(ic.InputError, match="Ray was shut down"):
    search(orphan)
print(json.dumps([workers, answer, ray.is_initialized()]))
"""
    assert python(code) == [1, "its CPU is free", False]


def test_a_killed_driver_leaves_no_process_and_its_run_resumes(scenes, undisturbed, tmp_path):
    settings = {"scenes": scenes, "out": tmp_path, "cluster": {"workers": 2}, "seconds": 0.2}
    for ending in (signal.SIGKILL, signal.SIGINT):
        before = len(results(tmp_path))
        with Driver(**settings) as driver:
            eventually(lambda before=before: len(results(tmp_path)) > before)
            started = driver.process.children(recursive=True)
            folder = next(child.cmdline()[-1] for child in started if "reaper.py" in "".join(child.cmdline()))
            driver.process.send_signal(ending)
            assert driver.finish() != 0
        assert len(started) >= 7
        eventually(lambda started=started: not any(map(is_alive, started)), seconds=20)
        assert not Path(folder).exists()
    assert len(results(tmp_path)) < len(undisturbed)
    with Driver(**settings | {"cluster": {"workers": 0}, "seconds": 0}) as driver:
        assert driver.finish() == 0
    assert results(tmp_path) == undisturbed
