"""The survey: a pass that checks every row of a Dask table, and gathers the *pilot sample*.

The pilot is a uniform sample, and the *extra rows* that such a sample is likely to miss: those with a column's extremes
or rare values, the targets' extremes, the heaviest weight, and each class.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jitree.dask._samples import Sampler, SampleRows
from jitree.data.findings import Findings
from jitree.growing.boosting.cut_sample import rows_with_rare_values
from jitree.growing.training import Training
from jitree.losses import Loss
from jitree.model.offsets import offsets_in


def _joined(pieces: Sequence[SampleRows]) -> SampleRows:
    return SampleRows(*map(np.concatenate, zip(*pieces, strict=True)))


def _extra_rows(table: SampleRows, rows: np.ndarray, classifies: bool) -> SampleRows:
    """Return the extra rows among these."""
    if not len(rows):
        return table.take(rows)
    with_rare_values = rows_with_rare_values(table.X, np.arange(table.X.shape[1]), rows, 1)
    y = table.y[rows, 0]
    places = [y.argmin(), y.argmax(), table.weights[rows].argmax()]
    if classifies:
        places += np.unique(y, return_index=True)[1].tolist()
    return table.take(np.union1d(with_rare_values[with_rare_values >= 0], rows[places]))


@dataclass(frozen=True, eq=False)
class Survey:
    """What has been found in some consecutive partitions."""

    uniform: SampleRows
    extra: SampleRows
    class_weights: np.ndarray  # Each class's total. It is empty for a regressor.
    findings: Findings

    def __sizeof__(self) -> int:
        return sum(array.nbytes for array in (*self.uniform, *self.extra))

    @classmethod
    def merged(cls, surveys: list["Survey"]) -> "Survey":
        class_weights = np.sum([survey.class_weights for survey in surveys], axis=0)
        extra = _joined([survey.extra for survey in surveys])
        extra = _extra_rows(extra, np.arange(len(extra.y)), classifies=len(class_weights) > 0)
        uniform = _joined([survey.uniform for survey in surveys])
        return cls(uniform, extra, class_weights, Findings.merged(survey.findings for survey in surveys))

    def pilot(self, sampler: Sampler, share: float) -> Training:
        """Return the uniform rows, which are that share of the table, and then the extra ones.

        Their `weights` make them stand for the whole table, and their `sample_weights` are their own.
        """
        X, y, own_weights = _joined([self.uniform, self.extra])
        weights = np.append(self.uniform.weights, self.extra.weights * share)
        if len(self.class_weights):
            classes = y[:, 0].astype(np.intp)
            pilot_totals = np.bincount(classes, weights, len(self.class_weights))
            weights = weights / pilot_totals[classes] * self.class_weights[classes] * share
        return Training(sampler.features, sampler.target, X, y, weights, sample_weights=own_weights)


@dataclass(frozen=True, eq=False)
class Surveyor:
    """The survey's settings. Its method is run as a task."""

    loss: Loss
    offset: int | None  # the feature that is added to the margin
    share: float  # of the rows that have weight, which are drawn

    def survey(self, sampler: Sampler, X: object, y: object, weights: object, partition: int) -> Survey:
        findings = Findings()
        table = sampler.weighted_rows(X, y, weights, partition, findings)
        self.loss.check_targets(table.y[:, 0], f"partition {partition} of y")
        if self.offset is not None:
            try:
                offsets_in(table.X, self.offset, sampler.features)
            except ValueError as error:
                raise ValueError(f"In partition {partition}: {error}") from None
        classifies = sampler.target.classes is not None
        class_weights: np.ndarray = np.empty(0)
        if classifies:
            class_weights = np.bincount(table.y[:, 0].astype(np.intp), table.weights, sampler.target.n_classes[0])
        is_drawn = np.random.default_rng([partition, 1]).random(len(table.y)) < self.share
        extra = _extra_rows(table, np.flatnonzero(~is_drawn), classifies)
        return Survey(table.take(np.flatnonzero(is_drawn)), extra, class_weights, findings)
