"""`jitree.dask` on a real cluster of two worker processes, which listens on loopback only."""

import os
import signal
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import WorkerPlugin
from scipy import sparse
from sklearn.base import clone

import jitree
import jitree.dask
from jitree import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from tests.estimators.test_unseen import ASKED, telling_gaps
from tests.explain.cases import MODELS, messy_table
from tests.explain.cases import fit as fitted
from tests.support.everyone import inside

pytestmark = pytest.mark.processes


def assert_same_trees(one, other):
    assert inside(one).schema == inside(other).schema
    for ours, theirs in zip(inside(one).trees, inside(other).trees, strict=True):
        np.testing.assert_equal([ours.splits, ours.leaves], [theirs.splits, theirs.leaves])


def sorted_table(n_rows=3000):
    """Each class, and each town, is in only some of the partitions."""
    X, y = messy_table(n_rows)
    X = X.assign(label=np.array(["a", "b", "c"])[np.digitize(y, [-0.7, 0.7])], y=y).sort_values("y", ignore_index=True)
    return X.assign(town=np.repeat(["Rome", "Oslo", "Lima"], n_rows // 3))


FEATURES = ["size", "colour", "id", "flag"]


@pytest.mark.parametrize("name", ["forest", "forest of classes", "c45 votes", "extra trees", "oblique forest"])
def test_a_table_in_memory_gives_the_bits_of_a_local_fit(client, name):
    local, X, y = fitted(name)
    forest = clone(local)
    assert jitree.dask.fit(forest, X, y) is forest
    assert_same_trees(forest, local)
    assert forest.get_params() == local.get_params() and forest.oob_score_ == local.oob_score_
    np.testing.assert_equal(inside(forest).leaf_rows, inside(local).leaf_rows)


def test_both_workers_grow_trees_and_keep_nothing(client):
    def batches(dask_worker):
        return len({entry[0] for entry in dask_worker.state.log if "jitree-grow" in str(entry[0])})

    X, y = messy_table()
    weights = np.arange(len(y)) % 3
    before = client.run(batches)
    forest = jitree.dask.fit(RandomForestRegressor(5, random_state=1, warm_start=True), X, y, weights)
    jitree.dask.fit(forest.set_params(n_estimators=20), X, y, weights, client=client)
    assert_same_trees(forest, RandomForestRegressor(20, random_state=1).fit(X, y, weights))
    assert all(count > before[worker] for worker, count in client.run(batches).items())
    wait_until(lambda: is_idle(client))


def is_idle(client):
    return not any("jitree" in str(key) for key in list(client.cluster.scheduler.tasks))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_small_dask_frame_gives_the_local_fit_too(client):
    local, X, y = fitted("forest")
    frame = dd.from_pandas(X.assign(y=y), 3)
    assert_same_trees(jitree.dask.fit(clone(local), frame[list(X)], frame["y"]), local)


def test_sorted_partitions_do_no_harm(client, tmp_path):
    table = sorted_table()
    X_new, y_new = messy_table(2000, seed=1)
    dd.from_pandas(table, 12).to_parquet(tmp_path / "table")
    frame = dd.read_parquet(tmp_path / "table")
    labels = np.array(["a", "b", "c"])[np.digitize(y_new, [-0.7, 0.7])]
    forest = RandomForestClassifier(12, min_samples_leaf=3, random_state=0)
    local = clone(forest).set_params(max_samples=600).fit(table[FEATURES], table["label"])
    jitree.dask.fit(forest, frame[FEATURES], frame["label"], max_rows=600)
    assert forest.score(X_new, labels) > local.score(X_new, labels) - 0.02
    assert forest.classes_.tolist() == ["a", "b", "c"] and forest.n_rows_per_tree_ == 600
    roots = np.array([tree.tree_.value[0, 0] for tree in forest])
    assert np.abs(roots - table["label"].value_counts(normalize=True).sort_index().to_numpy()).max() < 0.04
    assert {tree.tree_.weighted_n_node_samples[0] for tree in forest} == {600}
    assert len({tree.tree_.threshold.tobytes() for tree in forest}) == 12

    jitree.save(forest, tmp_path / "forest.jitree")
    assert_same_trees(jitree.load(tmp_path / "forest.jitree"), forest)
    with pytest.raises(AttributeError, match="not kept"):
        forest.estimators_samples_  # noqa: B018
    with pytest.raises(ValueError, match="does not know which rows"):
        jitree.oob_importance(forest, table[FEATURES], table["label"])
    assert len(forest.fit(table[FEATURES], table["label"]).estimators_samples_) == 12


def test_partitions_agree_on_the_schema_of_the_whole_table(client):
    def part(number):
        rows = 0 if number == 2 else 40
        columns = {
            "town": pd.Series([None, "Rome", "", "Oslo"][number], range(rows), "str"),
            "shop": pd.Categorical([number * 10] * rows),  # each partition knows only its own
            "grade": pd.Categorical(["low" if number else "high"] * rows, ["low", "middle", "high"], ordered=True),
            "zip": np.full(rows, 100 - number),
            "count": pd.array([number or None] * rows, "Int64"),
            "flag": np.full(rows, number == 3),
            "nothing": np.full(rows, np.nan),
            "day": pd.date_range(f"202{number}", periods=rows, tz="Asia/Tokyo", unit="s"),
            "label": np.full(rows, 7 - number, np.int16),
        }
        return pd.DataFrame(columns)

    frame = dd.from_map(part, range(4), meta=dd.utils.clear_known_categories(part(0)[:0]), enforce_metadata=False)
    whole = pd.concat(map(part, range(4))).astype({"shop": "category"})
    X = whole.drop(columns="label")
    forest = RandomForestClassifier(3, categorical_features=["zip"], random_state=0)
    local = clone(forest).fit(X, whole["label"])
    jitree.dask.fit(forest, frame[list(X)], frame["label"], max_rows=60)
    assert inside(forest).schema.columns[:-1] == inside(local).schema.columns[:-1]
    assert (inside(forest).schema.columns[-1].kind, inside(forest).schema.columns[-1].zone) == (
        "datetime",
        "Asia/Tokyo",
    )
    np.testing.assert_array_equal(forest.classes_, local.classes_, strict=True)
    np.testing.assert_array_equal(forest.predict(X), whole["label"])


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
def test_weights_count_across_partitions(client, kind):
    frame = dd.from_pandas(sorted_table(), 6)
    weights = frame["label"].map({"a": 0, "b": 1, "c": 4}, meta=("weight", int))  # none in the first partition
    shares = weights.groupby(frame["label"]).sum().compute().sort_index()
    for class_weight, expected in (None, shares / shares.sum()), ("balanced", [0, 0.5, 0.5]), ({"c": 0}, [0, 1, 0]):
        forest = kind(2, class_weight=class_weight, max_depth=1, random_state=0)
        jitree.dask.fit(forest, frame[FEATURES], frame["label"], weights, max_rows=1000)
        np.testing.assert_allclose(forest[0].tree_.value[0, 0], expected, atol=0.03)
        assert forest.bootstrap or forest[0].tree_.n_node_samples[0] == forest.n_rows_per_tree_


def test_other_kinds_of_forest_and_table_are_sampled(client):
    table = sorted_table()
    frame = dd.from_pandas(table, 4)
    numbers = table[["y", "id"]].to_numpy()
    for parameters in {"algorithm": "c45"}, {"class_weight": "balanced_subsample", "max_samples": 0.1}:
        forest = jitree.dask.fit(RandomForestClassifier(4, **parameters), frame[["y"]], frame["label"], max_rows=500)
        assert forest.score(table[["y"]], table["label"]) > 0.98
    np.testing.assert_allclose(forest[0].tree_.value[0, 0], 1 / 3)
    assert forest.n_rows_per_tree_ == 300
    forest = jitree.dask.fit(RandomForestClassifier(4), frame[["y"]], frame[["label", "town"]], max_rows=500)
    assert (forest.predict(table[["y"]]) == table[["label", "town"]]).mean().min() > 0.98
    X = da.from_array(numbers, (700, 1))
    y = da.from_array(numbers[:, [0, 0]], 1000)
    forest = jitree.dask.fit(ExtraTreesRegressor(4), X, y, max_rows=500)
    assert forest.score(numbers, numbers[:, [0, 0]]) > 0.98
    forest = jitree.dask.fit(jitree.ObliqueForestRegressor(4), X, y[:, 0], max_rows=500)
    assert forest.score(numbers, numbers[:, 0]) > 0.98
    X = X.rechunk({1: -1}).map_blocks(sparse.csr_matrix)
    forest = jitree.dask.fit(RandomForestRegressor(4), X, y[:, 0], max_rows=500)
    assert np.corrcoef(jitree.dask.predict(forest, X).compute(), numbers[:, 0])[0, 1] > 0.99


def test_bad_fits_are_refused_and_leave_the_forest_unfitted(client):
    table = sorted_table(300)
    frame = dd.from_pandas(table, 3)
    forest = RandomForestClassifier(2)
    X, y = frame[FEATURES], frame["label"]
    for error, words, arguments in [
        (TypeError, "spreads the trees", (jitree.DecisionTreeClassifier(), X, y)),
        (TypeError, "y must be one too", (forest, X, table["label"])),
        (ValueError, "3 partitions and y has 2", (forest, X, y.repartition(npartitions=2))),
        (ValueError, "but y's has", (forest, X, y[y != "b"])),
        (ValueError, "missing target", (forest, X, y.where(frame["id"] != 5))),
        (ValueError, "continuous", (forest, X, frame["y"])),
        (ValueError, "not negative", (forest, X, y, frame["y"])),
        (ValueError, "weight of zero", (forest, X, y, frame["id"] * 0)),
        (ValueError, "empty", (forest, X[frame["id"] < 0], y[frame["id"] < 0])),
        (ValueError, "oob_score is not supported", (RandomForestClassifier(oob_score=True), X, y)),
        (ValueError, "quantiles is not supported", (RandomForestRegressor(quantiles=True), X, frame["y"])),
        (ValueError, "set max_samples", (forest, table[FEATURES], table["label"])),
    ]:
        with pytest.raises(error, match=words):
            jitree.dask.fit(*arguments, max_rows=100)
    assert not hasattr(forest, "classes_")


@pytest.mark.parametrize("name", ["pruned tree", "c45", "forest", "votes", "boosted classes", "vector leaves"])
def test_a_frame_is_scored_as_in_memory(client, name):
    model, X, _ = fitted(name)
    X = X.set_axis(X.index * 2).iloc[:, ::-1].assign(extra="ignored")
    frame = dd.from_pandas(X, 4)
    frame = frame.map_partitions(lambda part: part[part.index >= 300])
    X = X[X.index >= 300]  # the first is empty
    lazy = jitree.dask.predict(model, frame)
    assert isinstance(lazy, dd.Series) and lazy.divisions == frame.divisions
    found = lazy.compute()
    assert (found.dtype, found.name, found.index.tolist()) == (lazy.dtype, "prediction", X.index.tolist())
    np.testing.assert_array_equal(found, model.predict(X))
    if "Classifier" in MODELS[name][0]:
        shares = jitree.dask.predict_proba(model, frame).compute()
        assert shares.columns.tolist() == model.classes_.tolist()
        np.testing.assert_array_equal(shares, model.predict_proba(X))


def test_text_predictions_can_be_written_beside_their_rows(client, tmp_path):
    table = sorted_table(300).assign(high=lambda table: table["y"] > 0)
    frame = dd.from_pandas(table, 3)
    one, two = (jitree.DecisionTreeClassifier().fit(table[["y"]], table[y]) for y in ("label", ["label", "high"]))
    jitree.dask.predict(two, frame).assign(one=jitree.dask.predict(one, frame)).to_parquet(tmp_path)
    np.testing.assert_array_equal(pd.read_parquet(tmp_path), table[["label", "high", "label"]])


@pytest.mark.parametrize("classes", [[3, 10], [False, True]])
def test_probabilities_of_classes_that_are_not_text_can_be_written(classes, tmp_path):
    X = pd.DataFrame({"x": range(6)})
    model = jitree.DecisionTreeClassifier(max_depth=1).fit(X, classes * 3)
    with dask.config.set(scheduler="synchronous"):
        jitree.dask.predict_proba(model, dd.from_pandas(X, 2)).add_prefix("probability_").to_parquet(tmp_path)
    found = pd.read_parquet(tmp_path)
    assert found.columns.tolist() == [f"probability_{label}" for label in classes]
    np.testing.assert_array_equal(found, model.predict_proba(X))


def test_arrays_and_several_outputs_are_scored(client):
    X = np.random.default_rng(0).normal(size=(90, 3))
    y = np.c_[X[:, 0] > 0, np.digitize(X[:, 1], [-1, 1])]
    array = da.from_array(X, (40, 2))
    frame = dd.from_pandas(pd.DataFrame(X), 2)
    one, two = (RandomForestClassifier(3, random_state=0).fit(X, target) for target in (y[:, 1], y))
    for model, table in (one, array), (two, array), (two, frame), (one, frame.to_dask_array()), (one, X):
        found, shares = dask.compute(jitree.dask.predict(model, table), jitree.dask.predict_proba(model, table))
        np.testing.assert_array_equal(found, model.predict(X), strict=True)
        np.testing.assert_array_equal(np.hstack(shares), np.hstack(model.predict_proba(X)))
    lazy = jitree.dask.predict(one, array)
    expected = one.predict(X)
    one.fit(X, y[:, 0])
    assert lazy.shape == (90,)
    np.testing.assert_array_equal(lazy.compute(), expected)


def test_scoring_is_lazy_but_columns_are_checked_at_once(client):
    model, X, _ = fitted("forest")
    frame = dd.from_pandas(X, 2).map_partitions(lambda part: 1 / 0, meta=X[:0])
    with pytest.raises(ValueError, match=r"colour \(the nearest match is 'color'"):
        jitree.dask.predict(model, frame.rename(columns={"colour": "color"}))
    with pytest.raises(TypeError, match="needs a classifier"):
        jitree.dask.predict_proba(model, frame)
    lazy = jitree.dask.predict(model, frame)
    with pytest.raises(ZeroDivisionError):
        lazy.compute()


def test_the_client_hears_of_unseen_categories(client):
    model, X, _ = fitted("forest")
    with pytest.warns(jitree.DataWarning, match="'pink' in column 'colour'") as heard:
        jitree.dask.predict(model, dd.from_pandas(X.assign(colour="pink"), 1)).compute()
        wait_until(lambda: len(heard))


@pytest.mark.filterwarnings("ignore:Categories unseen")
def test_an_unseen_category_is_not_a_gap(client):
    X, y = telling_gaps()
    frame = dd.from_pandas(X.assign(y=y), 3)
    forest = jitree.dask.fit(RandomForestClassifier(4, random_state=0), frame[["x"]], frame["y"], max_rows=500)
    assert jitree.dask.predict(forest, dd.from_pandas(ASKED, 1)).compute().tolist() == [False, True]


def test_the_model_goes_once_to_each_worker(client):
    def arrivals(dask_worker):
        return [entry[0] for entry in dask_worker.state.log if entry[1] == "put-in-memory"]

    model, X, _ = fitted("forest")
    lazy = jitree.dask.predict(model, dd.from_pandas(X, 40))
    (key,) = (key for key in lazy.dask if "jitree-model" in str(key))
    lazy.compute()
    assert [keys.count(key) for keys in client.run(arrivals).values()] == [1, 1]


def test_scoring_needs_no_cluster():
    model, X, _ = fitted("forest")
    with dask.config.set(scheduler="threads"):
        np.testing.assert_array_equal(jitree.dask.predict(model, dd.from_pandas(X, 3)).compute(), model.predict(X))


class Fuse(WorkerPlugin):
    """Kills the first worker that finishes a task with `word` in its name, before it can tell the scheduler."""

    def __init__(self, word, marker):
        self.word = word
        self.marker = marker

    def transition(self, key, start, finish, **_):
        if (start, finish) == ("executing", "memory") and self.word in str(key):
            try:
                self.marker.touch(exist_ok=False)
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize("job", ["fit in memory", "fit on samples", "score"])
def test_a_worker_killed_mid_job_changes_nothing(client, tmp_path, job):
    model, X, y = fitted("forest")
    frame = dd.from_pandas(X.assign(y=y), 8)
    forest = RandomForestRegressor(8, random_state=0)
    work = {
        "fit in memory": lambda: jitree.dask.fit(forest, X, y).predict(X),
        "fit on samples": lambda: jitree.dask.fit(forest, frame[list(X)], frame["y"], max_rows=200).predict(X),
        "score": lambda: jitree.dask.predict(model, frame).compute().to_numpy(),
    }[job]
    expected = work()
    workers = set(client.nthreads())
    client.register_plugin(Fuse("score" if job == "score" else "jitree-grow", tmp_path / "blown"), name="fuse")
    np.testing.assert_array_equal(work(), expected)
    client.wait_for_workers(2, timeout=180)
    assert len(workers - set(client.nthreads())) == 1


@pytest.mark.parametrize("rare", ["default", "void"])
def test_the_positive_class_is_that_of_the_whole_table(client, rare):
    X = pd.DataFrame({"x": np.linspace(0, 1, 200)})
    y = pd.Series(np.where(X["x"] > 0.7, rare, "repaid"))
    model = jitree.dask.fit(RandomForestClassifier(2), dd.from_pandas(X, 2), dd.from_pandas(y, 2))
    assert model.classes_[inside(model).target.positive_class()] == rare
