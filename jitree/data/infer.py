"""Type inference at fit: what each column is, and how it is spelt. This is settled once, and stored in the model."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jitree.data import guessing, identifiers
from jitree.data.cells import Cells, Coded, Plain, Strings, as_coded, as_texts, natural_kind, sample_of, value_counts
from jitree.data.column import Column
from jitree.data.declared import CATEGORICAL
from jitree.data.evidence import Evidence
from jitree.data.findings import Findings
from jitree.data.folding import folded, is_blank, usual_spellings
from jitree.data.limits import MAX_CATEGORIES, examples, refuse_above
from jitree.data.spelt_dates import DateSpelling, are_plain_iso, has_day_and_month, is_plain_iso
from jitree.data.suspicions import check_integers
from jitree.data.times import NANOSECONDS, as_instant, split_seconds
from jitree.data.values import is_missing, sorted_values, zone_name

_SAMPLE_ROWS = 200  # A column's spelling is chosen on so many cells, and then tried on all of them.
# A column of so many categories, of which so many have a single row, is open: later rows will bring new ones.
_FEWEST_OPEN_CATEGORIES = 30
_FEWEST_ALONE = 5
_BOOLEANS = (False, True)
_TRUTH_VALUES = {"false": False, "true": True}
EMPTY = "it is empty"


class Question(NamedTuple):
    """One column of a training table, and what is known of it beforehand."""

    name: Hashable
    cells: Cells
    declared: str | None = None  # its entry in `declared_types`
    evidence: Evidence | None = None
    may_ignore: bool = False  # whether an id or an empty column is left out


class Learnt(NamedTuple):
    column: Column
    encoded: np.ndarray | None  # None if the column is ignored


def ignored(name: Hashable, reason: str) -> Learnt:
    return Learnt(Column(name, "ignored", reason=reason), None)


def learn_column(question: Question, findings: Findings) -> Learnt:
    """Describe and encode a training column. Cells that had to be treated as missing are added to the findings."""
    learnt = _learn_by_dtype(question, findings)
    if learnt.column.kind == "datetime" and question.declared != "instant":
        return learnt._replace(column=replace(learnt.column, has_calendar=True))
    return learnt


def _learn_by_dtype(question: Question, findings: Findings) -> Learnt:
    name, cells, declared, *_ = question
    if declared == "ignore":
        return ignored(name, "column_types")
    if declared in ("category", CATEGORICAL) or (isinstance(cells, Coded) and cells.declared and not declared):
        return _learn_categories(question)
    if declared:
        return _learn_as_declared(question, findings)
    if isinstance(cells, Plain):
        return _learn_array(question, cells)
    return _learn_objects(question, cells, findings)


def _encoded(column: Column, cells: Cells) -> Learnt:
    return Learnt(column, column.encode(cells, Findings()))


def _learn_array(question: Question, cells: Plain) -> Learnt:
    """An array's dtype decides its kind."""
    name = question.name
    dtype_kind = cells.values.dtype.kind
    if dtype_kind == "b":
        learnt = _encoded(Column(name, "category", _BOOLEANS, is_loose=True), cells)
    elif dtype_kind in "mM":
        spelling = DateSpelling() if dtype_kind == "M" else None
        kind: Any = "datetime" if dtype_kind == "M" else "duration"
        origin = median_second(cells.values)
        learnt = _encoded(Column(name, kind, zone=cells.zone, origin=origin, is_loose=True, spelling=spelling), cells)
    else:
        learnt = _unless_id(question, _encoded(Column(name), cells))
        if learnt.encoded is not None:
            check_integers(name, cells.values)
    return _unless_empty(question, learnt)


def _unless_empty(question: Question, learnt: Learnt) -> Learnt:
    encoded = learnt.encoded
    # The first cell settles it for nearly every column.
    if question.may_ignore and encoded is not None and encoded[0] != encoded[0] and np.isnan(encoded).all():
        return ignored(question.name, EMPTY)
    return learnt


