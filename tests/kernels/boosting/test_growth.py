"""Every split and leaf of a fit, checked against the slow implementation in `plain`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jitree.growing.boosting.learner import BoostingLearner
from tests.kernels.boosting import plain
from tests.support.everyone import answers
from tests.support.random_tables import categories, uneven
from tests.support.shipped import base_scores


@pytest.fixture(autouse=True)
def pinball_loss_alone(monkeypatch):
    """A quantile is boosted with no location and no shift, as on a table too small to cross-fit."""
    monkeypatch.setattr(BoostingLearner, "can_cross_fit", False)


def margins_of(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def mixed(rng, n_rows, missing=0.1):
    """A table and a noisy signal. The columns fill more than one group, and each value gets a bin of its own."""
    X = categories(rng, n_rows, missing=missing).astype({"x": float})
    for place, size in enumerate((2, 5, 12, 30, 1)):
        X[f"n{place}"] = np.where(rng.random(n_rows) < missing * (place % 2), np.nan, rng.integers(0, size, n_rows) / 4)
    signal = np.sin(X.x / 3) + X.c3.cat.codes % 3 + 2 * X.n1.isna() + X.n2 * (X.c1 == "v000001")
    return X, signal.to_numpy() + rng.normal(size=n_rows)


def check_splits(tree, reaches, X, g, h, settings):
    """Check leaf-wise growth: each split was the best that any leaf had at the time. `reaches` is (rows, nodes)."""
    chance_gain = (g * g).sum() / h.sum()
    l2 = settings["l2_regularization"]
    slack = 1e-4 * chance_gain + 1e-5 * (g * g / h).sum()
    best = np.zeros(reaches.shape[1])
    for node, depth in enumerate(tree.compute_node_depths() - 1):
        if depth != settings["max_depth"]:
            rows = reaches[:, node]
            best[node] = plain.best_gain(X[rows], g[rows], h[rows], l2, settings["min_samples_leaf"], chance_gain)
    frontier = {0}
    left = tree.children_left
    # Children are numbered in the order in which their parents were split.
    for node in sorted(np.flatnonzero(left >= 0), key=lambda node: left[node]):
        rows = reaches[:, node]
        raw_gain = plain.gain(g[rows], h[rows], reaches[rows, left[node]], l2)
        gain = plain.penalised(X[rows].iloc[:, tree.feature[node]], raw_gain, chance_gain)
        assert gain == pytest.approx(max(best[leaf] for leaf in frontier), abs=slack)
        frontier.remove(node)
        frontier |= {left[node], left[node] + 1}
    assert len(frontier) == settings["max_leaf_nodes"] or max(best[leaf] for leaf in frontier) < slack


def max_step(name):
    if "classes" in name or name == "shares":
        return 3
    return 2 if plain.power_of(name) else np.inf


def replay(name, model, X, y, weights, checks_splits=True):
    """Follow a fit tree by tree, and check each leaf's value and size, and perhaps each split."""
    has_weight = weights > 0
    X = X[has_weight]
    y = y[has_weight]
    weights = weights[has_weight]
    settings = model.settings_
    l2 = settings["l2_regularization"]
    start = np.log(np.average(y, weights=weights)) if plain.power_of(name) else base_scores(model)
    margins = np.tile(start, (len(y), 1))
    for number, member in enumerate(model.estimators_):
        margin = number % margins.shape[1]
        if margin == 0:
            gradients, hessians = plain.derivatives(name, margins, y)
        g = weights * gradients[:, margin]
        h = weights * hessians[:, margin]
        reaches = member.decision_path(X).toarray().astype(bool)
        tree = member.tree_
        if checks_splits:
            check_splits(tree, reaches, X, g, h, settings)
        for leaf in np.flatnonzero(tree.feature < 0):
            rows = reaches[:, leaf]
            step = -g[rows].sum() / (h[rows].sum() + l2)
            if level := plain.level_of(name):
                residuals = (y - margins[:, 0])[rows]
                distances = abs(y - base_scores(model)[0])
                far = 5 * np.median(distances[distances > 0])
                limit = max(far, abs(margins[rows] - base_scores(model)).mean())
                step = plain.quantile_step(residuals, weights[rows], level)
                step = plain.supported_step(step, residuals, limit, max(np.mean(distances > far), 1 / len(y)))
                step *= weights[rows].sum() / (weights[rows].sum() + l2)
            value = np.clip(step * settings["learning_rate"], -max_step(name), max_step(name))
            assert tree.value[leaf, 0, 0] == pytest.approx(value, 1e-4, 1e-6)
            assert tree.n_node_samples[leaf] == rows.sum() >= settings["min_samples_leaf"]
            assert tree.weighted_n_node_samples[leaf] == pytest.approx(weights[rows].sum())
        margins[:, margin] += member.predict(X)
    if plain.power_of(name):
        margins += np.log(weights @ y / (weights @ np.exp(margins)))
    assert_allclose(margins_of(model, X).reshape(margins.shape), margins, atol=1e-12)


