"""What a learner of boosted trees is given."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jitree.growing.boosting.interactions import InteractionConstraint
from jitree.growing.folds import RowPair
from jitree.growing.training import Training
from jitree.losses import Loss, LossFunction


class HeadStart(NamedTuple):
    """What a warm start's earlier model makes of the rows. The learner then fits only what is to be added to it."""

    margins: np.ndarray  # Of the training rows and then any validation rows, without offsets; shaped (rows, margins).
    is_seen: np.ndarray  # The training rows that it is known to have learnt from, which therefore cannot be held out.
    n_rounds: int
    trees_per_round: int  # The new rounds must be of the same kind: 1 if a tree adds to all the margins.


class LearnerOptions(NamedTuple):
    max_bins: int
    directions: np.ndarray  # Each feature's monotonic constraint.
    seed: int
    n_threads: int
    offset: int | None = None  # The feature that is added to the margin.
    loss_function: LossFunction | None = None  # The user's own, which goes with a `CustomLoss`.
    interactions: InteractionConstraint | None = None
    head_start: HeadStart | None = None
    # The features that trees may test, if not all, as a mask of (folds, features). Each of the search's folds keeps to
    # its own row, which was chosen without the rows that it holds out. Any other run takes the features of them all.
    kept_features: np.ndarray | None = None


class BoostingProblem(NamedTuple):
    """The rows to learn and the loss. Early stopping holds out `validation`, or else `pairs`, or else its own folds."""

    training: Training
    loss: Loss
    options: LearnerOptions
    validation: Training | None = None
    pairs: Sequence[RowPair] = ()  # Each is a fold's training rows and its held-out rows.

    def with_options(self, **changes: Any) -> "BoostingProblem":
        return self._replace(options=self.options._replace(**changes))
