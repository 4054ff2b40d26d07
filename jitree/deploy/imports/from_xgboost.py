"""`from_xgboost`: reading XGBoost's JSON model."""

import json
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import logit

from jitree.data.column import Column
from jitree.data.limits import examples, warn
from jitree.data.schema import Schema
from jitree.data.values import DAMAGE
from jitree.deploy.imports.boosters import ForeignBooster, ForeignTree, UnmatchedError, converted, saved_model
from jitree.deploy.imports.sklearn_trees import unrounded
from jitree.losses import LOSSES, Link

_LINK_FUNCTIONS: dict[Link, Any] = {"identity": np.asarray, "exp": np.log, "softmax": logit}
# For each of XGBoost's objectives, the nearest of jitree's losses that has the same link.
_LOSSES = {
    "reg:squarederror": "squared_error",
    "reg:squaredlogerror": "squared_error",
    "reg:pseudohubererror": "squared_error",
    "reg:absoluteerror": "absolute_error",
    "reg:quantileerror": "quantile",
    "count:poisson": "poisson",
    "reg:tweedie": "tweedie",
    "reg:gamma": "tweedie",
    "binary:logistic": "log_loss",
    "multi:softprob": "log_loss",
    "multi:softmax": "log_loss",
}
# A model that does not name its categories does not count them either. Allow this many from the highest that it tests.
_SPARE_CODES = 1024
_FLOAT32_STEP = 1e-7  # About the relative distance between neighbouring float32s.


def from_xgboost(model: Any) -> Any:
    """An XGBoost model as boosted trees that give its answers. XGBoost need not be installed to read a file.

    Categories, missing values, the base score and its rounding of inputs to float32 carry over. It also adds in
    float32, so answers agree to about six digits. What cannot be matched raises ValueError: linear models, several
    targets, vector leaves, another ``missing`` than NaN, and ranking, survival or custom objectives.

    Parameters
    ----------
    model : XGBClassifier, XGBRegressor, Booster, path, str or bytes
        The last three are JSON, from ``save_model`` or ``save_raw``. As in XGBoost's own ``predict``, an estimator or
        its file stops at the best iteration, and a Booster or its file has all its trees.

    Returns
    -------
    BoostedTreesClassifier or BoostedTreesRegressor
        Fitted. The classes are 0, 1 and so on.

    Examples
    --------
    >>> import jitree, xgboost
    >>> X, y = jitree.datasets.load("regression_10")
    >>> theirs = xgboost.XGBRegressor().fit(X, y)
    >>> bool(abs(jitree.from_xgboost(theirs).predict(X) / theirs.predict(X) - 1).max() < 1e-5)
    True
    """
    content = saved_model(model, "{")
    is_estimator = hasattr(model, "get_booster")
    if content is None and not (is_estimator or hasattr(model, "save_raw")):
        name = f"{type(model).__module__}.{type(model).__name__}"
        raise TypeError(f"from_xgboost takes an XGBoost estimator, a Booster or a saved JSON model; got {name}.")
    if is_estimator and model.missing is not None and not np.isnan(model.missing):
        raise UnmatchedError("from_xgboost", f"missing={model.missing!r}", "Refit with NaN in its place.")
    if is_estimator and callable(model.objective):
        raise UnmatchedError("from_xgboost", "a custom objective")
    if content is None:
        booster = model.get_booster() if is_estimator else model
        content = booster.save_raw("json")
    try:
        learner = json.loads(content)["learner"]
        foreign = _read(learner, stops_early=is_estimator or "scikit_learn" in learner["attributes"])
        if is_estimator and hasattr(model, "predict_proba") != (foreign.parameters["loss"] == "log_loss"):
            raise UnmatchedError("from_xgboost", f"an {type(model).__name__} with the objective {model.objective!r}")
        return converted(foreign)
    except UnmatchedError:
        raise
    except DAMAGE as error:
        remedy = "save_model writes JSON if the file's name ends in .json"
        raise ValueError(f"This is not a whole XGBoost JSON model ({remedy}): {error!r:.200}.") from None


def _read(learner: dict[str, Any], stops_early: bool) -> ForeignBooster:
    """Read the JSON's "learner". With `stops_early`, leave out the trees after the best iteration."""
    booster = learner["gradient_booster"]
    model_parameters = learner["learner_model_param"]
    parameters = _loss_parameters(learner["objective"])
    if booster["name"] not in ("gbtree", "dart"):
        raise UnmatchedError("from_xgboost", f"the booster {booster['name']!r}")
    if int(model_parameters.get("num_target", 1)) > 1:
        raise UnmatchedError("from_xgboost", "a model of several targets or quantiles")
    model = booster.get("gbtree", booster)["model"]  # DART wraps a plain booster.
    stored_trees = model["trees"]
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in stored_trees):
        raise UnmatchedError("from_xgboost", "vector leaves (multi_strategy='multi_output_tree')")

    n_margins = max(int(model_parameters["num_class"]), 1)
    n_trees = len(stored_trees)
    if stops_early and "best_iteration" in learner["attributes"]:
        trees_per_round = n_margins * int(model["gbtree_model_param"]["num_parallel_tree"])
        n_rounds = int(learner["attributes"]["best_iteration"]) + 1
        n_trees = min(trees_per_round * n_rounds, n_trees)
    # "tree_info" gives each tree's margin. Reorder the trees so that they take turns among the margins.
    by_margin = np.argsort(model["tree_info"][:n_trees], kind="stable").reshape(n_margins, -1)
    dart_weights = booster.get("weight_drop", np.ones(n_trees))
    trees = [_tree(stored_trees[index], float(np.float32(dart_weights[index]))) for index in by_margin.T.ravel()]

    base_scores = _base_scores(model_parameters["base_score"], n_margins, parameters["loss"])
    schema = _columns(learner, model, trees)
    return ForeignBooster(schema, trees, base_scores, parameters, neighbours=_neighbours(trees))


