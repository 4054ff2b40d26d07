"""Type inference at fit: what each column is, and how it is spelt. This is settled once, and stored in the model."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from jitree.data import guessing
from jitree.data.cells import Cells, Coded, Plain, Strings, as_coded, natural_kind, sample_of, value_counts
from jitree.data.column import Column
from jitree.data.declared import CATEGORICAL
from jitree.data.evidence import Evidence
from jitree.data.findings import Findings
from jitree.data.infer_categories import BOOLEANS, learn_categories
from jitree.data.infer_spelt import common_zone, read_spelt, try_spelling
from jitree.data.infer_text import declared_text, try_text
from jitree.data.large_numbers import refuse_merged
from jitree.data.learnt import Learnt, Question, described, ignored, unless_empty, unless_id
from jitree.data.limits import examples
from jitree.data.spelt_dates import DateSpelling
from jitree.data.times import median_of_encoded, median_second
from jitree.data.unseen import with_unseen_code
from jitree.data.values import zone_name


def learn_column(question: Question, findings: Findings) -> Learnt:
    """Describe and encode a training column. Cells that had to be treated as missing are added to the findings."""
    learnt = _learn_by_dtype(question, findings)
    if learnt.column.kind == "number" and learnt.encoded is not None and not question.declared:
        refuse_merged(question.name, question.cells, learnt.encoded)
    if learnt.column.kind == "datetime" and question.declared != "instant":
        return learnt._replace(column=replace(learnt.column, has_calendar=True))
    return learnt


def _learn_by_dtype(question: Question, findings: Findings) -> Learnt:
    name, cells, declared, *_ = question
    if declared == "ignore":
        return ignored(name, "column_types")
    if declared in ("category", CATEGORICAL) or (isinstance(cells, Coded) and cells.declared and not declared):
        return learn_categories(question)
    if declared == "text":
        return declared_text(question)
    if declared:
        return _learn_as_declared(question, findings)
    if isinstance(cells, Plain):
        return _learn_array(question, cells)
    return _learn_objects(question, cells, findings)


def _learn_array(question: Question, cells: Plain) -> Learnt:
    """Return a column whose kind is decided by its array's dtype."""
    name = question.name
    dtype_kind = cells.values.dtype.kind
    if dtype_kind == "b":
        learnt = described(Column(name, "category", BOOLEANS, is_loose=True), cells)
    elif dtype_kind in "mM":
        spelling = DateSpelling() if dtype_kind == "M" else None
        kind: Any = "datetime" if dtype_kind == "M" else "duration"
        origin = median_second(cells.values)
        learnt = described(Column(name, kind, zone=cells.zone, origin=origin, is_loose=True, spelling=spelling), cells)
    else:
        learnt = unless_id(question, described(Column(name), cells))
    return unless_empty(question, learnt)


def _learn_objects(question: Question, cells: Coded | Strings, findings: Findings) -> Learnt:
    """Return a column of text or of Python objects, whose kind is decided by its values."""
    name = question.name
    sample = sample_of(cells, guessing.SAMPLE_ROWS)
    if isinstance(cells, Coded) and sample and natural_kind(list(sample)) != "category":
        counts = value_counts(cells)
        kind = natural_kind(list(counts))
        if kind == "number":
            return unless_id(question, described(Column(name), cells))
        if kind != "category":
            return described(_time_column(name, kind, counts), cells)
    column = guessing.spelt_column(name, sample)
    spelt = column and try_spelling(question, column, cells, sample, findings)
    is_whole_column = isinstance(cells, Coded) and len(cells.values) <= guessing.SAMPLE_ROWS
    return spelt or try_text(question, cells, sample) or learn_categories(question, sample if is_whole_column else None)


def _learn_as_declared(question: Question, findings: Findings) -> Learnt:
    """Return a column that `column_types` says is numbers or dates."""
    name, cells, declared, *_ = question
    assert declared
    if isinstance(cells, Plain):
        dtype_kind = cells.values.dtype.kind
        if declared == "number" and dtype_kind in "biuf":
            return described(Column(name, reason="column_types"), cells)
        if declared != "number" and dtype_kind == "M":
            learnt = _learn_array(question, cells)
            return learnt._replace(column=replace(learnt.column, reason="column_types"))
        if declared in ("date", "instant"):
            raise ValueError(
                f"column_types says that {name!r} is {declared!r}, but it holds numbers. Give its format, as in "
                f"{{{name!r}: '%Y%m%d'}}, or convert it with pandas.to_datetime."
            )
    texts = as_coded(cells) if isinstance(cells, Plain) else cells
    sample = sample_of(texts, guessing.SAMPLE_ROWS)
    if declared == "number":
        column = guessing.number_column(name, sample, "column_types")
    elif "%" in declared:
        column = guessing.given_date_column(name, declared)
    else:
        column = guessing.date_column(name, sample, is_declared=True) or Column(name)
    learnt = read_spelt(column, texts, sample, findings)
    assert learnt.encoded is not None
    if findings.n_unread[name] > np.count_nonzero(~np.isnan(learnt.encoded)):
        raise ValueError(
            f"column_types says that {name!r} is {declared!r}, but most of its cells cannot be read so "
            f"({examples(findings.unread[name])})."
        )
    return learnt


def _time_column(name: Hashable, kind: str, counts: dict[Any, int]) -> Column:
    """Describe a column of Python objects whose `natural_kind` is "datetime", "duration" or "clock"."""
    if kind == "datetime":
        column = Column(name, "datetime", is_loose=True, spelling=DateSpelling())
    else:
        column = Column(name, "duration", clock=kind == "clock", is_loose=True)
    times = [column.as_time(value) for value in counts]
    zone = common_zone(name, times) and zone_name(times[0].tz)
    # Each time is repeated for its rows, so that the origin is the one that an array of the same times would get.
    row_times = np.repeat([time.as_unit("s").asm8 for time in times], list(counts.values()))
    return replace(column, zone=zone, origin=median_second(row_times))


def relearn_column(column: Column, cells: Cells, evidence: Evidence | None) -> Column:
    """Return a forgotten column, with the categories or the origin of these cells. Text stays forgotten."""
    if column.kind == "text":
        return column
    if column.is_coded:
        # These declarations give back a column of the same kind, which is loose only if this one is.
        unordered = CATEGORICAL if column.is_loose else "category"
        question = Question(column.name, cells, None if column.kind == "ordered" else unordered, evidence)
        learnt = learn_categories(question)
        relearnt = replace(learnt.column, reason=column.reason)
        if column.unseen_code is None:
            return relearnt
        return with_unseen_code(relearnt, learnt.encoded, is_cut=column.kind == "ordered")
    column = replace(column, is_forgotten=False)
    return replace(column, origin=median_of_encoded(column.encode(cells, Findings())))
