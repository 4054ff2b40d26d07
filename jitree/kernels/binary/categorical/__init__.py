"""Finding the best subset of a column's categories, and writing it as a test.

In this folder, a *category* is a category's code plus 1, and missing values are one more category, number 0.
"""
