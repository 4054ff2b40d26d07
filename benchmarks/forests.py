"""Forests beside the peers: fit time, time to score 100,000 rows, peak memory and test error, on all cores."""

import pickle
import tempfile
from importlib import import_module
from pathlib import Path

import numpy as np

from benchmarks import workloads
from benchmarks.common import arguments, best_within, geometric_mean, in_new_process, peak_megabytes, print_table
from benchmarks.peers import LIBRARIES, OURS, RIVAL, applies

USUAL = [OURS, RIVAL, "scikit-learn"]
FIT_SECONDS, SCORE_SECONDS = 6.0, 3.0  # for every library, so that a quick one also outlasts a slow spell


def fill_cache(path):
    """Some kernels serve large tables alone, and compiling one would add the compiler's memory to the fit's."""
    LIBRARIES[OURS](pickle.loads(path.read_bytes()))


def measure(library, path):
    work = pickle.loads(path.read_bytes())
    fit, rows = LIBRARIES[library], work.X_scored
    if library == OURS:
        import_module("jitree.kernels.runtime.launch").load_driver()  # which so small a fit would do without
    fit(work._replace(X=work.X[:5000], y=work.y[:5000], n_trees=4))(rows[:20_000])  # loads the code
    predict, once, memory = peak_megabytes(lambda: fit(work))
    again = best_within(FIT_SECONDS, lambda: fit(work)) if once < FIT_SECONDS else once
    found = {} if library == "ONNX Runtime" else {"fit": min(once, again), "memory": memory}
    found["score"] = best_within(SCORE_SECONDS, lambda: predict(rows))
    return found | {"error": work.error(predict(work.X_test))}


def run(name, folder, libraries, scale):
    with tempfile.TemporaryDirectory() as scratch:
        work, path = workloads.load(name, folder, scale), Path(scratch) / "workload.pickle"
        path.write_bytes(pickle.dumps(work))
        in_new_process(fill_cache, path)
        return {library: in_new_process(measure, library, path) for library in libraries if applies(library, work)}


def report(results, measured, title, unit=1.0):
    rows = []
    for name, found in results.items():
        row = {library: figures[measured] * unit for library, figures in found.items() if measured in figures}
        rows.append({title: name, **row, f"{RIVAL} / {OURS}": row.get(RIVAL, np.nan) / row[OURS]})
    rows.append(
        {title: "geometric mean", f"{RIVAL} / {OURS}": geometric_mean(row[f"{RIVAL} / {OURS}"] for row in rows)}
    )
    print_table(rows)


def draw(results, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4.2), layout="constrained")
    places = np.arange(len(results))
    titles = {"fit": "Fitting", "score": "Scoring 100,000 rows"}
    for axes, (measured, title) in zip(figure.subplots(1, 2, sharey=True), titles.items(), strict=True):
        for offset, (library, colour) in enumerate({OURS: "#1f6fb2", "scikit-learn": "#b0b0b0"}.items()):
            speeds = [found[RIVAL][measured] / found[library][measured] for found in results.values()]
            axes.bar_label(
                axes.barh(places + 0.4 * offset - 0.2, speeds, 0.4, color=colour, label=library), fmt=" %.1f"
            )
        axes.axvline(1, color="#c2571a", linestyle="--", linewidth=1, label=RIVAL, zorder=0)
        axes.set(title=title, xlabel=f"speed, as a multiple of {RIVAL}'s", yticks=places, yticklabels=list(results))
        axes.spines[["top", "right"]].set_visible(False)
    axes.invert_yaxis()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, metadata={"Date": None})


def main():
    parser = arguments(__doc__)
    parser.add_argument("--field", action="store_true", help="add YDF, LightGBM's forest mode and ONNX Runtime")
    parser.add_argument("--only", nargs="+", help="the names of the workloads to run")
    parser.add_argument("--chart", type=Path, help="draw the speeds in this SVG file")
    options = parser.parse_args()
    libraries, scale = list(LIBRARIES) if options.field else USUAL, 0.03 if options.quick else 1.0
    results = {
        name: run(name, options.data, libraries, scale) for name in options.only or workloads.names(options.data)
    }
    report(results, "fit", "fit, s")
    report(results, "score", "score, ms", 1000.0)
    report(results, "memory", "peak memory, MB")
    report(results, "error", "test error")
    if options.chart:
        draw(results, options.chart)


if __name__ == "__main__":
    main()
