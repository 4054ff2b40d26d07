"""What a learner sets up once: the coded table, the routines, and its workers with their scratch.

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
from jitree.kernels.binary.sample import Sample
from jitree.kernels.binary.search.sorted_rows import sort_rows
from jitree.kernels.binary.subtrees import NO_SUBTREE
from jitree.kernels.binary.surrogates.primary import new_surrogate_search
from jitree.kernels.binary.tree_buffer import new_tree_buffer
from jitree.kernels.binary.worker import Routines, Worker
from jitree.kernels.runtime.scratch_layout import Sizes
from jitree.kernels.runtime.spans import lazy_scratch, scratch
from jitree.kernels.sampling import Draw
from jitree.kernels.table.code_layout import CodedTable
from jitree.kernels.table.sorting import new_sorter
from jitree.model.bootstrap import Bootstrap

# On a table with fewer rows than this, making a worker takes as long as growing a tree. So the workers of such fits are
# cached for later ones, unless the table is sparse or has this many columns.
_CACHED_WORKER_ROWS = 2048
_SAMPLE_PADDING = 32  # rows after each of a sample's buffers, so that a SIMD vector may run past the last one


@lru_cache(2)
def _worker_cache(sizes: tuple[tuple[str, int], ...]) -> deque[Worker]:
    """Return the workers, with scratch of these sizes, that earlier fits have finished with."""
    return deque(maxlen=4)


def _return_to_cache(workers: list[Worker], cache: deque[Worker]) -> None:
    """Cache the workers, without their references to the fit, so that they keep none of the user's data alive."""
    for worker in workers:
        for name in "table", "targets", "limits":
            worker.node.kept.pop(name, None)
        for name in "sample", "tree", "extension":
            worker.kept.pop(name, None)
        cache.append(worker)


def _sizes(settings: Settings, shape: TrainingShape, table: CodedTable) -> Sizes:
    """Return the named sizes of the structs' scratch fields. A field of size 0 or False is left out."""
    n_rows = shape.n_rows
    if n_rows < _CACHED_WORKER_ROWS:
        n_rows = 1 << n_rows.bit_length()  # rounded up, so that tables of similar sizes can use the same workers
    n_sums = shape.n_outputs * max(shape.n_classes, 1)
    n_categories = shape.n_categories + 1 if shape.n_categories else 0  # missing values are one more
    n_subset_sums = exhaustive.LINES * (exhaustive.SUMS + n_sums)
    n_median_losses = by_median.MOST_LOSSES + by_median.FEWEST_GUESSES * (n_categories + 8)
    return {
        "rows": n_rows,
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
        "nodes": 2 * min(settings.max_leaf_nodes or 0, shape.n_rows),  # only best-first (leaf-wise) growth needs them
        "subset_sums": n_subset_sums if settings.exhaustive_subsets else 0,
        "median_losses": n_median_losses if n_categories else 0,
    }


