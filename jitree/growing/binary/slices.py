"""Launching workers for a fraction of a second at a time, which gives progress bars and lets Ctrl-C through."""

import numpy as np

from jitree.growing.binary.arena import Arena, Capacity
from jitree.kernels.binary import pool
from jitree.kernels.binary.pieces import NO_PIECE, PIECE, PieceLog
from jitree.kernels.binary.tree_buffer import COUNTERS, DETAILS, NODES, new_tree_buffer
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.atomics import APART
from jitree.kernels.runtime.launch import launch
from jitree.kernels.runtime.spans import reserved
from jitree.model.splits import Splits
from jitree.model.statistics import Leaves

_PIECES_PER_WORKER = 256  # far more than are lent; after that, each finishes what it has
_COPIED_NODES = 1 << 15  # the first trees are copied out, so that a small forest does not keep large arenas alive


def _new_log(n_trees: int, n_helpers: int) -> PieceLog:
    length = n_trees + _PIECES_PER_WORKER * n_helpers
    log = PieceLog(pieces=np.zeros(length, PIECE), count=np.array([n_trees], np.int64))
    log.starts, log.ends = np.zeros((2, length, COUNTERS), np.int64)
    log.n_open = np.zeros(n_trees, np.int64)
    if n_helpers:
        log.trees = [new_tree_buffer(details=np.empty(0)) for _ in range(n_helpers)]
    return log


class Slices:
    """One call's trees. A worker calls a pause after visiting `effort` rows, and lends no fewer than `fewest_lent`."""

    def __init__(
        self, workers: list[Worker], seeds: np.ndarray, capacity: Capacity, effort: int, fewest_lent: int
    ) -> None:
        self._capacity = capacity
        self._taken = np.zeros(len(seeds), bool)
        self._n_nodes, self._share = 0, 2 * len(seeds) // len(workers) + 1  # more trees than a worker is likely to grow
        self._arenas = [Arena(worker.tree, capacity, min(self._share, len(seeds))) for worker in workers[: len(seeds)]]
        job = self._pool = pool.WorkerPool(workers=workers, effort=effort, fewest_lent=fewest_lent)
        job.seeds = np.ascontiguousarray(seeds, np.int64)
        job.signals = np.zeros(pool.SIGNALS, np.int64)
        job.most_nodes, job.most_entries, job.most_details = capacity[:3]
        job.log = _new_log(len(seeds), len(workers) if len(workers) > 1 else 0)
        if len(workers) > 1:
            job.lend = pool.lend
            job.wait = pool.wait
        states = np.zeros(len(workers) * APART, np.int64)
        for index, worker in enumerate(workers):
            worker.team.states = states
            worker.team.index = index

    def run(self) -> dict[int, tuple[Splits, Leaves]]:
        """Launch a slice, and give the trees that it finished, by number. Large ones are overwritten in the next."""
        job = self._pool
        self._make_room()
        job.signals[pool.PAUSE] = 0
        launch(pool.work, job, range(len(job.workers)), len(job.workers))
        finished = (job.log.pieces["is_whole"][: len(self._taken)] > self._taken).nonzero()[0]
        self._taken[finished] = True
        return {number: self._take(number) for number in finished.tolist()}

    def count_rows(self) -> int:
        """Those that have reached leaves since the last call."""
        count = sum(worker.rows_done for worker in self._pool.workers)
        for worker in self._pool.workers:
            worker.rows_done = 0
        return count

    def _make_room(self) -> None:
        job = self._pool
        needed = self._capacity.details
        n_waiting = len(job.seeds) - job.signals[pool.NEXT_TREE]
        for index, arena in enumerate(self._arenas):
            worker = job.workers[index]
            if n_waiting > 0 and worker.piece == NO_PIECE and not arena.has_room():
                if self._capacity.is_large:
                    arena.rewind()
                else:
                    arena = self._arenas[index] = Arena(worker.tree, self._capacity, min(self._share, n_waiting))
            arena.reserve_details(needed)
        for tree in job.log.trees if needed and job.lend else ():
            used = tree.counters[DETAILS]
            if len(tree.details) - used <= needed:
                larger = reserved(2 * (used + needed) + self._capacity.nodes, np.float64)
                larger[:used], tree.details = tree.details[:used], larger

    def _take(self, number: int) -> tuple[Splits, Leaves]:
        log = self._pool.log
        lent = []
        piece = first = log.pieces[number]
        while self._capacity.details and (later := piece["next"]) != NO_PIECE:
            piece = log.pieces[later]
            lent.append(log.trees[piece["worker"]].details[log.starts[later, DETAILS] : log.ends[later, DETAILS]])
        counters = log.ends[number].tolist()
        self._n_nodes += counters[NODES]
        return self._arenas[first["worker"]].take_tree(counters, lent, self._n_nodes <= _COPIED_NODES)
