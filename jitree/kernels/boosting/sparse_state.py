"""The bins and the histograms of a sparse table. They have the groups and features that the dense table would have.

A feature's *zero bin* holds the value 0, and so every row that the table does not store. An *entry* is a row's bin in
a feature, where that is any other. A sparse histogram sums only the entries, so it lacks the zero bins, whose sums are
what the others leave of the node's. It also lacks bin 0, since no training row has a missing value.

A group's part of it is a number of *lines*, each with a *cell* for each of the eight features. Bin b is in line b - 1
if it is below the zero bin, and in line b - 2 if it is above. So a group of words that are present or absent has one.
"""

from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.spans import F32, F64, I32, I64, U8, U32
from jitree.kernels.runtime.structs import Struct


class SparseBins(Struct):
    """The entries, stored twice: by row for histograms, and by feature for partitioning."""

    zero_bins: I32  # For each feature.
    n_unordered_bins: I32  # Eight zeros, which serve every group.
    line_starts: I64  # Where each group's lines start, and last the number of all.
    group_of_line: I32
    entries_per_row: float
    # By feature, with ascending rows.
    feature_starts: I64
    entry_rows: I32
    entry_bins: U8
    # By row, and within a row by *stripe*. A stripe is a range of groups. Each thread takes some, and shares nothing.
    n_stripes: int
    stripe_starts: I64  # Each stripe's first group, and last the number of groups.
    row_starts: I64  # Shaped (rows, stripes).
    entry_cells: U32


class SparseHistograms(Struct):
    """The histograms of the largest leaves, each in a *slot*. All the leaves' might take far more than the table."""

    nodes: I32 = scratch_field("slots")  # Whose histogram each slot has, or -1.
    pairs: I64 = scratch_field("slots", "cells")
    row_counts: I32 = scratch_field("slots", "counted_cells")  # This is empty if one row is enough for a leaf.
    # What the bound on a group's gain needs: see sparse_search.py. A group whose `sizes` is 0 has only empty cells.
    centres: F64 = scratch_field("slots")
    deviations: F32 = scratch_field("slots", "groups")
    sizes: F32 = scratch_field("slots", "groups")
    # For the current search.
    current_slots: I32 = scratch_field(2)  # Of the built node and the derived node.
    has_parent: bool  # The derived node's slot holds its parent's histogram, to subtract from.
    is_touched: U8 = scratch_field("groups")  # The group may have entries in the node whose rows were just added.
