import os
import zlib

import numpy as np
import pytest


@pytest.fixture
def rng(request):
    """A generator of the test's own. Set JITREE_TEST_SEED to run the tests on other tables."""
    return np.random.default_rng([zlib.crc32(request.node.name.encode()), int(os.environ.get("JITREE_TEST_SEED", 0))])
