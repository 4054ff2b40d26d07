"""The search for a node's best axis-aligned split: one that tests a single column."""
