"""What the modules that infer a column's type take and return, and the two reasons to ignore any column."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from jitree.data import identifiers
from jitree.data.cells import Cells
from jitree.data.column import Column
from jitree.data.evidence import Evidence
from jitree.data.findings import Findings

EMPTY = "it is empty"


class Question(NamedTuple):
    """One column of a training table, and what is known of it beforehand."""

    name: Hashable
    cells: Cells
    declared: str | None = None  # its entry in `declared_types`
    evidence: Evidence | None = None
    may_ignore: bool = False  # whether an id or an empty column is left out


class Learnt(NamedTuple):
    """What a fit learnt of one column, with its training values."""

    column: Column
    encoded: np.ndarray | None  # None if the column is ignored


def ignored(name: Hashable, reason: str) -> Learnt:
    return Learnt(Column(name, "ignored", reason=reason), None)


def described(column: Column, cells: Cells) -> Learnt:
    """Return a finished description, with the cells as it encodes them."""
    return Learnt(column, column.encode(cells, Findings()))


def unless_empty(question: Question, learnt: Learnt) -> Learnt:
    """Return the column as it was learnt, or as ignored if every cell is missing and it may be left out."""
    encoded = learnt.encoded
    # A look at the first cell, which is seldom NaN, spares most columns the pass over them all.
    if question.may_ignore and encoded is not None and encoded[0] != encoded[0] and np.isnan(encoded).all():
        return ignored(question.name, EMPTY)
    return learnt


def unless_id(question: Question, numbers: Learnt) -> Learnt:
    """Return a column of numbers as it was learnt, or as ignored if it is an id and may be left out."""
    assert numbers.encoded is not None
    if question.may_ignore and identifiers.are_id_numbers(question.name, numbers.encoded):
        return ignored(question.name, identifiers.IDENTIFIER)
    return numbers
