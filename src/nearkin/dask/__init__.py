"""The k-nearest-neighbour estimators for training sets that lie on a Dask cluster."""

try:
    import distributed  # noqa: F401
except ImportError as error:
    raise ImportError(
        'nearkin.dask needs Dask. In your clone of nearkin, run: pip install ".[dask]"'
    ) from error

from nearkin.dask.estimators import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

__all__ = ["KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors"]
