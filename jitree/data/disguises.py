"""Recognising what a table has disguised. Each function gives examples, or nothing; suspicions.py has the words."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jitree.data.cells import EXACT_IN_FLOAT64

Counts = dict[Any, int]  # the rows that have each value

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
_NEARLY_ALL = 0.8
_SAMPLE = 200  # distinct values enough to judge a column by
_FEWEST_IDS = 20  # in a smaller table, all-different values are no surprise
_FEWEST_MEASURES, _MOST_UNITS = 4, 3  # a tree parts fewer values just as well without their order


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def texts(values: Iterable[Any]) -> list[Any]:
    return [value for value in values if isinstance(value, str | bytes)]


def _nearly_all(pattern: re.Pattern[str], counts: Counts) -> list[re.Match[str]]:
    """The matches, if nearly all the distinct values or nearly all the rows match. Placeholders count for neither."""
    sample = list(counts)[:: len(counts) // _SAMPLE + 1]
    sample = [value for value in sample if _text(value).strip().lower() not in _PLACEHOLDERS]
    matches = {value: match for value in sample if (match := pattern.fullmatch(_text(value)[:80]))}
    by_rows = sum(map(counts.__getitem__, matches)) >= _NEARLY_ALL * sum(map(counts.__getitem__, sample))
    return list(matches.values()) if len(matches) > 1 and (len(matches) >= _NEARLY_ALL * len(sample) or by_rows) else []


def dates(counts: Counts) -> list[Any]:
    return texts(counts) if _nearly_all(_DATE, counts) else []


def numbers(counts: Counts) -> list[Any]:
    """The texts that keep the column from being numbers come first."""
    if not _nearly_all(_NUMBER, counts):
        return []
    found = texts(counts)
    odd = np.array(found, object)[pd.to_numeric(pd.Series(map(_text, found), dtype=object), errors="coerce").isna()]
    return sorted(odd, key=lambda text: bool(_NUMBER.fullmatch(_text(text)[:80]))) or found


def measures(counts: Counts) -> list[Any]:
    """Numbers with a few units between them; not seats or sizes, such as 12A and 12B."""
    matches = _nearly_all(_MEASURE, counts)
    units = {match["unit"] for match in matches}
    lettered = len(units) > 1 and all(len(unit) == 1 for unit in units) and not any(" " in m.string for m in matches)
    return texts(counts) if len(matches) >= _FEWEST_MEASURES and len(units) <= _MOST_UNITS and not lettered else []


def identifiers(counts: Counts) -> list[Any]:
    n_rows = sum(counts.values())
    return found if n_rows >= _FEWEST_IDS and len(found := texts(counts)) >= 0.9 * n_rows else []


def placeholders(counts: Counts) -> list[Any]:
    found = [value for value in texts(counts) if _text(value).strip().lower() in _FOR_MISSING]
    return found if len(found) < len(counts) else []


def _as_it_looks(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
        text = "".join(char for char in text if unicodedata.category(char) != "Cf")  # such as zero-width spaces
    return "".join(text.split()).lower()


def twins(counts: Counts) -> list[Any]:
    groups: dict[str, list[Any]] = {}
    for value in texts(counts):
        groups.setdefault(_as_it_looks(_text(value)), []).append(value)
    return [value for group in groups.values() if len(group) > 1 for value in group]


def may_round(values: np.ndarray) -> bool:
    """Whether there are integers beyond the range in which float64 holds them all."""
    if values.dtype.kind not in "iu" or values.itemsize < 8 or not values.size:
        return False
    return int(values.max()) > EXACT_IN_FLOAT64 or int(values.min()) < -EXACT_IN_FLOAT64


def rounded(integers: np.ndarray | list[int]) -> list[int]:
    if isinstance(integers, np.ndarray):
        integers = np.unique(integers).tolist() if may_round(integers) else []
    return [value for value in integers if value.bit_length() < 1024 and float(value) != value]


def row_numbers(labels: Sequence[Hashable], X: Any, classes: np.ndarray | None) -> list[Hashable]:
    """Columns of whole numbers that never repeat, and either are named as ids or count rows sorted by class."""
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
    """The first labels of a pandas index that has X's labels in another order."""
    if not (isinstance(X, pd.DataFrame) and isinstance(other, pd.Series | pd.DataFrame)):
        return []
    ours = X.index
    theirs = other.index
    if len(ours) != len(theirs) or ours.equals(theirs) or ours.nlevels != theirs.nlevels:
        return []
    return theirs[:4].tolist() if theirs.isin(ours).all() and ours.isin(theirs).all() else []
