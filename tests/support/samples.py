"""Tables that are hard to show, and one of every kind of tree fitted on them."""

from functools import cache

import numpy as np
import pandas as pd

import jitree

AWKWARD_NAMES = ["<script>alert(1)</script>", 'say "when"', "back\\slash\\", "a &amp; b $x^{$", "two\nlines\x00"]
KINDS = {
    "cart": ("DecisionTreeClassifier", {}),
    "one_vs_rest": ("DecisionTreeClassifier", {"categorical_split": "one_vs_rest"}),
    "surrogate": ("DecisionTreeClassifier", {"missing": "surrogate"}),
    "regression": ("DecisionTreeRegressor", {}),
    "id3": ("ID3Classifier", {}),
    "c45": ("C45Classifier", {}),
    "oblique": ("ObliqueTreeClassifier", {}),
}


def messy(n=300, seed=0):
    """A frame with every kind of column, a label and a number to predict."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 80, n).astype(float),
            "town": rng.choice(list("ABCDEFGHIJKL"), n),
            "size": pd.Categorical.from_codes(rng.integers(0, 4, n), ["S", "M", "L", "XL"], ordered=True),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(2 * rng.integers(0, 400, n), "D"),
        }
    )
    amount = X.age / 20 + 2 * X.town.isin(list("ACFK")) + X["size"].cat.codes / 2 + (X.joined > "2021-01-01")
    amount += rng.normal(0, 0.3, n)
    X.loc[rng.random(n) < 0.15, "age"] = np.nan
    X.loc[rng.random(n) < 0.15, "town"] = None
    return X, pd.Series(np.where(amount > amount.median(), "high", "low"), name="band"), amount.rename("amount")


@cache
def fitted(kind):
    X, label, amount = messy()
    name, parameters = KINDS[kind]
    return getattr(jitree, name)(random_state=0, **parameters).fit(X, amount if kind == "regression" else label)


def awkward(n=200):
    rng = np.random.default_rng(1)
    X = pd.DataFrame({name: rng.choice(AWKWARD_NAMES[:3], n) for name in AWKWARD_NAMES})
    return X, pd.Series(rng.choice(AWKWARD_NAMES, n), name="</title><script>alert(2)</script>")


def many_ways(n_ways=40):
    """One column decides, and its name and values are long, Chinese or both."""
    words = ["西瓜的纹理非常清晰而且根蒂蜷缩" * 2, "WWWWWWWWMMMMMMMM" * 3, "a rather long name, in words " * 4, "Ωж😀ก"]
    values = [f"{way:02d} {words[way % 4]}" for way in range(n_ways)]
    X = pd.DataFrame({"产地 " + "a very long column name " * 5: values * 4})
    return X, [words[way % 3] for way in range(n_ways)] * 4


@cache
def deep(n=5001):
    return jitree.DecisionTreeClassifier().fit(np.arange(n, dtype=float)[:, None], np.arange(n) % 2)


_LARGEST = np.finfo(float).max
EXTREMES = {
    "a placeholder": [0.0, 1.0, _LARGEST],
    "both limits": [-_LARGEST, 0.0, _LARGEST],
    "at the limit": [_LARGEST * (1 - 2e-15), _LARGEST * (1 - 1e-15), _LARGEST],
    "subnormal": [0.0, 5e-324, 1e-323],
    "all dates": np.array(["0001-01-01", "2020-01-01", "9999-12-31"], "M8[s]"),
}


def extreme(column):
    return pd.DataFrame({"x": np.repeat(EXTREMES[column], 8), "z": np.arange(24) % 2}), np.repeat([0, 0, 1], 8)
