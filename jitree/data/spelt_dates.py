"""Reads dates as people write them: "2024-03-05 14:30", "03/25/2024", "25.03.2024" and "25 March 2024".

This module only chooses a `strptime` format for a text; the libraries do the parsing. The shape of a text decides its
format, except for whether the day or the month comes first. A column's `DateSpelling` settles that.

A text's *shape* is the text with every digit made a zero, so "25/03/2024" has the shape "00/00/0000".
"""

import datetime as dt
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from jitree.data.folding import trimmed
from jitree.data.spelt_numbers import AmbiguousTextError
from jitree.data.times import parse_instant

_LONGEST = 64  # characters; longer text is no date
_NO_DATE = np.datetime64("NaT", "us")
_DAY_OF_A_LONE_CLOCK = np.datetime64("1900-01-01", "us")  # the day on which strptime puts a time that has no date
# This matches a format that is a date, a space and a clock, such as "%d/%m/%Y %H:%M".
_DATE_THEN_CLOCK = re.compile(r"\S+ %[HI]:%M(:%S)?( ?%p)?")
_SAMPLE = 20  # `read_many` tries the formats of this many texts

# How each month's name starts, in English, German, French, Spanish, Italian, Portuguese and Dutch.
_MONTHS = {
    "Jan": "jan|jän|ene|gen",
    "Feb": "feb|f[eé]v",
    "Mar": "m[aä]r|mrz|maa|mrt",
    "Apr": "apr|avr|abr",
    "May": "ma[yig]|mei",
    "Jun": "jun|juin|giu",
    "Jul": "jul|juil|lug",
    "Aug": "aug|ao[uû]|ago",
    "Sep": "se[pt]",
    "Oct": "o[ck]t|ott|out",
    "Nov": "nov",
    "Dec": "d[eéi][cz]",
}
# This matches a word that starts as a month does, such as "March", "févr." or "Okt". The group has the English name.
_MONTH_NAME = re.compile(
    r"(?<![^\W\d])(?:" + "|".join(f"(?P<{name}>{starts})" for name, starts in _MONTHS.items()) + r")[^\W\d]{0,7}\.?",
    re.IGNORECASE,
)
# This matches a leading "Mon " or "Tuesday, ".
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", re.IGNORECASE)
# This matches what no format has: the ending of the day in "25th March", "1er mars" or "25. März", any comma, and the
# words "de" and "at".
_FILLER = re.compile(r"(?<=\d)(st|nd|rd|th|er|\.)(?=,? [^\W\d]{3}|,? \d{4})|,| de(?= )| at(?= )")
_SPACED_DOTS = re.compile(r"^(\d\d?)\. (\d\d?)\. (?=\d{4})")  # 25. 3. 2024
# Programs' timestamps, each with its rewriting in a usual shape.
_REORDERINGS = {
    re.compile(r"^(\w{3} \d\d?) (\d\d:\d\d:\d\d)( \S+)? (\d{4})$"): r"\1 \4 \2\3",  # C's: Mar 25 14:30:00 2024
    re.compile(r"^(\d\d/\w{3}/\d{4}):"): r"\1 ",  # a web server's: 25/Mar/2024:14:30:00 +0000
    re.compile(r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)"): r"\1-\2-\3T\4:\5:\6",  # 20240325T143000
    re.compile(r" (\d\d?)h(\d\d)$"): r" \1:\2",  # French: 14h30
}
_UTC = re.compile(r" ?(UTC|GMT)$")
_ZONE_NAME = re.compile(r" [A-Z]{2,3}T$")  # such as CET or EDT. These are not unique, so the clock is taken as it is

