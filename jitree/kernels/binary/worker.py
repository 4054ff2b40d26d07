"""What routines take: one thread's parts, and the addresses of the other routines. Helpers take only parts."""

from jitree.kernels.binary.best_split import BestSplit
from jitree.kernels.binary.categorical.totals import CategoryScratch
from jitree.kernels.binary.criteria.ranked_targets import MedianScratch
from jitree.kernels.binary.frontier import Frontier
from jitree.kernels.binary.node import ClassCounts, Node, Scans, Tasks
from jitree.kernels.binary.sample import Sample
from jitree.kernels.binary.search.column_draw import ColumnDraw
from jitree.kernels.binary.search.histogram import SearchScratch
from jitree.kernels.binary.search.sides import RunningSide
from jitree.kernels.binary.search.slots import KEPT, Slot
from jitree.kernels.binary.search.sorted_rows import SortedRows
from jitree.kernels.binary.search.sparse_entries import NodeEntries
from jitree.kernels.binary.team import WorkerTeam
from jitree.kernels.binary.thresholds import ThresholdQueue
from jitree.kernels.binary.tree_buffer import TreeBuffer
from jitree.kernels.runtime.compile import Routine
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.sorting import Sorter


class Routines(Struct):
    """From `growing.binary.routines`. Each takes the worker; those for which the second argument matters say so."""

    draw_rows: Routine  # takes the sample's Draw and a seed
    start_tree: Routine  # takes a seed
    step: Routine  # grows the node on top of the stack
    summarise: Routine  # fills in the node; given 0, only what a leaf stores
    for_residuals: Scans  # it gives the node one of these two
    for_sums: Scans
    find_split: Routine  # if it raises the best gain, it also writes the test and the kept slot's keys
    search_axes: Routine  # the usual `find_split`, which the others build on
    search_group: Routine  # offers cuts in the columns just drawn
    search_categories: Routine  # gives the numbered slot keys in a good order, or offers its splits and makes it flat
    order_categories: Routine  # the usual `search_categories`, which the others fall back on
    write_subset: Routine
    write_listed: Routine
    scan_by_sorting: Routine  # these two take a slot's number
    sweep: Routine
    search_together: (
        Routine  # these two take large nodes, and have a `WorkerTeam` run the next three: see `large_nodes`
    )
    partition_together: Routine
    gather_part: Routine
    scan_part: Routine
    move_part: Routine


class Worker(Struct):
    routines: Routines
    sample: Sample
    tree: TreeBuffer
    piece: int  # the number of what it is growing: see `pieces`
    stack: Tasks = room(64)  # the smaller child goes first, so this is ample
    height: int
    rows_done: int  # that have reached leaves, for progress bars
    thresholds: ThresholdQueue = room()
    node: Node = room()
    best: BestSplit = room()
    draw: ColumnDraw = room()
    slots: list[Slot] = room(KEPT + 1)
    scratch: SearchScratch = room()
    run: SortedRows = room()
    sorter: Sorter
    team: WorkerTeam = room()

    # Only in the fits that use them:
    classes: ClassCounts = room("classes")
    categories: CategoryScratch = room("categories")
    side: RunningSide = room("sides")
    medians: MedianScratch = room("medians")
    entries: NodeEntries = room("sparse")
    frontier: Frontier = room("nodes")
    extension: Struct  # the scratch of an oblique or surrogate search, whose own files give its type: see `view_as`
