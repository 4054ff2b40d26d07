"""The scorers, which take rows down the trees. They all give the same bits, and `Ensemble` picks the quickest."""
