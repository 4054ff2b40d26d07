"""A tree's loss on validation rows, under any metric, as pruning changes the tree."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from jitree.growing.training import Training
from jitree.kernels.pruning import ranking
from jitree.kernels.pruning import validation as kernels
from jitree.kernels.runtime.compile import Routine
from jitree.kernels.table.matrix import as_matrix
from jitree.metrics import ERROR, Metric
from jitree.model.ensemble import Ensemble
from jitree.model.flat_tree import FlatTree
from jitree.model.units import exact_unit, unscaled


def unit_for(tree: FlatTree, rows: Training) -> float:
    """A unit for the targets in which neither the tree's impurities nor its losses on these rows overflow."""
    return exact_unit(np.append(tree.leaves.value_amount, rows.y))


class ValidationLoss:
    """It starts with the whole tree or, if `folded`, with its root alone. Each row's loss is raised to `power`.

    Losses are of the targets divided by `unit`; `score` and `unscaled` undo that.
    """

    def __init__(
        self, tree: FlatTree, rows: Training, metric: Metric, unit: float, folded: bool = False, power: int = 1
    ) -> None:
        metric.check_rows(rows.y, rows.weights, "a set of validation rows")
        self._metric = metric
        self._unit = unit
        self.measure = "accuracy" if metric is ERROR else metric.title
        self.weights = metric.weights(rows.y, rows.weights)
        n_children = tree.splits.child_counts()
        shape = {"n_children": n_children, "parent": tree.parents().astype(np.int32)}
        shape["closed"] = ((n_children == 0) | folded).astype(np.uint8)
        self._job: Any
        if metric.ranks:
            self._decide, self.first_loss = ranking.decide_by_ranks, self._rank(tree, rows, shape)
        else:
            tree = tree.in_unit(unit)
            rows = replace(rows, y=rows.y / unit)
            self._decide, shared_loss = kernels.decide, self._place(tree, rows, shape | {"power": power})
            self.first_loss = shared_loss + (self._job.own[0] if folded else self._job.own[n_children == 0].sum())

    def _place(self, tree: FlatTree, rows: Training, shape: dict[str, Any]) -> float:
        """Returns the loss of the rows that are shared out."""
        size = tree.node_count
        width = tree.n_outputs * tree.max_n_classes
        metric = self._metric
        counts_errors = metric.classifies and not metric.needs_probabilities  # which needs no share for every class
        self._job = job = kernels.Validation.with_room(
            {"nodes": size, "width": width},
            **shape,
            nodes=tree.nodes,
            value=np.ascontiguousarray(tree.value) if tree.shares_rows or not counts_errors else np.empty(0),
            width=width,
            winners=np.ascontiguousarray(tree.winners if counts_errors else (), np.float64),
            table=as_matrix(rows.X),
            truth=metric.truth(rows.y, tree.max_n_classes),
            weight=self.weights / self.weights.sum(),
            own=np.zeros(size),
            shared_row=np.empty(rows.n_rows, np.int32),
            visit_end=np.zeros(size, np.int64),
        )
        self._run(kernels.place_rows, rows.n_rows)
        n_visits = job.visit_end.sum()
        job.visit_end = np.cumsum(job.visit_end) - job.visit_end
        job.visitor = np.empty(n_visits, np.int32)
        job.visit_share = np.empty(n_visits)
        job.mixture, job.current = np.zeros(job.n_shared * width), job.own.copy()
        self._run(kernels.list_visits, job.n_shared)
        return job.shared_loss

    def _rank(self, tree: FlatTree, rows: Training, shape: dict[str, Any]) -> float:
        """A row that would be shared out follows the heaviest branch."""
        size = tree.node_count
        ends = Ensemble([tree]).rowwise.ends(rows.X, 1, 0)[:, 0]
        weights = ERROR.weights(rows.y, rows.weights)
        codes = rows.y[:, 0].astype(np.intp) + 1
        by_class = sparse.csr_array((weights, (np.arange(rows.n_rows), codes)), (rows.n_rows, tree.max_n_classes + 1))
        reached = (tree.paths_to(ends).T @ by_class).toarray()  # (nodes, 1 + classes), the first for unknown ones
        whole = reached.sum(axis=1)
        classes = []
        for code in np.flatnonzero(reached[0, 1:]):
            own = reached[:, code + 1]
            others = whole - reached[:, code + 1]
            chances = -tree.value[:, 0, 1] if code == 0 and tree.max_n_classes == 2 else tree.value[:, 0, code]
            ranked = ranking.RankedClass(own=own / own[0], others=others / others[0])
            ranked.rank = np.unique(chances, return_inverse=True)[1].astype(np.int32) + 1
            ranked.own_sums, ranked.other_sums = np.zeros((2, size + 1))
            classes.append(ranked)
        self._job = ranking.RankedLeaves.with_room(
            {"nodes": size}, **shape, first_child=tree.splits.link, classes=classes
        )
        ranking.rank_leaves(self._job)
        return self._job.loss

    def _run(self, work: Routine, count: int) -> None:
        self._job.position = 0
        while self._job.position < count:
            work(self._job)

    def decide(self, order: np.ndarray, policy: int) -> np.ndarray:
        """For each split in turn, how much more is lost with it closed than open; NaN under a closed one."""
        job = self._job
        job.order = order.astype(np.int32)
        job.policy = policy
        job.change = np.full(len(order), np.nan)
        self._run(self._decide, len(order))
        return job.change

    def unscaled(self, loss: np.ndarray) -> np.ndarray:
        return unscaled(loss, self._unit, self._metric.unit_power)

    def score(self, loss: np.ndarray) -> np.ndarray:
        return np.clip(1.0 - loss, 0.0, 1.0) if self._metric is ERROR else self.unscaled(np.maximum(loss, 0.0))
