"""What a model knows about one column, and how that column's values are encoded as floats and decoded again."""

import datetime as dt
import math
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from jitree._cached import cached_property
from jitree.data.cells import Cells, Coded, Plain, Strings, as_coded, as_texts, sample_of
from jitree.data.findings import Findings
from jitree.data.folding import LooseIndex, is_blank, is_placeholder
from jitree.data.matching import AMBIGUOUS, Matcher
from jitree.data.spelt_dates import DateSpelling, confirmed_order, has_day_and_month
from jitree.data.spelt_numbers import AmbiguousTextError, NumberSpelling
from jitree.data.times import (
    NANOSECONDS,
    as_duration,
    as_instant,
    has_zone,
    nanoseconds,
    parse_duration,
    parse_instant,
    parse_time_of_day,
    split_seconds,
)
from jitree.data.values import is_missing, is_number, native

# "category" is an unordered categorical. "ordered" is an ordinal one, which trees cut as they do a number.
# A "text" column is a `TextColumn`.
Kind = Literal["number", "category", "ordered", "datetime", "duration", "text", "ignored"]

INT64_LIMIT = 2**63
_FEW_TEXTS = 64  # Up to this many different texts, parsing them one by one is quicker than in bulk.
_UNIT_SAMPLE = 4 * _FEW_TEXTS  # A batch's unit and currency are looked for in this many cells.
_NEW_CATEGORY = "(a new category)"  # An encoded table does not say which it was.
_KIND_IN_MESSAGES = {"number": "numbers", "datetime": "dates", "duration": "durations"}


class _TimeReader(NamedTuple):
    """How one kind of time is read."""

    from_object: Callable[[Any], Any]  # It returns None for an object of the wrong type.
    from_text: Callable[[str], Any]  # It raises ValueError for text that it cannot read.
    remedy: str  # What an error message tells the user to convert such values with.


_TIME_READERS = {
    "datetime": _TimeReader(as_instant, parse_instant, "pandas.to_datetime, giving its format"),
    "duration": _TimeReader(as_duration, parse_duration, "pandas.to_timedelta"),
    "clock": _TimeReader(as_duration, parse_time_of_day, "pandas.to_datetime, giving its format, and .dt.time"),
}