# This matches an optional clock, such as " 2:30 PM" or "T14:30:00.5+01:00". Its groups are the character before it, the
# seconds, their fraction, AM or PM, and the zone.
_CLOCK = r"(?:([T ])\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[AaPp][Mm])?( ?(?:Z|[-+]\d\d:?\d\d))?)?"
# The shapes of a date, with their formats. {0} is the separator, {1} the year, and {2} the day and month in order.
# Each shape has two groups: the separator, and the year if that comes last (or else an empty group).
_SHAPES = {
    re.compile(shape + _CLOCK): template
    for shape, template in {
        r"\d{4}([-/.])\d\d?\1\d\d?()": "%Y{0}%m{0}%d",  # 2024-03-25
        r"\d{4}年\d\d?月\d\d?([日号])()": "%Y年%m月%d{0}",
        r"\d{4}년( ?)\d\d?월\1\d\d?일()": "%Y년{0}%m월{0}%d일",
        r"\d{4}([-/])\d\d()": "%Y{0}%m",  # 2024-03
        r"\d{4}(年)\d\d?月()": "%Y年%m月",
        r"\d\d(/)(\d{4})": "%m/%Y",  # 03/2024
        r"\d\d?([-/.])\d\d?\1(\d{4})": "{2}{0}{1}",  # 25/03/2024 or 3.25.2024
        r"\d\d?([-/])\d\d?\1(\d\d)": "{2}{0}{1}",  # 25/3/24
        r"\d\d(\.)\d\d\1(\d\d)": "{2}{0}{1}",  # 25.03.24, but not 1.2.10, which is a version
        r"\d\d?([-/ ]?)[A-Z][a-z]{2}\1(\d{4}|\d\d)": "%d{0}%b{0}{1}",  # 25 Mar 2024 or 25Mar24
        r"[A-Z][a-z]{2}([-/ ])\d\d?\1(\d{4})": "%b{0}%d{0}{1}",  # Mar 25 2024
        r"[A-Z][a-z]{2}([-/ ])(\d{4})": "%b{0}{1}",  # Mar 2024
    }.items()
}
_DIGIT = re.compile(r"\d")
# This matches "2024-03-25", "2024-03-25 14:30" and "2024-03-25T14:30:00.5".
_ISO_WITHOUT_ZONE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?")
# This matches the start of "03/04/2024" or "3. 4. 24". Its groups are the first number, the separator and the second.
_DAY_AND_MONTH = re.compile(r"\s*(\d\d?)([-/.]) ?(\d\d?)\2 ?\d\d")


def _tidied(text: str) -> str:
    """Return the text with English months of three letters, and without the words and marks that no format has."""
    text = " ".join(trimmed(text).split())
    if not _ISO_WITHOUT_ZONE.match(text):
        text = _FILLER.sub("", _WEEKDAY.sub("", _SPACED_DOTS.sub(r"\1.\2.", text)))
        text = _MONTH_NAME.sub(lambda match: match.lastgroup or "", text)
        for pattern, usual_order in _REORDERINGS.items():
            text = pattern.sub(usual_order, text)
    return _ZONE_NAME.sub("", _UTC.sub("+00:00", text))


@lru_cache(maxsize=256)
def _format_of_shape(shape: str, day_first: bool) -> str | None:
    """Return the `strptime` format for a shape, or None if no date has that shape."""
    for pattern, template in _SHAPES.items():
        if match := pattern.fullmatch(shape):
            separator, year, before_clock, seconds, fraction, am_pm, zone = match.groups()
            order = f"%d{separator}%m" if day_first else f"%m{separator}%d"
            date = template.format(separator, "%y" if len(year) == 2 else "%Y", order)
            if not before_clock:
                return date
            clock = "%I:%M" if am_pm else "%H:%M"
            clock += ":%S" if seconds else ""
            clock += f"{fraction[0]}%f" if fraction else ""
            clock += f"{am_pm[:-2]}%p" if am_pm else ""
            if zone:
                clock += " %z" if zone[0] == " " else "%z"
            return date + before_clock + clock
    return None


def format_of(text: str, day_first: bool) -> tuple[str, str] | None:
    """Return the text as it should be parsed, and its format, or None if it does not look like a date."""
    if len(text) > _LONGEST or not _DIGIT.search(text):
        return None
    text = _tidied(text)
    found = _format_of_shape(_DIGIT.sub("0", text), day_first)
    return (text, found) if found else None


def _parsed(text: str, form: str) -> pd.Timestamp | None:
    try:
        return pd.Timestamp(dt.datetime.strptime(text, form))
    except (ValueError, re.error):
        return None


def _all_parsed(texts: Any, form: str) -> np.ndarray:
    """Return the dates in UTC. A text that does not have the format, or is finer than a microsecond, gives NaT."""
    found = pd.DatetimeIndex(pd.to_datetime(texts, format=form, errors="coerce", utc=True, cache=False))
    return np.where(found.nanosecond == 0, found.tz_convert(None).to_numpy("M8[us]"), _NO_DATE)


def _parsed_by_halves(texts: pd.Series, form: str) -> np.ndarray:
    """Do what `_all_parsed` does, but parse each day and each clock once. They repeat even if no timestamp does."""
    day_form, clock_form = form.split(" ", 1)
    day_codes, days = pd.factorize(texts.str.replace(" .*", "", regex=True))
    clock_codes, clocks = pd.factorize(texts.str.replace("^[^ ]* ", "", regex=True))
    since_midnight = _all_parsed(clocks, clock_form) - _DAY_OF_A_LONE_CLOCK
    return _all_parsed(days, day_form)[day_codes] + since_midnight[clock_codes]


def has_day_and_month(text: str) -> bool:
    """Return whether the text starts with two numbers of which either could be the day."""
    return bool(_DAY_AND_MONTH.match(trimmed(text)))


