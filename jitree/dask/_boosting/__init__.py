"""Boosting on all the rows of a Dask table that no worker can hold. docs/dask.md describes the method.

fitting     the whole fit, from the census to the fitted estimator
survey      the pilot sample, from which the client learns the bins and the scaling
binning     turns a partition into a byte for each row and feature
  encodings   the features of categories, from sums over all the partitions
table       has the cluster bin all the partitions, and join them into blocks that are worth a task
blocks      what a task does with one block
batch       the rounds that are grown between two visits to the blocks
growing     grows a batch's shapes on a sample, and sets its values from the sums over all the rows
runs        submits those steps as tasks, batch after batch
learner     the `BoostingLearner` whose runs are on the cluster

Every task is a pure function, and sums are added in the order of the blocks, which depend only on the partitions. So
neither the number of workers nor the loss of one changes a bit of the model.
"""
