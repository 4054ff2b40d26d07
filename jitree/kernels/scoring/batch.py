"""What the batch scorer's routines share, and the turning of a chunk of rows into keys (see `packing`)."""

import numpy as np

from jitree.kernels.matrix import Matrix
from jitree.kernels.runtime.compile import Routine, inline, routine
from jitree.kernels.runtime.lanes import Lanes, bits, convert, counting, gather, load, minimum, store, view, where
from jitree.kernels.runtime.spans import F64, I32, I64, U32
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.scoring.packing import FIRST_SLOT, LAST_SLOT, MISSING_SLOT, TOP, Packed

WIDE = 8  # columns converted at a time
WHOLE_OFFSET = 2.0**23  # a float32 this large holds a whole number in its lowest bits


class Scorer(Struct):
    """One thread's work on one chunk of rows."""

    trees: list[Packed]
    place_bits: int
    n_labels: int
    width: int  # of one row's value
    slot_masks: I32  # by place: 31 for a column of categories, else 0
    has_categories: bool
    read_keys: Routine  # takes the number of runs of keys
    descend: Routine  # these take a tree's number
    add_leaves: Routine

    table: Matrix
    first_row: int
    n_rows: int
    keys: U32
    stride: int  # between two rows' keys
    place_mask: int  # takes in the side bit if the chunk has missing values
    saw_missing: bool
    open_rows: I32  # those whose answer is not yet settled
    n_open: int
    pool: I32
    waiting: I32
    ends: I64  # each row's word
    totals: F64

    # One of these takes the answers.
    means: F64
    winners: I64
    leaves: I64


@inline
def _cells(table: Matrix, values: np.ndarray, row: int, block: int) -> Lanes:
    start = row * table.row_step
    if table.column_step == 1 and start + block + WIDE <= len(values):
        return load(values, start + block, 8)
    return gather(values, minimum(counting(np.int64, 8) + block, table.n_columns - 1) * table.column_step + start)


@inline
def _keys_of(values: Lanes) -> Lanes:
    words = view(values, np.int32)
    return where(words < 0, -TOP - (words & (TOP - 1)), words - TOP)


@inline
def _category_keys(values: Lanes) -> Lanes:
    slots = minimum((view(values + WHOLE_OFFSET, np.int32) & 0x7FFFFF) + FIRST_SLOT, LAST_SLOT)
    return where(values == values, slots, MISSING_SLOT) - TOP


@inline
def _read_keys(scorer: Scorer, n_runs: int, is_double: bool) -> None:
    """A float64's key is that of the lowest float32 at or above it."""
    table, masks, has_categories, every = scorer.table, scorer.slot_masks, scorer.has_categories, (1 << WIDE) - 1
    singles, doubles, n_columns, known = table.singles, table.doubles, table.n_columns, every
    for row in range(scorer.n_rows):
        for run in range(n_runs):
            keys = scorer.keys[row * scorer.stride + (run << scorer.place_bits) :]
            keys[0] = 0
            for block in range(0, n_columns, WIDE):
                if is_double:
                    exact = _cells(table, doubles, scorer.first_row + row, block)
                    values = convert(exact, np.float32)
                    found = _keys_of(values) + convert(convert(values, np.float64) < exact, np.int32)
                else:
                    values = _cells(table, singles, scorer.first_row + row, block)
                    found = _keys_of(values)
                known &= bits(values == values)
                found = where(values == values, found, -run)
                if has_categories:
                    found = where(load(masks, block + 1, 8) != 0, _category_keys(values), found)
                store(keys, block + 1, view(found, np.uint32))
    scorer.saw_missing = known != every


@routine
def read_singles(scorer: Scorer, n_runs: int) -> None:
    _read_keys(scorer, n_runs, False)


@routine
def read_doubles(scorer: Scorer, n_runs: int) -> None:
    _read_keys(scorer, n_runs, True)
