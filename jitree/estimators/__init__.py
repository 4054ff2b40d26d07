"""The scikit-learn interface: parameters, `fit` and `predict`. Import the estimators from `jitree` itself.

A public estimator is put together from these bases, and from the groups of parameters in `parameters.py`:

    Storable                        storable.py         holds the fitted model; pickling and copying
      Model                         base.py             checks the parameters; the common fitted attributes
        Predictor                   base.py             encodes X and y; `score`
          Classifier, Regressor     prediction.py       `predict` and its relatives
          SingleTree                tree_base.py        `fit` for one tree, with pruning
          Forest                    forest_base.py      `fit` for bagged trees, with out-of-bag scores
          BoostedTrees              boosting_base.py    `fit` for gradient boosting
        ManyTrees                   many_trees.py       indexing and paths, for any ensemble
"""
