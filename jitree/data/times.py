"""Dates, times of day and durations, in all the types that libraries give them, as pandas' two."""

import datetime as dt
import re
from typing import Any

import numpy as np
import pandas as pd

NANOSECONDS = 10**9
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_MONTH = re.compile(r"\d{4}-\d\d")


def split_seconds(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whole seconds and the nanoseconds after them: the same pair for one instant in any unit."""
    per_second = TICKS_PER_SECOND[np.datetime_data(times.dtype)[0]]
    seconds, rest = np.divmod(times.view(np.int64), per_second)
    return seconds, rest * (NANOSECONDS // per_second)


def nanoseconds(time: pd.Timestamp | pd.Timedelta) -> int:
    """Since 1970 in UTC, or in all. Unlike `time.value`, it does not overflow."""
    return int(time.asm8.view(np.int64)) * (NANOSECONDS // TICKS_PER_SECOND[time.unit])


def is_instant(value: object) -> bool:
    return isinstance(value, dt.date | pd.Period)


def has_zone(value: object) -> bool:
    """Within a zone, Python takes the two runs of the hour that a change of clocks repeats to be equal."""
    return isinstance(value, dt.datetime) and value.tzinfo is not None


def is_time_of_day(value: object) -> bool:
    """A time with a zone is not one: without a date, it has no place in an order."""
    return isinstance(value, dt.time) and value.tzinfo is None


def is_duration(value: object) -> bool:
    """Arrow's `MonthDayNano`, which holds SQL's intervals, is one unless it has months, which vary in length."""
    return isinstance(value, dt.timedelta) or (isinstance(value, tuple) and getattr(value, "months", None) == 0)


def as_instant(value: Any) -> pd.Timestamp | None:
    """A date or a period stands for its start."""
    if not is_instant(value):
        return None
    return value.to_timestamp() if isinstance(value, pd.Period) else pd.Timestamp(value)


def as_duration(value: Any) -> pd.Timedelta | None:
    """A time of day stands for the time since midnight."""
    if is_time_of_day(value):
        return pd.Timedelta(dt.datetime.combine(dt.date.min, value) - dt.datetime.min)
    if not is_duration(value):
        return None
    if isinstance(value, dt.timedelta):
        return pd.Timedelta(value)
    return pd.Timedelta(days=value.days, nanoseconds=value.nanoseconds)


def read_instant(text: str) -> pd.Timestamp:
    """ValueError unless the text is ISO 8601. pandas alone would guess at 01/02/2024."""
    if not _MONTH.fullmatch(text):
        dt.datetime.fromisoformat(text)
    return pd.Timestamp(text)


def read_time_of_day(text: str) -> pd.Timedelta:
    """ValueError unless the text is like 03:30 or 03:30:15.5."""
    if ":" not in text or (duration := as_duration(dt.time.fromisoformat(text))) is None:
        raise ValueError(f"{text!r} is not a time of day")
    return duration


def read_duration(text: str) -> pd.Timedelta:
    """ValueError unless the text has a unit. pandas alone would take a bare number for nanoseconds."""
    try:
        float(text)
    except ValueError:
        return pd.Timedelta(text)
    raise ValueError(f"{text!r} has no unit")
