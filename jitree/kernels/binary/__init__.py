"""Growing binary trees. `growing.binary.routines` says which of these routines a fit uses.

A thread runs `pool.work`, which has `grower` (or `best_first`, with its `frontier`) take nodes off a stack. For each,
it calls `summarise`, then `find_split`, and partitions the `sample`'s rows. Routines are called by address and take
the whole `worker`; their helpers take only the parts that they use.

    inputs        Targets, GrowthLimits: what holds for a whole tree
    node          Node: its rows and their summary, which the search only reads
    best_split    BestSplit: what the search writes
    tree_buffer   TreeBuffer: where the tree goes; `thresholds` reads the cuts' values late

Threads that have no tree of their own wait in the `team`. They are lent whole subtrees, as `pieces`, and
meanwhile share the work of `large_nodes`.

    criteria/     `formulas` has each criterion's arithmetic. `residuals`, `summaries` and `absolute` summarise a node.
                  Its cuts are scored by `squared` if it has residuals, by `classes` for a histogram of classes, and
                  otherwise by `sums` or by `absolute` with a `running_median`. `side_sums` and `ranked_targets` score
                  a few rows against the rest.
    search/       `axes` is the usual `find_split`. It has `column_draw` draw columns in groups, and has each group
                  searched by `dense`, `random_cuts` or `sparse`. `dense` gathers a column's codes into one of the
                  `slots`, scans it by `histogram`, and refines it by `sorted_rows`; `tiny` takes the smallest nodes.
    categorical/  the best subset `by_mean` or `by_shares`, which work on `lines` of totals; or `by_median`, `ordered`,
                  `exhaustive` or `one_vs_rest`, which work on rows. `subset_tests` writes the winner.
    oblique/      two more `find_split`s, `linear` and `random_projections`, which cut `projections` of `terms`
    surrogates/   another, `primary`, which ranks the other columns by their `agreement` with a split
    lookahead/    `trials` grows small trees for `growing.binary.lookahead` to choose from; `plan` follows its choice
"""
