"""`from_lightgbm`: reading LightGBM's text model.

The text has a header and then a section for each tree, all made of `name=value` lines. After the trees come the
training parameters, and a list of the categories of each pandas categorical column.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from jitree.data.column import Column
from jitree.data.foreign import Conventions, ForeignSchema
from jitree.data.limits import examples
from jitree.data.schema import Schema
from jitree.data.values import DAMAGE
from jitree.deploy.imports.boosters import (
    ForeignBooster,
    ForeignTree,
    UnmatchedError,
    as_regressor,
    bits_set,
    checked_count,
    converted,
    frame_categories,
    saved_model,
)

# For each of LightGBM's objectives, the nearest of jitree's losses that has the same link.
_LOSSES = {
    "regression": "squared_error",
    "huber": "huber",
    "fair": "squared_error",
    "regression_l1": "absolute_error",
    "mape": "absolute_error",
    "quantile": "quantile",
    "poisson": "poisson",
    "tweedie": "tweedie",
    "gamma": "gamma",
    "binary": "log_loss",
    "cross_entropy": "log_loss",
    "multiclass": "log_loss",
}

# A split's `decision_type` has two flags, and above them a number that says which values count as missing.
_ON_CATEGORIES = 1
_DEFAULT_LEFT = 2
_MISSING_TYPE_SHIFT = 2
_ZERO_IS_MISSING = 1
_NAN_IS_MISSING = 2

_ZERO = float(np.float32(1e-35))  # LightGBM reads values up to this size as 0.

Section = dict[str, str]  # The `name=value` lines of the header, or of one tree.


def from_lightgbm(model: Any, X: Any = None) -> Any:
    """A LightGBM model as boosted trees that give its answers. LightGBM need not be installed to read a file.

    Categories, missing values and the best iteration carry over. What cannot be matched raises ValueError: linear
    trees, ``zero_as_missing``, and ranking, one-vs-all or custom objectives.

    Parameters
    ----------
    model : LGBMClassifier, LGBMRegressor, Booster, path or str
        The last two are what ``save_model`` wrote, or ``model_to_string`` gave.
    X : DataFrame, optional
        The training frame, of which only the dtypes are read. LightGBM lists pandas' categories without saying which
        columns they belong to, and this settles it where the model leaves it open.

    Returns
    -------
    BoostedTreesClassifier or BoostedTreesRegressor
        Fitted. Only an estimator knows its classes' labels; the others' are 0, 1 and so on.

    Examples
    --------
    >>> import jitree, lightgbm
    >>> X, y = jitree.datasets.load("regression_10")
    >>> theirs = lightgbm.LGBMRegressor(min_child_samples=1, verbose=-1).fit(X, y)
    >>> bool((jitree.from_lightgbm(theirs).predict(X) == theirs.predict(X)).all())
    True
    """
    content = saved_model(model, "tree")
    booster = model.booster_ if hasattr(type(model), "booster_") else model
    if content is None and not hasattr(booster, "model_to_string"):
        name = f"{type(model).__module__}.{type(model).__name__}"
        raise TypeError(f"from_lightgbm takes a LightGBM estimator, a Booster or a saved text model; got {name}.")
    try:
        foreign = _read(booster.model_to_string() if content is None else content.decode(), X)
        is_estimator = booster is not model
        has_one_logit = foreign.parameters["loss"] == "log_loss" and len(foreign.base_scores) == 1
        if is_estimator and has_one_logit and not hasattr(model, "classes_"):
            foreign = as_regressor(foreign)
        if is_estimator and hasattr(model, "classes_") != foreign.classifies:
            raise UnmatchedError("from_lightgbm", f"an {type(model).__name__} with the objective {model.objective!r}")
        return converted(foreign._replace(classes=getattr(model, "classes_", None)))
    except UnmatchedError:
        raise
    except DAMAGE as error:
        raise ValueError(f"This is not a whole LightGBM text model, as save_model writes it: {error!r}.") from None


def _section(text: str) -> Section:
    lines = (line.partition("=") for line in text.splitlines())
    return {name: value for name, _, value in lines}


def _numbers(section: Section, name: str, dtype: type = np.int64) -> np.ndarray:
    return np.array(section.get(name, "").split(), dtype)


def _read(text: str, X: Any) -> ForeignBooster:
    body, tail = text.replace("\r\n", "\n").split("\nend of trees", 1)
    header, *tree_sections = map(_section, re.split(r"^Tree=\d+$", body, flags=re.MULTILINE))
    objective_line = header.get("objective", "custom")
    objective, *options = objective_line.split()
    if objective not in _LOSSES or "sqrt" in options:
        raise UnmatchedError("from_lightgbm", f"the objective {objective_line!r}")

    settings = dict(re.findall(r"^\[(\w+): (.*)\]$", tail, re.MULTILINE))  # Each is a line "[name: value]".
    parameters = _loss_parameters(objective, settings)
    pandas_categories = json.loads(tail.partition("\npandas_categorical:")[2] or "null") or []
    # A binary model's log-odds are its margin times this, so it is multiplied into the leaves.
    sigmoid_slope = float(dict(option.split(":") for option in options).get("sigmoid", 1))
    trees = [_tree(section, sigmoid_slope) for section in tree_sections]
    schema = _columns(header, _known_codes(header, settings, trees), pandas_categories, X)
    trees = _recoded(trees, schema)

    if not trees:
        raise ValueError("it has no trees")
    n_margins = checked_count(header["num_tree_per_iteration"], len(trees), "trees in a round")
    base_scores = (0.0,) * n_margins  # LightGBM has added them to its first trees' leaves.
    divisor = len(trees) // n_margins if "average_output" in header else 1  # Its random forests average the rounds.
    return ForeignBooster(schema, trees, base_scores, parameters, divisor=divisor)


def _loss_parameters(objective: str, settings: dict[str, str]) -> dict[str, Any]:
    parameters: dict[str, Any] = {"loss": _LOSSES[objective]}
    if objective == "quantile":
        parameters["quantile"] = float(settings.get("alpha", 0.9))
    elif objective == "huber":
        parameters["delta"] = float(settings.get("alpha", 0.9))
    elif objective == "tweedie":
        parameters["power"] = float(settings.get("tweedie_variance_power", 1.5))
    return parameters


def _cuts(threshold: np.ndarray, decision_type: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the splits' thresholds for jitree, and whether each sends NaN left. Splits on categories never do."""
    is_cut = decision_type & _ON_CATEGORIES == 0
    default_left = decision_type & _DEFAULT_LEFT != 0
    missing_type = decision_type >> _MISSING_TYPE_SHIFT
    zero_left = threshold >= 0
    if (is_cut & (missing_type == _ZERO_IS_MISSING) & (default_left != zero_left)).any():
        raise UnmatchedError("from_lightgbm", "zero_as_missing", "Refit with NaN in place of the zeros.")
    # Where NaN does not count as missing, LightGBM reads it as 0.
    missing_left = is_cut & np.where(missing_type == _NAN_IS_MISSING, default_left, zero_left)
    # All the values that it reads as 0 must go the same way, so a cut among them moves to the edge of their range.
    edge_of_zero = np.where(zero_left, _ZERO, np.nextafter(-_ZERO, -1))
    return np.where(is_cut & (abs(threshold) <= _ZERO), edge_of_zero, threshold), missing_left


