"""The weighted median of a side that gains one row at a time, in an order that is known beforehand.

The side is a doubly linked list of the ranks of its rows' targets, in ascending order. The list starts with every row,
and they are all unlinked, the last to join first. As in Knuth's dancing links, that leaves each row pointing at the
neighbours that it will have when it joins. So joining needs no search, and the median then moves by a step or so.
"""

from jitree.kernels.runtime.compile import inline
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.words import choose

Cursor = tuple[int, float, float]  # a rank in the list, and the Σ w and Σ w y of the side's rows that rank below it

_DOWN, _UP = range(2)  # a rank's two links, to the next lower and the next higher, are links[2 * rank + this]


@inline
def link_all(links: I32, n: int) -> None:
    """Make a list of all the ranks below `n`. The rank `n` is a sentinel, which stands for both ends."""
    for rank in range(n):
        links[2 * rank + _DOWN] = rank - 1
        links[2 * rank + _UP] = rank + 1
    links[_DOWN] = n


@inline
def unlink(links: I32, rank: int) -> None:
    """Take a rank out of the list. It keeps its own links, for `relink`."""
    down = links[2 * rank + _DOWN]
    up = links[2 * rank + _UP]
    links[2 * down + _UP] = up
    links[2 * up + _DOWN] = down


@inline
def relink(links: I32, rank: int) -> None:
    """Put back the rank that was unlinked last."""
    down = links[2 * rank + _DOWN]
    links[2 * down + _UP] = rank
    up = links[2 * rank + _UP]
    links[2 * up + _DOWN] = rank


@inline
def move_to_weight(links: I32, weights: F64, values: F64, cursor: Cursor, wanted: float) -> Cursor:
    """Return the cursor, moved to the rank at which the side's cumulative weight reaches `wanted`."""
    rank, weight_below, sum_below = cursor

    # The first step is usually enough, and it is branch-free. It moves down, moves up or stays, and so adds the row
    # that it passes to the sums -1, 1 or 0 times.
    moves_down = weight_below > wanted
    moves_up = weight_below + weights[rank] < wanted
    passed = choose(moves_down, links[2 * rank + _DOWN], rank)
    change = weights[passed] * (int(moves_up) - int(moves_down))
    rank = choose(moves_up, links[2 * rank + _UP], passed)
    weight_below += change
    sum_below += change * values[passed]

    while weight_below > wanted:
        rank = links[2 * rank + _DOWN]
        weight_below -= weights[rank]
        sum_below -= weights[rank] * values[rank]
    while weight_below + weights[rank] < wanted:
        weight_below += weights[rank]
        sum_below += weights[rank] * values[rank]
        rank = links[2 * rank + _UP]
    return rank, weight_below, sum_below
