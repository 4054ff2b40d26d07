"""Growing ID3 and C4.5 trees: a branch for each category, and rows shared out where a value is missing."""
