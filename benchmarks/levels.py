"""The forest workloads on each level of the wheel's kernels, as a multiple of the time on kernels compiled here."""

import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks import workloads
from benchmarks.common import CHECKOUT, arguments, geometric_mean, installed_wheel, print_table

# Numba's settings for each level.
LEVELS = {"wheel": {}, "AVX2": {"NUMBA_CPU_FEATURES": "+avx2"}, "SSE2": {"NUMBA_CPU_NAME": "generic"}}
TIMER = """
import pickle, sys
from pathlib import Path
from benchmarks.common import seconds
from benchmarks.peers import OURS, new_forest
from jitree.kernels.runtime import launch

launch.load_driver()
for path in sys.stdin:
    work = pickle.loads(Path(path.strip()).read_bytes())
    forest = new_forest(OURS, work)
    print(seconds(lambda: forest.fit(work.X, work.y), 1), seconds(lambda: forest.predict(work.X_scored)), flush=True)
"""


def timer(home, settings):
    environment = os.environ | settings | {"PYTHONPATH": str(CHECKOUT)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", TIMER], cwd=home, env=environment, text=True, **pipes)


def times(process, path):
    print(path, file=process.stdin, flush=True)
    return [float(word) for word in process.stdout.readline().split()]


def main():
    options = arguments(__doc__).parse_args()
    rounds, scale = (2, 0.03) if options.quick else (7, 1.0)
    with tempfile.TemporaryDirectory() as folder, installed_wheel() as wheel, ExitStack() as running:
        cache, path, ratios = {"NUMBA_CACHE_DIR": folder}, Path(folder) / "workload", {}
        places = [(CHECKOUT, cache), *((wheel, cache | settings) for settings in LEVELS.values())]
        timers = [running.enter_context(timer(*place)) for place in places]
        for name in workloads.names(options.data):
            path.write_bytes(pickle.dumps(workloads.load(name, options.data, scale)))
            best = np.min([[times(process, path) for process in timers] for _ in range(rounds)], axis=0)
            ratios[name] = (best[1:] / best[0]).ravel()
    ratios["geometric mean"] = list(map(geometric_mean, zip(*ratios.values(), strict=True)))
    columns = [f"{level}, {work}" for level in LEVELS for work in ("fit", "score")]
    print_table([{"workload": name, **dict(zip(columns, row, strict=True))} for name, row in ratios.items()])


if __name__ == "__main__":
    main()
