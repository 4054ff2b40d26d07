"""Each test runs a fresh process that notes every kernel it asks for, whether the cache has it or not."""

import json
import subprocess
import sys

import pytest

import jitree
from tests.support.shipped import KINDS, awkward, fitted

WATCH = """
import json, pickle, warnings
import pandas as pd
import jitree
from jitree.kernels.runtime.compile import Routine

asked, load = [], Routine.load
Routine.load = lambda self: asked.append(self.name.split(".")[0]) or load(self)
warnings.simplefilter("ignore")

def score(model):
    X = pd.read_parquet("rows").sample(30_000, replace=True)
    model.predict(X), model.apply(X[:9]), model.predict_one(X.iloc[0]), jitree.score_parquet(model, "rows", "out")
"""


def parts_asked_for(script, folder):
    awkward()[0].to_parquet(folder / "rows")
    script = f"import os; os.chdir({str(folder)!r})\n{WATCH}\n{script}\nprint(json.dumps(asked))"
    return set(json.loads(subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.PIPE).stdout))


@pytest.mark.processes
def test_loading_and_scoring_compile_no_training_kernel(tmp_path):
    for number, kind in enumerate(KINDS):
        jitree.save(fitted(kind), tmp_path / str(number))
    script = f"for n in range({len(KINDS)}): score(pickle.loads(pickle.dumps(jitree.load(str(n)))))"
    assert {"scoring"} <= parts_asked_for(script, tmp_path) <= {"scoring", "table", "runtime"}


@pytest.mark.processes
def test_nothing_is_left_to_compile_after_warming_up(tmp_path):
    jitree.save(fitted("forest"), tmp_path / "model")
    script = """
model = jitree.load("model")
jitree.warmup(model)
assert set(asked) == {"scoring", "tree", "table", "text", "runtime"}
asked.clear()
score(model)
assert not asked
jitree.warmup()
assert "binary" in asked
asked.clear()
X = pd.read_parquet("rows")
for name in jitree.__all__:
    if name.endswith(("Classifier", "Regressor")):
        options = {"learning_rate": 1.0} if "Boosted" in name else {"ccp_alpha": 1e-4}
        model = getattr(jitree, name)(**options).fit(X, X.index % 3)
        model.predict(X), model.feature_importances_
jitree.shap_values(jitree.RandomForestRegressor(3).fit(X, X.index), X)
"""
    assert not parts_asked_for(script, tmp_path)
