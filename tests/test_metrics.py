"""The table of metrics against scikit-learn's."""

from typing import get_args

import numpy as np
import pytest
from sklearn import metrics

from jitree.data.targets import Target
from jitree.metrics import METRICS, MetricName, ThresholdSweep, metric_for
from tests.support.reference_metrics import REFERENCES

LABELS = np.arange(2)


def test_the_names_agree():
    assert list(get_args(MetricName)) == list(METRICS) == [*REFERENCES, "concordance"]  # test_survival.py has that one


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", REFERENCES)
def test_each_equals_its_reference(name, weighted, n_classes, rng):
    metric = METRICS[name]
    weights = rng.integers(0, 4, 200) * 1e200 if weighted else None
    counts = rng.multinomial(4, np.ones(n_classes) / n_classes, 200)  # with ties and zeros
    values = counts / 4 if metric.classifies else rng.normal(size=(200, 1))
    y = rng.integers(n_classes, size=200)
    expected = REFERENCES[name](y, values, None if weights is None else weights / 1e200)
    assert metric.of(values[:, None], y[:, None], weights) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("name", ["brier", "auc"])
def test_the_standard_error_of_a_rise_is_its_spread_over_tables(name, rng):
    metric = METRICS[name]
    rises = []
    for _ in range(300):
        y = 1.0 * (rng.random((400, 1)) < 0.15)
        probabilities = 1 / (1 + np.exp(2 - [[[2]], [[0.5]]] * y - rng.normal(size=(2, 400, 1))))
        before, after = (metric.losses(np.stack([1 - own, own], 2), y) for own in probabilities)
        rises.append(metric.rise(after - before, y, None))
    means, errors = np.transpose(rises)
    assert errors.mean() == pytest.approx(means.std(), rel=0.2)


def test_a_sweep_is_the_precision_and_recall_curve(rng):
    scores = rng.integers(20, size=300) / 20
    y = rng.random(300) < 0.3
    sweep = ThresholdSweep.of(scores, y)
    precision, recall, thresholds = metrics.precision_recall_curve(y, scores)
    np.testing.assert_allclose([sweep.hits / sweep.flagged, sweep.hits / y.sum()], [precision[-2::-1], recall[-2::-1]])
    np.testing.assert_array_equal(sweep.scores, thresholds[::-1])


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (("auc", Target(None, 1)), "a regressor must be 'squared_error', 'absolute_error' or None; got 'auc'"),
        (("accuracy", Target((LABELS,), 1)), "a classifier must be 'error', .* got 'accuracy'"),
        ((len, Target((LABELS,), 1)), "must be"),
        (("auc", Target((LABELS, LABELS), 2)), "needs one output"),
    ],
)
def test_a_metric_that_does_not_fit_is_refused(given, cause):
    with pytest.raises(ValueError, match=cause):
        metric_for(*given)
