"""Boosted trees on a local Dask cluster of two workers, each with one thread, beside a fit in memory on two threads.

It measures the default model's error, time and traffic, and estimates from those what 100 workers would do. It checks
that the model depends neither on a lost worker nor on their number, and fits a table of three times a worker's memory.
"""

import os
import signal
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import dask
import dask.array as da
import numpy as np
import psutil
from dask.utils import key_split
from distributed import Client, LocalCluster, SchedulerPlugin
from sklearn.metrics import log_loss

import jitree
import jitree.dask
from benchmarks.common import arguments, print_table
from benchmarks.workloads import dense
from jitree.dask._boosting.runs import ClusterRun

N_COLUMNS = 28
N_PARTITIONS = 16
BLOCK_TASKS = ("advance", "draw", "sum")
SERIAL_TASKS = ("join", "shapes", "values")
# What the estimate assumes.
WORKERS, ROWS, BLOCKS, SAMPLE_ROWS = 100, 100_000_000, 256, 1_000_000
BYTES_PER_SECOND = 1.25e9
SECONDS_PER_TASK = 1e-3  # on the scheduler


@contextmanager
def local_client(n_workers, memory_limit=None):
    private = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "10 minutes"}),
        LocalCluster(n_workers=n_workers, threads_per_worker=1, memory_limit=memory_limit, **private) as cluster,
        Client(cluster) as client,
    ):
        yield client


