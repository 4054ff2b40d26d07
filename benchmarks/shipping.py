"""File sizes, single rows, imported forests and a ten-million-row Parquet job, each beside its peer."""

import pickle
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute, parquet
from sklearn import ensemble

import jitree
from benchmarks.common import arguments, coded, in_new_process, in_turn, peak_megabytes, print_table, seconds
from benchmarks.workloads import SCORED_ROWS, real_split

FORESTS = {"adult": "RandomForestClassifier", "california_housing": "RandomForestRegressor"}
ROWS_PER_GROUP = 500_000


class Pair:
    """Default forests on one table: ours on the frame as it is, and scikit-learn's on its codes."""

    def __init__(self, folder, name, n_trees):
        X, self.frame, y, _ = real_split(folder, name)
        whole = pd.concat([X, self.frame])
        codes = coded(whole)
        self.name, self.codes = name, codes[len(X) :]
        self.levels = {column: sorted(whole[column].dropna().unique()) for column in X.select_dtypes(exclude="number")}
        self.ours = getattr(jitree, FORESTS[name])(n_trees, random_state=0).fit(X, y)
        self.theirs = getattr(ensemble, FORESTS[name])(n_trees, random_state=0, n_jobs=-1).fit(codes[: len(X)], y)


def file_sizes(pair, scratch):
    path, pickled = scratch / "model.jitree", pickle.dumps(pair.theirs)
    saving = seconds(lambda: jitree.save(pair.ours, path))
    return {
        "table": pair.name,
        "file, MB": path.stat().st_size / 1e6,
        "our pickle, MB": len(pickle.dumps(pair.ours)) / 1e6,
        "scikit-learn's pickle, MB": len(pickled) / 1e6,
        "times smaller": len(pickled) / path.stat().st_size,
        "save, s": saving,
        "load, s": seconds(lambda: jitree.load(path)),
    }


def microseconds(*cases):
    """For each answer, over many different rows, since one row repeated would stay in the CPU's caches."""
    works = [lambda answer=answer, rows=rows: [answer(row) for row in rows] for answer, rows in cases]
    return (1e6 * in_turn(works, 9) / [len(rows) for _, rows in cases]).tolist()


def single_rows(pair):
    import onnxruntime
    from skl2onnx import to_onnx

    matrices = list(pair.codes[:2000, None])
    dicts = [{k: v for k, v in row.items() if v == v} for row in pair.frame[:2000].to_dict("records")]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    converted = to_onnx(pair.theirs, matrices[0], options={"zipmap": False}).SerializeToString()
    threaded = onnxruntime.InferenceSession(converted)
    (with_threads,) = microseconds((lambda row, session=threaded: session.run(None, {"X": row}), matrices))
    del threaded  # its threads spin
    alone, rival = onnxruntime.InferenceSession(converted, options), "ONNX Runtime (skl2onnx), codes"
    cases = {
        "predict_one, a dict with strings": (pair.ours.predict_one, dicts),
        "predict_proba_one, a dict with strings": (pair.ours.predict_proba_one, dicts),
        "predict_one, an array of codes": (jitree.from_sklearn(pair.theirs).predict_one, pair.codes[:2000]),
        rival: (lambda row: alone.run(None, {"X": row}), matrices),
        "scikit-learn, codes": (pair.theirs.set_params(n_jobs=1).predict, matrices[:30]),
    }
    times = dict(zip(cases, microseconds(*cases.values()), strict=True))
    pair.theirs.set_params(n_jobs=-1)
    times[rival] = runtime = min(times[rival], with_threads)
    theirs = times["scikit-learn, codes"]
    return [
        {"one row": name, "µs": each, "× scikit-learn": theirs / each, "× ONNX Runtime": runtime / each}
        for name, each in times.items()
    ]


