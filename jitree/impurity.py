"""The measures by which trees choose their splits, for one column at a time. Entropies are in bits.

`y` holds labels or, for the two errors, numbers. Each distinct value of `x` is one branch, so pass `x <= threshold` to
score a cut. Rows whose `x` is missing are treated as in C4.5: they are left out, the gain is scaled by the fraction
that is known, and they are one more branch in the split information.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import entr

from jitree._hints import ArrayLike
from jitree.data.table import as_array
from jitree.data.targets import Target
from jitree.data.weights import row_weights

__all__ = [
    "absolute_error",
    "conditional_entropy",
    "entropy",
    "gain_ratio",
    "gini",
    "gini_index",
    "information_gain",
    "split_information",
    "squared_error",
]


class _Rows(NamedTuple):
    """The rows that have weight, with `x` and `y` as codes."""

    branch: np.ndarray  # -1 where x is missing
    label: np.ndarray
    weight: np.ndarray

    def where(self, mask: np.ndarray) -> "_Rows":
        return _Rows(self.branch[mask], self.label[mask], self.weight[mask])

    def known(self) -> "_Rows":
        return self.where(self.branch >= 0)

    def as_one_branch(self) -> "_Rows":
        return _Rows(np.zeros_like(self.branch), self.label, self.weight)


def _column(values: Any, name: str) -> np.ndarray:
    array = as_array(values)
    if array.ndim != 1 or not len(array):
        raise ValueError(f"{name} must be one column with at least one row; got shape {array.shape}.")
    return array


def _weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Return the rows' weights, scaled so that the largest is 1 and their sums cannot overflow."""
    weights = row_weights(sample_weight, n_rows)
    return np.ones(n_rows) if weights is None else weights / weights.max()


def _rows(x: Any, y: Any, sample_weight: Any) -> _Rows:
    label = pd.factorize(_column(y, "y"))[0]
    if (label < 0).any():
        raise ValueError(f"y has a missing label, first at row {label.argmin()}.")
    branch = pd.factorize(_column(x, "x"))[0]
    if len(branch) != len(label):
        raise ValueError(f"x and y have inconsistent numbers of samples: x has {len(branch)} and y has {len(label)}.")
    weight = _weights(sample_weight, len(label))
    return _Rows(branch, label, weight).where(weight > 0)


