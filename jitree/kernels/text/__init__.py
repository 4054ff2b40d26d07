"""Kernels for free text.

- `words.py` splits UTF-8 into words, and hashes them.
- `terms.py` numbers *terms*, which are words and pairs of neighbouring words, and reads texts as sets of them.
- `ridge.py` fits a linear model to those sets, on all the cross-validation folds at once.
"""
