"""Units for regression targets so large or small that their squares, or the squares of those, would leave float64."""

import math

import numpy as np

_ORDINARY = 2.0**200  # its fourth power is in range, and so is its reciprocal's


def _largest(values: np.ndarray) -> float:
    return float(np.abs(values).max(initial=0.0, where=np.isfinite(values)))


def exact_unit(values: np.ndarray) -> float:
    """1, or a power of four, which changes no digit of a result. It leaves small values beside large ones in range."""
    largest = _largest(values)
    if largest == 0 or 1 / _ORDINARY < largest < _ORDINARY:
        return 1.0
    return 4.0 ** (math.frexp(largest / _ORDINARY if largest > 1 else largest)[1] // 2)


def decimal_unit(values: np.ndarray) -> float:
    """1, or a power of ten, for figures that people will read."""
    return 1.0 if exact_unit(values) == 1 else float(f"1e{max(math.floor(math.log10(_largest(values))), -307)}")


def unscaled(figures: np.ndarray, unit: float, power: int) -> np.ndarray:
    """Figures that were measured in that power of `unit`, in the user's own. They may be beyond float64."""
    with np.errstate(over="ignore"):
        return figures * unit * unit ** (power - 1)
