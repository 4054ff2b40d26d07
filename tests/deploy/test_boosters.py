"""Other libraries' boosters, imported, against those libraries' own answers."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import ensemble
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV

import jitree
from jitree.losses import FractionalLogLoss, GammaLoss, HuberLoss
from tests.support.everyone import answers, inside
from tests.support.versions import is_before

pytestmark = pytest.mark.filterwarnings("ignore::jitree.DataWarning")
TOWNS = pd.CategoricalDtype([f"town {number}" for number in range(45)][::-1])
CATEGORICAL = {"enable_categorical": True, "tree_method": "hist", "n_jobs": 1}


def houses(n_rows=900, seed=0, gaps=0.1):
    """One column has no gaps to learn from, and one has values that float32 rounds."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"floor area": rng.normal(size=n_rows), "built": 1.7e9 + rng.integers(0, 9999, n_rows)})
    X["town"] = pd.Categorical.from_codes(rng.integers(0, 40, n_rows), dtype=TOWNS)
    X["grade"] = pd.Categorical(rng.choice([30, 10, 25], n_rows))
    X["rooms"] = rng.integers(-2, 4, n_rows) * 1.0
    signal = X["floor area"] + (X.built > 1.700005e9) + X.town.cat.codes % 3 + (X.grade == 25) + X.rooms / 2
    X = X.mask((rng.random(X.shape) < gaps) & (X.columns != "rooms"))
    return X, signal.to_numpy() + 2 * X.town.isna().to_numpy() + rng.normal(size=n_rows)


def target(signal, n_classes):
    return signal.argsort().argsort() * n_classes // len(signal) if n_classes else np.exp(signal / 3)


def hard_rows(model, gaps):
    """With values at and beside the thresholds, gaps in every column, and categories that no row had."""
    rng = np.random.default_rng(0)
    X = houses(400, 1, gaps)[0]
    X = X if model.schema.n_columns == X.shape[1] else X.select_dtypes(float)
    for position, name in enumerate(X):
        if X[name].dtype == float:
            cuts = np.concatenate([[0.0], *(tree.threshold[tree.feature == position] for tree in model.trees)])
            near = rng.choice(cuts[abs(cuts) < 1e30], len(X))
            near = np.nextafter(near, near + rng.integers(-1, 2, len(X)))
            X[name] = X[name].mask(rng.random(len(X)) < 0.5, near).mask(rng.random(len(X)) < gaps)
        elif name == "town":
            X.loc[::9, name] = TOWNS.categories[-1]
    return X


def imported(xgboost, source):
    """Before 3.1, XGBoost stores no categories, so the training frame supplies them."""
    return jitree.from_xgboost(source, houses()[0] if is_before(xgboost, "3.1") else None)


def skip_if_lacking(xgboost, options):
    if "quantile_alpha" in options and is_before(xgboost, "2"):
        pytest.skip("XGBoost has quantiles from 2.0")


def assert_alike(ours, theirs, tolerance, gaps=0.15):
    X = hard_rows(inside(ours), gaps)
    ours = pickle.loads(pickle.dumps(ours))
    expected = getattr(theirs, "predict_proba", theirs.predict)(X)
    assert_allclose(answers(ours, X), expected.reshape(answers(ours, X).shape), tolerance, tolerance)
    assert_array_equal(getattr(ours, "classes_", []), getattr(theirs, "classes_", []))


@pytest.mark.parametrize(
    ("n_classes", "options"),
    [
        *((0, {"objective": name}) for name in ("l2", "l1", "huber", "quantile", "poisson", "gamma", "tweedie")),
        (0, {"boosting_type": "dart"}),
        (0, {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1}),
        (0, {"use_missing": False}),
        (0, {"num_leaves": 400, "min_child_samples": 1, "min_data_in_bin": 1}),
        (0, {"min_child_samples": 9999}),
        (2, {}),
        (2, {"sigmoid": 0.5}),
        (4, {}),
    ],
    ids=str,
)
def test_lightgbm(lightgbm, n_classes, options):
    X, signal = houses()
    y = target(signal, n_classes)
    kind = lightgbm.LGBMClassifier if n_classes else lightgbm.LGBMRegressor
    theirs = kind(n_estimators=12, min_data_per_group=5, verbose=-1, n_jobs=1, **options)
    theirs.fit(X, np.array(list("dcba"))[y] if n_classes else y)
    assert_alike(jitree.from_lightgbm(theirs), theirs, 1e-12)


