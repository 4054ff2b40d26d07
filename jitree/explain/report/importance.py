"""The report's section on permutation importance, which is measured out of bag or else on the rows given."""

from typing import Any, NamedTuple

import numpy as np

from jitree.explain.feature_views import by_feature
from jitree.explain.inputs import sample_rows
from jitree.explain.oob_evaluation import OutOfBagEvaluation
from jitree.explain.oob_permutation import importance_table
from jitree.explain.report.layout import omitted_columns_note
from jitree.explain.report.rows import PredictedRows
from jitree.explain.shuffling import ROWS_PER_GROUP, Measure, shuffled_rises
from jitree.export.markup import Markup
from jitree.export.summary import bar, figure, note, section, table
from jitree.metrics import Metric
from jitree.model.fitted import FittedModel

_MOST_LISTED = 20
_MOST_SHUFFLED_COLUMNS = 60  # This limits the work when the importance is not out of bag.


class Importances(NamedTuple):
    """Each array has an entry for each input or, from `measure_by_feature`, for each feature."""

    means: np.ndarray
    spreads: np.ndarray  # What the report prints after "±".
    standard_errors: np.ndarray
    caption: str

    @property
    def ranked(self) -> np.ndarray:
        """The inputs' positions, with the most important first."""
        return np.argsort(-self.means, kind="stable")


def _columns_to_shuffle(model: FittedModel) -> np.ndarray:
    """Return the inputs whose splits gain most, and any offset. Others that gain nothing are left out."""
    gains = model.importances().copy()
    if model.offset:
        gains[model.features[model.offset.feature].sources[0]] = np.inf
    n_columns = min(np.count_nonzero(gains), _MOST_SHUFFLED_COLUMNS)
    return np.argsort(-gains, kind="stable")[:n_columns]


def _importances_on_rows(predicted: PredictedRows, metric_name: Any) -> Importances:
    """Shuffle each input in turn in a sample of the rows. An input that is not tried gets an importance of zero."""
    model = predicted.model
    inputs, rows = sample_rows(predicted.inputs, ROWS_PER_GROUP)
    y = predicted.y[rows]
    values = predicted.values[rows]
    measure = Measure.named(metric_name, model, values, y, predicted.unit)
    measure.metric.check_rows(y, None, "y")
    columns = _columns_to_shuffle(model)
    groups = [[column] for column in columns.tolist()]
    rises = np.zeros((inputs.shape[1], 2))
    random = np.random.default_rng(0)
    rises[columns] = shuffled_rises(model, inputs, values, y, predicted.weights[rows], measure, groups, random)

    means, standard_errors = rises.T
    which_rows = "these rows" if len(y) == len(predicted.y) else f"{len(y):,} of these rows"
    caption = f"The rise in {measure.title} on {which_rows} when a column is shuffled, ± its standard error"
    return Importances(means, standard_errors, standard_errors, caption)


def _importances_out_of_bag(evaluation: OutOfBagEvaluation, metric: Metric) -> Importances:
    means, spreads = importance_table(evaluation, metric, random_state=0).to_numpy().T
    if metric.judges_whole_forest:
        caption = f"The rise in the out-of-bag {metric.title} when a column is shuffled, ± its standard error"
        return Importances(means, spreads, spreads, caption)
    caption = f"The rise in a tree's out-of-bag {metric.title} when a column is shuffled: mean ± sd over the trees"
    standard_errors = spreads / np.sqrt(len(evaluation.forest.trees))
    return Importances(means, spreads, standard_errors, caption)


def measure_importances(predicted: PredictedRows, metric_name: Any) -> Importances:
    if predicted.out_of_bag is None:
        return _importances_on_rows(predicted, metric_name)
    return _importances_out_of_bag(predicted.out_of_bag, predicted.out_of_bag.importance_metric(metric_name))


def measure_by_feature(predicted: PredictedRows, metric_name: Any, of_inputs: Importances) -> Importances:
    """Return each feature's importance. Features that are all inputs as they are need no measuring again."""
    features = predicted.model.features
    if features.only_selects:
        own = features.first_sources
        means, spreads, standard_errors, caption = of_inputs
        return Importances(means[own], spreads[own], standard_errors[own], caption)
    view = predicted._replace(
        model=by_feature(predicted.model),
        inputs=features.apply(predicted.inputs),
        out_of_bag=predicted.out_of_bag and predicted.out_of_bag.by_feature(),
    )
    return measure_importances(view, metric_name)


def importance_section(predicted: PredictedRows, of_inputs: Importances, of_features: Importances) -> Markup:
    """List the most important inputs, and also features if some of those are derived."""
    features = predicted.model.features
    parts = [note(f"{of_inputs.caption}{predicted.unit_suffix}."), *_listing(features.inputs.names, of_inputs)]
    if not features.only_selects:
        caption = note("The same, when each feature is shuffled alone. A date's bare name is its instant.")
        parts.append(figure("By feature", caption, *_listing(features.schema.names, of_features)))
    return section("Importance", *parts)


def _listing(names: list[str], importances: Importances) -> list[Markup]:
    """List the highest importances, with a bar for each. Those of exactly zero are left out."""
    means = importances.means
    spreads = importances.spreads
    ranked = importances.ranked
    listed = ranked[means[ranked] != 0][:_MOST_LISTED]

    # Unless the figures are extreme, all have as many decimals as give the largest three significant digits, or none.
    largest = np.abs(means).max() or 1.0
    decimals = max(2 - int(np.floor(np.log10(largest))), 0)
    number_format = "z.3g"
    if 1e-9 < largest < 1e15:
        means = means.round(decimals)
        spreads = spreads.round(decimals)
        number_format = f"z,.{decimals}f"

    rows = []
    for position in listed:
        figures = f"{means[position]:{number_format}} ± {spreads[position]:{number_format}}"
        rows.append([names[position], figures, bar(means[position] / largest)])
    return [table(rows), *omitted_columns_note(len(names), len(rows))]
