"""Pruning, for every kind of single tree. Each method takes a `Tree` and gives a `Pruned`."""
