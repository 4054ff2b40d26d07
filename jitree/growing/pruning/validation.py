"""Setting rows aside, scoring a tree on them as it changes, and the two methods that prune node by node."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from jitree.growing.pruning.outcome import Log, Pruned, PruningCurve
from jitree.growing.training import Training
from jitree.kernels.pruning import validation as kernels
from jitree.kernels.runtime.compile import Routine
from jitree.kernels.table.matrix import as_matrix
from jitree.model.flat_tree import FlatTree
from jitree.model.units import exact_unit, unscaled

_MEASURES = {
    kernels.MISCLASSIFIED: "accuracy",
    kernels.SQUARED: "mean squared error",
    kernels.ABSOLUTE: "mean absolute error",
}


def _shuffled(training: Training, seed: int) -> np.ndarray:
    """The rows that have weight, in random order but grouped by class, so that every kth makes a stratified part."""
    rows = np.arange(training.n_rows) if training.weights is None else np.flatnonzero(training.weights)
    if len(rows) < 2:
        raise ValueError("Pruning has to set rows aside, but there is only 1 sample. Pass X_val and y_val.")
    rows = check_random_state(seed).permutation(rows)
    return rows[np.argsort(training.y[rows, 0], kind="stable")] if training.target.classes else rows


def _parted(training: Training, rows: np.ndarray, held: np.ndarray) -> tuple[Training, Training]:
    return training.take(np.sort(rows[~held])), training.take(np.sort(rows[held]))


def hold_out(training: Training, fraction: float, seed: int) -> tuple[Training, Training]:
    """The rows to grow on, and those to validate on."""
    rows = _shuffled(training, seed)
    count = min(max(round(fraction * len(rows)), 1), len(rows) - 1)
    held = np.zeros(len(rows), bool)
    held[(2 * np.arange(count) + 1) * len(rows) // (2 * count)] = True
    return _parted(training, rows, held)


def folds(training: Training, cv: Any, seed: int) -> Iterator[tuple[Training, Training]]:
    """The same for each fold. `cv` is a number of them, a scikit-learn splitter or a list of pairs of rows."""
    if isinstance(cv, Integral):
        rows = _shuffled(training, seed)
        for fold in range(min(int(cv), len(rows))):
            yield _parted(training, rows, np.arange(len(rows)) % int(cv) == fold)
        return
    pairs = cv if isinstance(cv, list) else list(cv.split(training.X, training.y[:, 0]))
    weights = np.ones(training.n_rows) if training.weights is None else training.weights
    if not pairs or not all(weights[kept].any() and weights[held].any() for kept, held in pairs):
        raise ValueError("cv must give at least one fold, each with rows to grow on and rows to validate on.")
    for kept, held in pairs:
        yield training.take(kept), training.take(held)


def unit_for(tree: FlatTree, rows: Training) -> float:
    """A unit for the targets in which neither the tree's impurities nor its losses on these rows overflow."""
    return exact_unit(np.append(tree.leaves.value_amount, rows.y))


