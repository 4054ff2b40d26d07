"""Boosted trees' pairs of id columns: when they are kept, what a model stores of them, and the tools on them."""

import io
import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jitree
from jitree.data.category_pairs import OTHER, RARE
from jitree.growing.boosting import category_pairs
from jitree.storage import container
from tests.support.everyone import inside
from tests.support.ratings import new_rows, paired, ratings
from tests.support.shipped import answers

pytestmark = pytest.mark.filterwarnings("ignore::jitree.DataWarning")
PAIR = ("user", "item")


def booster(**parameters):
    return jitree.BoostedTreesRegressor(**{"style": "deep", "learning_rate": 0.2, "random_state": 0} | parameters)


def pairs_of(model):
    return model.settings_.get("category_pairs", [])


def pair_values(model, X):
    """Return each row's category in the model's last feature."""
    fitted = inside(model)
    categories = fitted.features.schema.columns[-1].categories
    return [categories[int(code)] for code in fitted.encode(X)[:, -1]]


def test_a_pair_that_matters_is_found_and_lowers_the_error():
    X, y = ratings()
    X["shop"] = pd.Categorical(np.random.default_rng(0).integers(40, size=len(X)))
    later, truth = ratings(seed=2)
    later["shop"] = X["shop"]
    model = booster().fit(X, y)
    assert pairs_of(model) == [PAIR]
    assert model.columns_.loc["item", "features"] == ["item", "user & item"]
    assert 1 - model.score(later, truth) < 0.9 * (1 - booster(category_pairs=[]).fit(X, y).score(later, truth))
    alike = jitree.BoostedTreesRegressor(**model.settings_, random_state=0).fit(X, y)
    assert alike.score(later, truth) == pytest.approx(model.score(later, truth), abs=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_a_pair_that_does_not_matter_changes_no_bit(seed):
    X, y = ratings(seed=seed, pair_effect=0)
    state = np.random.RandomState
    model = booster(random_state=state(seed)).fit(X, y)
    assert_array_equal(model.predict(X), booster(random_state=state(seed), category_pairs=[]).fit(X, y).predict(X))


def test_copies_of_rows_do_not_make_a_pair_seem_to_matter():
    """Chance still keeps the pair of about one such table in six."""
    rows = np.repeat(np.arange(600), 6)
    tables = [ratings(600, seed, pair_effect=0) for seed in range(6)]
    assert sum(bool(pairs_of(booster().fit(X.iloc[rows], y[rows]))) for X, y in tables) <= 2


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_estimators": 3},
        {"max_depth": 1},
        {"max_leaf_nodes": 2},
        {"column_types": {"item": "number"}},
        {"interaction_cst": "no_interactions"},
        {"interaction_cst": [["user", "price"]]},
    ],
    ids=str,
)
def test_no_pair_is_tried(parameters, monkeypatch):
    monkeypatch.setattr(category_pairs, "_trial_tables", None)
    assert booster(**parameters)._read(*ratings(), None).features.is_identity


def test_a_column_that_another_decides_is_not_paired_with_it(monkeypatch):
    monkeypatch.setattr(category_pairs, "_trial_tables", None)
    X, y = ratings()
    X["item"] = X["user"].map(lambda user: f"team {int(user[1:]) // 2}", na_action="ignore")
    assert not pairs_of(booster(learning_rate=0.8).fit(X.assign(alias="@" + X["user"]), y))


@pytest.mark.parametrize(
    "parameters",
    [
        {"loss": "quantile", "quantile": [0.1, 0.8]},
        {"loss": "huber"},
        {"interaction_cst": "pairwise"},
        {"loss": "poisson", "offset": "price"},
        {"loss": lambda y, margin: (margin - y, np.ones(len(y)))},
        {"interaction_cst": [PAIR]},
    ],
    ids=lambda parameters: " ".join(parameters),
)
def test_pairs_are_found_under_other_settings(parameters):
    X, y = ratings(gaps=0)
    X["price"] *= -0.5
    y = np.exp(y / 2) if "offset" in parameters else y
    assert booster(**parameters)._read(X, y, None).features.schema.names[3:] == ["user & item"]


