"""`log` for both floats and SIMD vectors, so that a formula is written once for both, and `exp` for vectors.

The vector versions reduce the argument's range and then sum a series, using only plain arithmetic. So they give the
same bits on every platform, which the C library's functions do not.
"""

import math

import numpy as np
from numba.extending import overload

from jitree.kernels.runtime.compile import KERNEL_OPTIONS, inline
from jitree.kernels.runtime.simd import Vector, convert, view
from jitree.kernels.runtime.simd_operators import VectorType

LOG_FLOOR = 1e-300  # The vector `log` raises smaller arguments to this.
MANTISSA_BITS = 52  # A float64's exponent field starts at this bit.
SQRT_HALF_BITS = 0x3FE6A09E667F3BCD  # √½, as the bits of a float64.
LOG_2 = 0.6931471805599453
# log 2 as a sum of two parts. The head's low bits are zero, so its product with an exponent is exact.
LOG_2_HEAD = 0.6931471803691238
LOG_2_TAIL = 1.9082149292705877e-10
ROUNDER = 1.5 * 2.0**52  # Adding this rounds a float64 to an integer, and leaves that integer in the sum's lowest bits.
EXP_LIMIT = 708.0  # Within ±this, exp gives a normal, finite float64.
EXP_SERIES = tuple(1 / math.factorial(power) for power in range(14))  # The coefficients of the Taylor series.


def log(x: Vector) -> Vector:
    """Return the natural logarithm of a float, or of each lane of a float64 vector.

    The result is finite at zero and below, so `x * log(x)` is 0 at 0. The `overload` below supplies the body.
    """


def _log_of_float(x: float) -> float:
    return np.log(x) if x > 0 else 0.0


def _log_of_vector(x: Vector) -> Vector:
    """Write x = 2^e m, with m in [√½, √2). Then log x = e log 2 + log m.

    With r = (m - 1) / (m + 1), log m = 2 atanh(r) = 2 r (1 + r²/3 + r⁴/5 + ...), which Horner's rule sums.
    """
    word = view(max(LOG_FLOOR, x), np.int64)
    exponent = (word - SQRT_HALF_BITS) >> MANTISSA_BITS
    mantissa = view(word - (exponent << MANTISSA_BITS), np.float64)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    series = square * (1 / 19) + 1 / 17
    for odd in range(15, 0, -2):
        series = series * square + 1 / odd
    return convert(exponent, np.float64) * LOG_2 + 2.0 * ratio * series


overload(log, jit_options=KERNEL_OPTIONS, strict=False)(
    lambda x: _log_of_vector if isinstance(x, VectorType) else _log_of_float
)


@inline
def exp(x: Vector, degree: int) -> Vector:
    """Return the exponential of each lane of a float64 vector, after clamping it to ±EXP_LIMIT.

    Write x = k log 2 + r, with k an integer. Then exp x = 2^k exp r, and exp r is its Taylor series up to `degree`.
    A degree of 13 is as accurate as float64, and 7 as float32.
    """
    x = min(max(x, -EXP_LIMIT), EXP_LIMIT)
    k_plus_rounder = x * (1 / LOG_2) + ROUNDER
    k = k_plus_rounder - ROUNDER
    remainder = x - k * LOG_2_HEAD - k * LOG_2_TAIL
    series = remainder * EXP_SERIES[degree] + EXP_SERIES[degree - 1]
    for power in range(degree - 2, -1, -1):
        series = series * remainder + EXP_SERIES[power]
    # Adding k to the exponent field multiplies by 2^k.
    k_as_exponent = view(k_plus_rounder, np.int64) << MANTISSA_BITS
    return view(view(series, np.int64) + k_as_exponent, np.float64)
