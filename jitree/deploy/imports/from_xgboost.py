"""`from_xgboost`: reading XGBoost's model, in JSON or in its binary form."""

import json
import math
import re
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import logit

from jitree.data.column import Column
from jitree.data.foreign import OTHER_CODE, Conventions, ForeignSchema
from jitree.data.limits import MAX_CATEGORIES, MAX_COLUMNS, examples, warn
from jitree.data.schema import Schema
from jitree.data.values import DAMAGE
from jitree.deploy.imports import ubjson
from jitree.deploy.imports.boosters import (
    ForeignBooster,
    ForeignTree,
    UnmatchedError,
    as_regressor,
    checked_count,
    converted,
    frame_categories,
    saved_model,
    tested_columns,
)
from jitree.deploy.imports.sklearn_trees import unrounded
from jitree.losses import REGRESSION_LOSSES, Link
from jitree.model.stages import Levels

_LINK_FUNCTIONS: dict[Link, Any] = {"identity": np.asarray, "exp": np.log, "logistic": logit}
# For each of XGBoost's objectives, the nearest of jitree's losses that has the same link.
_LOSSES = {
    "reg:squarederror": "squared_error",
    "reg:squaredlogerror": "squared_error",
    "reg:pseudohubererror": "huber",
    "reg:absoluteerror": "absolute_error",
    "reg:quantileerror": "quantile",
    "count:poisson": "poisson",
    "reg:tweedie": "tweedie",
    "reg:gamma": "gamma",
    "reg:logistic": "log_loss",
    "binary:logistic": "log_loss",
    "multi:softprob": "log_loss",
    "multi:softmax": "log_loss",
}
# A model that does not name its categories does not count them either. List this many past the highest it tests.
_SPARE_CODES = 64
_FREE_CODES = 2**20  # All its columns together may list this many codes, and one more for each byte of the model.
_WHOLE_NAMES_FROM = [3, 4]  # Earlier versions of XGBoost store a byte for each character of a category's name.
_SORTS_QUANTILES_FROM = [3, 4]
_JSON_OPENING = re.compile(rb'\s*\{\s*"')
_FLOAT32_STEP = 1e-7  # About the relative distance between neighbouring float32s.


