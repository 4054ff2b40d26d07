"""Finding the best subset of a column's categories."""