def test_lightgbms_best_iteration_files_and_shap_values(lightgbm, tmp_path):
    X, y = houses()
    X_val, y_val = houses(200, 2)
    data = lightgbm.Dataset(X, y)
    stop = lightgbm.early_stopping(3, verbose=False)
    options = {"learning_rate": 0.9, "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(
        options, data, 50, [data.create_valid(X_val, y_val)], callbacks=[stop], keep_training_booster=True
    )
    booster.save_model(tmp_path / "model.txt")
    for source in booster, tmp_path / "model.txt", str(tmp_path / "model.txt"), booster.model_to_string():
        ours = jitree.from_lightgbm(source)
        assert ours.n_estimators_ == booster.best_iteration < booster.num_trees()
        assert_allclose(ours.predict(X_val), booster.predict(X_val), 1e-12)
    assert_allclose(
        jitree.shap_values(ours, X_val).values, booster.predict(X_val, pred_contrib=True)[:, :-1], atol=1e-9
    )


def test_lightgbm_on_an_array_with_codes_and_a_frame_with_an_order(lightgbm):
    X, y = houses()
    codes = X.assign(town=X.town.cat.codes * 3, grade=X.grade.astype(float)).to_numpy()
    theirs = lightgbm.LGBMRegressor(n_estimators=9, verbose=-1).fit(codes, y, categorical_feature=[2])
    assert_allclose(jitree.from_lightgbm(theirs).predict(codes), theirs.predict(codes), 1e-12)
    theirs.fit(X := X.assign(grade=X.grade.cat.as_ordered()), y)
    assert_allclose(jitree.from_lightgbm(theirs).predict(X), theirs.predict(X), 1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"linear_tree": True}, "linear trees"),
        ({"zero_as_missing": True}, "zero_as_missing"),
        ({"reg_sqrt": True}, "objective 'regression sqrt'"),
        ({"objective": lambda y, f: (f - y, np.ones_like(y))}, "objective 'custom'"),
    ],
)
def test_lightgbm_models_that_cannot_be_matched(lightgbm, options, message):
    X, y = houses()
    with pytest.raises(ValueError, match=f"from_lightgbm cannot match .*{message}"):
        jitree.from_lightgbm(lightgbm.LGBMRegressor(n_estimators=20, verbose=-1, **options).fit(X, y))


@pytest.mark.parametrize(
    ("n_classes", "options"),
    [
        *((0, {"objective": name}) for name in ("reg:absoluteerror", "count:poisson", "reg:gamma", "reg:tweedie")),
        (0, {"objective": "reg:quantileerror", "quantile_alpha": 0.2}),
        (0, {"objective": "reg:quantileerror", "quantile_alpha": [0.45, 0.5, 0.55]}),  # Close levels' margins cross.
        (0, {"objective": "reg:pseudohubererror", "huber_slope": 2.0}),
        (0, {"booster": "dart", "rate_drop": 0.3}),
        (0, {"base_score": 7.0, "gamma": 3.0, "max_cat_to_onehot": 99}),
        (2, {"scale_pos_weight": 3}),
        (4, {}),
        (3, {"num_parallel_tree": 2, "subsample": 0.5}),
    ],
    ids=str,
)
def test_xgboost(xgboost, n_classes, options):
    X, signal = houses()
    skip_if_lacking(xgboost, options)
    kind = xgboost.XGBClassifier if n_classes else xgboost.XGBRegressor
    theirs = kind(n_estimators=8, **CATEGORICAL, **options).fit(X, target(signal, n_classes))
    assert_alike(ours := imported(xgboost, theirs), theirs, 1e-5)
    assert "<svg" in str(jitree.export_svg(ours[0])) and len(jitree.export_rules(ours[0])) == ours[0].get_n_leaves()


def test_an_imported_model_has_its_librarys_loss(xgboost, lightgbm):
    X, signal = houses()
    X = X[["rooms"]]
    y = expit(signal)
    peers = [
        (lightgbm.LGBMRegressor(objective="huber", alpha=0.25), HuberLoss(0.25)),
        (lightgbm.LGBMRegressor(objective="gamma"), GammaLoss()),
        (lightgbm.LGBMRegressor(objective="cross_entropy"), FractionalLogLoss()),
        (xgboost.XGBRegressor(objective="reg:pseudohubererror", huber_slope=0.25), HuberLoss(0.25)),
        (xgboost.XGBRegressor(objective="reg:gamma"), GammaLoss()),
        (xgboost.XGBRegressor(objective="reg:logistic"), FractionalLogLoss()),
    ]
    for theirs, loss in peers:
        convert = jitree.from_xgboost if isinstance(theirs, xgboost.XGBModel) else jitree.from_lightgbm
        assert inside(convert(theirs.set_params(n_estimators=2).fit(X, y))).loss == loss


def test_xgboost_models_of_several_targets_are_refused(xgboost):
    X, y = houses()
    theirs = xgboost.XGBRegressor(n_estimators=2).fit(X[["rooms"]], np.column_stack([y, -y]))
    with pytest.raises(ValueError, match="from_xgboost cannot match a model of several targets"):
        jitree.from_xgboost(theirs)


