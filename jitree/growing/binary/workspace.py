"""What a learner sets up once: the coded table, the routines, and its workers' scratch.

Everything is sized for the worst case. The system backs only the pages that are written, so what a fit does not use
costs nothing.
"""

import weakref
from collections import deque
from contextlib import suppress
from functools import lru_cache

import numpy as np

from jitree.growing.binary.codes import coded_table
from jitree.growing.binary.routines import TrainingShape, choose_routines
from jitree.growing.binary.settings import LinearTests, RandomTests, Settings
from jitree.growing.training import Training
from jitree.kernels.binary import large_nodes
from jitree.kernels.binary.categorical import by_median, exhaustive
from jitree.kernels.binary.inputs import GrowthLimits, Targets
from jitree.kernels.binary.node import Scans
from jitree.kernels.binary.oblique.linear import new_linear_search
from jitree.kernels.binary.oblique.random_projections import new_random_search
from jitree.kernels.binary.pieces import NO_PIECE
from jitree.kernels.binary.sample import Sample
from jitree.kernels.binary.search.sorted_rows import sort_rows
from jitree.kernels.binary.surrogates.primary import new_surrogate_search
from jitree.kernels.binary.tree_buffer import new_tree_buffer
from jitree.kernels.binary.worker import Routines, Worker
from jitree.kernels.runtime.rooms import Sizes
from jitree.kernels.runtime.spans import reserved, scratch
from jitree.kernels.sampling import Draw
from jitree.kernels.table.code_layout import CodedTable
from jitree.kernels.table.sorting import new_sorter
from jitree.model.bootstrap import Bootstrap

_SHELVED_ROWS = 2048  # up to this many, making a worker takes as long as growing a tree


@lru_cache(2)
def _shelf(sizes: tuple[tuple[str, int], ...]) -> deque[Worker]:
    """Workers that earlier fits have finished with."""
    return deque(maxlen=4)


def _shelve(workers: list[Worker], shelf: deque[Worker]) -> None:
    for worker in workers:
        for name in "table", "targets", "limits":
            worker.node.kept.pop(name, None)  # a worker on the shelf keeps no user's data alive
        for name in "sample", "tree", "extension":
            worker.kept.pop(name, None)
        shelf.append(worker)


def _sizes(settings: Settings, shape: TrainingShape, table: CodedTable) -> Sizes:
    """What the structs' `room`s are measured in."""
    n_sums = shape.n_outputs * max(shape.n_classes, 1)
    n_categories = shape.n_categories and shape.n_categories + 1  # missing values are one more
    return {
        "rows": 1 << shape.n_rows.bit_length() if shape.n_rows < _SHELVED_ROWS else shape.n_rows,
        "columns": shape.n_columns,
        "outputs": shape.n_outputs,
        "classes": shape.n_classes,
        "sums": n_sums,
        "categories": n_categories,
        "sides": shape.is_sparse or settings.categorical_split == "one_vs_rest",
        "medians": settings.criterion.centre == "median",
        "large": shape.is_large,
        "sparse": shape.is_sparse,
        "entries": len(table.sparse.rows) if shape.is_sparse else 0,
        "nodes": 2 * min(settings.max_leaf_nodes or 0, shape.n_rows),
        "subset_sums": exhaustive.LINES * (exhaustive.SUMS + n_sums) * settings.exhaustive_subsets,
        "median_losses": n_categories and by_median.MOST_LOSSES + by_median.FEWEST_GUESSES * (n_categories + 8),
    }


