"""Kernels compile where Numba's own cache folders cannot be made."""

import os
import subprocess
import sys
from pathlib import Path

KERNEL = """
from numba import types
from infocons_dist.compiled.jit import kernel

@kernel(types.int64)
def twice(number):
    return 2 * number

assert twice(4) == 8
"""


def test_only_a_private_temporary_folder_is_used(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNEL)
    (tmp_path / "__pycache__").touch()  # files in their place stop even root
    (tmp_path / "home").touch()
    environment = {"HOME": f"{tmp_path}/home", "TMPDIR": str(tmp_path), "PYTHONPATH": str(Path(__file__).parents[2])}
    folder = tmp_path / f"infocons-kernels-{os.getuid()}"
    folder.mkdir()
    for mode, is_used in ((0o777, False), (0o700, True)):
        folder.chmod(mode)
        subprocess.run([sys.executable, tmp_path / "kernels.py"], env=environment, check=True)
        assert any(folder.rglob("*.nbc")) == is_used
