"""C4.5 against the trees that Weka's J48 built, and its options."""

import re

import numpy as np
import pandas as pd
import pytest

from jitree import C45Classifier, ID3Classifier, datasets, export_rules
from tests.support.tables import reference, table

STORED = """credit_g golf hypothyroid labor loan_application loan_default mushroom play_tennis soybean spambase titanic
vote watermelon_2.0 watermelon_2.0_alpha watermelon_3.0 watermelon_3.0_alpha""".split()  # noqa: SIM905

pytestmark = pytest.mark.filterwarnings("ignore::jitree.DataWarning")


@pytest.mark.parametrize("kind", ["pruned", "unpruned"])
@pytest.mark.parametrize("name", STORED)
def test_equals_j48(name, kind):
    X, y = table(name)
    stored = reference("j48", name)[kind]
    model = C45Classifier(pruning="error_based" if kind == "pruned" else None).fit(X, y)
    tree = model.tree_
    assert (tree.n_leaves, tree.node_count) == (stored["leaves"], stored["size"])
    assert (X.columns[tree.feature[0]] if tree.node_count > 1 else None) == stored["root_attribute"]
    np.testing.assert_allclose(model.predict_proba(X), stored["probabilities"], atol=5.01e-5)
    np.testing.assert_array_equal(model.predict(X), model.classes_[stored["predicted_index"]])
    printed = sorted(map(float, re.findall(r" <= ([-\d.]+)", stored["tree"])))
    cuts = tree.threshold[(tree.feature >= 0) & ~np.isnan(tree.threshold)]
    np.testing.assert_allclose(np.sort(cuts), printed, atol=1e-6)
    if kind == "pruned":
        assert model.pruning_curve_["leaves"].iloc[-1] == tree.n_leaves


def test_the_textbook_variant_cuts_at_midpoints():
    X, y = table("golf")
    cuts = [C45Classifier(variant=variant).fit(X, y).tree_.threshold for variant in ("release8", "textbook")]
    assert [np.nanmax(thresholds) for thresholds in cuts] == [75, 77.5]


@pytest.mark.parametrize("variant", ["release8", "textbook"])
@pytest.mark.parametrize(
    "x",
    [np.arange(20) * 1e-6, np.linspace(0, 1, 200_000), 1 + np.arange(20) * 1e-12, np.append(np.arange(20) * 1e-300, 9)],
)
def test_close_values_are_cut_apart(x, variant):
    y = x > np.median(x)
    assert C45Classifier(variant=variant).fit(x[:, None], y).score(x[:, None], y) == 1


def test_scaling_a_column_moves_no_row(rng):
    X = rng.normal(size=(400, 3))
    y = X[:, 0] + X[:, 1] + rng.normal(size=400) > 0
    plain, tiny = (C45Classifier().fit(X[:200] * scale, y[:200]).apply(X * scale) for scale in (1, 2.0**-40))
    np.testing.assert_array_equal(tiny, plain)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(10))
def test_the_precision_of_a_row_never_changes_its_class(seed, dtype):
    rng = np.random.default_rng(seed)
    uniforms = rng.random((40, 1))
    mixed = np.column_stack([rng.normal(size=300) * 1e5, rng.normal(size=300).round(2), rng.integers(0, 2**31, 300)])
    noisy = (mixed / mixed.std(axis=0)).sum(axis=1) + rng.normal(size=300) > 2
    for X, y in (uniforms, uniforms[:, 0] > 0.5), (mixed, noisy):
        tree = C45Classifier(pruning=None).fit(X.astype(dtype), y)
        np.testing.assert_array_equal(tree.apply(X.astype(np.float32)), tree.apply(X))


def test_only_release_8_stops_when_just_many_valued_columns_are_left():
    X = pd.DataFrame({"many": list("aabbcc"), "constant": 0.0})
    y = list("xxyyzz")
    sizes = [C45Classifier(variant=form, pruning=None).fit(X, y).get_n_leaves() for form in ("release8", "textbook")]
    assert sizes == [1, 3]


def test_average_gain_holds_back_a_lopsided_test():
    y = np.repeat([0, 1], 20)
    rare = np.where(np.arange(40) < 3, "a", "b")  # gain 0.08, ratio 0.21
    broad = np.concatenate([np.repeat(list("pqrs"), [8, 8, 2, 2]), np.repeat(list("pqrs"), [2, 2, 8, 8])])  # 0.28, 0.14
    X = pd.DataFrame({"rare": rare, "broad": broad})
    roots = [C45Classifier(average_gain=flag, pruning=None).fit(X, y).tree_.feature[0] for flag in (True, False)]
    assert roots == [1, 0]


def test_raising_can_be_turned_off_and_shows_in_the_log():
    X, y = table("spambase")
    raised, plain = (C45Classifier(subtree_raising=flag).fit(X, y) for flag in (True, False))
    assert raised.pruning_log_["test"].str.contains("raised").any()
    assert not plain.pruning_log_["test"].str.contains("raised").any()
    assert not np.allclose(raised.predict_proba(X), plain.predict_proba(X))


def test_lower_confidence_prunes_more():
    X, y = table("credit_g")
    sizes = [C45Classifier(confidence=level).fit(X, y).get_n_leaves() for level in (0.01, 0.25, 0.5)]
    assert sizes[0] < sizes[1] < sizes[2]


@pytest.mark.parametrize("family", [ID3Classifier, C45Classifier])
def test_weights_are_repeated_rows(family):
    X, y = table("labor")
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    rows = np.repeat(np.arange(len(y)), weights)
    weighted = family(max_depth=3).fit(X, y, weights)
    repeated = family(max_depth=3).fit(X.iloc[rows], y.iloc[rows])
    np.testing.assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-12)


@pytest.mark.parametrize("scale", [1e-12, 0.3])
def test_weights_under_one_are_relative(scale):
    X, y = table("vote")
    plain = C45Classifier().fit(X, y)
    scaled = C45Classifier().fit(X, y, np.full(len(y), scale))
    np.testing.assert_allclose(scaled.predict_proba(X), plain.predict_proba(X), atol=1e-12)
    assert scaled.tree_.weighted_n_node_samples[0] == pytest.approx(scale * len(y))


def test_the_bar_of_a_single_tree_counts_rows(capsys):
    X, y = table("vote")
    C45Classifier(verbose=1).fit(X, y)
    assert "435/435" in capsys.readouterr().err


def test_the_views_show_the_training_value_of_a_raised_threshold():
    tree = C45Classifier().fit(*datasets.load("watermelon_3.0"))
    assert "密度 <= 0.36" in tree.pruning_log_["test"].tolist()
    assert "纹理 = 清晰 and 密度 <= 0.36" in export_rules(tree)["conditions"].tolist()
