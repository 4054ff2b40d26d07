"""The worked examples of the textbooks, on the tables that ship with the package."""

import numpy as np
import pandas as pd
import pytest

from jitree import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    datasets,
    explain_node,
    export_rules,
    export_text,
    impurity,
    split_table,
)
from tests.support.tables import table

MELONS = ["浅白 硬挺 清脆 清晰 稍凹 软粘", "乌黑 蜷缩 清脆 稍糊 平坦 软粘", "乌黑 稍蜷 浊响 清晰 凹陷 硬滑"]


def printed(figures, places=3):
    return pytest.approx(figures, abs=0.5001 * 10**-places)


def melons(X):
    return pd.DataFrame([melon.split() for melon in MELONS], columns=X.columns)


@pytest.mark.parametrize("name", sorted(datasets.CREDITS.keys() - {"tickets"}))
def test_the_tables_are_the_reference_ones(name):
    X, y = datasets.load(name)
    expected_X, expected_y = table(name)
    pd.testing.assert_frame_equal(X, expected_X)
    pd.testing.assert_series_equal(y, expected_y)


def test_an_unknown_table_is_refused_with_the_names():
    with pytest.raises(ValueError, match=r"'watermelon'.*watermelon_2\.0"):
        datasets.load("watermelon")


@pytest.mark.parametrize(
    ("name", "gains"),
    [
        ("watermelon_2.0", [0.108, 0.143, 0.141, 0.381, 0.289, 0.006]),
        ("watermelon_2.0_alpha", [0.252, 0.171, 0.145, 0.424, 0.289, 0.006]),
        ("play_tennis", [0.247, 0.029, 0.152, 0.048]),
        ("loan_application", [0.083, 0.324, 0.420, 0.363]),
    ],
)
def test_root_gains(name, gains):
    X, y = datasets.load(name)
    assert split_table(X, y, "entropy")["gain"].tolist() == printed(gains)
    assert [impurity.information_gain(X[column], y) for column in X] == printed(gains)
    assert ID3Classifier().fit(X, y).tree_.feature[0] == np.argmax(gains)


def test_id3_on_watermelon_2():
    X, y = datasets.load("watermelon_2.0")
    model = ID3Classifier().fit(X, y)
    tree = model.tree_
    assert X.columns[tree.feature[tree.feature >= 0]].tolist() == ["纹理", "根蒂", "触感", "色泽", "触感"]
    assert model.predict(melons(X)).tolist() == ["否", "是", "是"]
    pale = melons(X).iloc[[2]].assign(色泽="浅白")
    assert tree.n_node_samples[model.apply(pale)] == 0
    assert model.predict(pale) == "是"
    assert model.predict_proba(pale)[0] == pytest.approx([1 / 3, 2 / 3])
    clear = explain_node(model, X, y, 2)
    assert clear["gain"].tolist() == printed([0.043, 0.458, 0.331, 0, 0.458, 0.458])


def test_one_vs_rest_cart_on_watermelon_2():
    X, y = datasets.load("watermelon_2.0")
    model = DecisionTreeClassifier(categorical_split="one_vs_rest").fit(X, y)
    tree = model.tree_
    assert export_text(model).startswith("|--- 纹理 = 清晰\n")
    assert tree.impurity[1:3] @ tree.n_node_samples[1:3] / len(y) == printed(0.2859, 4)
    assert explain_node(model, X, y, 0).loc["纹理"].tolist() == ["清晰", printed(0.2859, 4)]
    assert model.predict(melons(X)).tolist() == ["否", "是", "是"]


def test_one_vs_rest_cart_on_loan_application():
    X, y = datasets.load("loan_application")
    best = split_table(X, y, "gini", categorical_split="one_vs_rest")
    assert best["gini_index"].tolist() == printed([0.44, 0.32, 0.27, 0.32], 2)
    tree = DecisionTreeClassifier(categorical_split="one_vs_rest").fit(X, y).tree_
    assert X.columns[tree.feature[tree.feature >= 0]].tolist() == ["有自己的房子", "有工作"]


