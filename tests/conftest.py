import os
import subprocess
import uuid

import pytest

# These judge by the clock whether a process or a node is lost, so no two of them may run at once.
FAULT_TESTS = (
    "test_cluster.py",
    "test_endings.py",
    "test_launcher.py",
    "test_nodes.py",
    "test_startup.py",
    "test_worker_faults.py",
)


def pytest_xdist_auto_num_workers(config):
    """Two processes for folders of tests. Files that are named run in this one."""
    if any(".py" in argument for argument in config.args):
        return 0
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, on the other process's core
    return 2


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(items):
    """Keeps each file in one process, since its tests share fixtures such as a Ray."""
    for item in items:
        group = "faults" if item.path.name in FAULT_TESTS else f"{item.path.parent.name}-{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session")
def s3_endpoint():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def bucket(s3_endpoint, monkeypatch):
    """The s3:// address of a new bucket on loopback. The environment leaves a client nothing else to ask."""
    from pyarrow.fs import S3FileSystem

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = {"ENDPOINT_URL": s3_endpoint, "DEFAULT_REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}
    for name, value in (settings | {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    name = uuid.uuid4().hex
    S3FileSystem(endpoint_override=s3_endpoint, region="us-east-1", allow_bucket_creation=True).create_dir(name)
    return f"s3://{name}"


@pytest.fixture(scope="session")
def namespaces():
    probe = "unshare --net --pid --fork --mount-proc ip link add name probe type veth peer name other"
    tried = subprocess.run(probe, shell=True, capture_output=True, text=True)
    if tried.returncode:
        pytest.skip(f"network namespaces need Linux, root and iproute2: {tried.stderr.strip()}")
