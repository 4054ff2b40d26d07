"""Exact counts of a column's values across the partitions, and columns of bounded length that stand in for them."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from jitree.data.cells import Cells, Coded, as_coded, value_counts
from jitree.data.limits import MAX_CATEGORIES, refuse_above
from jitree.data.table import open_table
from jitree.data.values import objects

Tallies = dict[Any, Counter]  # by column, the number of rows that have each value

_STAND_IN_ROWS = 1 << 22  # Counts are scaled down to about this total.
_LEAST_SCALED_COUNT = 3  # They are not scaled below this, since the rules for ids depend on which values repeat.


def stand_in_counts(tally: Counter) -> np.ndarray:
    """Return how many rows each value gets in a column that stands in for this one."""
    counts = np.fromiter(tally.values(), np.int64, len(tally))
    scale = min(_STAND_IN_ROWS / max(tally.total(), 1), 1.0)
    return np.maximum(np.rint(counts * scale).astype(np.int64), np.minimum(counts, _LEAST_SCALED_COUNT))


def stand_in(tally: Counter, sampled: Cells) -> Coded:
    """Return a column with all the tally's values. It starts with the sampled cells, whose targets are known."""
    coded = as_coded(sampled)
    code_of = {value: code for code, value in enumerate(tally)}
    first_codes = np.array([*(code_of.get(value, -1) for value in coded.values), -1])[coded.codes]
    first = Coded(list(tally), first_codes, coded.declared)
    n_further = np.maximum(stand_in_counts(tally) - first.counts(), 0)
    return first._replace(codes=np.append(first_codes, np.repeat(np.arange(len(tally)), n_further)))


def _tally(cells: Cells, share: float) -> Counter:
    """Return the counts of this share of the distinct values. Hashes choose them, so all partitions agree on which."""
    counts = value_counts(as_coded(cells))
    if share >= 1 or not counts:
        return Counter(counts)
    # A partition with a gap may hold as floats what the others hold as integers.
    texts = objects(str(value).removesuffix(".0") for value in counts)
    is_chosen = pd.util.hash_array(texts, categorize=False) < share * 2**64
    return Counter({value: n for (value, n), chosen in zip(counts.items(), is_chosen, strict=True) if chosen})


def tallies_of_partition(X: Any, shares: dict[int, float]) -> Tallies:
    """Return tallies by the columns' labels. `shares` says, by position, what share of a column's values to count."""
    if not X.shape[0]:
        return {}
    table = open_table(X)
    labels = table.labels or range(table.shape[1])
    positions = sorted(shares)
    pairs = zip(positions, table.columns(positions), strict=True)
    return {labels[position]: _tally(cells, shares[position]) for position, cells in pairs}


def merged_tallies(parts: list[Tallies]) -> Tallies:
    whole: Tallies = {}
    for tallies in parts:
        for label, tally in tallies.items():
            whole.setdefault(label, Counter()).update(tally)
            refuse_above(len(whole[label]), MAX_CATEGORIES, "categories", f"Column {label!r}")
    return whole
