"""Pruning, for every kind of single tree."""