def _list_items(text: str) -> list[str]:
    """Split a parameter that is stored either as one number, or as a list of them such as "[0.1,0.9]"."""
    return text.strip("[]").split(",")


def _base_scores(text: str, n_margins: int, loss: str) -> tuple[float, ...]:
    scores = np.resize(np.array(_list_items(text), np.float32), n_margins).astype(np.float64)
    if n_margins == 1:  # A lone score is stored as a prediction, and not as a margin.
        scores = _LINK_FUNCTIONS[LOSSES[loss].link](scores)
    return tuple(scores.tolist())


def _neighbours(trees: list[ForeignTree]) -> dict[int, np.ndarray]:
    """Make up `Notes.neighbours` that let a threshold be rounded down a little, but never up.

    XGBoost cuts at a row's own value, so views must print its "x < 2" as "x <= 1.9999999".
    """
    columns = np.concatenate([tree.feature[tree.left >= 0] for tree in trees])
    cuts = np.concatenate([tree.threshold[tree.left >= 0] for tree in trees])
    below = cuts - _FLOAT32_STEP * abs(cuts)
    above = np.nextafter(cuts, np.inf)
    sides = np.array([below, above])
    is_finite = np.isfinite(cuts)
    return {column: np.unique(sides[:, is_finite & (columns == column)]) for column in set(columns.tolist())}


def _loss_parameters(objective: dict[str, Any]) -> dict[str, Any]:
    if objective["name"] not in _LOSSES:
        raise UnmatchedError("from_xgboost", f"the objective {objective['name']!r}")
    parameters: dict[str, Any] = {"loss": _LOSSES[objective["name"]]}
    if parameters["loss"] == "tweedie":  # "reg:gamma" stores no power, and is the Tweedie loss with a power of 2.
        parameters["power"] = float(objective.get("tweedie_regression_param", {}).get("tweedie_variance_power", 2))
    if parameters["loss"] == "quantile":
        parameters["quantile"] = float(_list_items(objective["quantile_loss_param"]["quantile_alpha"])[0])
    return parameters


def _tree(stored: dict[str, Any], scale: float) -> ForeignTree:
    """Read one tree, and multiply its leaves by `scale`."""
    left = np.array(stored["left_children"])
    right = np.array(stored["right_children"])
    missing_left = np.array(stored["default_left"], bool)
    conditions = np.array(stored["split_conditions"], np.float32)  # A split's threshold, or a leaf's value.
    # XGBoost sends x < threshold left, in float32. That is the same as x <= the float32 below the threshold.
    highest_left = np.nextafter(conditions, np.float32(-np.inf))

    subsets = {}
    subset_nodes = stored.get("categories_nodes", ())
    starts = stored.get("categories_segments", ())
    sizes = stored.get("categories_sizes", ())
    for node, start, size in zip(subset_nodes, starts, sizes, strict=True):
        if left[node] >= 0:
            subsets[node] = np.unique(stored["categories"][start : start + size])
            # XGBoost sends the listed categories right, and jitree sends them left.
            left[node], right[node] = right[node], left[node]
            missing_left[node] = not missing_left[node]
    return ForeignTree(
        left=left,
        right=right,
        feature=np.array(stored["split_indices"]),
        threshold=unrounded(highest_left.astype(np.float64)),
        missing_left=missing_left,
        value=conditions.astype(np.float64) * scale,
        n_rows=np.zeros(len(left)),  # XGBoost does not store them.
        weight=np.array(stored["sum_hessian"]),
        subsets=subsets,
    )


def _categories(stored: dict[str, Any], name: Any) -> tuple[Any, ...]:
    """Read one column's categories. They are stored as numbers, or as the bytes of their names with offsets."""
    if "offsets" not in stored:
        return tuple(stored["values"])
    if not all(0 <= byte < 128 for byte in stored["values"]):
        raise UnmatchedError(
            "from_xgboost",
            f"the categories of column {name!r}: XGBoost cuts short the names that are not ASCII",
            "Refit with that column's codes as its categories.",
        )
    return tuple(bytes(stored["values"][start:end]).decode() for start, end in pairwise(stored["offsets"]))


def _highest_codes(learner: dict[str, Any], trees: list[ForeignTree]) -> dict[int, int]:
    """Return the highest code that the trees test in each categorical column, by its position."""
    highest = {position: 0 for position, kind in enumerate(learner.get("feature_types", ())) if kind == "c"}
    for tree in trees:
        for node, codes in tree.subsets.items():
            position = int(tree.feature[node])
            highest[position] = max(highest.get(position, 0), int(codes.max(initial=0)))
    return highest


def _columns(learner: dict[str, Any], model: dict[str, Any], trees: list[ForeignTree]) -> Schema:
    n_columns = int(learner["learner_model_param"]["num_feature"])
    labels = learner.get("feature_names") or None
    stored_categories = model.get("cats", {}).get("enc")
    special = {}
    unnamed = []  # The data frame's columns whose categories the model does not name.
    for position, highest_code in sorted(_highest_codes(learner, trees).items()):
        name = labels[position] if labels else position
        categories = _categories(stored_categories[position], name) if stored_categories else ()
        if not categories:
            categories = tuple(range(highest_code + _SPARE_CODES))
            if labels is not None:
                unnamed.append(name)
        special[position] = Column(name, "category", categories)
    if unnamed:
        warn(f"The model does not name the categories of {examples(unnamed)}, so pass their codes, as in .cat.codes.")
    return Schema(n_columns, labels, special)
