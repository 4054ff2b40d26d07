"""The features that a date gives: its calendar parts, in its own zone, and its distance from another date.

Every part follows from the *local minute*: the whole minutes since 1970-01-01 00:00 on the clocks of the column's zone.
The formulas serve a Python int and an array of them alike, so one row and a batch cannot disagree.
"""

import datetime as dt
import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from jitree.data.column import Column
from jitree.data.times import NANOSECONDS
from jitree.data.transforms import RowFunction, Transform

MINUTES_IN_DAY = 24 * 60
SECONDS_IN_DAY = 60 * MINUTES_IN_DAY
SECONDS_IN_YEAR = 31_556_952  # the Gregorian mean, 365.2425 days
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
FIRST_WEEKDAY = WEEKDAYS.index("Thursday")  # that of 1970-01-01

_DAYS_IN_CYCLE = 146_097  # The calendar repeats itself after 400 years, which are so many days.
ZONED_SECONDS = 9 * 10**9  # Zones' rules are looked up within so many seconds of 1970, where pandas has dates.


def whole_seconds(column: Column, encoded: np.ndarray) -> np.ndarray:
    """Return the whole seconds since 1970 of encoded dates, as floats. A missing date is NaN.

    Far from the origin, a plain floor of the quotient can fall a second short. So the nearest second is encoded again,
    with the same rounding, to see whether the date comes before it.
    """
    nearest = np.rint(encoded.astype(np.float64) / NANOSECONDS)
    return nearest - (encoded < nearest * NANOSECONDS) + column.origin


def _whole_second(origin: int, encoded: float) -> int:
    nearest = round(encoded / NANOSECONDS)
    return nearest - (encoded < float(nearest) * NANOSECONDS) + origin


def local_minutes(column: Column, encoded: np.ndarray) -> np.ndarray:
    """Return the local minutes of encoded dates, as integers. That of a missing date is arbitrary."""
    seconds = np.nan_to_num(whole_seconds(column, encoded), copy=False, posinf=0, neginf=0).astype(np.int64)
    if column.zone is not None and column.zone != "UTC":
        seconds += utc_offsets(seconds, column.zone)
    return seconds // 60


def utc_offsets(seconds: np.ndarray, zone: str) -> np.ndarray:
    """Return the seconds by which a zone's clocks are ahead of UTC, at these seconds since 1970."""
    in_utc = seconds.clip(-ZONED_SECONDS, ZONED_SECONDS)
    on_clocks = pd.DatetimeIndex(in_utc.view("M8[s]"), tz="UTC").tz_convert(zone).tz_localize(None)
    return on_clocks.to_numpy("M8[s]").view(np.int64) - in_utc


@cache
def _time_zone(name: str) -> dt.tzinfo | None:
    return pd.Timestamp(0, tz=name).tzinfo


@lru_cache(maxsize=8)  # A row's parts all ask for the same date.
def _local_minute(origin: int, zone: str | None, encoded: float) -> int:
    second = _whole_second(origin, encoded)
    if zone is not None:
        since_1970 = dt.timedelta(seconds=min(max(second, -ZONED_SECONDS), ZONED_SECONDS))
        in_utc = dt.datetime(1970, 1, 1, tzinfo=dt.UTC) + since_1970
        offset = in_utc.astimezone(_time_zone(zone)).utcoffset()
        second += int(offset.total_seconds()) if offset else 0
    return second // 60


@cache
def _dates_in_cycle() -> tuple[np.ndarray, np.ndarray]:
    """Return, for each day of the 400 years from 1970, its day of the month and its 100 * month + day."""
    days = np.arange(_DAYS_IN_CYCLE).astype("M8[D]")
    months = days.astype("M8[M]")
    day_of_month = (days - months).astype(np.int16) + 1
    month_of_year = (months.astype(np.int64) % 12 + 1).astype(np.int16)
    return day_of_month, 100 * month_of_year + day_of_month


