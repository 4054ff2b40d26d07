# The public names. Editors and type checkers read this file, and so does __init__.py, to import each on first use.
from typing import Any

from jitree import dask as dask
from jitree import datasets as datasets
from jitree import impurity as impurity
from jitree import plot as plot
from jitree.data.limits import DataWarning as DataWarning
from jitree.deploy.imports.from_lightgbm import from_lightgbm as from_lightgbm
from jitree.deploy.imports.from_sklearn import from_sklearn as from_sklearn
from jitree.deploy.imports.from_xgboost import from_xgboost as from_xgboost
from jitree.deploy.model_files import load as load
from jitree.deploy.model_files import save as save
from jitree.deploy.parquet import score_parquet as score_parquet
from jitree.deploy.to_sklearn import to_sklearn as to_sklearn
from jitree.deploy.warmup import warmup as warmup
from jitree.estimators.boosting import BoostedTreesClassifier as BoostedTreesClassifier
from jitree.estimators.boosting import BoostedTreesRegressor as BoostedTreesRegressor
from jitree.estimators.cart import DecisionTreeClassifier as DecisionTreeClassifier
from jitree.estimators.cart import DecisionTreeRegressor as DecisionTreeRegressor
from jitree.estimators.cart import ExtraTreeClassifier as ExtraTreeClassifier
from jitree.estimators.cart import ExtraTreeRegressor as ExtraTreeRegressor
from jitree.estimators.forests import ExtraTreesClassifier as ExtraTreesClassifier
from jitree.estimators.forests import ExtraTreesRegressor as ExtraTreesRegressor
from jitree.estimators.forests import RandomForestClassifier as RandomForestClassifier
from jitree.estimators.forests import RandomForestRegressor as RandomForestRegressor
from jitree.estimators.imputer import ForestImputer as ForestImputer
from jitree.estimators.isolation import IsolationForest as IsolationForest
from jitree.estimators.multiway import C45Classifier as C45Classifier
from jitree.estimators.multiway import ID3Classifier as ID3Classifier
from jitree.estimators.oblique import ObliqueForestClassifier as ObliqueForestClassifier
from jitree.estimators.oblique import ObliqueForestRegressor as ObliqueForestRegressor
from jitree.estimators.oblique import ObliqueTreeClassifier as ObliqueTreeClassifier
from jitree.estimators.oblique import ObliqueTreeRegressor as ObliqueTreeRegressor
from jitree.estimators.snip import snip as snip
from jitree.estimators.survival import RandomSurvivalForest as RandomSurvivalForest
from jitree.explain.calibrate import calibrate as calibrate
from jitree.explain.held_out import permutation_importance as permutation_importance
from jitree.explain.interactions import ShapInteractions as ShapInteractions
from jitree.explain.interactions import shap_interactions as shap_interactions
from jitree.explain.out_of_bag import oob_curve as oob_curve
from jitree.explain.out_of_bag import oob_importance as oob_importance
from jitree.explain.partial_dependence import partial_dependence as partial_dependence
from jitree.explain.proximity import proximity as proximity
from jitree.explain.report.page import Report as Report
from jitree.explain.report.page import report as report
from jitree.explain.selection import select_features as select_features
from jitree.explain.shap_result import ShapValues as ShapValues
from jitree.explain.shapley import shap_values as shap_values
from jitree.explain.split_tables import explain_node as explain_node
from jitree.explain.split_tables import split_table as split_table
from jitree.export.graphviz import export_graphviz as export_graphviz
from jitree.export.onnx.model import export_onnx as export_onnx
from jitree.export.rules import export_rules as export_rules
from jitree.export.sql.query import export_sql as export_sql
from jitree.export.svg import Svg as Svg
from jitree.export.svg import export_svg as export_svg
from jitree.export.text import export_text as export_text
from jitree.model.splits import NodeTest as NodeTest
from jitree.model.splits import Surrogate as Surrogate
from jitree.model.splits import Term as Term
from jitree.model.tree import Tree as Tree
from jitree.tuning.search import tune as tune

__version__: str
__all__: list[str]

def _blank(name: str) -> Any: ...
