"""How many digits a threshold needs, so that the printed test sends the training rows where the tree sends them."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context

import numpy as np

DIGITS = 6  # the significant digits that views print when more are not needed

Gap = tuple[float, float]  # any threshold in [low, high) parts the rows alike


def may_move(thresholds: np.ndarray) -> np.ndarray:
    """Whole numbers and halves are printed exactly."""
    size = np.minimum(np.abs(thresholds), 1e14)
    return np.isfinite(thresholds) & ((size == 1e14) | (2 * size != np.rint(2 * size)))


def rounding_error(thresholds: np.ndarray) -> np.ndarray:
    """At most how far printing moves each. Views keep a whole part, and two decimals, even past `DIGITS`."""
    size = np.abs(thresholds)
    with np.errstate(all="ignore"):
        step = 10.0 ** (np.floor(np.log10(size)) + 1 - DIGITS)
        step = np.where(size < 1e16, np.minimum(step, 0.01), step)
        return np.fmin(np.abs(np.rint(size / step) * step - size) + 1e-14 * size, size)


def _is_of_float32(threshold: float) -> bool:
    """Whether it has as few bits as the middle of two float32 values."""
    bits = math.frexp(threshold)[0] * 2**30
    return abs(bits - round(bits)) <= 2**-22 and abs(threshold) < 1e14


def _noise(threshold: float) -> float:
    """How far the middle of two decimals may lie from its own decimal, once both are floats."""
    if _is_of_float32(threshold):
        return 1.5 * 2**29 * math.ulp(threshold)
    return 1e-14 * abs(threshold) if abs(threshold) < 1e14 else 0.0


def _likely_gap(threshold: float) -> Gap:
    """What the threshold alone says: one that is a short decimal is printed as that, and any other in full."""
    size = abs(threshold)
    narrow = _is_of_float32(threshold)
    if abs(float(f"{threshold:.{5 if narrow else 10}g}") - threshold) < (noise := _noise(threshold)):
        return threshold - noise, threshold + noise
    if narrow and float(np.float32(threshold)) == threshold:  # it may be a row's own value
        return threshold, threshold + 2e-8 * size  # no other float32 is this near
    if narrow:
        return threshold - 2e-8 * size, threshold + 1e-14 * size
    return threshold, math.nextafter(threshold, math.inf)


def _serves(shown: float, threshold: float, low: float, high: float) -> bool:
    if low <= shown < high:
        return True
    if low == threshold:  # as in C4.5, which cuts at a training value; float32's 0.1 may still read 0.1
        return (
            float(f"{shown:.{DIGITS}g}") == shown
            and _is_of_float32(threshold)
            and float(np.float32(shown)) == threshold
        )
    # A cut lies midway between its node's rows. A lone value at that very point is in another node.
    return abs(shown - threshold) <= _noise(threshold) < (high - low) / 4


def mended(text: str, threshold: float, gap: Gap | None, digits: int) -> str:
    """`text`, which spells the threshold to that many digits, if it falls in the gap; else the shortest that does."""
    if not math.isfinite(threshold) or float(text) == threshold:
        return text
    low, high = gap or _likely_gap(threshold)
    if _serves(float(text), threshold, low, high):
        return text
    whole = len(f"{abs(threshold):.0f}") if abs(threshold) < 1e16 else 0
    roundings = (
        float(Context(precision, rounding).create_decimal_from_float(threshold))
        for precision in range(max(digits, whole), 18)
        for rounding in (ROUND_HALF_EVEN, ROUND_FLOOR, ROUND_CEILING)
    )
    return repr(next((shown for shown in roundings if low <= shown < high), threshold)).removesuffix(".0")
