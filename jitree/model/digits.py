"""Choosing how many digits of a threshold to print, so that the printed test sends the training rows the same way.

The training values on either side of a cut leave a *gap*, and any number in it may be printed. A fit records the ends
of the narrow gaps in its `Notes`. For a model without those, a gap is guessed from the threshold's own bits.
"""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context

import numpy as np

DIGITS = 6  # The significant digits that views print, unless more are needed.

Gap = tuple[float, float]  # (low, high). Every threshold in [low, high) divides the rows in the same way.

_FLOAT64_DIGITS = 17  # This many significant digits identify any float64.
_FLOAT64_NOISE = 1e-14  # A generous bound on the relative error of a few float64 operations.
_HUGE = 1e14  # From here on, that error is a whole unit or more.
_SCIENTIFIC = 1e16  # From here on, a number is printed with an exponent, and not with its whole part in full.
_FLOAT32_CLEARANCE = 2e-8  # This relative distance is less than half of the step between two float32s.


def may_move(thresholds: np.ndarray) -> np.ndarray:
    """Return which thresholds printing may change. Whole numbers and halves are printed exactly, unless huge."""
    size = np.minimum(np.abs(thresholds), _HUGE)
    is_whole_or_half = 2 * size == np.rint(2 * size)
    return np.isfinite(thresholds) & ((size == _HUGE) | ~is_whole_or_half)


def rounding_error(thresholds: np.ndarray) -> np.ndarray:
    """Bound how far printing moves each threshold. Views keep the whole part and two decimals, even past `DIGITS`."""
    size = np.abs(thresholds)
    with np.errstate(all="ignore"):
        last_place = 10.0 ** (np.floor(np.log10(size)) + 1 - DIGITS)
        last_place = np.where(size < _SCIENTIFIC, np.minimum(last_place, 0.01), last_place)
        rounded = np.rint(size / last_place) * last_place
        return np.fmin(np.abs(rounded - size) + _FLOAT64_NOISE * size, size)


def _comes_from_float32(threshold: float) -> bool:
    """Return whether the threshold has as few bits as a midpoint of two float32s: 30, give or take two last places."""
    mantissa = math.frexp(threshold)[0] * 2**30
    return abs(mantissa - round(mantissa)) <= 2**-22 and abs(threshold) < _HUGE


def _noise(threshold: float) -> float:
    """Return how far the midpoint of two decimals may lie from its exact value, once both have become floats."""
    if _comes_from_float32(threshold):
        float32_step = 2**29 * math.ulp(threshold)
        return 1.5 * float32_step
    return _FLOAT64_NOISE * abs(threshold) if abs(threshold) < _HUGE else 0.0


def _guessed_gap(threshold: float) -> Gap:
    """Guess a gap from the threshold alone. One that is nearly a short decimal prints as that, and others in full."""
    size = abs(threshold)
    noise = _noise(threshold)
    is_float32 = _comes_from_float32(threshold)
    short_digits = 5 if is_float32 else 10
    short_decimal = float(f"{threshold:.{short_digits}g}")
    if abs(short_decimal - threshold) < noise:
        return threshold - noise, threshold + noise
    if not is_float32:
        return threshold, math.nextafter(threshold, math.inf)
    if float(np.float32(threshold)) == threshold:  # It may be a row's own value, so it must not be rounded down.
        return threshold, threshold + _FLOAT32_CLEARANCE * size
    return threshold - _FLOAT32_CLEARANCE * size, threshold + _FLOAT64_NOISE * size


def _can_stand_for(printed: float, threshold: float, low: float, high: float) -> bool:
    """Return whether the printed number is in the gap, or misses it only in one of two harmless ways."""
    if low <= printed < high:
        return True
    if low == threshold:
        # The cut is at a training value, as in C4.5. If that value is float32's 0.1, it may still be printed as 0.1.
        is_short = float(f"{printed:.{DIGITS}g}") == printed
        return is_short and _comes_from_float32(threshold) and float(np.float32(printed)) == threshold
    # The cut lies midway between two of its node's rows. A lone value at that very point belongs to another node.
    return abs(printed - threshold) <= _noise(threshold) < (high - low) / 4


def _was_raised_from(threshold: float, value: float) -> bool:
    """Return whether C4.5 may have raised the threshold from this training value, to cover its other precision."""
    return value < threshold and _comes_from_float32(threshold) and np.float32(value) == np.float32(threshold)


def with_enough_digits(text: str, threshold: float, gap: Gap | None, digits: int) -> str:
    """Return `text`, the threshold printed to that many digits, or else the shortest longer form that is in the gap."""
    if not math.isfinite(threshold):
        return text
    if gap and _was_raised_from(threshold, gap[0]):
        threshold = gap[0]  # It divides the rows in the same way, and reads better.
        text = f"{threshold:.{digits}g}" if digits > DIGITS else text
    if float(text) == threshold:
        return text
    low, high = gap or _guessed_gap(threshold)
    if _can_stand_for(float(text), threshold, low, high):
        return text
    whole_digits = len(f"{abs(threshold):.0f}") if abs(threshold) < _SCIENTIFIC else 0
    candidates = (
        float(Context(precision, rounding).create_decimal_from_float(threshold))
        for precision in range(max(digits, whole_digits), _FLOAT64_DIGITS + 1)
        for rounding in (ROUND_HALF_EVEN, ROUND_FLOOR, ROUND_CEILING)
    )
    shortest = next((candidate for candidate in candidates if low <= candidate < high), threshold)
    return repr(shortest).removesuffix(".0")
