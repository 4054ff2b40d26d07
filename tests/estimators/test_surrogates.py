import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.utils import get_tags

import jitree
from tests.support.everyone import flat_trees
from tests.support.tables import reference, table

WITH_MISSING_CELLS = ["vote", "hypothyroid", "california_housing"]


def like_rpart(name):
    X, y = table(name)
    theirs = reference("rpart", name)
    kind = jitree.DecisionTreeClassifier if theirs["method"] == "class" else jitree.DecisionTreeRegressor
    return X, kind(missing="surrogate", min_samples_split=20, min_samples_leaf=7).fit(X, y), theirs


@pytest.mark.parametrize("name", WITH_MISSING_CELLS)
def test_every_leaf_lies_inside_one_of_rparts(name):
    X, model, theirs = like_rpart(name)
    assert (pd.Series(theirs["fitted_node"]).groupby(model.apply(X)).nunique() == 1).all()


@pytest.mark.parametrize("name", WITH_MISSING_CELLS)
def test_every_node_has_rparts_surrogates(name):
    X, model, theirs = like_rpart(name)
    tree = flat_trees(model)[0]
    by_id = {node["id"]: node for node in theirs["nodes"]}
    pairs = [(1, 0)]
    assert by_id[1]["surrogates"] == theirs["root_surrogates"]
    for number, node in pairs:
        expected = by_id[number]
        assert tree.n_node_samples[node] == expected["n"]
        if "split" not in expected:
            continue
        test = tree.splits.test(node)
        surrogates = expected.get("surrogates", [])
        assert X.columns[test.column] == expected["split"]["attribute"]
        assert [X.columns[own.column] for own in test.surrogates] == [other["attribute"] for other in surrogates]
        for own, other in zip(test.surrogates, surrogates, strict=True):
            assert own.agreement == pytest.approx(other["agree"])
            assert own.threshold == pytest.approx(other.get("threshold", np.nan), nan_ok=True)
        same_way = tree.n_node_samples[test.children[0]] == by_id[2 * number]["n"]
        pairs += zip((2 * number, 2 * number + 1), test.children[:: 1 if same_way else -1], strict=True)
    assert len(pairs) == len(by_id)


def twins(n_rows):
    rng = np.random.default_rng(0)
    size = rng.normal(size=n_rows)
    X = pd.DataFrame({"size": size, "lack": rng.normal(size=n_rows) / 5 - size, "noise": rng.normal(size=n_rows)})
    return X.assign(label=np.where(size + rng.normal(size=n_rows) / 2 > 0, "big", "small")), size > 0.2


@pytest.mark.parametrize("kind", [jitree.DecisionTreeClassifier, jitree.RandomForestClassifier])
def test_values_first_missing_at_prediction_fall_back_in_order(kind):
    X, y = twins(400)
    model = kind(missing="surrogate", random_state=0).fit(X, y)
    assert model.score(X.assign(size=np.nan), y) > 0.92
    assert model.score(X.assign(size=np.nan, lack=np.nan), y) > 0.78
    assert not model.predict(X.assign(size=np.nan, lack=np.nan, noise=np.nan, label=None)).any()


def test_complete_rows_get_the_usual_tree():
    X, _ = twins(500)
    y = X["size"] * X.noise + (X.label == "big")
    usual, tree = (jitree.DecisionTreeRegressor(missing=way).fit(X, y).tree_ for way in ("learned", "surrogate"))
    assert np.array_equal(usual.feature, tree.feature)
    assert np.array_equal(usual.threshold, tree.threshold, equal_nan=True)


def test_a_column_gains_only_on_its_known_rows():
    y = np.arange(40) % 2
    X = np.column_stack([np.where(np.arange(40) < 16, y, np.nan), y ^ (np.arange(40) >= 36)])
    assert jitree.DecisionTreeClassifier(missing="surrogate").fit(X, y).tree_.feature[0] == 1


@pytest.mark.parametrize("kind", [jitree.DecisionTreeRegressor, jitree.RandomForestRegressor])
def test_threads_and_the_scale_of_weights_change_nothing(kind):
    X, _ = twins(20_000)
    y = X["size"] + np.sin(3 * X.noise)
    rng = np.random.default_rng(1)
    X = X.mask(rng.random(X.shape) < 0.2)
    weights = rng.integers(1, 4, len(X))
    options = {"missing": "surrogate", "max_depth": 7, "random_state": 0}
    options |= {"n_estimators": 3} if "Forest" in kind.__name__ else {}
    expected = kind(**options, n_jobs=1).fit(X, y, weights).predict(X)
    assert np.array_equal(kind(**options, n_jobs=2).fit(X, y, weights).predict(X), expected)
    assert np.allclose(kind(**options).fit(X, y, weights * 1e-12).predict(X), expected)


def test_what_is_not_supported_is_named():
    X, y = np.eye(4), [0, 0, 1, 1]
    assert not get_tags(jitree.RandomForestClassifier(missing="surrogate")).input_tags.sparse
    with pytest.raises(TypeError, match="missing='surrogate' needs dense data"):
        jitree.RandomForestClassifier(missing="surrogate").fit(sparse.csr_matrix(X), y)
    with pytest.raises(ValueError, match="missing='surrogate' cannot be used with monotonic_cst"):
        jitree.DecisionTreeClassifier(missing="surrogate", monotonic_cst=[1, 0, 0, 0]).fit(X, y)
