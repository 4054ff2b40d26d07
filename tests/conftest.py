import os
import zlib

import numpy as np
import pytest

# Each of xdist's processes has a thread for every core. Unless the idle ones sleep, they spin on the others' cores.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

from jitree.kernels.runtime import launch


@pytest.fixture(scope="session", autouse=True)
def threads_from_the_start():
    """The tests' jobs are small, and would otherwise never meet the threads. Their subprocesses find it cached."""
    launch.load_driver()


@pytest.fixture
def rng(request):
    """A generator of the test's own. Set JITREE_TEST_SEED to run the tests on other tables."""
    return np.random.default_rng([zlib.crc32(request.node.name.encode()), int(os.environ.get("JITREE_TEST_SEED", 0))])
