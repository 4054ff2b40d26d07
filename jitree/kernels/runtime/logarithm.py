"""One logarithm for floats and for lanes, so that a formula is written once for both; and its inverse for lanes."""

import math

import numpy as np
from numba.extending import overload

from jitree.kernels.runtime.compile import INNER, inline
from jitree.kernels.runtime.simd import Vector, VectorType, convert, view

SMALLEST = 1e-300
ROOT_HALF = 0x3FE6A09E667F3BCD  # the bits of √½
LOG_2 = 0.6931471805599453
LOG_2_HEAD, LOG_2_TAIL = 0.6931471803691238, 1.9082149292705877e-10  # a whole multiple of the head is exact
ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, which is left in the lowest bits
EXP_SERIES = tuple(1 / math.factorial(power) for power in range(14))


def log(x: Vector) -> Vector:
    """The natural logarithm of a float or of eight. It is finite at zero and below, so `x * log(x)` is 0 at 0."""


def _of_float(x: float) -> float:
    return np.log(x) if x > 0 else 0.0


def _of_lanes(x: Vector) -> Vector:
    """With x = 2^e m and m in [√½, √2), log m is the series of 2 atanh((m - 1) / (m + 1))."""
    word = view(max(SMALLEST, x), np.int64)
    exponent = (word - ROOT_HALF) >> 52
    mantissa = view(word - (exponent << 52), np.float64)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    series = square * (1 / 19) + 1 / 17
    for odd in range(15, 0, -2):
        series = series * square + 1 / odd
    return convert(exponent, np.float64) * LOG_2 + 2.0 * ratio * series


overload(log, jit_options=INNER, strict=False)(lambda x: _of_lanes if isinstance(x, VectorType) else _of_float)


@inline
def exp(x: Vector, degree: int) -> Vector:
    """With x = k log 2 + r, it is 2^k times the series of r. It has the same bits everywhere, unlike the C library's.

    A degree of 13 is as good as float64, and 7 as float32. Beyond ±708 it stays at its value there.
    """
    x = min(max(x, -708.0), 708.0)
    rounded = x * (1 / LOG_2) + ROUNDER
    rest = x - (rounded - ROUNDER) * LOG_2_HEAD - (rounded - ROUNDER) * LOG_2_TAIL
    series = rest * EXP_SERIES[degree] + EXP_SERIES[degree - 1]
    for power in range(degree - 2, -1, -1):
        series = series * rest + EXP_SERIES[power]
    return view(view(series, np.int64) + (view(rounded, np.int64) << 52), np.float64)
