"""The one `prange` driver, and the rules for when it may run.

Numba's workqueue layer aborts when two Python threads enter it, and GNU OpenMP kills a forked child that does. So a
launch runs on the calling thread when the pool is taken, the process was forked, or there is one task. The user's
threading layer and thread count are never changed.
"""

import multiprocessing
import os
import threading
from collections.abc import Sequence
from functools import partial

import numba
import numpy as np
from numba import prange

from jitree.kernels.runtime.compile import Routine, entry, routine
from jitree.kernels.runtime.spans import I64, fetch_add
from jitree.kernels.runtime.structs import Struct, call


class _Queue(Struct):
    routine: Routine
    jobs: list[Struct]  # one for each thread
    next_task: I64
    end: int


@routine
def _drain(queue: _Queue, thread: int) -> None:
    task = fetch_add(queue.next_task, 0, 1)
    while task < queue.end:
        call(queue.routine, queue.jobs[thread], task)
        task = fetch_add(queue.next_task, 0, 1)


@partial(entry, parallel=True)
def _on_threads(drain: int, queue: int, n_threads: int) -> None:
    for thread in prange(n_threads):
        call(drain, queue, np.int64(thread))


def _pool_started() -> bool:
    try:
        numba.threading_layer()
    except ValueError:
        return False
    return True


def _after_fork() -> None:
    global _pool, _inherited_pool
    _pool, _inherited_pool = threading.Lock(), _pool_started()


_pool = threading.Lock()
_inherited_pool = multiprocessing.parent_process() is not None and _pool_started()  # forked before this import
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def thread_count(n_jobs: int | None) -> int:
    """How many threads `n_jobs` stands for: None and -1 are all of Numba's, -2 all but one."""
    if n_jobs == 1 or _inherited_pool:
        return 1
    available = numba.get_num_threads() if _pool_started() else numba.config.NUMBA_NUM_THREADS
    if n_jobs is None:
        return int(available)
    return int(max(1, min(available, n_jobs if n_jobs > 0 else available + 1 + n_jobs)))


def launch(work: Routine, job: Struct | Sequence[Struct], tasks: range, n_threads: int) -> None:
    """Run `work(job, task)` for each task; threads take the next one as they come free.

    A job that has scratch is given as a list, with one for each thread.
    Python cannot interrupt a launch, so keep each to a fraction of a second.
    """
    jobs = [job] * max(n_threads, 1) if isinstance(job, Struct) else job
    n_threads = min(len(jobs), len(tasks))
    pool = _pool
    if n_threads < 2 or _inherited_pool or not pool.acquire(blocking=False):
        for task in tasks:
            work(jobs[0], task)
        return
    try:
        queue = _Queue(routine=work, jobs=jobs, next_task=np.array([tasks.start], np.int64), end=tasks.stop)
        _on_threads(_drain.address, queue.address, n_threads)
    finally:
        pool.release()
