"""Choosing the learner that suits a loss."""

from jitree.growing.boosting.huber import huber_loss_for
from jitree.growing.boosting.learner import BoostingLearner
from jitree.growing.boosting.options import BoostingProblem
from jitree.growing.boosting.quantiles import QuantileLearner
from jitree.growing.boosting.scaling import check_training_targets
from jitree.losses import HuberLoss, QuantileLoss

Learner = BoostingLearner | QuantileLearner


def learner_for(problem: BoostingProblem) -> Learner:
    loss = problem.loss
    if isinstance(loss, QuantileLoss):
        return QuantileLearner(problem)
    if isinstance(loss, HuberLoss) and loss.delta is None:
        check_training_targets(loss, problem.training)
        loss = huber_loss_for(problem.training, problem.options)
    return BoostingLearner(problem._replace(loss=loss))