def _tree(section: Section, sigmoid_slope: float) -> ForeignTree:
    """Read one tree. LightGBM numbers its splits and its leaves separately. Here the leaves follow the splits.

    Its subsets hold LightGBM's codes, which `_recoded` replaces.
    """
    if section.get("is_linear", "0") != "0":
        raise UnmatchedError("from_lightgbm", "linear trees, whose leaves are not constants")
    feature = _numbers(section, "split_feature")
    n_splits = len(feature)
    n_leaves = n_splits + 1
    decision_type = _numbers(section, "decision_type")
    threshold, missing_left = _cuts(_numbers(section, "threshold", np.float64), decision_type)

    words = _numbers(section, "cat_threshold")  # The bitsets of the categories that go left, end to end.
    bitset_starts = _numbers(section, "cat_boundaries")
    subset_nodes = np.flatnonzero(decision_type & _ON_CATEGORIES)
    bitsets = threshold[subset_nodes].astype(np.int64)  # Such a split's threshold is the number of its bitset.
    lengths = np.diff(bitset_starts)[bitsets]
    if (lengths < 0).any() or lengths.sum() > len(words):
        raise ValueError("a tree's sets of categories overlap")
    spans = zip(subset_nodes.tolist(), bitset_starts[bitsets].tolist(), lengths.tolist(), strict=True)
    subsets = {node: bits_set(words[start : start + length]) for node, start, length in spans}

    def children(name: str) -> np.ndarray:
        stored = _numbers(section, name)  # A leaf is stored as ~index.
        return np.append(np.where(stored < 0, n_splits + ~stored, stored), np.full(n_leaves, -1))

    leaf_values = _numbers(section, "leaf_value", np.float64) * sigmoid_slope
    leaf_counts = _numbers(section, "leaf_count") if section.get("leaf_count") else np.ones(n_leaves)
    counts = np.pad(leaf_counts, (n_splits, 0))
    return ForeignTree(
        left=children("left_child"),
        right=children("right_child"),
        feature=np.pad(feature, (0, n_leaves)),
        threshold=np.pad(threshold, (0, n_leaves)),
        missing_left=np.pad(missing_left, (0, n_leaves)),
        value=np.pad(leaf_values, (n_splits, 0)),
        n_rows=counts,
        weight=counts,
        subsets=subsets,
    )


