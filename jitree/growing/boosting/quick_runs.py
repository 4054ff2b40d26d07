"""The quick runs by which screening ranks a wide table's columns, and judges a choice of them.

Most of a wide table's time goes into scanning its bins, so these runs have few. They also take long steps.
"""

import math
from typing import NamedTuple

import numpy as np

from jitree._progress import Advance
from jitree.growing.boosting.early_stopping import TRAINING_LOSS, VALIDATION_LOSS, LearningCurve
from jitree.growing.boosting.hyperparameters import Hyperparameters
from jitree.growing.boosting.learner import BoostingLearner
from jitree.growing.boosting.options import BoostingProblem
from jitree.growing.boosting.runs import Run, Runner
from jitree.growing.boosting.scaling import check_training_targets, typical_distance
from jitree.growing.boosting.trees import trees_of
from jitree.growing.training import Training
from jitree.kernels.boosting.state import HELD_OUT, TRAINING
from jitree.losses import HuberLoss, QuantileLoss
from jitree.model.offsets import offsets_in
from jitree.model.pooled import PooledEnsemble

_MAX_BINS = 31
_GIVEN = {"preset": "sparing", "learning_rate": 0.4, "cuts_per_column": 3}
_USUAL_ROUNDS = 60  # At most. One tree for k classes learns less of each, and so gets sqrt(k) times as many,
_MOST_ROUNDS_FACTOR = 2.5  # up to this factor.
_MOST_ROWS_PER_TREE = 20_000  # A tree draws its own by their gradients, so the rows of a rare class are not missed.
_ROUNDS_PER_CHECK = 5

# These two are shares of the fall in the training loss.
_CHANCE_FALL = 0.05  # The held-out loss may fall so far on pure noise.
_LEAST_UNIT = 0.02  # Beside a held-out loss near 0, any chance difference would look huge.


class Outcome(NamedTuple):
    """What quick runs, one on each of the search's folds, found with a choice of columns."""

    choice: np.ndarray  # A mask of (folds, columns).
    gains: np.ndarray  # Of the same shape.
    loss: float  # The held-out rows' lowest, as the kernels have it. It is infinite if the runs tell nothing.
    loss_unit: float  # What a difference between two such losses should be measured against.
    n_held_out: int  # In all the folds.
    training_rows: list[np.ndarray]  # For each fold,
    gradients: list[np.ndarray]  # and its last gradients, shaped (margins, all rows).


def width_of(choice: np.ndarray) -> int:
    """Return the number of columns that some fold has."""
    return int(choice.any(axis=0).sum())


def _rough_huber_loss(training: Training, offset: int | None) -> HuberLoss:
    """Return a loss that is robust, learns quickly, and needs no run to choose its delta."""
    halves = training.y[:, 0] / 2  # Halves cannot overflow when subtracted.
    if offset is not None:
        halves = halves - offsets_in(training.X, offset, training.features) / 2
    halves = halves[training.has_weight]
    return HuberLoss(min(2 * typical_distance(halves - np.median(halves)), np.finfo(float).max) or 1.0)


def _made_quick(problem: BoostingProblem) -> BoostingProblem:
    """Return the problem with few bins and, in place of a robust loss, a rough one for the location alone."""
    options = problem.options
    problem = problem.with_options(max_bins=min(options.max_bins, _MAX_BINS))
    if not problem.loss.is_robust:
        return problem
    if head_start := options.head_start:  # Of several quantiles, the middle one is most like the location.
        middle = head_start.margins[:, [head_start.margins.shape[1] // 2]]
        problem = problem.with_options(head_start=head_start._replace(margins=middle))
    return problem._replace(loss=_rough_huber_loss(problem.training, options.offset))


def _loss_and_unit(curve: LearningCurve) -> tuple[float, float]:
    """Return the lowest held-out loss, and its unit: the whole of that loss, or the training loss's fall if less.

    The whole loss would make all that the columns tell look small, if most of it is noise or comes from outliers.
    """
    training_losses = curve.kernel_losses[:, TRAINING_LOSS]
    fall = training_losses[0] - training_losses.min()
    has_learnt = curve.lowest_kernel_loss < curve.first_kernel_loss - _CHANCE_FALL * fall
    lowest = curve.lowest_kernel_loss if has_learnt else curve.first_kernel_loss
    whole = abs(lowest + curve.omitted_losses[VALIDATION_LOSS])
    return lowest, float(min(whole + _LEAST_UNIT * fall, fall))


class QuickRuns:
    """It takes the problem of the learner that is to follow, and so has the same folds."""

    def __init__(self, problem: BoostingProblem, advance: Advance) -> None:
        check_training_targets(problem.loss, problem.training)
        self._problem = _made_quick(problem)
        self._training = problem.training
        self._advance = advance
        self._will_cross_fit = isinstance(problem.loss, QuantileLoss)  # That is how its levels get their coverage.

    def _hyperparameters(self, learner: BoostingLearner) -> Hyperparameters:
        (usual,) = learner.candidates(_GIVEN, stops_early=True)
        return usual._replace(max_samples=min(usual.max_samples, _MOST_ROWS_PER_TREE / self._training.n_weighted))

    def _boost(self, runs: list[Run], hyperparameters: Hyperparameters, n_columns: int) -> LearningCurve:
        """Advance the runs until early stopping ends them, or they have the most rounds."""
        margins_per_tree = runs[0].job.n_margins // runs[0].job.trees_per_round
        most_rounds = _USUAL_ROUNDS * min(math.sqrt(margins_per_tree), _MOST_ROUNDS_FACTOR)
        runner = Runner(runs, self._problem.options.n_threads)
        while True:
            runner.advance(runs, _ROUNDS_PER_CHECK)
            self._advance(_ROUNDS_PER_CHECK, f"{n_columns:,} columns")
            curve = LearningCurve.of(hyperparameters, runs)
            if curve.has_diverged or curve.should_stop or len(curve.losses) >= most_rounds:
                return curve

    def _gains(self, run: Run, n_rounds: int) -> np.ndarray:
        features = self._training.features
        trees = trees_of([run], n_rounds, features.n_features, step_unit=1.0, weight_unit=1.0)
        return features.credit(PooledEnsemble(trees, run.job.n_margins).gains())

    def on(self, choice: np.ndarray) -> Outcome:
        """Boost on each fold with its own columns. A choice that has one row serves for every fold."""
        training = self._training
        learner = BoostingLearner(self._problem.with_options(kept_features=training.features.features_of(choice)))
        hyperparameters = self._hyperparameters(learner)
        runs = learner.runs_for_screening(hyperparameters, self._will_cross_fit)
        curve = self._boost(runs, hyperparameters, width_of(choice)) if runs else None
        if curve is None or curve.has_diverged:
            return Outcome(choice, np.zeros(choice.shape), math.inf, 0.0, 0, [], [])
        loss, loss_unit = _loss_and_unit(curve)
        return Outcome(
            choice=np.broadcast_to(choice, (len(runs), choice.shape[1])),
            gains=np.array([self._gains(run, len(curve.losses)) for run in runs]),
            loss=loss,
            loss_unit=loss_unit,
            n_held_out=max(sum(int(np.count_nonzero(run.fold.roles == HELD_OUT)) for run in runs), 1),
            training_rows=[np.flatnonzero(run.fold.roles == TRAINING) for run in runs],
            gradients=[run.gradients[:, : training.n_rows].astype(np.float32) for run in runs],
        )
