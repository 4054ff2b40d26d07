"""Drawing a tree's columns and a node's, and the node's other random numbers."""

from jitree.kernels.random import STEP, below
from jitree.kernels.runtime.compile import inline
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.spans import I32
from jitree.kernels.runtime.structs import Struct


class ColumnDraw(Struct):
    n_candidates: int  # columns open to a tree
    max_features: int  # columns drawn at a node
    shuffle: bool  # else they are taken in order
    state: int
    columns: I32 = room("columns")  # a permutation, whose head is the columns drawn
    swaps: I32 = room("columns")
    start: int  # the latest group is columns[start:end]
    end: int
    saw_variation: bool
    left_over: int  # a bit for each column of the group that the search of a tiny node could not handle


@inline
def next_state(draw: ColumnDraw) -> int:
    draw.state += STEP
    return draw.state


@inline
def draw_candidates(draw: ColumnDraw, n_columns: int, state: int) -> int:
    """Choose the columns that are open to a tree, and return the state after that."""
    columns = draw.columns
    if draw.n_candidates < n_columns:
        for column in range(n_columns):
            columns[column] = column
        for place in range(draw.n_candidates):
            state += STEP
            other = place + below(state, n_columns - place)
            columns[place], columns[other] = columns[other], columns[place]
    return state


@inline
def draw_columns(draw: ColumnDraw, start: int, end: int) -> None:
    columns = draw.columns
    n_candidates = draw.n_candidates
    draw.start = start
    draw.end = end
    for place in range(start, end if draw.shuffle else start):
        other = place + below(next_state(draw), n_candidates - place)
        columns[place], columns[other], draw.swaps[place] = columns[other], columns[place], other


@inline
def put_back_columns(draw: ColumnDraw) -> None:
    """Undo all the draws, so that a node's columns do not depend on which nodes this worker grew before."""
    columns = draw.columns
    for place in range(draw.end - 1 if draw.shuffle else -1, -1, -1):
        other = draw.swaps[place]
        columns[place], columns[other] = columns[other], columns[place]
