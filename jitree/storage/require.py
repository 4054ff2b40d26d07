"""The assertions that the checks on a stored model are written with."""

from typing import Any

import numpy as np


def require(condition: Any, otherwise: str) -> None:
    """Raise ValueError unless the condition, or every element of it, is true."""
    if not np.all(condition):
        raise ValueError(otherwise)


def whole(values: np.ndarray, lowest: Any, end: Any, what: str) -> np.ndarray:
    """The values as integers, provided that each is a whole number in [lowest, end)."""
    require((values >= lowest) & (values < end), f"{what} is out of range")
    integers = values.astype(np.int64)
    require(integers == values, f"{what} is not a whole number")
    return integers


def is_finite_array(values: Any, n_dimensions: int) -> bool:
    """Whether this is a float64 array of so many dimensions, with some values and all of them finite."""
    has_form = values.dtype == np.float64 and values.ndim == n_dimensions and values.size > 0
    return has_form and bool(np.isfinite(values).all())
