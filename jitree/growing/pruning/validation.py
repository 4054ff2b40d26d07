"""Setting rows aside, and the two methods that prune node by node."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from jitree.growing.folds import row_pairs
from jitree.growing.pruning.outcome import Log, Pruned, PruningCurve
from jitree.growing.pruning.validation_loss import ValidationLoss, unit_for
from jitree.growing.training import Training
from jitree.kernels.pruning import validation as kernels
from jitree.metrics import Metric
from jitree.model.flat_tree import FlatTree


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
    for kept, held in row_pairs(training, cv, seed):
        yield training.take(kept), training.take(held)


def by_validation(tree: FlatTree, rows: Training, metric: Metric, top_down: bool) -> Pruned:
    """Pre-pruning opens a split only if that is strictly better; reduced-error pruning closes one only if it is."""
    validation = ValidationLoss(tree, rows, metric, unit_for(tree, rows), folded=top_down)
    order = np.flatnonzero(tree.children[:, 1])
    order = order if top_down else order[::-1]
    change = validation.decide(order, kernels.OPEN_IF_BETTER if top_down else kernels.CLOSE_IF_BETTER)
    order = order[~np.isnan(change)]
    change = change[~np.isnan(change)] * (-1 if top_down else 1)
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
    below = [0] * tree.node_count
    lost = []
    for node, parent, own, is_closed in zip(
        *(part.tolist() for part in (order, tree.parents()[order], added, closed)), strict=True
    ):
        if is_closed:
            lost.append(below[node] + own)
        else:
            below[parent] += below[node] + own
    return lost
