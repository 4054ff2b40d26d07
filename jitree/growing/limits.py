"""Limits that users may give as counts or as shares, resolved against one table."""

import math
from numbers import Integral
from typing import Any

UNLIMITED = 2**31 - 1


def feature_count(max_features: Any, n_columns: int) -> int:
    if max_features is None:
        return n_columns
    if isinstance(max_features, str):
        return max(1, int(math.sqrt(n_columns) if max_features == "sqrt" else math.log2(n_columns)))
    if isinstance(max_features, Integral):
        return min(int(max_features), n_columns)
    return max(1, int(max_features * n_columns))


def draw_count(max_samples: Any, n_rows: int) -> int:
    """The size of a tree's sample."""
    return int(max_samples) if isinstance(max_samples, Integral) else max(int((max_samples or 1.0) * n_rows), 1)


def row_count(limit: Any, n_rows: int) -> int:
    """A limit given as a number of rows or as a share of them."""
    return min(int(limit), UNLIMITED) if isinstance(limit, Integral) else math.ceil(limit * n_rows)
