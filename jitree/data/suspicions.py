"""Warnings about a table that can be used, but is probably not what its author meant."""

import re
import unicodedata
from collections.abc import Hashable
from typing import Any

import numpy as np

from jitree.data.cells import EXACT_IN_FLOAT64
from jitree.data.limits import examples, warn

_NUMBER = re.compile(r"\s*[-+−(]?[$€£¥]?\s?[-+]?(\d+([.,'\s]\d{3})*([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?\s?[%$€£)]?\s*", re.I)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"\s*(\d{{4}}[-/.年]\d\d?[-/.月]\d\d?日?|\d{{4}}-(0\d|1[012])|\d\d?[-/.]\d\d?[-/.](\d{{4}}|\d\d)"
    rf"|\d\d?[- ]{_MONTH}[- ,]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})([T ,]+\d\d?:\d\d.*)?\s*",
    re.I,
)
_PLACEHOLDERS = frozenset(["", "?", "-", "--", ".", "na", "n/a", "#n/a", "nan", "null", "none", "missing", "unknown"])
_NEARLY_ALL = 0.8
_SAMPLE = 200  # distinct values enough to judge a column by
_FEWEST_IDS = 20  # in a smaller table, all-different text is no surprise


def may_round(numbers: np.ndarray) -> bool:
    """Whether there are integers beyond the range in which float64 holds them all."""
    if numbers.dtype.kind not in "iu" or numbers.itemsize < 8 or not numbers.size:
        return False
    return int(numbers.max()) > EXACT_IN_FLOAT64 or int(numbers.min()) < -EXACT_IN_FLOAT64


def warn_if_rounded(name: Hashable, numbers: np.ndarray) -> None:
    if may_round(numbers):
        warn_of_rounded(name, np.unique(numbers).tolist())


def warn_of_rounded(name: Hashable, integers: list[int]) -> None:
    rounded = [value for value in integers if value.bit_length() < 1024 and float(value) != value]
    if rounded:
        warn(
            f"Column {name!r} has integers too large for float64 to tell from their neighbours ({examples(rounded)}). "
            "Subtract an offset, or name it in categorical_features; drop it if it is an identifier."
        )


def _nearly_all(pattern: re.Pattern[str], counts: dict[Any, int]) -> bool:
    """Whether nearly all the distinct values, or nearly all the rows, match. Placeholders count for neither side."""
    sample = list(counts)[:: len(counts) // _SAMPLE + 1]
    sample = [value for value in sample if str(value).strip().lower() not in _PLACEHOLDERS]
    matching = [value for value in sample if pattern.fullmatch(str(value)[:80])]
    return len(matching) > 1 and (
        len(matching) >= _NEARLY_ALL * len(sample)
        or sum(map(counts.__getitem__, matching)) >= _NEARLY_ALL * sum(map(counts.__getitem__, sample))
    )


def _is_float(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def warn_if_disguised(name: Hashable, counts: dict[Any, int], declared: bool) -> None:
    """At most one warning about a column of text. Numbers and dates that were declared categories are left alone."""
    texts = [value for value in counts if isinstance(value, str)]
    if not texts:
        return
    keep = "or name it in categorical_features to keep it as it is"
    n_rows = sum(counts.values())
    if not declared and _nearly_all(_DATE, counts):
        warn(
            f"Column {name!r} is text that looks like dates ({examples(texts)}), so it is treated as categories, in no "
            f"order. Convert it with pandas.to_datetime, {keep}."
        )
    elif not declared and _nearly_all(_NUMBER, counts):
        odd = [text for text in texts if not _is_float(text)]
        odd.sort(key=lambda text: bool(_NUMBER.fullmatch(text[:80])))
        warn(
            f"Column {name!r} is nearly all numbers but has text ({examples(odd or texts)}), so it is treated as "
            "categories, in no order. Convert it with pandas.to_numeric or read_csv's na_values, decimal and "
            f"thousands, {keep}."
        )
    elif n_rows >= _FEWEST_IDS and len(texts) >= 0.9 * n_rows:
        warn(
            f"Column {name!r} has a different text in nearly every row ({examples(texts)}), like an identifier. "
            "A tree can memorise it but learns nothing from it: drop the column."
        )
    else:
        warn_of_twins(f"Column {name!r} has categories", texts)


def warn_of_twins(subject: str, texts: list[str]) -> None:
    groups: dict[str, list[str]] = {}
    for text in texts:
        groups.setdefault(unicodedata.normalize("NFC", "".join(text.split()).casefold()), []).append(text)
    if twins := [text for group in groups.values() if len(group) > 1 for text in group]:
        warn(
            f"{subject} that differ only in case or spaces, or in how accents are stored ({examples(twins, 4)}), and "
            "they are kept apart. If they are the same, merge them, as with "
            ".str.strip().str.lower().str.normalize('NFC')."
        )
