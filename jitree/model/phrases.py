"""The words for features whose own numbers mean nothing to a reader, such as 1049.5 minutes or the season 365.5.

`PHRASED` has a class for each such transform. It is the feature's `Column`, extended with how to write its values and
conditions. Any other feature is written as a plain column of that name.
"""

import datetime as dt
import math
from abc import ABC, abstractmethod
from bisect import bisect_right
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any, ClassVar

import numpy as np

from jitree.data.calendar import (
    MINUTES_IN_DAY,
    SECONDS_IN_YEAR,
    WEEKDAYS,
    DayOfMonth,
    DayOfYear,
    TimeOfDay,
    Weekday,
    YearsBefore,
)
from jitree.data.column import Column
from jitree.data.features import FeatureMap
from jitree.data.schema import Schema
from jitree.data.text_features import HasWord, WordCount
from jitree.data.transforms import Identity, Transform
from jitree.model.conditions import Condition

# The calendar module's names follow the locale, and the rest of the sentence would not.
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)


@dataclass(frozen=True)
class Phrased(Column, ABC):
    """A feature that is spoken of by the name of its first source, as in "opened before 17:30"."""

    subject: str = ""  # the name of that source
    source: Column = Column("")  # noqa: RUF009 (it is frozen)
    transform: Transform = Identity()  # noqa: RUF009

    unit: ClassVar[float] = 1.0  # the encoded size of one unit of `variable`

    @abstractmethod
    def relation(self, condition: Condition) -> str:
        """Return the words after the subject, for a condition that admits some of the values but not all."""

    @property
    def variable(self) -> str:
        """What an oblique formula calls the feature's number."""
        return str(self.name)

    def places(self, values: np.ndarray) -> np.ndarray:
        """Return where the values lie on a chart's axis."""
        return values

    def ticks(self, low: float, high: float) -> list[tuple[float, str]]:
        """Return the places and labels of the ticks for an axis between these places."""
        step = max(math.ceil((high - low) / 8), 1)
        return [(tick, str(tick)) for tick in range(max(math.ceil(low), 0), math.floor(high) + 1, step)]


def _whole_bounds(condition: Condition) -> tuple[int | None, int | None]:
    """Return the first and the last whole number that a condition admits, or None for an end that is open."""
    first = None if condition.low is None or condition.low == -math.inf else math.floor(condition.low) + 1
    last = None if condition.high == math.inf else math.floor(condition.high)
    return first, last


def _period(start: str | None, end: str | None) -> str:
    """Write a period that has its start but not its end."""
    ends = [start and f"at or after {start}", end and f"before {end}"]
    return " but ".join(filter(None, ends))


def _ticks_within(ticks: list[tuple[float, str]], low: float, high: float) -> list[tuple[float, str]]:
    """Return up to seven of the ticks that lie between these places, at even steps."""
    within = [tick for tick in ticks if low <= tick[0] <= high]
    return within[:: max(math.ceil(len(within) / 7), 1)]


def _clock(minutes: int) -> str:
    return f"{minutes // 60:02d}:{minutes % 60:02d}"


class PhrasedTimeOfDay(Phrased):
    unit = 60.0

    def relation(self, condition: Condition) -> str:
        # A cut between two minutes reads by the later one, and a cut on a minute by that one, which goes left.
        ends = []
        if condition.low is not None and condition.low > -math.inf:
            ends.append(f"{'at or after' if condition.low % 1 else 'after'} {_clock(math.ceil(condition.low))}")
        if condition.high < math.inf:
            ends.append(f"{'before' if condition.high % 1 else 'at or before'} {_clock(math.ceil(condition.high))}")
        return " but ".join(ends)

    @property
    def variable(self) -> str:
        return f"(hours from midnight to {self.subject})"

    def decode(self, value: float) -> Any:
        return None if math.isnan(value) else dt.time(*divmod(int(value), 60))

    def format(self, value: float) -> str:
        return "missing" if math.isnan(value) else _clock(int(value))

    def ticks(self, low: float, high: float) -> list[tuple[float, str]]:
        step = 60 if high - low > 120 else 5
        return _ticks_within([(tick, _clock(tick)) for tick in range(0, MINUTES_IN_DAY + 1, step)], low, high)


class PhrasedWeekday(Phrased):
    def relation(self, condition: Condition) -> str:
        codes = list(condition.admitted_codes(self))
        *others, last = (WEEKDAYS[code] for code in codes)
        if not others:
            return f"is {last}"
        if len(codes) > 2 and codes[-1] - codes[0] == len(others):
            return f"is {others[0]} to {last}"
        return f"is {', '.join(others)} or {last}"


class PhrasedDayOfMonth(Phrased):
    def relation(self, condition: Condition) -> str:
        first, last = _whole_bounds(condition)
        first = first or 1
        last = last or 31
        return f"is on day {first} of the month" if first == last else f"is on days {first} to {last} of the month"

    @property
    def variable(self) -> str:
        return f"(day of the month of {self.subject})"


