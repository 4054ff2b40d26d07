"""The word scores' kernels, against scikit-learn's linear models and sums in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

from jitree.growing.text import scores
from jitree.growing.text.corpus import Corpus
from jitree.kernels.text.ridge import LANES, N_FOLDS, TermRows, TermTotals, total_by_term

N_ROWS = 120
N_TERMS = 30


def random_corpus(rng):
    has_term = rng.random((N_ROWS, N_TERMS)) < 0.2
    has_term[0] = False
    ends = np.cumsum(has_term.sum(axis=1))
    terms = np.nonzero(has_term)[1].astype(np.int32)
    folds = rng.integers(0, N_FOLDS, N_ROWS, np.int32)
    rows = TermRows(starts=np.append(0, ends[:-1]), ends=ends, terms=terms, folds=folds)
    weights = rng.uniform(0.5, 1.5, N_ROWS)
    return has_term, Corpus(np.arange(N_ROWS), rows, N_TERMS, has_term.sum(axis=1), np.empty(0), weights, None)


@pytest.mark.parametrize("are_classes", [False, True])
def test_every_fold_converges_to_the_reference(are_classes, rng, monkeypatch):
    monkeypatch.setattr(scores, "_MOST_PASSES", 200)
    has_term, corpus = random_corpus(rng)
    targets = [rng.choice([-1.0, 1.0], N_ROWS) for _ in range(3)]
    idf_squared = scores.squared_idf(corpus)
    idf = 1 + np.log(N_ROWS / has_term.sum(axis=0))
    assert_allclose(idf_squared, idf**2, rtol=1e-6)
    fitted = scores.fit_scores(corpus, idf_squared, targets, are_classes, n_threads=2)

    X = has_term * idf
    X /= np.linalg.norm(X, axis=1, keepdims=True).clip(min=1)
    if are_classes:
        reference = LinearSVC(C=0.5 / scores._PENALTY, fit_intercept=False, tol=1e-9)
    else:
        reference = Ridge(scores._PENALTY, fit_intercept=False)
    folds = corpus.term_rows.folds
    for score, target in enumerate(targets):
        for fold in range(LANES):
            kept = folds != fold
            weights = np.ravel(reference.fit(X[kept], target[kept], corpus.weights[kept]).coef_)
            assert_allclose(fitted.held_out[~kept, score], X[~kept] @ weights, atol=1e-4)
        assert_allclose(fitted.weights[:, score], weights * idf, atol=1e-4)  # The last lane has all the rows.


def test_totals_leave_out_a_fold_in_each_lane(rng):
    has_term, corpus = random_corpus(rng)
    job = TermTotals(rows=corpus.term_rows, values=corpus.weights, totals=np.zeros((N_TERMS, LANES)))
    total_by_term(job)
    is_kept = corpus.term_rows.folds[:, None] != np.arange(LANES)
    assert_allclose(job.totals, has_term.T @ (corpus.weights[:, None] * is_kept))
