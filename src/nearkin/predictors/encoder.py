"""The part of a predictor that depends on the kind of input: a matrix, a raw table or images."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nearkin.learning.calibration.intervals import Estimates
from nearkin.predictors.validation import Columns
from nearkin.search import Eligibility, Index, Neighbors

if TYPE_CHECKING:
    from nearkin.predictors.predictor import Predictor


class Comparison(NamedTuple):
    """One query beside its neighbours, column by column. These are fields of `Explanation`."""

    columns: list[str]
    query: np.ndarray
    values: np.ndarray
    terms: np.ndarray
    usual_terms: np.ndarray


@dataclass(frozen=True, eq=False)
class Encoder(ABC):
    """Turns input into *rows*, which keep their own units, and rows into the *points* of the index."""

    columns: Columns
    keeps_rows = False  # whether the index holds the training rows' points, so that they can be queries

    @abstractmethod
    def read(self, X: Any, predictor: "Predictor") -> Any:
        """Check queries, and give them in the form of the training rows."""

    @abstractmethod
    def encode(self, rows: Any, threads: int) -> Any:
        """Give each row's point."""

    @abstractmethod
    def compare(
        self, index: Index, rows: Any, points: Any, neighbors: list[np.ndarray]
    ) -> Iterator[Comparison]:
        """Set each of some queries beside its `neighbors`, which are positions in the index."""

    def left_out_index(self, index: Index, threads: int) -> Index:
        """The index in which to predict training rows, so that their own targets have no say."""
        return index

    def search_for(self, index: Index, rows: Any, threads: int) -> tuple[Index, Any]:
        """The index to search for some rows, and the rows as its queries."""
        return index, self.encode(rows, threads)

    def restrict(self, rows: Any, eligibility: Eligibility | None) -> Eligibility | None:
        """The rules of a search for some rows, with any that this kind of input adds."""
        return eligibility

    def in_units(self, found: Neighbors) -> Neighbors:
        """Give distances between points in the unit that users see."""
        return found

    def soften(  # noqa: B027
        self, predictor: "Predictor", rows: Any, shares: np.ndarray, probabilities: np.ndarray
    ) -> None:
        """Soften, in place, the probabilities of rows that are unlike those they were calibrated on."""

    def widen(  # noqa: B027
        self, predictor: "Predictor", rows: Any, estimates: Estimates, intervals: np.ndarray, coverage: float
    ) -> None:
        """Widen, in place, the intervals of rows that are unlike those they were calibrated on."""

    def warn_of_drift(self, rows: Any) -> None:  # noqa: B027
        """Warn where queries are unlike the training rows, if this kind of input can tell."""

    def attributes(self, index: Index) -> dict[str, Any]:
        """Its share of the estimator's fitted attributes."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        """Leave caches out, since they may hold values of training rows a second time."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


class UpdatableEncoder(Encoder):
    """An encoder whose predictor keeps its training rows, so that rows can be added and removed.

    The methods that change rows are given a predictor whose targets have changed already.
    """

    keeps_rows = True

    @abstractmethod
    def training_rows(self, index: Index) -> Any:
        """The training rows, in the form that `read` gives."""

    def read_new(self, X: Any, predictor: "Predictor") -> Any:
        """Check rows that are to be added."""
        return self.read(X, predictor)

    @abstractmethod
    def with_rows(self, predictor: "Predictor", rows: Any) -> "Predictor":
        """Put `rows` after the training rows."""

    @abstractmethod
    def without_rows(self, predictor: "Predictor", kept: np.ndarray) -> "Predictor":
        """Keep only the training rows that a mask marks."""

    @abstractmethod
    def refit(self, predictor: "Predictor") -> "Predictor":
        """Learn everything anew from the training rows."""
