"""Checks and converts one output, which is one column of y, for regression or for classification."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jitree.data.cells import Cells, Coded, Plain, as_coded, sample_of, value_counts
from jitree.data.column import Column
from jitree.data.evidence import N_QUANTILES
from jitree.data.findings import Findings
from jitree.data.folding import folded, trimmed, usual_spellings
from jitree.data.guessing import SAMPLE_ROWS, number_column
from jitree.data.limits import MAX_CLASSES, examples, refuse_above, warn
from jitree.data.spelt_numbers import split_number
from jitree.data.suspicions import BLANK_LABELS
from jitree.data.values import is_missing, is_number, objects, sorted_values

_MANY_CLASSES = 1000  # Up to this many classes, a fit is cheap even if each has only one row.
_MANY_LETTERS = 8  # So many letters in both cases are an alphabet, and not grades typed carelessly.
_FEW_ROWS = 20  # Up to this many rows, it is no surprise if most have a class of their own.


def require_finite(values: np.ndarray) -> np.ndarray:
    """Return the targets, or raise ValueError if one is missing or infinite."""
    if not np.isfinite(values).all():
        bad = ~np.isfinite(values)
        row = int(bad.argmax())
        what = "NaN (a missing target)" if np.isnan(values[row]) else "infinity"
        raise ValueError(f"Input y contains {what}, first at row {row}. Drop the {bad.sum()} row(s) with no target.")
    return values


def as_numbers(cells: Cells, column: Column | None = None) -> np.ndarray:
    """Return a regression output as finite float64. It may be spelt as people do, like a column of X.

    `column` is the `output_column` of the whole output, if these cells are only a part of it.
    """
    return require_finite(numbers_of(cells, column))


def output_column(cells: Cells) -> Column:
    """Return the column that reads a regression output. It refuses text that is not a number."""
    if isinstance(cells, Coded) and not all(map(is_number, cells.values)):
        return replace(number_column("y", sample_of(cells, SAMPLE_ROWS), ""), is_text=False)
    return Column("y")


def numbers_of(cells: Cells, column: Column | None = None) -> np.ndarray:
    """Do as `as_numbers`, but let missing and infinite values through."""
    column = column or output_column(cells)
    try:
        return column.encode(cells, Findings()).astype(np.float64, copy=False)
    except ValueError:
        values = value_counts(as_coded(cells))
        found = examples(value for value in values if not is_number(value) and not split_number(str(value)))
        found = found or examples(values)
        raise ValueError(f"A regressor needs numbers, but y has {found}. Convert y, or use a classifier.") from None


def missing_cells(cells: Cells) -> np.ndarray:
    """Return a mask of an output's cells that are missing, or hold only spaces."""
    if isinstance(cells, Plain):
        is_missing_value = cells.values != cells.values
        return is_missing_value if cells.missing is None else cells.missing | is_missing_value
    coded = as_coded(cells)
    is_empty = [is_missing(value) or (isinstance(value, str) and value.isspace()) for value in coded.values]
    # A missing cell has the code -1, which picks the True at the end.
    return np.array([*is_empty, True])[coded.codes] if any(is_empty) else coded.codes < 0


def strata_of(cells: Cells, are_classes: bool) -> np.ndarray:
    """Return each row's class or quantile for `Evidence`, and -1 where the target is missing."""
    if are_classes:
        coded = as_coded(cells)
        keys = pd.Series([folded(value) if isinstance(value, str) else value for value in coded.values], dtype=object)
        codes = pd.factorize(keys)[0] if keys.nunique() > 1 else np.arange(len(keys))
        return np.append(codes, -1)[coded.codes]
    values = numbers_of(cells)
    known = values[np.isfinite(values)]
    if not len(known):
        return np.full(len(values), -1)
    edges = np.unique(np.quantile(known, np.arange(1, N_QUANTILES) / N_QUANTILES, method="lower"))
    return np.where(np.isnan(values), -1, edges.searchsorted(values))


