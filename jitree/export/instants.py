"""Finds the exact date or duration at which a split cuts, which the SQL and ONNX exports both need."""

import math
from bisect import bisect_right

from jitree.data.column import NANOSECONDS, Column


def last_instant(column: Column, threshold: float) -> int:
    """Return the last date (since 1970) or duration that goes left at `threshold`, in nanoseconds.

    A time is encoded as float64 nanoseconds after the column's origin. Far from the origin that rounds, so many times
    share one float. The encoding keeps their order, so a binary search near the threshold finds the last one.
    """
    margin = 4 * math.ceil(math.ulp(threshold))  # This is more than the encoding's rounding error.
    centre = math.floor(threshold)
    candidates = range(centre - margin, centre + margin)
    n_going_left = bisect_right(candidates, threshold, key=_encoded)
    return column.origin * NANOSECONDS + candidates.start + n_going_left - 1


def _encoded(nanoseconds_after_origin: int) -> float:
    """Round a time exactly as `Column.encode` does."""
    seconds, extra_nanoseconds = divmod(nanoseconds_after_origin, NANOSECONDS)
    return float(seconds) * NANOSECONDS + extra_nanoseconds
