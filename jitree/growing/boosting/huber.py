"""Choosing Huber's delta from the size of the errors, which a short run under absolute error measures."""

import numpy as np

from jitree.growing.boosting.hyperparameters import fixed_hyperparameters
from jitree.growing.boosting.learner import BoostingLearner
from jitree.growing.boosting.options import BoostingProblem, LearnerOptions
from jitree.growing.boosting.plan import Plan
from jitree.growing.boosting.scaling import typical_distance
from jitree.growing.training import Training
from jitree.losses import AbsoluteError, HuberLoss
from jitree.model.offsets import offsets_in

# Huber's 1.345 standard deviations keep 95% of the efficiency of least squares on normal noise, whose median absolute
# value is 0.6745 of them.
_MEDIAN_ERRORS_PER_DELTA = 2.0
_PILOT_RATE = 0.25
_PILOT_ROUNDS = 40
_MOST_PILOT_ROWS = 30_000


def huber_loss_for(training: Training, options: LearnerOptions) -> HuberLoss:
    """Return the Huber loss whose delta is twice the median absolute error on held-out rows."""
    if options.offset is not None:
        offsets_in(training.X, options.offset, training.features)  # An error must give the row's place in the table.
    rows = np.flatnonzero(training.has_weight)
    sample = training.take(rows[:: 1 + len(rows) // _MOST_PILOT_ROWS])
    pilot = BoostingLearner(BoostingProblem(sample, AbsoluteError(), options))
    errors = sample.y[:, 0] / 2 - pilot.scaling.base_scores / 2  # Halves cannot overflow when subtracted.
    if pilot.offset:
        errors -= pilot.offset.of(sample.X, sample.features) / 2
    if pilot.can_cross_fit:
        hyperparameters = fixed_hyperparameters({"learning_rate": _PILOT_RATE}, sample.n_rows, n_margins=1)
        errors -= pilot.cross_fitted_sums(Plan(hyperparameters, _PILOT_ROUNDS)) / 2
    delta = _MEDIAN_ERRORS_PER_DELTA * 2 * typical_distance(errors)
    return HuberLoss(min(delta, np.finfo(float).max) or 1.0)
