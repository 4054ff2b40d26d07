"""Choosing the learner that suits a loss."""

from collections.abc import Sequence

from jitree.growing.boosting.huber import huber_loss_for
from jitree.growing.boosting.learner import BoostingLearner
from jitree.growing.boosting.options import LearnerOptions
from jitree.growing.boosting.quantiles import QuantileLearner
from jitree.growing.boosting.scaling import check_training_targets
from jitree.growing.folds import RowPair
from jitree.growing.training import Training
from jitree.losses import HuberLoss, Loss, QuantileLoss

Learner = BoostingLearner | QuantileLearner


def learner_for(
    training: Training, validation: Training | None, pairs: Sequence[RowPair], loss: Loss, options: LearnerOptions
) -> Learner:
    if isinstance(loss, QuantileLoss):
        return QuantileLearner(training, validation, pairs, loss, options)
    if isinstance(loss, HuberLoss) and loss.delta is None:
        check_training_targets(loss, training)
        loss = huber_loss_for(training, options)
    return BoostingLearner(training, validation, pairs, loss, options)
