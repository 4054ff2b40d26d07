"""A text column's vocabulary, and its training rows as sets of terms."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from jitree._cached import cached_property
from jitree.data.lexicon import Lexicon
from jitree.data.text_column import TextColumn
from jitree.data.texts import TextValues
from jitree.growing.folds import fold_numbers
from jitree.growing.training import Training
from jitree.kernels.runtime.spans import lazy_scratch
from jitree.kernels.text.ridge import LANES, N_FOLDS, TermRows, TermTotals, total_by_term
from jitree.kernels.text.terms import MOST_TERMS, N_ROWS, RECORD_SIZE, SOURCE, Counting, count_terms, empty_buckets
from jitree.kernels.text.words import empty_words

FEWEST_ROWS = 5  # A rarer word teaches little, and may identify a person, so no model keeps one.
_COUNTED_BYTES = 12 << 20  # The vocabulary comes from a random sample of the rows that has about so much text.


@dataclass(frozen=True, eq=False)
class Corpus:
    """The training rows that have weight, in a random order that depends only on their number."""

    rows: np.ndarray  # their positions in the table
    term_rows: TermRows
    n_terms: int
    n_words: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None  # with a mean of 1
    groups: np.ndarray | None

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Return the values' sums over each term's rows, shaped (terms, lanes). Each lane leaves out its own fold."""
        job = TermTotals(rows=self.term_rows, values=values, totals=np.zeros((self.n_terms, LANES)))
        total_by_term(job)
        return job.totals

    @cached_property
    def rows_by_term(self) -> np.ndarray:
        return self.totals(np.ones(len(self.rows)))


def _shuffled_rows(table: Training) -> np.ndarray:
    return np.random.default_rng(0).permutation(np.flatnonzero(table.has_weight))


def _numbered_groups(table: Training) -> np.ndarray | None:
    """Return the groups, numbered by their first rows so that their labels do not matter. None if all have one row."""
    if table.groups is None:
        return None
    groups = pd.factorize(np.where(table.has_weight, table.groups, np.nan))[0]
    return groups if groups.max() + 1 < table.n_weighted else None


def read_corpus(table: Training, column: TextColumn, encoded: np.ndarray) -> Corpus:
    """Return the rows of a column that has the table's texts and a lexicon."""
    lexicon = column.lexicon
    assert lexicon
    assert column.texts
    rows = _shuffled_rows(table)
    positions = column.texts.positions(encoded[rows])
    terms, starts, ends, n_words = lexicon.terms_in(column.texts.utf8, column.n_threads)

    groups = _numbered_groups(table)
    folds = fold_numbers(replace(table, groups=groups, given_groups=groups), seed=0)[rows] % N_FOLDS
    term_rows = TermRows(starts=starts[positions], ends=ends[positions], terms=terms, folds=folds)

    weights = None if table.weights is None else table.weights[rows] / table.weights.max()
    return Corpus(
        rows=rows,
        term_rows=term_rows,
        n_terms=lexicon.n_terms,
        n_words=n_words[positions],
        y=table.y[rows],
        weights=None if weights is None else weights / weights.mean(),
        groups=None if groups is None else groups[rows],
    )


def vocabulary(table: Training, texts: TextValues, encoded: np.ndarray, most_terms: int) -> Lexicon:
    """Return the commonest terms that enough rows have."""
    records = _counted_terms(texts, texts.positions(encoded[_shuffled_rows(table)]))
    n_rows = records[:, N_ROWS]
    sources = records[:, SOURCE:]
    # A pair comes after its words and has no more rows than they have, so a stable sort never keeps it without them.
    common = np.flatnonzero(n_rows >= FEWEST_ROWS)
    kept = common[np.argsort(-n_rows[common], kind="stable")][:most_terms]
    is_word = sources[kept, 0] >= 0

    utf8 = texts.utf8.utf8.data
    words = tuple(bytes(utf8[start:end]).lower().decode() for start, end in sources[kept[is_word]].tolist())
    word_of_term = np.zeros(len(records), np.int32)
    word_of_term[kept[is_word]] = np.arange(len(words))
    return Lexicon(words, word_of_term[-1 - sources[kept[~is_word]]])


def _counted_terms(texts: TextValues, positions: np.ndarray) -> np.ndarray:
    """Return the record of each term in the first of these rows, which are given as their texts' positions."""
    sizes = np.diff(texts.utf8.offsets)
    order = pd.unique(positions)
    n_counted = np.searchsorted(np.cumsum(sizes[order]), _COUNTED_BYTES) + 1
    order = order[:n_counted].astype(np.int64)
    most_terms = int(min(2 * sizes[order].sum(), MOST_TERMS))
    job = Counting(
        texts=texts.utf8,
        order=order,
        rows_by_text=np.bincount(positions, minlength=len(sizes)).astype(np.int64),
        buckets=empty_buckets(most_terms),
        most_terms=most_terms,
        words=empty_words(),
        records=lazy_scratch(RECORD_SIZE * most_terms, np.int64),
    )
    count_terms(job)
    return job.records[: RECORD_SIZE * job.n_terms].reshape(-1, RECORD_SIZE)