@pytest.mark.parametrize("name", plain.LOSSES)
@pytest.mark.parametrize(
    "limits", [{"l2_regularization": 0.0}, {"l2_regularization": 3.0, "min_samples_leaf": 12, "max_depth": 3}], ids=len
)
def test_each_split_and_leaf(name, limits, rng):
    X, signal = mixed(rng, 150)
    y = plain.targets(name, signal, rng)
    weights = uneven(rng, 150) if len(limits) > 1 else np.ones(150)
    sizes = {"n_estimators": 1 if name == "four classes" else 2, "max_leaf_nodes": 6, "learning_rate": 0.7}
    replay(name, plain.booster(name, max_samples=1.0, **sizes, **limits).fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("name", ["four classes", "squared", "quantile"])
def test_all_the_rows_set_the_leaves_of_a_tree_that_a_sample_shaped(name, rng):
    X, signal = mixed(rng, 500)
    y = plain.targets(name, signal, rng)
    weights = uneven(rng, 500)
    model = plain.booster(name, n_estimators=3, max_samples=0.3, max_features=3).fit(X, y, weights)
    replay(name, model, X, y, weights, checks_splits=False)


@pytest.mark.parametrize("n_leaves", [9, 256, 257])
def test_a_tree_of_cuts_finds_the_leaves_of_several_blocks_of_rows(n_leaves, rng):
    """Up to 256 leaves, the kernels replay the splits on all the rows, and beyond that they partition."""
    X, signal = mixed(rng, 2500)
    X = X.select_dtypes("number")
    model = plain.booster("squared", n_estimators=2, max_samples=0.6, max_leaf_nodes=n_leaves).fit(X, signal)
    assert model[0].get_n_leaves() == n_leaves
    replay("squared", model, X, signal, np.ones(len(X)), checks_splits=False)


@pytest.mark.parametrize("name", ["absolute", "quantile"])
def test_a_long_step_needs_the_support_of_several_rows(name, rng):
    X, signal = mixed(rng, 200)
    y = signal + 1000 * (X.n2 > 2.4).to_numpy() + 10 ** rng.uniform(2, 5, 200) * (rng.random(200) < 0.2)
    model = plain.booster(name, n_estimators=6, learning_rate=0.5, max_leaf_nodes=30).fit(X, y)
    replay(name, model, X, y, np.ones(200), checks_splits=False)


def test_a_table_of_several_shards_on_threads(rng):
    X, signal = mixed(rng, 20_000)
    model = plain.booster("squared", n_estimators=1, max_samples=1.0, max_leaf_nodes=4).fit(X, signal)
    replay("squared", model, X, signal, np.ones(len(X)))


@pytest.mark.parametrize("name", ["two classes", "four classes", "quantile", "tweedie"])
@pytest.mark.parametrize("shape", [(20_000, 0, 4), (3000, 80, 4), (300, 0, None)], ids=["long", "wide", "sized"])
def test_threads_change_no_bit(name, shape, rng):
    n_rows, n_more, n_rounds = shape
    X, signal = mixed(rng, n_rows)
    X = pd.concat([X, pd.DataFrame(rng.normal(size=(n_rows, n_more))).add_prefix("more")], axis=1)
    X["town"] = pd.Categorical(rng.integers(0, 100, n_rows))
    y = plain.targets(name, signal, rng)
    one, many = (plain.booster(name, n_estimators=n_rounds, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, -1))
    assert_array_equal(answers(one, X), answers(many, X))
    assert one.history_.equals(many.history_)


def test_rows_are_drawn_without_bias(rng):
    """Large gradients are drawn more often. Left uncorrected, that would move the cut towards where they are."""
    x = rng.integers(0, 100, 40_000)
    y = (x >= 30) + rng.normal(size=len(x)) * 0.1 + (x >= 70) * (rng.exponential(size=len(x)) - 1) * 4
    for seed in range(3):
        model = plain.booster("squared", n_estimators=1, max_leaf_nodes=2, max_samples=0.2, random_state=seed)
        assert abs(model.fit(x[:, None], y)[0].tree_.threshold[0] - 29.5) <= 2


@pytest.mark.parametrize("name", ["two classes", "squared", "absolute", "poisson"])
def test_monotonic_constraints_hold_in_every_tree(name, rng):
    X, signal = mixed(rng, 600)
    model = plain.booster(name, n_estimators=20, learning_rate=0.5, monotonic_cst={"x": 1, "n2": -1})
    model.fit(X, plain.targets(name, signal + X.x.to_numpy() / 9, rng))
    for column, sign, values in ("x", 1, np.arange(20.0)), ("n2", -1, np.arange(12) / 4):
        grid = X[:50].loc[np.repeat(range(50), len(values))].assign(**{column: np.tile(values, 50)})
        changes = sign * np.diff(margins_of(model, grid).reshape(50, -1))
        assert changes.min() >= -1e-12 and (sign < 0 or changes.max() > 0.1)


@pytest.mark.parametrize("max_bins", [2, 16, 255])
def test_bins_hold_about_equal_numbers_of_rows_and_a_common_value_has_its_own(max_bins, rng):
    x = np.append(rng.lognormal(size=5100), np.ones(3000 * (max_bins > 2)))
    model = plain.booster("squared", n_estimators=1, max_bins=max_bins, max_leaf_nodes=999, max_samples=1.0)
    model.set_params(l2_regularization=0.0).fit(x[:, None], x.argsort().argsort() * (x != 1))
    counts = np.unique(model.apply(x[:, None]), return_counts=True)[1]
    assert 0.85 * max_bins <= len(counts) <= max_bins
    assert np.sort(counts)[-2] < 2 * 5100 / (max_bins - 1)
    assert max_bins == 2 or counts.max() < 3000 + 5100 / (max_bins - 1)
