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
_LOSSES = {
    **dict.fromkeys(("reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror"), "squared_error"),
    **dict.fromkeys(("binary:logistic", "multi:softprob", "multi:softmax"), "log_loss"),
    **{"reg:absoluteerror": "absolute_error", "reg:quantileerror": "quantile"},
    **{"count:poisson": "poisson", "reg:tweedie": "tweedie", "reg:gamma": "tweedie"},
}
_SPARE_CODES = 1024  # a model does not say how many there were above the highest that it tests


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
    content = (model.get_booster() if is_estimator else model).save_raw("json") if content is None else content
    try:
        learner = json.loads(content)["learner"]
        found = _read(learner, stops_early=is_estimator or "scikit_learn" in learner["attributes"])
        if is_estimator and hasattr(model, "predict_proba") != (found.parameters["loss"] == "log_loss"):
            raise UnmatchedError("from_xgboost", f"an {type(model).__name__} with the objective {model.objective!r}")
        return converted(found)
    except UnmatchedError:
        raise
    except DAMAGE as error:
        remedy = "save_model writes JSON if the file's name ends in .json"
        raise ValueError(f"This is not a whole XGBoost JSON model ({remedy}): {error!r:.200}.") from None


def _read(learner: dict[str, Any], stops_early: bool) -> ForeignBooster:
    booster = learner["gradient_booster"]
    sizes = learner["learner_model_param"]
    parameters = _loss(learner["objective"])
    if booster["name"] not in ("gbtree", "dart"):
        raise UnmatchedError("from_xgboost", f"the booster {booster['name']!r}")
    if int(sizes.get("num_target", 1)) > 1:
        raise UnmatchedError("from_xgboost", "a model of several targets or quantiles")
    model = booster.get("gbtree", booster)["model"]
    n_margins = max(int(sizes["num_class"]), 1)
    given = model["trees"]
    n_trees = len(model["trees"])
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in given):
        raise UnmatchedError("from_xgboost", "vector leaves (multi_strategy='multi_output_tree')")
    if stops_early and "best_iteration" in learner["attributes"]:
        per_round = n_margins * int(model["gbtree_model_param"]["num_parallel_tree"])
        n_trees = min(per_round * (int(learner["attributes"]["best_iteration"]) + 1), n_trees)
    order = np.argsort(model["tree_info"][:n_trees], kind="stable").reshape(n_margins, -1).T.ravel()
    scales = booster.get("weight_drop", np.ones(n_trees))
    trees = [_tree(given[index], float(np.float32(scales[index]))) for index in order]
    starts = np.resize(np.array(sizes["base_score"].strip("[]").split(","), np.float32), n_margins).astype(np.float64)
    if n_margins == 1:  # it is on the scale of the answers
        starts = _LINK_FUNCTIONS[LOSSES[parameters["loss"]].link](starts)
    schema = _columns(learner, model, trees)
    return ForeignBooster(schema, trees, tuple(starts.tolist()), parameters, neighbours=_neighbours(trees))


def _neighbours(trees: list[ForeignTree]) -> dict[int, np.ndarray]:
    """It cuts at a row's own value, so views must print "x < 2" as "x <= 1.9999999", and never round that up."""
    parts = ((tree.feature[tree.left >= 0], tree.threshold[tree.left >= 0]) for tree in trees)
    columns, cuts = map(np.concatenate, zip(*parts, strict=True))
    sides = np.array([cuts - 1e-7 * abs(cuts), np.nextafter(cuts, np.inf)])
    is_finite = np.isfinite(cuts)
    return {column: np.unique(sides[:, is_finite & (columns == column)]) for column in set(columns.tolist())}


def _loss(objective: dict[str, Any]) -> dict[str, Any]:
    if objective["name"] not in _LOSSES:
        raise UnmatchedError("from_xgboost", f"the objective {objective['name']!r}")
    parameters: dict[str, Any] = {"loss": _LOSSES[objective["name"]]}
    if parameters["loss"] == "tweedie":
        parameters["power"] = float(objective.get("tweedie_regression_param", {}).get("tweedie_variance_power", 2))
    if parameters["loss"] == "quantile":
        parameters["quantile"] = float(objective["quantile_loss_param"]["quantile_alpha"].strip("[]").split(",")[0])
    return parameters


def _tree(given: dict[str, Any], scale: float) -> ForeignTree:
    """It sends x < threshold left, in float32, and the listed categories right."""
    left = np.array(given["left_children"])
    right = np.array(given["right_children"])
    numbers = np.array(given["split_conditions"], np.float32)
    missing_left = np.array(given["default_left"], bool)
    threshold = unrounded(np.nextafter(numbers, np.float32(-np.inf)).astype(np.float64))
    subsets = {}
    listed = (given.get(f"categories_{part}", ()) for part in ("nodes", "segments", "sizes"))
    for node, start, size in zip(*listed, strict=True):
        if left[node] >= 0:
            subsets[node] = np.unique(given["categories"][start : start + size])
            left[node], right[node], missing_left[node] = right[node], left[node], not missing_left[node]
    value = numbers.astype(np.float64) * scale
    hessian = np.array(given["sum_hessian"])
    feature = np.array(given["split_indices"])
    return ForeignTree(left, right, feature, threshold, missing_left, value, np.zeros(len(left)), hessian, subsets)


def _categories(stored: dict[str, Any], name: Any) -> tuple[Any, ...]:
    if "offsets" not in stored:
        return tuple(stored["values"])
    if not all(0 <= byte < 128 for byte in stored["values"]):
        raise UnmatchedError(
            "from_xgboost",
            f"the categories of column {name!r}: XGBoost cuts short the names that are not ASCII",
            "Refit with that column's codes as its categories.",
        )
    return tuple(bytes(stored["values"][start:end]).decode() for start, end in pairwise(stored["offsets"]))


def _columns(learner: dict[str, Any], model: dict[str, Any], trees: list[ForeignTree]) -> Schema:
    n_columns = int(learner["learner_model_param"]["num_feature"])
    labels = learner.get("feature_names") or None
    highest = {position: 0 for position, kind in enumerate(learner.get("feature_types", ())) if kind == "c"}
    for tree in trees:
        for node, codes in tree.subsets.items():
            position = int(tree.feature[node])
            highest[position] = max(highest.get(position, 0), int(codes.max(initial=0)))
    stored = model.get("cats", {}).get("enc")
    special = {}
    nameless = []
    for position, code in sorted(highest.items()):
        name = labels[position] if labels else position
        categories = _categories(stored[position], name) if stored else ()
        nameless += [name] * (not categories and labels is not None)
        special[position] = Column(name, "category", categories or tuple(range(code + _SPARE_CODES)))
    if nameless:
        warn(f"The model does not name the categories of {examples(nameless)}, so pass their codes, as in .cat.codes.")
    return Schema(n_columns, labels, special)
