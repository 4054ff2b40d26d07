"""Writes the features of dates, as `data/calendar.py` defines them.

Each writer takes the transform, the dialect, the source columns and the expressions of their values. Its expression
can stand beside any operator, and is NULL where a date is missing.
"""

from collections.abc import Sequence

import numpy as np

from jitree.data.calendar import (
    SECONDS_IN_DAY,
    SECONDS_IN_YEAR,
    DayOfMonth,
    DayOfYear,
    DaysBetween,
    TimeOfDay,
    Weekday,
    YearsBefore,
)
from jitree.data.column import NANOSECONDS, Column
from jitree.export.instants import zone_offsets
from jitree.export.sql.dialects import Dialect
from jitree.export.sql.words import double, literals


def time_of_day(transform: TimeOfDay, dialect: Dialect, sources: Sequence[Column], cell: str) -> str:
    date = _on_clocks(sources[0], cell, dialect)
    return f"(/* minute of the day */ 60 * {dialect.dates.hour.format(date)} + {dialect.dates.minute.format(date)})"


def weekday(transform: Weekday, dialect: Dialect, sources: Sequence[Column], cell: str) -> str:
    return f"(/* Monday is 0 */ {dialect.dates.weekday.format(_on_clocks(sources[0], cell, dialect))})"


def day_of_month(transform: DayOfMonth, dialect: Dialect, sources: Sequence[Column], cell: str) -> str:
    return f"(/* day of the month */ {dialect.dates.day.format(_on_clocks(sources[0], cell, dialect))})"


def day_of_year(transform: DayOfYear, dialect: Dialect, sources: Sequence[Column], cell: str) -> str:
    date = _on_clocks(sources[0], cell, dialect)
    return f"(/* month and day */ 100 * {dialect.dates.month.format(date)} + {dialect.dates.day.format(date)})"


def years_before(transform: YearsBefore, dialect: Dialect, sources: Sequence[Column], cell: str) -> str:
    (column,) = sources
    last = column.origin + transform.last
    is_later = date_test(column, cell, ">", last * NANOSECONDS, dialect)
    # Some builds of SQLite lack FLOOR. The half second keeps ROUND away from ties, which engines break differently.
    seconds_before = f"{double(last + 0.5, dialect)} - {_seconds(column, cell, dialect)}"
    years = f"ROUND(({seconds_before}) / {double(SECONDS_IN_YEAR, dialect)} - 0.5e0)"
    return f"(/* years back */ CASE WHEN {is_later} THEN 0 ELSE {years} END)"


def days_between(transform: DaysBetween, dialect: Dialect, sources: Sequence[Column], *cells: str) -> str:
    start, end = (_seconds(column, cell, dialect) for column, cell in zip(sources, cells, strict=True))
    return f"(/* days between */ ({end} - {start}) / {double(SECONDS_IN_DAY, dialect)})"


def encoded_instant(column: Column, cell: str, dialect: Dialect) -> str:
    """Write the nanoseconds after the column's origin, rounded as `Column.encode` rounds them."""
    seconds = f"{_seconds(column, cell, dialect)} - {double(column.origin, dialect)}"
    extra_nanoseconds = dialect.dates.nanoseconds.format(_in_utc(column, cell, dialect))
    return f"(({seconds}) * {double(NANOSECONDS, dialect)} + {extra_nanoseconds})"


def date_test(column: Column, cell: str, operator: str, instant: int, dialect: Dialect) -> str:
    """Compare a cell with an instant, which is in nanoseconds since 1970, and is cut to the engine's precision."""
    seconds, nanoseconds = divmod(instant, NANOSECONDS)
    text = str(np.datetime64(seconds, "s")).replace("T", " ")
    has_four_digit_year = text[0] != "-" and text[4] == "-"
    if not has_four_digit_year:
        raise ValueError(f"SQL cannot express the date {text} in column {column.name!r}.")
    fraction = f"{nanoseconds:09}"[: dialect.second_digits]
    template = dialect.zones.test if column.zone and dialect.zones else dialect.date_test
    return template.format(cell, operator, f"{text}.{fraction}")


def _seconds(column: Column, cell: str, dialect: Dialect) -> str:
    """Write the whole seconds since 1970, in UTC if the dates have a zone."""
    return dialect.dates.seconds.format(_in_utc(column, cell, dialect))


def _in_utc(column: Column, cell: str, dialect: Dialect) -> str:
    """Write a date as the templates of `dialect.dates` take it. One that has a zone is read in UTC."""
    if column.zone:
        assert dialect.zones
        return dialect.zones.at_offset.format(cell, 0)
    return cell


def _on_clocks(column: Column, cell: str, dialect: Dialect) -> str:
    """Do the same, but read a date that has a zone on that zone's clocks."""
    if not column.zone:
        return _in_utc(column, cell, dialect)
    assert dialect.zones
    changes, offsets = zone_offsets(column.zone)
    if not len(changes):  # A name such as UTC+05:30 has the opposite sign in PostgreSQL, so it must not be passed on.
        return dialect.zones.at_offset.format(cell, offsets[0])
    (name,) = literals([dialect.zones.name(column.zone)], f"the time zone of column {column.name!r}", dialect)
    return dialect.zones.in_zone.format(cell, name)
