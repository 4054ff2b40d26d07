"""The learner of boosted trees: `learner` finds a size and fits, by `runs` on a table in `bins`."""
