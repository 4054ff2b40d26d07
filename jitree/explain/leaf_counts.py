"""Recognising training rows for a model that has no fingerprint, such as an imported one, by its leaves' row counts.

New rows fill each leaf at random: some fuller than training did, and some emptier. Training rows overfill no leaf, and
a table that holds them all leaves none short.
"""

from typing import Any

import numpy as np
from scipy.special import bdtr, bdtrc, gammaln, xlogy

from jitree.data.copies import row_hashes
from jitree.model.fitted import FittedModel
from jitree.model.flat_tree import FlatTree

_MOST_TREES = 20
_LOG_UNLIKELY = np.log(1e-9)  # This is so low because the trees are not independent.


def _training_counts(tree: FlatTree, n_rows: int, is_first: bool) -> np.ndarray | None:
    """Return the number of training rows in each leaf, or None if it is not known.

    XGBoost keeps only the sums of hessians. They are counts under squared error. In a first tree all rows have the same
    hessian, so the sums are in proportion to the counts, if training had `n_rows`.
    """
    leaves = tree.leaves
    if leaves.n_rows.any():
        return leaves.n_rows
    candidates = [leaves.weight * n_rows / leaves.weight.sum()] if is_first else []
    for counts in [*candidates, leaves.weight]:
        if np.allclose(counts, np.rint(counts), rtol=1e-6, atol=1e-3):
            return np.rint(counts).astype(np.int64)
    return None


def _log_chance(counts: np.ndarray, trained: np.ndarray) -> float | None:
    """Return the log of the chance that new rows fill the leaves so like training rows, or None if these do not."""
    n_rows = counts.sum()
    shares = trained / trained.sum()
    if np.array_equal(counts, trained):  # The multinomial probability of just these counts.
        return float(gammaln(n_rows + 1) + np.sum(xlogy(counts, shares) - gammaln(counts + 1)))
    # The leaves compete for the rows, so the product of their binomial chances is an upper bound.
    if (counts <= trained).all():
        return float(np.log(bdtr(np.minimum(trained, n_rows), n_rows, shares)).sum())
    if (counts >= trained).all():
        return float(np.log(bdtrc(trained - 1, n_rows, shares)).sum())
    return None


def fills_leaves_as_trained(model: FittedModel, X: Any) -> bool:
    """Return whether a table of features is, beyond doubt, all training rows, or holds all of those."""
    n_rows = X.shape[0]
    if len(np.unique(row_hashes(X))) <= n_rows / 2:  # A designed grid of repeats fills the leaves alike every time.
        return False
    n_trees = len(model.trees)
    log_chances = {}  # By the training counts, so that trees with the same leaves count once.
    for index in np.unique(np.linspace(0, n_trees - 1, _MOST_TREES).astype(int)).tolist():
        member = model.member(index).quiet()
        (tree,) = member.trees
        trained = _training_counts(tree, n_rows, is_first=index == 0)
        if trained is None or not trained.any():
            continue
        leaves = ~tree.splits.link[member.ends(X)[:, 0]]
        log_chance = _log_chance(np.bincount(leaves, minlength=tree.n_leaves), trained)
        if log_chance is None:
            return False
        log_chances[trained.tobytes()] = log_chance
    return sum(log_chances.values()) < _LOG_UNLIKELY
