"""Running code in a fresh process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
posix = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and POSIX signals")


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
