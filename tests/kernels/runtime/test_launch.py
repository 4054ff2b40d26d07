import pytest

from tests.support.processes import finish, start

LAUNCHES = """
import numpy as np
from jitree.kernels.runtime import launch
from jitree.kernels.sampling import Draw, draw_rows

def draws(n_draws):
    jobs = [Draw(n_rows=5, n_draws=n_draws, cumulative=np.empty(0), counts=np.zeros(5, np.uint32)) for _ in range(2)]
    launch.launch(draw_rows, jobs, range(8), 2)
    print(launch._pool_started())
"""


@pytest.mark.processes
def test_the_driver_is_compiled_only_once_it_would_have_paid(tmp_path):
    def run(code):
        """Return whether threads started, whether anything was compiled, and whether the cache holds the driver."""
        out, err = finish(start(LAUNCHES + code, NUMBA_CACHE_DIR=str(tmp_path)))
        return out, "compiling" in err, any(tmp_path.rglob("*_on_threads*"))

    assert run("draws(9)") == ("False", True, False)
    assert run("launch._serial_seconds_left = 1e-9; draws(9)") == ("True", True, True)
    assert run("draws(9)") == ("True", False, True)
