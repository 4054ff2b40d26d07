"""Reads a whole training column in the spelling that `guessing` found in a sample, and completes its description."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from jitree.data import guessing, identifiers
from jitree.data.cells import Coded, Strings, as_coded, as_texts
from jitree.data.column import Column
from jitree.data.findings import Findings
from jitree.data.learnt import Learnt, Question, unless_id
from jitree.data.spelt_dates import DateSpelling, are_plain_iso, has_day_and_month, is_plain_iso
from jitree.data.times import NANOSECONDS, as_instant, median_of_encoded
from jitree.data.values import zone_name


def try_spelling(
    question: Question, column: Column, cells: Coded | Strings, sample: guessing.Sample, findings: Findings
) -> Learnt | None:
    """Return the column as the numbers or times that its sample spells, or None if it is categories after all."""
    trial_findings = Findings()
    learnt = read_spelt(column, cells, sample, trial_findings)
    assert learnt.encoded is not None
    n_unread = trial_findings.n_unread[column.name]
    n_read = np.count_nonzero(~np.isnan(learnt.encoded))
    if n_unread > guessing.most_other_text(sample) * (n_unread + n_read):
        return None
    if column.kind == "number":
        learnt = unless_id(question, learnt)
        if learnt.encoded is not None and guessing.are_plain_digits(sample):
            is_code = question.evidence is not None and question.evidence.order_is_arbitrary(learnt.encoded)
            if is_code or identifiers.is_id_name(column.name):
                return None
    if learnt.encoded is not None:
        findings.update(trial_findings)
    return learnt


def read_spelt(column: Column, cells: Coded | Strings, sample: guessing.Sample, findings: Findings) -> Learnt:
    """Encode text as the column's kind, and complete its description with what only the values can tell."""
    if column.kind == "number":
        return Learnt(column, column.encode(cells, findings))
    spelling = column.spelling
    if isinstance(spelling, DateSpelling):
        column = _with_order_and_zone(column, spelling, cells, sample)
    # From an origin among the values, float64 is precise enough. The median can be found only after parsing them.
    first = column.encode(Coded(list(sample), np.arange(len(sample))), Findings())
    column = replace(column, origin=median_of_encoded(first))
    encoded = column.encode(cells, findings)
    shift = median_of_encoded(encoded)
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
    """Return a column of dates with its order of day and month, and its time zone, settled."""
    texts = [value for value in sample if isinstance(value, str)]
    if not spelling.is_given and any(map(has_day_and_month, texts)):
        if spelling.day_first is None:  # Then it takes all the texts to tell.
            texts = [value for value in as_coded(cells).values if isinstance(value, str)]
        column = guessing.with_order_settled(column, texts)
    dates = (column.read_text(value) if isinstance(value, str) else as_instant(value) for value in sample)
    return replace(column, zone=common_zone(column.name, [date for date in dates if date is not None]))


def common_zone(name: Hashable, times: list[Any]) -> str | None:
    """Return the zone of these dates, or UTC if they have several."""
    zones = {zone_name(getattr(time, "tz", None)) for time in times}
    if None in zones and len(zones) > 1:
        raise ValueError(f"Column {name!r} mixes dates with and without a time zone; give them all one.")
    return "UTC" if len(zones) > 1 else next(iter(zones), None)
