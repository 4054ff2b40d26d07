"""Drawing a tree's bootstrap sample."""

from jitree.kernels.random import STEP, below, uniform
from jitree.kernels.runtime.compile import routine
from jitree.kernels.runtime.spans import F64, U32
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import first_at_least


class Draw(Struct):
    n_rows: int
    n_draws: int
    cumulative: F64  # the running share of the rows' weights, ending at 1; empty when they weigh the same
    counts: U32  # the result: how often each row was drawn


@routine
def draw_rows(draw: Draw, seed: int) -> None:
    counts, cumulative, n_rows = draw.counts, draw.cumulative, draw.n_rows
    for row in range(n_rows):
        counts[row] = 0
    state = seed
    for _ in range(draw.n_draws):
        state += STEP
        if len(cumulative):
            # In (0, 1], so that the first share to reach it belongs to a row with weight.
            counts[first_at_least(cumulative, 0, n_rows - 1, 1.0 - uniform(state))] += 1
        else:
            counts[below(state, n_rows)] += 1