def test_cuts_on_watermelon_3():
    X, y = datasets.load("watermelon_3.0")
    scores = split_table(X, y, "entropy").loc[["密度", "含糖率"]]
    assert scores["gain"].tolist() == printed([0.262, 0.349])
    assert scores["split"].tolist() == pytest.approx([0.3815, 0.126])
    tree = ID3Classifier().fit(X, y).tree_
    assert X.columns[tree.feature[tree.feature >= 0]].tolist() == ["纹理", "密度", "触感"]
    assert tree.threshold[2] == pytest.approx(0.3815)


def test_missing_rows_are_shared_out_on_watermelon_2_alpha():
    tree = ID3Classifier().fit(*datasets.load("watermelon_2.0_alpha")).tree_
    assert tree.weighted_n_node_samples[1:4] == pytest.approx(np.array([3, 7, 5]) * (1 + 2 / 15))


@pytest.mark.parametrize("metric", [None, "error"])
@pytest.mark.parametrize(
    ("pruning", "right", "leaves", "cut"),
    [(None, 3, 11, []), ("pre", 5, 3, ["色泽", "根蒂"]), ("reduced_error", 5, 7, ["纹理", "色泽"])],
)
def test_pruning_on_watermelon_2(pruning, right, leaves, cut, metric):
    X, y = datasets.load("watermelon_2.0")
    X = X[["脐部", *X.columns.drop("脐部")]]
    held = np.array([4, 5, 8, 9, 11, 12, 13]) - 1
    validation = {"X_val": X.loc[held], "y_val": y[held]} if pruning else {}
    model = ID3Classifier(pruning=pruning, pruning_metric=metric).fit(X.drop(held), y.drop(held), **validation)
    assert model.score(X.loc[held], y[held]) == pytest.approx(right / 7)
    assert model.get_n_leaves() == leaves
    assert model.pruning_log_.query("pruned")["test"].tolist() == cut


@pytest.mark.parametrize("family", [ID3Classifier, C45Classifier])
def test_play_tennis_gives_quinlans_tree(family):
    rules = export_rules(family().fit(*datasets.load("play_tennis")))
    assert dict(zip(rules["conditions"], rules["prediction"], strict=True)) == {
        "outlook = overcast": "yes",
        "outlook = rain and wind = strong": "no",
        "outlook = rain and wind = weak": "yes",
        "outlook = sunny and humidity = high": "no",
        "outlook = sunny and humidity = normal": "yes",
    }


def test_the_losses_of_regression_10():
    X, y = datasets.load("regression_10")
    assert split_table(X, y, "squared_error").loc["x"].tolist() == printed([6.5, 1.93], 2)
    every = split_table(X, y, "squared_error", candidates=True)
    assert every["loss"].tolist() == printed([15.72, 12.08, 8.37, 5.78, 3.91, 1.93, 8.01, 11.74, 15.74], 2)
    assert every["split"].tolist() == [cut + 0.5 for cut in range(1, 10)]
    stump = DecisionTreeRegressor(max_depth=1).fit(X, y).tree_
    assert stump.threshold[0] == 6.5
    assert stump.value[1:].ravel() == printed([6.24, 8.91], 2)


@pytest.mark.parametrize("style", ["subset", "one_vs_rest"])
def test_cart_on_loan_default(style):
    X, y = datasets.load("loan_default")
    model = DecisionTreeClassifier(categorical_split=style).fit(X, y)
    first, second, third = splits = np.flatnonzero(model.tree_.feature >= 0)
    assert X.columns[model.tree_.feature[splits]].tolist() == ["marital_status", "home_owner", "annual_income"]
    assert "marital_status = married" in export_rules(model)["conditions"].tolist()
    assert explain_node(model, X, y, first)["gini_index"].tolist() == printed([0.343, 0.3, 0.3])
    assert explain_node(model, X, y, second)["gini_index"].tolist() == printed([0.25, 0.5, 0.25])
    assert model.tree_.threshold[third] == 77.5
