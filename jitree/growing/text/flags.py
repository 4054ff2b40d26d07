"""Chooses the terms that get a flag, by a z-test of whether the rows that have a term differ in their target.

The choice is cross-fitted: a term must pass with each fold left out in turn, so no row's own target can win it a flag.
With Bonferroni's correction for the number of terms, text that is only noise seldom gets any.
"""

from collections.abc import Iterable

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from jitree.data.lexicon import MOST_FLAGS, Lexicon
from jitree.data.texts import is_alone
from jitree.growing.text.corpus import Corpus
from jitree.kernels.text.ridge import N_FOLDS

_SIGNIFICANCE = 0.1  # for all the terms together. Having to pass in every fold makes the true level far lower.
_SAME_ROWS = 0.9  # A pair that has this share of one of its words' rows says the same as that word.


def _without_each_fold(corpus: Corpus, values: np.ndarray) -> np.ndarray:
    by_fold = np.bincount(corpus.term_rows.folds, values, N_FOLDS)
    return by_fold.sum() - by_fold


def _z_scores(corpus: Corpus, targets: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return each term's z in its weakest fold, for the target that it tells most of; and its share of the rows.

    With S the sum of the residuals of a term's rows, v its variance, and b the largest residual of S's sign, Bennett's
    inequality gives z² = 2 v / b² ((1 + u) log(1 + u) - u), where u = b S / v. That is the usual S² / v for a small u.
    For a rare class it is Poisson's deviance, so that two rows of that class do not look like a pattern.
    """
    n_rows = len(corpus.rows)
    all_rows = _without_each_fold(corpus, np.ones(n_rows)).clip(min=1)
    overall_shares = corpus.rows_by_term[:, -1] / n_rows
    best = np.zeros(corpus.n_terms)
    for target in targets:
        residuals = target - target.mean()
        totals = corpus.totals(residuals)
        # Most terms can be ruled out at once: z is never above the usual one, and that must reach 2.
        overall_variances = n_rows * overall_shares * (1 - overall_shares) * residuals.var()
        terms = np.flatnonzero((totals[:, -1] ** 2 > 4 * overall_variances) & (overall_variances > 0))

        term_rows = corpus.rows_by_term[terms, :N_FOLDS]
        shares = term_rows / all_rows
        sums = totals[terms, :N_FOLDS] - shares * _without_each_fold(corpus, residuals)
        variances = term_rows * (1 - shares) * residuals.var()
        bounds = np.where(sums > 0, residuals.max(), residuals.min())
        u = bounds * sums / np.where(variances > 0, variances, np.inf)
        squares = 2 * variances / bounds**2 * ((1 + u) * np.log1p(u) - u)
        best[terms] = np.maximum(best[terms], np.sqrt(squares.min(axis=1).clip(min=0)))
    return best, overall_shares


def _counts_by_group(corpus: Corpus, rows: np.ndarray) -> sparse.csr_array:
    """Return how many of these rows in each group have each term, shaped (groups, terms)."""
    assert corpus.groups is not None
    term_rows = corpus.term_rows
    starts = term_rows.starts[rows]
    lengths = term_rows.ends[rows] - starts
    row_starts = np.append(0, np.cumsum(lengths))
    places = np.repeat(starts - row_starts[:-1], lengths) + np.arange(row_starts[-1])
    terms = term_rows.terms[places]
    has_term = sparse.csr_array((np.ones(len(terms), np.float32), terms, row_starts), (len(rows), corpus.n_terms))
    entries = np.ones(len(rows)), (corpus.groups[rows], np.arange(len(rows)))
    return sparse.csr_array(entries, (corpus.groups.max() + 1, len(rows))) @ has_term


def _design_effects(corpus: Corpus) -> np.ndarray:
    """Return the factor by which groups raise the variance of each term's sum, if a group's rows share their noise.

    That is sum((n - share * size)²) over the groups, where n of a group's rows have the term, over what it would be for
    independent rows. It is 1 for a term that is spread evenly, and the groups' size for one that whole groups have.
    """
    assert corpus.groups is not None
    sizes = np.bincount(corpus.groups).astype(np.float64)
    # Most groups are single rows, whose n is 0 or 1. Only the others need counting.
    counts = _counts_by_group(corpus, np.flatnonzero(sizes[corpus.groups] > 1))
    n_with_term = corpus.rows_by_term[:, -1]
    n_alone = n_with_term - counts.sum(axis=0)
    n_squared = n_alone + counts.multiply(counts).sum(axis=0)
    n_times_size = n_alone + counts.T @ sizes

    shares = n_with_term / len(corpus.rows)
    squares = n_squared - 2 * shares * n_times_size + shares**2 * np.sum(sizes**2)
    return np.maximum(squares / np.maximum(n_with_term * (1 - shares), 1.0), 1.0)


def _redundant(lexicon: Lexicon, terms: np.ndarray, shares: np.ndarray) -> list[int]:
    """Return the pairs that say no more than one of their words does.

    In a script without spaces it is the character that goes, because the pair is then the real word.
    """
    redundant = []
    for pair in terms[terms >= len(lexicon.words)].tolist():
        for word in lexicon.words_of(pair):
            if shares[pair] >= _SAME_ROWS * shares[word]:
                is_unspaced = all(is_alone(lexicon.words[own][0]) for own in lexicon.words_of(pair))
                redundant.append(word if is_unspaced else pair)
    return redundant


def telling_terms(corpus: Corpus, lexicon: Lexicon, targets: list[np.ndarray]) -> np.ndarray:
    """Return the terms to flag, the most telling first. Each row is one piece of evidence, whatever its weight."""
    z, shares = _z_scores(corpus, targets)
    if corpus.groups is not None:
        z /= np.sqrt(_design_effects(corpus))
    threshold = -ndtri(_SIGNIFICANCE / (2 * corpus.n_terms * len(targets)))
    passed = np.flatnonzero(z > threshold)
    ranked = passed[np.argsort(-z[passed], kind="stable")][: 4 * MOST_FLAGS]
    return ranked[~np.isin(ranked, _redundant(lexicon, ranked, shares))][:MOST_FLAGS]
