"""`report`: a fitted model and a table as one HTML page, with no script, style sheet or outside file."""

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np
from scipy import sparse

from jitree._hints import ArrayLike, FilePath, TableLike
from jitree._progress import notices
from jitree.data.suspicions import check_order
from jitree.data.weights import row_weights
from jitree.explain.report.columns import columns_section
from jitree.explain.report.effects import effects_section
from jitree.explain.report.importance import importance_section, measure_by_feature, measure_importances
from jitree.explain.report.quality import quality_section
from jitree.explain.report.rows import predict_rows
from jitree.export.files import check_ending
from jitree.export.markup import Markup, joined, tag
from jitree.export.names import Names
from jitree.export.summary import TEXT_STYLE, facts, heading, section, table
from jitree.export.svg import picture_of
from jitree.metrics import MetricName, metric_for
from jitree.model.fitted import Estimator, FittedModel, ModelLike, fitted_predictor
from jitree.model.pipelines import unwrap
from jitree.model.wrappers import opened

_META_TAGS = Markup(
    '<meta charset="utf-8"><meta name="color-scheme" content="light dark">'
    '<meta name="viewport" content="width=device-width">'
)


class Report(Markup):
    """An HTML document, as `report` gives it.

    It is a ``str``. A notebook shows its body, in the notebook's own colours.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> forest = jitree.RandomForestClassifier(100, random_state=0).fit(X, y)
    >>> jitree.report(forest, X, y).save("tennis.html")[:15]
    '<!doctype html>'
    """

    def _repr_html_(self) -> str:
        start = self.index("<body>") + len("<body>")
        end = self.rindex("</body>")
        return self[start:end]


def _sections(
    model: FittedModel, estimator: Estimator, X: Any, y: Any, sample_weight: Any, metric_name: Any, class_names: Any
) -> Iterator[Markup]:
    """Yield the page's sections in order. X and y are as the user gave them."""
    metric = metric_for(metric_name, model.target)
    yield joined([heading(estimator), table(facts(model, estimator, class_names))])

    check_order(X, y=y, sample_weight=sample_weight)
    model, X = model.with_texts_of(X)
    inputs: Any
    inputs, targets, kept = model.encode_labelled(X, y)
    weights = row_weights(kept.of(sample_weight), len(targets))
    if model.is_single:
        yield section("The tree", picture_of(model, class_names=class_names))

    predicted = predict_rows(estimator, model, inputs, targets, np.ones(len(targets)) if weights is None else weights)
    yield quality_section(predicted, metric, class_names)

    importances = measure_importances(predicted, metric_name)
    feature_importances = measure_by_feature(predicted, metric_name, importances)
    yield importance_section(predicted, importances, feature_importances)

    is_binary = model.target.n_classes.tolist() == [2]
    positive_class = model.target.positive_class(targets) if is_binary else None
    if sparse.issparse(inputs):
        inputs = inputs.tocsc()  # The last two sections read whole columns.
    yield effects_section(model, inputs, feature_importances, positive_class, class_names)
    yield columns_section(model, inputs, importances.ranked)


def report(
    model: ModelLike,
    X: TableLike,
    y: ArrayLike,
    path: FilePath | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    metric: MetricName | None = None,
    class_names: Names | None = None,
) -> Report:
    """A model's quality, important columns and strongest effects, as one self-contained HTML page.

    It takes a test table or the training one, and says which it has. A bagged forest's training rows are judged out of
    bag. For classes it has scores beside a baseline, precision, lift and calibration curves, and a table of thresholds.
    For numbers it has residuals, actual against predicted by decile, and boosted trees' own loss, such as a deviance.
    For a survival forest it has the concordance, and predicted against Kaplan-Meier survival by risk group.

    Parameters
    ----------
    model : a fitted jitree model
        Or a Pipeline or search that ends in one. Convert another library's with `jitree.from_sklearn` and its like.
    X, y : as in ``fit``
        The rows to judge the model on.
    path : path, optional
        Also write the page to this file, as HTML. Another format's ending, such as ``.pdf``, raises ValueError.
    sample_weight : array-like of shape (rows,), optional
        What each row counts for, such as its exposure, in the figures of quality and in any importance that is not out
        of bag. The effects and the columns' summaries count rows equally.
    metric : str, optional
        What importance is measured by, as in `oob_importance`, with the same default. A boosted regressor's default is
        its own loss.
    class_names : list of str, dict or Series, optional
        In place of the classes' labels: a list in the order of ``classes_``, or a dict or Series by label.

    Returns
    -------
    Report
        HTML text, which a notebook shows inline.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> forest = jitree.RandomForestClassifier(100, random_state=0).fit(X, y)
    >>> "Out-of-bag quality" in jitree.report(forest, X, y, "tennis.html")
    True
    """
    estimator, X = unwrap(model, X, y)
    estimator = copy(estimator)  # A refit on another thread cannot change the copy.
    fitted_model = fitted_predictor(estimator, "report")
    check_ending(path, "HTML")  # This comes before the work, which can be long.
    with notices(fitted_model.verbose):
        sections = list(_sections(fitted_model, estimator, X, y, sample_weight, metric, class_names))
    if transformers := opened(model).transformer_names:
        sections.insert(1, tag("p", f"Columns and their values are as the pipeline gives them, after {transformers}."))
    head = tag("head", _META_TAGS, tag("title", f"{fitted_model.name} report"))
    body = tag("body", tag("div", *sections, style=f"{TEXT_STYLE};max-width:860px;margin:0 auto"))
    page = Report(f"<!doctype html>{tag('html', head, body, lang='en')}")
    return page if path is None else page.save(path)
