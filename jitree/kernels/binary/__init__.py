"""Growing binary trees.

`grower` takes nodes off a stack. For each it calls the plan's `summarise`, then its `find_split`, and partitions the
rows. `search` is the usual `find_split`: it draws columns in groups and has each group searched, by `columns` for the
best cut or `random_cuts` for a random one. `columns` gathers each column's codes into a *slot* of keys and hands it to
the criterion's `scan`: `residuals` for squared error and two classes, `classes` for more, `sweep` for anything else.
"""
