"""Split tables against `jitree.impurity`, applied to every possible split."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import xlogy

from jitree import ID3Classifier, RandomForestClassifier, datasets, explain_node, impurity, split_table
from tests.support import random_tables

MEDIANS = ("absolute_error", 0, 1)
MEASURES = {"gini": impurity.gini, "squared_error": impurity.squared_error, "absolute_error": impurity.absolute_error}


def random_table(seed, n_rows=24, missing=0.2):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"number": rng.integers(0, 7, n_rows) / 2, "word": rng.choice(list("abcde"), n_rows)})
    return X.mask(rng.random(X.shape) < missing * (seed % 2)), rng.integers(0, 3, n_rows), rng.uniform(0.1, 3, n_rows)


def loss_of(left, y, weights, criterion):
    loss = sum(weights[side].sum() * MEASURES[criterion](y[side], weights[side]) for side in (left, ~left))
    return loss / weights.sum() if criterion == "gini" else loss


def every_left_side(x, most_categories):
    values = sorted(x.dropna().unique())
    if x.name == "number":
        sides = [x <= value for value in values]
    else:
        sides = [x.isin(chosen) for size in range(most_categories) for chosen in combinations(values, size + 1)]
    sides += [side | x.isna() for side in sides] + [x.notna()] * (most_categories > 1)
    return [side.to_numpy() for side in sides if not side.all()]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("style", ["subset", "one_vs_rest"])
@pytest.mark.parametrize("criterion", MEASURES)
def test_binary_splits_equal_brute_force(criterion, style, seed):
    X, y, weights = random_table(seed)
    options = {"sample_weight": weights, "categorical_split": style}
    best = split_table(X, y, criterion, **options).iloc[:, 1]
    for name, x in X.items():
        sides = every_left_side(x, 2 if style == "subset" else 1)
        assert best[name] == pytest.approx(min(loss_of(left, y, weights, criterion) for left in sides))
    for name, split, score, *side in split_table(X, y, criterion, candidates=True, **options).itertuples():
        left = X[name] <= split if name == "number" else X[name].isin(list(split))
        left |= X[name].isna() & (side == ["left"])
        assert score == pytest.approx(loss_of(left.to_numpy(), y, weights, criterion))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("style", ["subset", "one_vs_rest"])
def test_poisson_splits_equal_brute_force(style, seed):
    """The loss is half the deviance, and no side may have a mean of zero."""

    def loss(left):
        means = np.where(left, *(np.average(y[side], weights=weights[side]) for side in (left, ~left)))
        return weights @ (xlogy(y, y / means) - y + means) if means.all() else np.inf

    X, y, weights = random_table(seed)
    y = y * (X["number"] != 0).to_numpy()
    options = {"sample_weight": weights, "categorical_split": style}
    best = split_table(X, y, "poisson", **options)["loss"]
    for name, x in X.items():
        assert best[name] == pytest.approx(min(map(loss, every_left_side(x, 2 if style == "subset" else 1))))
    for name, split, score, *side in split_table(X, y, "poisson", candidates=True, **options).itertuples():
        left = X[name] <= split if name == "number" else X[name].isin(list(split))
        assert score == pytest.approx(loss((left | X[name].isna() & (side == ["left"])).to_numpy()))


@pytest.mark.parametrize("size", [1e300, 1e-300])
def test_extreme_targets_have_the_same_best_splits(size):
    X, y, _ = random_table(0)
    assert split_table(X, y * size, "squared_error")["split"].equals(split_table(X, y, "squared_error")["split"])


@pytest.mark.parametrize("seed", range(4))
def test_gains_and_ratios_equal_the_formulas(seed):
    X, y, weights = random_table(seed)
    every = split_table(X, y, sample_weight=weights, candidates=True)
    for name, split, *scores in every.itertuples():
        x = (X[name] <= split).where(X[name].notna()) if name == "number" else X[name]
        measures = impurity.information_gain, impurity.split_information, impurity.gain_ratio
        assert scores == pytest.approx([measure(x, y, weights) for measure in measures])
    assert split_table(X, y, sample_weight=weights)["gain"].equals(every.groupby("column")["gain"].max())


@pytest.mark.parametrize("criterion", MEASURES)
def test_many_categories_are_cut_in_order(criterion):
    codes = np.arange(600) % 300
    line = split_table(pd.DataFrame({"id": codes}), codes % 2, criterion, categorical_features="all").loc["id"]
    assert line.iloc[1] == pytest.approx(0, abs=1e-9)
    assert len(line["split"]) == 150


@pytest.mark.parametrize("criterion", ["entropy", *MEASURES])
def test_splits_are_in_the_users_values(criterion):
    X = pd.DataFrame(
        {
            "day": pd.date_range("2024-01-01", periods=4, freq="2D"),
            "size": pd.Categorical(list("SSML"), list("SML"), ordered=True),
            "far": [-np.inf, 3, np.inf, np.inf],
            "constant": 7,
            "empty": np.nan,
        }
    )
    table = split_table(X, [0, 0, 1, 1], criterion)
    assert table["split"].tolist() == [pd.Timestamp("2024-01-04"), "S", 3, None, None]
    unsplit = {"entropy": 0, "gini": 0.5, "squared_error": 1, "absolute_error": 2}[criterion]
    assert table.iloc[-2:, 1].tolist() == pytest.approx([unsplit] * 2)


def test_one_against_the_rest_names_one_category():
    X = pd.DataFrame({"two": ["a", "b", None] * 2, "one": ["a", "a", None] * 2})
    y = [0, 0, 1] * 2
    assert split_table(X, y, "gini")["split"].tolist() == [("a", "b"), ("a",)]
    assert split_table(X, y, "gini", categorical_split="one_vs_rest")["split"].tolist() == ["a", "a"]


def test_a_sparse_table_reads_as_its_dense_twin():
    X = sparse.random_array((30, 4), density=0.4, random_state=0)
    y = np.arange(30) % 3
    pd.testing.assert_frame_equal(split_table(X, y, "gini"), split_table(X.toarray(), y, "gini"))


@pytest.mark.parametrize("seed", range(4))
def test_id3_takes_the_highest_gain_at_every_node(seed):
    X, y, weights = random_table(seed, 60)
    model = ID3Classifier(max_depth=4, class_weight="balanced").fit(X, y, weights)
    tree = model.tree_
    for node in np.flatnonzero(tree.feature >= 0):
        table = explain_node(model, X, y, node, sample_weight=weights)
        assert table["gain"].iloc[tree.feature[node]] == pytest.approx(table["gain"].max(), abs=1e-12)
        if tree.feature[node] == 0:
            assert table.loc["number", "split"] == tree.threshold[node]


@pytest.mark.parametrize("task", ["two classes", "five classes", "squared error"])
def test_a_surrogate_tree_is_explained_on_the_known_rows(task):
    rng = np.random.default_rng(0)
    X = random_tables.categories(rng, 150, (3, 6, 4), missing=0.3)
    y = random_tables.target(rng, X, task)
    model = random_tables.tree(task, max_depth=3, missing="surrogate").fit(X, y)
    for node in np.flatnonzero(model.tree_.feature >= 0):
        table = explain_node(model, X, y, node)
        assert "missing" not in table
        assert table.iloc[model.tree_.feature[node], 1] == pytest.approx(table.iloc[:, 1].min())


@pytest.mark.parametrize("style", ["subset", "one_vs_rest"])
@pytest.mark.parametrize("task", ["two classes", "five classes", "entropy", "squared error", "poisson", MEDIANS])
def test_cart_takes_the_best_line_at_every_node(task, style):
    rng = np.random.default_rng(0)
    X = random_tables.categories(rng, 150, (3, 6, 12 if task == "five classes" else 25), missing=0.1).assign(
        z=random_tables.numbers(rng, 150, 0.1)[:, 0]
    )
    y, weights = random_tables.target(rng, X, task), random_tables.uneven(rng, 150)
    model = random_tables.tree(task, max_depth=3, categorical_split=style).fit(X, y, weights)
    tree = model.tree_
    loss = tree.impurity * tree.weighted_n_node_samples
    for node in np.flatnonzero(tree.feature >= 0):
        scores = explain_node(model, X, y, node, sample_weight=weights).iloc[:, 1]
        after, weight = loss[tree.children_left[node] :][:2].sum(), tree.weighted_n_node_samples[node]
        expected = {"gain": (loss[node] - after) / weight, "gini_index": after / weight, "loss": after}[scores.name]
        best = scores.max() if scores.name == "gain" else scores.min()
        assert [best, scores.iloc[tree.feature[node]]] == pytest.approx([expected] * 2)


def test_the_root_is_explained_by_the_whole_table():
    X, y = datasets.load("watermelon_3.0")
    pd.testing.assert_frame_equal(explain_node(ID3Classifier().fit(X, y), X.iloc[:, ::-1], y, 0), split_table(X, y))


def test_bad_input():
    X, y = datasets.load("watermelon_2.0")
    model = ID3Classifier().fit(X, y)
    for call, message in [
        (lambda: split_table(X, y, "variance"), "criterion must be one of"),
        (lambda: split_table(X, y, categorical_split="all"), "categorical_split must be"),
        (lambda: split_table(X, y, "squared_error"), "needs numbers"),
        (lambda: split_table(X, np.column_stack([y, y])), "one output"),
        (lambda: explain_node(model, X, y, 99), "from 0 to 13"),
        (lambda: explain_node(model, X, y.replace("是", "yes"), 0), "not fitted on"),
        (lambda: explain_node(model, X, y, model.tree_.n_node_samples.argmin()), "No row"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match="one tree"):
        explain_node(RandomForestClassifier(2, algorithm="id3").fit(X, y), X, y, 0)
