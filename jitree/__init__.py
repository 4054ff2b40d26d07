"""Decision trees and random forests with exact splits, compiled by Numba, on the DataFrame as it is."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names resolve on first use, so that a program pays only for the parts that it touches.
_HOMES = {
    "C45Classifier": "estimators.multiway",
    "DataWarning": "data.limits",
    "DecisionTreeClassifier": "estimators.cart",
    "DecisionTreeRegressor": "estimators.cart",
    "ExtraTreeClassifier": "estimators.cart",
    "ExtraTreeRegressor": "estimators.cart",
    "ExtraTreesClassifier": "estimators.forests",
    "ExtraTreesRegressor": "estimators.forests",
    "ID3Classifier": "estimators.multiway",
    "ObliqueForestClassifier": "estimators.oblique",
    "ObliqueForestRegressor": "estimators.oblique",
    "ObliqueTreeClassifier": "estimators.oblique",
    "ObliqueTreeRegressor": "estimators.oblique",
    "RandomForestClassifier": "estimators.forests",
    "RandomForestRegressor": "estimators.forests",
    "Tree": "model.tree",
    "explain_node": "explain.split_tables",
    "export_graphviz": "export.graphviz",
    "export_onnx": "export.onnx",
    "export_rules": "export.rules",
    "export_sql": "export.sql",
    "export_svg": "export.svg",
    "export_text": "export.text",
    "from_sklearn": "deploy.from_sklearn",
    "load": "deploy.model_files",
    "oob_curve": "explain.out_of_bag",
    "oob_importance": "explain.out_of_bag",
    "proximity": "explain.out_of_bag",
    "report": "explain.report",
    "save": "deploy.model_files",
    "score_parquet": "deploy.parquet",
    "shap_values": "explain.shapley",
    "split_table": "explain.split_tables",
    "warmup": "deploy.warmup",
    "tune": "estimators.tuning",
}
_MODULES = ("dask", "datasets", "impurity", "plot")

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"jitree.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'jitree' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"jitree.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]


def _blank(name: str) -> Any:
    """An estimator for a pickle to fill. Every stored pickle calls this function by name."""
    return object.__new__(__getattr__(name))
