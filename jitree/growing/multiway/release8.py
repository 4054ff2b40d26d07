"""Making the thresholds of C4.5 release 8 divide rows alike in float32 and in float64.

Release 8 puts each threshold exactly on a training value, so the least rounding of that value would send its row the
other way. Each threshold is therefore raised, by less than one float32 step, to cover the value's other form.
"""

import numpy as np

_WRITTEN_DIGITS = 6  # Every decimal of up to this many digits survives a trip through float32.
_EXACT_WHOLES = 2**24  # So does every whole number below this.
_N_SAMPLED = 32  # This many of a column's values tell whether it holds decimals that someone wrote.


def _short_decimals(singles: np.ndarray) -> np.ndarray:
    return np.array([float(f"{single:.{_WRITTEN_DIGITS}g}") for single in singles.tolist()])


def _is_written(values: np.ndarray) -> bool:
    """Say whether a column's distinct float32 values stand for whole numbers or short decimals."""
    sample = values[:: len(values) // _N_SAMPLED + 1]
    singles = sample.astype(np.float32)
    is_short = _short_decimals(singles).astype(np.float32) == singles
    is_whole = (sample == np.rint(sample)) & (np.abs(sample) < _EXACT_WHOLES)
    return bool(np.all(is_short | is_whole))


def _last_double_of(singles: np.ndarray) -> np.ndarray:
    """Return the largest float64 that rounds to each float32."""
    following = np.nextafter(singles, np.float32(np.inf))
    middles = (singles.astype(np.float64) + following) / 2
    return np.where(middles.astype(np.float32) == singles, middles, np.nextafter(middles, -np.inf))


@np.errstate(over="ignore", invalid="ignore")  # A value may be beyond the range of float32.
def for_either_precision(thresholds: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the raised thresholds of one column, given its distinct training values in ascending order.

    A float64 needs only to cover its float32 form. A float32 was either a written decimal, such as 0.7 for 0.69999999,
    or else any float64 that rounds to it. A threshold stays if float32 cannot tell it from the next value.
    """
    singles = thresholds.astype(np.float32)
    if not np.array_equal(values.astype(np.float32), values):
        raised = singles.astype(np.float64)
    elif _is_written(values):
        decimals = _short_decimals(singles)
        raised = np.where(decimals.astype(np.float32) == singles, decimals, singles)
    else:
        raised = np.where(thresholds == 0, 0.0, _last_double_of(singles))
    next_values = values[values.searchsorted(thresholds, side="right")]
    can_move = np.isfinite(raised) & (next_values.astype(np.float32) > singles)
    return np.where(can_move, np.maximum(raised, thresholds), thresholds)
