"""The structs of the searches that a plain fit never runs. They stay unset unless the parameters ask for them."""

from jitree.kernels.runtime.compile import Routine
from jitree.kernels.runtime.spans import F64, I32, I64
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import Matrix


class Side(Struct):
    """Some of a node's rows, set against all the rest: see `sides`."""

    slot: int  # that its splits are offered for
    goes_left: bool
    sums: F64  # in the criterion's own layout; equal to `base` between tries
    base: F64
    n_base: int  # the rows that every try starts with
    weight: float  # of those rows
    targets: float  # their Σ w y
    terms: float  # their part of the score, and the rest's
    rest_terms: float
    node_score: float
    node_targets: float


class Medians(Struct):
    """A node's targets in order, for absolute error: see `medians`."""

    values: F64  # (outputs, rows): ascending, and measured from the node's median
    sums: F64  # a Fenwick tree for each output
    node_sums: F64  # the same with all the node's rows
    # For `median_subsets`:
    by_rank: I32
    guesses: F64
    partners: I32
    losses: F64  # (guesses, categories)


class SparseTable(Struct):
    """A sparse table both ways round: see `sparse`."""

    by_row: Matrix
    by_column: Matrix
    rows: I32  # of `by_column`'s entries, once each column's are sorted by value
    keys: I64  # their values' sort keys
    is_random: bool
    search_columns: Routine


class SparseNode(Struct):
    """Where a node's rows and entries are. Numbers only ever rise, so what earlier nodes left needs no clearing."""

    places: I64  # for each row of the table: `first_place` plus its place in the node
    first_place: int
    next_place: int
    is_linked: bool  # the node's entries are in a list for each column
    latest: I64  # for each column: `first_entry` plus the number of its latest entry
    first_entry: int
    next_entry: int
    entries: I32  # (the column's previous entry, place in the node, position in `by_row`)