def from_xgboost(model: Any, X: Any = None, *, missing: float | None = None) -> Any:
    """An XGBoost model as boosted trees that give its answers. XGBoost need not be installed to read a file.

    Categories, missing values, the base score and its rounding of inputs to float32 carry over, and an entry that a
    sparse matrix lacks is missing. It also adds in float32, so answers agree to about six digits. What cannot be
    matched raises ValueError: linear models, several targets, vector leaves, and ranking, survival or custom
    objectives.

    Parameters
    ----------
    model : XGBClassifier, XGBRegressor, Booster, path, str or bytes
        The last three are JSON or UBJSON, from ``save_model`` or ``save_raw``. As in XGBoost's own ``predict``, an
        estimator or its file stops at the best iteration, and a Booster or its file has all its trees.
    X : DataFrame, optional
        The training frame, of which only the dtypes are read. It supplies the names of the categories, which XGBoost
        does not store before 3.1, and cuts short before 3.4 unless they are ASCII.
    missing : float, optional
        A value that means missing, as NaN does. By default it is the estimator's. A Booster does not record it, nor
        does a file from XGBoost 2 or later.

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
    if is_estimator and callable(model.objective):
        raise UnmatchedError("from_xgboost", "a custom objective")
    if content is None:
        booster = model.get_booster() if is_estimator else model
        content = bytes(booster.save_raw("json"))
    try:
        stored = json.loads(content) if _JSON_OPENING.match(content) else ubjson.loads(content)
        learner = stored["learner"]
        settings = _estimator_settings(model if is_estimator else None, learner)
        trees, base_scores, parameters = _read(learner, stops_early=bool(settings))
        sentinel = _sentinel(settings.get("missing") if missing is None else missing)
        schema = _columns(stored, trees, X, sentinel, len(content))
        foreign = ForeignBooster(schema, trees, base_scores, parameters, neighbours=_neighbours(trees))
        if np.size(parameters.get("quantile", 0.5)) > 1:
            foreign = foreign._replace(levels=Levels(sorts=stored["version"] >= _SORTS_QUANTILES_FROM))
        return converted(_for_task(foreign, learner["objective"]["name"], settings.get("_estimator_type")))
    except UnmatchedError:
        raise
    except DAMAGE as error:
        remedy = "save_model writes one if the file's name ends in .json or .ubj"
        raise ValueError(f"This is not a whole XGBoost model in JSON or UBJSON ({remedy}): {error!r:.200}.") from None


def _estimator_settings(estimator: Any, learner: dict[str, Any]) -> dict[str, Any]:
    """Return the settings of the estimator, or those that it left in its file. A Booster has none."""
    if estimator is None:
        return dict(json.loads(learner["attributes"].get("scikit_learn", "{}")))
    task = "classifier" if hasattr(estimator, "predict_proba") else "regressor"
    return {"_estimator_type": task, "missing": estimator.missing}


def _sentinel(missing: Any) -> float | None:
    return None if missing is None or math.isnan(missing) else float(np.float32(missing))


def _for_task(booster: ForeignBooster, objective: str, task: str | None) -> ForeignBooster:
    """Return the booster as the "classifier" or "regressor" that its estimator was. A Booster goes by its objective."""
    has_classes = booster.parameters["loss"] == "log_loss"
    task = task or ("regressor" if objective.startswith("reg:") or not has_classes else "classifier")
    if has_classes == (task == "classifier"):
        return booster
    if has_classes and len(booster.base_scores) == 1:
        return as_regressor(booster)
    raise UnmatchedError("from_xgboost", f"a {task} with the objective {objective!r}")


def _read(learner: dict[str, Any], stops_early: bool) -> tuple[list[ForeignTree], tuple[float, ...], dict[str, Any]]:
    """Return the trees, base scores and parameters. With `stops_early`, the trees end at the best iteration."""
    booster = learner["gradient_booster"]
    model_parameters = learner["learner_model_param"]
    parameters = _loss_parameters(learner["objective"])
    if booster["name"] not in ("gbtree", "dart"):
        raise UnmatchedError("from_xgboost", f"the booster {booster['name']!r}")
    n_levels = np.size(parameters.get("quantile", 0.5))
    if int(model_parameters.get("num_target", 1)) > n_levels:
        raise UnmatchedError("from_xgboost", "a model of several targets")
    model = _tree_model(learner)
    stored_trees = model["trees"]
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in stored_trees):
        raise UnmatchedError("from_xgboost", "vector leaves (multi_strategy='multi_output_tree')")

    n_trees = len(stored_trees)
    if not n_trees:
        raise ValueError("it has no trees")
    n_margins = checked_count(int(model_parameters["num_class"]) or n_levels, n_trees, "classes")
    if stops_early and "best_iteration" in learner["attributes"]:
        trees_per_round = n_margins * int(model["gbtree_model_param"]["num_parallel_tree"])
        n_rounds = int(learner["attributes"]["best_iteration"]) + 1
        n_trees = min(trees_per_round * n_rounds, n_trees)
    # "tree_info" gives each tree's margin. Reorder the trees so that they take turns among the margins.
    by_margin = np.argsort(model["tree_info"][:n_trees], kind="stable").reshape(n_margins, -1)
    dart_weights = model.get("weight_drop") or booster.get("weight_drop") or np.ones(n_trees)  # They moved in 3.4.
    trees = [_tree(stored_trees[index], float(np.float32(dart_weights[index]))) for index in by_margin.T.ravel()]
    return trees, _base_scores(model_parameters["base_score"], n_margins, parameters["loss"]), parameters


def _tree_model(learner: dict[str, Any]) -> dict[str, Any]:
    booster = learner["gradient_booster"]
    return booster.get("gbtree", booster)["model"]  # Before 3.3, DART wraps a plain booster.


def _list_items(text: str) -> list[str]:
    """Split a parameter that is stored either as one number, or as a list of them such as "[0.1,0.9]"."""
    return text.strip("[]").split(",")


def _base_scores(text: str, n_margins: int, loss: str) -> tuple[float, ...]:
    scores = np.resize(np.array(_list_items(text), np.float32), n_margins).astype(np.float64)
    if n_margins == 1:  # A lone score is stored as a prediction, and not as a margin.
        scores = _LINK_FUNCTIONS[REGRESSION_LOSSES[loss].link](scores)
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
    finite = np.flatnonzero(np.isfinite(cuts))
    by_column = finite[np.argsort(columns[finite], kind="stable")]
    distinct, starts = np.unique(columns[by_column], return_index=True)
    groups = np.split(by_column, starts)[1:]
    return {column: np.unique(sides[:, own]) for column, own in zip(distinct.tolist(), groups, strict=True)}


def _loss_parameters(objective: dict[str, Any]) -> dict[str, Any]:
    if objective["name"] not in _LOSSES:
        raise UnmatchedError("from_xgboost", f"the objective {objective['name']!r}")
    parameters: dict[str, Any] = {"loss": _LOSSES[objective["name"]]}
    if parameters["loss"] == "tweedie":
        parameters["power"] = float(objective["tweedie_regression_param"]["tweedie_variance_power"])
    if parameters["loss"] == "huber":  # Early versions have no parameter, and a slope of 1.
        parameters["delta"] = float(objective.get("pseudo_huber_param", {}).get("huber_slope", 1))
    if parameters["loss"] == "quantile":
        # The shortest text of a float32 is the level as the user wrote it.
        levels = [
            float(str(np.float32(item))) for item in _list_items(objective["quantile_loss_param"]["quantile_alpha"])
        ]
        parameters["quantile"] = levels if len(levels) > 1 else levels[0]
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
    if min(sizes, default=0) < 0 or sum(sizes) > len(stored.get("categories", ())):
        raise ValueError("a tree's sets of categories overlap")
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


def _stored_categories(stored: dict[str, Any], name: Any, version: list[int]) -> list[Any]:
    """Read one column's categories. They are stored as numbers, or as the bytes of their names with offsets."""
    if "offsets" not in stored:
        return list(stored["values"])
    text = bytes(
        byte % 256 for byte in stored["utf8_bytes" if "utf8_bytes" in stored else "values"]
    )  # Some are signed.
    offsets = stored["offsets"]
    if offsets != sorted(offsets):
        raise ValueError("the names of the categories overlap")
    if text.isascii() or version >= _WHOLE_NAMES_FROM:
        with suppress(UnicodeDecodeError):  # A later version may have saved an earlier one's model again.
            return [text[start:end].decode() for start, end in pairwise(offsets)]
    raise UnmatchedError(
        "from_xgboost",
        f"the categories of column {name!r}: before 3.4, XGBoost cuts short the names that are not ASCII",
        "Pass the training frame as X.",
    )


