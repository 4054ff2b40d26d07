"""A tree and a 120-tree forest on scikit-learn's breast-cancer table."""

import time

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import jitree

table = load_breast_cancer(as_frame=True)
X, X_test, y, y_test = train_test_split(table.data, table.target_names[table.target], random_state=0)

tree = jitree.DecisionTreeClassifier(max_depth=3)
forest = jitree.RandomForestClassifier(120, random_state=0)
print(jitree.export_text(tree.fit(X, y)))
forest.fit(X, y)  # the first fit loads the compiled kernels, so a second is timed

for name, model in {"tree": tree, "forest": forest}.items():
    start = time.perf_counter()
    model.fit(X, y)
    milliseconds = 1000 * (time.perf_counter() - start)
    print(f"{name}: accuracy {model.score(X_test, y_test):.1%}, fitted in {milliseconds:.1f} ms")
