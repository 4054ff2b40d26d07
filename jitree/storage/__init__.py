"""Stored models: the versioned plain *state* that pickles and model files carry. docs/model-files.md describes it.

state.py        an estimator's contents as a state, and back; the format's number
models.py       a `FittedModel`, with its parts in trees.py, stages.py and calibration.py
imputations.py  an imputer's forests
plain.py        parameters and fitted attributes
old_formats.py  rewrites the state of an earlier format as the current one
container.py    a state as the bytes of a file, which atomic.py writes
footprint.py    the memory that a state's objects will take, which a file's length must allow
checks.py       validates a model before any kernel reads it, with tree_checks.py and require.py
"""
