"""The kernels of lookahead: `trials` grows small trees on both sides of many tests, and `plan` grows the one chosen."""
