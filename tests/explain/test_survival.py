"""The tools on a survival forest: each explains, stores or scores its risk, or refuses it by name."""

import pickle
import re
from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import jitree
from jitree import RandomSurvivalForest, plot
from jitree.data.censoring import signed_times
from jitree.estimators.base import with_model
from jitree.model.survival_curves import out_of_bag_survival
from tests.support.engines import connected
from tests.support.everyone import inside
from tests.support.survival import customers, plain_concordance, plain_curves, target

TIMES = [0, 3, 10, 30]


@pytest.fixture(scope="module")
def case():
    X, y = customers(np.random.default_rng(0))
    y.loc[:9, "time"] = 0  # The sign of a zero says whether its row is censored.
    return RandomSurvivalForest(30, oob_score=True, random_state=0).fit(X, y), X, y


def test_importance_is_the_fall_in_concordance(case, rng):
    model, X, y = case
    for table in jitree.oob_importance(model, X, y), jitree.permutation_importance(model, *customers(rng)):
        assert table["mean"].rank().tolist() == [2, 3, 1]
        assert 0.1 < table["mean"]["usage"] < 0.3 and abs(table["mean"]["noise"]) < 0.02
    assert jitree.oob_curve(model, X, y)[30] == pytest.approx(1 - model.oob_score_)
    assert jitree.select_features(RandomSurvivalForest(8), X, y, n_repeats=19)["selected"].tolist() == [1, 1, 0]


def test_tuning_goes_by_concordance(case):
    model, X, y = case
    tuned = jitree.tune(model, X, y, grid={"min_samples_leaf": [10, 150]}, cv=[(np.arange(250), np.arange(250, 400))])
    assert tuned.min_samples_leaf == 10
    alone = RandomSurvivalForest(random_state=0).fit(X[:250], y[:250])
    assert tuned.tuning_["error"].tolist() == pytest.approx([1 - alone.score(X[250:], y[250:]), 0.5], abs=0.02)
    assert_array_equal(tuned.predict_survival(X, TIMES), model.predict_survival(X, TIMES))
    assert jitree.tune(model, X[:100], y[:100]).tuning_["min_samples_leaf"][0] == 10


def test_shap_values_and_partial_dependence_are_of_the_risk(case):
    model, X, _ = case
    shap = jitree.shap_values(model, X[:20])
    assert_allclose(shap.values.sum(axis=1) + shap.base_values, model.predict(X[:20]))
    dependence = jitree.partial_dependence(model, X, "plan")
    assert_allclose(np.ravel(dependence), [model.predict(X.assign(plan=plan)).mean() for plan in dependence.index])


