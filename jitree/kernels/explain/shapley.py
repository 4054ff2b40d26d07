"""Path-dependent TreeSHAP by Gauss-Legendre quadrature, in one depth-first pass over a tree for a block of rows.

Take one leaf and one column. Let b be the share of the training weight that passes the column's tests on the way to the
leaf (TreeSHAP's zero fraction). Let a be 1 if the row passes them all, and otherwise 0 (its one fraction). With
g(t) = t a + (1 - t) b, and P(t) the product of g over the columns, the leaf adds to the column's SHAP value

    the leaf's value * (the integral over [0, 1] of P(t) h(t)),    where h(t) = (a - b) / g(t),

because a coalition's Shapley weight is a Beta integral. The integrand is a polynomial, so the quadrature is exact. P is
a product of numbers in [0, 1], so a deep tree loses no precision. A pass handles eight quadrature points, as the lanes
of one SIMD vector, and a tree that needs more points gets more passes.

Each edge multiplies P by a *factor*, and adds a *step* to its column's h. P is carried down the tree, and the sum of
value * P over the leaves is carried back up. Each edge then adds that sum times its step to its column's SHAP value.
A row meets an edge in one of three *cases*, whose factors and steps are worked out once for the whole block:

    FOLLOWS  a stays 1
    DEPARTS  a falls from 1 to 0
    ABSENT   a was 0 already, or a missing value takes every branch (a = b). P scales with b, and the step is 0

A tree sends missing values down every branch at all its splits or at none, so a is never a fraction that a later test
must correct.

The interaction of two columns is the same integral with both their h's. So an edge also adds to its column's pairing
with each other column above it: the same product, times that other column's h.

An *output* here is one of the numbers in a prediction that is explained: a class's probability, a regression target or
a margin. Carrying sums up takes a vector for each output at every edge. A boosted tree with vector leaves may have
many outputs, and has short paths. It then gets the first formula *by leaf*: one integral for each column on the leaf's
path serves all the outputs.

`shap_path` goes down the tree. `shap_by_edge` and `shap_by_leaf` are the two ways to credit the columns.
"""

from jitree.kernels.explain.covers import Cover
from jitree.kernels.explain.shap_by_edge import leave_leaf, leave_split
from jitree.kernels.explain.shap_by_leaf import credit_leaf
from jitree.kernels.explain.shap_path import (
    FOLLOWS,
    LANES,
    RowBlock,
    Shapley,
    ShapPath,
    descend,
    enter_split,
    put_vector,
    update_h_values,
    vector_at,
)
from jitree.kernels.runtime.atomics import fetch_add
from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.tree.nodes import child_count


@inline
def _visit_tree(job: Shapley, path: ShapPath, block: RowBlock, tree: Cover, batch: int) -> None:
    """Make one depth-first pass over a tree, at one batch of quadrature points. The root must be a split."""
    nodes = tree.nodes
    for row in range(block.n_rows):
        path.cases[row] = FOLLOWS
        put_vector(path.products, row, vector_at(job.point_weights, batch))
    path.zero_fractions[0] = 1.0
    level = 0
    node = 0
    branch = 0  # The next branch of `node` to go down.
    while True:
        if branch == 0:
            enter_split(job, path, block, nodes, level, node)
        child = nodes.link[node] + branch
        descend(job, path, block.n_rows, level + 1, branch, tree.share[child], batch)
        if block.pairs or block.by_leaf:
            update_h_values(path, block.n_rows, level + 1)
        if nodes.link[child] >= 0:
            level += 1
            node = child
            branch = 0
            continue
        if block.by_leaf:
            credit_leaf(job, path, block, tree, level + 1, ~nodes.link[child])
        else:
            leave_leaf(job, path, block, tree, level + 1, ~nodes.link[child])
        branch += 1
        while branch == child_count(nodes, node):  # Climb to the nearest split that has a branch left.
            leave_split(job, path, block, nodes, level, node)
            if level == 0:
                return
            child = node
            level -= 1
            node = path.nodes[level]
            branch = child - nodes.link[node] + 1


@inline
def _take_tasks(job: Shapley, thread: int, pairs: bool) -> None:
    """Run tasks from the shared counter until none is left."""
    path = job.paths[thread]
    n_blocks = (job.n_rows + job.rows_per_block - 1) // job.rows_per_block
    n_columns = job.table.n_columns
    values_per_row = (n_columns * n_columns if pairs else n_columns) * job.n_explained
    task = fetch_add(job.next_task, 0, 1)
    while task < job.n_tasks:
        tree_in_launch = task // n_blocks
        start = (task % n_blocks) * job.rows_per_block
        tree = job.trees[job.first_tree + tree_in_launch]
        first_row = job.first_row + start
        n_rows = min(job.rows_per_block, job.n_rows - start)
        shap_values = job.contributions[(tree_in_launch * job.n_rows + start) * values_per_row :]
        n_batches = len(job.points) // LANES if tree.depth else 0  # A tree that is only a leaf adds nothing.
        for batch in range(n_batches):
            if n_rows == 1 and job.n_explained == 1 and not tree.is_oblique:
                # Passing constants compiles a copy of the pass without its inner loops.
                _visit_tree(job, path, RowBlock(first_row, 1, 1, False, pairs, False, shap_values), tree, batch)
            else:
                block = RowBlock(first_row, n_rows, job.n_explained, tree.is_oblique, pairs, job.by_leaf, shap_values)
                _visit_tree(job, path, block, tree, batch)
        task = fetch_add(job.next_task, 0, 1)


@routine
def add_shap_values(job: Shapley, thread: int) -> None:
    """Do one thread's part of a launch that adds up SHAP values."""
    _take_tasks(job, thread, False)


@routine
def add_shap_interactions(job: Shapley, thread: int) -> None:
    """Do one thread's part of a launch that adds up SHAP interaction values."""
    _take_tasks(job, thread, True)
