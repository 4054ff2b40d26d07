"""Early stopping, and the search that applies it to several sets of hyperparameters on the same folds."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jitree._progress import Advance
from jitree.growing.boosting.hyperparameters import Hyperparameters
from jitree.growing.boosting.runs import Run, Runner, runs_on_folds
from jitree.growing.boosting.scaling import TargetScaling
from jitree.growing.boosting.table import BoostingTable, Fold

TRAINING_LOSS, VALIDATION_LOSS = range(2)  # The columns of `LearningCurve.losses`.
_ROUNDS_PER_CHECK = 10  # The search applies the stopping rule this often.

# These two are multiples of the best constant's training loss.
_WORSE_THAN_CONSTANT = 1.1
_DIVERGED = 100.0  # A run might recover from a lower loss.
_LOSS_TOLERANCE = 1e-6  # The kernels' exponentials are rough, so a loss of 0 may come out as nearly this.


class LearningCurve(NamedTuple):
    """How one set of hyperparameters has done so far.

    Rounds are compared without the terms that the kernels omit, since a huge target's would swamp the differences.
    """

    hyperparameters: Hyperparameters
    kernel_losses: np.ndarray  # After each round, the mean loss of the training rows and of the held-out rows.
    omitted_losses: np.ndarray  # What each of those two lacks.
    first_loss: float  # The whole mean loss of the training rows before the first round.
    first_kernel_loss: float  # The held-out rows' mean loss then, as the kernels have it.

    @classmethod
    def of(cls, hyperparameters: Hyperparameters, runs: Sequence[Run]) -> "LearningCurve":
        """Pool the rows of runs that have had the same number of rounds, one run for each fold."""
        total_weights = np.sum([run.fold.total_weights for run in runs], axis=0)
        with np.errstate(over="ignore", invalid="ignore"):  # A diverging run's sums may be infinite.
            kernel_losses = np.sum([run.loss_sums for run in runs], axis=0) / total_weights
        omitted_losses = np.sum([run.fold.omitted_sums for run in runs], axis=0) / total_weights
        first_losses = np.sum([run.first_loss_sums for run in runs], axis=0) / total_weights
        first_loss = first_losses[TRAINING_LOSS] + omitted_losses[TRAINING_LOSS]
        kernel_losses[~np.isfinite(kernel_losses)] = np.inf
        return cls(hyperparameters, kernel_losses, omitted_losses, first_loss, first_losses[VALIDATION_LOSS])

    @property
    def losses(self) -> np.ndarray:
        """After each round, the whole mean loss of the training rows and of the held-out rows."""
        return self.kernel_losses + self.omitted_losses

    @property
    def best_round(self) -> int:
        """The round with the lowest validation loss, counted from 1."""
        return int(self.kernel_losses[:, VALIDATION_LOSS].argmin()) + 1

    @property
    def lowest_kernel_loss(self) -> float:
        return float(self.kernel_losses[:, VALIDATION_LOSS].min())

    @property
    def has_improved(self) -> bool:
        """Whether any round has left the held-out rows better off than they were at the start."""
        return self.lowest_kernel_loss < self.first_kernel_loss

    def _exceeds(self, n_rounds: int, multiple: float) -> bool:
        """Return whether the training loss after so many rounds is above this multiple of the best constant's."""
        loss = self.kernel_losses[n_rounds - 1, TRAINING_LOSS] + self.omitted_losses[TRAINING_LOSS]
        return bool(loss > multiple * (self.first_loss + _LOSS_TOLERANCE))

    def is_worse_than_constant(self, n_rounds: int) -> bool:
        """Return whether the trees of so many rounds do harm, even to the rows that they were fitted to."""
        return self._exceeds(n_rounds, _WORSE_THAN_CONSTANT)

    @property
    def has_diverged(self) -> bool:
        return self._exceeds(len(self.kernel_losses), _DIVERGED)

    @property
    def should_stop(self) -> bool:
        """The rule for early stopping. The patience is 0.2 * best_round + max(2 / learning_rate, 10) rounds."""
        return len(self.kernel_losses) >= 1.2 * self.best_round + max(2 / self.hyperparameters.learning_rate, 10)

    def progress_note(self, scaling: TargetScaling, has_validation: bool) -> str:
        """The latest loss, as text for a progress bar."""
        latest = scaling.reported(self.kernel_losses[-1] + self.omitted_losses)
        if has_validation:
            return f"validation loss {latest[VALIDATION_LOSS]:.5g}"
        return f"training loss {latest[TRAINING_LOSS]:.5g}"


def search_with_early_stopping(
    table: BoostingTable,
    folds: Sequence[Fold],
    candidates: Sequence[Hyperparameters],
    seed: int,
    max_rounds: int,
    stops_early: bool,
    advance: Advance,
) -> Iterator[LearningCurve]:
    """Boost every candidate on every fold, side by side, and yield each candidate's curve when it stops."""
    active = {candidate: runs_on_folds(table, folds, candidate, seed) for candidate in candidates}

    def active_runs() -> list[Run]:
        return [run for runs in active.values() for run in runs]

    runner = Runner(active_runs(), table.n_threads)
    n_done = 0
    while active:
        n_rounds = min(_ROUNDS_PER_CHECK, max_rounds - n_done)
        runner.advance(active_runs(), n_rounds)
        n_done += n_rounds
        curves = [LearningCurve.of(candidate, runs) for candidate, runs in active.items()]
        best = min(curves, key=lambda curve: curve.lowest_kernel_loss)
        advance(n_rounds * len(curves), best.progress_note(table.scaling, has_validation=True))
        for curve in curves:
            if n_done == max_rounds or curve.has_diverged or (stops_early and curve.should_stop):
                del active[curve.hyperparameters]
                yield curve
