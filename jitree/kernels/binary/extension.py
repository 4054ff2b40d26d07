"""What a `find_split` that wraps the usual one needs: its own scratch, and the node's columns."""

from typing import Any

from numba.extending import intrinsic

from jitree.kernels.binary.search.draw import draw_columns
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline
from jitree.kernels.runtime.structs import Struct


def view_as(kind: type[Struct]) -> Any:
    """A kernel function that gives `worker.extension` the type that it really has."""
    return intrinsic(lambda typing, extension: (kind.numba_type(extension), lambda *call: call[-1][0]))


@inline
def draw_places(worker: Worker, start: int, end: int) -> None:
    """Fill `worker.columns[start:end]` at random. `search.put_back_columns` undoes every draw up to `end`."""
    worker.group_start, worker.group_end = start, end
    draw_columns(worker)
