"""How many cores this process may keep busy when the user has not named a number of threads."""

import os
from functools import cache


@cache
def usable_cores() -> int:
    """Return the number of cores within a container's CPU quota and `OMP_NUM_THREADS`.

    `NUMBA_NUM_THREADS` is the more specific request, so it overrules both. The answer is worked out once, because
    the quota is read from files.
    """
    from joblib import cpu_count

    numbas_limit = _limit_in("NUMBA_NUM_THREADS")
    if numbas_limit:
        return numbas_limit
    n_cores = int(cpu_count())
    return min(n_cores, _limit_in("OMP_NUM_THREADS") or n_cores)


def _limit_in(variable: str) -> int:
    """Return the number of threads in an environment variable, or 0 if it has none.

    OpenMP's may list a number for each level of nesting, and the first is the outermost.
    """
    first = os.environ.get(variable, "").partition(",")[0].strip()
    return int(first) if first.isdecimal() else 0
