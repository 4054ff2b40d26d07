"""Reading, sorting and ranking a table's columns.

matrix.py           a dense or sparse table, as kernels read it
sorting.py          the radix sort that the kernels share
ranking.py          turns each column into 16-bit codes, for the binary grower
code_layout.py      arranges those codes in memory, and codes the columns that were not sorted
sparse_columns.py   sorts a sparse table's columns, which get no codes
texts.py            dictionary-encodes a column of strings
hashing.py          hashes the rows, to find those that are equal
chances.py          finds how likely each row is to repeat by chance
"""