class ValidationLoss:
    """A tree's mean loss on some rows. It starts whole or, if `folded`, as its root alone.

    Losses are of the targets divided by `unit`; `score` and `unscaled` undo that.
    """

    def __init__(self, tree: FlatTree, rows: Training, unit: float, folded: bool = False, power: int = 1) -> None:
        tree, rows, self._unit = tree.in_unit(unit), replace(rows, y=rows.y / unit), unit
        size, width, self.classifies = tree.node_count, tree.n_outputs * tree.max_n_classes, tree.criterion.classifies
        measure = kernels.ABSOLUTE if tree.criterion.centre == "median" else kernels.SQUARED
        weights = np.ones(rows.n_rows) if rows.weights is None else rows.weights
        n_children = tree.splits.child_counts()
        self._job = job = kernels.Validation.with_room(
            {"nodes": size, "width": width},
            nodes=tree.nodes,
            n_children=n_children,
            parent=tree.parents().astype(np.int32),
            value=np.ascontiguousarray(tree.value) if tree.shares_rows else np.empty(0),  # only mixtures read it
            width=width,
            answer=np.ascontiguousarray(tree.winners if self.classifies else tree.value, np.float64),
            n_outputs=tree.n_outputs,
            table=as_matrix(rows.X),
            truth=np.ascontiguousarray(rows.y),
            weight=weights / weights.sum(),
            measure=kernels.MISCLASSIFIED if self.classifies else measure,
            power=power,
            closed=((n_children == 0) | folded).astype(np.uint8),
            own=np.zeros(size),
            shared_row=np.empty(rows.n_rows, np.int32),
            visit_end=np.zeros(size, np.int64),
        )
        self._run(kernels.place_rows, rows.n_rows)
        n_visits = job.visit_end.sum()
        job.visit_end = np.cumsum(job.visit_end) - job.visit_end
        job.visitor, job.visit_share = np.empty(n_visits, np.int32), np.empty(n_visits)
        job.mixture, job.current = np.zeros(job.n_shared * width), job.own.copy()
        self._run(kernels.list_visits, job.n_shared)
        self.first_loss = job.shared_loss + (job.own[0] if folded else job.own[n_children == 0].sum())
        self.measure = _MEASURES[job.measure]

    def _run(self, work: Routine, count: int) -> None:
        self._job.position = 0
        while self._job.position < count:
            work(self._job)

    def decide(self, order: np.ndarray, policy: int) -> np.ndarray:
        """For each split in turn, how much more is lost with it closed than open; NaN under a closed one."""
        job = self._job
        job.order, job.policy, job.change = order.astype(np.int32), policy, np.full(len(order), np.nan)
        self._run(kernels.decide, len(order))
        return job.change

    def unscaled(self, loss: np.ndarray) -> np.ndarray:
        return unscaled(loss, self._unit, 2 if self._job.measure == kernels.SQUARED else 1)

    def score(self, loss: np.ndarray) -> np.ndarray:
        return np.clip(1.0 - loss, 0.0, 1.0) if self.classifies else self.unscaled(np.maximum(loss, 0.0))


def by_validation(tree: FlatTree, rows: Training, top_down: bool) -> Pruned:
    """Pre-pruning opens a split only if that is strictly better; reduced-error pruning closes one only if it is."""
    validation = ValidationLoss(tree, rows, unit_for(tree, rows), folded=top_down)
    order = np.flatnonzero(tree.children[:, 1])
    order = order if top_down else order[::-1]
    change = validation.decide(order, kernels.OPEN_IF_BETTER if top_down else kernels.CLOSE_IF_BETTER)
    order, change = order[~np.isnan(change)], change[~np.isnan(change)] * (-1 if top_down else 1)
    acted = change < 0
    losses = validation.first_loss + np.append(0.0, np.cumsum(change * acted))
    pruned = acted != top_down
    collapse = np.zeros(tree.node_count, bool)
    collapse[order[pruned]] = True
    added = tree.children[order, 1] - 1
    if top_down:
        leaves = 1 + np.append(0, np.cumsum(added[acted]))
    else:
        leaves = tree.n_leaves - np.append(0, np.cumsum(_leaves_lost(tree, order, acted, added)))
    return Pruned(
        tree.pruned(collapse)[0],
        Log(tree, order, validation.score(losses[:-1]), validation.score(losses[:-1] + change), pruned),
        PruningCurve(validation.measure, leaves, validation.score(losses[np.append(True, acted)])),
    )


def _leaves_lost(tree: FlatTree, order: np.ndarray, closed: np.ndarray, added: np.ndarray) -> list[int]:
    """How many leaves each closing took away, going from children to parents."""
    below, lost = [0] * tree.node_count, []
    for node, parent, own, is_closed in zip(
        *(part.tolist() for part in (order, tree.parents()[order], added, closed)), strict=True
    ):
        if is_closed:
            lost.append(below[node] + own)
        else:
            below[parent] += below[node] + own
    return lost
