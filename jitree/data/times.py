"""Converts dates, times of day and durations from any library's types, or from text, to Timestamp and Timedelta.

An *instant* is a point in time: a date, a datetime, or the start of a period.
"""

import datetime as dt
import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

NANOSECONDS = 10**9  # The number in one second.
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_TIME_OF_DAY = re.compile(r"(\d\d?:\d\d(:\d\d(\.\d{1,6})?)?)(?:(?<=\d{6})\d+)? ?(?:([AP])\.?M\.?)?", re.IGNORECASE)
_YEAR_AND_MONTH = re.compile(r"\d{4}-\d\d")


def split_seconds(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split times into whole seconds and the nanoseconds after them. The result does not depend on their unit."""
    per_second = _TICKS_PER_SECOND[np.datetime_data(times.dtype)[0]]
    seconds, extra_ticks = np.divmod(times.view(np.int64), per_second)
    return seconds, extra_ticks * (NANOSECONDS // per_second)


def nanoseconds(time: pd.Timestamp | pd.Timedelta) -> int:
    """Return the nanoseconds since 1970 in UTC, or in a duration. Unlike `time.value`, this cannot overflow."""
    ticks = int(time.asm8.view(np.int64))
    return ticks * (NANOSECONDS // _TICKS_PER_SECOND[time.unit])


def is_instant(value: object) -> bool:
    return isinstance(value, dt.date | pd.Period)


def has_zone(value: object) -> bool:
    """Say whether the value is a datetime with a time zone.

    Such values need care. When daylight saving time ends, an hour comes twice, and Python takes two datetimes of one
    zone to be equal if their clocks read the same. pandas' Timestamps tell them apart.
    """
    return isinstance(value, dt.datetime) and value.tzinfo is not None


def is_time_of_day(value: object) -> bool:
    """Say whether the value is a time without a zone. Times with zones cannot be put in order without a date."""
    return isinstance(value, dt.time) and value.tzinfo is None


def is_duration(value: object) -> bool:
    """Say whether the value is a timedelta, or an Arrow `MonthDayNano` (an SQL interval) with no months.

    An interval with months is no fixed duration, because months vary in length.
    """
    return isinstance(value, dt.timedelta) or (isinstance(value, tuple) and getattr(value, "months", None) == 0)


def as_instant(value: Any) -> pd.Timestamp | None:
    """Convert an instant, or return None for any other value. A date or a period stands for its start."""
    if not is_instant(value):
        return None
    return value.to_timestamp() if isinstance(value, pd.Period) else pd.Timestamp(value)


def as_duration(value: Any) -> pd.Timedelta | None:
    """Convert a duration or a time of day (as the time since midnight), or return None for any other value."""
    if is_time_of_day(value):
        return pd.Timedelta(dt.datetime.combine(dt.date.min, value) - dt.datetime.min)
    if not is_duration(value):
        return None
    if isinstance(value, dt.timedelta):
        return pd.Timedelta(value)
    return pd.Timedelta(days=value.days, nanoseconds=value.nanoseconds)


def parse_instant(text: str) -> pd.Timestamp:
    """Parse ISO 8601 text, or raise ValueError. pandas alone would guess the order of the parts in 01/02/2024."""
    if not _YEAR_AND_MONTH.fullmatch(text):
        dt.datetime.fromisoformat(text)  # This is called only for the error that it may raise.
    return pd.Timestamp(text)


def parse_time_of_day(text: str) -> pd.Timedelta:
    """Parse text like 03:30, 3:30:15.5 or 3:30 PM as the time since midnight, or raise ValueError."""
    match = _TIME_OF_DAY.fullmatch(unicodedata.normalize("NFKC", text).strip())
    if not match:
        raise ValueError(f"{text!r} is not a time of day")
    clock, seconds, fraction, half = match.groups()
    form = ("%I:%M" if half else "%H:%M") + (":%S" if seconds else "") + (".%f" if fraction else "")
    if half:
        clock += f"{half}M"
        form += "%p"
    midnight = dt.datetime(1900, 1, 1)  # the day that strptime takes when the format has none
    return pd.Timedelta(dt.datetime.strptime(clock, form) - midnight)


def parse_duration(text: str) -> pd.Timedelta:
    """Parse text that has a unit, or raise ValueError. pandas alone would take a bare number for nanoseconds."""
    try:
        float(text)
    except ValueError:
        return pd.Timedelta(text)
    raise ValueError(f"{text!r} has no unit")


def median_second(times: np.ndarray) -> int:
    """Return the median time in whole seconds. Unlike the mean, it ignores a placeholder such as 9999-12-31."""
    known = times[~np.isnat(times)]
    if not len(known):
        return 0
    middle = len(known) // 2
    ticks = np.partition(known.view(np.int64), middle)
    median = ticks[middle : middle + 1].view(known.dtype)
    seconds, _ = split_seconds(median)
    return int(seconds[0])


def median_of_encoded(encoded: np.ndarray) -> int:
    """Return the median of encoded times, in whole seconds after their origin."""
    seconds = np.floor(encoded[~np.isnan(encoded)] / NANOSECONDS)
    return median_second(seconds.astype(np.int64).view("m8[s]"))
