"""The scikit-learn face: parameters, `fit` and `predict`. Import the estimators from `jitree` itself."""
