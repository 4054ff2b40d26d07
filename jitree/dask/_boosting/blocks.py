"""A block of binned rows, and the three things that a task does with one: add trees, draw a sample, and sum leaves.

Margins, targets and weights are all in the kernels' units.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from jitree.dask._boosting.batch import TreeBatch
from jitree.growing.boosting.scaling import RowTargets, TargetScaling
from jitree.kernels.boosting import given_trees
from jitree.kernels.boosting.given_trees import SHARD_ROWS, SUMS_AT_ONCE, GivenTrees
from jitree.kernels.boosting.sampling import GRADIENT_SHARE
from jitree.kernels.boosting.state import HELD_OUT, TRAINING, BoostingJob, RowData
from jitree.kernels.runtime.compile import Routine
from jitree.kernels.runtime.launch import launch


def _n_padded(n_rows: int) -> int:
    """Return whole shards' rows. An odd number of shards keeps the features' lines from sharing sets of the cache."""
    return (math.ceil(n_rows / SHARD_ROWS) | 1) * SHARD_ROWS


def _end_to_end(pieces: list[np.ndarray], n_padded: int) -> np.ndarray:
    joined = np.zeros((*pieces[0].shape[:-1], n_padded), pieces[0].dtype)
    np.concatenate(pieces, axis=-1, out=joined[..., : sum(piece.shape[-1] for piece in pieces)])
    return joined


@dataclass(frozen=True, eq=False)
class BinnedBlock:
    """Some rows that have weight. The last axis of each array is the rows."""

    n_rows: int
    bins: np.ndarray  # a *line* for each feature
    y: np.ndarray
    roles: np.ndarray
    weights: np.ndarray | None
    starts: np.ndarray | None  # what is added to the base scores: the offsets or, in a sample, all the trees so far

    def _arrays(self) -> dict[str, np.ndarray]:
        members = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: member for name, member in members.items() if isinstance(member, np.ndarray)}

    def __sizeof__(self) -> int:
        """Dask goes by this to place tasks, and to spill."""
        return sum(array.nbytes for array in self._arrays().values())

    @classmethod
    def joined(cls, *pieces: "BinnedBlock") -> "BinnedBlock":
        """Return the pieces end to end, and padded as the kernels need. The padding's role is UNUSED."""
        n_rows = sum(piece.n_rows for piece in pieces)
        names = cls._arrays(pieces[0])
        arrays: dict[str, Any] = {
            name: _end_to_end([getattr(piece, name) for piece in pieces], _n_padded(n_rows)) for name in names
        }
        return replace(pieces[0], n_rows=n_rows, **arrays)

    def take(self, rows: np.ndarray) -> "BinnedBlock":
        """Return these rows, without padding."""
        arrays: dict[str, Any] = {name: array.take(rows, axis=-1) for name, array in self._arrays().items()}
        return replace(self, n_rows=len(rows), **arrays)

    def with_all_training(self) -> "BinnedBlock":
        return replace(self, roles=np.minimum(self.roles, TRAINING))


@dataclass(frozen=True, eq=False)
class Objective:
    """The loss, as a task needs it."""

    scaling: TargetScaling
    most_held_out_weight: float  # so that a few heavy rows cannot end the search

    def weights_of(self, block: BinnedBlock) -> np.ndarray:
        """Return the rows' weights, or none if all are 1."""
        if block.weights is None:
            return np.empty(0)
        limited = np.minimum(block.weights, self.most_held_out_weight)
        return np.where(block.roles == HELD_OUT, limited, block.weights).astype(np.float64, copy=False)

    def first_margins(self, block: BinnedBlock) -> np.ndarray:
        margins = np.repeat(self.scaling.first_margins[:, None], len(block.y), axis=1)
        return margins if block.starts is None else margins + block.starts


