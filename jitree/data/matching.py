"""Finds the training category that a value stands for, when the two have different types.

Libraries read the same data differently: a date may come as a timestamp, a decimal as a float, a UUID as bytes, and
anything as text. So each value is given up to two *aliases*, its canonical form and its spelling, and it matches the
category with which it shares one.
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
from jitree.data.folding import folded
from jitree.data.times import as_duration, as_instant, nanoseconds, parse_duration, parse_instant, parse_time_of_day
from jitree.data.values import is_number

AMBIGUOUS = -1.0  # This stands in place of a code when a value matches several categories.
_FLOAT32_FRACTION_LIMIT = 2**23  # Every float32 of this magnitude or more is a whole number.

# A parser is tried only on text that starts like its pattern, so ordinary words cost little and pandas never warns.
_PARSERS: dict[re.Pattern[str], Callable[[str], Any]] = {
    re.compile(r"\d{4}-\d\d"): parse_instant,
    re.compile(r"\d\d:\d\d$"): parse_time_of_day,
    re.compile(r"\d+:\d\d:\d\d|-?\d+ days?\b"): parse_duration,
    re.compile(r"[0-9a-fA-F]{8}-"): UUID,
}


class Matcher:
    """Looks up values that equal none of a column's categories.

    Its tables are built on first use, so a column whose values all match exactly never pays for them.
    """

    def __init__(self, codes: dict[Any, float]) -> None:
        self._codes = codes

    @cached_property
    def _all_aliases(self) -> dict[Hashable, float]:
        return _codes_by_alias(self._codes.items())

    @cached_property
    def _non_text_aliases(self) -> dict[Hashable, float]:
        non_text = ((category, code) for category, code in self._codes.items() if not isinstance(category, str))
        return _codes_by_alias(non_text)

    @cached_property
    def has_only_words(self) -> bool:
        """Whether there are categories, and all are text that spells no number or boolean."""
        return bool(self._codes) and all(map(_is_word, self._codes))

    def find_code(self, value: Any) -> float | None:
        """Return the code of the category that `value` stands for, AMBIGUOUS if several match, or None if none does."""
        is_text = isinstance(value, str)
        # Text is not matched to other text by its meaning: "01" and "1" are two categories, though both spell 1.
        codes_by_alias = self._non_text_aliases if is_text else self._all_aliases
        if codes_by_alias:
            for alias in _aliases(value):
                if alias in codes_by_alias:
                    return codes_by_alias[alias]
        if is_text and _parse_number(value) is not None:
            # The one exception: a missing value turns a column of integers into floats, and so "1" into "1.0".
            other_spelling = value.removesuffix(".0") if value.endswith(".0") else value + ".0"
            return self._codes.get(other_spelling)
        return None


def _codes_by_alias(codes: Iterable[tuple[Any, float]]) -> dict[Hashable, float]:
    by_alias: dict[Hashable, float] = {}
    for category, code in codes:
        for alias in _aliases(category):
            by_alias[alias] = AMBIGUOUS if alias in by_alias else code
    return by_alias


def _aliases(value: Any) -> Iterator[Hashable]:
    """Yield the value's canonical form and its spelling, with the more reliable one first."""
    if isinstance(value, str):
        yield value
        parsed = _parse(value)
        if parsed is not None:
            yield _canonical(parsed)
    else:
        yield _canonical(value)
        yield value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)


def _canonical(value: Any) -> Hashable:
    """Return a key that is the same for one value in any of its types, except text."""
    if is_number(value):
        return _canonical_number(value)
    instant = as_instant(value)
    if instant is not None:
        return pd.Timestamp, nanoseconds(instant), instant.tz is None
    duration = as_duration(value)
    if duration is not None:
        return pd.Timedelta, nanoseconds(duration)
    return value.bytes if isinstance(value, UUID) else value  # type: ignore[no-any-return]


def _canonical_number(number: Any) -> Any:
    """Reduce a fraction to its shortest digits, so that Decimal("0.10"), 0.1 and float32's 0.1 all give 0.1."""
    if isinstance(number, int) or not math.isfinite(number):
        return number
    as_float = float(number)
    if as_float.is_integer():
        return number
    is_float32 = abs(as_float) < _FLOAT32_FRACTION_LIMIT and float(np.float32(as_float)) == as_float
    return float(str(np.float32(as_float))) if is_float32 else as_float


def _parse(text: str) -> Any:
    """Return the number, boolean, time or UUID that `text` spells, or None."""
    number = _parse_number(text)
    if number is not None:
        is_nan = number != number
        return None if is_nan else number
    for pattern, parse in _PARSERS.items():
        if pattern.match(text):
            with suppress(ValueError, OverflowError):
                return parse(text)
    return None


def _parse_number(text: str) -> Any:
    """Return the number or boolean that `text` spells, or None."""
    for parse in (int, float):
        try:
            return parse(text)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(folded(text))


def _is_word(category: Any) -> bool:
    if type(category) is not str:
        return False
    number = _parse_number(category)
    return number is None or number != number  # "Nan" parses as NaN, but may well be a name.
