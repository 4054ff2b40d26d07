"""The weighted median of a side that gains one row at a time, in an order that is known beforehand.

The side is a list that links its rows' ranks in order. Unlinking all the rows, last first, leaves each with the
neighbours that it will have when it joins. So joining needs no search, and the median then moves by a step or so.
"""

from jitree.kernels.runtime.compile import inline
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.words import choose

Middle = tuple[int, float, float]  # a rank, and the side's Σ w and Σ w y below it


@inline
def link_all(links: I32, n: int) -> None:
    """A rank has two links, down and up. Rank `n` stands for both ends."""
    for rank in range(n):
        links[2 * rank] = rank - 1
        links[2 * rank + 1] = rank + 1
    links[0] = n


@inline
def unlink(links: I32, rank: int) -> None:
    down = links[2 * rank]
    up = links[2 * rank + 1]
    links[2 * down + 1] = up
    links[2 * up] = down


@inline
def relink(links: I32, rank: int) -> None:
    links[2 * links[2 * rank] + 1] = rank
    links[2 * links[2 * rank + 1]] = rank


@inline
def settled(links: I32, weights: F64, values: F64, middle: Middle, wanted: float) -> Middle:
    """Move to the rank at which the side reaches this weight. The first step has no branch, and is usually enough."""
    rank, below, summed = middle
    falls = below > wanted
    rises = below + weights[rank] < wanted
    passed = choose(falls, links[2 * rank], rank)
    weight = weights[passed] * (int(rises) - int(falls))
    rank = choose(rises, links[2 * rank + 1], passed)
    below = below + weight
    summed = summed + weight * values[passed]
    while below > wanted:
        rank = links[2 * rank]
        below = below - weights[rank]
        summed = summed - weights[rank] * values[rank]
    while below + weights[rank] < wanted:
        rank, below, summed = links[2 * rank + 1], below + weights[rank], summed + weights[rank] * values[rank]
    return rank, below, summed
