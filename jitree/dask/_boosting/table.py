"""Binning a Dask table into blocks on the cluster: the counterpart of `BoostingTable`."""

import math
from itertools import compress
from typing import Any, NamedTuple

import dask
import numpy as np
from distributed import Future

from jitree._progress import progress
from jitree.dask._boosting.binning import BinLine, Binner, PartitionReader
from jitree.dask._boosting.blocks import BinnedBlock, Objective, totals_of
from jitree.dask._boosting.encodings import CategoryCounter, counted, fixed_lines, merged_sums, target_encodings
from jitree.dask._boosting.growing import SampleGrower, added_up
from jitree.dask._boosting.runs import ClusterFold
from jitree.dask._cluster import Partition, new_key, tree_reduction
from jitree.dask._job import Job
from jitree.growing.boosting.bins import in_layout_order
from jitree.growing.boosting.options import LearnerOptions
from jitree.growing.boosting.table import BoostingTable
from jitree.growing.training import Training

# Each block costs the scheduler three tasks for each batch, but a cluster needs a few blocks for each of its threads.
_USUAL_BLOCKS = 256
_MOST_BLOCK_BYTES = 1 << 27  # with its margins and its gradients, unless one partition has more
_BYTES_PER_MARGIN = 24
_RANKED_TARGETS = 1 << 14
FEWEST_MAX_ROWS = 1000  # A smaller sample might be empty.
# The default sample is about twice one tree's in memory, since a whole batch shares it. Like that, it grows as the
# square root of the rows, but within these bounds.
_DRAWN_PER_SQRT_ROWS = 470
_FEWEST_DRAWN_ROWS = 250_000
_MOST_DRAWN_ROWS = 1_000_000
_MOST_DRAWN_BYTES = 1 << 28


class Partitions(NamedTuple):
    """The partitions that are not empty, and the job that computes them."""

    job: Job
    by_number: dict[int, Partition]
    n_rows: np.ndarray  # the rows that have weight, in each
    has_weights: bool
    max_rows: int | None  # the user's limit on a sample

    def tasks(self, task: Any, *first: Future) -> list[Any]:
        """Return, for each partition, the delayed `task(*first, X, y, weights, number)`."""
        return [dask.delayed(task)(*first, *part, number) for number, part in self.by_number.items()]


