"""What the benchmark scripts share: arguments, the real tables, a stopwatch and a table printer."""

import argparse
import json
import multiprocessing
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

CHECKOUT = Path(__file__).resolve().parents[1]


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", nargs="?", type=Path, help="the folder with datasets.json and the real tables")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that the script runs")
    return parser


def _catalogue(folder):
    """Each table's entry in datasets.json or more/datasets.json, with its file's path inside the folder."""
    tables = json.loads((folder / "datasets.json").read_bytes())
    more = folder / "more" / "datasets.json"
    for name, about in json.loads(more.read_bytes()).items() if more.exists() else ():
        tables[name] = about | {"file": f"more/{about['file']}"}
    return tables


def real_names(folder, subfolder="real"):
    return [name for name, about in _catalogue(folder).items() if about["file"].startswith(f"{subfolder}/")]


def clean_names(folder):
    """The real tables, and those of more/ that have no dates or free text."""
    tables = _catalogue(folder)
    return real_names(folder) + [name for name in real_names(folder, "more") if "dates" not in tables[name]]


def real_table(folder, name):
    """(X, y) as a user would read them: text as text, empty cells as missing."""
    about = _catalogue(folder)[name]
    text = about["categorical"] + [about["target"]] * (about["task"] == "classification")
    frame = pd.read_csv(folder / about["file"], keep_default_na=False, na_values=[""], dtype=dict.fromkeys(text, str))
    return frame.drop(columns=about["target"]), frame[about["target"]]


def coded(frame):
    """The float32 matrix that every library can take: categories as codes, missing as -1."""
    columns = [
        column if pd.api.types.is_numeric_dtype(column) else column.astype("category").cat.codes
        for _, column in frame.items()
    ]
    return np.ascontiguousarray(pd.concat(columns, axis=1).fillna(-1).to_numpy(np.float32))


def seconds(work, repeats=3):
    """The shortest of several runs. Call `work` once beforehand if it compiles or caches."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def best_within(allowed, work):
    """The shortest of as many runs as start within that many seconds, and of at least two."""
    times = []
    while len(times) < 2 or sum(times) < allowed:
        times.append(seconds(work, 1))
    return min(times)


def in_turn(works, rounds):
    """The shortest run of each. Taking turns spreads a shared machine's slow spells over them all."""
    return np.min([[seconds(work, 1) for work in works] for _ in range(rounds)], axis=0)


def peak_megabytes(work, whole=False):
    """Run `work`. Return its result, its seconds, and its peak resident memory: what it added, or the `whole`."""
    import psutil

    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.01):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    result = work()
    took = time.perf_counter() - start
    done.set()
    return result, took, (max(*sizes, process.memory_info().rss) - (0 if whole else sizes[0])) / 1e6


def in_new_process(work, *arguments):
    """So that no library inherits another's threads or freed memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


@contextmanager
def installed_wheel():
    """A folder with jitree as users have it, kernels included. A process that starts there imports that copy."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["uv", "build", "--quiet", "--wheel", "--out-dir", folder, CHECKOUT], check=True)
        install = ["uv", "pip", "install", "--quiet", "--no-deps", "--target", folder]
        subprocess.run([*install, *Path(folder).glob("*.whl")], check=True)
        yield folder


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


def print_table(rows):
    """Print dicts as a Markdown table."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, ["---"] * len(names)] + [[_cell(row.get(name, "")) for name in names] for row in rows]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), end="\n\n", flush=True)


def _cell(value):
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
