"""Taking binned rows through given trees, against a walk in Python and the plain formulas of the losses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jitree.dask._boosting.batch import TreeBatch
from jitree.dask._boosting.blocks import BinnedBlock, BlockRows, Objective
from jitree.growing.boosting.scaling import RowTargets, scaling_for
from jitree.kernels.boosting.state import FINISHED_NODE, HELD_OUT, TRAINING
from jitree.kernels.tree.nodes import MISSING_RIGHT, SUBSET
from jitree.losses import LogLoss
from tests.kernels.boosting import plain

N_ROWS = 2100
BINS_OF_LINES = np.array([256, 256, 3, 64, 64, 9])  # The last three are searched by subsets.


def random_tree(rng, n_leaves):
    nodes = np.zeros(2 * n_leaves - 1, FINISHED_NODE)
    nodes["left_child"] = -1
    leaves = [0]
    for left in range(1, len(nodes), 2):
        node = nodes[leaves.pop(rng.integers(len(leaves)))]
        leaves += [left, left + 1]
        node["left_child"] = left
        node["feature"] = line = rng.integers(len(BINS_OF_LINES))
        missing_right = rng.integers(2)
        node["rule"] = SUBSET * (line >= 3) | MISSING_RIGHT * missing_right
        node["test"] = rng.integers(-(2**63), 2**63) if line >= 3 else rng.integers(missing_right, BINS_OF_LINES[line])
    return nodes


def ends_of(tree, bins):
    ends = np.zeros(bins.shape[1], int)
    for index, node in enumerate(tree):
        if node["left_child"] >= 0:
            own = bins[node["feature"]].astype(np.int64)
            goes_left = (node["test"] >> own) & 1 == 1 if node["rule"] & SUBSET else own <= node["test"]
            goes_left[own == 0] = not node["rule"] & MISSING_RIGHT
            ends = np.where(ends == index, node["left_child"] + ~goes_left, ends)
    return ends


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("name", "trees_per_round"), [("two classes", 1), ("four classes", 1), ("four classes", 4)])
def test_sums_margins_and_losses_are_those_of_a_walk(name, trees_per_round, is_weighted):
    rng = np.random.default_rng(trees_per_round + is_weighted)
    n_classes = plain.LOSSES[name]["n_classes"]
    y = rng.integers(n_classes, size=N_ROWS).astype(np.uint8)
    bins = rng.integers(BINS_OF_LINES[:, None], size=(len(BINS_OF_LINES), N_ROWS)).astype(np.uint8)
    roles = rng.choice([TRAINING, HELD_OUT], N_ROWS).astype(np.uint8)
    weights = rng.exponential(size=N_ROWS) if is_weighted else np.ones(N_ROWS)
    scaling = scaling_for(LogLoss(), RowTargets(y.astype(float), None, N_ROWS), None, n_classes)
    starts = rng.normal(size=(scaling.n_margins, N_ROWS))
    block = BinnedBlock.joined(BinnedBlock(N_ROWS, bins, y, roles, weights if is_weighted else None, starts))
    objective = Objective(scaling, most_held_out_weight=2.0)
    rows = BlockRows(objective, block, objective.first_margins(block))

    trees = [random_tree(rng, n_leaves) for n_leaves in (1, 2, 40, 256, 257, 7, 400, 3)]
    width = scaling.n_margins // trees_per_round
    starts_of_trees = np.cumsum([0, *map(len, trees)])
    values = rng.normal(size=(width, starts_of_trees[-1]))
    batch = TreeBatch(np.concatenate(trees), starts_of_trees, trees_per_round, values)

    margins = scaling.first_margins + starts.T
    gradients, hessians = plain.derivatives(name, margins, y)
    training_weights = weights * (roles == TRAINING)
    by_role = np.array([training_weights, np.minimum(weights, 2) * (roles == HELD_OUT)])
    sums, losses = [], []
    for index, tree in enumerate(trees):
        ends = ends_of(tree, bins)
        own = index % trees_per_round + np.arange(width)
        terms = [training_weights * each[:, margin] for margin in own for each in (gradients, hessians)]
        by_node = [np.bincount(ends, term, len(tree)) for term in (*terms, training_weights, roles == TRAINING)]
        sums.append(np.transpose(by_node)[tree["left_child"] < 0])
        margins[:, own] += values[:, starts_of_trees[index] + ends].T
        losses.append(by_role @ plain.row_losses(name, margins, y))

    assert_allclose(rows.leaf_sums(batch), np.concatenate(sums), rtol=1e-5, atol=1e-5)
    assert_allclose(rows.add(batch, has_losses=True), losses[trees_per_round - 1 :: trees_per_round], rtol=1e-5)
    assert_array_equal(rows.margins[:, :N_ROWS], margins.T)