@cache
def _seasons() -> list[int]:
    """Return 100 * month + day for each day of a leap year."""
    days = (dt.date(2000, 1, 1) + dt.timedelta(days) for days in range(366))
    return [100 * day.month + day.day for day in days]


class PhrasedSeason(Phrased):
    def relation(self, condition: Condition) -> str:
        seasons = _seasons()
        first = 0 if condition.low is None else bisect_right(seasons, condition.low)
        last = bisect_right(seasons, condition.high) - 1
        if first == last:
            return f"is on {self.format(seasons[first])} of any year"
        return f"is from {self.format(seasons[first])} to {self.format(seasons[last])} of any year"

    @property
    def variable(self) -> str:
        return f"(100 * month + day of {self.subject})"

    def decode(self, value: float) -> Any:
        return None if math.isnan(value) else self.format(value)

    def format(self, value: float) -> str:
        if math.isnan(value):
            return "missing"
        month, day = divmod(int(value), 100)
        return f"{day} {_MONTHS[month - 1]}"

    def places(self, values: np.ndarray) -> np.ndarray:
        """Return the days since 1 January, since the feature itself leaps between months."""
        return np.interp(values, _seasons(), np.arange(len(_seasons())))

    def ticks(self, low: float, high: float) -> list[tuple[float, str]]:
        ticks: list[tuple[float, str]] = []
        for place, season in enumerate(_seasons()):
            month, day = divmod(season, 100)
            if day == 1 or high - low < 62:
                ticks.append((place, f"{day} {_MONTHS[month - 1][:3]}"))
        return _ticks_within(ticks, low, high)


class PhrasedYearsBefore(Phrased):
    def relation(self, condition: Condition) -> str:
        first, last = _whole_bounds(condition)  # More years back are earlier dates, so the ends change places.
        return _period(None if last is None else self._start(last), None if first is None else self._start(first - 1))

    def _start(self, n_years: int) -> str:
        """Return the first second that is no more than so many whole years back."""
        return self._before_last((n_years + 1) * SECONDS_IN_YEAR - 1)

    def _before_last(self, seconds: int) -> str:
        assert isinstance(self.transform, YearsBefore)
        return replace(self.source, origin=self.source.origin + self.transform.last - seconds).format(0.0)

    @property
    def variable(self) -> str:
        return f"(whole years by which {self.subject} precedes {self._before_last(0)})"


class PhrasedHasWord(Phrased):
    def relation(self, condition: Condition) -> str:
        assert isinstance(self.transform, HasWord)
        verb = "has" if condition.high >= 1 else "does not have"
        return f'{verb} "{self.transform.word}"'

    @property
    def variable(self) -> str:
        return f"({self.name})"


class PhrasedWordCount(Phrased):
    def relation(self, condition: Condition) -> str:
        first, last = _whole_bounds(condition)
        if last == 0:
            return "is empty"
        if last is None:
            return "is not empty" if first == 1 else f"has at least {first} words"
        count = str(last) if first == last else f"{first} to {last}" if first else f"at most {last}"
        return f"has {count} {'word' if last == 1 else 'words'}"

    @property
    def variable(self) -> str:
        return f"(words in {self.subject})"


PHRASED: dict[type[Transform], type[Phrased]] = {
    TimeOfDay: PhrasedTimeOfDay,
    Weekday: PhrasedWeekday,
    DayOfMonth: PhrasedDayOfMonth,
    DayOfYear: PhrasedSeason,
    YearsBefore: PhrasedYearsBefore,
    HasWord: PhrasedHasWord,
    WordCount: PhrasedWordCount,
}


def phrased_schema(features: FeatureMap, input_names: list[str] | None = None) -> Schema:
    """Return `features.schema` with words for the features that have some. `input_names` replace the sources' own."""
    schema = features.schema
    if features.only_selects:
        return schema
    names = input_names or features.inputs.names
    described = dict(schema.described)
    for position, (sources, transform) in enumerate(features):
        if kind := PHRASED.get(type(transform)):
            plain = {field.name: getattr(schema.columns[position], field.name) for field in fields(Column)}
            source = features.inputs.columns[sources[0]]
            described[position] = kind(**plain, subject=names[sources[0]], source=source, transform=transform)
    return Schema(schema.n_columns, schema.labels, described)


def phrase_for(column: Column, condition: Condition) -> str | None:
    """Return a feature's own words for a condition, if it has any. One that only tests for missing values has none."""
    if not isinstance(column, Phrased) or condition.admits_no_value(column) or condition.admits_every_value(column):
        return None
    return column.relation(condition)


def subject_of(column: Column, name: str) -> str:
    """Return the words that come before a relation, for a feature of this name."""
    return column.subject if isinstance(column, Phrased) else name
