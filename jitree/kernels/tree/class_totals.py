"""Every node's impurity and likeliest class from sparse leaves, without a row of shares for each node."""

import math

from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import F64, I32, I64
from jitree.kernels.runtime.structs import Struct


class ClassTotals(Struct):
    heir: I32  # a node's parent, if no sibling has more entries; else -1
    start: I64  # each node's entries are [start, end) of the next two
    end: I64
    column: I32
    weight: F64
    leaves: I64
    most_classes: int
    squares: bool  # a class of weight w has the term w * w; else w * log(w)
    totals: F64  # scratch: zero for each column
    best: I32  # scratch: a column for each output
    sums: F64  # each node's sum of terms
    winners: I32  # (nodes, outputs)


@inline
def _term(job: ClassTotals, weight: float) -> float:
    return weight * weight if job.squares or weight == 0 else weight * math.log(weight)


@kernel
def _add_entries(job: ClassTotals, start: int, end: int) -> float:
    """Count these entries in, and return the rise in the sum of terms."""
    rise = 0.0
    for entry in range(start, end):
        column = job.column[entry]
        before = job.totals[column]
        output = column // job.most_classes
        job.totals[column] = after = before + job.weight[entry]
        rise += _term(job, after) - _term(job, before)
        lead = after - job.totals[job.best[output]]
        if lead > 0 or (lead == 0 and column < job.best[output]):
            job.best[output] = column
    return rise


@routine
def climb_from_leaves(job: ClassTotals, task: int) -> None:
    """A node takes over its largest child's totals, so an entry is added at most log2(entries) times."""
    n_outputs = len(job.best)
    for position in range(len(job.leaves)):
        node = job.leaves[position]
        total = 0.0
        low = high = job.start[node]
        for output in range(n_outputs):
            job.best[output] = output * job.most_classes
        while node >= 0:
            total += _add_entries(job, job.start[node], low) + _add_entries(job, high, job.end[node])
            low = job.start[node]
            high = job.end[node]
            job.sums[node] = total
            for output in range(n_outputs):
                job.winners[node * n_outputs + output] = job.best[output] % job.most_classes
            node = job.heir[node]
        for entry in range(low, high):
            job.totals[job.column[entry]] = 0.0
