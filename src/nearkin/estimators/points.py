"""The method `transform` of the estimators that turn a raw table into points."""

from typing import Any

from nearkin.estimators.base import BaseNeighbors


def transform(self: BaseNeighbors, X: Any) -> Any:
    """Give the points between which distances are measured, to cluster or plot the rows.

    Parameters
    ----------
    X : table with the columns of the training rows

    Returns
    -------
    array of shape (n_rows, n_axes)
        From `AutoNeighbors` it is a sparse array if there is text, or there are many categories.

    Examples
    --------
    >>> from nearkin import AutoNeighbors
    >>> AutoNeighbors().fit([[1.5, 20], [2.5, 10], [4.0, 70]]).transform([[2.0, 30]]).shape
    (1, 2)
    """
    predictor = self._fitted()
    if X is None:
        raise ValueError("transform needs rows, but X is None.")
    return predictor.encode(predictor.read(X))
