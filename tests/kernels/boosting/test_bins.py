"""Where numeric columns are cut, against slow versions of the same rules."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jitree.growing.boosting import cut_sample
from jitree.growing.boosting.bins import numeric_features
from jitree.kernels.boosting.bins import Binning, bin_rows
from jitree.kernels.boosting.state import BINS
from jitree.kernels.table.matrix import as_matrix


def cuts_of(x, max_bins=255, weights=None):
    (feature,) = numeric_features(x[:, None], np.array([0]), np.arange(len(x)), weights, max_bins, 1)
    assert feature.n_bins <= max_bins + 1 and np.isinf(feature.cuts[feature.n_bins - 2 :]).all()
    return feature.cuts[: feature.n_bins - 2]


@pytest.mark.parametrize(("n_rows", "max_bins", "ranks"), [(5000, 255, [1, 2, 3, 5, 8, 12, 18]), (999, 40, [1, 2])])
def test_distinct_values_are_cut_evenly_and_at_growing_ranks_from_either_end(n_rows, max_bins, ranks, rng):
    even_bins = ((np.arange(n_rows) + 0.5) / (n_rows / (max_bins - 2 * len(ranks)))).astype(int)
    positions = {*(np.flatnonzero(np.diff(even_bins)) + 1), *ranks, *(n_rows - np.array(ranks))}
    assert_array_equal(cuts_of(rng.permutation(n_rows) + 0.5, max_bins), sorted(positions))


def test_ties_and_gaps_never_give_too_many_cuts_and_a_rare_extreme_is_cut_off(rng):
    for _ in range(60):
        n_rows = rng.integers(300, 6000)
        max_bins = rng.integers(2, 256)
        x = np.round(rng.lognormal(size=n_rows) * 10 ** rng.uniform(0, 3)) * (rng.random(n_rows) < rng.random())
        x[rng.random(n_rows) < rng.random() ** 3] = np.nan
        x[:2] = -1e9, 1e9
        cuts = cuts_of(x, max_bins, rng.lognormal(size=n_rows) if rng.random() < 0.5 else None)
        assert (np.diff(cuts) > 0).all()
        assert max_bins < 128 or (cuts[0] < -1e8 and cuts[-1] > 1e8)


@pytest.mark.parametrize(("dtype", "order"), [(np.float32, "C"), (np.float64, "F")])
def test_the_extra_rows_hold_the_extremes_and_the_first_distinct_values(dtype, order, rng, monkeypatch):
    monkeypatch.setattr(cut_sample, "MAX_SAMPLE_ROWS", 100)
    monkeypatch.setattr(cut_sample, "_CELLS_PER_LAUNCH", 7000)
    X = np.round(rng.normal(size=(3000, 12)) * 3.0 ** np.arange(-3, 9)).astype(dtype, order)
    X[rng.random(X.shape) < 0.002] = np.nan
    rows = np.flatnonzero(rng.random(3000) < 0.9)
    columns = np.arange(1, 12)
    for column, found in zip(columns, cut_sample.extra_rows_for_cuts(X, columns, rows, 2), strict=True):
        values = X[rows, column]
        first_places = np.sort(np.unique(values, return_index=True)[1])[:256]
        assert_array_equal(found[found >= 0], rows[[np.nanargmin(values), np.nanargmax(values), *first_places]])


@pytest.mark.parametrize(("dtype", "order"), [(np.float32, "C"), (np.float64, "F")])
def test_a_values_bin_counts_the_cuts_below_it_for_every_number_of_cuts(dtype, order, rng):
    n_columns = BINS - 1
    values = np.append(np.arange(-1, BINS, 0.5), [np.nan, np.inf, -np.inf])
    X = np.column_stack([rng.permutation(values) for _ in range(n_columns)]).astype(dtype, order)
    n_cuts = np.arange(n_columns)
    cuts = np.where(np.arange(BINS) < n_cuts[:, None], np.arange(BINS), np.inf)
    bins = np.empty(X.T.shape, np.uint8)
    bin_rows(Binning(table=as_matrix(X), columns=n_cuts.astype(np.int32), cuts=cuts, starts=n_cuts * len(X), bins=bins))
    assert_array_equal(bins.T, np.where(np.isnan(X), 0, 1 + np.ceil(X).clip(0, n_cuts)))
