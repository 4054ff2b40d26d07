"""Boosted trees' `offset`: a column that is added to the margin, and never split."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import mean_poisson_deviance

import jitree
from tests.support import claims
from tests.support.claims import OFFSET, policies


def booster(**parameters):
    return jitree.BoostedTreesRegressor(**{"offset": OFFSET, "n_estimators": 10, "random_state": 0} | parameters)


def test_claim_counts_with_exposure_beside_lightgbm():
    X, y, _ = policies(4000)
    X_new, y_new, expected = policies(20_000, seed=1)
    model = jitree.BoostedTreesRegressor(loss="poisson", offset=OFFSET, random_state=0).fit(X, y)
    ours = model.predict(X_new)
    assert model.predict(X).sum() == pytest.approx(y.sum())
    assert ours.sum() == pytest.approx(expected.sum(), 0.04)

    def inputs(X):
        return X.drop(columns=OFFSET).astype({"zone": "category"})

    # LightGBM starts from the offset alone, so it is given the best constant too.
    start = np.log(y.sum() / np.exp(X[OFFSET]).sum())
    peer = LGBMRegressor(objective="poisson", verbose=-1, n_jobs=1).fit(inputs(X), y, init_score=X[OFFSET] + start)
    theirs = peer.predict(inputs(X_new)) * np.exp(X_new[OFFSET] + start)
    assert mean_poisson_deviance(y_new, ours) <= mean_poisson_deviance(y_new, theirs)


@pytest.mark.parametrize("kind", [kind for kind in claims.KINDS if "offset" in kind])
def test_the_offset_moves_the_margin_and_nothing_else(kind):
    model = claims.fitted(kind)
    X, _ = claims.problem(kind, seed=1)
    margins = getattr(model, "decision_function", model.predict)
    assert_allclose(margins(X.assign(**{OFFSET: X[OFFSET] + 1.5})), margins(X) + 1.5, atol=1e-12)


def test_under_the_squared_error_it_is_taken_off_the_target():
    X, y, _ = policies(300)
    without = booster(offset=None).fit(X.drop(columns=OFFSET), y - X[OFFSET])
    assert_allclose(booster().fit(X, y).predict(X), without.predict(X.drop(columns=OFFSET)) + X[OFFSET], atol=1e-9)


def test_counts_with_an_offset_are_rates_with_weights():
    X, y, _ = policies(250)  # Each value has a bin, whatever the weights are.
    X = X.drop(columns="zone")
    years = np.exp(X[OFFSET])
    options = {"loss": "poisson", "l2_regularization": 0.0}
    rates = booster(offset=None, **options).fit(X.drop(columns=OFFSET), y / years, years)
    counts = booster(**options).fit(X, y)
    assert_allclose(counts.predict(X), rates.predict(X.drop(columns=OFFSET)) * years, 1e-4)


def test_a_classifier_learns_only_what_an_earlier_model_missed(rng):
    X = rng.normal(size=(3000, 2))
    y = rng.random(3000) < expit(2 * X[:, 0] + np.sign(X[:, 1]))
    table = np.column_stack([2 * X[:, 0], X[:, 1]])
    model = jitree.BoostedTreesClassifier(offset=0, learning_rate=0.1, random_state=0).fit(table, y)
    assert_allclose(model.decision_function([[0, -1], [0, 1], [9, 1]]), [-1, 1, 10], atol=0.3)


@pytest.mark.parametrize("spell", [int, "{:,}".format])
def test_an_offset_that_looks_like_an_id_is_read_as_numbers(spell, rng):
    X = pd.DataFrame({"id": list(map(spell, range(1000, 1200))), "x": rng.normal(size=200)})
    model = booster(offset="id").fit(X, np.arange(1005, 1205))
    assert_array_equal(model.predict(X), np.arange(1005, 1205))
    assert model.columns_.loc["id", "reason"] == "it is the offset"


@pytest.mark.parametrize(("cell", "what"), [(np.nan, "is missing"), (None, "is missing"), (-np.inf, "is -inf")])
def test_a_row_without_an_offset_is_refused(cell, what):
    X, y, _ = policies(100)
    holed = X.astype({OFFSET: object if cell is None else float})
    holed.loc[7, OFFSET] = cell
    message = f"The offset column 'log years' {what} at row"
    for loss in ("poisson", "huber", "quantile"):
        with pytest.raises(ValueError, match=f"{message} 7"):
            booster(loss=loss).fit(holed, y)
    model = booster().fit(X, y)
    with pytest.raises(ValueError, match=f"{message} 7"):
        model.predict(holed)
    with pytest.raises(ValueError, match=message):
        model.predict_one(holed.iloc[7].to_dict())


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"offset": "log year"}, r"offset has 'log year', which is not one of .*nearest match is 'log years'"),
        ({"offset": 9}, "offset has 9, which is not one of"),
        ({"offset": np.zeros(100)}, "offset must be the name or position of a column of X.*Add the values to X"),
        ({"offset": True}, "offset must be the name or position of a column of X"),
        ({"offset": "zone"}, "The offset column 'zone' must hold numbers"),
        ({"offset": "sold"}, "The offset column 'sold' must hold numbers"),
        ({"offset": "days", "loss": "poisson"}, "Give the logarithm of the exposure"),
        ({"column_types": {OFFSET: "ignore"}}, "'log years' must be read as numbers, but column_types says otherwise"),
        ({"monotonic_cst": {OFFSET: -1}}, "'log years' raises the margin, but monotonic_cst says that it must not"),
    ],
)
def test_a_column_that_cannot_be_an_offset_is_refused(parameters, message):
    X, y, _ = policies(100)
    X = X.assign(days=np.exp(X[OFFSET]) * 365, sold=pd.date_range("2024-01-01", periods=100))
    with pytest.raises(ValueError, match=message):
        booster(**parameters).fit(X, y)


def test_an_offset_needs_another_column_and_at_most_two_classes():
    X, y, _ = policies(100)
    with pytest.raises(ValueError, match="nothing to learn from but the offset column"):
        booster().fit(X[[OFFSET]], y)
    with pytest.raises(ValueError, match="needs two classes, but y has 3"):
        jitree.BoostedTreesClassifier(offset=OFFSET).fit(X, np.arange(100) % 3)
