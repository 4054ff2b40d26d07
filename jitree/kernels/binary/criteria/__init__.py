"""The split criteria: summarising a node's targets, and scoring its cuts. `formulas` defines the score and the gain."""
