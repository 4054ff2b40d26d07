"""Chooses the pairs of id columns that boosted trees get as features.

A tree sees an id only through its mean target and its count, so it cannot learn that one manager is refused one
resource. A pair is a column of categories like any other, and so gets its own count and cross-fitted mean.

No test on a pair's own columns foretells its worth, which shows only beside all the other features. So two short runs
are compared on held-out rows: one with all the candidates, and one with none.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, compress

import numpy as np
import pandas as pd

from jitree.data.category_pairs import CategoryPair, pair_keys
from jitree.data.features import Feature, FeatureMap
from jitree.growing.boosting.learner import BoostingLearner
from jitree.growing.folds import fold_numbers, n_telling_rows
from jitree.growing.training import Training

Sources = tuple[int, int]  # the positions of two inputs
LearnerMaker = Callable[[Training, Training], BoostingLearner]  # It takes training rows and held-out rows.

_FEWEST_ID_CATEGORIES = 30  # Among fewer, trees find the pairs that matter by themselves.
_MOST_ID_COLUMNS = 8  # They make 28 pairs.
_LEAST_REFINEMENT = 1.1  # A candidate has this many times as many values as either of its columns.

# The side that a tree sends a category to tells its mean target. So each must have this many independent rows, or a
# stored model would give away their labels.
_FEWEST_ROWS = 5
_MOST_LISTED = 20_000  # Each test on a pair lists up to so many codes.

_TRIAL = {"preset": "sparing", "learning_rate": 0.2}
_TRIAL_ROUNDS = 200  # at most
_FEWEST_TRIAL_ROWS = 500
_MOST_TRIAL_ROWS = 100_000
_N_FOLDS = 5
_ENOUGH_HELD_OUT_ROWS = 10_000
# The pairs' lead is the share of the loss that they save, times sqrt(held-out rows). Chance can give one of this size.
_CHANCE_LEAD = 0.5
_DECISIVE_LEAD = 3.0  # After such a lead for either side, no more folds are run.
_LEAST_GAIN = 0.25  # A pair is kept if its splits gain this share of what the average candidate's do.


def _codes_of(table: Training, source: int) -> np.ndarray:
    """Return the codes of an input of categories, which is always a feature as it is."""
    return table.X[:, list(table.features).index(Feature((source,)))]


def _keys_and_counts(table: Training, sources: Sources) -> tuple[np.ndarray, np.ndarray]:
    """Return the keys of the pairs that occur, the rarest first, and their counts. A group of rows counts once."""
    rows = table.has_weight
    keys = pair_keys(*(_codes_of(table, source)[rows] for source in sources))
    if table.groups is not None:
        keys = pd.DataFrame({"key": keys, "group": table.groups[rows]}).drop_duplicates()["key"].to_numpy()
    distinct, counts = np.unique(keys, return_counts=True)
    order = np.argsort(counts, kind="stable")
    return distinct[order], counts[order]


def learn_pair(table: Training, sources: Sources) -> CategoryPair:
    """Return the pair of two inputs, in which every category that occurs has `_FEWEST_ROWS`. It ignores the target."""
    keys, counts = _keys_and_counts(table, sources)

    def are_too_few(start: int, end: int) -> bool:
        return bool(0 < counts[start:end].sum() < _FEWEST_ROWS)

    # The pairs before `first_rare` are not listed. A row that is alone with its pair thus looks as a new row will.
    first_rare = max(int(np.searchsorted(counts, 2)), len(keys) - _MOST_LISTED)
    first_common = max(int(np.searchsorted(counts, _FEWEST_ROWS)), first_rare)
    if are_too_few(0, first_rare) or are_too_few(first_rare, first_common):
        first_common += are_too_few(0, first_common)
        first_rare = first_common
    return CategoryPair(np.sort(keys[first_common:]).tolist(), np.sort(keys[first_rare:first_common]).tolist())


def _appended(table: Training, pairs: Sequence[Feature]) -> Training:
    """Return the table with these further features."""
    columns = [pair.apply((), *(_codes_of(table, source) for source in sources)) for sources, pair in pairs]
    added = np.column_stack(columns).astype(np.float32)
    return replace(
        table,
        features=FeatureMap(table.features.inputs, [*table.features, *pairs]),
        X=np.hstack([table.X, added]),
        uncrossed=None if table.uncrossed is None else np.hstack([table.uncrossed, added]),
    )


def _learn_pairs(table: Training, chosen: Sequence[Sources]) -> list[Feature]:
    return [Feature(sources, learn_pair(table, sources)) for sources in chosen]


def with_pairs(table: Training, chosen: Sequence[Sources]) -> Training:
    """Return the table with a feature for each of these pairs of inputs."""
    return _appended(table, _learn_pairs(table, chosen)) if chosen else table


def _n_values(table: Training, *sources: int) -> int:
    """Return how many different values one input has, or how many pairs of values two have."""
    return len(pd.unique(pair_keys(_codes_of(table, sources[0]), _codes_of(table, sources[-1]))))


def _id_columns(table: Training) -> dict[int, int]:
    """Return the inputs with the most categories, and their numbers of values. One that renames another is left out."""
    sizes = table.features.inputs.n_categories
    many = np.flatnonzero(sizes >= _FEWEST_ID_CATEGORIES)
    if len(many) < 2:
        return {}
    found: dict[int, int] = {}
    for source in many[np.argsort(-sizes[many], kind="stable")].tolist():
        n_values = _n_values(table, source)
        if not any(n_values == found[other] == _n_values(table, source, other) for other in found):
            found[source] = n_values
        if len(found) == _MOST_ID_COLUMNS:
            break
    return found


def candidate_pairs(table: Training) -> list[Sources]:
    """Return the pairs of id columns that say more than either column, and in which some pair of values is common."""
    if table.n_weighted < _FEWEST_TRIAL_ROWS:
        return []
    ids = _id_columns(table)
    candidates = []
    for first, second in combinations(sorted(ids), 2):
        # If one column nearly decides the other, as a town does its county, their pair only repeats it.
        says_more = _n_values(table, first, second) >= _LEAST_REFINEMENT * max(ids[first], ids[second])
        if says_more and _keys_and_counts(table, (first, second))[1].max() >= _FEWEST_ROWS:
            candidates.append((first, second))
    return candidates


def _trial_tables(table: Training) -> Iterator[tuple[Training, Training]]:
    """Yield each fold's training rows and held-out rows. A group's rows stay together."""
    rows = np.flatnonzero(table.has_weight)
    if len(rows) > _MOST_TRIAL_ROWS:
        rows = np.random.default_rng(0).choice(rows, _MOST_TRIAL_ROWS, replace=False)
    folds = fold_numbers(table, seed=0)[rows] % _N_FOLDS
    for fold in np.unique(folds):
        yield table.take(rows[folds != fold]), table.take(rows[folds == fold])


class _Trial:
    """The results of the runs with and without the candidates, summed over the folds so far."""

    def __init__(self, candidates: Sequence[Sources], make_learner: LearnerMaker) -> None:
        self._candidates = candidates
        self._make_learner = make_learner
        self._plain_loss = 0.0
        self._paired_loss = 0.0
        self._pair_gains = np.zeros(len(candidates))
        self._n_telling = 0
        self.n_held_out = 0

    def _run(self, training: Training, held_out: Training) -> tuple[float, np.ndarray]:
        """Return the held-out rows' lowest total loss, and each feature's gain."""
        fit = self._make_learner(training, held_out).fit(_TRIAL, _TRIAL_ROUNDS, verbose=0)
        return fit.history["validation_loss"].min() * held_out.n_rows, fit.model.ensemble.gains()

    def add_fold(self, training: Training, held_out: Training) -> None:
        pairs = _learn_pairs(training, self._candidates)
        plain_loss, _ = self._run(training, held_out)
        paired_loss, gains = self._run(_appended(training, pairs), _appended(held_out, pairs))
        self._plain_loss += plain_loss
        self._paired_loss += paired_loss
        self._pair_gains += gains[-len(pairs) :]
        self._n_telling += n_telling_rows(held_out)
        self.n_held_out += held_out.n_rows

    @property
    def lead(self) -> float:
        if not 0 < abs(self._plain_loss) < math.inf:
            return 0.0
        return (self._plain_loss - self._paired_loss) / abs(self._plain_loss) * math.sqrt(self._n_telling)

    def useful_pairs(self) -> list[Sources]:
        return list(compress(self._candidates, self._pair_gains > _LEAST_GAIN * self._pair_gains.mean()))


def pairs_that_gain(table: Training, candidates: Sequence[Sources], make_learner: LearnerMaker) -> list[Sources]:
    """Return the candidates that do the work, if together they clearly lower the loss of held-out rows."""
    trial = _Trial(candidates, make_learner)
    for training, held_out in _trial_tables(table):
        try:
            trial.add_fold(training, held_out)
        except ValueError:  # A fold may not suit the loss, as when all its counts are 0. The fit checks the table.
            return []
        if abs(trial.lead) > _DECISIVE_LEAD or trial.n_held_out >= _ENOUGH_HELD_OUT_ROWS:
            break
    return trial.useful_pairs() if trial.lead > _CHANCE_LEAD else []
