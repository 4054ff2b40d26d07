"""Fitting forests and boosted trees, and scoring tables, on a Dask cluster. It needs the `dask` extra."""

from jitree.dask._fitting import fit
from jitree.dask._scoring import predict, predict_proba

__all__ = ["fit", "predict", "predict_proba"]