@dataclass(frozen=True)
class CalendarPart(Transform):
    """A part of one date, which comes round again and again."""

    source_kinds = ("datetime",)
    words: ClassVar[str]  # what people call it

    @abstractmethod
    def of_minutes(self, minutes: Any) -> Any:
        """Return the part of a local minute, or of an array of them."""

    def label(self, *names: str) -> str:
        return f"{names[0]} ({self.words})"

    def column(self, *sources: Column) -> Column:
        return Column("")

    def apply(self, sources: Sequence[Column], *values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values[0]), np.nan, self.of_minutes(local_minutes(sources[0], values[0])))

    def row_function(self, sources: Sequence[Column], *positions: int) -> RowFunction:
        (position,) = positions
        origin = sources[0].origin
        zone = sources[0].zone
        of_minutes = self.of_minutes

        def part(row: list[float]) -> float:
            encoded = row[position]
            return float(of_minutes(_local_minute(origin, zone, encoded))) if encoded == encoded else encoded

        return part


@dataclass(frozen=True)
class TimeOfDay(CalendarPart):
    """The whole minutes since midnight."""

    name = "time_of_day"
    words = "time of day"

    def of_minutes(self, minutes: Any) -> Any:
        return minutes % MINUTES_IN_DAY


@dataclass(frozen=True)
class Weekday(CalendarPart):
    """A category, so that one test can pick out any days."""

    name = "weekday"
    words = "weekday"

    def column(self, *sources: Column) -> Column:
        return Column("", "category", WEEKDAYS)

    def of_minutes(self, minutes: Any) -> Any:
        return (minutes // MINUTES_IN_DAY + FIRST_WEEKDAY) % 7


@dataclass(frozen=True)
class DayOfMonth(CalendarPart):
    """From 1 to 31."""

    name = "day_of_month"
    words = "day of the month"

    def of_minutes(self, minutes: Any) -> Any:
        return _dates_in_cycle()[0][minutes // MINUTES_IN_DAY % _DAYS_IN_CYCLE]


@dataclass(frozen=True)
class DayOfYear(CalendarPart):
    """The season, as 100 * month + day. 14 March is 314 in every year, leap years too."""

    name = "day_of_year"
    words = "season"

    def of_minutes(self, minutes: Any) -> Any:
        return _dates_in_cycle()[1][minutes // MINUTES_IN_DAY % _DAYS_IN_CYCLE]


@dataclass(frozen=True)
class YearsBefore(Transform):
    """The whole years by which a date precedes the last training date. Any later date has 0, as the last year has.

    It follows a trend from year to year, but unlike the instant it cannot stand in for the season.
    """

    name = "years_before"
    source_kinds = ("datetime",)
    last: int  # The last training date, in seconds after the column's origin, so that it names no date by itself.

    def __post_init__(self) -> None:
        if type(self.last) is not int or abs(self.last) >= 2**63:
            raise ValueError("the last training date is not a whole number of seconds")

    def label(self, *names: str) -> str:
        return f"{names[0]} (years back)"

    def column(self, *sources: Column) -> Column:
        return Column("")

    def apply(self, sources: Sequence[Column], *values: np.ndarray) -> np.ndarray:
        seconds_before = self.last + sources[0].origin - whole_seconds(sources[0], values[0])
        return np.maximum(np.floor(seconds_before / SECONDS_IN_YEAR), 0)

    def row_function(self, sources: Sequence[Column], *positions: int) -> RowFunction:
        (position,) = positions

        def years(row: list[float]) -> float:
            encoded = row[position]
            if encoded != encoded:
                return encoded
            return float(max((self.last - _whole_second(0, encoded)) // SECONDS_IN_YEAR, 0))

        return years


@dataclass(frozen=True)
class DaysBetween(Transform):
    """The days from the first date to the second, to the second."""

    name = "days_between"
    source_kinds = ("datetime", "datetime")

    def label(self, *names: str) -> str:
        return f"days from {names[0]} to {names[1]}"

    def column(self, *sources: Column) -> Column:
        return Column("")

    def apply(self, sources: Sequence[Column], *values: np.ndarray) -> np.ndarray:
        start, end = map(whole_seconds, sources, values)
        return (end - start) / SECONDS_IN_DAY

    def row_function(self, sources: Sequence[Column], *positions: int) -> RowFunction:
        first, second = positions
        origins_apart = sources[1].origin - sources[0].origin

        def days(row: list[float]) -> float:
            start, end = row[first], row[second]
            if start != start or end != end:
                return math.nan
            return (_whole_second(origins_apart, end) - _whole_second(0, start)) / SECONDS_IN_DAY

        return days
