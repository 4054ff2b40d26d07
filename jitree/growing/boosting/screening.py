"""Screening: dropping the useless columns of a wide table before the search. docs/boosting.md has the rules.

It is recursive feature elimination. A quick run ranks the columns by gain, most of the lowest are dropped, and the next
quick run's held-out loss says whether they mattered. Each of the search's folds chooses from its own training rows.
Columns that had been chosen for agreeing with the held-out rows would make early stopping take noise for signal.

Here a *column* is one of the user's, with all its features. A *choice* is a mask of (folds, columns), and its *width*
is the number of columns that some fold has. The final run takes all of those.
"""

import math

import numpy as np

from jitree._progress import progress
from jitree.data.category_pairs import CategoryPair
from jitree.data.features import FeatureMap
from jitree.growing.boosting.column_tests import ColumnTests
from jitree.growing.boosting.flags import discoveries
from jitree.growing.boosting.options import BoostingProblem
from jitree.growing.boosting.quick_runs import Outcome, QuickRuns, width_of
from jitree.growing.training import Training
from jitree.losses import Loss, QuantileLoss

_FEWEST_KEPT = 32  # A table of so many columns is not screened, and a wider one should not cost less than it.
# Columns that only repeat each other still help, by averaging out their noise. Quick runs see too little of that.
_FEWEST_RELATED_KEPT = 128
_MANY_DOUBTFUL = 200  # A step keeps a quarter of more columns than this, and half of fewer, whose runs are cheap.
_LEAST_SAVING = 0.2  # A table is not screened to drop a smaller share of its columns,
_LEAST_STEP = 0.1  # and no step is taken to drop less than this.

# These two are shares of the loss: see `Outcome.loss_unit`.
_CHANCE_LEAD = 1.0  # Over sqrt(held-out rows). Chance can give one run this lead over another.
_TOLERANCE = 0.01  # Columns that seem unrelated to the target are not kept for a gain as small as this.


def _columns_of_category_pairs(features: FeatureMap) -> np.ndarray:
    """Return a mask of the columns in pairs of categories, which the user has named or a trial has chosen."""
    derived = () if features.only_selects else features
    is_pair = np.zeros(features.n_features, bool)
    is_pair[[index for index, own in enumerate(derived) if isinstance(own.transform, CategoryPair)]] = True
    return features.inputs_of(is_pair)


def _columns_in_pairs(outcome: Outcome, tests: ColumnTests) -> np.ndarray:
    """Return each fold's columns that, two at a time, explain part of what its run has left."""
    by_fold = zip(outcome.gradients, outcome.training_rows, outcome.gains, strict=True)
    return np.array([tests.columns_in_pairs(*own) for own in by_fold])


def _narrowed(outcome: Outcome, is_safe: np.ndarray, p_values: np.ndarray, least_width: int) -> np.ndarray:
    """Return the choice of each fold's safe columns, and its others of most gain. The lower p-value wins a tie."""
    is_doubtful = outcome.choice & ~is_safe
    order = np.lexsort((p_values, -outcome.gains, ~is_doubtful))
    ranks = np.where(is_doubtful, np.argsort(order), np.where(outcome.choice, -1, np.inf))
    n_for_least_width = np.sort(ranks.min(axis=0))[:least_width][-1] + 1
    n_doubtful = is_doubtful.sum(axis=1, keepdims=True)
    n_kept = n_doubtful // np.where(n_doubtful > _MANY_DOUBTFUL, 4, 2)
    return ranks < np.maximum(n_kept, n_for_least_width)


def _narrowest(
    quick_runs: QuickRuns, start: Outcome, is_safe: np.ndarray, p_values: np.ndarray, least_width: int, chance: float
) -> Outcome:
    """Drop columns step by step. Return the last outcome that matches the start, and is within chance of the best."""
    unit = start.loss_unit
    lowest_loss = start.loss
    accepted = latest = start
    while math.isfinite(latest.loss):
        choice = _narrowed(latest, is_safe, p_values, least_width)
        if choice.sum() > (1 - _LEAST_STEP) * latest.choice.sum():
            break
        latest = quick_runs.on(choice)
        lowest_loss = min(lowest_loss, latest.loss)
        if latest.loss <= min(start.loss, lowest_loss + chance * unit) + _TOLERANCE * unit:
            accepted = latest
    return accepted


def _eliminate(
    quick_runs: QuickRuns, start: Outcome, tests: ColumnTests, training: Training, n_related: int, n_faint: int
) -> Outcome:
    """Drop the columns that seem unrelated to the target. If many are related, also try dropping some of those."""
    p_values = np.array([tests.p_values(rows) for rows in start.training_rows])
    is_paired = _columns_of_category_pairs(training.features) | _columns_in_pairs(start, tests)
    is_safe = is_paired | np.array([discoveries(own) for own in p_values])
    chance = _CHANCE_LEAD / math.sqrt(start.n_held_out)
    best = _narrowest(quick_runs, start, is_safe, p_values, max(n_related + n_faint, _FEWEST_KEPT), chance)
    if n_related <= _FEWEST_RELATED_KEPT:
        return best
    leaner = _narrowest(quick_runs, best, is_paired, p_values, _FEWEST_RELATED_KEPT + n_faint, chance)
    return leaner if leaner.loss < best.loss - chance * best.loss_unit else best


def _with_readmitted(best: Outcome, tests: ColumnTests, loss: Loss) -> np.ndarray:
    """Return the outcome's choice, with the columns whose effects a quick run is blind to.

    Pairs are tested again, since they stand out more from the smaller errors that these fewer columns leave.
    """
    choice = best.choice | _columns_in_pairs(best, tests)
    if isinstance(loss, QuantileLoss):  # The quick runs fit only the location.
        choice |= np.array(list(map(tests.columns_of_spread, best.gradients, best.training_rows)))
    return choice


def screened_features(problem: BoostingProblem, verbose: int | None) -> np.ndarray | None:
    """Return the `kept_features` for the problem's options, or None to keep them all."""
    training = problem.training
    options = problem.options
    features = training.features
    is_column = features.inputs_of(np.arange(features.n_features) != options.offset)
    n_columns = int(is_column.sum())
    most_worth_keeping = (1 - _LEAST_SAVING) * n_columns
    if most_worth_keeping < _FEWEST_KEPT or training.n_weighted < 2:
        return None
    tests = ColumnTests(training, options.n_threads)
    n_related, n_faint = tests.count_related()
    if most_worth_keeping < min(n_related, _FEWEST_RELATED_KEPT) + n_faint:
        return None

    with progress(None, "screening", "round", verbose) as advance:
        quick_runs = QuickRuns(problem, advance)
        start = quick_runs.on(is_column[None])
        if not math.isfinite(start.loss):
            return None
        best = _eliminate(quick_runs, start, tests, training, n_related, n_faint)
        if best is start:
            return None
        choice = _with_readmitted(best, tests, problem.loss) & is_column
    return features.features_of(choice) if width_of(choice) < n_columns else None