def as_labels(cells: Cells) -> Coded:
    """Dictionary-encode a classification output. Refuse one that looks like a regression target."""
    if isinstance(cells, Plain) and cells.values.dtype.kind in "iu" and cells.missing is None:
        # The usual labels are small integers. They serve as their own codes, which saves hashing them.
        lowest = cells.values.min()
        highest = int(cells.values.max())
        if lowest >= 0 and highest < _MANY_CLASSES:
            return Coded(list(range(highest + 1)), cells.values.astype(np.intp, copy=False))
    if isinstance(cells, Plain) and cells.values.dtype.kind == "b" and cells.missing is None:
        return Coded([False, True], cells.values.astype(np.intp))
    _refuse_regression_target(cells)
    return as_coded(cells)


def _refuse_regression_target(cells: Cells) -> None:
    """Refuse fractions as classes, and also very many whole numbers of which over a fifth occur only once."""
    if isinstance(cells, Plain) and cells.values.dtype.kind not in "iuf":
        return
    if isinstance(cells, Coded) and (cells.declared or not all(map(is_number, cells.values))):
        return
    distinct, counts = np.unique(as_numbers(cells), return_counts=True)
    remedy = "Use a regressor; or, if these are classes, pass them as text or as a pandas categorical."
    fractions = distinct[distinct != np.floor(distinct)]
    if len(fractions):
        found = examples(fractions[:4].tolist())
        raise ValueError(f"Unknown label type: continuous. y has values such as {found}. {remedy}")
    n_seen_once = np.count_nonzero(counts == 1)
    if len(counts) > _MANY_CLASSES and n_seen_once > len(counts) / 5:
        raise ValueError(
            f"y looks like a continuous regression target: {len(counts):,} different numbers in {counts.sum():,} "
            f"rows, {n_seen_once:,} of them seen once. {remedy}"
        )


def learn_classes(cells: Coded, dtype: np.dtype | None) -> np.ndarray:
    """Return the sorted labels that occur. Without a `dtype`, plain numbers get NumPy's, and others stay objects."""
    counts = value_counts(cells)
    n_rows = len(cells.codes)
    if sum(counts.values()) < n_rows:  # Some labels are missing, so raise the error that names the first such row.
        require_finite(cells.to_rows([0 if label in counts else np.nan for label in cells.values]))
    refuse_above(len(counts), MAX_CLASSES, "classes", "y")
    if n_rows > _FEW_ROWS and len(counts) > round(n_rows / 2):
        warn(
            f"The number of unique classes is greater than 50% of the number of samples ({len(counts)} in {n_rows} "
            "rows). If y is a quantity, use a regressor."
        )
    labels = sorted_values(counts if cells.declared else _usual_labels(counts))
    if not cells.declared:
        BLANK_LABELS.check("y", labels)
    if dtype is None:
        label_types = {type(label) for label in labels}
        are_plain_numbers = label_types in ({bool}, {int}, {float}, {int, float})
        dtype = np.array(labels).dtype if are_plain_numbers else np.dtype(object)
    return label_array(labels, dtype)


def _usual_labels(counts: dict[Any, int]) -> list[Any]:
    """Return the commonest spelling of each class. Case is kept if the labels are an alphabet, or all one."""
    if not any(isinstance(label, str) for label in counts):
        return list(counts)
    keys = Counter(folded(text) for text in {trimmed(label) for label in counts if isinstance(label, str)})
    n_cased_letters = sum(len(key) == 1 and n_spellings > 1 for key, n_spellings in keys.items())
    is_one_short_word = len(keys) == 1 and len(next(iter(keys))) <= 2  # such as "A" and "a", or "AA" and "Aa"
    case_matters = n_cased_letters >= _MANY_LETTERS or is_one_short_word

    def differ(candidates: list[list[str]], n_tests: int) -> bool:
        return case_matters and len({trimmed(spellings[0]) for spellings in candidates}) > 1

    usual = usual_spellings(counts, differ)
    return [label for label in counts if label not in usual]


def label_array(labels: list[Any], dtype: np.dtype) -> np.ndarray:
    if dtype.kind == "O":
        return objects(labels)
    if dtype.kind in "mM":
        return np.array([label.asm8 for label in labels], dtype)
    return np.array(labels, dtype)
