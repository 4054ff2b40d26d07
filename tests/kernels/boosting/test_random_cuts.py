"""Random cuts: where they fall, and that the best of them is taken, with its missing values on the better side."""

import numpy as np
import pytest
from scipy.stats import chisquare

from jitree import BoostedTreesRegressor
from tests.kernels.boosting import plain


def stumps(style, x, y, n_trees, **parameters):
    """The rate is so low that every tree sees the same gradients."""
    fixed = {"max_leaf_nodes": 2, "max_samples": 1.0, "learning_rate": 1e-12, "l2_regularization": 0.0}
    model = BoostedTreesRegressor(style=style, n_estimators=n_trees, random_state=0, **fixed, **parameters)
    return model.fit(x[:, None], y)


def test_a_lone_cut_is_uniform_between_the_values():
    x = np.arange(120.0) % 12
    cuts = [member.tree_.threshold[0] for member in stumps("smooth", x, x, 440)]
    values, counts = np.unique(cuts, return_counts=True)
    assert values.tolist() == (np.arange(11) + 0.5).tolist() and chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize("min_rows", [1, 70])
@pytest.mark.parametrize("effect_of_missing", [None, -0.5, 0.5, 9.0])
def test_the_split_is_the_best_of_evenly_spaced_cuts(effect_of_missing, min_rows, rng):
    """Five cuts among 20 are every fourth, so a tree has the best of one of four sets."""
    x = np.arange(315.0) % 21
    y = np.sin(x / 2) + (x > 16) * 2 + rng.normal(size=len(x)) / 3
    if effect_of_missing is not None:
        x = np.append(x, np.full(40, np.nan))
        y = np.append(y, np.full(40, effect_of_missing))
    is_missing = np.isnan(x)

    def gain(left):
        is_allowed = min_rows <= left.sum() <= len(x) - min_rows
        return plain.gain(y.mean() - y, np.ones(len(y)), left, 0.0) if is_allowed else 0.0

    def best_from(start):
        sides = [(x <= cut) | (is_missing & goes_left) for cut in range(start, 20, 4) for goes_left in (False, True)]
        return round(max(map(gain, [*sides, is_missing])), 6)

    leaves = stumps("deep", x, y, 30, min_samples_leaf=min_rows).apply(x[:, None])
    assert {round(gain(ends == 1), 6) for ends in leaves.T} == {best_from(start) for start in range(4)}
