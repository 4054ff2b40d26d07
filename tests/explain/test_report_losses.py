"""The report's weights, its table of the model's own loss, and actual against predicted by decile."""

import re

import numpy as np
import pytest
from sklearn import metrics

import jitree
from jitree.export.conditions import brief
from tests.explain.test_report import words
from tests.support import claims
from tests.support.claims import OFFSET


def quality(model, X, y, **options):
    """Return the words of the section on quality, from its first figure on."""
    text = words(jitree.report(model, X, y, **options))
    return re.search(r"Quality on the .*?given(.*)Importance", text)[1]


def numbers(text):
    return re.findall(r"-?\d[\d,.]*%?", text)


@pytest.mark.parametrize("kind", ["counts with an offset", "close levels", "classes with an offset"])
def test_a_weight_counts_as_copies_of_its_row(kind):
    model = claims.fitted(kind)
    X, y = claims.problem(kind, 300, seed=1)
    weights = np.tile([0, 1, 2], 100)  # They average 1, so even the confusion matrix's counts compare.
    rows = np.repeat(np.arange(300), weights)
    weighted = quality(model, X, y, sample_weight=weights)
    copied = quality(model, X.iloc[rows], y[rows])
    assert "weighted by sample_weight" in weighted
    for figure in ("R²", " All ", "Explained", "Balanced accuracy", "Brier score", "Log loss", "AUC"):
        assert numbers(weighted.partition(figure)[2])[:2] == numbers(copied.partition(figure)[2])[:2]
    assert numbers(weighted) != numbers(quality(model, X, y))


def test_the_deviance_is_beside_that_of_the_offset_alone():
    kind = "counts with an offset"
    model = claims.fitted(kind)
    X, y = claims.problem(kind, 300, seed=1)
    years = np.exp(X[OFFSET])
    own = metrics.mean_poisson_deviance(y, model.predict(X))
    baseline = metrics.mean_poisson_deviance(y, years * y.sum() / years.sum())
    text = words(jitree.report(model, X, y))
    assert f"Mean Poisson deviance {brief(own)} {brief(baseline)} {1 - own / baseline:.1%}" in text
    assert "The rise in mean Poisson deviance" in text
    assert re.search(rf"{OFFSET} \S+ ± ", text) and "it is the offset" in text


def test_deciles_hold_equal_shares_of_the_rows():
    kind = "counts with an offset"  # The offset keeps any two predictions from being equal.
    model = claims.fitted(kind)
    X, y = claims.problem(kind, 300, seed=1)
    predictions = model.predict(X)
    text = quality(model, X, y)
    deciles = {str(number): rows for number, rows in enumerate(np.split(predictions.argsort(), 10), 1)}
    for name in ("1", "10", "All"):
        rows = deciles.get(name, slice(None))
        predicted, actual = predictions[rows].mean(), y[rows].mean()
        assert f" {name} {brief(predicted)} {brief(actual)} {brief(actual / predicted)} " in text


def test_each_level_has_its_coverage_and_its_loss():
    model = claims.fitted("close levels")
    X, y = claims.problem("close levels", 300, seed=1)
    text = quality(model, X, y)
    for level, own in zip(model.quantile, model.predict(X).T, strict=True):
        assert f"{level} {np.mean(y <= own):.1%} {brief(metrics.mean_pinball_loss(y, own, alpha=level))}" in text


@pytest.mark.parametrize("weights", [np.ones(5), -np.ones(200), np.zeros(200), np.full(200, np.nan)])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        jitree.report(claims.fitted("gamma"), *claims.problem("gamma"), sample_weight=weights)
