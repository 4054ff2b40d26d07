"""Histogram-based gradient boosting: trees are grown one after another, and a team of threads shares the work on each.

`bins` first turns the table into *binned features*, with one byte for each row; `rare_values` finds what its sample of
a large table would miss. `rounds` then leads the team through these steps for each tree. Every step takes the one
`BoostingJob` of `state`. docs/boosting.md has the maths.

    gradients     each row's gradient and hessian, and the total loss
    sampling      draws the rows that the tree grows on, and quantises their gradients and hessians to integers
    grower        leaf-wise (best-first) growth: it splits the leaf that gains most, until there are enough leaves
      interactions  which features the interaction constraints leave to a node
      feature_draw  draws those that it searches
      partition     divides a node's rows between its children
      histograms    sums the smaller child's rows by bin; the larger child's sums come from histogram subtraction
      search        finds a node's best split, by `cuts` or `random_cuts` for ordered bins and `subsets` for the rest
      gains         the formulas that score a split
    leaves        finds every row's leaf, and sets the leaves' values by Newton steps
      replay        a quicker way to find them, for a tree of cuts
    quantiles     replaces those values under absolute and quantile loss

A tree that serves all the classes has `sketch` in place of `gradients`, and takes its values from `vector_leaves`.

A sparse table takes the same steps, and gives the same trees. `sparse_state` describes its layout, `sparse_bins` bins
it, and `sparse_slots`, `sparse_histograms` and `sparse_search` replace `histograms` and the outer loop of `search`.

`flag_pairs` is no step of a tree. It finds the columns that screening must keep because they matter in pairs.

The number of threads never changes a bit of the result. Sums of integers are the same in any order. Sums of floats are
taken shard by shard, and the shards, which are blocks of consecutive rows, depend only on the number of rows.
"""
