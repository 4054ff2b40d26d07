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


class LearningCurve(NamedTuple):
    """How one set of hyperparameters has done so far."""

    hyperparameters: Hyperparameters
    losses: np.ndarray  # After each round, the mean loss of the training rows and of the held-out rows.

    @classmethod
    def of(cls, hyperparameters: Hyperparameters, runs: Sequence[Run]) -> "LearningCurve":
        """Pool the rows of runs that have had the same number of rounds, one run for each fold."""
        loss_sums = np.sum([run.loss_sums for run in runs], axis=0)
        return cls(hyperparameters, loss_sums / sum(run.fold.total_weights for run in runs))

    @property
    def best_round(self) -> int:
        """The round with the lowest validation loss, counted from 1."""
        return int(np.nan_to_num(self.losses[:, VALIDATION_LOSS], nan=np.inf).argmin()) + 1

    @property
    def best_loss(self) -> float:
        return float(np.nan_to_num(self.losses[self.best_round - 1, VALIDATION_LOSS], nan=np.inf))

    @property
    def should_stop(self) -> bool:
        """The rule for early stopping. The patience is 0.2 * best_round + max(2 / learning_rate, 10) rounds."""
        return len(self.losses) >= 1.2 * self.best_round + max(2 / self.hyperparameters.learning_rate, 10)

    def progress_note(self, scaling: TargetScaling, has_validation: bool) -> str:
        """The latest loss, as text for a progress bar."""
        if has_validation:
            return f"validation loss {scaling.reported(self.losses[-1, VALIDATION_LOSS]):.5g}"
        return f"training loss {scaling.reported(self.losses[-1, TRAINING_LOSS]):.5g}"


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
        best = min(curves, key=lambda curve: curve.best_loss)
        advance(n_rounds * len(curves), best.progress_note(table.scaling, has_validation=True))
        for curve in curves:
            if n_done == max_rounds or (stops_early and curve.should_stop):
                del active[curve.hyperparameters]
                yield curve