@dataclass(frozen=True)
class Column:
    """The description of a column as it was in training.

    A category is encoded as its position in `categories`, which is called its code. A date or duration is encoded as
    the nanoseconds after `origin`. That is a whole second in the middle of the training values, because float64 is
    most precise near zero. A time of day is treated as a duration since midnight.

    A *loose* column accepts values as people write them: "$1,200" for a number, "25/03/2024" for a date, or "paris "
    for the category "Paris". Its *spelling* is its way of writing numbers or dates, which settles doubtful text.
    """

    name: Hashable
    kind: Kind = "number"
    categories: tuple[Any, ...] = ()
    zone: str | None = None  # The dates' time zone, if any. They are compared in UTC and shown in this zone.
    origin: int = 0  # In seconds: since 1970-01-01 for dates, and since zero for durations.
    clock: bool = False  # The durations are times of day.
    # A column that is not loose takes its values just as they are: so do imported models, and those of formats 1 and 2.
    is_loose: bool = False  # Text may be spelt as people do, and a category may differ in case, spaces or Unicode form.
    is_text: bool = False  # It held numbers, times or booleans as text in training.
    spelling: NumberSpelling | DateSpelling | None = None  # How a loose column's text is read as numbers or dates.
    variants: tuple[tuple[str, int], ...] = ()  # Training's other spellings of the categories, with their codes.
    unseen_code: int | None = None  # For a category that training never saw; None makes it missing. See unseen.py.
    has_calendar: bool = False  # The dates may give calendar features, and not only their instants.
    is_open: bool = False  # So many categories had one row that new ones are to be expected, and get no warning.
    is_forgotten: bool = False  # No tree tests the column, so its categories or origin were not kept.
    reason: str = ""  # Why it is of this kind, if its dtype does not say. It never quotes a value.

    @property
    def is_read(self) -> bool:
        """Whether predictions need this column."""
        return self.kind != "ignored" and not self.is_forgotten

    @property
    def holds_values(self) -> bool:
        """Whether this description repeats some of the training table's values."""
        has_categories = bool(self.categories) and self.categories != (False, True)
        return has_categories or self.origin != 0

    def forgotten(self) -> "Column":
        """Return this column without any of the training table's values."""
        unseen_code = None if self.unseen_code is None else 0  # It is still the code after the last category.
        return replace(self, categories=(), variants=(), unseen_code=unseen_code, origin=0, is_forgotten=True)

    @property
    def is_coded(self) -> bool:
        """Whether the encoded values are positions in `categories`."""
        return self.kind in ("category", "ordered")

    @property
    def n_codes(self) -> int:
        """The number of categories, and one more if unseen ones have a code of their own."""
        return len(self.categories) + (bool(self.categories) and self.unseen_code == len(self.categories))

    @cached_property
    def codes(self) -> dict[Any, float]:
        """The code of each category. Dates with a zone are keyed in UTC, where no hour comes twice."""
        keys = (category.astimezone(dt.UTC) if has_zone(category) else category for category in self.categories)
        codes = {key: float(code) for code, key in enumerate(keys)}
        return codes | {text: float(code) for text, code in self.variants}

    @cached_property
    def loose_codes(self) -> LooseIndex[float]:
        return LooseIndex(self.codes.items() if self.is_loose else ())

    def decode(self, value: float) -> Any:
        """Turn an encoded value back into the user's: a float, a category, a Timestamp or a Timedelta.

        NaN gives None, except in a column of numbers. A threshold between two categories or two nanoseconds gives
        the lower, so that a split's test is `x <= decode(threshold)`.
        """
        if self.kind == "number":
            return float(value)
        if math.isnan(value):
            return None
        if self.is_coded:
            if value == self.unseen_code == len(self.categories):
                return _NEW_CATEGORY
            code = int(min(max(value, 0), len(self.categories) - 1))
            return self.categories[code]
        if math.isinf(value):
            return float(value)

        # Use the finest unit in which the time fits an int64.
        ticks = self.origin * NANOSECONDS + math.floor(value)
        for unit in ("ns", "us", "ms", "s"):  # noqa: B007 (`unit` is used after the loop)
            if abs(ticks) < INT64_LIMIT:
                break
            ticks //= 1000
        if self.kind == "duration":
            return pd.Timedelta(np.array(ticks, f"m8[{unit}]")[()])
        timestamp = pd.Timestamp(np.array(ticks, f"M8[{unit}]")[()])
        return timestamp if self.zone is None else timestamp.tz_localize("UTC").tz_convert(self.zone)

    def format(self, value: float) -> str:
        """Write a threshold or a code as a user should read it."""
        if math.isnan(value):
            return "missing" if self.is_read else "not used"
        if self.kind == "number":
            # Fifteen digits hide rounding noise, but would drop the fraction or the last digits of a large number.
            return f"{value:.15g}" if abs(value) < 1e14 else repr(float(value)).removesuffix(".0")
        decoded = self.decode(value)
        if self.clock:
            return str(decoded).removeprefix("0 days ")
        if isinstance(decoded, dt.date | dt.timedelta):
            return str(decoded).removesuffix(" 00:00:00")
        return str(decoded)

    def encode(self, cells: Cells, findings: Findings) -> np.ndarray:
        """Return one number for each row, in any real dtype. What cannot be read becomes NaN, and a finding."""
        if isinstance(cells, Plain):
            dtype_kind = cells.values.dtype.kind
            are_numbers = self.kind == "number" and dtype_kind in "biuf"
            are_own_codes = dtype_kind == "b" and self.categories == (False, True)
            if are_numbers or are_own_codes:
                if cells.missing is None or not cells.missing.any():
                    return cells.values
                return np.where(cells.missing, np.nan, cells.values)
            if (self.kind, dtype_kind) in (("datetime", "M"), ("duration", "m")):
                return self._encode_times(cells)
        elif self.spelling:
            column = self.for_batch(cells)
            if isinstance(cells, Strings) or len(cells.values) > _FEW_TEXTS:
                return column._encode_in_bulk(cells, findings)
            return column._encode_distinct(cells, findings)
        return self._encode_distinct(as_coded(cells), findings)

    def encode_value(self, value: Any, findings: Findings, n_cells: int = 1) -> float:
        """Encode a single value, as `encode` would in a column that has it in so many cells."""
        value = native(value)
        if is_missing(value) or not self.is_read:
            return math.nan
        if self.is_coded:
            return self._category_code(value, findings)
        if isinstance(self.spelling, DateSpelling) and self.spelling.is_given and is_number(value):
            value = str(value).removesuffix(".0")  # such as 20240305
        if isinstance(value, str) and self.is_loose:
            return self._encode_text(value, findings, n_cells)
        if isinstance(value, str) and not value.strip():
            return math.nan
        if self.kind != "number":
            return self._encode_time(self.as_time(value))
        try:
            return float(value)
        except (TypeError, ValueError, OverflowError):
            raise self._mismatch_error(value, "Convert it with pandas.to_numeric.") from None

    def read_text(self, text: str) -> Any:
        """Return the number, Timestamp or Timedelta that text spells in a loose column, or None."""
        try:
            return self.spelling.read(text) if self.spelling else self._time_reader.from_text(text)
        except AmbiguousTextError as error:
            remedy = "pandas.to_numeric" if self.kind == "number" else "pandas.to_datetime, giving its format"
            raise ValueError(f"Column {self.name!r} has {text!r}, which {error}. Convert it with {remedy}.") from None
        except (ValueError, OverflowError):
            return None

    def _encode_text(self, text: str, findings: Findings, n_cells: int) -> float:
        found = self.read_text(text)
        if found is not None:
            return found if self.kind == "number" else self._encode_time(found)
        if is_placeholder(text):
            return math.nan
        if not self.is_text:  # Training had no text here at all, so this is more likely a mistake than a remark.
            remedy = "pandas.to_numeric" if self.kind == "number" else self._time_reader.remedy
            raise self._mismatch_error(text, f"Convert it with {remedy}.")
        findings.add_unread(self.name, text, n_cells)
        return math.nan

    def for_batch(self, cells: Coded | Strings) -> "Column":
        """Return this column, with the date order or the unit that training left open settled by a batch of text.

        Alone, a date such as 03/04/2024 is refused if training had no date of that shape. It is never guessed.
        """
        spelling = self.spelling
        if isinstance(spelling, DateSpelling) and spelling.day_first is None and not spelling.is_given:
            if not any(isinstance(value, str) and has_day_and_month(value) for value in sample_of(cells, _FEW_TEXTS)):
                return self
            texts = [value for value in as_coded(cells).values if isinstance(value, str)]
            return replace(self, spelling=replace(spelling, day_first=confirmed_order(texts)))
        if isinstance(spelling, NumberSpelling) and not (spelling.unit and spelling.currency):
            texts = [value for value in sample_of(cells, _UNIT_SAMPLE) if isinstance(value, str)]
            try:
                return replace(self, spelling=spelling.pinned_by(texts))
            except AmbiguousTextError as error:
                raise ValueError(f"Column {self.name!r} has {error}. Convert them to one.") from None
        return self

    def _encode_in_bulk(self, cells: Coded | Strings, findings: Findings) -> np.ndarray:
        """Parse the texts in the column's usual spellings at once, and the rest one by one."""
        distinct = as_texts(cells)
        if isinstance(self.spelling, DateSpelling):
            dates = self.spelling.read_many(distinct.texts, is_zoned=self.zone is not None)
            encoded = self._encode_times(Plain(dates, zone=self.zone))
        else:
            assert self.spelling
            encoded = self.spelling.read_many(distinct.texts)
        counts = distinct.counts()
        others = np.flatnonzero(np.isnan(encoded) & (counts > 0))
        values = distinct.value_at(others)
        cells_by_value: Counter[Any] = Counter()  # A placeholder may be many of the texts.
        for value, n_cells in zip(values, counts[others].tolist(), strict=True):
            cells_by_value[value] += n_cells
        by_value = {value: self.encode_value(value, findings, n_cells) for value, n_cells in cells_by_value.items()}
        encoded[others] = [by_value.get(value, math.nan) for value in values]
        return distinct.to_rows(encoded)

    @property
    def _time_reader(self) -> _TimeReader:
        return _TIME_READERS["clock" if self.clock else self.kind]

    def as_time(self, value: Any) -> Any:
        """Convert a value to a Timestamp or a Timedelta. Text is accepted only in forms that have one meaning."""
        from_object, from_text, remedy = self._time_reader
        try:
            time = from_text(value) if isinstance(value, str) else from_object(value)
        except (ValueError, OverflowError):
            time = None
        if time is None:
            raise self._mismatch_error(value, f"Convert it with {remedy}.")
        return time

    def _encode_time(self, time: Any) -> float:
        if time is pd.NaT:
            return math.nan
        self._check_zone(getattr(time, "tz", None) is not None)
        seconds, extra_nanoseconds = divmod(nanoseconds(time), NANOSECONDS)
        return float(seconds - self.origin) * NANOSECONDS + extra_nanoseconds

    def _encode_times(self, cells: Plain) -> np.ndarray:
        missing = np.isnat(cells.values)
        if not missing.all():
            self._check_zone(cells.zone is not None)
        seconds, extra_nanoseconds = split_seconds(cells.values)
        encoded = (seconds - self.origin).astype(np.float64) * NANOSECONDS + extra_nanoseconds
        encoded[missing] = np.nan
        return encoded

    def _encode_distinct(self, cells: Coded, findings: Findings) -> np.ndarray:
        """Encode each distinct value once, and then look the rows up."""
        encoded = list(map(self.codes.get, cells.values))
        if None in encoded:
            for position, n_rows in enumerate(cells.counts().tolist()):
                if encoded[position] is None:
                    # A value that no row uses must cause no warning or error.
                    value = cells.values[position]
                    encoded[position] = self.encode_value(value, findings, n_rows) if n_rows else math.nan
        return cells.to_rows(encoded, np.float32 if self.is_coded else np.float64)

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self.codes)

    def _category_code(self, value: Any, findings: Findings) -> float:
        """Return a category's code, even if another library or a trip through a file has changed the value's type."""
        code = self.codes.get(value)
        if code is None:
            code = self.loose_codes.find(value)
        if code is not None:
            return code
        if self.is_loose and is_blank(value):
            return math.nan
        if (is_number(value) or isinstance(value, bool)) and self._matcher.has_only_words:
            raise self._mismatch_error(value, "Pass the categories as text, spelt as they were in training.")
        code = self._matcher.find_code(value)
        if code == AMBIGUOUS:
            raise self._mismatch_error(
                value, "It could be any of several; pass the categories as they were in training."
            )
        if code is not None:
            return code
        if not self.is_open:
            findings.add_unseen(self.name, value)
        return math.nan if self.unseen_code is None else float(self.unseen_code)

    def _check_zone(self, is_zoned: bool) -> None:
        """Refuse dates that have a time zone if the training dates had none, and the reverse."""
        if is_zoned != (self.zone is not None):
            held = f"dates in the time zone {self.zone}" if self.zone else "dates without a time zone"
            raise ValueError(
                f"Column {self.name!r} held {held} in training, but has dates {'with' if is_zoned else 'without'} "
                "a zone. Make them agree with Series.dt.tz_localize."
            )

    def _mismatch_error(self, value: Any, remedy: str) -> ValueError:
        """Make the error for a value that cannot be read as what the column held in training."""
        if self.clock:
            held = "times of day"
        elif self.kind in _KIND_IN_MESSAGES:
            held = _KIND_IN_MESSAGES[self.kind]
        elif self.categories and isinstance(self.categories[0], str):
            held = "text categories"
        else:
            held = "categories"

        if isinstance(value, str):
            found = "the text"
        elif is_number(value):
            found = "the number"
        else:
            found = "the value"
        return ValueError(f"Column {self.name!r} held {held} in training, but has {found} {value!r}. {remedy}")
