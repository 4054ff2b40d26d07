"""The kernels that grow ID3 and C4.5 trees.

These trees have a branch for each category. A row whose tested value is missing goes down every branch, with its weight
shared out among them (C4.5's fractional cases).

    rows.py   keeps each node's rows, and partitions them among its children
    runs.py   sorts one column of one node
    gain.py   scores that column's test by information gain and gain ratio
    grow.py   chooses among the columns, and grows the tree depth first
"""
