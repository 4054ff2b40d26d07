"""The structs that the grower's routines share."""

from typing import Annotated, Any

import numpy as np

from jitree.kernels.binary.optional import Medians, Side, SparseNode, SparseTable
from jitree.kernels.runtime.compile import Routine, inline
from jitree.kernels.runtime.spans import F64, I32, I64, U8, U16
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.sampling import Draw
from jitree.kernels.table.matrix import Matrix
from jitree.kernels.table.sorting import Sorter

GROUP = 8  # columns searched together
KEPT = 2 * GROUP  # the slot that holds the best split so far; each column may fill two of the others
MOST_BINS = 4096  # in an exact histogram
MOST_COARSE_BINS = 512  # in one whose bins hide cuts
MOST_CELLS = 8192  # in a histogram of classes by bins
UNRESOLVED = 256  # thresholds that may wait to be read from the table
EPSILON = 2.0**-52

GINI, ENTROPY, SQUARED_ERROR, POISSON, ABSOLUTE_ERROR = range(5)

# A node waiting to be grown. Its rows are [start, end) of the buffer that its depth's parity picks.
TASK = np.dtype(
    [(name, np.int64) for name in ("node", "start", "end", "depth", "seed")]
    + [(name, np.float64) for name in ("lower", "upper")]  # monotonic constraints' bounds on its value
)
Task = Any  # one such record, in annotations
Tasks = Annotated[np.ndarray, TASK]


class Plan(Struct):
    """What holds for a whole fit."""

    table: Matrix
    codes: U16  # see kernels/ranking.py
    row_step: int
    column_step: int
    traits: U8
    y: F64  # (rows, outputs)
    weights: F64  # empty if rows weigh 1
    n_outputs: int
    n_classes: int  # the most of any output; 0 for regression
    criterion: int
    balance_samples: bool

    max_depth: int
    min_split: int
    min_leaf: int
    min_weight_fraction: float
    min_decrease: float
    monotonic: I32  # empty without constraints
    n_candidates: int  # columns open to a tree
    max_features: int  # columns drawn at a node
    shuffle: bool
    in_forest: bool
    one_vs_rest: bool
    discounts_subsets: bool  # see `categories.discount`
    threshold_in_slot: bool  # `search_group` sets the thresholds itself

    # Each takes the worker. Those for which the second argument matters say so.
    draw_rows: Routine  # takes the sapling's Draw and a seed
    summarise: Routine  # fills the worker's node fields; given 0, only those that a leaf needs
    find_split: Routine  # sets `gain`; if that is above -inf, also the split's fields and the kept slot's keys
    search_group: Routine  # offers cuts in the columns [group_start, group_end) of `columns`
    search_categories: Routine  # gives the numbered slot keys in a good order, or offers its splits and makes it flat
    write_subset: Routine
    scan_category_means: Routine  # if set, takes the place of `search_categories` in nodes that have residuals
    write_listed: Routine
    scan_residuals: Routine  # these scans and refinements take a slot's number
    refine_residuals: Routine
    scan_general: Routine
    refine_general: Routine
    scan_by_sorting: Routine
    sweep: Routine
    search_tiny: Routine
    sort_rows: Routine
    sort: Routine  # takes a Sorter and a span

    # What a plain fit leaves unset: see growing/options.py.
    max_leaves: int
    sparse: SparseTable
    tries_subsets: bool
    order_categories: Routine  # the usual `search_categories`, for the others to fall back on
    has_sides: bool
    start_side: Routine
    try_side: Routine


# Positions in Sapling.counters. Leaves and their value entries share a word, so that one atomic add claims both.
NODES, LEAVES_AND_ENTRIES, DETAILS = range(3)


class Sapling(Struct):
    """The tree being grown: one for each worker in a forest, or one that all the workers share."""

    shared: bool
    tree: int  # its number in the forest; -1 between trees
    draw: Draw
    min_weight_leaf: float
    min_gain: float

    # Two buffers, `capacity` rows apart. Splitting a node moves its rows to the same range of the other.
    capacity: int
    rows: I32
    pairs: F64  # each row's weight and first target

    # Where the tree goes, in the formats of kernels/nodes.py.
    counters: I64
    feature: I32
    threshold: F64
    link: I32
    rule: U8
    detail: I32
    details: F64
    leaf_rows: I32
    leaf_weight: F64
    leaf_impurity: F64
    value_start: I32
    value_column: I32
    value_amount: F64


NO_MISSING, MISSING_LAST, MISSING_FIRST = range(3)


