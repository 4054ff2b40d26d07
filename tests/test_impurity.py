"""The maths of `jitree.impurity`, on samples that Hypothesis draws."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jitree import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, impurity

OF_LABELS = [impurity.entropy, impurity.gini]
OF_NUMBERS = [impurity.squared_error, impurity.absolute_error]
OF_SPLITS = [
    impurity.conditional_entropy,
    impurity.information_gain,
    impurity.split_information,
    impurity.gain_ratio,
    impurity.gini_index,
]

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)


def samples(branches=(0.0, 1.0, 2.0, 3.0, np.nan)):
    row = st.tuples(st.sampled_from(branches), st.integers(0, 4), st.integers(1, 5))
    return st.lists(row, min_size=1, max_size=30).map(lambda rows: tuple(map(np.array, zip(*rows, strict=True))))


def every_measure(x, y, weights=None):
    alone = [measure(y, sample_weight=weights) for measure in OF_LABELS + OF_NUMBERS]
    return pytest.approx(alone + [measure(x, y, sample_weight=weights) for measure in OF_SPLITS], abs=1e-12)


@quick
@given(samples())
def test_bounds(sample):
    x, y, weights = sample
    n_classes = len(set(y))
    entropy = impurity.entropy(y, weights)
    assert 0 <= entropy <= np.log2(n_classes) + 1e-12
    assert 0 <= impurity.gini(y, weights) <= 1 - 1 / n_classes + 1e-12
    assert 0 <= impurity.absolute_error(y, weights) ** 2 <= impurity.squared_error(y, weights) + 1e-12
    assert 0 <= impurity.information_gain(x, y, weights) <= impurity.split_information(x, y, weights) + 1e-12
    assert 0 <= impurity.gain_ratio(x, y, weights) <= 1


@quick
@given(samples())
def test_only_a_pure_sample_has_no_impurity(sample):
    _, y, weights = sample
    assert [measure(y, weights) == 0 for measure in OF_LABELS + OF_NUMBERS] == [len(set(y)) == 1] * 4
    assert impurity.conditional_entropy(y, y, weights) == impurity.gini_index(y, y, weights) == 0


@quick
@given(samples(), st.randoms(use_true_random=False))
def test_the_order_of_the_rows_does_not_matter(sample, random):
    order = random.sample(range(len(sample[0])), len(sample[0]))
    assert every_measure(*(part[order] for part in sample)).expected == every_measure(*sample)


@quick
@given(samples(), st.sampled_from([1e-300, 1e-12, 0.3, 1e12, 1e300]))
def test_the_scale_of_the_weights_does_not_matter(sample, scale):
    x, y, weights = sample
    assert every_measure(x, y, weights * scale).expected == every_measure(x, y, weights)


@quick
@given(samples())
def test_weights_are_repeated_rows(sample):
    x, y, weights = sample
    weights[1:] -= 1
    assert every_measure(np.repeat(x, weights), np.repeat(y, weights)).expected == every_measure(x, y, weights)


@quick
@given(samples(branches=(0, 1, 2, 3)))
def test_a_split_never_adds_impurity(sample):
    x, y, weights = sample
    drop = impurity.entropy(y, weights) - impurity.conditional_entropy(x, y, weights)
    assert impurity.information_gain(x, y, weights) == pytest.approx(drop, abs=1e-12)
    assert impurity.information_gain(y, x, weights) == pytest.approx(drop, abs=1e-12)
    assert impurity.gini_index(x, y, weights) <= impurity.gini(y, weights) + 1e-12


@quick
@given(samples())
def test_the_errors_are_least_about_the_mean_and_the_median(sample):
    _, y, weights = sample
    least = min(np.average(np.abs(y - centre), weights=weights) for centre in y)
    variance = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
    for offset in (0, 1e15):
        assert impurity.absolute_error(y + offset, weights) == pytest.approx(least)
        assert impurity.squared_error(y + offset, weights) == pytest.approx(variance)


@pytest.mark.parametrize(
    ("model", "measure"),
    [
        (DecisionTreeClassifier(max_depth=1), impurity.gini),
        (DecisionTreeClassifier(max_depth=1, criterion="entropy"), impurity.entropy),
        (ID3Classifier(max_depth=1), impurity.entropy),
        (DecisionTreeRegressor(max_depth=1), impurity.squared_error),
        (DecisionTreeRegressor(max_depth=1, criterion="absolute_error"), impurity.absolute_error),
    ],
    ids=["gini", "entropy", "id3", "squared_error", "absolute_error"],
)
@quick
@given(samples(branches=range(8)))
def test_a_stump_has_these_impurities_and_the_first_best_cut(model, measure, sample):
    x, y, weights = sample
    tree = model.fit(x[:, None], y, weights).tree_
    values = np.unique(x)
    assert tree.impurity[0] == pytest.approx(measure(y, weights))
    assert (tree.node_count == 1) == (len(values) == 1 or len(set(y)) == 1)
    if tree.node_count > 1:
        cuts = (values[:-1] + values[1:]) / 2
        sides = np.array([[(weights[s].sum(), measure(y[s], weights[s])) for s in (x <= t, x > t)] for t in cuts])
        best = sides.prod(axis=2).sum(axis=1).round(9).argmin()
        assert tree.threshold[0] == cuts[best]
        assert tree.impurity[1:] == pytest.approx(sides[best, :, 1])


def test_known_values():
    assert impurity.entropy(list("aabb")) == pytest.approx(1)
    assert impurity.gini(pd.Series(list("aaab"), dtype="category")) == pytest.approx(0.375)
    x = ["p", "q", None, np.nan]
    y = [True, False, True, False]
    assert [measure(x, y) for measure in OF_SPLITS] == pytest.approx([0, 0.5, 1.5, 1 / 3, 0])
    assert impurity.split_information([4, "four"]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("measure", "arguments", "message"),
    [
        (impurity.entropy, ([],), "at least one row"),
        (impurity.gini, ([[1, 2]],), "one column"),
        (impurity.entropy, (["a", None],), "missing label, first at row 1"),
        (impurity.gini, ([0, 1], [1, -1]), "not negative"),
        (impurity.squared_error, (["a", "b"],), "needs numbers"),
        (impurity.absolute_error, ([1, np.nan],), "NaN"),
        (impurity.information_gain, ([0, 1, 2], [0, 1]), "x has 3 and y has 2"),
    ],
)
def test_bad_input(measure, arguments, message):
    with pytest.raises(ValueError, match=message):
        measure(*arguments)
