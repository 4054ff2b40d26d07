"""Starting and finishing a tree: its rows, its columns, and its place in the output arrays."""

import numpy as np

from jitree.kernels.binary.worker import DETAILS, LEAVES_AND_ENTRIES, NODES, Plan, Sapling, Worker
from jitree.kernels.random import STEP, below, scramble
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.structs import call


@kernel
def _take_rows(plan: Plan, sapling: Sapling, seed: int) -> int:
    """List the rows that have weight, ascending, each with its weight and target."""
    rows, pairs, counts, weights, y = sapling.rows, sapling.pairs, sapling.draw.counts, plan.weights, plan.y
    drawn, n_outputs = sapling.draw.n_draws > 0, plan.n_outputs
    if drawn:
        call(plan.draw_rows, sapling.draw, seed)
    n = 0
    for row in range(plan.table.n_rows):
        weight = float(counts[row]) if drawn else (weights[row] if len(weights) else 1.0)
        rows[n], pairs[2 * n], pairs[2 * n + 1] = row, weight, y[row * n_outputs]
        n += weight > 0
    return n


@kernel
def _balance(plan: Plan, sapling: Sapling, n: int, drawn: F64) -> None:
    """Scale the weights so that each class in the sample has the same total."""
    for output in range(plan.n_outputs):
        n_present = 0
        for i in range(n):
            label = int(plan.y[sapling.rows[i] * plan.n_outputs + output])
            n_present += drawn[label] == 0
            drawn[label] += sapling.draw.counts[sapling.rows[i]]
        for i in range(n):
            label = int(plan.y[sapling.rows[i] * plan.n_outputs + output])
            sapling.pairs[2 * i] *= sapling.draw.n_draws / (n_present * drawn[label])
        for label in range(plan.n_classes):
            drawn[label] = 0.0


@routine
def plant(worker: Worker, seed: int) -> None:
    """Put the root of the tree with this seed on the worker's stack."""
    plan, sapling, columns = worker.plan, worker.sapling, worker.columns
    n = _take_rows(plan, sapling, seed)
    if plan.balance_samples:
        _balance(plan, sapling, n, worker.class_weights)
    weight = 0.0
    for i in range(n):
        weight += sapling.pairs[2 * i]
    sapling.min_weight_leaf, sapling.min_gain = plan.min_weight_fraction * weight, plan.min_decrease * weight
    sapling.counters[NODES], sapling.counters[LEAVES_AND_ENTRIES], sapling.counters[DETAILS] = 1, 0, 0

    state, n_columns = scramble(seed), plan.table.n_columns
    if plan.n_candidates < n_columns:
        for column in range(n_columns):
            columns[column] = column
        for place in range(plan.n_candidates):
            state += STEP
            other = place + below(state, n_columns - place)
            columns[place], columns[other] = columns[other], columns[place]

    root = worker.stack[0]
    root.node, root.start, root.end, root.depth, root.seed = 0, 0, n, 0, scramble(state)
    root.lower, root.upper = -np.inf, np.inf
    worker.height = 1


@inline
def move_on(sapling: Sapling) -> None:
    """Step the output arrays past the finished tree. Those that this fit does not use stay empty."""
    nodes, n_details = sapling.counters[NODES], sapling.counters[DETAILS]
    leaves, entries = sapling.counters[LEAVES_AND_ENTRIES] >> 32, sapling.counters[LEAVES_AND_ENTRIES] & 0xFFFFFFFF
    sapling.feature, sapling.threshold = sapling.feature[nodes:], sapling.threshold[nodes:]
    sapling.link, sapling.rule = sapling.link[nodes:], sapling.rule[nodes:]
    sapling.leaf_rows, sapling.leaf_weight = sapling.leaf_rows[leaves:], sapling.leaf_weight[leaves:]
    sapling.value_amount = sapling.value_amount[entries:]
    if len(sapling.detail):
        sapling.detail, sapling.details = sapling.detail[nodes:], sapling.details[n_details:]
        sapling.counters[DETAILS] = 0  # Python may enlarge the pool before the next tree is planted
    if len(sapling.value_start):
        sapling.value_start, sapling.value_column = sapling.value_start[leaves + 1 :], sapling.value_column[entries:]
    else:
        sapling.leaf_impurity = sapling.leaf_impurity[leaves:]
