"""How each SQL engine takes a date apart. Most fields are templates for `str.format`, where `{0}` is the operand.

None of them depends on the session's time zone, date style, language or first day of the week.
"""

from collections.abc import Callable
from typing import NamedTuple

from jitree.export.sql.text_dialects import ISO_WITH_ZONE


class DateSyntax(NamedTuple):
    """The parts of a date without a zone. Each is a whole number, and a fraction of a second never rounds it up."""

    from_cell: str  # A cell that has a type of dates, as the operand of the parts below.
    from_text: str  # The same for ISO 8601 text.

    month: str
    day: str
    weekday: str  # Monday is 0. It alone may need brackets.
    hour: str
    minute: str
    seconds: str  # Since 1970.
    nanoseconds: str  # After the whole second.


class ZoneSyntax(NamedTuple):
    """Dates with a time zone, in an engine that has those."""

    from_cell: str  # A cell that has a type of dates, or is ISO 8601 text with a zone, as the operand of the others.
    is_iso: str  # Whether text is that.
    test: str  # It compares the cell with the date `{2}`, which is in UTC, by the operator `{1}`.
    at_offset: str  # The cell as the operand of `DateSyntax`'s parts, on clocks `{1}` seconds ahead of UTC.
    in_zone: str  # The same on the clocks of the zone `{1}`.
    name: Callable[[str], str]  # It gives the engine's name for a zone of the IANA database.


def _digits(start: int, length: int) -> str:
    """Return the template of a number in ISO 8601 text. It is 0 if the text ends before it."""
    is_optional = start > len("2024-03-05")
    zero = "'0' || " if is_optional else ""
    return f"CAST({zero}SUBSTR({{0}}, {start}, {length}) AS INTEGER)"


def _formatted(code: str) -> str:
    """Return the template of a number that STRFTIME gives. DuckDB's takes no text, but both engines have DATE."""
    return f"CAST(STRFTIME('{code}', DATE(SUBSTR({{0}}, 1, 10))) AS INTEGER)"


def _seconds_by_arithmetic() -> str:
    """Return the template of the seconds since 1970, for which SQLite and DuckDB have no function in common.

    Nor do they divide integers alike. So `>> 2` divides by 4, and `* 5243 >> 19` divides any year by 100.
    """
    past_years = f"({_digits(1, 4)} - 1)"
    julian_days = f"({past_years} * 1461 >> 2)"
    skipped_leap_days = f"(({past_years} * 5243 >> 19) * 3 + 3 >> 2)"  # Three centuries in four have none.
    days = f"{julian_days} - {skipped_leap_days} + {_formatted('%j')} - 719163"  # That is the number of 1970-01-01.
    return f"(({days}) * 86400e0 + {_digits(12, 2)} * 3600 + {_digits(15, 2)} * 60 + {_digits(18, 2)})"


# Dates are read as text. SQLite has no date type, and its functions round to the millisecond.
SQLITE_AND_DUCKDB_DATES = DateSyntax(
    from_cell="CAST({0} AS TEXT)",
    from_text="REPLACE({0}, 'T', ' ')",
    month=_digits(6, 2),
    day=_digits(9, 2),
    weekday=f"({_formatted('%w')} + 6) % 7",
    hour=_digits(12, 2),
    minute=_digits(15, 2),
    seconds=_seconds_by_arithmetic(),
    nanoseconds="CAST(SUBSTR(SUBSTR({0}, 21) || '000000000', 1, 9) AS INTEGER)",
)
SQLITE_DATES = SQLITE_AND_DUCKDB_DATES._replace(seconds="CAST(STRFTIME('%s', SUBSTR({0}, 1, 19)) AS INTEGER)")
DUCKDB_DATES = SQLITE_AND_DUCKDB_DATES._replace(seconds="EPOCH(CAST(SUBSTR({0}, 1, 19) AS TIMESTAMP))")
POSTGRES_DATES = DateSyntax(
    from_cell="{0}::timestamp",
    from_text="LEFT({0}, 26)::timestamp",  # A seventh decimal could round up to the next second.
    month="EXTRACT(MONTH FROM {0})",
    day="EXTRACT(DAY FROM {0})",
    weekday="EXTRACT(ISODOW FROM {0}) - 1",
    hour="EXTRACT(HOUR FROM {0})",
    minute="EXTRACT(MINUTE FROM {0})",
    seconds="EXTRACT(EPOCH FROM DATE_TRUNC('second', {0}))",
    nanoseconds="TO_CHAR({0}, 'US')::integer * 1000",
)
MYSQL_DATES = DateSyntax(
    from_cell="CAST({0} AS DATETIME(6))",
    from_text="CAST(LEFT({0}, 26) AS DATETIME(6))",
    month="MONTH({0})",
    day="DAYOFMONTH({0})",
    weekday="WEEKDAY({0})",
    hour="HOUR({0})",
    minute="MINUTE({0})",
    seconds="(TO_SECONDS({0}) - TO_SECONDS('1970-01-01'))",  # UNIX_TIMESTAMP would follow the session's zone.
    nanoseconds="MICROSECOND({0}) * 1000",
)

DUCKDB_ZONES = ZoneSyntax(
    from_cell="{0}::TIMESTAMPTZ",
    is_iso=f"REGEXP_MATCHES({{0}}, '{ISO_WITH_ZONE}')",
    test="{0} {1} TIMESTAMPTZ '{2}+00'",
    at_offset="CAST(MAKE_TIMESTAMP(EPOCH_US({0})) + INTERVAL '{1} seconds' AS TEXT)",
    # AT TIME ZONE follows the session's calendar, and would give a wrong date in any other.
    in_zone=(
        "CASE CURRENT_SETTING('Calendar') WHEN 'gregorian' THEN CAST({0} AT TIME ZONE {1} AS TEXT) "
        "ELSE ERROR('SET Calendar = gregorian') END"
    ),
    name=str,
)
POSTGRES_ZONES = ZoneSyntax(
    from_cell="{0}::timestamptz",
    is_iso=f"{{0}} ~ '{ISO_WITH_ZONE}'",
    test="{0} {1} TIMESTAMPTZ '{2}+00'",
    at_offset="({0} AT TIME ZONE INTERVAL '{1} seconds')",
    in_zone="({0} AT TIME ZONE {1})",
    # A name such as CET would be taken for an abbreviation, which has no summer time. A colon makes it a zone's file.
    name=lambda zone: zone if "/" in zone else f":{zone}",
)
