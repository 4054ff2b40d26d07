"""Turns a user's table and targets into the arrays that the kernels read. Nothing here is public but `DataWarning`.

A table passes through these modules:

1. `table` wraps an array, a sparse matrix or any library's frame as a `Table`.
2. `cells` reads each of its columns into NumPy.
3. `learning` and `infer` decide, at fit, what each column is and how it is spelt, and describe it as a `column.Column`.
4. `schema` keeps those descriptions, and encodes the training table and every later table or row as floats.
5. `features` turns those inputs into the features that trees test.

`targets` does the same for y, and `weights` for the rows' weights. `suspicions` warns of input that is probably a
mistake, and `filling` writes imputed values back into a user's table.
"""
