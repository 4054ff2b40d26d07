"""Boosted trees as a user meets them: their own size, validation, categories, and what they refuse."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1
from sklearn.metrics import brier_score_loss

import jitree
from jitree import BoostedTreesClassifier, BoostedTreesRegressor
from tests.kernels.boosting import plain
from tests.support.everyone import answers
from tests.support.samples import messy
from tests.support.tables import table


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


@pytest.mark.parametrize("n_rows", [50, 400, 11_000])
def test_with_no_parameters_it_beats_the_forest_on_a_smooth_target(n_rows):
    X, y = make_friedman1(n_rows + 2000, noise=1, random_state=0)
    boosted = BoostedTreesRegressor(random_state=0)
    forest = jitree.RandomForestRegressor(30, random_state=0)
    errors = [rmse(model.fit(X[2000:], y[2000:]), X[:2000], y[:2000]) for model in (boosted, forest)]
    assert errors[0] < 0.9 * errors[1]
    assert boosted[0].tree_.n_node_samples[0] == n_rows
    assert len(boosted) == boosted.n_estimators_ and list(boosted.history_) == ["training_loss", "validation_loss"]


def test_on_noise_it_stays_near_the_mean(rng):
    X, y = rng.normal(size=(3000, 8)), rng.random(3000) < 0.3
    model = BoostedTreesClassifier(random_state=0).fit(X[:1000], y[:1000])
    assert brier_score_loss(y[1000:], model.predict_proba(X[1000:])[:, 1]) < 1.02 * y[1000:].var()


@pytest.mark.parametrize("n_rows", [1, 2, 3, 7])
def test_a_few_rows_will_do(n_rows):
    y = np.arange(n_rows) * 1.0
    found = BoostedTreesRegressor().fit(y[:, None], y).predict(y[:, None])
    assert (found > -0.5).all() and (found < n_rows - 0.5).all()


def test_a_class_of_one_row_is_kept():
    model = BoostedTreesClassifier(random_state=0).fit(np.arange(41)[:, None], ["a"] * 20 + ["b"] * 20 + ["c"])
    assert model.predict([[3], [30]]).tolist() == ["a", "b"] and model.predict_proba([[3]]).shape == (1, 3)


def test_given_sizes_are_kept_and_the_rest_are_reported():
    X, _, amount = messy()
    given = {"learning_rate": 0.3, "max_leaf_nodes": 5, "max_depth": 3, "l2_regularization": 2.0}
    model = BoostedTreesRegressor(random_state=0, **given).fit(X, amount)
    assert given.items() <= model.settings_.items() and model.get_params()["n_estimators"] is None
    assert max(tree.get_n_leaves() for tree in model) == 5 and max(tree.get_depth() for tree in model) == 3


def test_importance_does_not_favour_the_late_trees_for_their_higher_rate(rng):
    X = rng.normal(size=(1500, 2))
    y = 2 * (X[:, 0] > 0) + 1.0 * (X[:, 1] > 0) + rng.normal(size=len(X)) / 100
    shares = BoostedTreesRegressor(max_leaf_nodes=2, random_state=0).fit(X, y).feature_importances_
    assert_allclose(shares, [0.8, 0.2], atol=0.03)  # of the variance


def test_validation_rows_stop_it_at_their_best_round_and_are_not_trained_on():
    X, label, _ = messy(600)
    model = BoostedTreesClassifier(random_state=0).fit(X[:400], label[:400], X_val=X[400:], y_val=label[400:])
    assert model.n_estimators_ == model.history_.validation_loss.idxmin()
    assert model[0].tree_.n_node_samples[0] == 400
    fixed = BoostedTreesClassifier(n_estimators=9, random_state=0)
    alone = fixed.fit(X[:400], label[:400]).predict_proba(X)
    watched = fixed.fit(X[:400], label[:400], X_val=X[400:], y_val=label[400:]).predict_proba(X)
    assert_allclose(watched, alone, atol=1e-6)


def test_groups_keep_near_copies_of_a_row_from_flattering_the_size(rng):
    X = rng.normal(size=(1300, 5))
    y = X[:, 0] + 2 * rng.normal(size=1300)
    copies = np.repeat(np.arange(300), 4)
    near = X[copies] + rng.normal(0, 1e-6, (1200, 5))
    fooled = BoostedTreesRegressor(random_state=0).fit(near, y[copies])
    grouped = BoostedTreesRegressor(random_state=0).fit(near, y[copies], groups=[f"c{n}" for n in copies])
    assert rmse(grouped, X[300:], y[300:]) < 0.98 * rmse(fooled, X[300:], y[300:])
    assert grouped.history_.validation_loss.min() > 3 > 1 > fooled.history_.validation_loss.min()


@pytest.mark.parametrize("name", ["two classes", "four classes", "poisson"])
def test_stages_are_the_models_of_fewer_rounds(name, rng):
    X, _, amount = messy()
    y = plain.targets(name, amount.to_numpy(), rng)
    short, long = (plain.booster(name, n_estimators=size).fit(X, y) for size in (3, 8))
    stages = list(long.staged_predict_proba(X) if "classes" in name else long.staged_predict(X))
    assert len(stages) == 8
    assert_array_equal(stages[7], answers(long, X))
    if name == "poisson":  # Every stage has the base score that gives the last one the targets' total.
        assert_allclose(stages[2] * y.sum() / stages[2].sum(), answers(short, X), 1e-12)
    else:
        assert_array_equal(stages[2], answers(short, X))
        assert_array_equal(list(long.staged_predict(X))[2], short.predict(X))


@pytest.mark.parametrize("level", [0.1, 0.9])
def test_quantiles_cover_their_share_of_new_rows(level, rng):
    covered = []
    for x in rng.random((3, 8000, 1)):  # One table's share has a standard deviation of 0.01.
        y = 10 * x[:, 0] + (0.2 + x[:, 0]) * rng.exponential(size=8000)
        model = BoostedTreesRegressor(loss="quantile", quantile=level, random_state=0).fit(x[:3000], y[:3000])
        covered.append(np.mean(y[3000:] <= model.predict(x[3000:])))
    assert np.mean(covered) == pytest.approx(level, abs=0.025)


@pytest.mark.parametrize("name", ["squared", "absolute", "poisson", "gamma"])
@pytest.mark.parametrize("unit", [2.0**-300, 2.0**300])
def test_the_units_of_targets_and_weights_do_not_matter(name, unit, rng):
    X, _, amount = messy()
    y = plain.targets(name, amount.to_numpy(), rng)
    weights = rng.random(300)
    model = plain.booster(name, n_estimators=9)
    wanted = model.fit(X, y, weights).predict(X)
    assert_allclose(model.fit(X, y * unit, weights / unit).predict(X) / unit, wanted, 1e-10)


@pytest.mark.filterwarnings("ignore:Categories unseen")
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_thousands_of_categories_are_learned_and_ids_of_noise_are_not(n_classes, rng):
    shops = rng.integers(0, 2000, 16_000)
    effects = rng.normal(size=2000)
    X = pd.DataFrame({"shop": pd.Categorical(shops), "ticket": pd.Categorical(rng.integers(0, 4000, 16_000))})
    y = effects[shops] + 0.5 * rng.normal(size=16_000)
    y = np.digitize(y, [0, 0.8][: n_classes - 1]) if n_classes else y
    model = (BoostedTreesClassifier if n_classes else BoostedTreesRegressor)(n_estimators=40, random_state=0)
    assert model.fit(X[:12_000], y[:12_000]).score(X[12_000:], y[12_000:]) > {0: 0.68, 2: 0.8, 3: 0.6}[n_classes]
    assert model.feature_importances_[0] > 0.75 and model[0].tree_.test(0).kind == "subset"


@pytest.mark.parametrize(
    ("parameters", "y", "message"),
    [
        ({"loss": "poisson"}, [1, -2, 3, 4], "loss='poisson' takes no negative target, but y has -2 at row 1"),
        ({"loss": "tweedie", "power": 2}, [1, 2, 0, 4], "loss='tweedie' with power=2 needs targets above 0"),
        ({"loss": "tweedie"}, [0, 0, 0, 0], "loss='tweedie' needs a target above 0"),
        ({}, [[1, 2]] * 4, "loss='squared_error' takes one target, but y has 2 columns"),
        ({"loss": "hinge"}, [1, 2, 3, 4], "loss"),
        ({"loss": "quantile", "quantile": 1.0}, [1, 2, 3, 4], "quantile"),
        ({"loss": "tweedie", "power": 2.5}, [1, 2, 3, 4], "power"),
        ({"learning_rate": 0}, [1, 2, 3, 4], "learning_rate"),
        ({"max_bins": 256}, [1, 2, 3, 4], "max_bins must be at most 255"),
        ({"max_samples": 1.5}, [1, 2, 3, 4], "max_samples"),
    ],
)
def test_what_a_loss_or_a_parameter_cannot_take_is_refused_by_name(parameters, y, message):
    with pytest.raises(ValueError, match=message):
        BoostedTreesRegressor(**parameters).fit(np.eye(4), y)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"y": list("aaaa")}, "needs two classes"),
        ({"groups": [7] * 4}, "only one group"),
        ({"groups": [7] * 3}, "groups"),
        ({"X_val": np.eye(4)}, "both X_val and y_val"),
        ({"X_val": np.eye(4), "y_val": list("abzb")}, "y_val has a class that y lacks, at row 2"),
    ],
)
def test_rows_that_cannot_be_used_are_refused(given, message):
    with pytest.raises((TypeError, ValueError), match=message):
        BoostedTreesClassifier().fit(**{"X": np.eye(4), "y": list("abab")} | given)


@pytest.mark.parametrize("tool", ["oob_importance", "oob_curve", "proximity"])
def test_tools_that_need_bags_refuse_them_by_name(tool):
    X, label, _ = messy()
    function = getattr(jitree, tool)
    with pytest.raises(TypeError, match=r"forest.*BoostedTreesClassifier"):
        function(BoostedTreesClassifier(n_estimators=2).fit(X, label), X, *[label] * (tool != "proximity"))


@pytest.mark.parametrize("classifies", [True, False])
def test_reports_plots_and_pictures_take_them(classifies):
    X, label, amount = messy()
    kind, y = (BoostedTreesClassifier, label) if classifies else (BoostedTreesRegressor, amount)
    model = kind(n_estimators=20, random_state=0).fit(X, y)
    page = jitree.report(model, X, y)
    assert "Strongest effects" in page and "Out-of-bag" not in page
    assert jitree.plot.partial_dependence(model, X, "age", ax=Figure().add_subplot()).lines
    assert len(jitree.export_rules(model[0])) == model[0].get_n_leaves()
    assert X.columns[model[0].tree_.feature[0]] in jitree.export_svg(model[0])


def test_the_progress_bar_shows_the_loss(capsys):
    X, label, _ = messy()
    BoostedTreesClassifier(verbose=1).fit(X, label)
    shown = capsys.readouterr().err
    assert "validation loss 0." in shown and "training loss 0." in shown


def test_tuning_ends_at_its_lowest_validation_loss():
    X, label, _ = messy(150)
    tuned = jitree.tune(BoostedTreesClassifier(random_state=0), X, label, grid={"max_leaf_nodes": [2, 4, 40]})
    assert tuned.max_leaf_nodes == tuned.tuning_.set_index("max_leaf_nodes").error.idxmin()
    assert tuned.score(*messy(seed=1)[:2]) > 0.8
    default = jitree.tune(BoostedTreesClassifier(n_estimators=10, random_state=0), X, label)
    assert default.n_estimators_ == 10 and default.tuning_.error.min() < default.tuning_.error[0]


@pytest.mark.filterwarnings("ignore::jitree.DataWarning")
def test_it_beats_the_forest_on_real_house_prices():
    X, y = table("ames")
    models = BoostedTreesRegressor(random_state=0), jitree.RandomForestRegressor(random_state=0)
    boosted, forest = (rmse(model.fit(X[::2], y[::2]), X[1::2], y[1::2]) for model in models)
    assert boosted < 0.93 * forest
