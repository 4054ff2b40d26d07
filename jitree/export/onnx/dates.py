"""Writes the features of dates, as `data/calendar.py` defines them, from inputs that hold seconds since 1970.

Each writer takes the transform, the graph, the source columns and their tensors. All the arithmetic is on doubles that
hold whole numbers, so it is exact, and a missing date stays NaN.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from jitree.data.calendar import (
    MINUTES_IN_DAY,
    SECONDS_IN_DAY,
    SECONDS_IN_YEAR,
    DayOfMonth,
    DayOfYear,
    DaysBetween,
    TimeOfDay,
    Weekday,
    YearsBefore,
)
from jitree.data.column import Column
from jitree.export.instants import zone_offsets

if TYPE_CHECKING:
    from jitree.export.onnx.graph import Graph

_ROUNDING_SLACK = 2.5e-7  # seconds; a whole second may arrive a little short, but never by a microsecond
_DAYS_FROM_MARCH_OF_YEAR_0 = 719_468  # to 1970-01-01


@dataclass(frozen=True)
class _Numbers:
    """A tensor of doubles. Python's operators add nodes to the graph, and `//` and `%` round down as Python's do."""

    graph: "Graph"
    tensor: str

    def _apply(self, operator: str, other: "_Numbers | float") -> "_Numbers":
        operand = other.tensor if isinstance(other, _Numbers) else np.array(float(other))
        return _Numbers(self.graph, self.graph.add(operator, self.tensor, operand))

    def __add__(self, other: "_Numbers | float") -> "_Numbers":
        return self._apply("Add", other)

    def __sub__(self, other: "_Numbers | float") -> "_Numbers":
        return self._apply("Sub", other)

    def __mul__(self, factor: float) -> "_Numbers":
        return self._apply("Mul", factor)

    def __truediv__(self, divisor: int) -> "_Numbers":
        return self._apply("Div", divisor)

    def __floordiv__(self, divisor: int) -> "_Numbers":
        return (self / divisor).floor()

    def __mod__(self, divisor: int) -> "_Numbers":
        return self - self // divisor * divisor

    def floor(self) -> "_Numbers":
        return _Numbers(self.graph, self.graph.add("Floor", self.tensor))


def periodic_part(transform: TimeOfDay | Weekday, graph: "Graph", sources: Sequence[Column], tensor: str) -> str:
    """Write a part whose own formula is plain arithmetic."""
    return transform.of_minutes(_local_minutes(graph, sources[0], tensor)).tensor


def day_of_month(transform: DayOfMonth, graph: "Graph", sources: Sequence[Column], tensor: str) -> str:
    _, day = _month_and_day(_local_minutes(graph, sources[0], tensor))
    return day.tensor


def day_of_year(transform: DayOfYear, graph: "Graph", sources: Sequence[Column], tensor: str) -> str:
    month, day = _month_and_day(_local_minutes(graph, sources[0], tensor))
    return (month * 100 + day).tensor


def years_before(transform: YearsBefore, graph: "Graph", sources: Sequence[Column], tensor: str) -> str:
    last = sources[0].origin + transform.last
    years = ((_whole_seconds(graph, tensor) * -1 + last) // SECONDS_IN_YEAR).tensor
    zero = np.array(0.0)
    return graph.add("Where", graph.add("Less", years, zero), zero, years)  # `Max` need not keep NaN.


def days_between(transform: DaysBetween, graph: "Graph", sources: Sequence[Column], start: str, end: str) -> str:
    return ((_whole_seconds(graph, end) - _whole_seconds(graph, start)) / SECONDS_IN_DAY).tensor


def _whole_seconds(graph: "Graph", tensor: str) -> _Numbers:
    return (_Numbers(graph, tensor) + _ROUNDING_SLACK).floor()


def _local_minutes(graph: "Graph", column: Column, tensor: str) -> _Numbers:
    def write() -> str:
        seconds = _whole_seconds(graph, tensor)
        on_clocks = seconds + _utc_offset(seconds, column.zone) if column.zone else seconds
        return (on_clocks // 60).tensor

    return _Numbers(graph, graph.once(("local minutes", tensor), write))


def _utc_offset(seconds: _Numbers, zone: str) -> _Numbers:
    """Return the zone's offset at each instant, by a binary search of its changes. NaN gets the first offset."""
    graph = seconds.graph
    changes, offsets = zone_offsets(zone)
    n_steps = len(changes).bit_length()
    starts = np.full(2**n_steps, np.nan)  # When each offset starts. No instant compares as later than the padding.
    starts[1 : len(offsets)] = changes
    table = graph.constant(starts)
    place = graph.constant(np.array(0, np.int64))
    for power in reversed(range(n_steps)):
        candidate = graph.add("Add", place, np.array(2**power, np.int64))
        has_started = graph.add("GreaterOrEqual", seconds.tensor, graph.add("Gather", table, candidate))
        place = graph.add("Where", has_started, candidate, place)
    return _Numbers(graph, graph.add("Gather", offsets.astype(np.float64), place))


def _month_and_day(minutes: _Numbers) -> tuple[_Numbers, _Numbers]:
    """Return the month and the day of the month, in the Gregorian calendar.

    Years are counted from March, so that a leap day comes last in its year. Four centuries then have 146,097 days, four
    years have 1,461 and five months have 153, and each division puts the odd days where the calendar has them.
    """
    days = minutes // MINUTES_IN_DAY + _DAYS_FROM_MARCH_OF_YEAR_0
    day_in_century = (days * 4 + 3) % 146_097 // 4
    day_in_year = (day_in_century * 4 + 3) % 1461 // 4
    fifths = day_in_year * 5 + 2
    months_after_march = fifths // 153
    return (months_after_march + 2) % 12 + 1, fifths % 153 // 5 + 1
