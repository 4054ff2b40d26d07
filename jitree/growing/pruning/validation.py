"""Setting validation rows aside, and the two methods that judge each split by them: pre- and reduced-error pruning."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from jitree.growing.folds import independent_rows, row_pairs, with_copies
from jitree.growing.pruning.outcome import Pruned, PruningCurve, PruningLog
from jitree.growing.pruning.validation_loss import ValidationLoss, unit_for
from jitree.growing.training import Training
from jitree.kernels.pruning.validation import CLOSE_IF_BETTER, OPEN_IF_BETTER
from jitree.metrics import Metric
from jitree.model.flat_tree import FlatTree


def _shuffled_by_class(training: Training, seed: int) -> np.ndarray:
    """Return the independent rows, shuffled and then grouped by class, so that every kth row is stratified."""
    rows = independent_rows(training)
    if len(rows) < 2:
        raise ValueError("Pruning has to set rows aside, but there is only 1 sample. Pass X_val and y_val.")
    rows = check_random_state(seed).permutation(rows)
    if not training.target.classes:
        return rows
    return rows[np.argsort(training.y[rows, 0], kind="stable")]


def _split_rows(training: Training, rows: np.ndarray, is_held_out: np.ndarray) -> tuple[Training, Training]:
    kept = with_copies(training, rows[~is_held_out])
    held_out = with_copies(training, rows[is_held_out])
    return training.take(kept), training.take(held_out)


def hold_out(training: Training, fraction: float, seed: int) -> tuple[Training, Training]:
    """Return the rows to grow on and the rows to validate on, with at least one row in each."""
    rows = _shuffled_by_class(training, seed)
    n_held_out = min(max(round(fraction * len(rows)), 1), len(rows) - 1)
    # Divide the rows into that many equal parts, and hold out the middle row of each.
    middles = (2 * np.arange(n_held_out) + 1) * len(rows) // (2 * n_held_out)
    is_held_out = np.zeros(len(rows), bool)
    is_held_out[middles] = True
    return _split_rows(training, rows, is_held_out)


def folds(training: Training, cv: Any, seed: int) -> Iterator[tuple[Training, Training]]:
    """Yield each fold's rows to grow on and rows to validate on.

    `cv` is a number of folds, a scikit-learn splitter or a list of (train, test) rows.
    """
    if isinstance(cv, Integral):
        rows = _shuffled_by_class(training, seed)
        fold_of_row = np.arange(len(rows)) % int(cv)
        for fold in range(min(int(cv), len(rows))):
            yield _split_rows(training, rows, fold_of_row == fold)
        return
    for train, test in row_pairs(training, cv, seed):
        yield training.take(train), training.take(test)


def by_validation(tree: FlatTree, rows: Training, metric: Metric, top_down: bool) -> Pruned:
    """Prune a grown tree split by split, making only the changes that strictly lower the loss on these rows.

    Pre-pruning (`top_down`) starts from the root alone, and opens splits. Reduced-error pruning starts from the whole
    tree, and closes them.
    """
    validation = ValidationLoss(tree, rows, metric, unit_for(tree, rows), root_only=top_down)
    splits = np.flatnonzero(tree.children[:, 1])  # Parents come before their children.
    if top_down:
        change = -validation.decide(splits, OPEN_IF_BETTER)
    else:
        splits = splits[::-1]
        change = validation.decide(splits, CLOSE_IF_BETTER)
    was_reached = ~np.isnan(change)
    splits = splits[was_reached]
    change = change[was_reached]  # what toggling each split would add to the loss

    toggled = change < 0
    pruned = ~toggled if top_down else toggled
    collapse = np.zeros(tree.node_count, bool)
    collapse[splits[pruned]] = True
    pruned_tree, _ = tree.pruned(collapse)

    losses = validation.first_loss + np.append(0.0, np.cumsum(np.where(toggled, change, 0.0)))
    before = losses[:-1]
    log = PruningLog(tree, splits, validation.score(before), validation.score(before + change), pruned)
    leaves = _leaves_after_opening(tree, splits, toggled) if top_down else _leaves_after_closing(tree, splits, toggled)
    curve = PruningCurve(validation.measure, leaves, validation.score(losses[np.append(True, toggled)]))
    return Pruned(pruned_tree, log, curve)


def _leaves_after_opening(tree: FlatTree, splits: np.ndarray, opened: np.ndarray) -> np.ndarray:
    """Return the number of leaves at the start, and after each of the `splits` that was opened."""
    leaves_added = tree.children[splits[opened], 1] - 1
    return 1 + np.append(0, np.cumsum(leaves_added))


def _leaves_after_closing(tree: FlatTree, splits: np.ndarray, closed: np.ndarray) -> np.ndarray:
    """Return the number of leaves at the start, and after each of the `splits` that was closed. Children come first."""
    parents = tree.parents()[splits].tolist()
    child_counts = tree.children[splits, 1].tolist()
    added_below = [0] * tree.node_count  # the leaves that the open splits under each node add
    leaves_lost = []
    for node, parent, n_children, is_closed in zip(
        splits.tolist(), parents, child_counts, closed.tolist(), strict=True
    ):
        added = added_below[node] + n_children - 1
        if is_closed:
            leaves_lost.append(added)
        else:
            added_below[parent] += added
    return tree.n_leaves - np.append(0, np.cumsum(leaves_lost))