def saved(array, path):
    """Return the array as a Dask array that reads its partitions from files."""
    da.to_npy_stack(path, da.from_array(array, (len(array) // N_PARTITIONS, *array.shape[1:])))
    return da.from_npy_stack(path, mmap_mode=None)


def booster(**parameters):
    return jitree.BoostedTreesClassifier(random_state=0, n_jobs=2, verbose=0, **parameters)


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


class TaskCounts(SchedulerPlugin):
    """Counts the fit's tasks, the bytes of their results and their seconds, by kind."""

    def __init__(self, scheduler):
        self.scheduler = scheduler
        self.n_tasks, self.n_bytes, self.seconds = Counter(), Counter(), Counter()

    def transition(self, key, start, finish, *_, startstops=(), **unused):
        if (start, finish) == ("processing", "memory"):
            kind = key_split(key).removeprefix("jitree-").partition("-")[0]
            self.n_tasks[kind] += 1
            self.n_bytes[kind] += self.scheduler.tasks[key].nbytes
            self.seconds[kind] += sum(own["stop"] - own["start"] for own in startstops if own["action"] == "compute")


@contextmanager
def after_each_batch(action):
    """Call `action` with each batch of trees as it reaches the client."""
    collect = ClusterRun.collect

    def watched(run, report):
        collect(run, report)
        if report.batch:
            action(run)

    with mock.patch.object(ClusterRun, "collect", watched):
        yield


def loopback_bytes():
    """Return the bytes that have crossed this machine's loopback interface, whoever sent them."""
    return sum(own.bytes_sent for name, own in psutil.net_io_counters(pernic=True).items() if name.startswith("lo"))


def default_fits(client, table, lazy, test, max_rows):
    """Print the default model's error, time and traffic, and the estimate."""
    local, local_seconds = timed(lambda: booster().fit(*table))
    counts = TaskCounts(client.cluster.scheduler)
    client.cluster.scheduler.add_plugin(counts)
    batches = []
    n_bytes = loopback_bytes()
    with after_each_batch(lambda run: batches.append((run.batches[-1].n_rounds, run.fold.n_drawn))):
        spread, seconds = timed(lambda: jitree.dask.fit(booster(), *lazy, max_rows=max_rows))
    n_bytes = loopback_bytes() - n_bytes
    local_loss, loss = (log_loss(test[1], model.predict_proba(test[0])) for model in (local, spread))
    rows = [("in memory", local, local_loss, local_seconds), ("on the cluster", spread, loss, seconds)]
    print_table(
        [
            {"fit": name, "rounds": model.n_estimators_, "log loss": f"{own_loss:.4f}", "seconds": own_seconds}
            | {"loss / in memory": f"{own_loss / local_loss:.4f}", "time / in memory": own_seconds / local_seconds}
            for name, model, own_loss, own_seconds in rows
        ]
    )
    n_trees = sum(n_rounds for n_rounds, _ in batches)
    traffic = {
        "trees, with the search's": n_trees,
        "trees in a batch": n_trees / len(batches),
        "round trips to the blocks, a tree": 2 * len(batches) / n_trees,
        "tasks, a tree": counts.n_tasks.total() / n_trees,
        "KB of samples, a tree": counts.n_bytes["draw"] / n_trees / 1e3,
        "KB of sums, a tree and block": counts.n_bytes["sum"] / counts.n_tasks["sum"] * len(batches) / n_trees / 1e3,
        "KB on loopback, a tree": n_bytes / n_trees / 1e3,
    }
    print_table([traffic])
    print_table([estimate(counts, n_trees, len(batches), len(table[1]), batches[0][1], local_seconds)])


def estimate(counts, n_trees, n_batches, n_rows, n_drawn, local_seconds):
    """Scale the measured costs of a tree to the large cluster, and add them as if none overlapped."""
    on_blocks = sum(counts.seconds[kind] for kind in BLOCK_TASKS) * ROWS / n_rows / WORKERS
    on_sample = sum(counts.seconds[kind] for kind in SERIAL_TASKS) * SAMPLE_ROWS / n_drawn
    sums = counts.n_bytes["sum"] * n_batches * BLOCKS / counts.n_tasks["sum"]
    trees = (counts.n_bytes["shapes"] + counts.n_bytes["values"]) * WORKERS
    n_bytes = counts.n_bytes["draw"] * SAMPLE_ROWS / n_drawn + sums + trees
    scheduling = n_batches * len(BLOCK_TASKS) * BLOCKS * SECONDS_PER_TASK
    seconds = {"blocks": on_blocks, "sample": on_sample, "network": n_bytes / BYTES_PER_SECOND, "scheduler": scheduling}
    row = {"estimate": f"{WORKERS} workers, {ROWS:,} rows", "MB a tree": n_bytes / n_trees / 1e6}
    row |= {f"{name}, ms a tree": own / n_trees * 1e3 for name, own in seconds.items()}
    total = sum(seconds.values())
    return row | {"fit, minutes": total / 60, "in memory on two cores, minutes": local_seconds * ROWS / n_rows / 60}


def same_models(client, lazy, X_test, max_rows):
    """Print whether a lost worker, or having only one, changes any bit of the margins."""

    def margins():
        return jitree.dask.fit(booster(n_estimators=80), *lazy, max_rows=max_rows).decision_function(X_test)

    def kill_once(run):
        if len(run.batches) == 2:
            os.kill(next(iter(client.run(os.getpid).values())), signal.SIGKILL)

    expected = margins()
    workers = set(client.nthreads())
    with after_each_batch(kill_once):
        after_loss = margins()
    client.wait_for_workers(2)
    n_lost = len(workers - set(client.nthreads()))
    client.retire_workers(list(client.nthreads())[:1], close_workers=True)
    on_one = margins()
    row = {"workers killed midway": n_lost, "same bits": np.array_equal(after_loss, expected)}
    print_table(
        [row | {"workers left": len(client.nthreads()), "same bits on those": np.array_equal(on_one, expected)}]
    )


def friedman_partition(number, n_rows):
    """Return float64 rows whose last column is Friedman's first function of the others, with noise of 1."""
    rng = np.random.default_rng(number)
    table = rng.random((n_rows, N_COLUMNS + 1))
    a, b, c, d, e = table.T[:5]
    table[:, -1] = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + rng.normal(size=n_rows)
    return table


def larger_than_memory(memory_limit, multiple, partition_rows):
    shape = (partition_rows, N_COLUMNS + 1)
    n_partitions = int(np.ceil(multiple * memory_limit / (8 * N_COLUMNS * partition_rows)))
    partitions = [dask.delayed(friedman_partition)(number, partition_rows) for number in range(n_partitions)]
    table = da.concatenate([da.from_delayed(partition, shape, float) for partition in partitions])
    X = table[:, :-1]
    with local_client(2, memory_limit) as client:
        workers = client.run(os.getpid)
        processes = list(map(psutil.Process, workers.values()))
        sizes = []
        done = threading.Event()

        def watch():
            while not done.wait(0.05):
                sizes.extend(process.memory_info().rss for process in processes)

        threading.Thread(target=watch, daemon=True).start()
        model = jitree.BoostedTreesRegressor(n_estimators=40, learning_rate=0.2, random_state=0, verbose=0)
        _, seconds = timed(lambda: jitree.dask.fit(model, X, table[:, -1]))
        done.set()
        n_restarted = len(workers.keys() - client.nthreads().keys())
    test = friedman_partition(n_partitions, 100_000)
    row = {"rows": f"{X.shape[0]:,}", "table, MB": X.nbytes / 1e6, "a worker's limit, MB": memory_limit / 1e6}
    row |= {"a worker's peak, MB": max(sizes) / 1e6, "workers restarted": n_restarted, "seconds for 40 rounds": seconds}
    row |= {"rows in the first tree": f"{model[0].tree_.n_node_samples[0]:,}"}
    print_table([row | {"RMSE (noise is 1)": np.sqrt(np.mean((model.predict(test[:, :-1]) - test[:, -1]) ** 2))}])


def main():
    parser = arguments(__doc__)
    parser.add_argument("--only", choices=["default", "same", "memory"], help="run only one of the three parts")
    options = parser.parse_args()
    parts = [options.only] if options.only else ["default", "same", "memory"]
    n_rows, n_test, max_rows = (8000, 2000, 4000) if options.quick else (2_000_000, 300_000, None)
    if parts != ["memory"]:
        X, y = dense(n_rows + n_test)
        X = X.astype(np.float32)
        table = X[:n_rows], y[:n_rows]
        with tempfile.TemporaryDirectory() as folder:
            lazy = [saved(array, Path(folder, name)) for array, name in zip(table, "Xy", strict=True)]
            with local_client(2) as client:
                # Both sides load their code before the clock starts.
                booster(n_estimators=2).fit(X[:5000], y[:5000])
                jitree.dask.fit(
                    booster(n_estimators=40), *(own[:5000].rechunk({0: 1000}) for own in lazy), max_rows=1000
                )
                if "default" in parts:
                    default_fits(client, table, lazy, (X[n_rows:], y[n_rows:]), max_rows)
                if "same" in parts:
                    same_models(client, [own[: n_rows // 2] for own in lazy], X[n_rows:], max_rows and max_rows // 4)
    if "memory" in parts:
        larger_than_memory(10**9, 0.07 if options.quick else 3, 100_000)


if __name__ == "__main__":
    main()
