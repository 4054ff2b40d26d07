"""Drawing a tree's sample: of rows, or of units that are whole groups of rows."""

from jitree.kernels.random import STEP, below, uniform
from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.spans import F64, I32, U32
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import first_at_least


class Draw(Struct):
    n_rows: int
    n_draws: int
    cumulative: F64  # the running share of the rows' weights, ending at 1; empty when they weigh the same
    n_units: int  # with no `units`, it may be left at 0
    units: I32  # each row's, numbered as they first appear, or -1; empty when each row is one
    takes_once: bool  # without replacement
    counts: U32  # the result: how often each row was drawn


@inline
def _draw_freely(draw: Draw, n_units: int, state: int) -> None:
    counts = draw.counts
    cumulative = draw.cumulative
    counts[:n_units] = 0
    for _ in range(draw.n_draws):
        state += STEP
        if len(cumulative):
            # In (0, 1], so that the first share to reach it belongs to a row with weight.
            counts[first_at_least(cumulative, 0, n_units - 1, 1.0 - uniform(state))] += 1
        else:
            counts[below(state, n_units)] += 1


@inline
def _draw_once(draw: Draw, n_units: int, state: int) -> None:
    """Each unit in turn is taken with the chance that the draws still wanted give it."""
    counts = draw.counts
    n_wanted = draw.n_draws
    for unit in range(n_units):
        state += STEP
        counts[unit] = below(state, n_units - unit) < n_wanted
        n_wanted -= counts[unit]


@routine
def draw_rows(draw: Draw, seed: int) -> None:
    counts = draw.counts
    units = draw.units
    n_units = draw.n_units or draw.n_rows
    if draw.takes_once:
        _draw_once(draw, n_units, seed)
    else:
        _draw_freely(draw, n_units, seed)
    for row in range(len(units) - 1, -1, -1):  # no row comes before its unit's number, so this overwrites none in use
        counts[row] = counts[units[row]] if units[row] >= 0 else 0
