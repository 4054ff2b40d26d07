"""Files and pickles that earlier releases wrote. They must open for ever, so never regenerate them.

When a new format is released, `python -m tests.storage.test_stored` adds what is absent and changes nothing else.
"""

import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jitree
from jitree.storage.state import FORMAT
from tests.support.everyone import inside
from tests.support.shipped import KINDS, answers, awkward, fitted, hard_rows

STORED = Path(__file__).parents[1] / "stored"
RECORDS = sorted(STORED.glob("format-*/*.json"))
READERS = {".jitree": jitree.load, ".pickle": lambda path: pickle.loads(path.read_bytes())}


def exact_results(model, X):
    with warnings.catch_warnings(action="ignore", category=jitree.DataWarning):
        results = {"predict": model.predict(X), "answers": answers(model, X), "apply": model.apply(X)}
        if getattr(model, "quantiles", False):
            results["quantiles"] = model.predict_quantiles(X, [0.1, 0.9])
        if (calibration := inside(model).calibration) and calibration.intervals:
            results["intervals"] = model.predict_interval(X)
    if hasattr(model, "pruning_log_"):
        results["pruning_log"] = model.pruning_log_
    if hasattr(model, "oob_score_"):
        results["oob_score"] = model.oob_score_
        if hasattr(model, "estimators_samples_"):  # From format 3, they are not stored if they would reveal labels.
            results["first_sample"] = model.estimators_samples_[0]
    return {name: np.asarray(values).tolist() for name, values in results.items()}


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.parametrize("path", RECORDS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_model_answers_as_it_did(path, suffix):
    record = json.loads(path.read_bytes())
    model = READERS[suffix](path.with_suffix(suffix))
    assert type(model) is getattr(jitree, record["estimator"])
    assert record["parameters"].items() <= model.get_params().items()
    assert exact_results(model, pd.read_parquet(STORED / "rows.parquet")) == record["results"]
    assert_allclose(model.feature_importances_, record["importances"], atol=1e-12)


def place_of(kind):
    return STORED / f"format-{FORMAT}" / f"{kind.replace(' ', '-')}.json"


def test_every_kind_is_stored():
    assert {place_of(kind).name for kind in KINDS} <= {path.name for path in RECORDS}


def test_a_stored_lightgbm_forest_still_takes_names_with_spaces():
    rows = pd.DataFrame({"floor area": [0.0, 9.0]})
    assert jitree.load(STORED / "format-2" / "lightgbm-forest.jitree").predict(rows).tolist() == [1.0, 5.0]


def unsupervised_results(forest, imputer):
    X = pd.read_parquet(STORED / "rows.parquet")
    with warnings.catch_warnings(action="ignore", category=jitree.DataWarning):
        scores = forest.decision_function(X).round(12).tolist()
        return {
            "scores": scores,
            "filled": json.loads(imputer.transform(X).to_json(date_format="iso", double_precision=15)),
        }


@pytest.mark.parametrize("suffix", READERS)
def test_a_stored_isolation_forest_and_imputer_answer_as_they_did(suffix):
    folder = STORED / "unsupervised"
    forest = READERS[suffix](folder / f"isolation{suffix}")
    imputer = READERS[".pickle"](folder / "imputer.pickle")
    assert unsupervised_results(forest, imputer) == json.loads((folder / "results.json").read_bytes())


def add_unsupervised(folder):
    folder.mkdir()
    X = awkward(80)[0]
    forest = jitree.IsolationForest(4, contamination=0.1).fit(X)
    imputer = jitree.ForestImputer(2, min_samples_leaf=9).fit(X)
    jitree.save(forest, folder / "isolation.jitree")
    for name, model in ("isolation", forest), ("imputer", imputer):
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model, 4))
    (folder / "results.json").write_text(json.dumps(unsupervised_results(forest, imputer)) + "\n")


def add_absent():
    if not (STORED / "unsupervised").exists():
        add_unsupervised(STORED / "unsupervised")
    rows = STORED / "rows.parquet"
    if not rows.exists():
        hard_rows(fitted("tree", 80), 25).to_parquet(rows)
    for kind, (name, parameters) in KINDS.items():
        if (path := place_of(kind)).exists():
            continue
        path.parent.mkdir(exist_ok=True)
        model = fitted(kind, 80)
        jitree.save(model, path.with_suffix(".jitree"))
        path.with_suffix(".pickle").write_bytes(pickle.dumps(model, 4))
        record = {"estimator": name, "parameters": parameters, "importances": model.feature_importances_.tolist()}
        results = exact_results(model, pd.read_parquet(rows))
        if not hasattr(jitree.load(path.with_suffix(".jitree")), "estimators_samples_"):
            results.pop("first_sample", None)
        path.write_text(json.dumps(record | {"results": results}) + "\n")


if __name__ == "__main__":
    add_absent()
