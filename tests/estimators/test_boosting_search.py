"""The search of presets, and the plan that follows from it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification

from jitree import BoostedTreesClassifier, BoostedTreesRegressor
from jitree.growing.boosting import learner
from jitree.growing.boosting.early_stopping import LearningCurve
from jitree.growing.boosting.hyperparameters import search_candidates
from jitree.growing.boosting.plan import max_search_rounds, plan_final_run


def test_the_final_run_goes_a_little_further_than_the_search_at_a_rising_rate():
    best = search_candidates({}, 900, 1)[0]
    distance = 1.3 * sum(0.08 + 0.001 * done for done in range(100))
    rates = plan_final_run(best, 100).learning_rates()
    assert len(rates) == np.ceil(100 * distance**0.5) and rates.sum() == pytest.approx(distance)
    assert (np.diff(rates) > 0).all() and rates[0] < rates.mean() / 10
    assert plan_final_run(best, 1).learning_rates().mean() == pytest.approx(0.02, abs=0.003)


def test_a_given_rate_stays_constant_and_is_searched_as_far():
    (best, *_), (slow, *_) = (search_candidates({"learning_rate": rate}, 900, 1) for rate in (0.15, 0.03))
    assert plan_final_run(best, 100).learning_rates().tolist() == [0.15] * 130
    assert [max_search_rounds(best), max_search_rounds(slow)] == pytest.approx([500, 2500], abs=1)


def test_the_model_is_the_average_of_two_runs_at_twice_the_planned_rate():
    """Without L2, a stump on a flag takes its rate's share of what its run has left of the flag's effect."""
    x = np.arange(200) % 2
    model = BoostedTreesRegressor(l2_regularization=0.0, max_samples=1.0, random_state=0).fit(x[:, None], 2.0 * x)
    rates = model._fitted().ensemble.rates[:50]
    left = np.array([2 - stage[0] for stage in model.staged_predict([[1]])])[:50]
    assert rates[-1] > 2 * rates[0] and model.n_estimators_ % 2 == 0
    np.testing.assert_allclose(left[1::2], np.cumprod(1 - rates[::2] - rates[1::2]), 1e-5)


def curve_of(losses):
    return LearningCurve(search_candidates({}, 900, 1)[0], np.column_stack([losses, losses]), np.zeros(2), 1.0, 1.0)


def test_a_preset_is_dropped_only_if_it_is_behind_and_not_catching_up():
    rounds = np.arange(1, 61)
    leader = curve_of(1 / rounds)
    assert curve_of(1 / rounds + 0.1).is_outrun_by(leader)
    assert not curve_of(1 / rounds[:30] + 0.1).is_outrun_by(leader)
    assert not curve_of(1 / rounds + (100 - rounds) / 100).is_outrun_by(leader)
    assert curve_of(1 / rounds + (130 - rounds) / 100).is_outrun_by(leader)
    assert not leader.is_outrun_by(leader)


@pytest.mark.parametrize(
    ("n_rows", "share", "n_folds"), [(600, 0.5, 5), (2000, 0.5, 3), (5000, 0.5, 1), (5000, 0.03, 4)]
)
def test_the_folds_are_fewer_as_the_rows_of_the_rarer_class_grow(n_rows, share, n_folds, monkeypatch, rng):
    found = []
    runs_on_folds = learner.runs_on_folds

    def spy(table, folds, *others, **options):
        found.append(len(folds))
        return runs_on_folds(table, folds, *others, **options)

    monkeypatch.setattr(learner, "runs_on_folds", spy)
    BoostedTreesClassifier(random_state=0).fit(rng.normal(size=(n_rows, 2)), np.arange(n_rows) < share * n_rows)
    assert found[:4] == [n_folds] * 4


def test_one_tree_for_many_classes_is_as_accurate_as_one_for_each():
    X, y = make_classification(3000, 10, n_informative=8, n_classes=12, n_clusters_per_class=1, random_state=0)
    shared = BoostedTreesClassifier(random_state=0).fit(X[:1000], y[:1000])
    apart = BoostedTreesClassifier(style="plain", n_estimators=100, random_state=0).fit(X[:1000], y[:1000])
    assert len(shared) == shared.n_estimators_ < len(apart) == 1200
    assert shared.score(X[1000:], y[1000:]) > apart.score(X[1000:], y[1000:])


def test_an_id_that_nearly_decides_the_class_gets_the_smallest_trees(rng):
    ids = rng.integers(0, 300, 4000)
    y = np.where(rng.random(4000) < 0.85, rng.integers(0, 12, 300)[ids], rng.integers(0, 12, 4000))
    X = pd.DataFrame({"product": pd.Categorical(ids), "noise": rng.normal(size=4000)})
    model = BoostedTreesClassifier(random_state=0).fit(X[:3000], y[:3000])
    assert model.settings_["max_leaf_nodes"] == 4 and model.score(X[3000:], y[3000:]) > 0.83


def test_thousands_of_classes_get_fewer_leaves():
    leaves = [search_candidates({}, 50_000, n_classes)[0].max_leaf_nodes for n_classes in (1, 10, 300, 4096)]
    assert leaves == [108, 216, 216, 16]
