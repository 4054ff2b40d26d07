"""What a node's targets sum to, and what a split of them gains."""
