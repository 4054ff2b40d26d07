"""`warmup`: compile now what would otherwise compile on first use."""

from collections.abc import Iterator
from importlib import import_module

import numpy as np

from jitree._progress import progress
from jitree.kernels.runtime.cache import KERNELS
from jitree.kernels.runtime.compile import Routine
from jitree.kernels.runtime.launch import launch
from jitree.kernels.tree.structure import Topology, find_depths
from jitree.model.fitted import Estimator, fitted

_FOR_SCORING = ("scoring/*.py", "tree/structure.py", "table/texts.py")


def warmup(model: Estimator | None = None, *, verbose: int | None = None) -> None:
    """Compile every kernel into the cache on disk, so that no later process waits; for example in a container image.

    Parameters
    ----------
    model : a fitted jitree tree or forest, optional
        Compile only what scoring needs, and lay this model out for the scorer, so that a server's first request is as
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
    routines = list(dict.fromkeys(_routines(("**/*.py",) if model is None else _FOR_SCORING)))
    with progress(len(routines), "compiling", "kernel", verbose) as advance:
        for routine in routines:
            _ = routine.address
            advance(1)
        launch(find_depths, Topology(), range(2), 2)  # an empty job, for the sake of the threads' driver
        if taken is not None:
            taken.quiet().values(np.zeros((1, taken.schema.n_columns)))


def _routines(patterns: tuple[str, ...]) -> Iterator[Routine]:
    for path in sorted(path for pattern in patterns for path in KERNELS.glob(pattern) if path.stem != "__init__"):
        module = import_module(".".join(["jitree.kernels", *path.relative_to(KERNELS).with_suffix("").parts]))
        yield from (value for value in vars(module).values() if isinstance(value, Routine))
