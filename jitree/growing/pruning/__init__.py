"""Pruning, for every kind of single tree. Each method is a function `by_...` that turns a `FlatTree` into a `Pruned`.

To *close* a split is to turn it into a leaf, and to *open* it is to restore its test.
"""