def _known_codes(header: Section, settings: dict[str, str], trees: list[ForeignTree]) -> dict[int, np.ndarray]:
    """Return the ascending codes that training saw or a tree tests in each categorical column, by its position.

    A column's summary is "[min:max]" for numbers, its codes joined by colons for categories, or "none" if it is unused.
    It describes only the last fit, if that continued an earlier model.
    """
    declared = {int(word) for word in settings.get("categorical_feature", "").split(",") if word.isdigit()}
    known: dict[int, list[np.ndarray]] = {}
    for position, summary in enumerate(header["feature_infos"].split(" ")):
        if summary == "none":
            if position in declared:
                known[position] = [np.empty(0, np.int64)]
        elif summary[0] != "[":
            known[position] = [np.array(summary.split(":"), np.int32)]
    for tree in trees:
        for node, codes in tree.subsets.items():
            known.setdefault(int(tree.feature[node]), []).append(codes)
    merged = {position: np.unique(np.concatenate(known[position])) for position in sorted(known)}
    return {position: codes[codes >= 0] for position, codes in merged.items()}


def _columns(
    header: Section, known: dict[int, np.ndarray], pandas_categories: list[list[Any]], X: Any
) -> ForeignSchema:
    names = header["feature_names"].split(" ")
    has_default_names = names == [f"Column_{position}" for position in range(len(names))]
    labels = None if has_default_names else names
    if X is None:
        positions = _pandas_positions(pandas_categories, header["feature_infos"].split(" "), known, names)
    else:
        positions = list(frame_categories(X, len(names), "from_lightgbm"))
        if len(positions) != len(pandas_categories):
            counts = f"{len(positions)} columns of categories where training had {len(pandas_categories)}"
            raise UnmatchedError("from_lightgbm", f"X to the model, since it has {counts}")
    categories = dict(zip(positions, pandas_categories, strict=True))

    # Unless pandas named them, the categories are the codes themselves. Any other code goes as a missing value does.
    code_columns = tuple(position for position in known if position not in categories)
    for position in code_columns:
        categories[position] = [*known[position].tolist(), int(known[position].max(initial=0)) + 1]
    special = {}
    for position, own in sorted(categories.items()):
        name = labels[position] if labels else position
        special[position] = Column(name, "category" if position in known else "ordered", tuple(own))
    schema = Schema(len(names), labels, special, underscored=labels is not None)
    return ForeignSchema(schema, Conventions("lightgbm", code_columns=code_columns))


def _recoded(trees: list[ForeignTree], schema: ForeignSchema) -> list[ForeignTree]:
    """Return the trees with the codes in their subsets replaced by positions among the schema's categories."""
    codes_of = {position: np.array(schema.special[position].categories) for position in schema.conventions.code_columns}
    unordered = {position for position, column in schema.special.items() if column.kind == "category"}
    recoded = []
    for tree in trees:
        subsets = dict(tree.subsets)
        for node in np.flatnonzero(tree.left >= 0).tolist() if unordered else ():
            position = int(tree.feature[node])
            if position in unordered and node not in subsets:
                what = (
                    f"the column {schema.names[position]!r}, which some trees take as numbers and others as categories"
                )
                raise UnmatchedError("from_lightgbm", what)
            if position in codes_of:
                subsets[node] = np.searchsorted(codes_of[position], subsets[node])
        recoded.append(tree._replace(subsets=subsets))
    return recoded


def _pandas_positions(
    pandas_categories: list[list[Any]], summaries: list[str], seen: dict[int, np.ndarray], names: list[str]
) -> list[int]:
    """Work out the column that each list of pandas' categories belongs to. The model gives only their order.

    An ordered column has a list, though it was cut as numbers. A column of integers that was declared categorical has
    none. So the lists are matched greedily from the first column and again from the last, and the two must agree.
    Different frames can still give one and the same model, so `ForeignSchema` refuses a frame that contradicts this.
    """
    n_ordered = len(pandas_categories) - len(seen)  # At least this many lists belong to columns of numbers.

    def fits(categories: list[Any], position: int, may_be_ordered: bool) -> bool:
        if position in seen:
            return bool(seen[position].max(initial=-1) < len(categories))
        return may_be_ordered and summaries[position] in (f"[0:{len(categories) - 1}]", "none")

    def match_greedily(lists: list[list[Any]], positions: Iterator[int]) -> list[int | None]:
        matches = []
        n_ordered_left = n_ordered
        for categories in lists:
            match = next((position for position in positions if fits(categories, position, n_ordered_left > 0)), None)
            matches.append(match)
            if match not in seen:
                n_ordered_left -= 1
        return matches

    earliest = match_greedily(pandas_categories, iter(range(len(names))))
    latest = match_greedily(pandas_categories[::-1], reversed(range(len(names))))[::-1]
    for categories, first, last in zip(pandas_categories, earliest, latest, strict=True):
        if first is None or first != last:
            doubtful = examples(names[position] for position in (first, last) if position is not None)
            raise UnmatchedError(
                "from_lightgbm",
                f"the categories {examples(categories)} to a column, since the model does not say which ({doubtful}?)",
                "Pass the training frame as X.",
            )
    return [position for position in earliest if position is not None]
