"""Growing boosted trees, one after another, with all the threads on each. docs/boosting.md has the maths.

`rounds` leads a crew of threads through these steps for each tree. They all take the one `Boosting` of `state`.

    losses      each row's gradient and hessian, and the mean loss
    sampling    the rows that the tree grows on, with the two as a pair of integers
    grower      splits the leaf that gains most, until there are enough
      sides       parts a node's rows
      histograms  totals the pairs by bin; a node's larger child gets the difference
      cuts        the best cut in each of eight columns at once; `subsets` is for categories; `gains` serves both
    leaves      every row's leaf, and the leaves' values; `quantiles` has those of the losses with no curvature

`bins` turns the table into bytes beforehand. Sums of integers are the same in any order, and sums of floats are taken
by shards, which depend on the number of rows alone. So the threads never change a bit.
"""
