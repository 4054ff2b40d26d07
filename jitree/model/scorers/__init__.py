"""The ways to take rows down the trees. They give the same bits, and `Ensemble` picks one."""
