"""What a model knows about one column, and how that column's values become floats and come back."""

import datetime as dt
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from jitree._cached import cached_property
from jitree.data.cells import Cells, Coded, Plain, as_coded
from jitree.data.limits import MAX_CATEGORIES
from jitree.data.matching import AMBIGUOUS, Matcher
from jitree.data.times import (
    NANOSECONDS,
    as_duration,
    as_instant,
    has_zone,
    nanoseconds,
    read_duration,
    read_instant,
    read_time_of_day,
    split_seconds,
)
from jitree.data.values import distinct_from_plain, from_plain, is_missing, is_number, native, to_plain

Kind = Literal["number", "category", "ordered", "datetime", "duration"]
Unseen = dict[Hashable, list[Any]]  # column label -> categories that training never saw

_HELD = {"number": "numbers", "datetime": "dates", "duration": "durations"}
# How each kind of time is taken from an object and from text, and the remedy for anything else.
_TIME_FORMS: dict[str, tuple[Callable[[Any], Any], Callable[[str], Any], str]] = {
    "datetime": (as_instant, read_instant, "pandas.to_datetime, giving its format"),
    "duration": (as_duration, read_duration, "pandas.to_timedelta"),
    "clock": (as_duration, read_time_of_day, "pandas.to_datetime, giving its format, and .dt.time"),
}


