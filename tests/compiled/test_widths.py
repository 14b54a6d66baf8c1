"""The kernels at the vector width that this processor does not choose."""

import os
import subprocess
import sys
from pathlib import Path

from infocons_dist.compiled.simd_float import LANES

ROOT = Path(__file__).parents[2]
OTHER = {16: 32, 32: 16}[LANES]
KERNEL_TESTS = [path for path in sorted(ROOT.glob("tests/*/test_*.py")) if ".kernels" in path.read_text()]
RUN = f"""
import sys, pytest
from infocons_dist.compiled.simd_float import LANES
assert LANES == {OTHER}
sys.exit(pytest.main(["-q", "-x", "-p", "no:cacheprovider", *sys.argv[1:]]))
"""


def python(lanes, *arguments):
    environment = os.environ | {"INFOCONS_LANES": str(lanes)}
    return subprocess.run([sys.executable, "-c", *arguments], cwd=ROOT, env=environment, capture_output=True, text=True)


def test_the_kernel_tests_pass_at_the_other_width():
    files = [path for path in KERNEL_TESTS if path.parent.name != "compiled"]
    assert {"flat", "imaging", "solid"} <= {path.parent.name for path in files}
    result = python(OTHER, RUN, *files)
    assert result.returncode == 0, result.stdout + result.stderr


def test_no_other_width_is_taken():
    assert "INFOCONS_LANES must be 16 or 32, not 8" in python(8, "import infocons_dist.compiled.simd_float").stderr
