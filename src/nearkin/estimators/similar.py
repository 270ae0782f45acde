"""Search in a raw table that has no target."""

from typing import Any, ClassVar, Self

from sklearn.base import TransformerMixin

from nearkin.estimators.base import BaseNeighbors
from nearkin.estimators.constraints import COUNT, THREADS
from nearkin.estimators.points import transform
from nearkin.estimators.searching import KNeighborsSearch
from nearkin.predictors.params import TrainingData
from nearkin.predictors.similarity.explaining import explain_pairs
from nearkin.search import Neighbors


class AutoNeighbors(KNeighborsSearch, TransformerMixin, BaseNeighbors):
    """Finds similar rows in a raw table, with no target.

    X is a pandas or Polars frame, or an array, of numbers, categories, dates, names, free text and vectors,
    with or without missing values. The distance is Euclidean, and each column adds about 1 to its square for
    two unrelated rows. Columns named as a latitude and a longitude are one place. A row with no value to
    compare has no neighbours, and is none.

    Parameters
    ----------
    n_neighbors : int, default=5
    column_weights : dict, optional
        By name, or position from 0: how many columns each counts as. The default is 1, and 0 leaves it out.
    free_text : column or list of columns, optional
        Columns to compare by their spelling, beside those whose text seldom repeats.
    drop_ids : bool, default=True
        Whether to ignore columns that look like ids or row numbers, unless they are given a weight.
    n_jobs, device
        See `NearestNeighbors`.

    Attributes
    ----------
    column_weights_ : dict
        The weight of each column that is compared.
    ignored_columns_ : dict
        The reason for each column that was taken for an id.
    unit_ : str or None
        Where only one thing is compared, distances are in its unit: "km" for a place, "days" for dates,
        "seconds" for dates with times of day, and the column's name for a number.

    Examples
    --------
    >>> import polars as pl
    >>> towns = pl.DataFrame({"lat": [48.857, 45.764, 43.296], "lon": [2.352, 4.836, 5.370]})
    >>> distances, rows = AutoNeighbors(1).fit(towns).kneighbors()
    >>> distances.round().ravel(), rows.ravel()
    (array([392., 278., 278.]), array([1, 2, 1]))
    """

    _kind = "AutoNeighbors"
    _parameter_constraints: ClassVar = {
        "n_neighbors": [COUNT],
        "column_weights": [dict, None],
        "free_text": [str, int, list, tuple, None],
        "drop_ids": ["boolean"],
        "device": [str],
        **THREADS,
    }

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        column_weights: dict[Any, float] | None = None,
        free_text: Any = None,
        drop_ids: bool = True,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    transform = transform

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's scale, and index the rows of X. `y` is ignored."""
        return self._fit(TrainingData(X))

    def explain(self, X: Any = None, n_neighbors: int | None = None, **rules: Any) -> Any:
        """Say which columns make each query's neighbours near.

        Parameters
        ----------
        X, n_neighbors, **rules
            See `kneighbors`.

        Returns
        -------
        pandas frame if the queries were one, or else Polars frame
            A row for each query and neighbour. `query` and `row` are labels from the frames' indexes, or else
            positions. After `distance`, `near_in` names the columns in which the two are unusually alike, and
            `far_in` those in which they differ most. Then comes each column's share of the squared distance.

        Examples
        --------
        >>> import polars as pl
        >>> homes = pl.DataFrame({"area": [40, 48, 90, 120], "kind": ["flat", "flat", "house", "house"]})
        >>> AutoNeighbors(1).fit(homes).explain().select("row", "near_in", "far_in").row(0)
        (1, 'kind', 'area')
        """
        return explain_pairs(self._fitted(), X, Neighbors(*self.kneighbors(X, n_neighbors, **rules)))
