"""Feature subsampling for a tree and for a node, by a partial Fisher-Yates shuffle; and a node's random state."""

from jitree.kernels.random import STEP, random_below
from jitree.kernels.runtime.compile import inline
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.spans import I32
from jitree.kernels.runtime.structs import Struct


class ColumnDraw(Struct):
    n_candidates: int  # how many columns a tree may use
    max_features: int  # how many of those a node draws
    shuffle: bool  # if false, a node takes the columns in order
    state: int  # the random state of the node being searched
    columns: I32 = scratch_field("columns")  # the tree's candidates come first, and among them the node's draws
    swaps: I32 = scratch_field("columns")  # the place that each of the node's draws was swapped with
    start: int  # the group drawn last is columns[start:end]
    end: int
    saw_variation: bool  # one of the columns searched so far varies in the node
    unsearched: int  # a bit for each column of the group that is still to be searched after `tiny` has had its turn


@inline
def next_state(draw: ColumnDraw) -> int:
    """Advance the node's random state, and return it."""
    draw.state += STEP
    return draw.state


@inline
def draw_candidates(draw: ColumnDraw, n_columns: int, state: int) -> int:
    """Choose the columns that a tree may use, and return the random state after that."""
    columns = draw.columns
    if draw.n_candidates < n_columns:
        for column in range(n_columns):
            columns[column] = column
        for place in range(draw.n_candidates):
            state += STEP
            other = place + random_below(state, n_columns - place)
            columns[place], columns[other] = columns[other], columns[place]
    return state


@inline
def draw_columns(draw: ColumnDraw, start: int, end: int) -> None:
    """Draw the node's next group of columns into columns[start:end]."""
    columns = draw.columns
    n_candidates = draw.n_candidates
    draw.start = start
    draw.end = end
    if draw.shuffle:
        for place in range(start, end):
            other = place + random_below(next_state(draw), n_candidates - place)
            columns[place], columns[other] = columns[other], columns[place]
            draw.swaps[place] = other


@inline
def put_back_columns(draw: ColumnDraw) -> None:
    """Undo all the node's draws, so that a node's columns do not depend on which nodes this worker grew before."""
    columns = draw.columns
    if draw.shuffle:
        for place in range(draw.end - 1, -1, -1):
            other = draw.swaps[place]
            columns[place], columns[other] = columns[other], columns[place]
