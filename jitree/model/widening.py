"""Measures how far a quantile forest with tiny leaves must widen its levels. See leafmates.py.

Where the target is mostly noise, a row's few leafmates understate its spread. Where it is mostly signal, their
differences make up for that. So some training rows are given quantiles out of bag, and the widening is the least with
which those cover their share.
"""

import math

import numpy as np
from scipy import sparse

from jitree.model.fitted import Sampling

USUAL_WIDENING = 0.9  # for a forest that cannot be judged out of bag
_MOST_JUDGED = 2000
_FEWEST_JUDGED = 100
_COVERAGE = 0.9


def judged_members(n_members: int) -> np.ndarray:
    """Return the members to give quantiles to, which are spread evenly over the targets."""
    return np.arange(0, n_members, math.ceil(n_members / _MOST_JUDGED))


def _out_of_bag_shares(
    kept: dict[str, np.ndarray], sampling: Sampling, rows: np.ndarray, leaves: np.ndarray
) -> sparse.coo_array:
    """Return the leafmates' shares in each judged member's distribution, from the trees that left that member out."""
    seeds, bootstrap, _ = sampling
    assert bootstrap is not None
    judged = judged_members(len(rows))
    is_out = np.transpose([bootstrap.counts(seed)[rows[judged]] == 0 for seed in seeds])
    by_pool = sparse.csr_array((np.ones(len(kept["members"]), bool), kept["members"], kept["starts"]))
    visit, member = by_pool[kept["pools"][leaves[is_out]]].nonzero()  # A visit is that of one query to one tree.
    query = np.nonzero(is_out)[0][visit]
    units = rows if bootstrap.units is None else bootstrap.units[rows]
    weights = kept["weights"][member] * (units[member] != units[judged[query]])  # Its own unit's rows do not count.
    shares = weights / np.maximum(np.bincount(visit, weights)[visit], np.finfo(float).tiny)
    shares /= np.maximum(np.bincount(query, shares)[query], 1.0)
    matrix = sparse.coo_array((shares, (query, member)), shape=(len(judged), len(rows)))
    matrix.sum_duplicates()
    return matrix


def _needed_widenings(shares: sparse.coo_array, targets: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return, for each row that has leafmates, the widening from which the central interval has its true target."""
    query, member = shares.coords
    squares, below, above = (
        np.bincount(query, shares.data * factor, len(truth))
        for factor in (shares.data, targets[member] < truth[query], targets[member] > truth[query])
    )
    has_mates = squares > 0
    outer_shares = np.maximum(below, above)[has_mates]
    widenings = ((2 * outer_shares - 1) / _COVERAGE - 1) / squares[has_mates]
    is_beyond_all = np.isclose(outer_shares, 1)  # No widening would cover such a row.
    return np.where(is_beyond_all, np.inf, widenings)


def measured_widening(
    kept: dict[str, np.ndarray], sampling: Sampling, rows: np.ndarray, leaves: np.ndarray, most: float
) -> float:
    """Return the widening, up to `most`, given the members' `rows` in the table and the judged members' `leaves`."""
    shares = _out_of_bag_shares(kept, sampling, rows, leaves)
    judged = judged_members(len(rows))
    needed = np.concatenate([_needed_widenings(shares, targets, targets[judged]) for targets in kept["targets"]])
    if len(needed) < _FEWEST_JUDGED:
        return USUAL_WIDENING
    return round(float(np.quantile(np.clip(needed, 0, most), _COVERAGE)), 3)
