"""The one `prange` driver, and the rules for when it may run.

Numba's workqueue layer aborts when two Python threads enter it, and GNU OpenMP kills a forked child that does. So a
launch runs on the calling thread when the pool is taken, the process was forked, or there is one task. The user's
threading layer and thread count are never changed.

The driver's machine code fits one version of Numba and Python, so it may have to be compiled. Work then stays on the
calling thread until it has taken about as long as compiling would, and small jobs never wait.
"""

import multiprocessing
import os
import threading
import time
from collections.abc import Sequence
from functools import partial

import numba
import numpy as np
from numba import prange

from jitree.kernels.runtime.atomics import fetch_add
from jitree.kernels.runtime.compile import Routine, routine
from jitree.kernels.runtime.spans import I64
from jitree.kernels.runtime.structs import Struct, call

_SECONDS_TO_COMPILE = 1.5


class _Queue(Struct):
    drain: Routine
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


@partial(routine, parallel=True)
def _on_threads(queue: _Queue, n_threads: int) -> None:
    for thread in prange(n_threads):
        call(queue.drain, queue, np.int64(thread))


def _pool_started() -> bool:
    try:
        numba.threading_layer()
    except ValueError:
        return False
    return True


def _after_fork() -> None:
    global _pool, _inherited_pool
    _pool = threading.Lock()
    _inherited_pool = _pool_started()


_pool = threading.Lock()
_patience = _SECONDS_TO_COMPILE  # how much more work may go without threads, for want of the driver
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
        if tasks := _start_alone(work, jobs[0], tasks):
            first = np.array([tasks.start], np.int64)
            _on_threads(_Queue(drain=_drain, routine=work, jobs=jobs, next_task=first, end=tasks.stop), n_threads)
    finally:
        pool.release()


def _start_alone(work: Routine, job: Struct, tasks: range) -> range:
    """Run tasks here for as long as the driver is not worth compiling, and return the rest."""
    global _patience
    if _patience == _SECONDS_TO_COMPILE and _on_threads.load():
        _patience = 0.0
    _ = work.address  # compiling it is not work that threads would share
    while tasks and _patience > 0:
        start = time.perf_counter()
        work(job, tasks[0])
        _patience = _patience - (time.perf_counter() - start)
        tasks = tasks[1:]
    return tasks


def load_driver() -> None:
    """Use threads from now on, even if that means compiling."""
    global _patience
    _ = _on_threads.address, _drain.address
    _patience = 0.0