class BlockRows:
    """A block and its margins, set up for the kernels. `add` changes the margins in place."""

    def __init__(self, objective: Objective, block: BinnedBlock, margins: np.ndarray) -> None:
        if margins.shape[1] != len(block.y):
            raise ValueError("A partition gave other rows when it was computed again. Persist the table first.")
        self.margins = margins
        self._bins = block.bins
        self._n_margins = len(margins)
        self._shards = range(len(block.y) // SHARD_ROWS)
        self._rows = RowData(
            n_shards=len(self._shards),
            shard_size=SHARD_ROWS,
            roles=block.roles,
            y=block.y.astype(np.float64, copy=False),
            weights=objective.weights_of(block),
            margins=margins,
            gradients=np.empty(margins.shape, np.float32),
            hessians=np.empty(margins.shape, np.float32),
            loss_sums=np.empty((len(self._shards), 2)),
            abs_gradient_sums=np.empty((len(self._shards), self._n_margins)),
        )
        loss = objective.scaling.kernel_loss
        self._job = BoostingJob(rows=self._rows, n_margins=self._n_margins, formula=loss.formula, shape=loss.shape)

    def _launch(self, routine: Routine, batch: TreeBatch, n_sums: int = 0, **arrays: Any) -> None:
        given = GivenTrees.with_scratch({"terms": n_sums}, job=self._job, bins=self._bins, n_sums=n_sums, **arrays)
        given.derive = given_trees.derive
        given.nodes = batch.nodes
        given.starts = batch.starts
        given.trees_per_round = batch.trees_per_round
        given.width = self._n_margins // batch.trees_per_round
        launch(routine, given, self._shards, 1)

    def derive(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the weighted gradients, and the total loss of the training rows and of the held-out rows."""
        launch(given_trees.derive, GivenTrees(job=self._job), self._shards, 1)
        return self._rows.gradients, self._rows.loss_sums.sum(axis=0)

    def add(self, batch: TreeBatch, has_losses: bool = False) -> np.ndarray:
        """Add the trees to the margins. If asked, return those two losses after each round."""
        losses = np.zeros((batch.n_rounds if has_losses else 0, 2))
        self._launch(given_trees.add_trees, batch, values=batch.values, losses=losses)
        return losses

    def leaf_sums(self, batch: TreeBatch) -> np.ndarray:
        """Return, for each leaf, the training rows' gradient and hessian in each of its margins, weight and count."""
        n_used = 2 * (self._n_margins // batch.trees_per_round) + 2
        n_sums = SUMS_AT_ONCE * math.ceil(n_used / SUMS_AT_ONCE)
        sums = np.zeros((len(batch.nodes), n_sums))
        self._launch(given_trees.sum_leaves, batch, n_sums, sums=sums)
        return sums[batch.nodes["left_child"] < 0, :n_used]


@dataclass(frozen=True, eq=False)
class Margins:
    """A block's margins after some batches."""

    values: np.ndarray  # shaped (margins, rows)
    losses: np.ndarray  # after each round of the last of them

    def __sizeof__(self) -> int:
        return self.values.nbytes


@dataclass(frozen=True, eq=False)
class BlockDraw:
    """A block's part of a sample, and what the client needs to know of the block."""

    rows: BinnedBlock
    losses: np.ndarray  # from its `Margins`
    gradient_size: float  # the sum of its absolute gradients

    def __sizeof__(self) -> int:
        return self.rows.__sizeof__()


# The tasks.


def totals_of(block: BinnedBlock, objective: Objective) -> np.ndarray:
    """Return the total weight, omitted terms of the loss, and first loss: of the training rows, and the held-out."""
    rows = slice(block.n_rows)
    weights = 1.0 if block.weights is None else objective.weights_of(block)[rows]
    omitted = objective.scaling.omitted_terms(RowTargets(block.y[rows], None, block.n_rows))
    by_role = [(block.roles[rows] == role) * weights for role in (TRAINING, HELD_OUT)]
    _, first_losses = BlockRows(objective, block, objective.first_margins(block)).derive()
    return np.array([[own.sum() for own in by_role], [(own * omitted).sum() for own in by_role], first_losses])


def advanced(
    block: BinnedBlock, earlier: Margins | None, objective: Objective, batches: Sequence[TreeBatch], has_curve: bool
) -> Margins:
    """Return the earlier margins, or else the first, with these batches added.

    Each round's own loss takes half of the time. Unless the run `has_curve`, all have the loss at the batch's end.
    """
    rows = BlockRows(objective, block, objective.first_margins(block) if earlier is None else earlier.values.copy())
    losses = np.empty((0, 2))
    for batch in batches:
        losses = rows.add(batch, has_losses=has_curve and batch is batches[-1])
    if batches and not has_curve:
        losses = np.tile(rows.derive()[1], (batches[-1].n_rounds, 1))
    return Margins(rows.margins, losses)


def drawn(block: BinnedBlock, margins: Margins, quota: float, seed: Sequence[int], objective: Objective) -> BlockDraw:
    """Draw about `quota` training rows, as the kernels do: mostly in proportion to their absolute gradients.

    A drawn row is weighted by the inverse of its probability.
    """
    gradients, _ = BlockRows(objective, block, margins.values).derive()
    is_training = block.roles == TRAINING
    probabilities = is_training * (quota / max(int(np.count_nonzero(is_training)), 1))
    with np.errstate(over="ignore", invalid="ignore"):  # A diverging run's margins may be infinite.
        sizes = np.abs(gradients).sum(axis=0, dtype=np.float64)
        size = float(sizes.sum())
        if 0 < size < math.inf:
            probabilities = probabilities * (1 - GRADIENT_SHARE) + sizes * (GRADIENT_SHARE * quota / size)
        rows = np.flatnonzero(np.random.default_rng(seed).random(len(sizes)) < probabilities)
        starts = (margins.values.take(rows, axis=1) - objective.scaling.first_margins[:, None]).astype(np.float32)
    sample = block.take(rows)
    weights = (1.0 if sample.weights is None else sample.weights) / np.minimum(probabilities[rows], 1)
    weights = np.maximum(weights, np.finfo(np.float32).tiny).astype(np.float32)
    return BlockDraw(replace(sample, weights=weights, starts=starts), margins.losses, size)


def summed(block: BinnedBlock, margins: Margins, objective: Objective, shapes: TreeBatch) -> np.ndarray:
    """Return `BlockRows.leaf_sums` as float32, which is as precise as the kernels' gradients are."""
    with np.errstate(over="ignore"):
        return BlockRows(objective, block, margins.values).leaf_sums(shapes).astype(np.float32)


def log_link_totals(block: BinnedBlock, margins: Margins) -> np.ndarray:
    """Return the weighted totals of the targets and of the predictions, under the log link."""
    rows = slice(block.n_rows)
    weights = 1.0 if block.weights is None else block.weights[rows]
    return (np.array([block.y[rows], np.exp(margins.values[0, rows])]) * weights).sum(axis=1)
