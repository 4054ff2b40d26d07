"""Stored models of a table as people save it, with dates, amounts, text and pairs of ids. Never regenerate them.

When a new format is released, `python -m tests.storage.test_stored_tables` adds its folder.
"""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jitree
from jitree.storage.state import FORMAT
from tests.storage.test_stored import READERS, STORED

pytestmark = pytest.mark.filterwarnings("ignore::jitree.DataWarning")
RECORDS = sorted(STORED.glob("tables-*/*.json"))
N_ROWS = 30


def results_of(model, X):
    """Return a model's answers as one flat list."""
    if isinstance(model, jitree.ForestImputer):
        answers = model.transform(X.assign(exposure=np.nan))["exposure"]
    elif isinstance(model, jitree.RandomSurvivalForest):
        answers = model.predict_survival(X, [1.0, 2.0])
    elif isinstance(model, jitree.IsolationForest):
        answers = model.decision_function(X)
    else:
        answers = getattr(model, "predict_proba", model.predict)(X)
    return np.ravel(answers).tolist()


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.parametrize("path", RECORDS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_model_reads_the_table_and_answers_as_it_did(path, suffix):
    model = READERS[suffix](path.with_suffix(suffix))
    assert_allclose(results_of(model, pd.read_csv(path.parent / "rows.csv")), json.loads(path.read_bytes()), 1e-12)


def test_the_models_are_there():
    assert {"tree", "forest", "pairs", "levels", "survival", "imputer", "isolation"} <= {path.stem for path in RECORDS}


def add_folder():
    folder = STORED / f"tables-{FORMAT}"
    folder.mkdir()
    rng = np.random.default_rng(0)
    X, label = jitree.datasets.load("tickets")
    user, item = rng.integers(0, 4, (2, len(X)))
    X = X.assign(user=np.char.add("u", user.astype(str)), item=np.char.add("i", item.astype(str)))
    X["exposure"] = rng.random(len(X)).round(2)
    amount = 3.0 * (user == item) + pd.factorize(label)[0] + X["exposure"].to_numpy()
    times = pd.DataFrame({"event": rng.random(len(X)) < 0.7, "time": amount + 0.1})
    small = {"n_estimators": 3, "max_leaf_nodes": 8, "random_state": 0}
    pairs = [("user", "item")]
    models = {
        "tree": jitree.DecisionTreeClassifier(max_depth=4, random_state=0).fit(X, label),
        "forest": jitree.RandomForestClassifier(**small).fit(X, label),
        "pairs": jitree.BoostedTreesRegressor(category_pairs=pairs, offset="exposure", **small).fit(X, amount),
        "levels": jitree.BoostedTreesRegressor(loss="quantile", quantile=[0.2, 0.8], **small).fit(X, amount),
        "survival": jitree.RandomSurvivalForest(**small).fit(X, times),
        "imputer": jitree.ForestImputer(**small).fit(X),
        "isolation": jitree.IsolationForest(3, random_state=0).fit(X),
    }
    X[:N_ROWS].to_csv(folder / "rows.csv", index=False)
    rows = pd.read_csv(folder / "rows.csv")
    for name, model in models.items():
        jitree.save(model, folder / f"{name}.jitree")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model, 4))
        (folder / f"{name}.json").write_text(json.dumps(results_of(model, rows)) + "\n")


if __name__ == "__main__":
    add_folder()
