"""Whole processes with an empty and a filled compile cache: the breast-cancer script, and a tour of every feature."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.common import CHECKOUT, arguments, in_turn, installed_wheel, print_table, seconds

SCRIPT = """
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from {} import DecisionTreeClassifier
from {} import RandomForestClassifier

X, X_test, y, y_test = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)
for model in DecisionTreeClassifier(random_state=0), RandomForestClassifier(120, random_state=0):
    print(model.fit(X, y).score(X_test, y_test))
"""
THEIRS, OURS = SCRIPT.format("sklearn.tree", "sklearn.ensemble"), SCRIPT.format("jitree", "jitree")
TOUR = Path(__file__).with_name("tour.py").read_text("utf-8")


def run(folder, code, home, cache=None):
    """Python's own bytecode is kept, or compiling it would add seconds to both sides and flatter the ratio."""
    cache = cache or tempfile.mkdtemp(dir=folder)
    caches = {"NUMBA_CACHE_DIR": cache, "PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
    subprocess.run([sys.executable, "-c", code], cwd=home, env=os.environ | caches, check=True, capture_output=True)


def report(title, names, times):
    rows = zip(names, times, strict=True)
    print_table([{title: name, "s": took, "ratio": took / times[0]} for name, took in rows])


def main():
    rounds = 1 if arguments(__doc__).parse_args().quick else 9
    with tempfile.TemporaryDirectory() as folder, installed_wheel() as wheel:
        job = partial(partial, run, folder)
        script = [job(THEIRS, wheel), job(OURS, wheel)]
        tour = [job(TOUR, wheel, f"{folder}/filled"), job(TOUR, wheel)]
        in_turn([*script, tour[0], job("from jitree import *", CHECKOUT)], 1)  # writes the bytecode
        names = ["scikit-learn", "jitree's wheel, empty cache", "jitree's checkout, empty cache"]
        report("breast cancer", names, [*in_turn(script, rounds), seconds(job(OURS, CHECKOUT), 1)])
        names = ["wheel, second run", "wheel, empty cache", "checkout, empty cache"]
        report("tour", names, [*in_turn(tour, rounds), seconds(job(TOUR, CHECKOUT), 1)])


if __name__ == "__main__":
    main()
