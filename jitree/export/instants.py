"""Exactly where a date or duration is cut, which the SQL and ONNX exports both need to know."""

import math
from bisect import bisect_right

from jitree.data.column import NANOSECONDS, Column


def last_instant(column: Column, threshold: float) -> int:
    """The last date or duration that goes left, in nanoseconds. Far from the column's origin, its encoding rounds."""

    def encoded(offset: int) -> float:
        seconds, rest = divmod(near + offset, NANOSECONDS)
        return float(seconds) * NANOSECONDS + rest

    near = math.floor(threshold)
    reach = 4 * math.ceil(math.ulp(threshold))
    return column.origin * NANOSECONDS + near - reach + bisect_right(range(-reach, reach), threshold, key=encoded) - 1
