"""`report`: one HTML page on a fitted model and a table.

`page.py` lays it out. `rows.py` predicts the rows, out of bag if it can. `quality.py` (with `probabilities.py`),
`importance.py`, `effects.py` and `columns.py` each write a section, with the help of `layout.py`.
"""
