"""The kernels' sort, and the codes made with it, against NumPy."""

import numpy as np
import pytest

from jitree.growing.binary.codes import rank_table
from jitree.kernels.table import ranking, sorting
from jitree.kernels.table.matrix import as_matrix
from tests.support.brute_force import quantile_bins

KEYS = {
    "equal": lambda rng, n: np.full(n, -7),
    "few": lambda rng, n: rng.integers(-3, 3, n),
    "shifted": lambda rng, n: rng.integers(0, 60_000, n) << 32,
    "whole range": lambda rng, n: rng.integers(-(2**63) + 1, 2**63 - 1, n),
    "clusters": lambda rng, n: rng.integers(-2, 2, n) * 2**61 + rng.integers(0, 900, n),
    "floats": lambda rng, n: rng.exponential(size=n).view(np.int64),
}


@pytest.mark.parametrize("kind", KEYS)
def test_the_sort_is_stable_and_stays_in_its_span(rng, kind):
    for n in (0, 1, 2, 7, 8, 9, 39, 40, 41, 64, 300, 2047, 2048, 30_000):
        keys = KEYS[kind](rng, n + 6)
        sorter = sorting.new_sorter(n + 6)
        sorter.keys[: n + 6] = keys
        sorter.items[: n + 6] = np.arange(n + 6)
        sorting.sort(sorter, 3 << 32 | n + 3)
        order = np.r_[:3, 3 + np.argsort(keys[3 : n + 3], kind="stable"), n + 3 : n + 6]
        np.testing.assert_array_equal(sorter.items[: n + 6], order)
        np.testing.assert_array_equal(sorter.keys[: n + 6], keys[order])


def codes_of(X, max_bins=None, n_threads=1):
    ranked = rank_table(as_matrix(X), np.zeros(X.shape[1], np.int32), max_bins, n_threads)
    rows, columns = np.indices(X.shape)
    codes = ranked.codes[rows * ranked.row_step + columns * ranked.column_step]
    np.testing.assert_array_equal(codes == ranking.MISSING, np.isnan(X))
    return codes, ranked.traits


def dense_ranks(x):
    return np.unique(x[~np.isnan(x)], return_inverse=True)[1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 1), (30, 3), (1100, 70)])
def test_codes_are_dense_ranks(rng, dtype, shape):
    awkward = rng.choice([-np.inf, -0.0, 0.0, 1e-40, np.inf, np.nan], shape)
    X = np.where(rng.random(shape) < 0.4, awkward, rng.normal(size=shape).round(2)).astype(dtype)
    X[:, -1] = np.nan
    for table in (X, np.asfortranarray(X), X[::-1]):
        codes, traits = codes_of(table, n_threads=2)
        assert not traits.any()
        for x, own in zip(table.T, codes.T, strict=True):
            np.testing.assert_array_equal(own[~np.isnan(x)], dense_ranks(x) + 1)


@pytest.mark.parametrize("n_values", [ranking.MOST_CODES, ranking.MOST_CODES + 1, 150_000])
def test_codes_that_stand_for_several_values_are_odd(rng, n_values):
    x = np.sort(np.r_[np.arange(n_values), np.full(5000, 17), rng.integers(0, n_values, 9000)]).astype(float)
    codes, traits = codes_of(x[:, None])
    codes = codes[:, 0].astype(int)
    coarse = n_values > ranking.MOST_CODES
    assert traits[0] == (ranking.COARSE if coarse else 0)
    assert codes[0] > 0 and codes[-1] < ranking.MISSING - 1 and (np.diff(codes) >= 0).all()
    assert not np.diff(codes)[np.diff(x) == 0].any()
    shared = codes[1:][(np.diff(codes) == 0) & (np.diff(x) > 0)]
    assert (shared % 2 == 1).all() and bool(len(shared)) == coarse


@pytest.mark.parametrize("max_bins", [2, 16, 255])
def test_bins_are_quantiles(rng, max_bins):
    X = np.column_stack([rng.normal(size=3000), np.maximum(rng.normal(size=3000), 0), rng.integers(0, 2, 3000)])
    X[:100] = np.nan
    codes, traits = codes_of(X, max_bins)
    assert traits[:3].tolist() == [ranking.BINNED, ranking.BINNED, 0]
    assert np.ptp(np.unique(codes[100:, 0], return_counts=True)[1]) <= 1
    for x, own in zip(X.T, codes.T, strict=True):
        np.testing.assert_array_equal(dense_ranks(own[100:].astype(float)), dense_ranks(quantile_bins(x, max_bins)))


@pytest.mark.parametrize("n_columns", [4, 66])
def test_interpolated_codes_keep_order_and_are_evenly_used(rng, n_columns):
    X = np.zeros((70_000, n_columns))
    X[:, :4] = rng.standard_cauchy((70_000, 4)) * [1, 1e-300, 1e290, 1]
    X[:, 3] = np.exp(20 * rng.normal(size=70_000))
    X[1:4] = [[np.inf], [-np.inf], [-1.7e308]]
    X[rng.random(70_000) < 0.1] = np.nan
    codes, traits = codes_of(X, n_threads=2)
    assert (traits[:4] == ranking.COARSE).all()
    for x, own in zip(X.T[:4], codes.T.astype(int), strict=False):
        np.testing.assert_array_equal(own == ranking.MISSING, np.isnan(x))
        ascending = own[np.argsort(x)][: np.sum(~np.isnan(x))]
        assert (np.diff(ascending) >= 0).all() and (ascending % 2 == 1).all() and ascending[0] > 1
        assert np.bincount(ascending).max() < 200
