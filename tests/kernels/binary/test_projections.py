"""Oblique and surrogate tests on awkward tables, against a plain walk of the finished tree."""

import numpy as np
import pandas as pd
import pytest

import jitree
from jitree.model.scorers import partitioned
from tests.support.everyone import inside

pytestmark = pytest.mark.filterwarnings("ignore::jitree.DataWarning")


def awkward_table(seed, n=None):
    """Return a table of numerically awkward columns, a numeric target and weights. An odd seed adds missing values."""
    rng = np.random.default_rng(seed)
    n = n or int(rng.choice([12, 40, 400]))
    X = pd.DataFrame(
        {
            "smooth": rng.normal(size=n),
            "whole": rng.integers(0, 4, n),
            "offset": 1e15 + rng.integers(0, 9, n),
            "skewed": np.exp(8 * rng.normal(size=n)),
            "endless": rng.choice([-np.inf, 1, 2, 3, 1e308, np.inf], n, p=[0.02, 0.3, 0.3, 0.34, 0.02, 0.02]),
            "constant": 0.1,
            "letter": rng.choice(list("abcdefg"), n),
            "flag": rng.choice(["no", "yes"], n),
        }
    )
    score = X.smooth + X.whole / 2 + (X.letter < "c") + rng.normal(size=n) / 2
    weights = rng.choice([0.3, 1, 2.5], n) if seed % 3 else np.ones(n)
    missing_share = 0.1 if seed % 2 else 0.0
    return X.mask(rng.random(X.shape) < missing_share), score.to_numpy(), weights


def cases(score):
    """Yield (estimator suffix, criterion, target) for every kind of node summary."""
    classes = np.digitize(score, np.quantile(score, [0.2, 0.5, 0.7]))
    yield "Classifier", "gini", classes > 1
    yield "Classifier", "gini", classes
    yield "Classifier", "entropy", classes
    yield "Classifier", "gini", np.column_stack([classes, classes % 2])
    yield "Regressor", "squared_error", score
    yield "Regressor", "squared_error", np.column_stack([score, classes])
    yield "Regressor", "poisson", classes + 1.0
    yield "Regressor", "absolute_error", score
    yield "Regressor", "absolute_error", np.column_stack([score, classes])


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("family", ["ObliqueTree", "ObliqueForest", "DecisionTree", "RandomForest", "ExtraTrees"])
def test_prediction_routes_training_rows_as_the_grower_did(family, seed):
    X, score, weights = awkward_table(seed)
    options = {
        "min_samples_leaf": 1 if seed % 4 < 2 else 2,
        "max_features": None if seed < 4 else 3,
        "random_state": seed,
    }
    if seed % 3 == 2:
        options["max_leaf_nodes"] = 9
    if "Oblique" not in family:
        options |= {"missing": "surrogate", "categorical_split": "one_vs_rest" if seed % 3 == 1 else "subset"}
    if not family.endswith("Tree"):
        options |= {"n_estimators": 2, "bootstrap": False}
    for task, criterion, y in cases(score):
        model = getattr(jitree, family + task)(criterion=criterion, **options).fit(X, y, weights)
        for estimator in getattr(model, "estimators_", [model]):
            tree = estimator.tree_
            ends = estimator.apply(X)
            leaves = tree.feature < 0
            assert np.array_equal(np.bincount(ends, minlength=tree.node_count)[leaves], tree.n_node_samples[leaves])
            assert np.allclose(np.bincount(ends, weights)[leaves], tree.weighted_n_node_samples[leaves])
            assert tree.n_node_samples.min() >= options["min_samples_leaf"]


def loss(y, weights):
    return weights @ ((y - np.average(y, 0, weights)) ** 2).sum(1)


def best_loss(x, y, weights):
    return min(sum(loss(y[side], weights[side]) for side in (x <= cut, x > cut)) for cut in np.unique(x)[:-1])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", [jitree.ObliqueTreeClassifier, jitree.ObliqueForestRegressor])