def test_a_rare_class_or_count_does_not_stop_the_trial():
    X, _ = ratings(1500)
    y = (X.index == 0).astype(int)
    assert not pairs_of(booster(loss="poisson", learning_rate=0.8).fit(X, y))
    assert not pairs_of(jitree.BoostedTreesClassifier(style="deep", learning_rate=0.8, random_state=0).fit(X, y))


def test_quantiles_intervals_and_selection_take_pairs():
    X, y = ratings()
    given = {"n_estimators": 6, "learning_rate": 0.5, "category_pairs": [PAIR]}
    band = booster(loss="quantile", quantile=[0.1, 0.9], **given).fit(X, y)
    later, truth = ratings(seed=2)
    calibrated = jitree.calibrate(booster(**given).fit(X, y), X, y)
    for low, high in band.predict(later).T, calibrated.predict_interval(later, 0.8).T:
        assert np.mean((low <= truth) & (truth <= high)) == pytest.approx(0.8, abs=0.04)
    assert jitree.select_features(booster(**given), X, y, n_repeats=4, alpha=0.2)["selected"].all()


def test_a_monotonic_constraint_holds():
    X, y = ratings()
    model = booster(monotonic_cst={"price": -1}).fit(X, y)
    assert pairs_of(model) == [PAIR]
    curves = np.array([model.predict(new_rows().assign(price=price)) for price in np.linspace(-3, 3, 25)])
    assert (np.diff(curves, axis=0) <= 0).all() and (curves[0] > curves[-1]).all()


@pytest.mark.parametrize("seed", range(24))
def test_each_category_of_a_pair_has_five_rows_or_none(seed):
    rng = np.random.default_rng(seed)
    n_rows = rng.integers(5, 120)
    X = pd.DataFrame(rng.integers(rng.integers(2, 7), size=(n_rows, 2)), columns=PAIR).mask(
        rng.random((n_rows, 2)) < 0.05
    )
    X = X.astype("category").assign(price=rng.normal(size=n_rows))
    groups = rng.integers(n_rows, size=n_rows) if seed % 2 else np.arange(n_rows)
    weights = (rng.random(n_rows) < 0.9) | (np.arange(n_rows) < 5)
    training = booster(category_pairs=[PAIR])._read(X, X["price"], weights, groups)
    rows = X[list(PAIR)].assign(group=groups, code=training.X[:, -1])[weights].drop_duplicates()
    assert rows["code"].value_counts().min() >= min(5, len(rows))


def test_rows_have_the_categories_that_counting_their_pairs_gives():
    def pairs_in(X):
        return [tuple(None if pd.isna(cell) else cell for cell in row) for row in X[list(PAIR)].to_numpy(object)]

    counts = Counter(pairs_in(ratings()[0]))
    expected = [pair if counts[pair] >= 5 else RARE if counts[pair] >= 2 else OTHER for pair in pairs_in(new_rows())]
    assert pair_values(paired(), new_rows()) == expected
    assert {RARE, OTHER} < set(expected)


def test_the_stored_pairs_do_not_depend_on_the_targets():
    X, y = ratings()
    other = booster(n_estimators=2, category_pairs=[PAIR]).fit(X, y[::-1])
    assert inside(other).features.to_state() == inside(paired()).features.to_state()


def test_the_pairs_of_a_column_that_no_tree_tests_are_not_stored(tmp_path):
    X, _ = ratings(gaps=0)
    is_odd = X["user"].str[1:].astype(int) % 2
    X["user"] = is_odd.astype("category")
    model = booster(n_estimators=1, max_depth=1, max_features=1.0, style="plain", category_pairs=[PAIR]).fit(X, is_odd)
    assert inside(model).features.to_state()[-1]["parameters"] == {"common": [], "rare": []}
    jitree.save(model, tmp_path / "model")
    assert_array_equal(jitree.load(tmp_path / "model").predict(X[["price", "user"]]), model.predict(X))