class Slot(Struct):
    """One way of ordering a node's rows: a 16-bit key for each. A cut sends the keys up to some value left."""

    keys: U16
    column: int
    order: int  # a lower one wins a tie
    lowest: int
    highest: int
    missing: int  # which end's key, if either, stands for missing values
    min_left: int  # the fewest rows that a cut may send left
    coarse: bool  # rows with the same odd key may differ, and `exact_value` orders them
    derived: bool  # exact values are in `values`, not in the table
    values: F64
    threshold: float
    discount: float  # taken off its gains while columns are compared
    listed: I32  # see `category_means`
    n_listed: int

    # A key's bin is (key - lowest) >> shift. The cut after a bin in [first_bin, end_bin) leaves enough rows each side.
    shift: int
    n_bins: int
    first_bin: int
    end_bin: int
    hides_cuts: bool  # there may be cuts inside bins

    # What a scan leaves for refinement.
    bound: float  # on the gain of any hidden cut; -inf if there are none
    bounds: F64  # the same for each bin
    sums: F64  # cumulative, in the criterion's own layout


class Frontier(Struct):
    """The nodes that wait to be split under `max_leaf_nodes`. All but the heap are indexed by node."""

    heap: I32
    size: int
    tasks: Tasks
    boundaries: I32
    gains: F64
    tolerances: F64
    middles: F64


class Extension(Struct):
    """Stands for the scratch of a `find_split` that lives in its own files: see `extension.view_as`."""


class Worker(Struct):
    """One thread's stack and scratch."""

    plan: Plan
    sapling: Sapling
    extension: Extension
    stack: Tasks
    height: int
    rows_done: int  # that have reached leaves, for progress bars

    # The node.
    node: int
    n: int
    rows: I32
    pairs: F64
    state: int  # of its random numbers
    lower: float
    upper: float
    # From `summarise`:
    weight: float
    impurity: float
    loss: float  # the most that a split could gain
    pure: bool
    n_entries: int  # of its value, as a leaf would store them
    value_column: I32
    value_amount: F64
    tolerance: float  # gains closer than this are tied
    gain_scale: float  # turns a gain into a decrease of weight * impurity
    # With one numeric target or two classes under Gini, a row is its weight and its weighted residual.
    has_residuals: bool
    residuals: F64  # borrowed from the idle buffer
    negative: U16  # 1 where the residual is
    most_above: float  # the extremes of target - mean
    most_below: float
    # Otherwise a row adds to one of `width` sums for each output: see `sweep.contribution`.
    width: int
    totals: F64
    labels: I32  # (rows, outputs): the numbers of the rows' classes among those in the node
    class_weights: F64  # zero between nodes
    class_numbers: I32

    # The search.
    columns: I32  # a permutation, whose head is the columns drawn
    swaps: I32
    group_start: int
    group_end: int
    saw_variation: bool
    left_over: int  # a bit for each column of the group that the search of a tiny node could not handle
    slots: list[Slot]
    sorter: Sorter
    n_sorted: int
    n_before: int
    tiny_keys: I32
    indices: U16
    histogram: F64  # zero between scans
    gains: F64
    side_sums: F64
    side_scores: F64
    row_categories: I32
    category_sums: F64  # zero between uses
    category_places: I32

    # The best split.
    gain: float
    best_slot: int
    best_order: int
    best_position: int  # key << 32 | the place of its exact value among those that share the key
    best_item: int  # the last row to go left, if the cut may fall inside a key; else -1
    left_weight: float
    middle: float  # between the children's values, under monotonic constraints
    cut_key: int  # from `find_split`: rows whose key in the kept slot is at most this go left
    n_unresolved: int
    unresolved: I32  # (node, row below, row above)

    # What a plain fit leaves unset.
    frontier: Frontier
    side: Side
    medians: Medians
    sparse: SparseNode
    subset_sums: F64


@inline
def beats(worker: Worker, gain: float, order: int, position: int) -> bool:
    """Whether a cut is better than the best so far, or tied with it and earlier."""
    if gain > worker.gain + worker.tolerance:
        return True
    earlier = order < worker.best_order or (order == worker.best_order and position < worker.best_position)
    return earlier and gain >= worker.gain - worker.tolerance and gain > -np.inf


@inline
def take(worker: Worker, gain: float, slot: int, position: int, item: int, left_weight: float) -> None:
    worker.gain, worker.best_slot, worker.best_order = gain, slot, worker.slots[slot].order
    worker.best_position, worker.best_item, worker.left_weight = position, item, left_weight


@inline
def after_key(key: int) -> int:
    """The position of the cut that sends all of a key's rows left."""
    return key << 32 | 0xFFFFFFFF


@inline
def rounding_error(worker: Worker, magnitude: float) -> float:
    """How far apart two gains of the node may be, as computed, though equal in exact arithmetic."""
    return magnitude * EPSILON * (64 + 0.125 * worker.n)
