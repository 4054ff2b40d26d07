"""`export_sql`: a model as one SELECT, for SQLite, DuckDB, PostgreSQL or MySQL.

query.py        the added columns and their names, and the limits on a query's size
trees.py        each tree as CASE expressions, and the sums over the trees
conditions.py   one node's test as a condition
cells.py        reading each cell once, as a number or a date, or else stopping with the column's name
categories.py   reading a cell as a category's code; lookups.py writes its dictionaries
layers.py       values that are worked out once for each row, and stay out of the result
dates.py        a date's calendar features, and its comparison with an instant
stages.py       the output stages, from the sums to the prediction
steps.py        common table expressions for a calibration's helper columns, and the final text
words.py        names, literals and long sums
dialects.py     all that differs between the engines; date_dialects.py and text_dialects.py have their functions
"""
