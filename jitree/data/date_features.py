"""Which features a training table's dates can teach, judged by the dates alone."""

from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from jitree.data.calendar import (
    MINUTES_IN_DAY,
    SECONDS_IN_DAY,
    SECONDS_IN_YEAR,
    CalendarPart,
    DayOfMonth,
    DayOfYear,
    DaysBetween,
    TimeOfDay,
    Weekday,
    YearsBefore,
    local_minutes,
    whole_seconds,
)
from jitree.data.features import Feature
from jitree.data.schema import Schema
from jitree.data.transforms import Identity, Transform

_FEWEST_DATES = 30  # With fewer rows, some part would fit the target by chance.
_SAMPLED_DATES = 4096  # So many rows show whether a part varies.
# The days that the dates must span for a part to have come round again. Until then it only repeats the instant.
_DAYS_TO_TEACH: dict[CalendarPart, float] = {TimeOfDay(): 2, Weekday(): 10, DayOfMonth(): 90, DayOfYear(): 500}
_DAYS_FOR_SEASON_ALONE = 90  # Without the instant, the season also tells apart the dates of a shorter span.
_MOST_PAIRED_DATES = 6  # Among more date columns, only neighbours are subtracted.
_MOST_RELATIVE_SPREAD = 0.5


class DateOptions(NamedTuple):
    """The two ways to read one date column."""

    with_instant: list[Transform]  # Later rows get the last training date's level. This suits a drift.
    without_instant: list[Transform]  # Later rows get the level of their season in the last year.


def _sampled(values: np.ndarray) -> np.ndarray:
    """Return some of the rows. They are drawn at random, since even steps could fall in with the clock."""
    if len(values) <= _SAMPLED_DATES:
        return values
    return values[np.random.default_rng(0).integers(len(values), size=_SAMPLED_DATES)]


def date_options(schema: Schema, position: int, encoded: np.ndarray) -> DateOptions | None:
    """Return the features that a date column could give, or None if it has too few dates for any but the instant."""
    column = schema.columns[position]
    known = encoded[~np.isnan(encoded)]
    if len(known) < _FEWEST_DATES:
        return None
    first, last = whole_seconds(column, np.array([known.min(), known.max()]))
    n_days = (last - first) / SECONDS_IN_DAY
    minutes = local_minutes(column, _sampled(known))
    varying = [part for part in _DAYS_TO_TEACH if _varies(part, minutes)]
    parts: list[Transform] = [part for part in varying if n_days >= _DAYS_TO_TEACH[part]]
    if not parts:
        return None

    without_instant = list(parts)
    if DayOfYear() in varying and DayOfYear() not in parts and n_days >= _DAYS_FOR_SEASON_ALONE:
        without_instant.append(DayOfYear())
    if last - first >= SECONDS_IN_YEAR:
        without_instant.append(YearsBefore(int(last) - column.origin))
    return DateOptions([Identity(), *parts], without_instant)


def _varies(part: CalendarPart, minutes: np.ndarray) -> bool:
    """Return whether a part is more than a by-product of how often the rows were recorded."""
    days = minutes // MINUTES_IN_DAY
    if isinstance(part, Weekday | DayOfMonth):
        # Monthly rows fall on every weekday, and weekly rows on every day of the month, but those mean nothing.
        distinct_days = np.unique(days)
        if len(distinct_days) > 1 and np.diff(distinct_days).min() >= (28 if isinstance(part, Weekday) else 7):
            return False
    values = part.of_minutes(minutes)
    return bool((values != values[0]).any())


def time_between_dates(schema: Schema, positions: Sequence[int], inputs: np.ndarray) -> Iterator[Feature]:
    """Yield the time between each two dates that move together, such as an order and its delivery.

    Trees cannot find that difference by themselves, as it is small beside the spread of either date.
    """
    rows = _sampled(inputs[:, positions])
    seconds = {position: whole_seconds(schema.columns[position], rows[:, i]) for i, position in enumerate(positions)}
    are_few = len(positions) <= _MOST_PAIRED_DATES
    for first, second in combinations(positions, 2) if are_few else pairwise(positions):
        if (schema.columns[first].zone is None) != (schema.columns[second].zone is None):
            continue
        is_known = ~np.isnan(seconds[first] + seconds[second])
        start, end = seconds[first][is_known], seconds[second][is_known]
        if len(start) >= _FEWEST_DATES and _move_together(start, end):
            yield Feature((first, second) if np.median(end - start) >= 0 else (second, first), DaysBetween())


def _move_together(start: np.ndarray, end: np.ndarray) -> bool:
    """Independent dates have var(end - start) = var(start) + var(end). Dates of one event have much less."""
    return bool(0 < np.var(end - start) < _MOST_RELATIVE_SPREAD * (np.var(start) + np.var(end)))
