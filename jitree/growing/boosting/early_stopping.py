"""Early stopping, and the search that applies it to several sets of hyperparameters on the same folds."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jitree._progress import Advance
from jitree.growing.boosting.hyperparameters import Hyperparameters
from jitree.growing.boosting.plan import max_search_rounds
from jitree.growing.boosting.runs import Run
from jitree.growing.boosting.scaling import TargetScaling

TRAINING_LOSS, VALIDATION_LOSS = range(2)  # The columns of `LearningCurve.losses`.
_ROUNDS_PER_CHECK = 10  # The search applies the stopping rule this often.
_FIRST_RACING_ROUND = 40  # Before this, small trees are still falling behind large ones, though they may win later.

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
        """The rule for early stopping. The patience is 0.2 * best_round + max(2 / mean rate so far, 10) rounds."""
        n_rounds = len(self.kernel_losses)
        return n_rounds >= 1.2 * self.best_round + max(2 / self.hyperparameters.mean_rate(n_rounds), 10)

    def _gap_to(self, rival: "LearningCurve", n_rounds: int) -> float:
        """Return how far its lowest validation loss within so many rounds is above the rival's."""
        own, other = (float(curve.kernel_losses[:n_rounds, VALIDATION_LOSS].min()) for curve in (self, rival))
        return own - other

    def is_outrun_by(self, rival: "LearningCurve") -> bool:
        """The rule for racing: it is behind, and would still be after as many rounds again at its recent pace.

        That pace is how much of the gap it has closed in the last quarter of its rounds.
        """
        n_rounds = len(self.kernel_losses)
        gap = self._gap_to(rival, n_rounds)
        closed = self._gap_to(rival, n_rounds - n_rounds // 4) - gap
        return n_rounds >= _FIRST_RACING_ROUND and gap > max(4 * closed, 0.0)

    def progress_note(self, scaling: TargetScaling, has_validation: bool) -> str:
        """The latest loss, as text for a progress bar."""
        latest = scaling.reported(self.kernel_losses[-1] + self.omitted_losses)
        if has_validation:
            return f"validation loss {latest[VALIDATION_LOSS]:.5g}"
        return f"training loss {latest[TRAINING_LOSS]:.5g}"


class Search:
    """Boosts candidates with early stopping, and drops those that another outruns.

    Given `n_rounds`, it runs exactly that many, unless a candidate diverges.
    """

    def __init__(self, scaling: TargetScaling, n_rounds: int | None, advance: Advance) -> None:
        self._scaling = scaling
        self._n_rounds = n_rounds
        self._advance = advance
        self._curves: dict[Hyperparameters, LearningCurve] = {}

    @property
    def ranked(self) -> list[LearningCurve]:
        """The candidates' curves so far, the best first. A tie goes to the one that was tried first."""
        return sorted(self._curves.values(), key=lambda curve: curve.lowest_kernel_loss)

    def _is_over(self, curve: LearningCurve) -> bool:
        return curve.has_diverged or (not self._n_rounds and (curve.should_stop or curve.is_outrun_by(self.ranked[0])))

    def race(self, runs_of: dict[Hyperparameters, list[Any]], add_rounds: Callable[[list[Any], int], None]) -> None:
        """Boost these candidates side by side, each with a run on every fold. `add_rounds` is as `Runner.advance`."""
        active = list(runs_of)
        n_left = self._n_rounds or max_search_rounds(active[0])
        while active and n_left:
            n_rounds = min(_ROUNDS_PER_CHECK, n_left)
            add_rounds([run for candidate in active for run in runs_of[candidate]], n_rounds)
            n_left -= n_rounds
            self._curves |= {candidate: LearningCurve.of(candidate, runs_of[candidate]) for candidate in active}
            self._advance(n_rounds * len(active), self.ranked[0].progress_note(self._scaling, has_validation=True))
            active = [candidate for candidate in active if not self._is_over(self._curves[candidate])]
