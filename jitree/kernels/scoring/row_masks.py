"""Row masks, which hold a bit for each row of a block, and the mask of the rows that each test sends right.

A mask is one SIMD vector of 64 bytes. Row r is bit r // 64 of byte r % 64. In that order, `transpose` turns a byte for
each row into eight masks, one for each bit of the byte, and back.

A block's columns are first turned into *binned features*, which have a byte for each row. There are two kinds:

    for cuts      the value's bin among up to 254 of the model's thresholds on one column
    for subsets   a bit for each of up to eight subset tests on one column, which is set if the row goes right
"""

from typing import Annotated

import numpy as np

from jitree.kernels.boosting.bins import bin_column
from jitree.kernels.boosting.state import BINS
from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.simd import Vector, broadcast, load, store
from jitree.kernels.runtime.spans import F64, I32, I64, U8, reinterpret
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import Matrix, stored

WORDS = 8  # The int64s in a mask.
BLOCK = 64 * WORDS  # The rows that are scored together.
SUBSETS_PER_FEATURE = 8

# A block's masks are those of no row and of every row, then one for each cut, and then one for each subset.
NO_ROW = 0
EVERY_ROW = 1
FIRST_CUT = 2

# A cut sends right the rows from one bin on. Missing values are in bin 0, and `missing_right` is -1 if they go right.
CUT = np.dtype([("first_right_bin", np.int16), ("missing_right", np.int16)])


class Tests(Struct):
    """A model's distinct tests, by the binned feature that decides them."""

    cut_columns: I32  # The table's column for each feature for cuts.
    thresholds: F64  # BINS ascending thresholds for each such feature, padded with infinity.
    cut_starts: I64  # Where each such feature's cuts start, and then their total number.
    cuts: Annotated[np.ndarray, CUT]  # In ascending order within each feature.
    subset_columns: I32  # The table's column for each feature for subsets.
    table_starts: I64  # Where each such feature has its lookup table, and then where the last table ends.
    # A table has the byte for a missing value, then one for each category, and one for all later categories.
    tables: U8


class MaskedRows(Struct):
    """Up to BLOCK rows of a dense table, and which of them each test sends right."""

    tests: Tests
    table: Matrix
    first_row: int
    n_rows: int
    masks: I64 = scratch_field("masks", WORDS)
    # Scratch for one binned feature.
    feature: U8 = scratch_field(BLOCK)
    from_bin: I64 = scratch_field(BINS + 1, WORDS)  # Mask b has the rows whose bin is b or more.
    table_entries: I32 = scratch_field(BLOCK)  # Each row's position in the lookup tables of one column.


@inline
def mask_at(masks: I64, number: int) -> Vector:
    return load(masks, number * WORDS, WORDS)


@inline
def set_mask(masks: I64, number: int, mask: Vector) -> None:
    store(masks, number * WORDS, mask)


@inline
def no_row() -> Vector:
    return broadcast(0, np.int64, WORDS)


@inline
def without(mask: Vector, others: Vector) -> Vector:
    """Return the rows of `mask` that are not among the `others`."""
    return mask & (others ^ -1)


@inline
def _swap_bits(masks: I64, distance: int, low_bits: int) -> None:
    """In each pair of masks `distance` apart, swap the first's bits outside `low_bits` with the second's inside."""
    for first in range(8):
        if not first & distance:
            low = mask_at(masks, first)
            high = mask_at(masks, first + distance)
            differences = ((low >> distance) ^ high) & low_bits
            set_mask(masks, first, low ^ (differences << distance))
            set_mask(masks, first + distance, high ^ differences)


@inline
def transpose(masks: I64) -> None:
    """Transpose eight masks in place: in every byte position, bit i of mask j changes places with bit j of mask i."""
    _swap_bits(masks, 4, 0x0F0F0F0F0F0F0F0F)
    _swap_bits(masks, 2, 0x3333333333333333)
    _swap_bits(masks, 1, 0x5555555555555555)


@inline
def _fill_from_bin(from_bin: I64, bin_bits: I64, n_bins: int) -> None:
    """Fill `from_bin` up to `n_bins`, given a mask for each bit of the rows' bins, by halving ranges of bins.

    In an aligned range [low, high) of 2^(bit + 1) bins, the rows in the upper half are those that have that bit set.
    """
    set_mask(from_bin, 0, no_row() - 1)
    set_mask(from_bin, n_bins, no_row())
    for bit in range(7, -1, -1):
        half = 1 << bit
        has_bit = mask_at(bin_bits, bit)
        for middle in range(half, n_bins, 2 * half):
            from_low = mask_at(from_bin, middle - half)
            from_high = mask_at(from_bin, min(middle + half, n_bins))
            set_mask(from_bin, middle, from_high | (from_low & has_bit))


@inline
def _evaluate_cuts(block: MaskedRows, feature: int) -> None:
    tests = block.tests
    cuts = tests.cuts[tests.cut_starts[feature] : tests.cut_starts[feature + 1]]
    masks = block.masks[(FIRST_CUT + tests.cut_starts[feature]) * WORDS :]
    from_bin = block.from_bin
    thresholds = tests.thresholds[feature * BINS :]
    bin_column(block.table, tests.cut_columns[feature], thresholds, block.first_row, block.n_rows, block.feature)
    bin_bits = reinterpret(block.feature, np.int64)
    transpose(bin_bits)
    _fill_from_bin(from_bin, bin_bits, cuts[len(cuts) - 1].first_right_bin + 1)
    missing = mask_at(from_bin, 1) ^ -1
    for number in range(len(cuts)):
        cut = cuts[number]
        set_mask(masks, number, mask_at(from_bin, cut.first_right_bin) | (missing & cut.missing_right))


@inline
def _evaluate_subsets(block: MaskedRows, feature: int) -> None:
    tests = block.tests
    table = block.table
    entries = block.table_entries[: block.n_rows]
    column = tests.subset_columns[feature]
    lookup = tests.tables[tests.table_starts[feature] : tests.table_starts[feature + 1]]
    # A column's features are consecutive and their tables have one length, so the column is read only once.
    if feature == 0 or column != tests.subset_columns[feature - 1]:
        for row in range(len(entries)):
            code = stored(table, (block.first_row + row) * table.row_step + column * table.column_step)
            entries[row] = int(min(code + 1, len(lookup) - 1)) if code >= 0 else 0
    masks = block.masks[(FIRST_CUT + len(tests.cuts) + feature * SUBSETS_PER_FEATURE) * WORDS :]
    row_bytes = reinterpret(masks, np.uint8)
    for row in range(len(entries)):
        row_bytes[row] = lookup[entries[row]]
    transpose(masks)


@routine
def evaluate_tests(block: MaskedRows, unused: int) -> None:
    """Fill `masks` for the block's rows. The bits after its last row are arbitrary."""
    set_mask(block.masks, EVERY_ROW, no_row() - 1)
    for feature in range(len(block.tests.cut_columns)):
        _evaluate_cuts(block, feature)
    for feature in range(len(block.tests.subset_columns)):
        _evaluate_subsets(block, feature)
