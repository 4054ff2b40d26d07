"""`warmup`: compile now what would otherwise compile on first use."""

from collections.abc import Iterator
from importlib import import_module

import numpy as np

from jitree._progress import progress
from jitree.estimators.base import Model, fitted
from jitree.kernels.runtime.cache import KERNELS
from jitree.kernels.runtime.compile import Routine
from jitree.kernels.runtime.launch import launch
from jitree.kernels.tree.structure import Topology, find_depths

_FOR_SCORING = ("scoring/*.py", "tree/structure.py", "table/texts.py")


def warmup(model: Model | None = None, *, verbose: int | None = None) -> None:
    """Compile every kernel into the cache on disk, so that no later process waits; for example in a container image.

    Given a fitted model, compile only what scoring needs, and lay the model out for the scorer, so that a server's
    first request is as quick as the rest.
    """
    model = None if model is None else fitted(model, "warmup")
    routines = list(dict.fromkeys(_routines(("**/*.py",) if model is None else _FOR_SCORING)))
    with progress(len(routines), "compiling", "kernel", verbose) as advance:
        for routine in routines:
            _ = routine.address
            advance(1)
        launch(find_depths, Topology(), range(2), 2)  # an empty job, for the sake of the threads' driver
        if model is not None:
            model._ensemble.mean_of_row(np.zeros(model._schema.n_columns), model._votes)


def _routines(patterns: tuple[str, ...]) -> Iterator[Routine]:
    for path in sorted(path for pattern in patterns for path in KERNELS.glob(pattern) if path.stem != "__init__"):
        module = import_module(".".join(["jitree.kernels", *path.relative_to(KERNELS).with_suffix("").parts]))
        yield from (value for value in vars(module).values() if isinstance(value, Routine))
