"""Each library's forest for a workload: a function that fits it on all cores and returns its `predict`."""

import os
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np

OURS, RIVAL = "jitree", "scikit-learn-intelex"


def new_forest(module, work, n_jobs=-1):
    kind = getattr(import_module(module), "RandomForestClassifier" if work.classifies else "RandomForestRegressor")
    return kind(work.n_trees, max_features=work.max_features, n_jobs=n_jobs, random_state=0)


def estimator(module, work):
    return new_forest(module, work).fit(work.X, work.y).predict


def ydf_forest(work):
    import ydf

    ydf.verbose(0)
    model = ydf.RandomForestLearner(
        label="y",
        task=ydf.Task.CLASSIFICATION if work.classifies else ydf.Task.REGRESSION,
        num_trees=work.n_trees,
        num_candidate_attributes=work.max_features,
        max_depth=-1,
        min_examples=1,
        compute_oob_performances=False,
        num_threads=os.cpu_count(),
    ).train({"x": work.X, "y": work.y})
    slow = model.num_nodes() > 50_000 * work.n_trees  # its fast engines refuse a tree of over 65,535 nodes
    if not work.classifies:
        return lambda X: model.predict({"x": X}, use_slow_engine=slow)
    labels = np.array(list(map(int, model.label_classes())))

    def predict(X):
        shares = model.predict({"x": X}, use_slow_engine=slow)
        return labels[shares.argmax(axis=1) if shares.ndim == 2 else (shares > 0.5).astype(int)]

    return predict


def lightgbm_forest(work):
    """Its cost grows with the leaves, so trees stop at 4,096 of them, far short of full depth."""
    import lightgbm

    parameters = {
        "boosting": "rf",
        "objective": "regression",  # on 0/1 labels this is Gini
        "num_leaves": 4096,
        "min_data_in_leaf": 1,
        "bagging_fraction": 0.632,
        "bagging_freq": 1,
        "feature_fraction_bynode": work.max_features / work.X.shape[1],
        "verbose": -1,
    }
    model = lightgbm.train(parameters, lightgbm.Dataset(work.X, work.y), work.n_trees)
    return (lambda X: model.predict(X) > 0.5) if work.classifies else model.predict


def onnx_runtime(work):
    """It only scores, so it is given our forest."""
    import onnxruntime

    import jitree

    exported = jitree.export_onnx(new_forest("jitree", work).fit(work.X, work.y))
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    return lambda X: session.run(["prediction"], {"X": X.astype(np.float64)})[0].ravel()


LIBRARIES = {
    OURS: partial(estimator, "jitree"),
    RIVAL: partial(estimator, "sklearnex.ensemble"),
    "scikit-learn": partial(estimator, "sklearn.ensemble"),
    "YDF": ydf_forest,
    "LightGBM": lightgbm_forest,
    "ONNX Runtime": onnx_runtime,
}


def applies(library, work):
    if library == "LightGBM":  # a tree for each class is another model, and wide's histograms take 17 GB
        return work.name != "wide" and (not work.classifies or work.y.max() == 1)
    return library != RIVAL or find_spec("sklearnex") is not None  # it is built for x86 alone
