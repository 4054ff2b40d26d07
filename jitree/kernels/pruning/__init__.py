"""The kernels that prune single trees, of every kind.

To *close* a split is to turn it into a leaf, and to *open* it is to restore its test.

    validation.py     the loss on validation rows as splits are opened and closed
    auc.py            the same for 1 - AUC, which is not a sum over the rows
    weakest_link.py   the sequence of subtrees in cost-complexity pruning
    error_based.py    C4.5's pruning by pessimistic estimates of the errors
"""
