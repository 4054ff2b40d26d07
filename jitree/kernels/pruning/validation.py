"""A tree's loss on validation rows, kept up to date while its splits are opened and closed.

The loss is exactly that of `predict`. There are two kinds of rows:

- A *whole* row takes one path. Its loss at each node on that path is fixed, so these losses are summed by node, once.
- A *shared* row goes down several branches, because a tested value is missing. Its prediction is a mixture of leaves,
  and its loss is not a sum over them. So each node lists the shared rows that visit it, and when the node is opened or
  closed, their mixtures are updated one by one.

Python runs `sum_whole_rows`, then `list_shared_rows`, then `decide`. Each returns when it has done its share of work,
and the next call carries on from `position`.
"""

from jitree.kernels.metrics import MISCLASSIFICATION, Truth, loss_of
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.spans import F64, I32, I64, U8
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import Matrix
from jitree.kernels.tree.nodes import EVERY_BRANCH, Nodes, branch_of

# The policies of `decide`.
OPEN_IF_BETTER = 0  # pre-pruning
CLOSE_IF_BETTER = 1  # reduced-error pruning
CLOSE = 2  # Close every split, to measure the losses along a cost-complexity path.

ROUNDING = 1e-12  # A relative difference this small is taken to be rounding error.
WORK_PER_CALL = 1 << 22  # Python gets control after this much, so that Ctrl-C works.


class Validation(Struct):
    # The tree.
    nodes: Nodes
    n_children: I32
    parent: I32
    value: F64  # (nodes, width); empty if `predicted_classes` is all that is needed
    width: int  # outputs * most classes
    predicted_classes: F64  # (nodes, outputs); only if the metric counts errors
    # The validation rows.
    table: Matrix
    truth: Truth
    weight: F64  # These add up to 1.
    power: int  # Each whole row's loss is raised to this power.
    # The state.
    closed: U8  # whether each node is a leaf at present
    position: int  # how far the current routine has come
    work: int  # the number of nodes visited since Python last had control
    # Whole rows.
    leaf_loss: F64  # for each node, the loss of its rows if it is a leaf
    subtree_loss: F64  # for each node, the loss of its rows in its subtree as it now stands
    # Shared rows. Below, `shared` is an index into `shared_row`.
    n_shared: int
    shared_row: I32
    mixture: F64  # (shared rows, width): their current predictions
    shared_loss: float  # their loss before any decision
    visit_end: I64  # where each node's visits end in the next two arrays
    visitor: I32  # the `shared` of each visit
    visit_share: F64  # the share of that row that reaches the node
    # The decisions.
    policy: int
    order: I32  # the splits to decide on
    change: F64  # for each of them, the loss with the split closed less that with it open; NaN if it was not reached
    # Scratch.
    was_shared: bool  # This and the next two are the result of `_trace_row`.
    reached: I32 = scratch_field("nodes")
    reached_share: F64 = scratch_field("nodes")
    difference: F64 = scratch_field("width")  # the result of `_find_difference`
    trial: F64 = scratch_field("width")  # a mixture whose loss is wanted


@kernel
def _trace_row(job: Validation, root: int, share: float, row: int, through_closed: bool) -> int:
    """List the nodes that a row reaches from `root` down, with its share at each, and return their number.

    `share` is the row's share at `root`, which is listed first and is treated as open. The row stops at any other
    closed node, unless `through_closed`.
    """
    nodes = job.nodes
    job.reached[0] = root
    job.reached_share[0] = share
    job.was_shared = False
    count = 1
    position = 0
    while position < count:
        node = job.reached[position]
        share = job.reached_share[position]
        position += 1
        first_child = nodes.link[node]
        if first_child < 0 or (job.closed[node] and node != root and not through_closed):
            continue
        branch = branch_of(nodes, node, job.table, row)
        if branch != EVERY_BRANCH:
            job.reached[count] = first_child + branch
            job.reached_share[count] = share
            count += 1
            continue
        job.was_shared = True
        for child in range(first_child, first_child + job.n_children[node]):
            if nodes.weight[child] > 0:
                job.reached[count] = child
                job.reached_share[count] = share * nodes.weight[child] / nodes.weight[node]
                count += 1
    job.work += count
    return count


@inline
def _whole_row_loss(job: Validation, node: int, row: int) -> float:
    """Return the row's weighted loss if this node predicts for it."""
    truth = job.truth
    if truth.formula != MISCLASSIFICATION:
        return job.weight[row] * loss_of(truth, row, job.value[node * job.width :]) ** job.power
    n_outputs = truth.n_outputs
    n_wrong = 0
    for output in range(n_outputs):
        n_wrong += job.predicted_classes[node * n_outputs + output] != truth.y[row * n_outputs + output]
    return job.weight[row] * (n_wrong / n_outputs) ** job.power


