"""Rescaling regression targets so large or so small that their squares or fourth powers would leave float64's range.

A caller divides such targets by a *unit*, computes with the quotients, and scales the results back.
"""

import math

import numpy as np

_ORDINARY = 2.0**200  # Sizes between its reciprocal and itself need no unit: their fourth powers are in range.
_MIN_DECIMAL_EXPONENT = -307  # The lowest power of ten that float64 holds with full precision.


def _largest_size(values: np.ndarray) -> float:
    return float(np.abs(values).max(initial=0.0, where=np.isfinite(values)))


def exact_unit(values: np.ndarray) -> float:
    """Return 1 for ordinary values, and otherwise a power of four, so that even square roots scale exactly."""
    largest = _largest_size(values)
    if largest == 0 or 1 / _ORDINARY < largest < _ORDINARY:
        return 1.0
    # Huge values are brought down only to about `_ORDINARY`, so that small ones beside them do not underflow.
    rough_unit = largest / _ORDINARY if largest > 1 else largest
    binary_exponent = math.frexp(rough_unit)[1]
    return 4.0 ** (binary_exponent // 2)


def decimal_unit(values: np.ndarray) -> float:
    """Return 1 for ordinary values, and otherwise a power of ten, for figures that people will read."""
    if exact_unit(values) == 1:
        return 1.0
    exponent = max(math.floor(math.log10(_largest_size(values))), _MIN_DECIMAL_EXPONENT)
    return float(f"1e{exponent}")


def unscaled(figures: np.ndarray, unit: float, power: float) -> np.ndarray:
    """Convert figures that are measured in `unit` to that power back to the user's scale. They may overflow."""
    with np.errstate(over="ignore"):
        return figures * unit * unit ** (power - 1)  # In two steps, since unit ** power may itself be out of range.


def r_squared(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Return scikit-learn's R², for targets of any size."""
    from sklearn.metrics import r2_score

    unit = exact_unit(truth)
    return float(r2_score(truth / unit, predicted / unit, sample_weight=weights))
