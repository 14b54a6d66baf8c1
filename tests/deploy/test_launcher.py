"""cluster/machines.yaml through Ray's real launcher, on hosts that are network namespaces."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
COUNT_NODES = """
import time, ray
ray.init("auto")
deadline = time.monotonic() + 90
while len(ray.nodes()) < 2 and time.monotonic() < deadline:
    time.sleep(0.5)
print("nodes:", *sorted(node["NodeManagerAddress"] for node in ray.nodes() if node["Alive"]))
"""


@pytest.mark.usefixtures("namespaces")
@pytest.mark.skipif(not shutil.which("rsync"), reason="Ray's launcher needs rsync")
def test_the_worker_joins_the_head(tmp_path):
    """The hosts use this environment in place of installing one, and `ray stop` is left out."""
    config = yaml.safe_load((ROOT / "cluster/machines.yaml").read_text())
    config["provider"] |= {"head_ip": "10.77.0.2", "worker_ips": ["10.77.0.3"]}
    config["auth"] = {"ssh_user": "user", "ssh_private_key": "~/.ssh/key"}
    config |= {"setup_commands": [], "file_mounts": {"~/infocons/requirements.txt": "deploy/requirements.txt"}}
    for key in ("head_start_ray_commands", "worker_start_ray_commands"):
        config[key] = [
            f"{line} --num-cpus=0 --object-store-memory=100000000" for line in config[key] if "stop" not in line
        ]
    (tmp_path / "machines.yaml").write_text(yaml.safe_dump(config))
    (tmp_path / "count.py").write_text(COUNT_NODES)

    name, count = "/run/hosts/machines.yaml", shlex.quote("python /run/hosts/count.py")
    script = f"ray up --yes --disable-usage-stats --no-config-cache {name} && ray exec --no-config-cache {name} {count}"
    isolated = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
    done = subprocess.run(
        [*isolated, ROOT / "tests/deploy/hosts.sh", tmp_path, "bash", "-c", script],
        cwd=ROOT,
        env={"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert "nodes: 10.77.0.2 10.77.0.3" in done.stdout, done.stdout + done.stderr
    assert (tmp_path / "10.77.0.3/infocons/requirements.txt").exists()
