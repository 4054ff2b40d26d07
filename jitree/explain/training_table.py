"""A forest's training table, which the user gives again in order to judge the forest out of bag.

A forest keeps no copy of its table. It can draw each tree's sample again from the tree's seed, but that gives only the
rows' positions. So the rows must be in the same order.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from jitree.growing.text.learning import cross_fitted
from jitree.growing.training import Training
from jitree.model.fitted import FittedModel
from jitree.model.leafmates import leaf_numbers
from jitree.model.out_of_bag import OutOfBagRows

# This share of a tree's sample may be in the wrong leaves, since a value that was rounded on a trip through a file can
# cross a threshold.
_MOST_MISPLACED_SHARE = 0.002


def _misplaced_share(forest: FittedModel, X: Any, tree_index: int) -> float:
    """Send a tree's in-bag rows down it, and return the share by which they overfill the leaves' training counts."""
    tree = forest.trees[tree_index]
    out_of_bag = OutOfBagRows(forest).left_out(tree_index)
    in_bag = X[np.delete(np.arange(X.shape[0]), out_of_bag)]
    if tree.shares_rows and not sparse.issparse(in_bag):
        in_bag = in_bag[~np.isnan(in_bag).any(axis=1)]  # A row with a missing value may end in several leaves.
    n_rows = in_bag.shape[0]
    if not n_rows:
        return 0.0
    leaves = leaf_numbers(forest.part(slice(tree_index, tree_index + 1)), in_bag)[:, 0]
    surplus = np.bincount(leaves, minlength=tree.n_leaves) - tree.leaves.n_rows
    return np.maximum(surplus, 0).sum() / n_rows


def as_trained(forest: FittedModel, inputs: Any, y: np.ndarray, caller: str) -> tuple[FittedModel, Any]:
    """Return the forest, ready to draw its samples again, and the features that it was fitted on.

    It must have out-of-bag rows, and the encoded `inputs` and `y` must seem to be its own. It has their texts.
    """
    bootstrap = forest.sampling.bootstrap
    if bootstrap is None:
        raise ValueError(
            f"{caller} needs out-of-bag rows, but this forest does not know which rows its trees left out: it was "
            "fitted with bootstrap=False, on samples of a Dask table, or on other rows in a warm start; or it was "
            "imported with class weights and then stored. Fit it on a table in memory with bootstrap=True, or judge "
            "it on held-out rows, as jitree.report does."
        )
    wanted = f"{caller} needs the training table, with its rows in their order at fit"
    n_rows = forest.sampling.n_rows
    if len(y) != n_rows:
        raise ValueError(f"{wanted}: that had {n_rows:,} rows, and X has {len(y):,}.")
    if forest.classifies and (y < 0).any():
        raise ValueError(f"{wanted}, but y has classes that training did not.")
    bootstrap = bootstrap.given(y)
    forest = replace(forest, sampling=forest.sampling._replace(bootstrap=bootstrap))
    table = Training(forest.features, forest.target, inputs, y, bootstrap.weights, groups=bootstrap.units)
    X: Any = cross_fitted(forest.features, table, forest.features.apply(inputs))
    X = X.tocsr() if sparse.issparse(X) else X
    # A stored model's warm start may have changed the table, so the last tree is checked as well as the first.
    first_and_last = {0, len(forest.trees) - 1}
    if any(_misplaced_share(forest, X, index) > _MOST_MISPLACED_SHARE for index in first_and_last):
        raise ValueError(f"{wanted}, but the rows of X do not fill the leaves as the training rows did.")
    return forest, X
