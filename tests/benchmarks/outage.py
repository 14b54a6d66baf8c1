"""A sweep from and to a mock S3 through an outage equals an undisturbed one: `python -m tests.benchmarks.outage`.

The server is on loopback. It answers every request with 503 for a minute, from the middle of the run.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pyarrow.fs import S3FileSystem

from infocons_dist.cli.samples import draw_signs
from infocons_dist.files.store import Store
from tests.distributed.drivers import results
from tests.files.flaky_s3 import serving

SCENES, SECONDS, WORKERS = 40, 60, 2


def find(models: Path, out: str) -> list[dict]:
    began = time.perf_counter()
    command = ["find", "s3://bucket/scenes", "--model", str(models), "--workers", str(WORKERS), "--out", out]
    code = subprocess.run([sys.executable, "-m", "infocons_dist", *command], stdout=subprocess.DEVNULL).returncode
    print(f"{out}: exit code {code} after {time.perf_counter() - began:.0f} s")
    assert code == 0
    return results(out)


def main() -> None:
    with serving() as (s3, address), tempfile.TemporaryDirectory() as folder:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        settings = {"ENDPOINT_URL": address, "DEFAULT_REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}
        settings |= {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test"}
        os.environ.update({f"AWS_{name}": value for name, value in settings.items()})
        S3FileSystem(endpoint_override=address, region="us-east-1", allow_bucket_creation=True).create_dir("bucket")
        inputs = draw_signs(Path(folder), range(SCENES), suffix=".jpg")
        for number, path in enumerate(sorted(inputs.scenes.iterdir())):
            Store("s3://bucket").write(f"scenes/{number}.jpg", path.read_bytes())
        undisturbed = find(inputs.models, "s3://bucket/undisturbed")
        s3.fail(f"GET .*/{SCENES // 2}.jpg", SECONDS)
        disturbed = find(inputs.models, "s3://bucket/disturbed")
    print(f"{s3.refused} requests refused; {len(disturbed)} rows; equal in all but seconds: {disturbed == undisturbed}")
    assert s3.refused and disturbed == undisturbed


if __name__ == "__main__":
    main()
