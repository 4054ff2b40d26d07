"""The share of a default forest's fit on Adult that goes to looking for reasons to warn."""

import time

import numpy as np

import jitree
from benchmarks.common import arguments, print_table, real_table, seconds
from jitree.data.suspicions import Suspicion


def measure(X, y, rounds):
    """Every warning at fit is a `Suspicion`, so a stopwatch on that one method sees them all."""
    check, spent = Suspicion.check, []

    def timed(*given):
        start = time.perf_counter()
        found = check(*given)
        spent.append(time.perf_counter() - start)
        return found

    Suspicion.check = timed
    checks, fits = [], []
    for _ in range(rounds + 1):
        spent.clear()
        fits.append(seconds(lambda: jitree.RandomForestClassifier(verbose=0).fit(X, y), 1))
        checks.append(sum(spent))
    Suspicion.check = check
    checking, fitting = np.median(checks[1:]), np.median(fits[1:])  # the first fit loads the kernels
    return {"checks": len(spent), "checks, ms": 1e3 * checking, "fit, ms": 1e3 * fitting, "%": 100 * checking / fitting}


if __name__ == "__main__":
    options = arguments(__doc__).parse_args()
    table = real_table(options.data, "adult") if options.data else jitree.datasets.load("play_tennis")
    print_table([measure(*table, 1 if options.quick else 9)])
