"""The kernels that grow binary trees. `growing.binary.routines` chooses which of these routines a fit uses.

Each thread runs `pool.work`, which takes nodes off the thread's stack until its tree is finished. A node is grown by
`grower`, depth first, or by `best_first` for best-first (leaf-wise) growth. Both summarise the node's targets, search
for its best split, and partition its rows between the children.

Routines call each other by address, and take the whole `Worker`. Their helpers take only the parts that they use:

    worker        Worker: all of one thread's state and scratch
    inputs        Targets, GrowthLimits: what stays the same for a whole tree
    sample        Sample: the tree's rows, and their partition
    node          Node: the rows of the node being grown and their summary, which the split search only reads
    best_split    BestSplit: what the split search writes
    tree_buffer   TreeBuffer: the arrays that the tree is written to
    thresholds    ThresholdQueue: the splits whose thresholds are still to be read from the table
    frontier      Frontier: the leaves that best-first growth may split next

A thread with no tree of its own waits in the thread `team`, and helps the others in two ways. It takes over whole
`subtrees` (work stealing), and it does parts of the work on `large_nodes`.

    criteria/     `formulas` has each criterion's arithmetic. `residuals`, `summaries` and `absolute` summarise a node.
                  Its cuts are scored by `squared` if it has residuals, by `classes` for a histogram of classes, and
                  otherwise by `sums` or by `absolute` with a `running_median`. `side_sums` and `ranked_targets` score
                  a few rows against the rest.
    search/       `axes` is the usual `find_split`. It draws columns in groups with `column_draw`, and searches each
                  group with `dense`, `random_cuts` or `sparse`. `dense` gathers a column's codes as `split_keys`, scans
                  their `histogram`, and refines a few bins with `sorted_rows`. `tiny` searches the smallest nodes.
    categorical/  finds the best subset of categories, starting from their `totals`. `ordered` and `by_median` put them
                  in an order to cut. `by_mean` and `by_shares` do `ordered`'s work more quickly, on a small table of
                  `lines`. `exhaustive` tries every subset, and `one_vs_rest` every single category. `subset_tests`
                  writes the test.
    oblique/      has two more `find_split` routines, which cut `projections` of several `terms`. `linear` finds their
                  weights by `ridge` and logistic regression, and `random_projections` draws them.
    surrogates/   has another, `primary`, which ranks the other columns by their `agreement` with a split.
    lookahead/    `trials` grows small trees for `growing.binary.lookahead` to choose from; `plan` follows its choice.
"""
