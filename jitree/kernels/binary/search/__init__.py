"""Finding a node's best cut on one column."""
