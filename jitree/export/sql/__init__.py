"""`export_sql`: a model as one SELECT, for SQLite, DuckDB, PostgreSQL or MySQL.

query.py        the added columns and their names, and the limits on a query's size
trees.py        each tree as CASE expressions, and the sums over the trees
conditions.py   one node's test as a condition
cells.py        reading a column's text, whatever its case, outer spaces and Unicode form
dates.py        a date's calendar features, and its comparison with an instant
stages.py       the output stages, from the sums to the prediction
steps.py        common table expressions that compute a value once, and the final text
words.py        names, literals and long sums
dialects.py     all that differs between the engines; date_dialects.py has their functions of dates
"""
