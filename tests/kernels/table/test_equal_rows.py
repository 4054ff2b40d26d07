"""The rows' hashes and chances against plain versions."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from jitree.data.copies import row_hashes
from jitree.kernels.table.chances import DENSE_RANGE, FEW_VALUES, Chances, count_column, count_kept_columns


@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, np.float32, sparse.csr_array, sparse.csc_array])
def test_rows_hash_alike_only_if_they_are_equal(layout, rng):
    X = rng.choice([0.0, -0.0, 1.0, 2.0, -1.0, np.nan, -np.nan, np.inf], (1500, 4))
    hashes = row_hashes(layout(X), skipped=[2])
    texts = [str((row[[0, 1, 3]] + 0.0).tolist()) for row in X]
    np.testing.assert_array_equal(pd.factorize(hashes)[0], pd.factorize(np.array(texts))[0])
    np.testing.assert_array_equal(hashes, row_hashes(X, skipped=[2]))


def test_rounding_forgives_float32_and_keeps_what_is_beyond_it(rng):
    X = rng.normal(size=(50, 2))
    np.testing.assert_array_equal(row_hashes(X, rounds=True), row_hashes(np.float32(X)))
    assert len({*row_hashes(X * 1e200, rounds=True), *row_hashes(X * 1e-200, rounds=True)}) == 100


def plain_chances(rows, counts):
    def totals(column):
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        return np.bincount(codes, counts)[codes]

    frame = pd.DataFrame(rows)
    n_values = frame.nunique(dropna=False)
    chances = np.ones(len(rows))
    for name in frame.columns[n_values > FEW_VALUES]:
        known = frame[name].dropna()
        is_measured = (known % 1).any() or np.ptp(known) >= DENSE_RANGE * n_values[name]
        shares = (totals(frame[name]) - is_measured * counts) / counts.sum()
        chances *= np.where(frame[name].fillna(0) == 0, 1, shares)
    counted = []
    n_cells = 1
    for name in n_values[n_values <= FEW_VALUES].sort_values(ascending=False, kind="stable").index:
        counted.append(name)
        n_cells_before = n_cells
        n_cells = len(frame[counted].drop_duplicates())
        if n_cells > n_cells_before:
            chances *= totals(frame[name]) / counts.sum()
    return chances


@pytest.mark.parametrize("seed", range(4))
def test_chances_multiply_the_shares_of_the_columns_that_tell_rows_apart(seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(0, [2, 12, 1, 40, 40, 40, 5], (300, 7)) * [1, 1, 1, 1, 0.5, 1000, 1]
    rows = np.column_stack([rows[:, 1] > 5, np.where(rng.random(rows.shape) < 0.02, np.nan, rows), rows[:, 0]])
    counts = rng.integers(1, 5, 300)
    start = 1e200  # Counting stops once no chance reaches 1.
    chances = np.full(300, start)
    fields = {"n_rows": int(counts.sum()), "n_occurrences": counts, "chances": chances, "highest": np.inf}
    sizes = {"distinct": 300, "cells": rows.size, "slots": 1024}
    job = Chances.with_scratch(sizes, n_values=np.zeros(rows.shape[1], np.int64), n_slots=1024, **fields)
    for column, values in enumerate(rows.T):
        job.values = values.copy()
        count_column(job, column)
    count_kept_columns(job, 0)
    np.testing.assert_allclose(chances / start, plain_chances(rows, counts))
