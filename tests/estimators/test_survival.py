"""The survival forest's targets, risks and curves, against plain loops and scikit-survival."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import spearmanr
from sklearn.model_selection import cross_val_score

import jitree
from jitree import RandomSurvivalForest
from jitree.data.censoring import signed_times
from jitree.growing import survival
from jitree.metrics import CONCORDANCE
from tests.support.reviews import noise, reviews
from tests.support.survival import customers, plain_concordance, plain_curves, target

pytestmark = pytest.mark.filterwarnings("error")


def forest(n_trees=20, **options):
    return RandomSurvivalForest(n_trees, random_state=0, **options)


def tied_rows(rng, n_rows=60):
    """Return events, times and weights, with ties and zeros in each."""
    return rng.random(n_rows) < 0.6, rng.integers(0, 12, n_rows) / 2, rng.integers(0, 4, n_rows)


# Curves.


@pytest.mark.parametrize("weighted", [False, True])
def test_a_forest_of_one_leaf_gives_nelson_aalen_and_kaplan_meier(weighted, rng):
    events, times, weights = tied_rows(rng)
    weights = weights if weighted else np.ones(len(times))
    X = rng.normal(size=(len(times), 2))
    model = forest(3, min_samples_leaf=1000).fit(X, target(events, times), weights)
    asked = [3.0, 0.0, np.inf, 0.25, 3.0, 5.5]
    expected_survival, expected_hazard = plain_curves(events, times, weights, asked)
    assert_allclose(model.predict_survival(X[:2], asked), [expected_survival] * 2, atol=1e-12)
    assert_allclose(model.predict_cumulative_hazard(X[:2], asked), [expected_hazard] * 2, atol=1e-12)
    assert forest(1, min_samples_leaf=1000, bootstrap=False).fit(X, target(events, times)).predict(X) == pytest.approx(
        1
    )


def test_a_curve_is_that_of_the_rows_weighted_by_shared_leaves(rng):
    X, y = customers(rng, 150)
    weights = rng.integers(0, 4, 150)
    model = forest(5, min_samples_leaf=2).fit(X, y, weights)
    asked = [1, 5, 20, 100]
    new = customers(rng, 8)[0]
    pairs = zip(
        model.predict_survival(new, asked).values, model.predict_cumulative_hazard(new, asked).values, strict=True
    )
    for leaves, found in zip(model.apply(new), pairs, strict=True):
        mates = (model.apply(X) == leaves) * weights[:, None]
        shares = (mates / mates.sum(axis=0)).sum(axis=1)
        assert_allclose(found, plain_curves(y["event"], y["time"], shares, asked), atol=1e-9)


def test_curves_never_rise_and_keep_their_labels(rng):
    X, y = customers(rng)
    X.index = y.index = X.index[::-1] * 2
    model = forest(min_samples_leaf=1).fit(X, y)
    times = np.arange(70)
    curves = model.predict_survival(X, times)
    assert curves.index.equals(X.index) and curves.columns.tolist() == times.tolist()
    assert (np.diff(curves) <= 0).all() and (curves[0] == 1).all() and (curves[69] >= 0).all()
    assert (np.diff(model.predict_cumulative_hazard(X, times)) >= 0).all()
    assert_array_equal(model.predict_survival(X[:1], 12), curves.iloc[:1, [12]])


def crossing(rng, n_rows):
    """Return a table whose first column raises the early hazard and lowers the late one, and the true S(0.5)."""
    X = rng.normal(size=(n_rows, 12))
    early = 0.6 * np.exp(np.sign(X[:, 0]))
    late = 0.8 * np.exp(-2 * np.sign(X[:, 0]))
    draws = rng.exponential(size=n_rows)
    ends = np.where(draws < early / 2, draws / early, 0.5 + (draws - early / 2) / late)
    followed = rng.uniform(0, 8, n_rows)
    return X, target(ends <= followed, np.minimum(ends, followed)), np.exp(-early / 2)


def test_curves_cross_where_an_effect_changes_its_sign(rng, monkeypatch):
    X, y, _ = crossing(rng, 1500)
    new, _, truth = crossing(rng, 300)
    curves = forest(40).fit(X, y).predict_survival(new, [0.5, 3.0])
    gaps = curves[new[:, 0] > 0].mean() - curves[new[:, 0] < 0].mean()
    assert gaps[0.5] < -0.3 and gaps[3.0] > 0.2
    monkeypatch.setattr(survival, "tree_labels", lambda training: [training.life_table.log_rank_scores()])
    plain = forest(40).fit(X, y).predict_survival(new, 0.5)
    assert np.mean((curves[0.5] - truth) ** 2) < 0.8 * np.mean((plain[0.5] - truth) ** 2)


# Risks and the concordance.


@pytest.mark.parametrize("options", [{}, {"bootstrap": False}, {"replace": False}, {"ccp_alpha": 0.01}])
def test_a_leafs_risk_is_its_events_over_its_expected_events(options, rng):
    X, y = customers(rng, 120)
    model = forest(3, **options).fit(X, y)
    expected = plain_curves(y["event"], y["time"], np.ones(120), y["time"])[1]
    risks = []
    for leaves, rows in zip(model.apply(X).T, model.estimators_samples_, strict=True):
        shared = leaves[:, None] == leaves[rows]
        risks.append((shared @ y["event"].to_numpy(float)[rows] + 1) / (shared @ expected[rows] + 1))
    assert_allclose(model.predict(X), np.mean(risks, axis=0))
    assert_allclose(model.estimators_[1].predict(X), risks[1])
    assert model.predict_one(X.iloc[0]) == model.predict(X)[0]


@pytest.mark.parametrize("seed", range(5))
def test_the_concordance_is_a_double_loops(seed, rng):
    events, times, weights = tied_rows(rng)
    risks = rng.integers(0, 5 + 20 * seed, len(times)) / 3
    y = signed_times(events, times)[:, None]
    for given in (None, weights * 1e200):
        expected = plain_concordance(events, times, risks, None if given is None else weights)
        assert 1 - CONCORDANCE.of(risks[:, None, None], y, given) == pytest.approx(expected, rel=1e-12)


def test_score_and_oob_score_are_concordances(rng):
    X, y = customers(rng, 150)
    model = forest(30, oob_score=True).fit(X, y)
    weights = rng.random(150)
    assert model.score(X, y, weights) == pytest.approx(plain_concordance(*y.T.values, model.predict(X), weights))
    assert model.oob_score_ == pytest.approx(plain_concordance(*y.T.values, model.oob_prediction_))
    assert 0.65 < model.oob_score_ < model.score(X, y)
    own = forest(30, oob_score=lambda y, risks: plain_concordance(y["event"], y["time"], risks)).fit(X, y)
    assert own.oob_score_ == pytest.approx(model.oob_score_)
    assert cross_val_score(forest(), X, y, cv=2).min() > 0.6
    with pytest.raises(ValueError, match="no such pair"):
        model.score(X, y.assign(event=False))


def test_without_censoring_it_ranks_rows_as_a_regression_forest_does(rng):
    X = rng.normal(size=(1200, 4))
    times = rng.exponential(size=1200) * np.exp(X[:, 0] + X[:, 1] / 2)
    risks = forest(50).fit(X[:900], target(True, times[:900])).predict(X[900:])
    regressor = jitree.RandomForestRegressor(50, min_samples_leaf=10, max_features=0.4, random_state=0)
    assert spearmanr(-risks, regressor.fit(X[:900], np.log(times[:900])).predict(X[900:])).statistic > 0.95


def test_it_agrees_with_scikit_survival(rng):
    ensemble = pytest.importorskip("sksurv.ensemble")
    from sksurv import metrics, util

    X, y = customers(rng, 900)
    X = pd.get_dummies(X, drop_first=True).to_numpy(float)
    y = util.Surv.from_arrays(y["event"], y["time"])
    times = np.arange(2.0, 40.0, 2.0)

    def their_curves(model, method):
        return getattr(model, method)(X[500:], return_array=True)[
            :, model.unique_times_.searchsorted(times, "right") - 1
        ]

    ours = forest(40).fit(X[:500], y[:500])
    theirs = ensemble.RandomSurvivalForest(40, min_samples_leaf=10, random_state=0).fit(X[:500], y[:500])
    concordance = metrics.concordance_index_censored(y["event"][500:], y["time"][500:], ours.predict(X[500:]))[0]
    assert ours.score(X[500:], y[500:]) == pytest.approx(concordance)
    assert concordance > theirs.score(X[500:], y[500:]) - 0.02
    our_brier = metrics.integrated_brier_score(y, y[500:], ours.predict_survival(X[500:], times), times)
    their_brier = metrics.integrated_brier_score(y, y[500:], their_curves(theirs, "predict_survival_function"), times)
    assert our_brier < 1.04 * their_brier

    ours = forest(1, min_samples_leaf=1000).fit(X[:500], y[:500])
    theirs.set_params(n_estimators=1, min_samples_leaf=1000, bootstrap=False).fit(X[:500], y[:500])
    assert_allclose(ours.predict_survival(X[500:], times), their_curves(theirs, "predict_survival_function"))
    hazards = their_curves(theirs, "predict_cumulative_hazard_function")
    assert_allclose(ours.predict_cumulative_hazard(X[500:], times), hazards)


# Tables, groups and warm starts.


def test_threads_warm_starts_and_sparse_tables_change_nothing(rng):
    X, y, _ = crossing(rng, 600)
    whole = forest(8, n_jobs=1).fit(X, y)
    grown = forest(3, warm_start=True).fit(X, y).set_params(n_estimators=8, n_jobs=2).fit(X, y)
    assert_array_equal(grown.predict(X), whole.predict(X))
    assert_array_equal(grown.predict_survival(X, [1, 2]), whole.predict_survival(X, [1, 2]))
    assert_array_equal(whole.predict_survival(sparse.csr_array(X), [1, 2]), whole.predict_survival(X, [1, 2]))
    assert forest(8).fit(sparse.csc_array(X), y).score(X, y) > 0.6


def test_a_warm_start_on_other_rows_keeps_each_trees_own(rng):
    first, second = customers(rng, 100), customers(rng, 70)
    model = forest(1, warm_start=True, min_samples_leaf=1000).fit(*first).set_params(n_estimators=2).fit(*second)
    both = pd.concat([first[1], second[1]])
    expected = plain_curves(both["event"], both["time"], np.repeat([1 / 100, 1 / 70], [100, 70]), [10])[0]
    assert_allclose(model.predict_survival(first[0][:1], 10), [expected])
    assert_array_equal(model[1].predict(first[0]), forest(2, min_samples_leaf=1000).fit(*second)[1].predict(first[0]))


def test_groups_and_copies_do_not_flatter_the_out_of_bag_score(rng):
    X = rng.normal(size=(150, 3)).repeat(6, axis=0)
    y = target(True, rng.exponential(size=150).repeat(6))
    jittered = X + rng.normal(scale=1e-3, size=X.shape)
    model = forest(40, min_samples_leaf=2, oob_score=True)
    assert model.fit(jittered, y).oob_score_ > 0.8
    assert model.fit(jittered, y, groups=np.arange(900) // 6).oob_score_ < 0.6
    assert model.fit(X, y).oob_score_ < 0.6


def test_words_and_dates_are_learnt_and_noise_is_not(rng):
    X, is_sent_back = reviews(rng, 500)
    X["opened"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 365 * 24, 500), "h")
    is_weekend = X["opened"].dt.day_of_week >= 5
    y = target(rng.random(500) < 0.7, rng.exponential(size=500) / np.exp(2 * is_sent_back + 2 * is_weekend))
    model = forest(40, oob_score=True).fit(X, y)
    assert model.oob_score_ > 0.65
    assert (jitree.oob_importance(model, X, y)["mean"][["review", "opened"]] > 0.03).all()
    assert model.fit(pd.DataFrame({"review": noise(rng, 500)}), y).oob_score_ < 0.57


# The target.

SPELLINGS = {
    "structured": lambda e, t: np.rec.fromarrays([e, t], names="a,b"),
    "time first": lambda e, t: np.rec.fromarrays([t, e], names="a,b"),
    "0 and 1": lambda e, t: pd.DataFrame({"time_to_event": t, "status": e.astype(int)}),
    "a name that says both": lambda e, t: pd.DataFrame({"followed": t, "died_within_5_years": e.astype(int)}),
    "a plain array": lambda e, t: np.column_stack([t, e]),
    "pairs": lambda e, t: list(zip(e.tolist(), t.tolist(), strict=True)),
    "nullable": lambda e, t: target(e, t).convert_dtypes(),
    "objects": lambda e, t: target(e, t).astype(object),
    "categories": lambda e, t: target(pd.Categorical(e.astype(int)), t),
    "polars": lambda e, t: pl.DataFrame({"tenure": t, "churn": e}),
    "arrow": lambda e, t: pl.DataFrame({"tenure": t, "churn": e}).to_arrow(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_form_of_a_target_gives_the_same_forest(spelling, rng):
    events, times, _ = tied_rows(rng)
    X = rng.normal(size=(60, 2))
    expected = forest(3).fit(X, target(events, times))
    model = forest(3).fit(X, SPELLINGS[spelling](events, times))
    assert_array_equal(model.predict_survival(X, [0, 2]), expected.predict_survival(X, [0, 2]))
    assert expected.score(X, SPELLINGS[spelling](events, times)) == expected.score(X, target(events, times))


def test_names_tell_times_of_0_and_1_from_events():
    y = pd.DataFrame({"years": [0, 1, 1, 1], "died": [0, 0, 0, 1]})
    assert_allclose(forest(1).fit(np.eye(4), y).predict_survival(np.eye(4)[:1], [0, 1]), [[1, 2 / 3]])


@pytest.mark.parametrize("as_objects", [False, True])
def test_durations_are_asked_for_as_durations(as_objects, rng):
    X, y = customers(rng, 100)
    durations = y.assign(time=pd.to_timedelta(y["time"], "D"))
    model = forest(3).fit(X, durations.astype(object) if as_objects else durations)
    in_days = forest(3).fit(X, y)
    expected = in_days.predict_survival(X, [7, 14])
    for times in (pd.to_timedelta([7, 14], "D"), np.array([1, 2], "m8[W]"), [dt.timedelta(7), dt.timedelta(14)]):
        assert_array_equal(model.predict_survival(X, times), expected)
    assert model.predict_survival(X, pd.Timedelta(days=7)).columns.tolist() == [pd.Timedelta(days=7)]
    with pytest.raises(ValueError, match="times must be durations"):
        model.predict_survival(X, [7])
    with pytest.raises(ValueError, match="times must be numbers"):
        in_days.predict_survival(X, [dt.timedelta(7)])
    with pytest.raises(ValueError, match="times are numbers, but the model was fitted on durations"):
        model.score(X, y)


EVENTS = [True, False, True]
BAD_TARGETS = {
    "frame of those two columns; it has 1": [1.0, 2.0, 3.0],
    "it has 3": target(EVENTS, 2.0).assign(start=0.0),
    "'time', is negative in 1 row.*row 1": target(EVENTS, [1, -2, 3]),
    "'time', is missing in 1 row.*row 2": target(EVENTS, [1, 2, None]),
    "'time', is missing in 2": target(EVENTS, pd.to_timedelta([1, None, None], "D")),
    "'time', is infinite": target(EVENTS, [1, np.inf, 3]),
    "'event', is missing": target([True, None, False], [1, 2, 3]),
    "missing target": target([1, None, 0], [2, None, 3]),
    "no event": target(False, [1, 2, 3]),
    "'event', must have booleans or 0 and 1, but has 1, 2": target([1, 2, 2], [0, 1, 1]),
    "but has 'yes', 'no'": target(["yes", "no", "no"], [1, 2, 3]),
    "not dates": target(EVENTS, pd.date_range("2024", periods=3)),
    "numbers or durations, but has 'soon'": target(EVENTS, ["soon", "late", "late"]),
    "numbers or durations, but has True": target(EVENTS, EVENTS),
    "both have only 0 and 1": np.array([[0, 1], [1, 1], [1, 0]]),
    "neither has only booleans": np.array([[2, 1], [1, 5], [1, 0]]),
    "'is_censored' may mark the rows that had no event": pd.DataFrame({"is_censored": EVENTS, "time": [1, 2, 3]}),
}


@pytest.mark.parametrize("message", BAD_TARGETS)
def test_a_bad_target_is_refused(message):
    with pytest.raises(ValueError, match=message):
        forest().fit(np.eye(3), BAD_TARGETS[message])


def test_events_without_weight_are_no_events():
    with pytest.raises(ValueError, match="no event"):
        forest().fit(np.eye(3), target(EVENTS, [1, 2, 3]), [0, 1, 0])


def test_wholly_empty_rows_are_skipped(rng):
    X, y = customers(rng, 80)
    padded = forest(30, oob_score=True).fit(X.reindex(range(82)), y.reindex(range(82)))
    assert_array_equal(padded.predict(X), forest(30).fit(X, y).predict(X))
    assert np.isnan(padded.oob_prediction_[80:]).all()


@pytest.mark.parametrize("times", [[], [[1, 2]], [-1], [np.nan], ["soon"], [True], None])
def test_bad_times_are_refused(times):
    with pytest.raises(ValueError, match="times must"):
        forest(1).fit(np.eye(3), target(EVENTS, [1, 2, 3])).predict_survival(np.eye(3), times)
