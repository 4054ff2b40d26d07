"""`warmup`: compile now what would otherwise compile on first use."""

import numpy as np

from jitree._progress import progress
from jitree.deploy import precompile
from jitree.kernels.runtime import cache, launch
from jitree.kernels.runtime.cpus import levels
from jitree.model.fitted import Estimator, fitted
from jitree.model.scorers.packed import FEW_ROWS

_FOR_SCORING = ("scoring/*.py", "tree/structure.py", "table/texts.py", "runtime/launch.py")


def warmup(model: Estimator | None = None, *, verbose: int | None = None) -> None:
    """Compile whatever the installation lacks into the cache on disk, so that no later process waits on any CPU.

    A wheel has its kernels already, so this matters most in a checkout, or in a container image built from one.

    Parameters
    ----------
    model : a fitted jitree model, optional
        Get ready only what scoring needs, and lay this model out for the scorer, so that a server's first request is as
        quick as the rest.
    verbose : int, optional
        By default a bar shows on long work in a terminal or notebook. 0 is silent, and more always shows it.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> forest = jitree.RandomForestClassifier(100, random_state=0).fit(X, y)
    >>> jitree.warmup(forest)
    """
    taken = None if model is None else fitted(model, "warmup")
    routines = precompile.routines() if model is None else precompile.routines(_FOR_SCORING)
    lacking = [routine for routine in routines if not all(cache.find(routine.file_name(cpu)) for cpu in levels())]
    with progress(len(lacking), "compiling", "kernel", verbose) as advance:
        for files in precompile.compiled(lacking, levels()):
            for name, code in files.items():
                cache.keep(name, code)
            advance(1)
        for routine in routines:
            _ = routine.address
        launch.load_driver()
        if taken is not None:
            for n_rows in (1, FEW_ROWS + 1):  # boosted trees have a layout for each
                taken.quiet().values(np.zeros((n_rows, taken.schema.n_columns)))
