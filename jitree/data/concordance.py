"""Harrell's concordance, row by row and in n log n steps. `y` has signed times, as in censoring.py.

Two rows are *comparable* if one had its event while the other was known to be still waiting. A row that is censored at
the very time of an event counts as waiting. The pair is *discordant* if the row that waited has the higher risk, and
half so if their risks are equal. A pair weighs the product of its rows' weights.
"""

import numpy as np

from jitree.data.censoring import events_of
from jitree.kernels.survival import PairCounts, count_pairs


def _against_earlier(keys: np.ndarray, ranks: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return for each row the weight of the rows with lower keys, and the part of it with lower ranks: (2, rows)."""
    order = np.argsort(keys, kind="stable")
    job = PairCounts(keys=keys[order], ranks=ranks[order], weights=weights[order])
    job.fenwick = np.zeros(ranks.max(initial=0) + 2)
    in_order = np.empty((2, len(keys)))
    job.before, job.lower = in_order
    count_pairs(job)
    counts = np.empty_like(in_order)
    counts[:, order] = in_order
    return counts


def _pair_weights(ranks: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return for each row the weight of the rows that it is comparable with, and discordant with: (2, rows)."""
    had_event = events_of(y)
    time_ranks = np.unique(np.abs(y), return_inverse=True)[1]
    keys = 2 * time_ranks + ~had_event
    as_waiting = _against_earlier(keys, ranks, weights * had_event)
    as_event = _against_earlier(-keys, ranks.max(initial=0) - ranks, weights)
    return as_waiting + as_event * had_event


def comparable_weights(y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return for each row the weight of the rows that it is comparable with."""
    return _pair_weights(np.zeros(len(y), np.int64), y, weights)[0]


def discordant_shares(risks: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return for each row the share of its comparable rows that it is discordant with, or 0 if it has none."""
    ranks = np.unique(risks, return_inverse=True)[1]
    comparable, discordant = _pair_weights(ranks, y, weights)
    return np.divide(discordant, comparable, out=np.zeros(len(y)), where=comparable > 0)
