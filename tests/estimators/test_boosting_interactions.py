"""`interaction_cst`, checked on every path of every tree."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import jitree
from jitree import BoostedTreesClassifier, BoostedTreesRegressor
from jitree.data.features import Feature, FeatureMap
from jitree.data.schema import Schema
from jitree.growing.boosting.interactions import path_rule
from tests.support.reviews import noise, with_word


def inputs_on_paths(model):
    """The sets of input columns that the paths from a root to a leaf test."""
    features = model._fitted().features
    found = set()
    for tree in model._fitted().trees:
        stack = [(0, frozenset())]
        while stack:
            node, tested = stack.pop()
            left = tree.splits.link[node]
            if left < 0:
                found.add(tested)
            else:
                tested |= set(features[int(tree.feature[node])].sources)
                stack += [(left, tested), (left + 1, tested)]
    return found


def obeys(model, sets):
    return all(any(path <= set(own) for own in sets) for path in inputs_on_paths(model))


def entangled(rng, n_rows=500, n_columns=10):
    X = rng.normal(size=(n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < 0.7)
    return X, (X * np.roll(X, 1, axis=1)).sum(axis=1) + X.sum(axis=1)


@pytest.mark.parametrize("seed", range(12))
def test_every_path_stays_in_one_set(seed):
    rng = np.random.default_rng(seed)
    X, y = entangled(rng)
    sets = [set(rng.choice(10, rng.integers(1, 5)).tolist()) for _ in range(rng.integers(1, 5))]
    sets_and_rest = [*sets, set(range(10)).difference(*sets)]
    kind = BoostedTreesClassifier if seed % 4 == 0 else BoostedTreesRegressor
    y = np.digitize(y, [-1, 1]) if seed % 4 == 0 else y
    style = ["plain", "varied", "sparing"][seed % 3]
    model = kind(n_estimators=30, max_leaf_nodes=20, min_samples_leaf=1 + seed, style=style, interaction_cst=sets)
    model.set_params(random_state=seed).fit(sparse.csr_array(X) if seed % 2 else X, y)
    assert obeys(model, sets_and_rest)
    assert max(map(len, inputs_on_paths(model))) >= min(3, max(map(len, sets_and_rest)))


@pytest.mark.parametrize(("name", "size"), [("no_interactions", 1), ("pairwise", 2)])
def test_the_two_names_equal_their_sets(rng, name, size):
    X, y = entangled(rng)
    model = BoostedTreesRegressor(n_estimators=20, style="deep", interaction_cst=name, random_state=0)
    named = model.fit(X, y).predict(X)
    assert max(map(len, inputs_on_paths(model))) == size
    assert_array_equal(
        model.set_params(interaction_cst=list(combinations(range(10), size))).fit(X, y).predict(X), named
    )


def test_one_set_of_all_the_columns_is_no_constraint(rng):
    X, y = entangled(rng)
    model = BoostedTreesRegressor(n_estimators=10, style="deep", random_state=0)
    free = model.fit(X, y).predict(X)
    for sets in ([], [range(10)]):
        assert_array_equal(model.set_params(interaction_cst=sets).fit(X, y).predict(X), free)


def test_a_node_draws_its_share_of_the_allowed_columns(rng):
    X = rng.normal(size=(300, 40))
    model = BoostedTreesRegressor(n_estimators=5, max_leaf_nodes=6, max_features=1, interaction_cst="no_interactions")
    assert all(tree.get_n_leaves() == 6 for tree in model.fit(X, X.sum(axis=1)))


def test_derived_features_follow_their_columns(rng, tmp_path):
    n_rows = 1200
    is_broken = rng.random(n_rows) < 0.4
    opened = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 24 * 400, n_rows), "h")
    shop = rng.integers(0, 40, n_rows)
    X = pd.DataFrame({"opened": opened, "closed": opened + pd.to_timedelta(rng.integers(1, 90, n_rows), "h")})
    X["note"] = with_word(rng, noise(rng, n_rows), is_broken, "broken")
    X["shop"] = [f"shop {code}" for code in shop]
    X["price"] = rng.normal(size=n_rows)
    hours = (X["closed"] - X["opened"]).dt.total_seconds() / 3600
    y = (
        (opened.hour > 12) * (opened.day_of_week > 3) * 3
        + is_broken * (shop % 2) * 3
        + hours / 30 * X["price"]
        + hours / 20
    )
    model = BoostedTreesRegressor(n_estimators=40, random_state=0)
    assert frozenset({0, 1}) <= frozenset.union(*inputs_on_paths(model.fit(X, y)))

    model.set_params(interaction_cst=[["opened"], {"note", 3}]).fit(X, y)
    assert obeys(model, [{0}, {2, 3}, {1, 4}]) and {frozenset({0}), frozenset({2, 3})} <= inputs_on_paths(model)
    assert obeys(model.set_params(interaction_cst="no_interactions").fit(X, y), [{0}, {1}, {2}, {3}, {4}])
    assert max(map(len, inputs_on_paths(model.set_params(interaction_cst="pairwise").fit(X, y)))) == 2
    jitree.save(model.set_params(interaction_cst=[{"note", "shop"}, ("price",)]), tmp_path / "model")
    assert jitree.load(tmp_path / "model").interaction_cst == model.interaction_cst


def test_a_feature_of_two_columns_needs_a_set_that_has_both():
    features = FeatureMap(Schema(4), [Feature((0,)), Feature((0, 1)), Feature((1, 2)), Feature((0, 3))])
    rules = path_rule([{0, 1}, {1, 2}, {0, 1, 2}], features, np.array([0, 1, 2, 3, -1])).interactions
    sets = np.split(rules.feature_sets, rules.feature_starts[1:-1])
    assert [own.tolist() for own in sets] == [[0, 2], [0, 2], [1, 2], [], []]


@pytest.mark.parametrize("parameters", [{"loss": "poisson"}, {"loss": "quantile", "quantile": [0.2, 0.8]}, {}])
def test_it_holds_under_other_losses_and_an_offset(rng, parameters):
    X, y = entangled(rng, 200, 5)
    model = BoostedTreesRegressor(learning_rate=0.5, offset=4, interaction_cst=[[0, 1, 4]], **parameters)
    assert obeys(model.set_params(random_state=0).fit(X, np.abs(y)), [{0, 1}, {2, 3}])


def test_without_interactions_a_column_has_one_effect_on_all_rows(rng):
    X, y = entangled(rng)
    model = BoostedTreesRegressor(n_estimators=30, interaction_cst="no_interactions").fit(X, y)
    low, high = (model.predict(np.column_stack([np.full(len(X), value), X[:, 1:]])) for value in (-2, 2))
    assert high[0] > low[0]
    assert_allclose(high - low, high[0] - low[0])


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        ("all", "'interaction_cst' parameter"),
        (["area", "age"], "list of sets of columns.*'area'"),
        ([["area", "agee"]], "'agee', which is not one of the 2 columns"),
        ([[0, 2]], "has 2, which is not one"),
        ([[True, False]], "not as a mask"),
    ],
)
def test_bad_constraints_are_refused(constraint, message):
    X = pd.DataFrame({"area": [1.5, 2, 3], "age": [3.5, 1, 2]})
    with pytest.raises(ValueError, match=message):
        BoostedTreesRegressor(n_estimators=1, interaction_cst=constraint).fit(X, [1, 2, 3])
