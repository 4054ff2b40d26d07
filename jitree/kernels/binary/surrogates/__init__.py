"""Surrogate splits, as in CART: tests on other columns, which place the rows that lack the value of a node's test."""
