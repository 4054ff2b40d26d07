"""Describes a training column of categories: which spellings are one category, and whether it is only an id."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from jitree.data import identifiers
from jitree.data.cells import Cells, Coded, Plain, Strings, as_coded, value_counts
from jitree.data.column import Column
from jitree.data.declared import CATEGORICAL
from jitree.data.evidence import Evidence
from jitree.data.folding import folded, is_blank, usual_spellings
from jitree.data.learnt import Learnt, Question, described, ignored, unless_empty
from jitree.data.limits import MAX_CATEGORIES, refuse_above
from jitree.data.values import is_missing, sorted_values

BOOLEANS = (False, True)

# A column of so many categories, of which so many have a single row, is open: later rows will bring new ones.
_FEWEST_OPEN_CATEGORIES = 30
_FEWEST_ALONE = 5
_DECLARED_BY: dict[str | None, str] = {"category": "column_types", CATEGORICAL: "categorical_features"}


def learn_categories(question: Question, counts: dict[Any, int] | None = None) -> Learnt:
    """Return the column as categories, unless it is an id or is empty. `counts` is its `value_counts`, if known."""
    name, cells, declared, _, may_ignore = question
    _refuse_too_many_categories(name, cells, may_be_id=may_ignore and not declared)
    coded = as_coded(cells)
    if coded.ordered and not declared:
        return described(_ordered_column(name, coded), coded)
    counts = counts or value_counts(coded)
    if any(isinstance(value, complex) for value in counts):
        raise ValueError(f"Complex data not supported: column {name!r} holds complex numbers.")
    if may_ignore and not (declared or coded.declared) and _are_ids(name, counts):
        return ignored(name, identifiers.IDENTIFIER)
    learnt = described(_unordered_column(question, coded, counts), coded)
    return learnt if declared else unless_empty(question, learnt)


def _ordered_column(name: Hashable, cells: Coded) -> Column:
    """Return an ordinal column with all the levels of a pandas ordered categorical.

    A level that no training row has keeps its place, so that later rows fall on the right side of each cut.
    """
    levels = tuple(value for value in dict.fromkeys(cells.values) if not is_missing(value))
    refuse_above(len(levels), MAX_CATEGORIES, "categories", f"Column {name!r}")
    return Column(name, "ordered", levels, is_loose=True)


def _are_ids(name: Hashable, counts: dict[Any, int]) -> bool:
    """Return whether the column is an id.

    A placeholder in many cells must not hide that all the other cells differ, so those are not counted.
    """
    if 1 not in counts.values():
        return False
    n_blank = sum(count for value, count in counts.items() if count > 1 and is_blank(value))
    return identifiers.are_ids(name, len(counts), sum(counts.values()) - n_blank)


def _unordered_column(question: Question, cells: Coded, counts: dict[Any, int]) -> Column:
    is_loose = question.declared != "category"
    if is_loose:
        counts = {value: count for value, count in counts.items() if not is_blank(value)}
    refuse_above(len(counts), MAX_CATEGORIES, "categories", f"Column {question.name!r}")
    reason = _DECLARED_BY.get(question.declared, "")
    is_open = is_loose and _expects_new_values(counts)
    column = partial(Column, question.name, "category", is_loose=is_loose, is_open=is_open)
    if counts and all(isinstance(value, bool) for value in counts):
        return column(BOOLEANS, reason=reason)
    if is_loose and counts and all(folded(str(value)) in ("false", "true") for value in counts):
        return column(BOOLEANS, is_text=True, reason=reason or "text that spells true and false")
    usual = usual_spellings(counts, _spellings_test(question.evidence, cells)) if is_loose else {}
    plain = column(tuple(sorted_values(value for value in counts if value not in usual)), reason=reason)
    return _with_variants(plain, usual) if usual else plain


def _expects_new_values(counts: dict[Any, int]) -> bool:
    """Return whether later rows are likely to bring new categories.

    Values that training saw once are the sign of others that it missed, as in the Good-Turing estimate.
    """
    n_alone = sum(count == 1 for count in counts.values())
    return n_alone >= _FEWEST_ALONE and len(counts) >= _FEWEST_OPEN_CATEGORIES


def _spellings_test(evidence: Evidence | None, cells: Coded) -> Callable[[list[list[str]], int], bool]:
    return evidence.spellings_test(cells) if evidence else lambda candidates, n_tests: False


def _with_variants(column: Column, usual: dict[str, str]) -> Column:
    """Return the column with the other spellings of its categories, given the usual spelling of each."""
    # Which spelling is the commonest must not move a category's code.
    categories = sorted(column.categories, key=lambda value: folded(value) if isinstance(value, str) else "")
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
