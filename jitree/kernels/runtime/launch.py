"""Running a routine's tasks on several threads, through the package's only `prange` loop: the *driver*.

Numba's workqueue layer aborts when two Python threads enter it, and GNU OpenMP kills a forked child that enters it. So
a launch runs on the calling thread when another launch holds the thread pool, when the pool was inherited through a
fork, or when there is only one task. The user's threading layer and thread count are never changed.

The driver's machine code fits only one version of Numba and Python, so even a wheel may have to compile it. In that
case work stays on the calling thread until it has taken about as long as compiling would, so small jobs never wait.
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
from jitree.kernels.runtime.cores import usable_cores
from jitree.kernels.runtime.spans import I64
from jitree.kernels.runtime.structs import Struct, call

_SECONDS_TO_COMPILE = 1.5  # About how long the driver takes to compile.


class _Queue(Struct):
    """The tasks of one launch, which the threads take in order."""

    drain: Routine  # `_drain`, which the driver calls by its address.
    routine: Routine  # The work to do for each task.
    jobs: list[Struct]  # One for each thread.
    next_task: I64  # One shared counter.
    end: int  # One past the last task.


@routine
def _drain(queue: _Queue, thread: int) -> None:
    """Run tasks on one thread until none is left."""
    task = fetch_add(queue.next_task, 0, 1)
    while task < queue.end:
        call(queue.routine, queue.jobs[thread], task)
        task = fetch_add(queue.next_task, 0, 1)


@partial(routine, parallel=True)
def _on_threads(queue: _Queue, n_threads: int) -> None:
    """The driver, which has each of Numba's threads drain the queue."""
    for thread in prange(n_threads):
        call(queue.drain, queue, np.int64(thread))


def _pool_started() -> bool:
    """Return whether Numba has started its thread pool, without starting it."""
    try:
        numba.threading_layer()
    except ValueError:
        return False
    return True


def _after_fork() -> None:
    global _pool_lock, _pool_is_inherited
    _pool_lock = threading.Lock()
    _pool_is_inherited = _pool_started()


_pool_lock = threading.Lock()  # Held by the launch that is using Numba's threads.
_serial_seconds_left = _SECONDS_TO_COMPILE  # How much more work may run on one thread before the driver is compiled.
# `_after_fork` keeps this up to date. The first value covers a fork that came before this module was imported.
_pool_is_inherited = multiprocessing.parent_process() is not None and _pool_started()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def thread_count(n_jobs: int | None) -> int:
    """Return how many threads `n_jobs` stands for: None and -1 are all the usable cores, -2 is all but one, and so on.

    No number exceeds the size of Numba's pool.
    """
    if n_jobs == 1 or _pool_is_inherited:
        return 1
    in_pool = int(numba.get_num_threads() if _pool_started() else numba.config.NUMBA_NUM_THREADS)
    if n_jobs is None:
        return min(in_pool, usable_cores())
    wanted = n_jobs if n_jobs > 0 else min(in_pool, usable_cores()) + 1 + n_jobs
    return int(max(1, min(in_pool, wanted)))


def launch(work: Routine, job: Struct | Sequence[Struct], tasks: range, n_threads: int) -> None:
    """Run `work(job, task)` for each task. Each thread takes the next task when it comes free.

    A job that has scratch is given as a list, with one job for each thread; its length then overrides `n_threads`.
    Python cannot interrupt a launch, so keep each to a fraction of a second.
    """
    jobs = [job] * max(n_threads, 1) if isinstance(job, Struct) else job
    n_threads = min(len(jobs), len(tasks))
    lock = _pool_lock  # A fork replaces the global, and this call must release the lock that it took.
    if n_threads < 2 or _pool_is_inherited or not lock.acquire(blocking=False):
        for task in tasks:
            work(jobs[0], task)
        return
    try:
        remaining = _run_serially_at_first(work, jobs[0], tasks)
        if remaining:
            next_task = np.array([remaining.start], np.int64)
            queue = _Queue(drain=_drain, routine=work, jobs=jobs, next_task=next_task, end=remaining.stop)
            _on_threads(queue, n_threads)
    finally:
        lock.release()


def _run_serially_at_first(work: Routine, job: Struct, tasks: range) -> range:
    """Run tasks on this thread for as long as the driver is not worth compiling. Return the tasks that remain."""
    global _serial_seconds_left
    is_first_launch = _serial_seconds_left == _SECONDS_TO_COMPILE
    if is_first_launch and _on_threads.load():
        _serial_seconds_left = 0.0
    _ = work.address  # Compile the routine before the clock starts, since threads would not speed that up.
    while tasks and _serial_seconds_left > 0:
        start = time.perf_counter()
        work(job, tasks[0])
        _serial_seconds_left -= time.perf_counter() - start
        tasks = tasks[1:]
    return tasks


def load_driver() -> None:
    """Use threads from now on, even if that means compiling the driver."""
    global _serial_seconds_left
    _ = _on_threads.address
    _ = _drain.address
    _serial_seconds_left = 0.0
