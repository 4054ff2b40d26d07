"""The node format, and passes over a finished tree.

nodes.py          the arrays that describe a tree, and how a node routes a row
structure.py      depths, depth-first order, the splits' means and monotonic bounds
class_totals.py   the splits' impurities and predicted classes, when there are many classes
node_medians.py   every node's median, for absolute error
neighbours.py     the training values next to each threshold, so that it can be printed safely
"""
