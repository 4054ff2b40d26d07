"""Running the workers in time slices of a fraction of a second.

Between slices Python collects the finished trees, makes room for more, draws progress bars and lets Ctrl-C through.
"""

import numpy as np

from jitree.growing.binary.arena import Arena, Capacity
from jitree.kernels.binary import pool
from jitree.kernels.binary.subtrees import NO_SUBTREE, SUBTREE, SubtreeLog
from jitree.kernels.binary.tree_buffer import COUNTERS, DETAILS, NODES, new_tree_buffer
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.atomics import FLAG_STRIDE
from jitree.kernels.runtime.launch import launch
from jitree.kernels.runtime.spans import lazy_scratch
from jitree.model.splits import Splits
from jitree.model.statistics import Leaves

# The log has room for this many stolen subtrees for each worker, which is far more than are needed. If it does fill up,
# each worker finishes what it has.
_SUBTREES_PER_WORKER = 256
# Trees are copied out of their arenas until they have this many nodes in all, so that a small forest does not keep
# large arenas alive.
_COPIED_NODES = 1 << 15


def _new_log(n_trees: int, n_thieves: int) -> SubtreeLog:
    """Return an empty log, for a pool in which `n_thieves` workers may take over subtrees."""
    length = n_trees + _SUBTREES_PER_WORKER * n_thieves
    log = SubtreeLog(subtrees=np.zeros(length, SUBTREE), count=np.array([n_trees], np.int64))
    log.starts, log.ends = np.zeros((2, length, COUNTERS), np.int64)
    log.n_growing = np.zeros(n_trees, np.int64)
    if n_thieves:
        log.buffers = [new_tree_buffer(details=np.empty(0)) for _ in range(n_thieves)]
    return log


class Slices:
    """The growth of one tree for each seed, a slice at a time. `WorkerPool` describes the last two arguments."""

    def __init__(
        self, workers: list[Worker], seeds: np.ndarray, capacity: Capacity, rows_per_slice: int, fewest_stolen_rows: int
    ) -> None:
        n_trees = len(seeds)
        n_workers = len(workers)
        self._capacity = capacity
        self._is_taken = np.zeros(n_trees, bool)  # for each tree: whether `run` has returned it
        self._n_nodes_taken = 0
        self._trees_per_arena = 2 * n_trees // n_workers + 1  # more trees than one worker is likely to grow
        self._arenas = [
            Arena(worker.tree, capacity, min(self._trees_per_arena, n_trees)) for worker in workers[:n_trees]
        ]

        job = pool.WorkerPool(workers=workers, rows_per_slice=rows_per_slice, fewest_stolen_rows=fewest_stolen_rows)
        job.seeds = np.ascontiguousarray(seeds, np.int64)
        job.signals = np.zeros(pool.SIGNALS, np.int64)
        job.most_nodes = capacity.nodes
        job.most_entries = capacity.entries
        job.most_details = capacity.details
        job.log = _new_log(n_trees, n_workers if n_workers > 1 else 0)
        if n_workers > 1:
            job.give_subtree = pool.give_subtree
            job.wait = pool.wait
        self._pool = job

        states = np.zeros(n_workers * FLAG_STRIDE, np.int64)
        for index, worker in enumerate(workers):
            worker.team.states = states
            worker.team.index = index

    def run(self) -> dict[int, tuple[Splits, Leaves]]:
        """Run one slice, and return the trees that it finished, by number.

        The arrays of a large tree are overwritten in the next slice.
        """
        job = self._pool
        self._make_room()
        job.signals[pool.PAUSE] = 0
        launch(pool.work, job, range(len(job.workers)), len(job.workers))
        is_whole = job.log.subtrees["is_whole"][: len(self._is_taken)]
        finished = (is_whole > self._is_taken).nonzero()[0]  # whole, and not yet taken
        self._is_taken[finished] = True
        return {number: self._take(number) for number in finished.tolist()}

    def count_rows(self) -> int:
        """Return how many rows have reached leaves since the last call."""
        count = sum(worker.rows_done for worker in self._pool.workers)
        for worker in self._pool.workers:
            worker.rows_done = 0
        return count

    def _make_room(self) -> None:
        """Give each worker room for one more tree if it is between trees, and for one more record of a test."""
        job = self._pool
        n_unstarted = len(job.seeds) - job.signals[pool.NEXT_TREE]
        for index, arena in enumerate(self._arenas):
            worker = job.workers[index]
            if n_unstarted > 0 and worker.subtree == NO_SUBTREE and not arena.has_room():
                if self._capacity.is_large:
                    arena.rewind()
                else:
                    arena = Arena(worker.tree, self._capacity, min(self._trees_per_arena, n_unstarted))
                    self._arenas[index] = arena
            arena.reserve_details(self._capacity.details)
        if self._capacity.details and job.give_subtree:
            self._reserve_stolen_details()

    def _reserve_stolen_details(self) -> None:
        """Make room for one more record in each of the arrays that hold the records of stolen subtrees."""
        needed = self._capacity.details
        for buffer in self._pool.log.buffers:
            used = buffer.counters[DETAILS]
            if len(buffer.details) - used <= needed:
                larger = lazy_scratch(2 * (used + needed) + self._capacity.nodes, np.float64)
                larger[:used] = buffer.details[:used]
                buffer.details = larger

    def _take(self, number: int) -> tuple[Splits, Leaves]:
        """Take a finished tree out of the arena of the worker that started it."""
        log = self._pool.log
        first = log.subtrees[number]
        stolen_details = []
        stolen = first["next"] if self._capacity.details else NO_SUBTREE
        while stolen != NO_SUBTREE:
            subtree = log.subtrees[stolen]
            start, end = log.starts[stolen, DETAILS], log.ends[stolen, DETAILS]
            stolen_details.append(log.buffers[subtree["worker"]].details[start:end])
            stolen = subtree["next"]
        counters = log.ends[number].tolist()
        self._n_nodes_taken += counters[NODES]
        copy = self._n_nodes_taken <= _COPIED_NODES
        return self._arenas[first["worker"]].take_tree(counters, stolen_details, copy)
