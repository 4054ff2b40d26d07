"""What one run of boosting works on."""

from typing import Annotated, Any

import numpy as np

from jitree.kernels.binary.frontier import Frontier
from jitree.kernels.runtime.compile import Routine, inline
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.spans import F32, F64, I32, I64, U8
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.runtime.thread_team import ThreadTeam

GROUP = 8  # columns that are totalled and searched together
BINS = 256  # bin 0 holds the missing values
MOST_UNORDERED = 64  # bins of a column whose subsets are searched: a word has a bit for each
ABSENT, TRAINS, HELD = range(3)  # a row's role

# Integer sums of the gradients and hessians are written g and h.
SPLIT = np.dtype(
    [("gain", np.float64)] + [(name, np.int64) for name in ("column", "cut", "subset", "rule", "left_g", "left_h")]
)  # bins up to `cut` go left, or those whose bits are set in `subset`; `rule` is as in tree/nodes.py
BRANCH = np.dtype(
    [(name, np.int64) for name in ("link", "depth", "slot", "g", "h")]  # a leaf's link is -1
    + [(name, np.float64) for name in ("lower", "upper")]  # monotonic constraints' bounds on its step
    + [(name, np.float64) for name in ("value", "weight", "n_rows")]
)
GROWN = np.dtype(
    [(name, np.int32) for name in ("link", "column", "rule", "n_rows")]
    + [("test", np.int64), ("value", np.float64), ("weight", np.float64)]
)  # a finished node; its test is the cut or the subset
Split = Any  # one such record, in annotations
Branch = Any


class BinGroup(Struct):
    """Up to eight columns' bins. Histograms read a row's together, and parting the rows reads one column's."""

    width: int
    by_row: I64  # a byte for each column
    row_step: int
    by_column: U8
    column_step: int
    n_bins: int  # the most of any column
    offset: int  # in a histogram, which holds a pair for each bin and column, in that order
    n_unordered: I32  # for each column, its number of bins if they have no order; else 0
    directions: F32  # of its monotonic constraint


class BoostedRows(Struct):
    """A shard is a run of rows whose length is a multiple of eight. The arrays are padded to whole shards."""

    n_shards: int
    shard_size: int
    roles: U8
    y: F64
    weights: F64  # empty if all are 1
    margins: F64  # these three are (margins, rows)
    gradients: F32
    hessians: F32
    pairs: I64  # h in the low half, and g in the high
    order: I32  # in each shard, the sample by leaf and then the other rows
    n_drawn: I32 = room("shards")
    n_listed: I32 = room("shards")
    slots: I32  # of each row's leaf. They lie over the pairs, which a grown tree no longer needs
    # Sums for each shard.
    losses: F64 = room("shards", 2)  # of the rows that train, and of those held out
    sizes: F64 = room("shards", "margins")  # of the absolute gradients
    drawn_sizes: F64 = room("shards", 3)  # of the sample's hessians, absolute gradients and squared gradients
    root_pairs: I64 = room("shards")
    leaf_sums: F64 = room("shards", "slots", 4)  # gradient, hessian, weight, rows


class Sapling(Struct):
    """The tree being grown. A leaf has a slot, which its larger child inherits."""

    n_nodes: int
    nodes: Annotated[np.ndarray, BRANCH] = room("nodes")
    splits: Annotated[np.ndarray, SPLIT] = room("nodes")
    goes_right: U8 = room("nodes", BINS)
    frontier: Frontier
    bounds: I32 = room("shards", "slots", 2)  # where each slot's rows start and end in the shard's `order`
    histograms: I64 = room("slots", "histogram")
    counts: I64 = room("histogram")  # a histogram of rows, for a node whose best split left too few on a side
    steps: F64 = room("slots")
    residuals: F64 = room("residuals", 2)  # with their weights, by leaf; only for quantiles
    leaf_starts: I32 = room("slots")  # in those
    # The units of g and h, and the limits in those.
    g_scale: float
    h_scale: float
    l2: float
    least_h: int
    variance: float  # what one more free number in a split gains by chance
    # The current step's nodes.
    parent: int
    built: int  # from its rows
    derived: int  # by subtraction; -1 if there is none
    counting: bool
    n_spares: int  # histograms that hold parts of the built node's
    drawn: U8 = room(2, "columns")  # whether each of the two may test each column


class Hand(Struct):
    """One thread's scratch."""

    offers: Annotated[np.ndarray, SPLIT] = room(2)  # its best for the built node and the derived one
    n_left: int
    n_right: int
    spare_rows: I32 = room("shard")
    spare_bounds: I32 = room("nodes", 2)
    spare_histogram: I64 = room("histogram")
    cuts: I32 = room(GROUP)
    gains: F32 = room(GROUP)
    subsets: I64 = room(GROUP)
    totals: I32 = room(4, MOST_UNORDERED)
    ratios: F32 = room(MOST_UNORDERED)


class Steps(Struct):
    weigh: Routine
    draw: Routine
    round_pairs: Routine
    grow: Routine
    part_rows: Routine
    fill_spares: Routine
    search: Routine
    place_rows: Routine
    find_steps: Routine
    list_residuals: Routine
    select_quantiles: Routine


class Boosting(Struct):
    crew: ThreadTeam = room(1)
    rows: BoostedRows = room(1)
    hands: list[Hand]  # these two are lent for a launch
    sapling: Sapling
    steps: Steps
    all_groups: list[BinGroup]  # `n_groups` for each margin
    n_groups: int
    n_columns: int
    histogram_size: int
    n_margins: int
    # The loss.
    formula: int
    shape: float  # the quantile, or Tweedie's power
    n_weighed: float  # the number of rows that train
    lightest: float  # the least hessian that a row can have
    # The parameters.
    rate: float
    longest_step: float
    l2: float
    max_leaves: int
    max_depth: int
    min_rows: int
    max_features: int
    share: float
    tries: float  # cuts of a column that a node tries; 0 is all
    is_constrained: bool
    thrift: float  # scales the toll on columns that have gained little
    earned: F64 = room("margins", "columns")  # by each column's splits so far, in units of the variance
    tolls: F64 = room("columns")
    # Progress.
    seed: int
    tree: int
    tree_seed: int
    end_tree: int
    grown: Annotated[np.ndarray, GROWN]  # this launch's trees, end to end
    n_grown: int
    tree_ends: I64
    history: F64  # for each tree of this launch, the two sums of losses after it


@inline
def margin_of(job: Boosting) -> int:
    """Which of a row's margins the current tree adds to."""
    return job.tree % job.n_margins


@inline
def group_of(job: Boosting, number: int) -> BinGroup:
    return job.all_groups[margin_of(job) * job.n_groups + number]


@inline
def histogram_of(job: Boosting, node: int) -> I64:
    return job.sapling.histograms[job.sapling.nodes[node].slot * job.histogram_size :]


@inline
def bounds_of(job: Boosting, shard: int) -> I32:
    return job.sapling.bounds[2 * shard * n_slots(job) :]


@inline
def n_slots(job: Boosting) -> int:
    """Rounded up, so that two shards never share a cache line."""
    return (job.max_leaves + 7) & -8


@inline
def over_shards(job: Boosting, sums: F64, step: int) -> float:
    whole = 0.0
    for shard in range(job.rows.n_shards):
        whole += sums[shard * step]
    return whole
