"""Detectors of data that is not what it seems, such as numbers or dates stored as text.

Each detector returns examples of what it found, or an empty list. `suspicions.py` turns them into warnings.
"""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jitree.data.cells import EXACT_IN_FLOAT64

Counts = dict[Any, int]  # The number of rows that have each value.

_DIGITS = r"(\d+([.,'\s]\d{3})*([.,]\d*)?|[.,]\d+)"
_NUMBER = re.compile(rf"\s*[-+−(]?[$€£¥]?\s?[-+]?{_DIGITS}(e[-+]?\d+)?\s?[%$€£)]?\s*", re.I)
_MEASURE = re.compile(rf"\s*[-+−$€£¥]?{_DIGITS}\s?(?P<unit>(?!(st|nd|rd|th)\b)°?[^\W\d]+([ ./]+[^\W\d]+)?[.23]?)\s*")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"\s*(\d{{4}}[-/.年]\d\d?[-/.月]\d\d?日?|\d{{4}}-(0\d|1[012])|\d\d?[-/.]\d\d?[-/.](\d{{4}}|\d\d)"
    rf"|\d\d?[- ]{_MONTH}[- ,]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})([T ,]+\d\d?:\d\d.*)?\s*",
    re.I,
)
_ROW_NAME = re.compile(
    r"(?i:unnamed: ?\d+|(.*[_ .])?(id|key)|index|idx|row[_ .]?(id|no|num|number|names?)?|no\.?|#|level_0)"
    r"|.*[a-z](Id|ID)|__index_level_0__|\.\.\.1|编号|序号|"
)
# "None", "NA" and "-" are often real categories, so only the first set is taken for a missing value.
_FOR_MISSING = frozenset(["?", "??", "n/a", "#n/a", "n.a.", "<na>", "null", "\\n"])
_PLACEHOLDERS = _FOR_MISSING | {"", "-", "--", ".", "na", "nan", "none", "missing", "unknown"}
_NEARLY_ALL = 0.8  # The share of values or rows that must match a pattern.
_SAMPLE = 200  # At most this many distinct values are matched against a pattern.
_FEWEST_IDS = 20  # With fewer rows than this, it is no surprise if all the values differ.
_FEWEST_MEASURES = 4  # A tree separates fewer values than this just as well without knowing their order.
_MOST_UNITS = 3


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def texts(values: Iterable[Any]) -> list[Any]:
    return [value for value in values if isinstance(value, str | bytes)]


def _nearly_all(pattern: re.Pattern[str], counts: Counts) -> list[re.Match[str]]:
    """Return the matches if nearly all the distinct values, or nearly all the rows, match. Ignore placeholders."""
    sample = list(counts)[:: len(counts) // _SAMPLE + 1]
    sample = [value for value in sample if _text(value).strip().lower() not in _PLACEHOLDERS]
    matches = {value: match for value in sample if (match := pattern.fullmatch(_text(value)[:80]))}
    most_values_match = len(matches) >= _NEARLY_ALL * len(sample)
    most_rows_match = sum(map(counts.__getitem__, matches)) >= _NEARLY_ALL * sum(map(counts.__getitem__, sample))
    return list(matches.values()) if len(matches) > 1 and (most_values_match or most_rows_match) else []


def dates(counts: Counts) -> list[Any]:
    return texts(counts) if _nearly_all(_DATE, counts) else []


def numbers(counts: Counts) -> list[Any]:
    """Find numbers stored as text. The examples begin with the texts that keep the column from being numeric."""
    if not _nearly_all(_NUMBER, counts):
        return []
    found = texts(counts)
    odd = np.array(found, object)[pd.to_numeric(pd.Series(map(_text, found), dtype=object), errors="coerce").isna()]
    return sorted(odd, key=lambda text: bool(_NUMBER.fullmatch(_text(text)[:80]))) or found


def measures(counts: Counts) -> list[Any]:
    """Find numbers with a unit, if the column has few units. Seats or sizes, such as 12A and 12B, do not count."""
    matches = _nearly_all(_MEASURE, counts)
    units = {match["unit"] for match in matches}
    lettered = len(units) > 1 and all(len(unit) == 1 for unit in units) and not any(" " in m.string for m in matches)
    return texts(counts) if len(matches) >= _FEWEST_MEASURES and len(units) <= _MOST_UNITS and not lettered else []


def identifiers(counts: Counts) -> list[Any]:
    """Find text that is different in nearly every row."""
    n_rows = sum(counts.values())
    if n_rows < _FEWEST_IDS:
        return []
    found = texts(counts)
    return found if len(found) >= 0.9 * n_rows else []


def placeholders(counts: Counts) -> list[Any]:
    """Find text that stands for a missing value, such as "?", in a column that has other values too."""
    found = [value for value in texts(counts) if _text(value).strip().lower() in _FOR_MISSING]
    return found if len(found) < len(counts) else []


def _as_it_looks(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
        text = "".join(char for char in text if unicodedata.category(char) != "Cf")  # such as zero-width spaces
    return "".join(text.split()).lower()


def twins(counts: Counts) -> list[Any]:
    """Find texts that differ only in case, spaces or Unicode form."""
    groups: dict[str, list[Any]] = {}
    for value in texts(counts):
        groups.setdefault(_as_it_looks(_text(value)), []).append(value)
    return [value for group in groups.values() if len(group) > 1 for value in group]


def may_round(values: np.ndarray) -> bool:
    """Say whether there are integers beyond the range in which float64 holds them all."""
    if values.dtype.kind not in "iu" or values.itemsize < 8 or not values.size:
        return False
    return int(values.max()) > EXACT_IN_FLOAT64 or int(values.min()) < -EXACT_IN_FLOAT64


def rounded(integers: np.ndarray | list[int]) -> list[int]:
    """Find the integers that float64 cannot hold exactly."""
    if isinstance(integers, np.ndarray):
        integers = np.unique(integers).tolist() if may_round(integers) else []
    return [value for value in integers if value.bit_length() < 1024 and float(value) != value]


def row_numbers(labels: Sequence[Hashable], X: Any, classes: np.ndarray | None) -> list[Hashable]:
    """Find columns of distinct whole numbers that are named like ids, or that count rows sorted by class."""
    if not isinstance(X, np.ndarray) or len(X) < _FEWEST_IDS:
        return []
    suspects = {place for place, label in enumerate(labels) if isinstance(label, str) and _ROW_NAME.fullmatch(label)}
    counting = (X[1] == X[0] + 1).nonzero()[0]
    if len(counting):
        counting = counting[np.isin(X[0, counting], (0, 1)) & (X[-1, counting] == X[0, counting] + len(X) - 1)]
    if len(counting) and classes is not None and len(labels) > 2:
        suspects.update(counting.tolist() if 0 < np.count_nonzero(np.diff(classes)) <= classes.max() else ())
    whole = (place for place in sorted(suspects) if (X[:, place] == np.floor(X[:, place])).all())
    return [labels[place] for place in whole if len(pd.unique(X[:, place])) == len(X)]


def reordered(X: Any, other: Any) -> list[Any]:
    """If the pandas index of `other` has X's labels in another order, return its first few labels."""
    if not (isinstance(X, pd.DataFrame) and isinstance(other, pd.Series | pd.DataFrame)):
        return []
    ours = X.index
    theirs = other.index
    if len(ours) != len(theirs) or ours.equals(theirs) or ours.nlevels != theirs.nlevels:
        return []
    return theirs[:4].tolist() if theirs.isin(ours).all() and ours.isin(theirs).all() else []
