"""Finding a category from the same value in another type.

Readers differ: a date may come as a timestamp, a decimal as a float, a UUID as bytes, and anything as text.
"""

import math
import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

from jitree._cached import cached_property
from jitree.data.times import as_duration, as_instant, nanoseconds, read_duration, read_instant, read_time_of_day
from jitree.data.values import is_number

AMBIGUOUS = -1.0  # in place of a code: the value could be any of several categories
_LARGEST_FRACTION = 2**23  # in float32


def spelt_number(text: str) -> Any:
    """The number or boolean that `text` spells, or None."""
    for parse in (int, float):
        try:
            return parse(text)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(text.strip().lower())


# Each reader is tried only on text of its shape, so that ordinary words cost little and raise no warning in pandas.
_READERS: dict[re.Pattern[str], Callable[[str], Any]] = {
    re.compile(r"\d{4}-\d\d"): read_instant,
    re.compile(r"\d\d:\d\d$"): read_time_of_day,
    re.compile(r"\d+:\d\d:\d\d|-?\d+ days?\b"): read_duration,
    re.compile(r"[0-9a-fA-F]{8}-"): UUID,
}


def _spelt(text: str) -> Any:
    """The value that `text` spells, or None."""
    if (number := spelt_number(text)) is not None:
        return number if number == number else None
    for shape, read in _READERS.items():
        if shape.match(text):
            with suppress(ValueError, OverflowError):
                return read(text)
    return None


def _number_meaning(number: Any) -> Any:
    """A fraction as its shortest digits, which Decimal("0.10"), 0.1 and float32's 0.1 share."""
    if isinstance(number, int) or not math.isfinite(number) or (double := float(number)).is_integer():
        return number
    is_single = abs(double) < _LARGEST_FRACTION and float(np.float32(double)) == double
    return float(str(np.float32(double))) if is_single else double


def _meaning(value: Any) -> Hashable:
    """Equal for one value in any of its types, text apart."""
    if is_number(value):
        return _number_meaning(value)
    if (instant := as_instant(value)) is not None:
        return pd.Timestamp, nanoseconds(instant), instant.tz is None
    if (duration := as_duration(value)) is not None:
        return pd.Timedelta, nanoseconds(duration)
    return value.bytes if isinstance(value, UUID) else value  # type: ignore[no-any-return]


def _aliases(value: Any) -> Iterator[Hashable]:
    """What a value means and how it is spelt, the surer first."""
    if not isinstance(value, str):
        yield _meaning(value)
        yield value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)
        return
    yield value
    if (spelt := _spelt(value)) is not None:
        yield _meaning(spelt)


def _by_alias(codes: Iterable[tuple[Any, float]]) -> dict[Hashable, float]:
    found: dict[Hashable, float] = {}
    for category, code in codes:
        for alias in _aliases(category):
            found[alias] = AMBIGUOUS if alias in found else code
    return found


class Matcher:
    """For values that equal no category. Its tables are built when first needed, so other values cost nothing."""

    def __init__(self, codes: dict[Any, float]) -> None:
        self._codes = codes

    @cached_property
    def _all(self) -> dict[Hashable, float]:
        return _by_alias(self._codes.items())

    @cached_property
    def _not_text(self) -> dict[Hashable, float]:
        return _by_alias(item for item in self._codes.items() if not isinstance(item[0], str))

    @cached_property
    def only_words(self) -> bool:
        """Whether there are categories, and none is or spells a number."""
        return bool(self._codes) and all(
            type(text) is str and ((number := spelt_number(text)) is None or number != number) for text in self._codes
        )

    def code(self, value: Any) -> float | None:
        """The code of the category that `value` stands for, AMBIGUOUS, or None."""
        is_text = isinstance(value, str)
        table = self._not_text if is_text else self._all  # "01" and "1" are two texts, though both spell 1
        for alias in _aliases(value) if table else ():
            if alias in table:
                return table[alias]
        if is_text and spelt_number(value) is not None:  # a gap in a column of integers turns "1" into "1.0"
            return self._codes.get(value.removesuffix(".0") if value.endswith(".0") else value + ".0")
        return None