def _unless_id(question: Question, numbers: Learnt) -> Learnt:
    assert numbers.encoded is not None
    if question.may_ignore and identifiers.are_id_numbers(question.name, numbers.encoded):
        return ignored(question.name, identifiers.IDENTIFIER)
    return numbers


def _learn_objects(question: Question, cells: Coded | Strings, findings: Findings) -> Learnt:
    """The values decide the kind of a column of text, or of Python objects."""
    name = question.name
    sample = sample_of(cells, _SAMPLE_ROWS)
    if isinstance(cells, Coded) and sample and natural_kind(list(sample)) != "category":
        counts = value_counts(cells)
        kind = natural_kind(list(counts))
        if kind == "number":
            learnt = _unless_id(question, _encoded(Column(name), cells))
            if learnt.encoded is not None:
                check_integers(name, [value for value in counts if isinstance(value, int)])
            return learnt
        if kind != "category":
            return _encoded(_time_column(name, kind, counts), cells)
    column = guessing.spelt_column(name, sample)
    spelt = column and _try_spelling(question, column, cells, sample, findings)
    return spelt or _learn_categories(question)


def _try_spelling(
    question: Question, column: Column, cells: Coded | Strings, sample: guessing.Sample, findings: Findings
) -> Learnt | None:
    """The column as the numbers or times that its sample spells. None if, on the whole, it is categories after all."""
    own = Findings()
    learnt = _read_spelt(column, cells, sample, own)
    assert learnt.encoded is not None
    n_unread = own.n_unread[column.name]
    if n_unread > guessing.most_other_text(sample) * (n_unread + np.count_nonzero(~np.isnan(learnt.encoded))):
        return None
    if column.kind == "number":
        learnt = _unless_id(question, learnt)
        if learnt.encoded is not None and guessing.are_plain_digits(sample):
            is_code = question.evidence is not None and question.evidence.order_is_arbitrary(learnt.encoded)
            if is_code or identifiers.is_id_name(column.name):
                return None
    if learnt.encoded is not None:
        findings.update(own)
    return learnt


def _learn_as_declared(question: Question, findings: Findings) -> Learnt:
    """A column that `column_types` says is numbers or dates."""
    name, cells, declared, *_ = question
    assert declared
    dtype_kind = cells.values.dtype.kind if isinstance(cells, Plain) else ""
    if dtype_kind and dtype_kind in ("biuf" if declared == "number" else "M"):
        learnt = _encoded(Column(name), cells) if declared == "number" else _learn_array(question, cells)  # type: ignore[arg-type]
        return learnt._replace(column=replace(learnt.column, reason="column_types"))

    if dtype_kind and declared in ("date", "instant"):
        raise ValueError(
            f"column_types says that {name!r} is {declared!r}, but it holds numbers. Give its format, as in "
            f"{{{name!r}: '%Y%m%d'}}, or convert it with pandas.to_datetime."
        )
    texts = as_coded(cells) if isinstance(cells, Plain) else cells
    sample = sample_of(texts, _SAMPLE_ROWS)
    if declared == "number":
        column = guessing.number_column(name, sample, "column_types")
    elif "%" in declared:
        column = guessing.given_date_column(name, declared)
    else:
        column = guessing.date_column(name, sample, is_declared=True) or Column(name)
    learnt = _read_spelt(column, texts, sample, findings)
    assert learnt.encoded is not None
    if findings.n_unread[name] > np.count_nonzero(~np.isnan(learnt.encoded)):
        raise ValueError(
            f"column_types says that {name!r} is {declared!r}, but most of its cells cannot be read so "
            f"({examples(findings.unread[name])})."
        )
    return learnt