def test_out_of_bag_curves_come_from_rows_that_trees_drew_without_the_row(rng):
    X, y = customers(rng, 80)
    weights = rng.integers(0, 3, 80)
    model = RandomSurvivalForest(12, min_samples_leaf=4, random_state=0).fit(X, y, weights, groups=np.arange(80) // 2)
    forest = inside(model)
    encoded = signed_times(y["event"], y["time"]).to_numpy()[:, None]
    found = out_of_bag_survival(forest, forest.encode(X), encoded, np.arange(10), np.array(TIMES, float))
    leaves = model.apply(X)
    is_drawn = np.column_stack([np.isin(np.arange(80), rows) for rows in model.estimators_samples_])
    for row in range(10):
        mates = ((leaves == leaves[row]) * is_drawn * weights[:, None])[:, ~is_drawn[row]]
        shares = (mates / mates.sum(axis=0)).sum(axis=1)
        assert_allclose(found[row], plain_curves(y["event"], y["time"], shares, TIMES)[0], atol=1e-9)


def test_the_report_sets_predicted_against_observed_survival(case, rng):
    model, X, y = case
    page = jitree.report(model, X, y)
    assert "Out-of-bag quality" in page and f">{model.oob_score_:.3f}<" in page and "R²" not in page
    X, y = customers(rng, 200)
    page = jitree.report(model, X, y)
    assert f">{plain_concordance(y['event'], y['time'], model.predict(X)):.3f}<" in page
    time = float(re.search(r"Survival at time ([\d.]+)", page)[1])
    riskiest = np.argsort(model.predict(X))[150:]
    predicted = model.predict_survival(X.iloc[riskiest], time)[time].mean()
    observed = plain_curves(y["event"][riskiest], y["time"][riskiest], np.ones(50), [time])[0][0]
    assert re.search(f">{predicted:.1%}</td><td[^>]*>{observed:.1%}<", page)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("times", [[0] * 12, [1e300] * 6 + [0] * 6, pd.to_timedelta(range(12), "h")])
def test_the_views_take_odd_times(times):
    X = np.arange(12.0)[:, None] ** 2
    y = target(np.arange(12) % 2, times)
    model = RandomSurvivalForest(30, random_state=0).fit(X, y)
    assert "Kaplan-Meier" in jitree.report(model, X, y)
    assert len(plot.survival(model, X, ax=Figure().subplots()).lines) == 12


def test_the_plot_draws_the_predicted_curves(case):
    model, X, y = case
    ax = plot.survival(model, X[5:8], ax=Figure().subplots())
    times = ax.lines[0].get_xdata()
    assert times[-1] == y["time"].nlargest(20).min()
    assert_array_equal([line.get_ydata() for line in ax.lines], model.predict_survival(X[5:8], times))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["5", "6", "7"]


def test_files_and_pickles_keep_the_curves(case, tmp_path):
    model, X, y = case
    jitree.save(model, tmp_path / "model")
    for loaded in jitree.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(loaded.predict(X), model.predict(X))
        assert_array_equal(loaded.predict_survival(X, TIMES), model.predict_survival(X, TIMES))
        assert jitree.oob_curve(loaded, X, y).equals(jitree.oob_curve(model, X, y))


def test_a_model_that_does_not_fit_its_estimator_is_not_stored(case, tmp_path):
    model = case[0]
    forest = inside(model)
    for damaged in replace(forest, leaf_rows=None), replace(forest, target=forest.target.as_regression):
        with pytest.raises(ValueError, match=r"lacks its rows|target does not fit"):
            jitree.save(with_model(model, damaged), tmp_path / "model")


def test_a_stored_forest_has_no_target_or_weight_at_its_rows_place(rng):
    X, y = customers(rng, 100)
    y["time"] += rng.random(100)
    weights = 1 + rng.random(100)
    model = RandomSurvivalForest(5, random_state=0).fit(X, y, weights)
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(inside(loaded).leaf_rows["targets"][0], np.sort(signed_times(y["event"], y["time"])))
    assert inside(loaded).sampling.bootstrap.weights is None and not hasattr(loaded, "estimators_samples_")
    assert jitree.oob_curve(loaded, X, y).equals(jitree.oob_curve(model, X, y))


def test_parquet_dask_and_sql_give_the_risk(case, tmp_path):
    model, X, _ = case
    risks = model.predict(X)
    X.to_parquet(tmp_path / "rows.parquet")
    jitree.score_parquet(model, tmp_path / "rows.parquet", tmp_path / "scored.parquet")
    assert_array_equal(pd.read_parquet(tmp_path / "scored.parquet").iloc[:, -1], risks)
    assert_array_equal(jitree.dask.predict(model, dd.from_pandas(X, 2)).compute(scheduler="sync"), risks)
    with connected("sqlite") as engine:
        engine.store("customers", X[:50])
        engine.check(model, X[:50], "customers")


REFUSALS = {
    "calibrate does not apply to a RandomSurvivalForest": lambda model, X, y: jitree.calibrate(model, X, y),
    "RandomSurvivalForest": lambda model, X, y: jitree.to_sklearn(model),
    "jitree.dask.fit does not take a RandomSurvivalForest": lambda model, X, y: jitree.dask.fit(model, X, y),
    "a survival forest must be 'concordance'": lambda model, X, y: jitree.tune(model, X, y, metric="squared_error"),
    "Use RandomSurvivalForest": lambda model, X, y: jitree.RandomForestRegressor().fit(X, y.to_records(index=False)),
    "needs a RandomSurvivalForest": lambda model, X, y: plot.survival(model[0], X),
    "draws up to 200 rows": lambda model, X, y: plot.survival(model, X),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_what_does_not_apply_is_refused_by_name(message, case):
    with pytest.raises((TypeError, ValueError), match=message):
        REFUSALS[message](*case)