def test_xgboosts_trees_are_shown_as_they_decide(xgboost):
    X = pd.DataFrame({"day": np.repeat([1, 2, 3], 20)})
    tree = jitree.from_xgboost(xgboost.XGBRegressor(n_estimators=1, tree_method="hist").fit(X, X.day >= 2))[0]
    assert "day <= 1.9999999\n" in jitree.export_text(tree)
    assert "66.7% of weight" in jitree.export_svg(tree) and "samples" not in jitree.export_graphviz(
        tree, proportion=True
    )


def test_xgboosts_best_iteration_files_and_shap_values(xgboost, tmp_path):
    X, y = houses()
    X_val, y_val = houses(200, 2)
    theirs = xgboost.XGBRegressor(learning_rate=0.9, early_stopping_rounds=3, **CATEGORICAL)
    theirs.fit(X, y, eval_set=[(X_val, y_val)], verbose=False).save_model(tmp_path / "model.json")
    for source in theirs, tmp_path / "model.json":
        ours = imported(xgboost, source)
        assert ours.n_estimators_ == theirs.best_iteration + 1
        assert_alike(ours, theirs, 1e-5)
    booster = theirs.get_booster()
    rows = xgboost.DMatrix(X_val, enable_categorical=True)
    ours = imported(xgboost, booster)
    assert_allclose(ours.predict(X_val), booster.predict(rows), atol=1e-5)
    assert_allclose(
        jitree.shap_values(ours, X_val).values, booster.predict(rows, pred_contribs=True)[:, :-1], atol=1e-4
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"booster": "gblinear"}, "gblinear"),
        ({"objective": "survival:cox"}, "survival:cox"),
    ],
)
def test_xgboost_models_that_cannot_be_matched(xgboost, options, message):
    skip_if_lacking(xgboost, options)
    X, y = houses()
    with pytest.raises(ValueError, match=f"from_xgboost cannot match .*{message}"):
        jitree.from_xgboost(xgboost.XGBRegressor(n_estimators=2, **options).fit(X[["rooms"]], y))


@pytest.mark.parametrize("function", ["from_lightgbm", "from_xgboost"])
def test_what_is_no_model_is_refused(function, tmp_path):
    (tmp_path / "model").write_bytes(b'{"learner": \xff')
    with pytest.raises(ValueError, match="not a whole"):
        getattr(jitree, function)(tmp_path / "model")
    with pytest.raises(TypeError, match=f"{function} takes .*LinearRegression"):
        getattr(jitree, function)(LinearRegression())


@pytest.mark.parametrize(
    ("n_classes", "options"),
    [
        *((0, {"loss": name}) for name in ("squared_error", "poisson", "gamma")),
        (0, {"loss": "quantile", "quantile": 0.3}),
        (2, {"early_stopping": True, "categorical_features": ["grade", "town", "rooms"]}),
        (3, {}),
    ],
    ids=str,
)
def test_scikit_learns_binned_booster(n_classes, options):
    X, signal = houses()
    kind = ensemble.HistGradientBoostingClassifier if n_classes else ensemble.HistGradientBoostingRegressor
    theirs = kind(max_iter=5, **options).fit(X, target(signal, n_classes))
    assert_alike(jitree.from_sklearn(theirs), theirs, 1e-12)


@pytest.mark.parametrize(
    ("n_classes", "options"),
    [(0, {"loss": "huber"}), (0, {"init": "zero"}), (2, {"loss": "exponential"}), (3, {})],
    ids=str,
)
def test_scikit_learns_exact_booster(n_classes, options):
    X, signal = houses(gaps=0)
    kind = ensemble.GradientBoostingClassifier if n_classes else ensemble.GradientBoostingRegressor
    theirs = kind(n_estimators=8, **options).fit(X.select_dtypes(float), target(signal, n_classes))
    assert_alike(jitree.from_sklearn(theirs), theirs, 1e-12, gaps=0)


def test_a_start_that_differs_by_row_is_refused():
    theirs = ensemble.GradientBoostingRegressor(n_estimators=2, init=LinearRegression()).fit(np.eye(4), range(4))
    with pytest.raises(ValueError, match="cannot match init=LinearRegression"):
        jitree.from_sklearn(theirs)


@pytest.mark.parametrize(
    "kind", [ensemble.GradientBoostingRegressor, ensemble.RandomForestRegressor, jitree.BoostedTreesRegressor]
)
def test_a_search_gives_its_best_model(kind):
    X, y = houses(100, gaps=0)
    search = GridSearchCV(kind(n_estimators=3), {"max_depth": [1, 3]}, cv=2).fit(X := X.select_dtypes(float), y)
    assert_allclose(jitree.from_sklearn(search).predict(X), search.predict(X), 1e-12)
    with warnings.catch_warnings(action="ignore"), pytest.raises(ValueError, match="refit=True"):
        jitree.from_sklearn(GridSearchCV(kind(n_estimators=1), {}, cv=2, refit=False).fit(X, y))