@pytest.mark.parametrize("n_classes", [0, 3])
def test_every_way_of_scoring_agrees(n_classes, tmp_path):
    model = paired(n_classes)
    X = new_rows()
    expected = answers(model, X)
    jitree.save(model, tmp_path / "model")
    for restored in jitree.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(answers(restored, X), expected)
        assert pairs_of(restored) == [PAIR]
    assert_array_equal(answers(model, X[:9]), expected[:9])
    one_row = model.predict_proba_one if n_classes else model.predict_one
    found = [one_row(row) for row in X.to_dict("records")]
    assert_allclose(pd.DataFrame(found).to_numpy().reshape(expected.shape), expected, 1e-14)
    X.to_parquet(tmp_path / "rows.parquet")
    jitree.score_parquet(model, tmp_path / "rows.parquet", tmp_path / "scores.parquet")
    assert_array_equal(pd.read_parquet(tmp_path / "scores.parquet")["prediction"], model.predict(X))


@pytest.mark.parametrize("keys", [[-1], [10**15], [200], [1.0], ["1"], [1, 1], None, "ab", {}], ids=str)
def test_a_file_with_damaged_pairs_is_refused(keys, tmp_path):
    path = tmp_path / "model"
    jitree.save(paired(), path)
    state = container.read_state(io.BytesIO(path.read_bytes()))
    state["features"][-1]["parameters"]["rare"] = keys
    path.write_bytes(container.to_bytes(state))
    with pytest.raises(ValueError, match="damaged"):
        jitree.load(path)


def test_a_pairs_credit_goes_to_its_columns_in_halves():
    model = paired()
    X = new_rows()[:20]
    by_feature = jitree.shap_values(model, X, by="feature")
    assert by_feature.feature_names == ["price", "user", "item", "user & item"]
    values = by_feature.values
    assert_allclose(jitree.shap_values(model, X).values, values[:, :3] + values[:, 3:] * [0, 0.5, 0.5], atol=1e-12)
    assert_allclose(by_feature.base_values + values.sum(axis=1), model.predict(X))
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_partial_dependence_on_a_column_moves_its_pair():
    X = new_rows()
    curve = jitree.partial_dependence(paired(), X, "user")
    user = curve.index[0]
    assert curve.loc[user].item() == pytest.approx(paired().predict(X.assign(user=user)).mean())


def test_a_test_on_a_pair_is_in_the_users_terms():
    tree = paired()[0]
    test = tree.tree_.test(0)
    assert (test.feature, test.column) == ("user & item", 1)
    assert ("u0", 30) in test.categories
    assert jitree.export_text(tree).startswith("|--- user & item not in {u1 & 42, u1 & 46, ")


def test_a_warm_start_and_tuning_keep_the_pairs():
    X, y = ratings()
    model = booster(warm_start=True).fit(X, y)
    n_rounds = model.n_estimators_
    assert pairs_of(model.set_params(n_estimators=n_rounds + 3).fit(*ratings(seed=3))) == [PAIR]
    assert pairs_of(jitree.tune(booster(), X, y, grid={"max_leaf_nodes": [8]})) == [PAIR]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"category_pairs": PAIR}, "a list of pairs of columns.*the item 'user'"),
        ({"category_pairs": [("user", "itme")]}, "category_pairs.*'itme'"),
        ({"category_pairs": [("user", 1)]}, "'user' with itself"),
        ({"category_pairs": [("user", "price")]}, "'price', which is not read as unordered categories"),
        ({"category_pairs": [PAIR], "interaction_cst": [["user"]]}, "'user' and 'item', which interaction_cst"),
    ],
)
def test_bad_pairs_are_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        booster(**parameters).fit(*ratings(100))