def _read_spelt(column: Column, cells: Coded | Strings, sample: guessing.Sample, findings: Findings) -> Learnt:
    """Encode text as the column's kind, and complete its description with what only the values can tell."""
    if column.kind == "number":
        return Learnt(column, column.encode(cells, findings))
    spelling = column.spelling
    if isinstance(spelling, DateSpelling):
        column = _with_order_and_zone(column, spelling, cells, sample)
    # From an origin among the values, float64 is precise enough. The median can be found only after parsing them.
    first = column.encode(Coded(list(sample), np.arange(len(sample))), Findings())
    column = replace(column, origin=_median_of_encoded(first))
    encoded = column.encode(cells, findings)
    shift = _median_of_encoded(encoded)
    column = replace(column, origin=column.origin + shift)
    if isinstance(column.spelling, DateSpelling):
        is_plain = _is_all_plain_iso(cells, sample, encoded)
        column = replace(column, spelling=replace(column.spelling, is_plain=is_plain))
    return Learnt(column, encoded - float(shift) * NANOSECONDS)


def _is_all_plain_iso(cells: Coded | Strings, sample: guessing.Sample, encoded: np.ndarray) -> bool:
    """Return whether every cell is missing, or is a valid date in ISO 8601 text without a zone."""
    if not all(isinstance(value, str) and is_plain_iso(value) for value in sample):
        return False
    distinct = as_texts(cells)
    n_iso = distinct.counts()[are_plain_iso(distinct.texts)].sum()
    n_missing = np.count_nonzero(cells.codes < 0) if isinstance(cells, Coded) else cells.array.null_count
    return bool(n_iso == np.count_nonzero(~np.isnan(encoded)) == len(encoded) - n_missing)


def _with_order_and_zone(column: Column, spelling: DateSpelling, cells: Coded | Strings, sample: Any) -> Column:
    texts = [value for value in sample if isinstance(value, str)]
    if not spelling.is_given and any(map(has_day_and_month, texts)):
        if spelling.day_first is None:  # Then it takes all the texts to tell.
            texts = [value for value in as_coded(cells).values if isinstance(value, str)]
        column = guessing.with_order_settled(column, texts)
    dates = (column.read_text(value) if isinstance(value, str) else as_instant(value) for value in sample)
    return replace(column, zone=_common_zone(column.name, [date for date in dates if date is not None]))


def _common_zone(name: Hashable, times: list[Any]) -> str | None:
    """The zone of these dates, or UTC if they have several."""
    zones = {zone_name(getattr(time, "tz", None)) for time in times}
    if None in zones and len(zones) > 1:
        raise ValueError(f"Column {name!r} mixes dates with and without a time zone; give them all one.")
    return "UTC" if len(zones) > 1 else next(iter(zones), None)


def _learn_categories(question: Question) -> Learnt:
    name, cells, declared, evidence, may_ignore = question
    _refuse_too_many_categories(name, cells, may_be_id=may_ignore and not declared)
    coded = as_coded(cells)
    is_loose = declared != "category"
    counts = value_counts(coded)
    if coded.ordered and not declared:
        # A level that no training row has keeps its place, so that later rows fall on the right side of each cut.
        levels = tuple(value for value in dict.fromkeys(coded.values) if not is_missing(value))
        refuse_above(len(levels), MAX_CATEGORIES, "categories", f"Column {name!r}")
        return _encoded(Column(name, "ordered", levels, is_loose=True), coded)
    if any(isinstance(value, complex) for value in counts):
        raise ValueError(f"Complex data not supported: column {name!r} holds complex numbers.")

    if may_ignore and not (declared or coded.declared):
        # A placeholder in many cells must not hide that all the others differ.
        n_blank = sum(n for value, n in counts.items() if n > 1 and is_blank(value))
        if identifiers.are_ids(name, len(counts), sum(counts.values()) - n_blank):
            return ignored(name, identifiers.IDENTIFIER)
    if is_loose:
        counts = {value: n for value, n in counts.items() if not is_blank(value)}
    refuse_above(len(counts), MAX_CATEGORIES, "categories", f"Column {name!r}")
    reason = {"category": "column_types", CATEGORICAL: "categorical_features"}.get(declared or "", "")
    is_open = is_loose and _expects_new_values(counts)
    column = Column(name, "category", is_loose=is_loose, is_open=is_open, reason=reason)
    if counts and all(isinstance(value, bool) for value in counts):
        column = replace(column, categories=_BOOLEANS)
    elif is_loose and counts and all(folded(str(value)) in _TRUTH_VALUES for value in counts):
        column = replace(column, categories=_BOOLEANS, is_text=True, reason=reason or "text that spells true and false")
    else:
        column = _with_categories(column, coded, counts, evidence)
    return _unless_empty(question, _encoded(column, coded)) if not declared else _encoded(column, coded)


