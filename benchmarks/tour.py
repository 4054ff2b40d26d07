"""Every feature once, on a small table. Each line names a result and gives a digest of its bits.

The start-up benchmark times this script, and `.ci/platforms` compares what it prints on each platform.
"""

import hashlib
import json
import pickle
import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import sparse
from sklearn import ensemble

import jitree


def show(name, *results):
    parts = [part.encode() if isinstance(part, str) else np.asarray(part, float).tobytes() for part in results]
    print(f"{name}: {hashlib.sha256(b''.join(parts)).hexdigest()[:12]}", flush=True)


def made_up(n_rows):
    """Numbers, text and gaps, from arithmetic that has the same bits everywhere."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 1000, (n_rows, 5)) / 8, columns=list("abcde"))
    X["colour"] = rng.choice(["red", "green", "blue", "青"], n_rows)
    X["town"] = rng.choice([f"town {letter}" for letter in "abcdefghijklmnopqrst"], n_rows)
    y = X["a"] + X["b"] * X["c"] / 128 + 40 * (X["colour"] == "青") + rng.integers(1, 30, n_rows)
    return X.mask(rng.random(X.shape) < 0.03), y


X, amount = made_up(600)
grade, large = np.array(["low", "middle", "high"])[np.digitize(amount, [90, 140])], amount > 110
numbers = X[list("abcde")].fillna(0)
# An export of other categories holds a table of characters, which follows Python's version of Unicode.
exact = {"column_types": {"colour": "category", "town": "category"}}


def fit(name, kind, table=X, y=None, **options):
    classifies = kind.__name__.endswith("Classifier")
    model = kind(random_state=0, **options).fit(table, y if y is not None else grade if classifies else amount)
    show(name, model.predict_proba(table) if classifies else model.predict(table), model.apply(table))
    return model


def trees():
    for pruning in "cost_complexity", "reduced_error", "error_based":
        fit(pruning, jitree.DecisionTreeClassifier, pruning=pruning)
    for criterion in "squared_error", "absolute_error", "poisson":
        fit(criterion, jitree.DecisionTreeRegressor, criterion=criterion, max_leaf_nodes=30)
    fit("entropy", jitree.DecisionTreeClassifier, criterion="entropy", categorical_split="one_vs_rest")
    fit("surrogates", jitree.DecisionTreeClassifier, missing="surrogate")
    fit("monotonic", jitree.DecisionTreeRegressor, numbers, monotonic_cst=[1, 0, 0, 0, 0])
    fit("sparse", jitree.DecisionTreeRegressor, sparse.csr_array(numbers.where(numbers > 90, 0)))
    small = fit("lookahead", jitree.DecisionTreeClassifier, max_depth=3, lookahead=True, categorical_split="discounted")
    show("snip", jitree.snip(small, 1).apply(X), jitree.export_svg(small, orientation="top_down", gain=True))
    show("plot.tree", len(jitree.plot.tree(small, ax=Figure().add_subplot()).texts))
    fit("ID3", jitree.ID3Classifier, *jitree.datasets.load("play_tennis"))
    fit("C4.5", jitree.C45Classifier)
    for kind in (
        *(jitree.ExtraTreeClassifier, jitree.ExtraTreeRegressor),
        *(jitree.ObliqueTreeClassifier, jitree.ObliqueTreeRegressor),
    ):
        fit(kind.__name__, kind)


def forests():
    for kind in (
        *(jitree.ExtraTreesClassifier, jitree.ExtraTreesRegressor),
        *(jitree.ObliqueForestClassifier, jitree.ObliqueForestRegressor),
    ):
        fit(kind.__name__, kind, n_estimators=10)
    forest = fit("quantile forest", jitree.RandomForestRegressor, n_estimators=20, quantiles=True)
    show("quantiles", forest.predict_quantiles(X, [0.1, 0.9]))
    show("tune", jitree.tune(jitree.RandomForestClassifier(20, random_state=0), X, large).predict_proba(X))
    theirs = ensemble.RandomForestRegressor(3, random_state=0).fit(numbers, amount)
    show("from_sklearn", jitree.from_sklearn(theirs).predict(numbers) == theirs.predict(numbers))
    show(
        "to_sklearn", jitree.to_sklearn(jitree.DecisionTreeRegressor(max_depth=4).fit(numbers, amount)).predict(numbers)
    )


def boosting():
    model = fit("boosted classes", jitree.BoostedTreesClassifier, learning_rate=0.5)
    show("boosted SHAP", jitree.shap_values(model, X[:50]).values, model.predict_proba_one(X.iloc[0].to_dict()))
    for loss in "squared_error", "quantile", "huber", "tweedie":
        model = fit(f"boosted {loss}", jitree.BoostedTreesRegressor, loss=loss, n_estimators=20)
    show("permutation importance", jitree.permutation_importance(model, X, amount, metric="absolute_error")["mean"])
    few_values = sparse.csr_array(numbers.where(numbers > 90, 0))
    fit("boosted sparse", jitree.BoostedTreesClassifier, few_values, large, n_estimators=20)
    noise = np.random.default_rng(1).integers(0, 100, (len(X), 60))
    fit("boosted wide", jitree.BoostedTreesClassifier, np.hstack([numbers, noise]), large, style="sparing")


def survival():
    waits = pd.DataFrame({"event": np.arange(len(X)) % 4 > 0, "time": amount})
    forest = fit("survival", jitree.RandomSurvivalForest, y=waits, n_estimators=10, oob_score=True)
    show("hazards", forest.predict_cumulative_hazard(X[:50], [80, 120]), forest.oob_score_)


def words():
    tickets, answered = jitree.datasets.load("tickets")
    fit("dates and text", jitree.RandomForestClassifier, tickets, answered, n_estimators=10)


def deciding():
    towns = X["town"].fillna("unknown")
    forest = jitree.RandomForestClassifier(30, replace=False, random_state=0, **exact).fit(X, large, groups=towns)
    show("by AUC", jitree.oob_importance(forest, X, large, metric="auc")["mean"])
    fit("pruned by AUC", jitree.DecisionTreeClassifier, y=large, pruning="reduced_error", pruning_metric="auc")
    for method in "sigmoid", "isotonic":
        model = jitree.calibrate(forest, X, large, oob=True, method=method, threshold="f1")
        show(method, model.predict_proba(X), model.predict(X), jitree.export_sql(model, "rows"))
    model = jitree.calibrate(jitree.RandomForestRegressor(30, random_state=0).fit(X, amount), X, amount, oob=True)
    show("intervals", model.predict_interval(X))


def toolbox(forest):
    isolation = jitree.IsolationForest(20, random_state=0).fit(X)
    show("isolation", isolation.predict(X), jitree.shap_values(isolation, X[:9]).reasons()["effect"])
    show("imputer", jitree.ForestImputer(5, random_state=0).fit_transform(X).to_csv(lineterminator="\n"))
    show("selection", jitree.select_features(forest, X, large, alpha=0.25, n_repeats=3))
    show("interactions", jitree.shap_interactions(forest, X[:9]).values)
    show("dependence", jitree.partial_dependence(forest, X[:50], ["a", "colour"]))


def importing():
    """The least that each library's file can hold: one tree that cuts column 0 at 60."""
    text = "tree\nnum_tree_per_iteration=1\nobjective=regression\nfeature_names=a\nfeature_infos=[0:125]\n\nTree=0\n"
    text += "split_feature=0\nthreshold=60\ndecision_type=10\nleft_child=-1\nright_child=-2\nleaf_value=1 5\n"
    show("from_lightgbm", jitree.from_lightgbm(f"{text}\nend of trees".encode()).predict(X[["a"]]))
    tree = {"left_children": [1, -1, -1], "right_children": [2, -1, -1], "split_conditions": [60, 1, 5]}
    tree |= {"split_indices": [0] * 3, "default_left": [1] * 3, "sum_hessian": [2, 1, 1]}
    trees = {"trees": [tree | {"tree_param": {"size_leaf_vector": 1}}], "tree_info": [0]}
    learner = {"gradient_booster": {"name": "gbtree", "model": trees}, "objective": {"name": "reg:squarederror"}}
    learner |= {"learner_model_param": {"num_class": 0, "num_feature": 1, "base_score": "0.5"}, "attributes": {}}
    show("from_xgboost", jitree.from_xgboost(json.dumps({"learner": learner}).encode()).predict(X[["a"]].to_numpy()))


