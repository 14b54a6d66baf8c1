"""A store that is out of service for a while changes no result. tests/benchmarks/outage.py does this at full length."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

import infocons_dist as ic
from infocons_dist.files import lock, outages, run
from infocons_dist.files.locations import read_bytes
from infocons_dist.files.scenes import list_scenes
from infocons_dist.files.store import Store
from infocons_dist.stopping import Unfinished
from tests.distributed.drivers import Driver, results
from tests.distributed.spots import SpotFinder, write_scenes
from tests.files.flaky_s3 import serving

SCENES = 4


@pytest.fixture
def s3(bucket, monkeypatch, tmp_path):
    for module, name, seconds in [
        (outages, "_LONGEST_PAUSE", 0.1),
        (lock, "LEASE_SECONDS", 0.3),  # so it runs out in each outage
        (run, "RENEW_SECONDS", 0.05),
        (run, "_TICK_SECONDS", 0.02),
    ]:
        monkeypatch.setattr(module, name, seconds)
    for path in map(Path, write_scenes(tmp_path, SCENES)):
        Store(bucket).write(f"scenes/{path.name}", path.read_bytes())
    with serving() as (flaky, address):
        monkeypatch.setenv("AWS_ENDPOINT_URL", address)
        yield flaky


def sweep(bucket, out="run"):
    return ic.Cluster(0).sweep(SpotFinder(), f"{bucket}/scenes", f"{bucket}/{out}")


@pytest.mark.parametrize(
    "outage",
    [
        {"at": "GET .*prefix=scenes"},
        {"at": "PUT .*lease"},
        {"at": "HEAD .*002.png", "status": "500 Internal Server Error"},
        {"at": "GET .*002.png"},
        {"at": "PUT .*part-00001"},
        {"at": "PUT .*part-00001", "takes_effect": True},
    ],
    ids=["listing", "lease", "asking", "reading", "committing", "answers lost"],
)
def test_an_outage_is_waited_out(s3, bucket, outage):
    sweep(bucket, "undisturbed")
    s3.fail(seconds=0.5, **outage)
    assert sweep(bucket).done == SCENES and s3.refused > 1
    assert results(f"{bucket}/run") == results(f"{bucket}/undisturbed")
    assert Store(f"{bucket}/run").files("tmp") == Store(f"{bucket}/run").files("leases") == []


def test_workers_leave_a_long_outage_to_the_driver(s3, bucket):
    sweep(bucket, "undisturbed")
    s3.fail("GET .*001.png", seconds=4, only="GET .*png")
    with Driver(scenes=f"{bucket}/scenes", out=f"{bucket}/run", cluster={"workers": 1}) as driver:
        assert driver.finish() == 0
    assert s3.refused > 1 and results(f"{bucket}/run") == results(f"{bucket}/undisturbed")


@pytest.mark.parametrize("status", ["503 Slow Down", "400 Bad Request"], ids=["too long", "expired token"])
def test_a_fault_of_the_store_is_never_a_scenes_error(s3, bucket, monkeypatch, status):
    monkeypatch.setattr(outages, "OUTAGE_SECONDS", 0.2)
    s3.fail("002.png", 1000, status, only="png")
    with pytest.raises(Unfinished, match=r"002\.png.*the same call resumes"):
        sweep(bucket)
    s3.fail()
    summary = sweep(bucket)
    assert (summary.skipped, summary.failed_before, summary.done) == (2, 0, 2)


def test_a_signal_ends_the_wait(s3, bucket, monkeypatch, caplog):
    monkeypatch.setattr(outages, "SECONDS_AFTER_SIGNAL", 0.2)
    monkeypatch.setattr(run, "commit_interval", lambda parts: 1000)

    def stop(_):
        s3.fail(".", 1000)
        signal.raise_signal(signal.SIGTERM)

    with pytest.raises(SystemExit, match="143"):
        ic.Cluster(0).sweep(SpotFinder(), f"{bucket}/scenes", f"{bucket}/run", on_scene=stop)
    assert "the last scenes were not committed" in caplog.text


def test_a_scene_that_was_forbidden_is_searched_once_it_is_allowed(s3, bucket):
    s3.fail("002.png", 1000, "403 Forbidden", only="002.png")
    assert sweep(bucket).failed == sweep(bucket).failed_before == 1
    s3.fail()
    assert sweep(bucket).done == 1
    assert "error" not in {row["status"] for row in results(f"{bucket}/run")}


def test_a_large_file_takes_one_get(s3, bucket):
    Store(bucket).write("large", content := bytes(3 << 20))
    assert read_bytes(f"{bucket}/large") == content
    assert sum(request.startswith("GET") for request in s3.requests) == 1


def test_a_public_bucket_is_read_without_credentials(s3, bucket):
    import boto3

    name = bucket.removeprefix("s3://")
    boto3.client("s3").put_object(Bucket=name, Key="public/a.png", Body=b"data", ACL="public-read")
    (scene,) = list_scenes(f"s3://anonymous@{name}/public/a.png").scenes
    assert (scene, read_bytes(scene)) == (f"s3://anonymous@{name}/public/a.png", b"data")
    assert not s3.was_signed


GOOGLE = """
import http.server, json, threading, pytest
from infocons_dist.files.locations import read_bytes
from infocons_dist.files.scenes import list_scenes

class Bucket(http.server.BaseHTTPRequestHandler):
    outage = 1
    def do_GET(self):
        path, _, query = self.path.partition("?")
        item = {"name": "day/a.png", "bucket": "public", "size": "4", "generation": "1"}
        status, body = 404, b"{}"
        if Bucket.outage:
            status, Bucket.outage = 503, Bucket.outage - 1
        elif path.endswith("/b/public/o"):
            status, body = 200, json.dumps({"items": [item]}).encode()
        elif path.endswith("/b/public/o/day%2Fa.png"):
            status, body = 200, b"data" if "alt=media" in query else json.dumps(item).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Bucket)
threading.Thread(target=server.serve_forever, daemon=True).start()
options = f"?endpoint_override=127.0.0.1:{server.server_port}&scheme=http"
(scene,) = list_scenes(f"gs://anonymous@public/day{options}").scenes
assert (scene, read_bytes(scene)) == (f"gs://anonymous@public/day/a.png{options}", b"data")
with pytest.raises(ValueError, match="no valid Google credentials"):
    list_scenes(f"gs://private/day{options}")
"""


def test_google_storage_with_no_credentials(namespaces, tmp_path):
    """It runs with loopback alone, since Google's client looks for credentials on a metadata server."""
    alone = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    environment = {"HOME": str(tmp_path), "PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
    root = Path(__file__).parents[2]
    subprocess.run([*alone, sys.executable, "-c", GOOGLE], env=environment, cwd=root, check=True, timeout=60)
