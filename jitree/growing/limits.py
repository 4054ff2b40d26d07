"""Converting limits that users may give as counts (ints) or shares (floats) into counts for one table."""

import math
from numbers import Integral
from typing import Any

UNLIMITED = 2**31 - 1  # the largest int32, which stands for "no limit"
BOOTSTRAP_SHARE = 0.632  # 1 - 1/e: the share of the rows that a bootstrap draws at least once


def feature_count(max_features: Any, n_columns: int) -> int:
    """Return the number of columns that `max_features` stands for."""
    if max_features is None:
        return n_columns
    if isinstance(max_features, str):
        count = math.sqrt(n_columns) if max_features == "sqrt" else math.log2(n_columns)
        return max(1, int(count))
    if isinstance(max_features, Integral):
        return min(int(max_features), n_columns)
    return max(1, int(max_features * n_columns))


def draw_count(max_samples: Any, n_rows: int, replace: bool = True, n_units: int | None = None) -> int:
    """Return the number of draws in a tree's sample.

    A draw takes one row or, if `n_units` is given, one of that many units, such as groups. An int `max_samples` counts
    rows, so it is then scaled to the same share of the units.
    """
    n_units = n_units or n_rows
    if isinstance(max_samples, Integral):
        count = int(max_samples) * n_units // n_rows
    else:
        default_share = 1.0 if replace else BOOTSTRAP_SHARE
        count = int((max_samples or default_share) * n_units)
    if not replace and count > n_units:
        raise ValueError(f"With replace=False, max_samples={max_samples} asks for more than the {n_rows:,} rows.")
    return max(count, 1)


def row_count(limit: Any, n_rows: int) -> int:
    """Return the number of rows that a limit such as `min_samples_leaf` stands for. A share is rounded up."""
    if isinstance(limit, Integral):
        return min(int(limit), UNLIMITED)
    return math.ceil(limit * n_rows)