def _default_sample_size(n_rows: int, bytes_per_row: int) -> int:
    wanted = min(max(_DRAWN_PER_SQRT_ROWS * math.isqrt(n_rows), _FEWEST_DRAWN_ROWS), _MOST_DRAWN_ROWS)
    return max(min(wanted, _MOST_DRAWN_BYTES // bytes_per_row), FEWEST_MAX_ROWS)


def _first_of_blocks(partition_rows: np.ndarray, least_rows: int) -> list[int]:
    """Return each block's first partition, such that all the blocks but the last have at least so many rows."""
    firsts = []
    n_rows = least_rows
    for index, own in enumerate(partition_rows.tolist()):
        if n_rows >= least_rows:
            firsts.append(index)
            n_rows = 0
        n_rows += own
    return firsts


class ClusterTable:
    """It has the bins of the pilot's numeric columns, and learns those of its categories from all the rows."""

    def __init__(
        self,
        partitions: Partitions,
        reader: PartitionReader,
        objective: Objective,
        pilot: Training,
        pilot_table: BoostingTable,
        options: LearnerOptions,
    ) -> None:
        with_weight = dict(compress(partitions.by_number.items(), partitions.n_rows))
        self._partitions = partitions._replace(by_number=with_weight, n_rows=partitions.n_rows[partitions.n_rows > 0])
        self._job = partitions.job
        self._reader = self._job.share(reader, "reader")
        self._objective = objective
        self._objective_task = self._job.share(objective, "objective")
        self._outline = pilot.take(np.empty(0, np.intp))
        self._options = options
        self._sums = self._category_sums(pilot_table)
        self._categorical = list(map(counted, pilot_table.categorical, self._sums))

        numeric = [BinLine(feature) for feature in pilot_table.fixed_features if feature.cuts is not None]
        fixed = [line for column in self._categorical for line in fixed_lines(column)] + numeric
        self._fixed = in_layout_order(fixed)

        n_margins = objective.scaling.n_margins
        self._n_encoded = sum(column.has_target_encoding for column in self._categorical)
        self._bytes_per_row = len(self._fixed) + n_margins * (self._n_encoded + _BYTES_PER_MARGIN)
        self.n_drawn = partitions.max_rows or _default_sample_size(int(partitions.n_rows.sum()), self._bytes_per_row)

    def _category_sums(self, pilot_table: BoostingTable) -> list[Any]:
        if not pilot_table.categorical:
            return []
        ranked = None
        if pilot_table.scaling.loss.is_robust:
            targets, _ = pilot_table.scaling.encoding_targets(pilot_table.rows)
            ranked = np.sort(targets)[:: 1 + len(targets) // _RANKED_TARGETS]
        without_rows = [column.with_counts(np.empty(0)) for column in pilot_table.categorical]
        counter = self._job.share(CategoryCounter(without_rows, ranked), "counter")
        tasks = self._partitions.tasks(CategoryCounter.sums, counter, self._reader)
        return tree_reduction(merged_sums, tasks).compute(scheduler=self._job.client)

    def _binner(self, holds_out: bool) -> Binner:
        pairs = zip(self._categorical, self._sums, strict=True)
        by_column = [target_encodings(column, sums, holds_out) for column, sums in pairs if column.has_target_encoding]
        encodings = [line for of_margin in zip(*by_column, strict=True) for line in of_margin]
        categorical = {column.column: column for column in self._categorical}
        return Binner(self._fixed + encodings, len(self._fixed), categorical, holds_out)

    def _blocks(self, binner: Binner) -> tuple[list[Future], np.ndarray]:
        """Start binning the partitions, and return the blocks with their numbers of rows."""
        partitions = self._partitions
        pieces = partitions.tasks(Binner.binned, self._job.share(binner, "binner"), self._reader)
        usual_rows = max(int(partitions.n_rows.sum()) // _USUAL_BLOCKS, min(self.n_drawn, _FEWEST_DRAWN_ROWS))
        firsts = _first_of_blocks(partitions.n_rows, min(usual_rows, _MOST_BLOCK_BYTES // self._bytes_per_row))
        name = new_key("block")
        blocks = [
            dask.delayed(BinnedBlock.joined)(*pieces[first:end], dask_key_name=(name, first))
            for first, end in zip(firsts, [*firsts[1:], len(pieces)], strict=True)
        ]
        return self._job.start(blocks), np.add.reduceat(partitions.n_rows, firsts)

    def _totals(self, blocks: list[Future], verbose: int | None) -> np.ndarray:
        """Wait for the blocks, and return the sum of their `totals_of`."""
        futures = self._job.map("totals", totals_of, blocks, objective=self._objective_task)
        by_block = {}
        with progress(len(blocks), "binning", "block", verbose) as advance:
            for block, totals in self._job.finished(futures, len(futures)):
                by_block[block] = totals
                advance(1)
        return added_up(*(by_block[block] for block in range(len(blocks))))

    def fold(self, holds_out: bool, verbose: int | None, searched: ClusterFold | None = None) -> ClusterFold:
        """Bin the table. Without target encodings, the blocks that were `searched` on need not be binned again."""
        binner = self._binner(holds_out)
        if searched and not self._n_encoded:
            blocks = self._job.map("block", BinnedBlock.with_all_training, searched.blocks)
            block_sizes = searched.block_sizes
        else:
            blocks, block_sizes = self._blocks(binner)
        n_rows = int(block_sizes.sum())
        grower = SampleGrower(self._outline, self._options, self._objective, binner.features, binner.n_fixed, n_rows)
        tasks = self._job.share(grower, "grower"), self._objective_task
        weights, omitted, first_losses = self._totals(blocks, verbose)
        totals = np.maximum(weights, 1e-300), omitted, first_losses
        return ClusterFold(self._job, blocks, block_sizes, self.n_drawn, grower, *tasks, *totals)
