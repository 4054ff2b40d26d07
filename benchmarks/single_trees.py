"""One tree at a time: C4.5 beside Weka's J48, and CART beside scikit-learn's."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
from sklearn import tree as sklearn_tree

import jitree
from benchmarks import workloads
from benchmarks.common import arguments, print_table, real_table, seconds

TRAINING_ROWS = {"adult": 32_561, "letter": 20_000}


def write_arff(X, y, path):
    """Categories go as their codes, which need no quoting."""
    frame, header = pd.concat([X, y], axis=1, ignore_index=True), ["@relation table"]
    for position, column in frame.items():
        kind = "numeric"
        if not pd.api.types.is_numeric_dtype(column):
            codes = {value: str(code) for code, value in enumerate(sorted(column.dropna().unique()))}
            frame[position], kind = column.map(codes), "{" + ",".join(codes.values()) + "}"
        header.append(f"@attribute a{position} {kind}")
    path.write_text("\n".join([*header, "@data", frame.to_csv(header=False, index=False, na_rep="?")]))


def j48(path):
    """The build time that Weka reports, which leaves out starting Java and reading the file; and the leaves."""
    command = ["weka", "-m", "2g", "-c", "weka.classifiers.trees.J48", "--", "-t", path, "-no-cv"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    took, leaves = (re.search(rf"{label}\s*:\s*([\d.]+)", report)[1] for label in ("build model", "Number of Leaves"))
    return float(took), int(leaves)


def line(model, table, peer, own_seconds, peer_seconds, peer_leaves):
    return {
        "tree": type(model).__name__,
        "table": table,
        "peer": peer,
        "jitree (s)": own_seconds,
        "peer (s)": peer_seconds,
        "times as fast": peer_seconds / own_seconds,
        "leaves": model.get_n_leaves(),
        "peer's leaves": peer_leaves,
    }


def c45(folder, name, quick):
    """From the DataFrame, strings included, to the pruned tree."""
    X, y = (part[: 2000 if quick else TRAINING_ROWS[name]] for part in real_table(folder, name))
    model = jitree.C45Classifier(verbose=0).fit(X, y)
    with tempfile.TemporaryDirectory() as scratch:
        write_arff(X, y, path := Path(scratch, "table.arff"))
        peer = min(j48(path) for _ in range(1 if quick else 3))
    return line(model, name, "Weka J48", seconds(lambda: model.fit(X, y), 5), *peer)


def cart(quick):
    X, y = workloads.load("dense", scale=0.02 if quick else 1.0)[1:3]
    model, peer = (
        jitree.DecisionTreeClassifier(verbose=0).fit(X, y),
        sklearn_tree.DecisionTreeClassifier(random_state=0),
    )
    times = seconds(lambda: model.fit(X, y)), seconds(lambda: peer.fit(X, y), 1)
    return line(model, "dense", "scikit-learn", *times, peer.get_n_leaves())


def main():
    options = arguments(__doc__).parse_args()
    lines = []
    if options.data and shutil.which("weka"):
        lines += [c45(options.data, name, options.quick) for name in TRAINING_ROWS]
    else:
        print("Skipping C4.5, which needs the data folder and the `weka` command.\n")
    print_table([*lines, cart(options.quick)])


if __name__ == "__main__":
    main()