@kernel
def _mixture_loss(job: Validation, shared: int, sign: float) -> float:
    """Return a shared row's weighted loss if `sign * difference` is added to its mixture."""
    trial = job.trial
    row = job.shared_row[shared]
    predicted = 0
    for label in range(job.width):
        trial[label] = job.mixture[shared * job.width + label] + sign * job.difference[label]
        predicted = label if trial[label] > trial[predicted] + ROUNDING else predicted
    if job.truth.formula == MISCLASSIFICATION:
        return job.weight[row] * (predicted != job.truth.y[row])
    for label in range(job.width):
        # Branch-free: set to zero what is only the rounding error of a zero, which a logarithm would magnify.
        trial[label] *= trial[label] > ROUNDING
    return job.weight[row] * loss_of(job.truth, row, trial)


@kernel
def _find_difference(job: Validation, node: int, shared: int, share: float) -> None:
    """Set `difference` to what closing the node adds to a shared row's mixture: its value, less its leaves' values."""
    width = job.width
    for label in range(width):
        job.difference[label] = share * job.value[node * width + label]
    n_reached = _trace_row(job, node, share, job.shared_row[shared], False)
    for position in range(1, n_reached):
        descendant = job.reached[position]
        if job.closed[descendant]:
            for label in range(width):
                job.difference[label] -= job.reached_share[position] * job.value[descendant * width + label]


@routine
def sum_whole_rows(job: Validation, task: int) -> None:
    """Sum the whole rows' losses by node. Note the shared rows, and count each node's visits in `visit_end`."""
    job.work = 0
    while job.position < job.table.n_rows and job.work < WORK_PER_CALL:
        row = job.position
        job.position += 1
        n_reached = _trace_row(job, 0, 1.0, row, True)
        if job.was_shared:
            job.shared_row[job.n_shared] = row
            job.n_shared += 1
            for position in range(n_reached):
                job.visit_end[job.reached[position]] += 1
        else:
            for position in range(n_reached):
                node = job.reached[position]
                job.leaf_loss[node] += _whole_row_loss(job, node, row)


@routine
def list_shared_rows(job: Validation, task: int) -> None:
    """List each node's visits, and find the shared rows' mixtures and loss. `visit_end` begins as the lists' starts."""
    job.work = 0
    while job.position < job.n_shared and job.work < WORK_PER_CALL:
        shared = job.position
        job.position += 1
        n_reached = _trace_row(job, 0, 1.0, job.shared_row[shared], True)
        for position in range(n_reached):
            node = job.reached[position]
            share = job.reached_share[position]
            job.visitor[job.visit_end[node]] = shared
            job.visit_share[job.visit_end[node]] = share
            job.visit_end[node] += 1
            is_current_leaf = job.closed[node] and (node == 0 or not job.closed[job.parent[node]])
            if is_current_leaf:
                for label in range(job.width):
                    job.mixture[shared * job.width + label] += share * job.value[node * job.width + label]
        job.shared_loss += _mixture_loss(job, shared, 0.0)


@kernel
def _shared_losses(job: Validation, node: int, commit: bool) -> tuple[float, float]:
    """Return the loss of the shared rows that visit the node: with it closed, and with it open.

    With `commit`, also update their mixtures for toggling the node, which the caller must then do.
    """
    sign = -1.0 if job.closed[node] else 1.0
    current = 0.0
    toggled = 0.0
    first_visit = job.visit_end[node - 1] if node else 0
    for visit in range(first_visit, job.visit_end[node]):
        shared = job.visitor[visit]
        _find_difference(job, node, shared, job.visit_share[visit])
        current += _mixture_loss(job, shared, 0.0)
        toggled += _mixture_loss(job, shared, sign)
        if commit:
            for label in range(job.width):
                job.mixture[shared * job.width + label] += sign * job.difference[label]
    return (current, toggled) if job.closed[node] else (toggled, current)


@routine
def decide(job: Validation, task: int) -> None:
    """Open or close each split in `order`, as `policy` says, and note its `change`.

    To open splits, the order must have parents before their children. To close them, it must have children first.
    """
    job.work = 0
    while job.position < len(job.order) and job.work < WORK_PER_CALL:
        step = job.position
        job.position += 1
        node = job.order[step]
        if node and job.closed[job.parent[node]]:
            continue

        children_loss = 0.0
        for child in range(job.nodes.link[node], job.nodes.link[node] + job.n_children[node]):
            children_loss += job.subtree_loss[child]
        shared_if_closed, shared_if_open = _shared_losses(job, node, False)
        if_closed = shared_if_closed + job.leaf_loss[node]
        if_open = shared_if_open + children_loss
        change = if_closed - if_open
        if abs(change) <= ROUNDING * if_open:
            change = 0.0
        job.change[step] = change

        toggling_helps = change > 0 if job.policy == OPEN_IF_BETTER else change < 0
        if toggling_helps or job.policy == CLOSE:
            _shared_losses(job, node, True)
            job.closed[node] = 1 - job.closed[node]
        job.subtree_loss[node] = job.leaf_loss[node] if job.closed[node] else children_loss
