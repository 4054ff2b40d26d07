"""Runs of boosting on a cluster. The client submits these tasks for each batch, and waits for the last one.

    advance   for each block: adds the last batch to its margins, and sums its losses
    draw      for each block: draws its share of a sample
    join      joins those
    shapes    grows the batch's trees on the sample
    sum       for each block: sums the gradients and hessians in their leaves
    values    sets the leaves' values from those sums

A batch goes back to the cluster as a new task that holds it. So the margins of a block depend on nothing but that block
and the scheduler's copies of the batches, and a lost worker costs only the work on its own blocks.
"""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from distributed import Future

from jitree.dask._boosting.batch import TreeBatch, rates_by_batch
from jitree.dask._boosting.blocks import advanced, drawn, log_link_totals, summed
from jitree.dask._boosting.growing import JoinedSample, SampleGrower, added_up, grown_shapes, with_values
from jitree.dask._job import Job
from jitree.growing.boosting.plan import Plan
from jitree.kernels.boosting.sampling import GRADIENT_SHARE

# The scheduler remembers how each block's margins came about, in case they are lost. After so many batches they are
# computed afresh from all the trees, so that it can forget.
_LONGEST_CHAIN = 64
_SUMS_AT_ONCE = 32  # One task adds up the sums of at most so many blocks.


class ClusterFold(NamedTuple):
    """The binned table on the cluster, with or without held-out rows."""

    job: Job
    blocks: list[Future]
    block_sizes: np.ndarray  # in rows
    n_drawn: int  # the rows of a sample
    grower: SampleGrower
    grower_task: Future
    objective_task: Future
    # These three have a number for the training rows, and one for the held-out rows.
    total_weights: np.ndarray
    omitted_sums: np.ndarray
    first_loss_sums: np.ndarray


class _BatchReport(NamedTuple):
    """What the client hears from one visit to the blocks."""

    losses: np.ndarray  # after each round of the batch before
    gradient_sizes: np.ndarray  # of each block
    batch: TreeBatch | None


def _report(
    shapes: TreeBatch, sample: JoinedSample, grower: SampleGrower, l2: float, rates: np.ndarray, *sums: np.ndarray
) -> _BatchReport:
    batch = with_values(shapes, sample, grower, l2, rates, added_up(*sums))
    return _BatchReport(sample.losses, sample.gradient_sizes, batch)


def _last_report(*losses: np.ndarray) -> _BatchReport:
    return _BatchReport(added_up(*losses), np.empty(0), None)


class ClusterRun:
    """One plan, carried out on one fold. It learns the losses of a batch only as it grows the next."""

    def __init__(self, fold: ClusterFold, plan: Plan, has_curve: bool = True) -> None:
        self.fold = fold
        self.batches: list[TreeBatch] = []
        self.first_loss_sums = fold.first_loss_sums
        self._hyperparameters = plan.hyperparameters
        self._has_curve = has_curve
        self._rates = rates_by_batch(plan, fold.grower.trees_per_round(plan.hyperparameters))
        self._losses = np.empty((0, 2))
        self._n_rounds = 0  # that it has been asked for. It may have gone further.
        self._gradient_sizes = fold.block_sizes
        self._margins: Sequence[Future | None] = [None] * len(fold.blocks)

    @property
    def loss_sums(self) -> np.ndarray:
        """After each round, the kernels' total loss of the training rows and of the held-out rows."""
        return self._losses[: self._n_rounds]

    def _advance_margins(self) -> None:
        fold = self.fold
        starts_afresh = len(self.batches) % _LONGEST_CHAIN == 0
        earlier = [None] * len(fold.blocks) if starts_afresh else self._margins
        batches = fold.job.share(self.batches.copy() if starts_afresh else self.batches[-1:], "batch")
        common = {"objective": fold.objective_task, "batches": batches, "has_curve": self._has_curve}
        self._margins = fold.job.map("advance", advanced, fold.blocks, earlier, **common)

    def _quotas(self) -> list[float]:
        """Share a sample among the blocks, as a block shares its part among its rows, by their last known gradients."""
        shares = self.fold.block_sizes / self.fold.block_sizes.sum()
        total_size = self._gradient_sizes.sum()
        if 0 < total_size < np.inf:
            shares = (1 - GRADIENT_SHARE) * shares + GRADIENT_SHARE * self._gradient_sizes / total_size
        return (self.fold.n_drawn * shares).tolist()

    def _submit_batch(self, rates: np.ndarray) -> Future:
        fold = self.fold
        n_rounds_done = sum(batch.n_rounds for batch in self.batches)
        seeds = [(fold.grower.options.seed, block, n_rounds_done, 2) for block in range(len(fold.blocks))]
        of_blocks = fold.blocks, self._margins
        draws = fold.job.map("draw", drawn, *of_blocks, self._quotas(), seeds, objective=fold.objective_task)
        sample = fold.job.submit("join", JoinedSample.of, *draws)
        growing = fold.grower_task, self._hyperparameters, rates, n_rounds_done
        shapes = fold.job.submit("shapes", grown_shapes, sample, *growing)
        sums = fold.job.map("sum", summed, *of_blocks, objective=fold.objective_task, shapes=shapes)
        while len(sums) > _SUMS_AT_ONCE:
            starts = range(0, len(sums), _SUMS_AT_ONCE)
            sums = [fold.job.submit("add", added_up, *sums[start : start + _SUMS_AT_ONCE]) for start in starts]
        l2 = self._hyperparameters.l2_regularization
        return fold.job.submit("values", _report, shapes, sample, fold.grower_task, l2, rates, *sums)

    def ask_for(self, n_rounds: int) -> None:
        """Ask for so many more rounds."""
        self._n_rounds += n_rounds

    @property
    def is_behind(self) -> bool:
        return len(self._losses) < self._n_rounds

    def submit(self) -> Future:
        """Submit the next visit to the blocks. Its result is for `collect`."""
        self._advance_margins()
        rates = next(self._rates, None)
        if rates is not None:
            return self._submit_batch(rates)
        losses = self.fold.job.map("losses", attrgetter("losses"), self._margins)
        return self.fold.job.submit("values", _last_report, *losses)

    def collect(self, report: _BatchReport) -> None:
        self._losses = np.concatenate([self._losses, report.losses])
        if report.batch:
            self._gradient_sizes = report.gradient_sizes
            self.batches.append(report.batch)

    def log_link_totals(self) -> np.ndarray:
        """Return the weighted totals of the targets and of the predictions, once the whole plan has been run."""
        futures = self.fold.job.map("totals", log_link_totals, self.fold.blocks, self._margins)
        return added_up(*self.fold.job.client.gather(futures))


def advance_runs(runs: Sequence[ClusterRun], n_rounds: int) -> None:
    """Add rounds to some runs, side by side."""
    for run in runs:
        run.ask_for(n_rounds)
    while behind := [run for run in runs if run.is_behind]:
        futures = [run.submit() for run in behind]
        for run, future in zip(behind, futures, strict=True):
            run.collect(future.result())
