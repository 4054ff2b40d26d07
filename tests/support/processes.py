"""Running code in a fresh process."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
posix = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and POSIX signals")

ONE_KERNEL = """
import numpy as np
from jitree.kernels.sampling import Draw, draw_rows
counts = np.zeros(5, np.uint32)
draw_rows(Draw(n_rows=5, n_draws=9, cumulative=np.empty(0), counts=counts), 1)
print(counts.sum(), counts[0] == 9)
"""


def copy_of_package(folder):
    """Without any compiled code."""
    return shutil.copytree(ROOT / "jitree", folder / "jitree", ignore=shutil.ignore_patterns("__pycache__", "compiled"))


def start(code, cwd=ROOT, **environment):
    environment = {**os.environ, "PYTHONPATH": str(cwd), "NUMBA_NUM_THREADS": "2", **environment}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", code], cwd=cwd, env=environment, text=True, **pipes)


def finish(process):
    try:
        out, err = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == 0, err
    return out.strip(), err
