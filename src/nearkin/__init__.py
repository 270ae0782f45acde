"""Exact, fast, self-tuning k-nearest-neighbour learning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sklearn.neighbors import VALID_METRICS as VALID_METRICS
    from sklearn.neighbors import VALID_METRICS_SPARSE as VALID_METRICS_SPARSE
    from sklearn.neighbors import NearestCentroid as NearestCentroid
    from sklearn.neighbors import NeighborhoodComponentsAnalysis as NeighborhoodComponentsAnalysis
    from sklearn.neighbors import sort_graph_by_row_values as sort_graph_by_row_values

    from nearkin.estimators.auto import AutoClassifier as AutoClassifier
    from nearkin.estimators.auto import AutoRegressor as AutoRegressor
    from nearkin.estimators.auto_imputer import AutoImputer as AutoImputer
    from nearkin.estimators.density import KernelDensity as KernelDensity
    from nearkin.estimators.density import KNeighborsDensity as KNeighborsDensity
    from nearkin.estimators.graphs import kneighbors_graph as kneighbors_graph
    from nearkin.estimators.graphs import radius_neighbors_graph as radius_neighbors_graph
    from nearkin.estimators.image import ImageClassifier as ImageClassifier
    from nearkin.estimators.knn_imputer import KNNImputer as KNNImputer
    from nearkin.estimators.nearest import KNeighborsClassifier as KNeighborsClassifier
    from nearkin.estimators.nearest import KNeighborsRegressor as KNeighborsRegressor
    from nearkin.estimators.outliers import LocalOutlierFactor as LocalOutlierFactor
    from nearkin.estimators.prototype import PrototypeClassifier as PrototypeClassifier
    from nearkin.estimators.radius import RadiusNeighborsClassifier as RadiusNeighborsClassifier
    from nearkin.estimators.radius import RadiusNeighborsRegressor as RadiusNeighborsRegressor
    from nearkin.estimators.similar import AutoNeighbors as AutoNeighbors
    from nearkin.estimators.trees import BallTree as BallTree
    from nearkin.estimators.trees import KDTree as KDTree
    from nearkin.estimators.unsupervised import KNeighborsTransformer as KNeighborsTransformer
    from nearkin.estimators.unsupervised import NearestNeighbors as NearestNeighbors
    from nearkin.estimators.unsupervised import RadiusNeighborsTransformer as RadiusNeighborsTransformer
    from nearkin.io.errors import DataError as DataError
    from nearkin.io.reader import read as read
    from nearkin.persistence import load as load
    from nearkin.persistence import save as save
    from nearkin.tables.diagnostics.warnings import ChangedInputWarning as ChangedInputWarning
    from nearkin.tables.diagnostics.warnings import IgnoredColumnWarning as IgnoredColumnWarning
    from nearkin.tables.diagnostics.warnings import LeakWarning as LeakWarning
    from nearkin.tables.diagnostics.warnings import WildTargetWarning as WildTargetWarning
    from nearkin.workflows.auditing.audit import audit as audit
    from nearkin.workflows.auditing.result import Audit as Audit
    from nearkin.workflows.evaluating.evaluate import evaluate as evaluate
    from nearkin.workflows.evaluating.evaluation import Evaluation as Evaluation
    from nearkin.workflows.fitting import fit as fit
    from nearkin.workflows.impute import impute as impute
    from nearkin.workflows.impute_summary import ImputeSummary as ImputeSummary
    from nearkin.workflows.join import join as join
    from nearkin.workflows.join_result import JoinSummary as JoinSummary
    from nearkin.workflows.model import Model as Model
    from nearkin.workflows.neighbors import neighbors as neighbors

__version__ = "0.2.0"

# Names load on first use, so that `nearkin --help` pays for neither Numba nor scikit-learn.
_HOMES: dict[str, str] = {
    "AutoClassifier": "estimators.auto",
    "AutoRegressor": "estimators.auto",
    "AutoImputer": "estimators.auto_imputer",
    "AutoNeighbors": "estimators.similar",
    "ImageClassifier": "estimators.image",
    "KNeighborsClassifier": "estimators.nearest",
    "KNeighborsRegressor": "estimators.nearest",
    "PrototypeClassifier": "estimators.prototype",
    "RadiusNeighborsClassifier": "estimators.radius",
    "RadiusNeighborsRegressor": "estimators.radius",
    "KNeighborsTransformer": "estimators.unsupervised",
    "NearestNeighbors": "estimators.unsupervised",
    "RadiusNeighborsTransformer": "estimators.unsupervised",
    "kneighbors_graph": "estimators.graphs",
    "radius_neighbors_graph": "estimators.graphs",
    "KDTree": "estimators.trees",
    "BallTree": "estimators.trees",
    "LocalOutlierFactor": "estimators.outliers",
    "KNNImputer": "estimators.knn_imputer",
    "KernelDensity": "estimators.density",
    "KNeighborsDensity": "estimators.density",
    "evaluate": "workflows.evaluating.evaluate",
    "Evaluation": "workflows.evaluating.evaluation",
    "fit": "workflows.fitting",
    "Model": "workflows.model",
    "neighbors": "workflows.neighbors",
    "join": "workflows.join",
    "JoinSummary": "workflows.join_result",
    "impute": "workflows.impute",
    "ImputeSummary": "workflows.impute_summary",
    "audit": "workflows.auditing.audit",
    "Audit": "workflows.auditing.result",
    "load": "persistence",
    "save": "persistence",
    "read": "io.reader",
    "ChangedInputWarning": "tables.diagnostics.warnings",
    "IgnoredColumnWarning": "tables.diagnostics.warnings",
    "LeakWarning": "tables.diagnostics.warnings",
    "WildTargetWarning": "tables.diagnostics.warnings",
    "DataError": "io.errors",
}
# The rest of `sklearn.neighbors`, as scikit-learn's own objects.
_REEXPORTED = (
    "VALID_METRICS",
    "VALID_METRICS_SPARSE",
    "NearestCentroid",
    "NeighborhoodComponentsAnalysis",
    "sort_graph_by_row_values",
)

__all__ = sorted([*_HOMES, *_REEXPORTED])


if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name: str) -> Any:
        if name in _REEXPORTED:
            return getattr(import_module("sklearn.neighbors"), name)
        if name not in _HOMES:
            raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
        return globals().setdefault(name, getattr(import_module(f"nearkin.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
