"""Naming, sharing and merging values on a Dask cluster, in ways that survive the loss of a worker."""

import uuid
from collections.abc import Callable
from typing import Any

import dask
import numpy as np
from distributed import Client, get_worker

Partition = tuple[Any, Any, Any]  # the delayed X, y and sample weights of the same rows; the weights may be None

_MERGED_AT_ONCE = 8  # the number of results that one task of a tree reduction merges


def new_key(what: str) -> str:
    """Return a unique name for a task. Without one, Dask would hash the whole model or table to make a name."""
    return f"jitree-{what}-{uuid.uuid4().hex}"


def shared(value: Any, what: str, client: Client | None = None) -> Any:
    """Return one task that holds `value`, for many other tasks to depend on.

    Each worker fetches it once. Scattered data is lost with the last worker that holds it; a task is just run again.
    """
    task = dask.delayed(value, name=new_key(what), traverse=False)
    # Silence Dask's warning about a large graph, which would advise scattering.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": 2**62}):
        return task.persist(scheduler=client)


def tree_reduction(merge: Callable[[list[Any]], Any], tasks: list[Any]) -> Any:
    """Return the delayed result of merging these delayed values, a few neighbours at a time."""
    while len(tasks) > 1:
        starts = range(0, len(tasks), _MERGED_AT_ONCE)
        tasks = [dask.delayed(merge)(tasks[start : start + _MERGED_AT_ONCE]) for start in starts]
    return tasks[0]


def thread_total(client: Client) -> int:
    """Return the number of threads on the cluster, or 1 for an adaptive cluster that has no workers yet."""
    return max(sum(client.nthreads().values()), 1)


def worker_threads() -> int:
    """Return the number of threads of the worker that is running this task, or 1 outside any."""
    try:
        return int(get_worker().state.nthreads)
    except ValueError:
        return 1


def partitions(table: Any) -> list[Any]:
    """Return the partitions of a Dask frame, series or array, as delayed values that each hold whole rows.

    The graph is not optimised, because Dask would merge a Parquet table's files differently for X and for y.
    """
    if hasattr(table, "chunks") and table.ndim == 2:
        table = table.rechunk({1: -1})  # one chunk across all the columns
    blocks = table.to_delayed(optimize_graph=False)
    return blocks.ravel().tolist() if isinstance(blocks, np.ndarray) else blocks