@dataclass(frozen=True)
class Column:
    """A column as it was in training.

    A category is encoded as its position in `categories`. A date or duration is encoded as nanoseconds after
    `origin`, a whole second in the middle of the training values, where float64 is finest. A time of day is a duration
    since midnight.
    """

    name: Hashable
    kind: Kind = "number"
    categories: tuple[Any, ...] = ()
    zone: str | None = None  # of dates that have one; they are compared in UTC and shown in this zone
    origin: int = 0  # seconds after 1970-01-01, or after no time at all for a duration
    clock: bool = False  # the durations are times of day

    @property
    def is_coded(self) -> bool:
        """Whether values are positions in `categories`."""
        return self.kind in ("category", "ordered")

    @cached_property
    def codes(self) -> dict[Any, float]:
        """Each category's code. Dates with a zone are listed in UTC, where no hour comes twice."""
        keys = (category.astimezone(dt.UTC) if has_zone(category) else category for category in self.categories)
        return {key: float(code) for code, key in enumerate(keys)}

    def decode(self, value: float) -> Any:
        """The user's value for an encoded one (None for NaN): a float, category, Timestamp or Timedelta.

        A threshold between two categories or nanoseconds gives the lower, so `x <= decode(threshold)` is the test.
        """
        if self.kind == "number":
            return float(value)
        if math.isnan(value):
            return None
        if self.is_coded:
            return self.categories[int(min(max(value, 0), len(self.categories) - 1))]
        if math.isinf(value):
            return float(value)
        ticks = self.origin * NANOSECONDS + math.floor(value)
        for unit in ("ns", "us", "ms", "s"):  # noqa: B007 (the finest unit whose range holds the value)
            if abs(ticks) < 2**63:
                break
            ticks //= 1000
        if self.kind == "duration":
            return pd.Timedelta(np.array(ticks, f"m8[{unit}]")[()])
        stamp = pd.Timestamp(np.array(ticks, f"M8[{unit}]")[()])
        return stamp if self.zone is None else stamp.tz_localize("UTC").tz_convert(self.zone)

    def format(self, value: float) -> str:
        """A threshold or code as a user should read it."""
        if math.isnan(value):
            return "missing"
        if self.kind == "number":
            return f"{value:.15g}" if abs(value) < 1e14 else repr(float(value)).removesuffix(".0")
        decoded = self.decode(value)
        if self.clock:
            return str(decoded).removeprefix("0 days ")
        return str(decoded).removesuffix(" 00:00:00") if isinstance(decoded, dt.date | dt.timedelta) else str(decoded)

    def encode(self, cells: Cells, unseen: Unseen) -> np.ndarray:
        """One number for each row, in any real dtype. Unseen categories become NaN and are added to `unseen`."""
        if isinstance(cells, Plain):
            kind = cells.values.dtype.kind
            if (self.kind == "number" and kind in "biuf") or (kind == "b" and self.categories == (False, True)):
                if cells.missing is None or not cells.missing.any():
                    return cells.values
                return np.where(cells.missing, np.nan, cells.values)
            if (self.kind, kind) in (("datetime", "M"), ("duration", "m")):
                return self._encode_times(cells)
        return self._encode_distinct(as_coded(cells), unseen)

    def encode_value(self, value: Any, unseen: Unseen) -> float:
        """`encode` for a single value."""
        value = native(value)
        if is_missing(value):
            return math.nan
        if self.is_coded:
            return self._code(value, unseen)
        if isinstance(value, str) and not value.strip():
            return math.nan
        if self.kind == "number":
            try:
                return float(value)
            except (TypeError, ValueError, OverflowError):
                raise self._mismatch(value, "Convert it with pandas.to_numeric.") from None
        time = self.as_time(value)
        if time is pd.NaT:
            return math.nan
        self._check_zone(getattr(time, "tz", None) is not None)
        seconds, rest = divmod(nanoseconds(time), NANOSECONDS)
        return float(seconds - self.origin) * NANOSECONDS + rest

    def as_time(self, value: Any) -> Any:
        """A Timestamp or Timedelta. Of text, only forms with one meaning are read."""
        convert, read, remedy = _TIME_FORMS["clock" if self.clock else self.kind]
        try:
            time = read(value) if isinstance(value, str) else convert(value)
        except (ValueError, OverflowError):
            time = None
        if time is None:
            raise self._mismatch(value, f"Convert it with {remedy}.")
        return time

    def _encode_times(self, cells: Plain) -> np.ndarray:
        missing = np.isnat(cells.values)
        if not missing.all():
            self._check_zone(cells.zone is not None)
        seconds, rest = split_seconds(cells.values)
        encoded = (seconds - self.origin).astype(np.float64) * NANOSECONDS + rest
        encoded[missing] = np.nan
        return encoded

    def _encode_distinct(self, cells: Coded, unseen: Unseen) -> np.ndarray:
        table = list(map(self.codes.get, cells.values))
        if None in table:
            for position, count in enumerate(cells.counts().tolist()):
                if table[position] is None:  # a level that no row uses deserves no warning or error
                    table[position] = self.encode_value(cells.values[position], unseen) if count else math.nan
        return cells.spread(table, np.float32 if self.is_coded else np.float64)

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self.codes)

    def _code(self, value: Any, unseen: Unseen) -> float:
        """A category's code, in whichever type a reader or a trip through a file has left the value."""
        if (code := self.codes.get(value)) is not None:
            return code
        if (is_number(value) or isinstance(value, bool)) and self._matcher.only_words:
            raise self._mismatch(value, "Pass the categories as text, spelt as they were in training.")
        if (code := self._matcher.code(value)) == AMBIGUOUS:
            raise self._mismatch(value, "It could be any of several; pass the categories as they were in training.")
        if code is None:
            unseen.setdefault(self.name, []).append(value)
            return math.nan
        return code

    def _check_zone(self, zoned: bool) -> None:
        if zoned != (self.zone is not None):
            held = f"dates in the time zone {self.zone}" if self.zone else "dates without a time zone"
            raise ValueError(
                f"Column {self.name!r} held {held} in training, but has dates {'with' if zoned else 'without'} "
                "a zone. Make them agree with Series.dt.tz_localize."
            )

    def _mismatch(self, value: Any, remedy: str) -> ValueError:
        categories = "text categories" if self.categories and isinstance(self.categories[0], str) else "categories"
        held = "times of day" if self.clock else _HELD.get(self.kind, categories)
        found = "the text" if isinstance(value, str) else "the number" if is_number(value) else "the value"
        return ValueError(f"Column {self.name!r} held {held} in training, but has {found} {value!r}. {remedy}")

    def to_state(self) -> dict[str, Any]:
        """All but the name, as data that JSON can hold."""
        return {
            "kind": self.kind,
            "categories": list(map(to_plain, self.categories)),
            "zone": self.zone,
            "origin": self.origin,
        } | ({"clock": True} if self.clock else {})

    @classmethod
    def from_state(cls, name: Hashable, state: dict[str, Any]) -> "Column":
        categories = distinct_from_plain(state["categories"])
        zone = from_plain(state["zone"])
        column = cls(name, state["kind"], categories, zone, state["origin"], state.get("clock", False))
        if (
            column.kind not in get_args(Kind)
            or len(column.categories) > (MAX_CATEGORIES if column.is_coded else 0)
            or any(map(is_missing, column.categories))
            or not (column.zone is None or (column.kind == "datetime" and isinstance(column.zone, str)))
            or not (column.clock is False or (column.kind == "duration" and column.clock is True))
            or type(column.origin) is not int
            or abs(column.origin) >= 2**63
        ):
            raise ValueError(f"column {name!r} contradicts itself")
        pd.Timestamp(0, tz=column.zone)  # raises if the zone is unknown
        return column