def explaining(tree, forest):
    show("SHAP", jitree.shap_values(forest, X[:50]).values)
    show("importance", forest.feature_importances_, jitree.oob_importance(forest, X, large))
    show("out of bag", forest.oob_score_, jitree.oob_curve(forest, X, large))
    show("proximity", jitree.proximity(forest, X).toarray())
    show(
        "split tables",
        jitree.split_table(X, grade, "gini").to_string(),
        jitree.explain_node(tree, X, grade).to_string(),
    )
    show("impurity", jitree.impurity.gini(grade))
    show("report", "<svg" in str(jitree.report(forest, X, large)))
    show("plot", len(jitree.plot.partial_dependence(forest, X, "a", ax=Figure().add_subplot()).lines))


def shipping(tree, forest, folder):
    for export in jitree.export_text, jitree.export_svg, jitree.export_graphviz:
        show(export.__name__, str(export(tree)))
    show("rules", jitree.export_rules(tree).to_csv(lineterminator="\n"))
    exported = jitree.RandomForestClassifier(5, random_state=0, **exact).fit(X, large)
    show("SQL", jitree.export_sql(exported, "rows"))
    show("ONNX", jitree.export_onnx(exported).graph.SerializeToString().hex())
    jitree.save(forest, folder / "model")
    opened = pickle.loads(pickle.dumps(jitree.load(folder / "model")))
    show("files", opened.predict_proba(X), opened.predict_one(X.iloc[0].to_dict()))
    X.to_parquet(folder / "rows.parquet")
    jitree.score_parquet(forest, folder / "rows.parquet", folder / "scores.parquet", probabilities=True)
    show("Parquet", pd.read_parquet(folder / "scores.parquet"))
    show("Dask", jitree.dask.predict_proba(forest, dd.from_pandas(X, npartitions=2)).compute())


if __name__ == "__main__":
    trees()
    forests()
    boosting()
    survival()
    words()
    deciding()
    importing()
    tree = fit("tree", jitree.DecisionTreeClassifier, max_depth=4)
    forest = fit("forest", jitree.RandomForestClassifier, y=large, n_estimators=40, oob_score=True)
    explaining(tree, forest)
    toolbox(forest)
    with tempfile.TemporaryDirectory() as folder:
        shipping(tree, forest, Path(folder))
    jitree.warmup(forest)  # compiles the threads' driver, unless the wheel was built with this Python and Numba
    fit("on threads", jitree.RandomForestClassifier, n_estimators=20, n_jobs=2)
    fit("one tree on threads", jitree.DecisionTreeRegressor, pd.concat([X] * 20), np.tile(amount, 20), n_jobs=2)
    fit("boosted on threads", jitree.BoostedTreesRegressor, pd.concat([X] * 20), np.tile(amount, 20), n_estimators=5)