class Workspace:
    def __init__(self, training: Training, settings: Settings, bootstrap: Bootstrap | None, n_threads: int) -> None:
        shape = self.shape = TrainingShape.of(training, bootstrap is not None)
        self._bootstrap = bootstrap
        self._settings = settings
        self._weights = bootstrap.kept_weights if bootstrap else training.weights
        criterion = settings.criterion
        common, for_residuals, for_sums = choose_routines(settings, shape)
        self.table = coded_table(training, settings, n_threads)
        self._routines = Routines(**common, for_residuals=Scans(**for_residuals), for_sums=Scans(**for_sums))
        targets = self._targets = Targets(y=np.ascontiguousarray(training.y), formula=criterion.formula)
        targets.n_outputs = shape.n_outputs
        targets.n_classes = shape.n_classes
        targets.quadratic = criterion.quadratic
        targets.positive = criterion.positive
        self._sizes = _sizes(settings, shape, self.table)
        self._workers: list[Worker] = []
        self._samples: list[tuple[Sample, GrowthLimits]] = []
        is_small = shape.n_rows < _SHELVED_ROWS and shape.n_columns < _SHELVED_ROWS and not shape.is_sparse
        self._shelf = _shelf(tuple(self._sizes.items())) if is_small else deque(maxlen=0)
        weakref.finalize(self, _shelve, self._workers, self._shelf).atexit = False

    def workers(self, count: int, n_trees: int) -> list[Worker]:
        """Idle workers, of which so many can start a tree. Scratch is made when it is first needed."""
        self._workers += [self._new_worker() for _ in range(count - len(self._workers))]
        self._samples += [(self._new_sample(), self._new_limits()) for _ in range(n_trees - len(self._samples))]
        for index, worker in enumerate(self._workers[:count]):
            worker.sample, worker.node.limits = self._samples[index % n_trees]
            worker.tree = new_tree_buffer()
            worker.piece = NO_PIECE
            worker.height = 0
            worker.rows_done = 0
            if worker.frontier is not None:
                worker.frontier.size = 0  # the last call may have been interrupted
        return self._workers[:count]

    def _new_limits(self) -> GrowthLimits:
        settings = self._settings
        return GrowthLimits(
            max_depth=settings.max_depth,
            max_leaves=self._sizes["nodes"] // 2,
            min_split=max(settings.min_samples_split, 2 * settings.min_samples_leaf),
            min_leaf=settings.min_samples_leaf,
            min_weight_fraction=settings.min_weight_fraction_leaf,
            min_decrease=settings.min_impurity_decrease,
            monotonic=np.empty(0, np.int32) if settings.monotonic is None else settings.monotonic,
            one_vs_rest=settings.categorical_split == "one_vs_rest",
            discount_subsets=settings.discount_subsets and self.shape.n_categories > 0,
            stable_ties=settings.stable_ties,
            favours_light=settings.favours_light,
        )

    def _new_sample(self) -> Sample:
        capacity = self.shape.n_rows + 32
        sample = Sample(capacity=capacity, draw=Draw(n_rows=self.shape.n_rows))
        sample.rows = reserved(2 * capacity, np.int32, huge_pages=True)
        sample.pairs = reserved(4 * capacity, np.float64, huge_pages=True)
        if self._bootstrap is not None:
            root_spare_rows = sample.rows[capacity:].view(np.uint32)
            sample.draw = self._bootstrap.draw(root_spare_rows)
            sample.balanced = self._bootstrap.balanced
            sample.class_draws = scratch(self._sizes["sums"], np.float64)
        if self._weights is not None:
            sample.weights = np.ascontiguousarray(self._weights)
        return sample

    def _blank_worker(self) -> Worker:
        with suppress(IndexError):
            return self._shelf.pop()
        worker = Worker.with_room(self._sizes, sorter=new_sorter(self._sizes["rows"]))
        worker.run.sorter = worker.sorter
        worker.run.sort_rows = sort_rows
        for number, slot in enumerate(worker.slots):
            slot.number = number
        return worker

    def _new_searcher(self, n_candidates: int, max_features: int, shuffle: bool) -> Worker:
        """A worker that can search a node's columns, but has no tree."""
        worker = self._blank_worker()
        worker.routines = self._routines
        worker.node.table = self.table
        worker.node.targets = self._targets
        worker.team.fewest_rows = large_nodes.FEWEST_ROWS * self.shape.is_large
        draw = worker.draw
        draw.n_candidates = n_candidates
        draw.max_features = max_features
        draw.shuffle = shuffle
        draw.columns[: self.shape.n_columns] = np.arange(self.shape.n_columns)
        return worker

    def _new_worker(self) -> Worker:
        settings = self._settings
        sizes = self._sizes
        n_columns = self.shape.n_columns
        tests = self._settings.oblique
        n_candidates = (
            settings.max_features if settings.feature_sampling == "tree" else settings.tree_features or n_columns
        )
        shuffle = settings.shuffle_columns or settings.max_features < n_columns or isinstance(tests, RandomTests)
        worker = self._new_searcher(n_candidates, settings.max_features, shuffle)
        if isinstance(tests, LinearTests):
            worker.extension = new_linear_search(sizes, tests.max_terms, tests.regularization)
        elif isinstance(tests, RandomTests):
            worker.extension = new_random_search(sizes, n_candidates, tests.max_terms, tests.n_projections)
        elif settings.missing == "surrogate":
            worker.extension = new_surrogate_search(sizes, self._new_searcher(1, 1, False))
        return worker