def test_a_projection_is_cut_at_its_best_place_and_beats_every_column(kind, seed):
    rng = np.random.default_rng(seed)
    n = [30, 150, 300][seed % 3]
    X = rng.standard_t(3, (n, 3)).round(seed)
    weights = rng.uniform(0.5, 2, n)
    class_edges = [0, 2] if seed % 2 else [0]
    y = np.digitize(X.sum(1) + rng.normal(size=n) / 2, class_edges)
    forest = {"n_estimators": 1, "bootstrap": False, "n_projections": 40} if "Forest" in kind.__name__ else {}
    model = kind(max_depth=1, max_features=None, random_state=0, **forest).fit(X, y, weights)
    test = inside(model).trees[0].splits.test(0)
    assert test.kind == "oblique"
    responses = y[:, None] if forest else np.eye(3)[y]
    sums = sum(term.weight * (X[:, term.column] - term.centre) for term in test.terms)
    left = sums <= test.threshold
    found = sum(loss(responses[side], weights[side]) for side in (left, ~left))
    assert found == pytest.approx(best_loss(sums, responses, weights))
    assert test.threshold == sums[left].max() / 2 + sums[~left].min() / 2
    assert found < min(best_loss(x, responses, weights) for x in X.T)


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson"])
def test_every_criterion_finds_a_slanted_step(criterion):
    X = np.random.default_rng(0).normal(size=(500, 3))
    y = 1.0 + 5 * (X.sum(1) > 0.5)
    assert jitree.ObliqueTreeRegressor(criterion=criterion, max_depth=1).fit(X, y).score(X, y) > 0.85


def test_a_regression_test_is_the_ridge_solution():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4)) @ rng.normal(size=(4, 4))
    weights = rng.uniform(0.5, 2, 300)
    y = X @ [1, -1, 2, 1.5] + rng.normal(size=300)
    terms = jitree.ObliqueTreeRegressor(max_depth=1, regularization=0.3).fit(X, y, weights).tree_.test(0).terms
    shares = weights / weights.sum()
    spread = shares @ abs(X - shares @ X)
    Z = (X - shares @ X) / spread
    expected = np.linalg.solve(Z.T * shares @ Z + 0.3 * np.eye(4), Z.T * shares @ y) / spread
    ratios = [term.weight / expected[term.column] for term in terms]
    assert len(terms) == 4 and np.allclose(ratios, ratios[0])


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("family", ["ObliqueTree", "ObliqueForest", "RandomForest"])
def test_the_batch_scorer_gives_the_bits_of_one_row_at_a_time(family, seed, monkeypatch):
    monkeypatch.setattr(partitioned, "_CELLS_PER_CHUNK", 1)
    X, score, weights = awkward_table(seed, 400)
    asked = pd.concat([X, awkward_table(seed + 2, 701)[0]])
    options = {} if "Oblique" in family else {"missing": "surrogate"}
    if "Forest" in family:
        options["n_estimators"] = 3
    for task, criterion, y in cases(score):
        model = getattr(jitree, family + task)(criterion=criterion, min_samples_leaf=2, random_state=0, **options)
        taken = inside(model.fit(X, y, weights))
        encoded = taken.encode(asked)
        for table in encoded, np.ascontiguousarray(encoded.clip(-1e30, 1e30), np.float32):
            few_rows = np.array_split(table, 2 * len(table) // partitioned.FEWEST_ROWS)
            for answer in taken.values, taken.ends:
                assert np.array_equal(answer(table), np.concatenate([answer(rows) for rows in few_rows]))


def best_agreement(x, left, weights):
    """Return the most weight that any test on this column sends the way of `left`."""
    known = x.notna().to_numpy()
    x = x.to_numpy()[known]
    left = left[known]
    weights = weights[known]
    if x.dtype == object:
        return sum(max(weights[(x == value) & side].sum() for side in (left, ~left)) for value in set(x))
    cuts = [x <= cut for cut in np.unique(x) if 2 <= np.sum(x <= cut) <= len(x) - 2]
    return max((weights[below == side].sum() for below in cuts for side in (left, ~left)), default=0)


@pytest.mark.parametrize("seed", range(12))
def test_surrogates_are_the_best_that_beat_the_majority(seed):
    X, score, weights = awkward_table(seed, 60)
    X = X.assign(rough=np.round(score / 3), noisy=score + np.random.default_rng(seed).normal(size=60) * 3)
    model = jitree.DecisionTreeRegressor(missing="surrogate", max_depth=1).fit(X, score, weights)
    test = model.tree_.test(0)
    known = X.iloc[:, test.column].notna().to_numpy()
    left = model.apply(X[known]) == 1
    shares = weights[known] / weights[known].sum()
    majority = max(shares[left].sum(), shares[~left].sum())
    found = [best_agreement(x, left, shares) for _, x in X[known].drop(columns=X.columns[test.column]).items()]
    expected = sorted((agreement for agreement in found if agreement > majority + 1e-9), reverse=True)[:5]
    assert [surrogate.agreement for surrogate in test.surrogates] == pytest.approx(expected)
