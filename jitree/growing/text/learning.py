"""Learns what a text column gives: its number of words, flags for its telling terms, and scores of all of them."""

from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from jitree.data.features import FeatureMap
from jitree.data.lexicon import Lexicon
from jitree.data.schema import Encoded
from jitree.data.text_column import TextColumn
from jitree.data.text_features import HasWord, WordCount, WordScore
from jitree.data.transforms import Transform
from jitree.growing.text.corpus import read_corpus, vocabulary
from jitree.growing.text.flags import telling_terms
from jitree.growing.text.scores import fit_scores, score_target, squared_idf
from jitree.growing.training import Training

_MOST_SCORES = 128  # With more classes, the commonest get one.
_MOST_TERMS = 1 << 18
_MOST_WEIGHTS = 1 << 22  # terms times scores
_CLEAR_Z = 4.0  # A score or the number of words tells of the target if its correlation is so many standard errors.


class LearntText(NamedTuple):
    column: TextColumn  # with its lexicon
    transforms: list[Transform]
    is_telling: bool  # whether anything about the text clearly bears on the target
    rows: np.ndarray  # the training rows that have weight
    held_out: np.ndarray  # those rows' cross-fitted scores, (rows, scores)


def _possible_scores(table: Training) -> list[WordScore]:
    """Return a score for each output or class, not yet numbered. Two classes need only one."""
    target = table.target
    scores = []
    sizes = []
    for output in range(target.n_outputs):
        name = "" if target.n_outputs == 1 else str(target.names[output] if target.names else f"output {output}")
        if target.classes is None:
            scores.append(WordScore(0, output, None, name))
            sizes.append(table.n_rows)
            continue
        labels = target.classes[output]
        counts = np.bincount(table.y[table.has_weight, output].astype(np.intp), minlength=len(labels))
        for code in range(len(labels)) if len(labels) != 2 else [1]:
            scores.append(WordScore(0, output, code, f"{name} = {labels[code]!s}" if name else str(labels[code])))
            sizes.append(counts[code])
    commonest = np.sort(np.argsort(-np.array(sizes), kind="stable")[:_MOST_SCORES])
    return [scores[position] for position in commonest]


def _tells(values: np.ndarray, target: np.ndarray) -> bool:
    """Return whether values clearly correlate with a target. By chance, r * sqrt(rows) is about standard normal."""
    spread = values.std() * target.std()
    covariance = np.mean((values - values.mean()) * target)
    return bool(spread > 0 and abs(covariance) / spread * np.sqrt(len(target)) > _CLEAR_Z)


def _only_flagged(lexicon: Lexicon) -> Lexicon:
    """Return a lexicon without the terms that its flags do not need."""
    n_words = len(lexicon.words)
    words = np.unique([word for term in lexicon.flagged.tolist() for word in lexicon.words_of(term)]).astype(np.intp)
    pairs = np.sort(lexicon.flagged[lexicon.flagged >= n_words])
    kept = np.concatenate([words, pairs])
    return Lexicon(
        tuple(lexicon.words[word] for word in words),
        kept.searchsorted(lexicon.pairs[pairs - n_words]).astype(np.int32),
        kept.searchsorted(lexicon.flagged).astype(np.int32),
    )


def learn_text(table: Training, column: TextColumn, encoded: np.ndarray, has_scores: bool) -> LearntText:
    """Learn from one column, which has the table's texts, and whose rows are `encoded`."""
    texts = column.texts
    assert texts
    scores = _possible_scores(table)
    lexicon = vocabulary(table, texts, encoded, min(_MOST_TERMS, _MOST_WEIGHTS // len(scores)))
    corpus = read_corpus(table, replace(column, lexicon=lexicon), encoded)
    targets = [score_target(corpus, score.output, score.code) for score in scores]
    if lexicon.n_terms:
        lexicon = replace(lexicon, flagged=telling_terms(corpus, lexicon, targets).astype(np.int32))

    held_out = np.empty((len(corpus.rows), 0), np.float32)
    if has_scores and lexicon.n_terms:
        idf_squared = squared_idf(corpus)
        fitted = fit_scores(corpus, idf_squared, targets, table.target.classes is not None, column.n_threads)
        pairs = zip(fitted.held_out.T, targets, strict=True)
        if len(lexicon.flagged) or any(_tells(values, target) for values, target in pairs):
            lexicon = replace(lexicon, idf_squared=idf_squared, weights=fitted.weights)
            held_out = fitted.held_out
    if not held_out.size:
        lexicon = _only_flagged(lexicon)
        scores = []

    flags = [HasWord(index, lexicon.spelling(term)) for index, term in enumerate(lexicon.flagged.tolist())]
    placed = [replace(score, index=index) for index, score in enumerate(scores)]
    lengths = (corpus.n_words > 0, np.sqrt(corpus.n_words, dtype=np.float64))
    is_telling = bool(flags or scores) or any(_tells(own, target) for own in lengths for target in targets)
    transforms: list[Transform] = [WordCount(), *flags, *placed]
    return LearntText(replace(column, lexicon=lexicon), transforms, is_telling, corpus.rows, held_out)


def score_positions(features: FeatureMap, source: int) -> list[int]:
    """Return the positions of one input's word scores among the features."""
    return [
        place for place, own in enumerate(features) if own.sources == (source,) and type(own.transform) is WordScore
    ]


def cross_fitted(features: FeatureMap, table: Training, X: Encoded) -> Encoded:
    """Return X, the features of a table of inputs, with word scores that are cross-fitted on it, as a fit's were.

    On the training table, they are the very ones that the trees were grown on. `features` has the table's texts.
    """
    for source, column in features.text_columns.items():
        positions = score_positions(features, source)
        if not positions:
            continue
        assert column.lexicon
        corpus = read_corpus(table.without_censoring(), column, table.X[:, source])
        scores = [cast(WordScore, features[position].transform) for position in positions]
        targets = [score_target(corpus, score.output, score.code) for score in scores]
        are_classes = table.target.classes is not None
        fitted = fit_scores(corpus, column.lexicon.idf_squared, targets, are_classes, column.n_threads)
        X = with_scores(X, corpus.rows, positions, fitted.held_out)
    return X


def with_scores(X: Any, rows: np.ndarray, positions: list[int], scores: np.ndarray) -> Encoded:
    """Return a copy of X that has these scores, if there are any."""
    if not positions:
        return X
    changed = X.copy(order="F")
    changed[rows[:, None], positions] = scores
    return changed
