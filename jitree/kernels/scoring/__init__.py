"""The kernels of prediction, which send rows through fitted trees.

There are four scorers. They add the trees' answers in the same order, and so give the same bits:

    packed       `packing` makes 8-byte nodes, `window` reads rows as float32, `packed_walk` walks many rows at once,
                 and `chunks` adds up their leaves. `out_of_bag` does the same for out-of-bag rows.
    shallow      `shallow_layout` orders the leaves of many small trees, `row_masks` evaluates each distinct test on a
                 block of rows, with a bit for each row, and `shallow` finds the rows' leaves from those bits.
    partitioned  partitions a chunk of rows node by node, for oblique and surrogate tests
    rowwise      takes one row at a time through any kind of tree

`links` and `calibrators` then turn the sums into predictions and calibrated probabilities.
"""
