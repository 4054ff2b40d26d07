"""Boosted trees on a real cluster of two worker processes, which listens on loopback only."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_squared_error, roc_auc_score

import jitree
import jitree.dask
from jitree import BoostedTreesClassifier, BoostedTreesRegressor
from jitree.dask._boosting import runs
from tests.dask.conftest import PRIVATE
from tests.dask.test_dask import Fuse, assert_same_trees, is_idle, wait_until
from tests.kernels.boosting import plain
from tests.support.everyone import inside

pytestmark = pytest.mark.processes

ID_EFFECTS = np.random.default_rng(0).normal(size=2000)


def shops(n_rows, seed=0, n_ids=40):
    """Return a frame with gaps and categories, and a noisy target."""
    rng = np.random.default_rng(seed)
    ids = rng.integers(n_ids, size=n_rows)
    X = pd.DataFrame({"size": rng.normal(size=n_rows), "age": rng.normal(size=n_rows)})
    X = X.assign(town=rng.choice(["Rome", "Oslo", "Lima", "Bern"], n_rows), shop=[f"s{own}" for own in ids])
    y = X["size"] + np.sin(2 * X["age"]) * (X["town"] == "Oslo") + ID_EFFECTS[ids] + rng.normal(0, 0.5, n_rows)
    return X.assign(age=X["age"].mask(rng.random(n_rows) < 0.1)), y.to_numpy()


def spread(model, X, y, weights=None, max_rows=2000, n_partitions=5):
    """Return a copy of the model that has been fitted on the cluster."""
    frame = dd.from_pandas(X.assign(y=y, weight=weights).reset_index(drop=True), n_partitions)
    lazy_weights = None if weights is None else frame["weight"]
    return jitree.dask.fit(clone(model), frame[list(X)], frame["y"], lazy_weights, max_rows=max_rows)


def test_a_table_in_memory_or_a_small_one_gives_the_local_fit(client):
    X, y = shops(500)
    model = BoostedTreesRegressor(style="sparing", random_state=0)
    local = clone(model).fit(X, y)
    assert jitree.dask.fit(model, X, y) is model
    assert_same_trees(model, local)
    assert_same_trees(spread(model, X, y), local)


@pytest.mark.parametrize("name", [name for name in plain.LOSSES if plain.level_of(name) is None])
def test_a_sample_of_all_the_rows_gives_the_trees_of_a_fit_in_memory(client, name, monkeypatch):
    """Every row is drawn. The columns have few values, so that the pilot gives the same bins."""
    monkeypatch.setattr(runs.ClusterRun, "_quotas", lambda run: [1e9] * len(run.fold.blocks))
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(6, size=(2500, 3)), columns=list("abc")).assign(d=rng.choice(list("pqrs"), 2500))
    y = plain.targets(name, (X["a"] * X["b"] + 5 * (X["d"] == "q") + rng.normal(0, 4, 2500)).to_numpy(), rng)
    weights = rng.choice([0.5, 1, 1.5], 2500)
    model = plain.booster(name, n_estimators=12, learning_rate=0.4, max_leaf_nodes=4, max_samples=1.0)
    found = spread(model, X, y, weights, max_rows=2499)
    model.fit(X, y, weights)
    # The base scores and the unit of the weights come from the pilot, which lacks a row or two.
    assert_allclose(found.history_, model.history_, rtol=2e-3)
    for ours, theirs in zip(inside(found).trees, inside(model).trees, strict=True):
        assert_array_equal(ours.leaves.n_rows, theirs.leaves.n_rows)
        assert_allclose(ours.leaves.weight, theirs.leaves.weight, rtol=1e-5)
        assert_allclose(ours.leaves.value_amount, theirs.leaves.value_amount, rtol=1e-2, atol=1e-2)


def test_the_default_learns_sorted_rows_as_well_as_in_memory(client, tmp_path, capsys):
    X, y = shops(12_000)
    order = y.argsort()
    X_new, y_new = shops(10_000, seed=1)
    model = BoostedTreesRegressor(random_state=0)
    found = spread(model.set_params(verbose=1), X.iloc[order], y[order], max_rows=4000)
    bars = capsys.readouterr().err
    assert all(name in bars for name in ("binning", "sizing", "boosting", "validation loss"))
    local = model.set_params(verbose=0).fit(X, y)
    assert mean_squared_error(y_new, found.predict(X_new)) < 1.02 * mean_squared_error(y_new, local.predict(X_new))
    assert found.history_["validation_loss"].idxmin() < len(found.history_) < 200
    assert_allclose(found.history_.min(), local.history_.min(), rtol=0.2)
    assert found.columns_.equals(local.columns_) and found.settings_.keys() == local.settings_.keys()
    assert {tree.n_node_samples[0] for tree in inside(found).trees} == {len(X)}

    jitree.save(found, tmp_path / "model.jitree")
    assert_array_equal(jitree.load(tmp_path / "model.jitree").predict(X_new), found.predict(X_new))
    wait_until(lambda: is_idle(client))


@pytest.mark.parametrize("loss", ["squared_error", "huber"])
def test_thousands_of_ids_are_encoded_from_all_the_rows(client, loss):
    """A sample has half a row of each id, and the table has ten."""
    X, y = shops(20_000, n_ids=2000)
    X_new, y_new = shops(5000, seed=1, n_ids=2000)
    model = BoostedTreesRegressor(loss=loss, n_estimators=40, max_leaf_nodes=8, learning_rate=0.2, random_state=0)
    errors = [
        mean_squared_error(y_new, own.predict(X_new)) for own in (spread(model, X, y, max_rows=1000), model.fit(X, y))
    ]
    assert errors[0] < 1.1 * errors[1] < 0.5


def test_rows_that_come_in_another_order_each_time_do_not_see_their_own_targets(client):
    def shuffled(number):
        rng = np.random.default_rng(number)
        rows = pd.DataFrame({"shop": rng.integers(2000, size=2000), "y": rng.normal(size=2000)})
        return rows.assign(y=rows["y"] + ID_EFFECTS[rows["shop"]]).sample(frac=1, random_state=np.random.default_rng())

    frame = dd.from_map(shuffled, range(4))
    model = BoostedTreesRegressor(n_estimators=15, learning_rate=0.3, max_leaf_nodes=4, categorical_features=["shop"])
    jitree.dask.fit(model, frame[["shop"]], frame["y"], max_rows=2000)
    assert 1.1 < model.history_["training_loss"].iloc[-1] < 1.4  # With their own targets it would be below 1.


@pytest.mark.parametrize("style", ["plain", "sparing"])
def test_many_classes_take_turns_across_batches(client, style):
    """A batch has fewer trees with vector leaves than there are classes, and each class has its own encoding."""
    rng = np.random.default_rng(0)
    shop = rng.integers(70, size=8000)
    X = pd.DataFrame({"shop": pd.Categorical(shop), "noise": rng.normal(size=8000)})
    y = np.where(rng.random(8000) < 0.8, shop % 10, rng.integers(10, size=8000))
    model = BoostedTreesClassifier(n_estimators=20, learning_rate=0.5, max_leaf_nodes=3, style=style, random_state=0)
    found = spread(model, X[:6000], y[:6000])
    losses = [log_loss(y[6000:], own.predict_proba(X[6000:])) for own in (found, model.fit(X[:6000], y[:6000]))]
    assert len(found) == len(model) and losses[0] < 1.03 * losses[1]
    assert_allclose(found.history_.iloc[-1], log_loss(y[:6000], found.predict_proba(X[:6000])), rtol=0.03)


def test_a_rare_class_and_a_rare_flag_that_a_sample_would_miss_are_learnt(client):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"noise": rng.normal(size=60_000), "flag": np.arange(60_000) >= 59_990}).astype(float)
    found = spread(BoostedTreesClassifier(n_estimators=40, random_state=0), X, X["flag"] > 0, max_rows=1000)
    assert_allclose(inside(found).output.linear[-1].base_scores, np.log(10 / 59_990))
    assert_array_equal(found.predict(X), X["flag"] > 0)


def test_weights_count_across_partitions(client):
    X, y = shops(6000)
    X, y = X.iloc[y.argsort()], np.digitize(np.sort(y), [-1, 2])
    weights = np.where(np.arange(6000) < 1200, 0.0, 1 + y)  # The first partition has no weight.
    for class_weight in None, "balanced", {2: 5}:
        model = BoostedTreesClassifier(n_estimators=5, class_weight=class_weight, random_state=0)
        found, local = spread(model, X, y, weights), model.fit(X, y, weights)
        assert_allclose(found[0].tree_.weighted_n_node_samples[0], local[0].tree_.weighted_n_node_samples[0], 1e-5)
        assert_allclose(found.predict_proba(X).mean(axis=0), local.predict_proba(X).mean(axis=0), atol=0.02)
    few = spread(model, X, y, np.arange(6000) % 20 == 0)  # These fit in one sample.
    assert few[0].tree_.n_node_samples[0] == 300


def test_a_few_heavy_rows_do_not_rule_the_held_out_loss(client):
    X, y = shops(6000)
    is_heavy = np.arange(6000) % 250 == 0
    model = BoostedTreesRegressor(style="sparing", learning_rate=0.3, max_leaf_nodes=2, random_state=0)
    found = spread(model, X, y + 30 * is_heavy * (-1) ** (np.arange(6000) // 250), 1 + 30.0 * is_heavy)
    assert found.history_["validation_loss"].min() < 40 < found.history_["training_loss"].min()


def test_constraints_and_limits_hold(client):
    X, y = shops(8000)
    sizes = {"n_estimators": 30, "random_state": 0}
    rising = spread(BoostedTreesRegressor(monotonic_cst={"size": 1, "age": -1}, **sizes), X, y)
    for column, sign in ("size", 1), ("age", -1):
        curves = np.array([rising.predict(X[:100].assign(**{column: value})) for value in np.linspace(-3, 3, 40)])
        assert (sign * np.diff(curves, axis=0) >= 0).all() and np.ptp(curves, axis=0).max() > 0
    additive = spread(BoostedTreesRegressor(interaction_cst="no_interactions", min_samples_leaf=90, **sizes), X, y)
    for tree in inside(additive).trees:
        assert len(tree.splits.tested_features()) == 1 and tree.leaves.n_rows.min() >= 90
    narrow = spread(BoostedTreesRegressor(kept_columns=["age", "shop"], max_samples=500, **sizes), X, y)
    assert (narrow.feature_importances_ > 0).tolist() == [False, True, False, True]


def test_counts_with_an_offset_keep_their_total(client):
    X, signal = shops(8000)
    rng = np.random.default_rng(0)
    X = X.assign(exposure=rng.normal(size=8000))
    y = rng.poisson(np.exp(signal / 3 + X["exposure"]))
    model = BoostedTreesRegressor(loss="poisson", offset="exposure", n_estimators=30, max_leaf_nodes=6, random_state=0)
    found = spread(model, X, y)
    assert_allclose(found.predict(X).sum(), y.sum(), rtol=1e-6)
    assert_allclose(found.predict(X.assign(exposure=X["exposure"] + 1)), np.e * found.predict(X))
    assert_allclose(found.history_.iloc[-1], model.fit(X, y).history_.iloc[-1], rtol=0.03)


def test_copies_in_other_partitions_are_held_out_together(client):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 4)), columns=list("abcd"))
    y = rng.random(1500) < 0.5
    found = spread(BoostedTreesClassifier(style="deep", random_state=0), pd.concat([X] * 4), np.tile(y, 4))
    assert found.history_["validation_loss"].min() > 0.67


def test_pairs_dates_and_screening_are_learnt_from_the_pilot(client):
    rng = np.random.default_rng(0)
    users, items = rng.integers(0, 60, (2, 150))[:, rng.integers(0, 150, 5000)]
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(700, size=5000), "D")
    X = pd.DataFrame(rng.normal(size=(5000, 45))).add_prefix("noise")
    X = X.assign(user=pd.Categorical(users), item=pd.Categorical(items), day=days)
    y = rng.normal(size=(60, 60))[users, items] + (days.day_of_week > 4) + rng.normal(0, 0.5, 5000) > 0
    model = BoostedTreesClassifier(
        style="sparing", learning_rate=0.3, category_pairs=[("user", "item")], random_state=0
    )
    found = spread(model, X[:4000], y[:4000])
    assert {"user", "item", "day"} < set(found.settings_["kept_columns"]) < set(X)
    assert roc_auc_score(y[4000:], found.predict_proba(X[4000:])[:, 1]) > 0.9


def fit_in_many_batches():
    X, y = shops(4000)
    model = BoostedTreesRegressor(n_estimators=14, learning_rate=0.6, max_leaf_nodes=5, random_state=0)
    return spread(model, X, y, max_rows=1000, n_partitions=8)


def test_the_model_depends_on_neither_the_workers_nor_the_length_of_a_chain(client, monkeypatch):
    expected = fit_in_many_batches()
    graph_sizes = []
    collect = runs.ClusterRun.collect
    with (
        LocalCluster(n_workers=1, threads_per_worker=3, processes=False, protocol="tcp", **PRIVATE) as cluster,
        Client(cluster),
    ):

        def watched(run, report):
            collect(run, report)
            graph_sizes.append(sum("advance" in str(key) for key in list(cluster.scheduler.tasks)))

        monkeypatch.setattr(runs.ClusterRun, "collect", watched)
        monkeypatch.setattr(runs, "_LONGEST_CHAIN", 2)
        assert_same_trees(fit_in_many_batches(), expected)
    assert len(graph_sizes) == 8 and max(graph_sizes) <= 4 * 4  # The last chain may not yet have been forgotten.


def test_the_sums_of_many_blocks_are_added_in_steps(client, monkeypatch):
    X, _ = shops(100)
    expected = fit_in_many_batches().predict(X)
    monkeypatch.setattr(runs, "_SUMS_AT_ONCE", 2)
    assert_allclose(fit_in_many_batches().predict(X), expected, atol=1e-9)


@pytest.mark.parametrize("task", ["jitree-shapes", "jitree-advance"])
def test_a_worker_killed_midway_changes_nothing(client, tmp_path, monkeypatch, task):
    expected = fit_in_many_batches()
    workers = set(client.nthreads())
    collect = runs.ClusterRun.collect

    def light_fuse(run, report):
        collect(run, report)
        if len(run.batches) == 3:
            client.register_plugin(Fuse(task, tmp_path / "blown"), name="fuse")

    monkeypatch.setattr(runs.ClusterRun, "collect", light_fuse)
    found = fit_in_many_batches()
    assert_same_trees(found, expected)
    assert found.history_.equals(expected.history_)
    client.wait_for_workers(2, timeout=180)
    assert len(workers - set(client.nthreads())) == 1


def test_bad_fits_are_refused(client):
    X, y = shops(3000)
    last = np.arange(3000) == 2999
    frame = dd.from_pandas(X.assign(y=y, count=1.0 - 2 * last, gap=np.where(last, np.nan, y)), 3)
    X, y = frame[list(X)], frame["y"]
    matrix = da.ones((3000, 2), chunks=(1000, 2)).map_blocks(sparse.csr_matrix)
    for words, parameters, arguments in [
        ("loss='quantile', whose leaves", {"loss": "quantile"}, (X, y)),
        ("loss='absolute_error', whose leaves", {"loss": "absolute_error"}, (X, y)),
        ("A function as loss", {"loss": lambda y, margin: (margin - y, 1)}, (X, y)),
        ("warm_start is not supported", {"warm_start": True}, (X, y)),
        ("A sparse table", {}, (matrix, da.ones(3000))),
        ("max_bins must be at most", {"max_bins": 300}, (X, y)),
        ("partition 2 of y has -1 at row 999", {"loss": "poisson"}, (X, frame["count"])),
        ("partition 2: The offset column 'gap' is missing at row 999", {"offset": "gap"}, (frame[["size", "gap"]], y)),
        ("takes one target", {}, (X, frame[["y", "count"]])),
        ("weight of zero", {}, (X, y, y * 0)),
        ("diverged", {"learning_rate": 50.0, "n_estimators": 500}, (X, y)),
    ]:
        model = BoostedTreesRegressor(**parameters)
        with pytest.raises(ValueError, match=words):
            jitree.dask.fit(model, *arguments, max_rows=1000)
        assert not hasattr(model, "history_")
    with pytest.raises(ValueError, match="one class"):
        jitree.dask.fit(BoostedTreesClassifier(), X, y > 100, max_rows=1000)
    with pytest.raises(ValueError, match="max_rows"):
        jitree.dask.fit(BoostedTreesRegressor(), X, y, max_rows=999)