def proves_day_first(texts: Iterable[str]) -> bool | None:
    """Return True if the dates have the day first, False if the month, and None if none tells.

    A date tells if one of its first two numbers is over 12. The majority of those that tell wins.
    """
    votes = {True: 0, False: 0}
    for text in texts:
        if match := _DAY_AND_MONTH.match(trimmed(text)):
            first = int(match[1])
            second = int(match[3])
            if 0 < min(first, second) <= 12 < max(first, second) <= 31:
                votes[first > 12] += 1
            if max(votes.values()) >= _SAMPLE:
                break
    return votes[True] > votes[False] if any(votes.values()) else None


def confirmed_order(texts: list[str]) -> bool | None:
    """Return whether the day comes first, for a batch at prediction, if training left that open. None if unsettled.

    The batch can only confirm the order that is usual with its separator: the month first with slashes, and otherwise
    the day. So the other rows may decide whether 03/04/2024 is read or refused, but never which date it is.
    """
    day_first = proves_day_first(texts)
    separators = {match[2] for text in texts if (match := _DAY_AND_MONTH.match(trimmed(text)))}
    return day_first if all(day_first == (separator != "/") for separator in separators) else None


@dataclass(frozen=True)
class DateSpelling:
    """A column's way of writing dates: its format, and which of day and month is first. ISO 8601 is always read too."""

    format: str = ""  # that of most training values, if they were text
    day_first: bool | None = None  # None if training had no date such as 25/03/2024
    is_given: bool = False  # the user gave the format, so no other is guessed
    is_plain: bool = False  # all the training values were ISO 8601 without a zone, which SQL can compare as text

    @property
    def is_sound(self) -> bool:
        """Whether the fields are valid, which those read from a damaged file may not be."""
        are_flags = isinstance(self.day_first, bool | None) and isinstance(self.is_given, bool)
        return isinstance(self.format, str) and len(self.format) <= _LONGEST and are_flags

    def __str__(self) -> str:
        return self.format

    def read(self, text: str) -> pd.Timestamp | None:
        """Return the date, or None if the text is not one."""
        if self.is_given and (date := _parsed(text.strip(), self.format)):
            return date
        if text[4:5] == "-":  # as in "2024-03-25"
            try:
                return parse_instant(text)
            except (ValueError, OverflowError):
                pass
        if self.is_given and not _ISO_WITHOUT_ZONE.match(text.strip()):
            return None
        if not has_day_and_month(text):
            return self._read_in_order(text, True)
        return self._read_day_and_month(text)

    def _read_in_order(self, text: str, day_first: bool) -> pd.Timestamp | None:
        found = format_of(text, day_first)
        return _parsed(*found) if found else None

    def _read_day_and_month(self, text: str) -> pd.Timestamp | None:
        if self.day_first is None:
            readings = {self._read_in_order(text, day_first) for day_first in (True, False)} - {None}
            if len(readings) > 1:
                raise AmbiguousTextError("is ambiguous, since its day and month could be either way round")
            return readings.pop() if readings else None
        date = self._read_in_order(text, self.day_first)
        if date is None and self._read_in_order(text, not self.day_first):
            first = "day" if self.day_first else "month"
            raise AmbiguousTextError(f"does not have its {first} first, as the column's other dates do")
        return date

    def read_many(self, texts: pd.Series, is_zoned: bool) -> np.ndarray:
        """Return what `read` gives, in UTC, for the texts in the column's usual formats; NaT for the others."""
        if isinstance(texts.dtype, pd.ArrowDtype) and not (is_zoned or self.is_given):
            with suppress(ValueError):  # Arrow reads ISO 8601 several times as fast, but only if all the texts are.
                return texts.mask(texts == "").astype("timestamp[us][pyarrow]").to_numpy("M8[us]", na_value=_NO_DATE)
        dates = np.full(len(texts), _NO_DATE)
        rows = np.arange(len(texts))
        for form in self._usual_formats(texts):
            if ("%z" in form) != is_zoned or not len(texts):
                continue
            found = _parsed_by_halves(texts, form) if _DATE_THEN_CLOCK.fullmatch(form) else _all_parsed(texts, form)
            is_read = ~np.isnat(found)
            dates[rows[is_read]] = found[is_read]
            rows = rows[~is_read]
            texts = texts[~is_read]
        return dates

    def _usual_formats(self, texts: pd.Series) -> list[str]:
        """Return the formats of a sample of the texts, but for those whose order of day and month is open."""
        if self.is_given:
            return [self.format]
        sample = texts.iloc[:: len(texts) // _SAMPLE + 1].tolist()
        readable = [text for text in sample if self.day_first is not None or not has_day_and_month(text)]
        found = filter(None, (format_of(text, bool(self.day_first)) for text in readable))
        return list(dict.fromkeys(form for _, form in found))


def is_plain_iso(text: str) -> bool:
    return bool(_ISO_WITHOUT_ZONE.fullmatch(text))


def are_plain_iso(texts: pd.Series) -> np.ndarray:
    return texts.str.fullmatch(_ISO_WITHOUT_ZONE.pattern).to_numpy(bool)