def imported(pair):
    X, twin = np.resize(pair.codes, (SCORED_ROWS, pair.codes.shape[1])), jitree.from_sklearn(pair.theirs)
    differing = int(np.sum(~np.isclose(twin.predict(X), pair.theirs.predict(X), rtol=1e-12, atol=0)))
    ours, theirs = seconds(lambda: twin.predict(X)), seconds(lambda: pair.theirs.predict(X))
    return {
        f"from_sklearn, {SCORED_ROWS:,} rows": pair.name,
        "jitree, s": ours,
        "scikit-learn, s": theirs,
        "times as fast": theirs / ours,
        "answers that differ": differing,
    }


def write_rows(frame, n_rows, path):
    """Rows drawn from the frame, with an id."""
    rng, table = np.random.default_rng(0), pa.Table.from_pandas(frame, preserve_index=False)
    with parquet.ParquetWriter(path, table.schema.append(pa.field("id", pa.int64()))) as writer:
        for start in range(0, n_rows, ROWS_PER_GROUP):
            ids = np.arange(start, min(start + ROWS_PER_GROUP, n_rows))
            writer.write_table(table.take(rng.integers(len(table), size=len(ids))).append_column("id", [ids]))


def with_jitree(scratch, source):
    jitree.score_parquet(jitree.load(scratch / "model.jitree"), source, scratch / "scored.parquet", keep="id")


def with_scikit_learn(scratch, source):
    """A careful batch loop: Arrow encodes the strings, and the forest uses every core."""
    forest, levels = pickle.loads((scratch / "model.pickle").read_bytes())
    schema = pa.schema({"id": pa.int64(), "prediction": pa.int64()})
    with parquet.ParquetFile(source) as reader, parquet.ParquetWriter(scratch / "scored.parquet", schema) as writer:
        for batch in reader.iter_batches(1 << 17):
            columns = [
                compute.index_in(batch[name], pa.array(levels[name])) if name in levels else batch[name]
                for name in batch.schema.names[:-1]
            ]
            X = np.column_stack([column.fill_null(-1).to_numpy().astype(np.float32) for column in columns])
            writer.write_batch(pa.record_batch([batch["id"], forest.predict(X)], schema=schema))


def measure(job, scratch, source):
    """Seconds and peak resident megabytes, after a small run that loads the code."""
    job(scratch, scratch / "few.parquet")
    return peak_megabytes(lambda: job(scratch, source), whole=True)[1:]


def parquet_job(pair, n_rows, scratch):
    jitree.save(pair.ours, scratch / "model.jitree")
    (scratch / "model.pickle").write_bytes(pickle.dumps((pair.theirs, pair.levels)))
    write_rows(pair.frame, 1000, scratch / "few.parquet")
    write_rows(pair.frame, n_rows, scratch / "rows.parquet")
    ours, our_peak = in_new_process(measure, with_jitree, scratch, scratch / "rows.parquet")
    theirs, their_peak = in_new_process(measure, with_scikit_learn, scratch, scratch / "rows.parquet")
    return {
        "Parquet rows": f"{n_rows:,}",
        "jitree, s": ours,
        "scikit-learn, s": theirs,
        "times as fast": theirs / ours,
        "jitree's peak, MB": our_peak,
        "scikit-learn's peak, MB": their_peak,
    }


def main():
    parser = arguments(__doc__)
    options = parser.parse_args()
    if options.data is None:
        print("This benchmark runs on Adult and California; pass the data folder.")
        return
    pairs = [Pair(options.data, name, 5 if options.quick else 100) for name in FORESTS]
    with tempfile.TemporaryDirectory() as folder:
        print_table([file_sizes(pair, Path(folder)) for pair in pairs])
        print_table(single_rows(pairs[0]))
        print_table([imported(pair) for pair in pairs])
        sizes = (100_000,) if options.quick else (1_000_000, 10_000_000)
        print_table([parquet_job(pairs[0], n_rows, Path(folder)) for n_rows in sizes])


if __name__ == "__main__":
    main()
