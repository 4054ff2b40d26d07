"""Sending things to a cluster and collecting the answers, in ways that outlive a worker."""

import uuid
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import dask
import numpy as np
from distributed import Client, Future, as_completed


def new_key(what: str) -> str:
    """A task's name. Left to itself, Dask would hash the whole model or table to make one."""
    return f"jitree-{what}-{uuid.uuid4().hex}"


def shared(value: Any, what: str, client: Client | None = None) -> Any:
    """One task that holds `value`, for many others to depend on.

    Each worker fetches it once. Scattered data is lost with the last worker that holds it; a task is just run again.
    """
    task = dask.delayed(value, name=new_key(what), traverse=False)
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": 2**62}):  # it would advise scattering
        return task.persist(scheduler=client)


def thread_total(client: Client) -> int:
    return max(sum(client.nthreads().values()), 1)  # an adaptive cluster has none until there is work


@contextmanager
def cancelling(client: Client, futures: list[Future]) -> Iterator[list[Future]]:
    """Leave nothing running or stored on the cluster, even after an error or Ctrl-C."""
    try:
        yield futures
    finally:
        client.cancel(futures)


def finished(client: Client, submissions: Iterable[Future], window: int) -> Generator[tuple[int, Any]]:
    """Each future's position and result as it arrives. At most `window` of them are submitted and unread."""
    waiting = enumerate(submissions)
    running = as_completed(loop=client.loop)
    positions = {}
    with cancelling(client, []) as unread:
        while True:
            for position, future in islice(waiting, window - len(unread)):
                positions[future.key] = position
                unread.append(future)
                running.add(future)
            if not unread:
                return
            future = next(running)
            yield positions[future.key], future.result()
            unread.remove(future)


def partitions(table: Any) -> list[Any]:
    """A Dask frame's, series' or array's runs of whole rows, as delayed values.

    They are not optimised, because Dask would merge a Parquet table's files differently for X and for y.
    """
    if hasattr(table, "chunks") and table.ndim == 2:
        table = table.rechunk({1: -1})
    blocks = table.to_delayed(optimize_graph=False)
    return blocks.ravel().tolist() if isinstance(blocks, np.ndarray) else blocks
