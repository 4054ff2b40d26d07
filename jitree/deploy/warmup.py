"""`warmup`: compile now what would otherwise compile on first use."""

import numpy as np

from jitree._progress import progress
from jitree.deploy import precompile
from jitree.kernels.runtime import cache, launch
from jitree.kernels.runtime.compile import Routine
from jitree.kernels.runtime.cpus import levels
from jitree.model.fitted import ModelLike, fitted
from jitree.model.scorers.packed import FEW_ROWS
from jitree.model.wrappers import opened

# The kernel files whose routines a prediction may need.
_FOR_SCORING = ("scoring/*.py", "tree/structure.py", "table/texts.py", "text/terms.py", "runtime/launch.py")


def warmup(model: ModelLike | None = None, *, verbose: int | None = None) -> None:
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
    fitted_model = None if model is None else fitted(opened(model).estimator, "warmup")
    routines = precompile.routines() if model is None else precompile.routines(_FOR_SCORING)
    lacking = [routine for routine in routines if not _is_stored_for_every_level(routine)]
    with progress(len(lacking), "compiling", "kernel", verbose) as advance:
        for files in precompile.compiled(lacking, levels()):
            for name, code in files.items():
                cache.keep(name, code)
            advance(1)
        for routine in routines:
            _ = routine.address  # This loads the machine code into the process.
        launch.load_driver()
        if fitted_model is not None:
            for column in fitted_model.features.text_columns.values():
                column.summary("")  # This builds the hash table of its words.
            # Scoring lays the trees out. Boosted trees have one layout for a few rows, and another for a batch.
            for n_rows in (1, FEW_ROWS + 1):
                fitted_model.quiet().values(np.zeros((n_rows, fitted_model.features.n_features)))


def _is_stored_for_every_level(routine: Routine) -> bool:
    return all(cache.find(routine.file_name(cpu)) for cpu in levels())