class Workspace:
    def __init__(self, training: Training, settings: Settings, bootstrap: Bootstrap | None, n_threads: int) -> None:
        shape = TrainingShape.of(training, bootstrap is not None)
        self.shape = shape
        self._bootstrap = bootstrap
        self._settings = settings
        self._weights = bootstrap.kept_weights if bootstrap else training.weights

        common, for_residuals, for_sums = choose_routines(settings, shape)
        self.table = coded_table(training, settings, n_threads)
        self._routines = Routines(**common, for_residuals=Scans(**for_residuals), for_sums=Scans(**for_sums))
        self._targets = Targets(
            y=np.ascontiguousarray(training.y),
            n_outputs=shape.n_outputs,
            n_classes=shape.n_classes,
            formula=settings.criterion.formula,
            quadratic=settings.criterion.quadratic,
            positive=settings.criterion.positive,
        )

        self._sizes = _sizes(settings, shape, self.table)
        self._workers: list[Worker] = []
        self._samples: list[tuple[Sample, GrowthLimits]] = []  # one for each tree that can be growing at once
        is_small = shape.n_rows < _CACHED_WORKER_ROWS and shape.n_columns < _CACHED_WORKER_ROWS and not shape.is_sparse
        self._cache = _worker_cache(tuple(self._sizes.items())) if is_small else deque(maxlen=0)
        finalizer = weakref.finalize(self, _return_to_cache, self._workers, self._cache)
        finalizer.atexit = False

    def workers(self, count: int, n_trees: int) -> list[Worker]:
        """Return `count` idle workers, making any that are new.

        Only the first `n_trees` have samples of their own, and so may start trees. The others can only help.
        """
        self._workers += [self._new_worker() for _ in range(count - len(self._workers))]
        self._samples += [(self._new_sample(), self._new_limits()) for _ in range(n_trees - len(self._samples))]
        for index, worker in enumerate(self._workers[:count]):
            worker.sample, worker.node.limits = self._samples[index % n_trees]
            worker.tree = new_tree_buffer()
            worker.subtree = NO_SUBTREE
            worker.stack_height = 0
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
        capacity = self.shape.n_rows + _SAMPLE_PADDING
        sample = Sample(capacity=capacity, draw=Draw(n_rows=self.shape.n_rows))
        sample.rows = lazy_scratch(2 * capacity, np.int32, huge_pages=True)
        sample.pairs = lazy_scratch(4 * capacity, np.float64, huge_pages=True)
        if self._bootstrap is not None:
            root_spare_rows = sample.rows[capacity:].view(np.uint32)  # they hold the draw's counts: see `Sample`
            sample.draw = self._bootstrap.draw(root_spare_rows)
            sample.balanced = self._bootstrap.balanced
            sample.class_weights = scratch(self._sizes["sums"], np.float64)
        if self._weights is not None:
            sample.weights = np.ascontiguousarray(self._weights)
        return sample

    def _blank_worker(self) -> Worker:
        """Return a worker that has its scratch but knows nothing of this fit, from the cache if possible."""
        with suppress(IndexError):
            return self._cache.pop()
        worker = Worker.with_scratch(self._sizes, sorter=new_sorter(self._sizes["rows"]))
        worker.run.sorter = worker.sorter
        worker.run.sort_rows = sort_rows
        for number, split_keys in enumerate(worker.split_keys):
            split_keys.number = number
        return worker

    def _new_searcher(self, n_candidates: int, max_features: int, shuffle: bool) -> Worker:
        """Return a worker that can search a node's columns, but has no sample and no tree."""
        worker = self._blank_worker()
        worker.routines = self._routines
        worker.node.table = self.table
        worker.node.targets = self._targets
        worker.team.fewest_rows = large_nodes.FEWEST_ROWS if self.shape.is_large else 0
        draw = worker.draw
        draw.n_candidates = n_candidates
        draw.max_features = max_features
        draw.shuffle = shuffle
        draw.columns[: self.shape.n_columns] = np.arange(self.shape.n_columns)
        return worker

    def _new_worker(self) -> Worker:
        """Return a searcher with this fit's feature subsampling, and with any oblique or surrogate search."""
        settings = self._settings
        sizes = self._sizes
        oblique = settings.oblique
        n_columns = self.shape.n_columns
        if settings.feature_sampling == "tree":
            n_candidates = settings.max_features
        else:
            n_candidates = settings.tree_features or n_columns
        shuffle = settings.shuffle_columns or settings.max_features < n_columns or isinstance(oblique, RandomTests)
        worker = self._new_searcher(n_candidates, settings.max_features, shuffle)
        if isinstance(oblique, LinearTests):
            worker.extension = new_linear_search(sizes, oblique.max_terms, oblique.regularization)
        elif isinstance(oblique, RandomTests):
            worker.extension = new_random_search(sizes, n_candidates, oblique.max_terms, oblique.n_projections)
        elif settings.missing == "surrogate":
            probe = self._new_searcher(n_candidates=1, max_features=1, shuffle=False)
            worker.extension = new_surrogate_search(sizes, probe)
        return worker
