"""A worker is all of one thread's state and scratch, with the addresses of the routines that the fit uses.

Routines take the whole worker. Their helpers take only the parts that they use.
"""

from jitree.kernels.binary.best_split import BestSplit
from jitree.kernels.binary.categorical.totals import CategoryScratch
from jitree.kernels.binary.criteria.ranked_targets import MedianScratch
from jitree.kernels.binary.frontier import Frontier
from jitree.kernels.binary.node import ClassCounts, Node, Scans, Tasks
from jitree.kernels.binary.sample import Sample
from jitree.kernels.binary.search.column_draw import ColumnDraw
from jitree.kernels.binary.search.histogram import SearchScratch
from jitree.kernels.binary.search.sides import RunningSide
from jitree.kernels.binary.search.sorted_rows import SortedRows
from jitree.kernels.binary.search.sparse_entries import NodeEntries
from jitree.kernels.binary.search.split_keys import KEPT, SplitKeys
from jitree.kernels.binary.team import WorkerTeam
from jitree.kernels.binary.thresholds import ThresholdQueue
from jitree.kernels.binary.tree_buffer import TreeBuffer
from jitree.kernels.runtime.compile import Routine
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.sorting import Sorter


class Routines(Struct):
    """The routines that `growing.binary.routines` chose.

    Each takes the worker and one integer, which it ignores unless its comment says otherwise.
    """

    draw_rows: Routine  # draws the bootstrap; it takes the sample's `Draw` in place of the worker, and a seed
    start_tree: Routine  # takes the tree's seed
    step: Routine  # grows the node on top of the stack
    summarise: Routine  # fills in the node's summary; given 0, it need only fill in what a leaf stores
    for_residuals: Scans  # `summarise` sets `node.scans` to this if the node has residuals
    for_sums: Scans  # and otherwise to this

    find_split: Routine  # searches the node; if it raises the best gain, it also writes the test and the kept keys
    search_axes: Routine  # the usual `find_split`, which the others build on
    search_group: Routine  # offers the splits of the columns just drawn
    # This takes the number of a categorical column's split keys. It either rewrites the keys in an order that is worth
    # cutting, or offers the column's splits itself and calls `mark_searched`.
    search_categories: Routine
    order_categories: Routine  # the usual `search_categories`, which the others fall back on
    write_subset: Routine  # writes a categorical test from the kept keys
    write_listed: Routine  # writes a categorical test from the kept list of categories
    scan_by_sorting: Routine  # takes the number of some split keys, sorts all their rows and sweeps them
    sweep: Routine  # offers every cut between the rows in `Worker.run`

    # The first two of these have the thread team run the other three, which take a part's number: see `large_nodes`.
    search_large_node: Routine  # takes the number of columns in the group
    partition_large_node: Routine
    gather_part: Routine
    scan_part: Routine
    move_part: Routine


class Worker(Struct):
    routines: Routines
    sample: Sample
    tree: TreeBuffer
    subtree: int  # the number of the subtree that it is growing, or NO_SUBTREE: see `subtrees`
    # the smaller child is grown first, so the stack never holds much over log2(rows) tasks
    stack: Tasks = scratch_field(64)
    stack_height: int  # the number of tasks on the stack
    rows_done: int  # how many rows have reached leaves, for progress bars
    thresholds: ThresholdQueue = scratch_field()
    node: Node = scratch_field()
    best: BestSplit = scratch_field()
    draw: ColumnDraw = scratch_field()
    # for the columns being searched, and last for the best split so far
    split_keys: list[SplitKeys] = scratch_field(KEPT + 1)
    scratch: SearchScratch = scratch_field()
    run: SortedRows = scratch_field()  # the sorted run of rows whose cuts are being scored one by one
    sorter: Sorter
    team: WorkerTeam = scratch_field()

    # These exist only in the fits that use them.
    classes: ClassCounts = scratch_field("classes")
    categories: CategoryScratch = scratch_field("categories")
    side: RunningSide = scratch_field("sides")
    medians: MedianScratch = scratch_field("medians")
    entries: NodeEntries = scratch_field("sparse")
    frontier: Frontier = scratch_field("nodes")
    extension: Struct  # the state of an oblique, surrogate or lookahead `find_split`, which casts it with `view_as`
