"""Deciding at fit what a column is, and warning where a file has probably disguised it."""

import re
import unicodedata
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from jitree.data.cells import EXACT_IN_FLOAT64, Cells, Coded, Plain, as_coded, natural_kind, present
from jitree.data.column import Column, split_seconds
from jitree.data.limits import MAX_CATEGORIES, examples, refuse_above, warn
from jitree.data.values import in_order, is_missing, zone_name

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


def chosen_categorical(choice: Any, labels: Sequence[Hashable] | None, n_columns: int) -> set[int]:
    """The positions that `categorical_features` asks to treat as categories, beside those that are by dtype."""
    if choice is None or (isinstance(choice, str) and choice in ("from_dtype", "all")):
        return set(range(n_columns)) if choice == "all" else set()
    if isinstance(choice, str | bytes) or not np.iterable(choice):
        raise ValueError(
            f"categorical_features must be 'from_dtype', 'all', or a list of names, indices or flags; got {choice!r}."
        )
    items = list(choice)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != n_columns:
            raise ValueError(f"categorical_features is a mask of {len(items)} columns, but X has {n_columns}.")
        return set(np.flatnonzero(items).tolist())
    by_label = {label: position for position, label in enumerate(labels or ())}
    positions = set()
    for item in items:
        if isinstance(item, Hashable) and item in by_label:
            positions.add(by_label[item])
        elif isinstance(item, int | np.integer) and -n_columns <= item < n_columns:
            positions.add(int(item) % n_columns)
        else:
            raise ValueError(f"categorical_features has {item!r}, which is not one of the {n_columns} columns of X.")
    return positions


def learn_column(name: Hashable, cells: Cells, categorical: bool) -> tuple[Column, Cells]:
    """The column's description, and its cells in the form that is quickest to encode."""
    if isinstance(cells, Plain) and cells.values.dtype.kind == "b":
        return Column(name, "category", (False, True)), cells
    if isinstance(cells, Plain) and not categorical:
        kind = cells.values.dtype.kind
        if kind in "iuf":
            warn_if_rounded(name, cells.values)
            return Column(name), cells
        if kind in "mM":
            origin = _middle_second(cells.values)
            return Column(name, "datetime" if kind == "M" else "duration", zone=cells.zone, origin=origin), cells
    coded = as_coded(cells)
    counts = present(coded)
    declared = categorical or coded.declared
    natural = "category" if declared or not counts else natural_kind(list(counts))
    if natural == "number":
        _warn_of_rounded(name, [value for value in counts if isinstance(value, int)])
        return Column(name), coded
    if natural != "category":
        return _time_column(Column(name, "datetime" if natural == "datetime" else "duration"), list(counts)), coded
    column = _category_column(name, coded, counts, ordered=coded.ordered and not categorical)
    _warn_if_disguised(name, counts, declared)
    return column, coded


def _category_column(name: Hashable, cells: Coded, counts: dict[Any, int], ordered: bool) -> Column:
    refuse_above(len(cells.values if ordered else counts), MAX_CATEGORIES, "categories", f"Column {name!r}")
    if ordered:  # a level that no training row has keeps its place, so that it is cut correctly later
        return Column(name, "ordered", tuple(value for value in dict.fromkeys(cells.values) if not is_missing(value)))
    if any(isinstance(value, complex) for value in counts):
        raise ValueError(f"Complex data not supported: column {name!r} holds complex numbers.")
    if counts and all(isinstance(value, bool) for value in counts):
        return Column(name, "category", (False, True))
    return Column(name, "category", tuple(in_order(counts)))


def _middle_second(times: np.ndarray) -> int:
    """The median, which a placeholder date such as 9999-12-31 does not move."""
    known = times[~np.isnat(times)]
    if not len(known):
        return 0
    middle = len(known) // 2
    return int(split_seconds(np.partition(known.view(np.int64), middle)[middle : middle + 1].view(known.dtype))[0][0])


def _time_column(column: Column, values: list[Any]) -> Column:
    times = [column.as_time(value) for value in values]
    zones = [getattr(time, "tz", None) for time in times]
    if len({zone is None for zone in zones}) > 1:
        raise ValueError(f"Column {column.name!r} mixes dates with and without a time zone; give them all one.")
    origin = _middle_second(np.array([time.as_unit("s").asm8 for time in times]))
    return Column(column.name, column.kind, zone=zone_name(zones[0]), origin=origin)


def may_round(numbers: np.ndarray) -> bool:
    """Whether there are integers beyond the range in which float64 holds them all."""
    if numbers.dtype.kind not in "iu" or numbers.itemsize < 8 or not numbers.size:
        return False
    return int(numbers.max()) > EXACT_IN_FLOAT64 or int(numbers.min()) < -EXACT_IN_FLOAT64


def warn_if_rounded(name: Hashable, numbers: np.ndarray) -> None:
    if may_round(numbers):
        _warn_of_rounded(name, np.unique(numbers).tolist())


def _warn_of_rounded(name: Hashable, integers: list[int]) -> None:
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


def _warn_if_disguised(name: Hashable, counts: dict[Any, int], declared: bool) -> None:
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
