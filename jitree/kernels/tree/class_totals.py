"""Every node's impurity and predicted class, found from sparse leaves without a dense (nodes, classes) array.

An *entry* is one class's weight in one leaf. The entries are ordered so that each node's are adjacent. This uses
small-to-large merging: a node takes over the running totals of its largest child, and adds only its other children's
entries. So an entry is added at most log2(entries) times.
"""

import math

from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import F64, I32, I64
from jitree.kernels.runtime.structs import Struct


class ClassTotals(Struct):
    heir: I32  # the node that takes over each node's totals: its parent if it is the largest child, and otherwise -1
    start: I64  # Each node's entries are [start, end) of `column` and `weight`.
    end: I64
    column: I32  # output * most_classes + class
    weight: F64
    leaves: I64  # their node numbers
    most_classes: int  # of any output
    squares: bool  # A class of weight w has the term w * w if this is set (for Gini), and else w * log(w) (entropy).
    # Scratch.
    totals: F64  # the running weight of each column; all zero at the start
    best: I32  # for each output, its heaviest column so far
    # The result.
    sums: F64  # each node's sum of terms, from which its impurity follows
    predicted_classes: I32  # (nodes, outputs): the predicted classes


@inline
def _term(job: ClassTotals, weight: float) -> float:
    return weight * weight if job.squares or weight == 0 else weight * math.log(weight)


@kernel
def _add_entries(job: ClassTotals, start: int, end: int) -> float:
    """Add these entries to the totals, and return the rise in the sum of terms. The first class wins a tie."""
    rise = 0.0
    for entry in range(start, end):
        column = job.column[entry]
        before = job.totals[column]
        after = before + job.weight[entry]
        job.totals[column] = after
        rise += _term(job, after) - _term(job, before)

        output = column // job.most_classes
        lead = after - job.totals[job.best[output]]
        if lead > 0 or (lead == 0 and column < job.best[output]):
            job.best[output] = column
    return rise


@routine
def climb_from_leaves(job: ClassTotals, task: int) -> None:
    """From each leaf, climb for as long as the node is its parent's largest child. That visits every node once."""
    n_outputs = len(job.best)
    for position in range(len(job.leaves)):
        node = job.leaves[position]
        for output in range(n_outputs):
            job.best[output] = output * job.most_classes
        total = 0.0
        added_start = added_end = job.start[node]  # the range of entries that the totals hold
        while node >= 0:
            total += _add_entries(job, job.start[node], added_start) + _add_entries(job, added_end, job.end[node])
            added_start, added_end = job.start[node], job.end[node]
            job.sums[node] = total
            for output in range(n_outputs):
                job.predicted_classes[node * n_outputs + output] = job.best[output] % job.most_classes
            node = job.heir[node]
        for entry in range(added_start, added_end):
            job.totals[job.column[entry]] = 0.0
