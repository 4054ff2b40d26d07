"""Learning the features of a column of free text.

- `corpus.py` finds the vocabulary, and reads the training rows as sets of its terms.
- `flags.py` chooses the telling terms.
- `scores.py` fits the scores, and cross-fits them.
- `learning.py` takes those steps, and makes the column's `Lexicon` and transforms.
"""
