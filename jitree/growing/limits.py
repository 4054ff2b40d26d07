"""Limits that users may give as counts or as shares, resolved against one table."""

import math
from numbers import Integral
from typing import Any

UNLIMITED = 2**31 - 1
BOOTSTRAP_SHARE = 0.632  # of the rows, that a bootstrap draws at least once


def feature_count(max_features: Any, n_columns: int) -> int:
    if max_features is None:
        return n_columns
    if isinstance(max_features, str):
        return max(1, int(math.sqrt(n_columns) if max_features == "sqrt" else math.log2(n_columns)))
    if isinstance(max_features, Integral):
        return min(int(max_features), n_columns)
    return max(1, int(max_features * n_columns))


def draw_count(max_samples: Any, n_rows: int, replace: bool = True, n_units: int | None = None) -> int:
    """The size of a tree's sample: in rows or, if the rows are drawn in so many units, in those."""
    n_units = n_units or n_rows
    if isinstance(max_samples, Integral):
        count = int(max_samples) * n_units // n_rows
    else:
        count = int((max_samples or (1.0 if replace else BOOTSTRAP_SHARE)) * n_units)
    if not replace and count > n_units:
        raise ValueError(f"With replace=False, max_samples={max_samples} asks for more than the {n_rows:,} rows.")
    return max(count, 1)


def row_count(limit: Any, n_rows: int) -> int:
    """A limit given as a number of rows or as a share of them."""
    return min(int(limit), UNLIMITED) if isinstance(limit, Integral) else math.ceil(limit * n_rows)
