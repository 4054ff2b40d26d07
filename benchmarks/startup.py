"""The breast-cancer script as a whole process, with a warm and an empty compile cache, beside scikit-learn's."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.common import arguments, in_turn, print_table, seconds

SCRIPT = """
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from {} import DecisionTreeClassifier
from {} import RandomForestClassifier

X, X_test, y, y_test = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)
for model in DecisionTreeClassifier(random_state=0), RandomForestClassifier(120, random_state=0):
    print(model.fit(X, y).score(X_test, y_test))
"""


def run(modules, folder, cache="kernels"):
    """Python's own bytecode is kept, or compiling it would add seconds to both sides and flatter the ratio."""
    caches = {"NUMBA_CACHE_DIR": f"{folder}/{cache}", "PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-c", SCRIPT.format(*modules)]
    subprocess.run(command, env=os.environ | caches, check=True, capture_output=True)


def main():
    rounds = 1 if arguments(__doc__).parse_args().quick else 9
    with tempfile.TemporaryDirectory() as folder:
        theirs, ours = partial(run, ["sklearn.tree", "sklearn.ensemble"], folder), partial(run, ["jitree"] * 2, folder)
        theirs()
        ours("other kernels")
        cold = seconds(ours, 1)
        times = dict(zip(["scikit-learn", "jitree, warm cache"], in_turn([theirs, ours], rounds), strict=True))
    times["jitree, empty cache"] = cold
    print_table([{"process": name, "s": took, "ratio": took / times["scikit-learn"]} for name, took in times.items()])


if __name__ == "__main__":
    main()