def _expects_new_values(counts: dict[Any, int]) -> bool:
    """Values that training saw once are the sign of others that it missed, as in the Good-Turing estimate."""
    n_alone = sum(count == 1 for count in counts.values())
    return n_alone >= _FEWEST_ALONE and len(counts) >= _FEWEST_OPEN_CATEGORIES


def _with_categories(column: Column, cells: Coded, counts: dict[Any, int], evidence: Evidence | None) -> Column:
    """In a loose column, the spellings of one category are merged."""
    differ = evidence.spellings_test(cells) if evidence else lambda candidates, n_tests: False
    usual = usual_spellings(counts, differ) if column.is_loose else {}
    categories = sorted_values(value for value in counts if value not in usual)
    if not usual:
        return replace(column, categories=tuple(categories))
    # Which spelling is the commonest must not move a category's code.
    categories.sort(key=lambda value: folded(value) if isinstance(value, str) else "")
    column = replace(column, categories=tuple(categories))
    variants = tuple((text, int(column.codes[usual[text]])) for text in sorted(usual))
    merged = "spellings that differ only in case, spaces or Unicode form are merged"
    return replace(column, variants=variants, reason=column.reason or merged)


def _refuse_too_many_categories(name: Hashable, cells: Cells, may_be_id: bool) -> None:
    """Check the limit on categories early, on the arrays, since counting millions of values in Python is slow."""
    if isinstance(cells, Strings) or len(cells.values) <= MAX_CATEGORIES or may_be_id:
        return
    if isinstance(cells, Plain):
        known = cells.values if cells.missing is None else cells.values[~cells.missing]
        n_categories = pd.Series(known).nunique()
    else:
        n_categories = np.count_nonzero(cells.counts())
    refuse_above(int(n_categories), MAX_CATEGORIES, "categories", f"Column {name!r}")


def _time_column(name: Hashable, kind: str, counts: dict[Any, int]) -> Column:
    """Describe a column of Python objects whose `natural_kind` is "datetime", "duration" or "clock"."""
    if kind == "datetime":
        column = Column(name, "datetime", is_loose=True, spelling=DateSpelling())
    else:
        column = Column(name, "duration", clock=kind == "clock", is_loose=True)
    times = [column.as_time(value) for value in counts]
    zone = _common_zone(name, times) and zone_name(times[0].tz)
    # Each time is repeated for its rows, so that the origin is the one that an array of the same times would get.
    row_times = np.repeat([time.as_unit("s").asm8 for time in times], list(counts.values()))
    return replace(column, zone=zone, origin=median_second(row_times))


def median_second(times: np.ndarray) -> int:
    """Return the median time in whole seconds. Unlike the mean, it ignores a placeholder such as 9999-12-31."""
    known = times[~np.isnat(times)]
    if not len(known):
        return 0
    middle = len(known) // 2
    ticks = np.partition(known.view(np.int64), middle)
    median = ticks[middle : middle + 1].view(known.dtype)
    seconds, _ = split_seconds(median)
    return int(seconds[0])


def _median_of_encoded(encoded: np.ndarray) -> int:
    """The same for encoded times, in seconds after their origin."""
    seconds = np.floor(encoded[~np.isnan(encoded)] / NANOSECONDS)
    return median_second(seconds.astype(np.int64).view("m8[s]"))


def relearn_column(column: Column, cells: Cells, evidence: Evidence | None) -> Column:
    """A forgotten column, with the categories or the origin of these cells."""
    if column.is_coded:
        declared = None if column.kind == "ordered" else CATEGORICAL if column.is_loose else "category"
        return replace(_learn_categories(Question(column.name, cells, declared, evidence)).column, reason=column.reason)
    column = replace(column, is_forgotten=False)
    return replace(column, origin=_median_of_encoded(column.encode(cells, Findings())))
