"""The learner of boosted trees. docs/boosting.md describes the method, and `kernels/boosting` grows the trees.

learner          the whole fit: it searches on held-out rows, makes a plan, and then boosts on all the rows
learners         chooses between that learner and the one for quantiles
options          what it is given: the tables, the loss and the options
warm_start       an earlier model's margins, which it goes on from, and the joining of the new trees to that model's
quantiles        fits quantiles, by one such fit for their location and one for each level
category_pairs   chooses the pairs of id columns that become features
screening        drops the useless columns of a wide table
  quick_runs       the short runs that rank the columns, and judge a choice of them
  column_tests     which columns are related to the target, alone or in pairs
    flags            the counts behind those tests
huber            chooses Huber's delta
folds            which rows the search and cross-fitting hold out
hyperparameters  the presets that the search tries
early_stopping   that search, and the rules that stop a run
plan             the final run's number of rounds and learning-rate schedule
runs             one set of hyperparameters on one fold, and the launches that advance such runs
  jobs             the struct that the kernels work on, for one run
  custom_loss      the derivatives of the user's own loss function, between launches
table            the binned table and its folds
  bins             binned features, and their layout in memory
  sparse_bins      the same for a sparse table
  interactions     which binned features may share a path
  cut_sample       the rows that decide where the bins are
  categories       count encoding and cross-fitted target encoding
  scaling          the targets in the kernels' units
  row_weights      the weights in the kernels' units, and the limit on a held-out row's
trees            turns the kernels' trees, which test bins, into ordinary ones
"""