def _offsets_from_median(y: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's target less the weighted median, and its weight."""
    n_rows = len(_column(y, "y"))
    _, targets = Target.learn(y, n_rows, classify=False)
    values = targets[:, 0]
    weights = _weights(sample_weight, n_rows)
    median = np.quantile(values, 0.5, weights=weights, method="inverted_cdf")
    return values - median, weights


def _mean_over_branches(rows: _Rows, term: Callable[[np.ndarray], np.ndarray]) -> float:
    """Return the weighted mean of the branches' impurities, each being the sum of `term` over its classes' shares."""
    if not len(rows.weight):
        return 0.0
    # A cell is a (branch, label) pair that occurs.
    pair_codes = rows.branch * (rows.label.max() + 1) + rows.label
    _, first_row_of_cell, cell_of_row = np.unique(pair_codes, return_index=True, return_inverse=True)
    cell_weight = np.bincount(cell_of_row, rows.weight)
    branch_weight = np.bincount(rows.branch, rows.weight)[rows.branch[first_row_of_cell]]  # for each cell
    shares = np.minimum(cell_weight / branch_weight, 1.0)
    return float(branch_weight @ term(shares) / rows.weight.sum() + 0.0)  # Adding 0.0 turns -0.0 into 0.0.


def _mean_entropy(rows: _Rows) -> float:
    return _mean_over_branches(rows, lambda shares: entr(shares) / np.log(2))


def _mean_gini(rows: _Rows) -> float:
    return _mean_over_branches(rows, lambda shares: shares * (1 - shares))


def _gain(rows: _Rows) -> float:
    known = rows.known()
    drop = _mean_entropy(known.as_one_branch()) - _mean_entropy(known)
    return max(0.0, float(drop * known.weight.sum() / rows.weight.sum()))


def _split_information(rows: _Rows) -> float:
    """Return the entropy that the rows would have if their branches were their labels, with 0 for a missing `x`."""
    return _mean_entropy(rows._replace(label=rows.branch + 1).as_one_branch())


def entropy(y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """-Σ p log2 p over the classes' shares.

    Parameters
    ----------
    y : array-like of shape (rows,)
        Class labels.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight.

    Returns
    -------
    float
        In bits.

    Examples
    --------
    >>> from jitree.impurity import entropy
    >>> round(entropy(["a", "a", "b", "b"]), 6)
    1.0
    """
    return _mean_entropy(_rows(y, y, sample_weight).as_one_branch())


def gini(y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """1 - Σ p² over the classes' shares.

    Parameters
    ----------
    y : array-like of shape (rows,)
        Class labels.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight.

    Returns
    -------
    float
        From 0, for one class, towards 1.

    Examples
    --------
    >>> from jitree.impurity import gini
    >>> round(gini(["a", "a", "b", "b"]), 6)
    0.5
    """
    return _mean_gini(_rows(y, y, sample_weight).as_one_branch())


def squared_error(y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """The mean squared distance from the mean.

    Parameters
    ----------
    y : array-like of shape (rows,)
        Numbers.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight.

    Returns
    -------
    float
        The variance of ``y``.

    Examples
    --------
    >>> from jitree.impurity import squared_error
    >>> round(squared_error([1, 3, 5, 7]), 6)
    5.0
    """
    offsets, weights = _offsets_from_median(y, sample_weight)
    mean = np.average(offsets, weights=weights)
    return float(np.average((offsets - mean) ** 2, weights=weights))


def absolute_error(y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """The mean distance from the median.

    Parameters
    ----------
    y : array-like of shape (rows,)
        Numbers.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight.

    Returns
    -------
    float
        In the units of ``y``.

    Examples
    --------
    >>> from jitree.impurity import absolute_error
    >>> round(absolute_error([1, 3, 5, 7]), 6)
    2.0
    """
    offsets, weights = _offsets_from_median(y, sample_weight)
    return float(np.average(np.abs(offsets), weights=weights))


def conditional_entropy(x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """The branches' entropies, averaged by their weights.

    Parameters
    ----------
    x : array-like of shape (rows,)
        Each distinct value is one branch, so pass ``x <= threshold`` to score a cut.
    y : array-like of shape (rows,)
        Class labels.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight.

    Returns
    -------
    float
        In bits, over the rows whose ``x`` is known.

    Examples
    --------
    >>> from jitree.impurity import conditional_entropy
    >>> round(conditional_entropy([0, 0, 1, 1], ["a", "a", "a", "b"]), 6)
    0.5
    """
    return _mean_entropy(_rows(x, y, sample_weight).known())


def information_gain(x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """The entropy of ``y`` less its conditional entropy, times the known fraction of ``x``.

    Parameters
    ----------
    x : array-like of shape (rows,)
        Each distinct value is one branch, so pass ``x <= threshold`` to score a cut.
    y : array-like of shape (rows,)
        Class labels.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight.

    Returns
    -------
    float
        In bits.

    Examples
    --------
    >>> from jitree.impurity import information_gain
    >>> round(information_gain([0, 0, 1, 1], ["a", "a", "b", "b"]), 6)
    1.0
    """
    return _gain(_rows(x, y, sample_weight))


def split_information(x: ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None) -> float:
    """The entropy of the branches' own shares.

    Parameters
    ----------
    x : array-like of shape (rows,)
        Each distinct value is one branch, so pass ``x <= threshold`` to score a cut.
    y : array-like of shape (rows,), optional
        It makes no difference; it is taken so that all these measures can be called alike.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight.

    Returns
    -------
    float
        In bits. The rows whose ``x`` is missing are one more branch.

    Examples
    --------
    >>> from jitree.impurity import split_information
    >>> round(split_information([0, 1, 2, 3]), 6)
    2.0
    """
    if y is None:
        y = np.zeros(len(_column(x, "x")))
    return _split_information(_rows(x, y, sample_weight))


def gain_ratio(x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """The information gain over the split information.

    Parameters
    ----------
    x : array-like of shape (rows,)
        Each distinct value is one branch, so pass ``x <= threshold`` to score a cut.
    y : array-like of shape (rows,)
        Class labels.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight.

    Returns
    -------
    float
        From 0 to 1; 0 for a column with one value.

    Examples
    --------
    >>> from jitree.impurity import gain_ratio
    >>> round(gain_ratio([0, 1, 2, 3], ["a", "a", "b", "b"]), 6)
    0.5
    """
    rows = _rows(x, y, sample_weight)
    information = _split_information(rows)
    return min(_gain(rows) / information, 1.0) if information else 0.0


def gini_index(x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """The branches' Gini impurities, averaged by their weights.

    Parameters
    ----------
    x : array-like of shape (rows,)
        Each distinct value is one branch, so pass ``x <= threshold`` to score a cut.
    y : array-like of shape (rows,)
        Class labels.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight.

    Returns
    -------
    float
        Over the rows whose ``x`` is known.

    Examples
    --------
    >>> from jitree.impurity import gini_index
    >>> round(gini_index([0, 0, 1, 1], ["a", "a", "a", "b"]), 6)
    0.25
    """
    return _mean_gini(_rows(x, y, sample_weight).known())
