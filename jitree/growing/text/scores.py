"""The word scores: linear models of a text's terms, weighted by tf-idf.

A model that has seen a row's target scores that row too well, and trees would then trust the score too much. So the
scores are cross-fitted: each training row gets those of the models that left out its fold. Later rows get the scores of
the models that saw all the rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jitree.growing.text.corpus import Corpus
from jitree.kernels.runtime.launch import launch
from jitree.kernels.text.ridge import (
    LANES,
    TermModel,
    TermModels,
    descend,
    find_norms,
    score_held_out,
)

_PENALTY = 1.5  # The rows' vectors have length 1, so this suits any length of text and any number of rows.
# A large table needs fewer passes, since each pass then moves each weight more often.
_ROW_VISITS = 300_000
_FEWEST_PASSES = 2
_MOST_PASSES = 15


class Scores(NamedTuple):
    weights: np.ndarray  # (terms, scores), as a `Lexicon` holds them
    held_out: np.ndarray  # (the corpus's rows, scores)


def score_target(corpus: Corpus, output: int, code: int | None) -> np.ndarray:
    """Return what one score predicts, centred: whether a row has the class of this code, or else its target's rank.

    Trees need only a score's order, and ranks keep a few huge targets from deciding it.
    """
    y = corpus.y[:, output]
    target = pd.Series(y).rank(pct=True).to_numpy() if code is None else (y == code).astype(np.float64)
    return target - np.average(target, weights=corpus.weights)


def squared_idf(corpus: Corpus) -> np.ndarray:
    """Return the square of each term's inverse document frequency, 1 + log(rows / rows that have it)."""
    return np.square(1 + np.log(len(corpus.rows) / corpus.rows_by_term[:, -1].clip(min=1))).astype(np.float32)


def fit_scores(
    corpus: Corpus, idf_squared: np.ndarray, targets: Sequence[np.ndarray], are_classes: bool, n_threads: int
) -> Scores:
    """Fit a score for each of the centred targets, as many at a time as there are threads."""
    n_rows = len(corpus.rows)
    weights = np.ones(n_rows) if corpus.weights is None else corpus.weights
    penalties = (_PENALTY / np.maximum(weights, 1e-30)).astype(np.float32)
    n_passes = int(np.clip(round(_ROW_VISITS / n_rows), _FEWEST_PASSES, _MOST_PASSES))
    scores = Scores(np.empty((corpus.n_terms, len(targets)), np.float32), np.empty((n_rows, len(targets)), np.float32))
    for first in range(0, len(targets), n_threads):
        ridges = [
            TermModel(
                rows=corpus.term_rows,
                idf_squared=idf_squared,
                targets=target.astype(np.float32),
                penalties=penalties,
                has_hinge=are_classes,
                inverse_norms=np.empty(n_rows, np.float32),
                duals=np.zeros((n_rows, LANES), np.float32),
                weights=np.zeros((corpus.n_terms, LANES), np.float32),
                held_out=np.empty(n_rows, np.float32),
            )
            for target in targets[first : first + n_threads]
        ]
        batch = TermModels(ridges=ridges)
        for step in (find_norms, *[descend] * n_passes, score_held_out):
            launch(step, batch, range(len(ridges)), n_threads)
        for score, ridge in enumerate(ridges, first):
            scores.weights[:, score] = ridge.weights[:, -1]
            scores.held_out[:, score] = ridge.held_out
    return scores
