"""The steps of boosting on a cluster that can be checked without one."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jitree.dask._boosting import encodings
from jitree.dask._boosting.batch import rates_by_batch
from jitree.dask._boosting.binning import PartitionRows
from jitree.dask._boosting.blocks import BinnedBlock, BlockRows, Margins, Objective, drawn
from jitree.dask._boosting.table import _first_of_blocks
from jitree.growing.boosting.categories import CategoricalColumn
from jitree.growing.boosting.hyperparameters import fixed_hyperparameters
from jitree.growing.boosting.plan import Plan
from jitree.growing.boosting.scaling import RowTargets, scaling_for
from jitree.kernels.boosting.state import HELD_OUT, TRAINING
from jitree.losses import LogLoss, SquaredError


@pytest.mark.parametrize("holds_out", [False, True])
@pytest.mark.parametrize("n_classes", [1, 3])
def test_encodings_from_the_partitions_sums_are_those_of_the_whole_column(n_classes, holds_out):
    rng = np.random.default_rng(0)
    n_rows = 6000
    codes = np.minimum(rng.zipf(1.3, n_rows), 400) - 1.0
    y = rng.normal(size=400)[codes.astype(int)] + rng.normal(size=n_rows) + 3
    y = np.digitize(y, [2.5, 3.5]).astype(float) if n_classes > 1 else y
    codes[rng.random(n_rows) < 0.05] = np.nan
    weights = rng.exponential(size=n_rows)
    is_held_out = rng.random(n_rows) < 0.2
    folds = rng.integers(10, size=n_rows)
    scaling = scaling_for(LogLoss() if n_classes > 1 else SquaredError(), RowTargets(y, None, n_rows), None, n_classes)

    def read(rows, *unused):
        targets = RowTargets(y[rows], None, len(rows))
        return PartitionRows(codes[rows, None], targets, weights[rows], is_held_out[rows], folds[rows], rows)

    whole = CategoricalColumn(0, 400, 400, codes, np.ones(n_rows, bool))
    counter = encodings.CategoryCounter([whole], None)
    reader = SimpleNamespace(read=read, scaling=scaling)
    partitions = np.split(np.argsort(y), [10, 2500])
    (sums,) = encodings.merged_sums([counter.sums(reader, rows, None, None, 0) for rows in partitions])
    column = encodings.counted(whole, sums)

    ((feature, bins),) = whole.fixed_features()
    (line,) = encodings.fixed_lines(column)
    assert_array_equal(line.feature.bin_of, feature.bin_of)
    assert_array_equal(line.training_bins[0, whole.codes_of(codes)], bins)

    rows = np.flatnonzero(~(is_held_out & holds_out))
    lines = list(encodings.target_encodings(column, sums, holds_out))
    assert len(lines) == n_classes
    for margin, line in enumerate(lines):
        targets = (y == margin if n_classes > 1 else y)[rows]
        centred = targets - np.average(targets, weights=weights[rows])
        feature, bins = whole.target_encoding(rows, folds[rows], weights[rows], centred)
        # The cuts are quantiles of other rows, so a few values fall on their other side.
        for ours, theirs in [
            (line.feature.bin_of, feature.bin_of),
            (line.training_bins[folds[rows], whole.codes_of(codes[rows])], bins[rows]),
        ]:
            assert np.abs(ours.astype(int) - theirs).max() <= 1 and (ours == theirs).mean() > 0.9


def test_a_draw_stands_for_the_training_rows_and_prefers_large_gradients():
    rng = np.random.default_rng(0)
    n_rows = 100_000
    y = (rng.random(n_rows) < 0.001).astype(np.uint8)
    roles = rng.choice([TRAINING, HELD_OUT], n_rows, p=[0.8, 0.2]).astype(np.uint8)
    block = BinnedBlock.joined(BinnedBlock(n_rows, y[None], y, roles, rng.exponential(size=n_rows) + 0.5, None))
    objective = Objective(scaling_for(LogLoss(), RowTargets(y * 1.0, None, n_rows), None, 2), np.inf)
    margins = Margins(objective.first_margins(block) + 0.25, np.empty((0, 2)))
    sample = drawn(block, margins, 5000, [0], objective).rows
    is_training = block.roles == TRAINING
    assert 2500 < sample.n_rows < 5000 and (sample.roles == TRAINING).all()
    assert sample.y.sum() == block.y[is_training].sum()
    assert_array_equal(sample.bins[0], sample.y)
    assert_allclose(sample.starts, 0.25)
    assert_allclose(sample.weights.sum(), block.weights[is_training].sum(), rtol=0.05)
    with pytest.raises(ValueError, match="other rows when it was computed again"):
        BlockRows(objective, BinnedBlock.joined(sample), margins.values)


@pytest.mark.parametrize(
    ("rate", "trees_per_round", "sizes"),
    [(0.01, 1, [32, 8]), (0.09, 1, [13, 13, 13, 1]), (0.01, 50, [1] * 40), (9, 1, [1] * 40)],
)
def test_a_batch_is_bounded_in_trees_and_in_distance(rate, trees_per_round, sizes):
    plan = Plan(fixed_hyperparameters({"learning_rate": rate}, 1000, 1), 40)
    assert list(map(len, rates_by_batch(plan, trees_per_round))) == sizes


def test_small_partitions_are_merged_into_blocks():
    assert _first_of_blocks(np.array([4, 4, 4, 30, 1, 9, 2]), least_rows=10) == [0, 3, 4, 6]
