"""Drawing a tree's sample, with replacement (the bootstrap) or without.

What is drawn is a *unit*: either a single row, or a group of rows that are taken together.
"""

from jitree.kernels.random import STEP, random_below, uniform
from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.spans import F64, I32, U32
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import first_at_least


class Draw(Struct):
    n_rows: int
    n_draws: int
    cumulative: F64  # the running share of the rows' weights, ending at 1; empty when all are equally likely
    n_units: int  # It may be left at 0 when each row is a unit.
    units: I32  # each row's unit, numbered in order of appearance, or -1 for none; empty when each row is a unit
    without_replacement: bool  # whether to draw without replacement
    counts: U32  # the result: how often each row was drawn


@inline
def _draw_with_replacement(draw: Draw, n_units: int, state: int) -> None:
    counts = draw.counts
    cumulative = draw.cumulative
    counts[:n_units] = 0
    for _ in range(draw.n_draws):
        state += STEP
        if len(cumulative):
            # The target is in (0, 1], so the first running share that reaches it belongs to a row with weight.
            target = 1.0 - uniform(state)
            counts[first_at_least(cumulative, 0, n_units - 1, target)] += 1
        else:
            counts[random_below(state, n_units)] += 1


@inline
def _draw_without_replacement(draw: Draw, n_units: int, state: int) -> None:
    """Use selection sampling: take each unit in turn with probability (draws still wanted) / (units left)."""
    counts = draw.counts
    n_wanted = draw.n_draws
    for unit in range(n_units):
        state += STEP
        is_taken = random_below(state, n_units - unit) < n_wanted
        counts[unit] = is_taken
        n_wanted -= is_taken


@routine
def draw_rows(draw: Draw, seed: int) -> None:
    """Fill `counts` with the sample of the tree that has this seed."""
    counts = draw.counts
    units = draw.units
    n_units = draw.n_units or draw.n_rows
    if draw.without_replacement:
        _draw_without_replacement(draw, n_units, seed)
    else:
        _draw_with_replacement(draw, n_units, seed)
    # Give each row its unit's count, in place. A unit's number is never above its rows' numbers, so going backwards
    # overwrites no count that is still needed.
    for row in range(len(units) - 1, -1, -1):
        counts[row] = counts[units[row]] if units[row] >= 0 else 0
