"""Chooses the terms that get a flag, by a z-test of whether the rows that have a term differ in their target.

The choice is cross-fitted: a term must pass with each fold left out in turn, so no row's own target can win it a flag.
With Bonferroni's correction for the number of terms, text that is only noise seldom gets any.
"""

from collections.abc import Iterable

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from jitree.data.lexicon import Lexicon
from jitree.data.texts import is_alone
from jitree.growing.text.corpus import Corpus
from jitree.kernels.text.ridge import LANES, N_FOLDS, TermTotals, total_by_term

_MOST_FLAGS = 64
_SIGNIFICANCE = 0.1  # for all the terms together. Having to pass in every fold makes the true level far lower.
_SAME_ROWS = 0.9  # A pair that has this share of one of its words' rows says the same as that word.


def _totals(corpus: Corpus, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the values' sums over each term's rows, and over all rows. The last axis is the fold that is left out."""
    job = TermTotals(rows=corpus.term_rows, values=values, totals=np.zeros((corpus.n_terms, LANES)))
    total_by_term(job)
    by_fold = np.bincount(corpus.term_rows.folds, values, N_FOLDS)
    return job.totals[:, :N_FOLDS], by_fold.sum() - by_fold


def _z_scores(corpus: Corpus, targets: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return each term's z in its weakest fold, for the target that it tells most of; and its share of the rows.

    With S the sum of the residuals of a term's rows, v its variance, and b the largest residual of S's sign, Bennett's
    inequality gives z² = 2 v / b² ((1 + u) log(1 + u) - u), where u = b S / v. That is the usual S² / v for a small u.
    For a rare class it is Poisson's deviance, so that two rows of that class do not look like a pattern.
    """
    term_rows, all_rows = _totals(corpus, np.ones(len(corpus.rows)))
    shares = term_rows / all_rows.clip(min=1)
    best = np.zeros(corpus.n_terms)
    for target in targets:
        residuals = target - target.mean()
        term_sums, all_sums = _totals(corpus, residuals)
        sums = term_sums - shares * all_sums
        variances = term_rows * (1 - shares) * residuals.var()
        # This spares most terms the logarithms: z is never above the usual one, and one of 1 is no evidence.
        candidates = np.flatnonzero(np.all(sums**2 > variances, axis=1) & np.all(variances > 0, axis=1))
        bounds = np.where(sums[candidates] > 0, residuals.max(), residuals.min())
        u = bounds * sums[candidates] / variances[candidates]
        squares = 2 * variances[candidates] / bounds**2 * ((1 + u) * np.log1p(u) - u)
        best[candidates] = np.maximum(best[candidates], np.sqrt(squares.min(axis=1)))
    return best, shares.mean(axis=1)


def _design_effects(corpus: Corpus) -> np.ndarray:
    """Return the factor by which groups raise the variance of each term's sum, if a group's rows share their noise.

    That is sum((n - share * size)²) over the groups, where n of a group's rows have the term, over what it would be for
    independent rows. It is 1 for a term that is spread evenly, and the groups' size for one that whole groups have.
    """
    assert corpus.groups is not None
    term_rows = corpus.term_rows
    n_rows = len(corpus.rows)
    lengths = term_rows.ends - term_rows.starts
    row_starts = np.append(0, np.cumsum(lengths))
    places = np.repeat(term_rows.starts - row_starts[:-1], lengths) + np.arange(row_starts[-1])
    has_term = sparse.csr_array((np.ones(len(places)), term_rows.terms[places], row_starts), (n_rows, corpus.n_terms))
    in_group = sparse.csr_array((np.ones(n_rows), (corpus.groups, np.arange(n_rows))))
    counts = in_group @ has_term  # (groups, terms)

    sizes = np.bincount(corpus.groups).astype(np.float64)
    n_with_term = counts.sum(axis=0)
    shares = n_with_term / n_rows
    squares = counts.power(2).sum(axis=0) - 2 * shares * (counts.T @ sizes) + shares**2 * np.sum(sizes**2)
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
    ranked = passed[np.argsort(-z[passed], kind="stable")][: 4 * _MOST_FLAGS]
    return ranked[~np.isin(ranked, _redundant(lexicon, ranked, shares))][:_MOST_FLAGS]
