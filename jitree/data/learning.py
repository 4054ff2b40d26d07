"""Learns a training table's schema, column by column, and leaves out the columns that must have no effect."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from scipy import sparse

from jitree.data import identifiers
from jitree.data.declared import declared_types
from jitree.data.evidence import Evidence
from jitree.data.findings import Findings
from jitree.data.infer import learn_column, relearn_column
from jitree.data.large_numbers import may_round, refuse_merged_entries
from jitree.data.learnt import EMPTY, Learnt, Question, ignored
from jitree.data.limits import warn
from jitree.data.schema import Encoded, Schema, refuse_repeated, stack_columns
from jitree.data.spelt_numbers import scales_of
from jitree.data.table import canonical_sparse, float_array, open_table

_FEWEST_BESIDE_A_COUNTER = 2  # other columns; with fewer, a column that counts is more likely a made-up axis
_FIRST_ROWS = 64  # A column that is not empty nearly always has a value among these.


def learn_schema(
    X: Any,
    categorical_features: Any = "from_dtype",
    column_types: Any = None,
    evidence: Evidence | None = None,
    may_ignore: bool = True,
    report: Callable[[str], None] = warn,
) -> tuple[Schema, Encoded]:
    """Return the schema of a training table, and its encoded inputs.

    Without `may_ignore`, ids and empty columns are kept. `report` gets any warning of cells that are treated as
    missing.
    """
    table = open_table(X)
    n_columns = table.shape[1]
    labels = table.labels
    refuse_repeated(labels or ())
    declared = declared_types(column_types, categorical_features, labels, n_columns)
    if sparse.issparse(table.data):
        return Schema(n_columns), _sparse_matrix(table.data, declared)

    # A table of numbers is taken whole, unless one of its columns needs a closer look.
    numbers = None if declared else table.numbers()
    if numbers is not None and not may_round(numbers):
        matrix = float_array(numbers)
        if labels is None:
            return Schema(n_columns), matrix
        if not (may_ignore and _has_suspects(labels, matrix)):
            return Schema(n_columns, labels, scales=scales_of(matrix)), matrix

    findings = Findings()
    questions = [
        Question(labels[position] if labels else position, cells, declared.get(position), evidence)
        for position, cells in enumerate(table.columns())
    ]
    learnt = _learn_columns(questions, findings, may_ignore)
    findings.report(report)
    matrix = stack_columns([each.encoded for each in learnt], table.shape[0])
    return Schema.of([each.column for each in learnt], labels is not None, scales_of(matrix)), matrix


def _sparse_matrix(X: Any, declared: dict[int, str]) -> Encoded:
    if declared:
        raise ValueError(
            "categorical_features is not supported with sparse input, nor is column_types; pass a dense table."
        )
    matrix = canonical_sparse(X)
    refuse_merged_entries(X)
    return matrix


def _has_suspects(labels: list[Hashable], matrix: np.ndarray) -> bool:
    """Return whether a frame of numbers may have an id, a row counter or an empty column.

    Only its labels and its first rows are examined.
    """
    if any(map(identifiers.is_id_name, labels)):
        return True
    first_rows = matrix[:_FIRST_ROWS]
    may_count = first_rows[-1] - (len(first_rows) - 1) == first_rows[0]
    may_be_empty = np.isnan(np.fmax.reduce(first_rows))
    return bool((may_count | may_be_empty).any())


def _learn_columns(questions: list[Question], findings: Findings, may_ignore: bool) -> list[Learnt]:
    learnt = [learn_column(question._replace(may_ignore=may_ignore), findings) for question in questions]
    n_kept = sum(each.encoded is not None for each in learnt)
    if may_ignore and n_kept > _FEWEST_BESIDE_A_COUNTER:
        return [_unless_counter(question, each) for question, each in zip(questions, learnt, strict=True)]
    if n_kept:
        return learnt
    # With nothing else to learn from, an id is used after all; and failing that, the empty columns are.
    has_id = any(each.column.reason == identifiers.IDENTIFIER for each in learnt)
    reason = identifiers.IDENTIFIER if has_id else EMPTY
    if not any(each.column.reason == reason for each in learnt):
        raise ValueError("column_types says to ignore every column of X.")
    pairs = zip(questions, learnt, strict=True)
    return [learn_column(question, findings) if each.column.reason == reason else each for question, each in pairs]


def _unless_counter(question: Question, learnt: Learnt) -> Learnt:
    """Return the column as it was learnt, or as ignored if it counts rows that are sorted by class.

    A column that is not named as an id may yet be a true measurement. Only its author knows, so this warns.
    """
    name = question.name
    if question.declared or learnt.encoded is None or learnt.column.kind != "number":
        return learnt
    if not identifiers.counts_sorted_rows(name, learnt.encoded, question.evidence):
        return learnt
    warn(
        f"Column {name!r} counts the rows, which are sorted by class, so it is ignored. Pass "
        f"column_types={{{name!r}: 'number'}} if it is a measurement, or {{{name!r}: 'ignore'}} if it is not."
    )
    return ignored(name, identifiers.COUNTER)


def relearn_schema(schema: Schema, X: Any, evidence: Evidence | None = None) -> Schema:
    """Return the schema with its forgotten columns described anew from X, where X has them.

    No tree tests those columns, so any codes will do. This serves the tools that show or score every column.
    """
    forgotten = [position for position, column in schema.special.items() if column.is_forgotten]
    if not forgotten or sparse.issparse(X):
        return schema
    table = schema.as_table(X)
    places = schema.places_in(table)
    columns = list(schema.columns)
    for position in forgotten:
        place = places[position]
        if place is not None:
            (cells,) = table.columns([place])
            columns[position] = relearn_column(columns[position], cells, evidence)
    return schema.with_columns(columns)
