"""What the SQL and ONNX exports both need of times: the exact instant at which a split cuts, and a zone's offsets."""

import math
from bisect import bisect_right
from functools import lru_cache

import numpy as np

from jitree.data.calendar import SECONDS_IN_DAY, ZONED_SECONDS, utc_offsets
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


@lru_cache(maxsize=16)
def zone_offsets(zone: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the seconds since 1970 at which a zone's offset from UTC changes, and the offsets before and after them.

    They cover the years in which `predict` follows the zone's rules, 1684 to 2255. Python has no list of the changes,
    so each day is looked at, and any that has a change is bisected. No zone has had two changes in one day.
    """
    days = np.append(np.arange(-ZONED_SECONDS, ZONED_SECONDS, SECONDS_IN_DAY), ZONED_SECONDS)
    daily_offsets = utc_offsets(days, zone)
    changing = np.flatnonzero(np.diff(daily_offsets))
    before = days[changing]
    after = days[changing + 1]
    while (after - before > 1).any():
        middle = (before + after) // 2
        has_changed = utc_offsets(middle, zone) != daily_offsets[changing]
        before = np.where(has_changed, before, middle)
        after = np.where(has_changed, middle, after)
    return after, np.append(daily_offsets[0], daily_offsets[changing + 1])