def _highest_codes(learner: dict[str, Any], trees: list[ForeignTree]) -> dict[int, int]:
    """Return the highest code that the trees test in each categorical column, by its ascending position."""
    highest = {position: 0 for position, kind in enumerate(learner.get("feature_types", ())) if kind == "c"}
    for tree in trees:
        for node, codes in tree.subsets.items():
            position = int(tree.feature[node])
            highest[position] = max(highest.get(position, 0), int(codes.max(initial=0)))
    return dict(sorted(highest.items()))


def _named_categories(stored: dict[str, Any], names: dict[int, Any], X: Any, n_columns: int) -> dict[int, list[Any]]:
    """Return the categories of those of these columns for which the training frame or the model names them."""
    given = {} if X is None else frame_categories(X, n_columns, "from_xgboost")
    if not given.keys() <= names.keys():
        strays = examples(X.columns[position] for position in given.keys() - names.keys())
        raise UnmatchedError("from_xgboost", f"the categories that X has in {strays}, where training had numbers")
    encodings = _tree_model(stored["learner"]).get("cats", {}).get("enc")
    if encodings:
        for position in names.keys() - given.keys():
            given[position] = _stored_categories(encodings[position], names[position], stored["version"])
    return {position: categories for position, categories in given.items() if categories}


def _columns(stored: dict[str, Any], trees: list[ForeignTree], X: Any, sentinel: float | None, size: int) -> Schema:
    """Return the schema of a model that takes `size` bytes."""
    learner = stored["learner"]
    n_columns = checked_count(learner["learner_model_param"]["num_feature"], MAX_COLUMNS, "columns")
    labels = learner.get("feature_names") or None
    if labels is not None and len(labels) != n_columns:
        raise ValueError("there is not one name for each column")
    highest_codes = _highest_codes(learner, trees)
    names = {position: labels[position] if labels else position for position in highest_codes}
    categories = _named_categories(stored, names, X, n_columns)
    for position, named in categories.items():
        if sentinel is not None and sentinel.is_integer() and 0 <= sentinel < len(named):
            raise UnmatchedError("from_xgboost", f"missing={sentinel:g}, which is also a code in {names[position]!r}")

    n_codes = {position: code + _SPARE_CODES for position, code in highest_codes.items() if position not in categories}
    if sum(n_codes.values()) > min(_FREE_CODES + size, MAX_CATEGORIES):
        raise ValueError(f"its category codes run to {max(highest_codes.values()):,}, which is out of range")
    # A code that a split does not list goes the other way, which need not be the way of the missing values.
    categories |= {position: [*range(count), OTHER_CODE] for position, count in n_codes.items()}
    if n_codes and labels and X is None:
        unnamed = examples(names[position] for position in n_codes)
        warn(
            f"The model does not name the categories of {unnamed}. Pass the training frame as X, or score their codes."
        )

    special = {position: Column(name, "category", tuple(categories[position])) for position, name in names.items()}
    conventions = Conventions("xgboost", tested_columns(trees), tuple(n_codes), sentinel)
    return ForeignSchema(Schema(n_columns, labels, special), conventions)
