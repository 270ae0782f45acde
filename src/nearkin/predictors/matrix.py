"""Plain models of a numeric matrix, whose columns are taken as they are or scaled.

Nothing is learned that would outlast a change of rows, so an updated model equals a fresh fit.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np
from scipy.sparse import issparse

from nearkin.learning.tuning.leave_one_out import Choice, choose_rule
from nearkin.learning.voting.contributions import compared_terms
from nearkin.learning.voting.vote import Weighting
from nearkin.metrics import resolve_metric
from nearkin.predictors.encoder import Comparison, UpdatableEncoder
from nearkin.predictors.metric_options import effective_metric, fit_method
from nearkin.predictors.params import Kind, Params, TrainingData
from nearkin.predictors.predictor import Predictor
from nearkin.predictors.targets import Targets, read_targets
from nearkin.predictors.validation import (
    Columns,
    on_host,
    read_matrix,
    read_training_matrix,
    refuse_rounded_integers,
)
from nearkin.predictors.vote import FittedVote, outlier_labels, plain_vote, scorer_for
from nearkin.runtime.threads import spans, thread_count
from nearkin.search import (
    BLOCK_VALUES,
    Index,
    PrecomputedIndex,
    accept_rows,
    build_index,
    fewest_stored,
    stacked,
    take_rows,
    with_rows,
    without_rows,
)
from nearkin.tables.encoding.scaling import Scaling, learn_scaling

_TYPICAL_ROWS = 200  # training rows that show how far apart rows typically are in each column
# The index checks the values itself, and names the row and column of a bad one.
_CHECKS = {"accept_sparse": "csr", "ensure_all_finite": False}


@dataclass(frozen=True, eq=False)
class MatrixEncoder(UpdatableEncoder):
    """Encodes a dense or sparse matrix: its rows are the points, after any scaling."""

    metric: Any  # with `p` folded in
    metric_params: dict[str, Any]
    algorithm: str  # the one that scikit-learn would use
    scaling: Scaling | None = None
    unscaled: Any = None  # the training rows, where the index holds scaled ones

    def read(self, X: Any, predictor: Predictor) -> Any:
        if type(X) is not np.ndarray:
            X = _searchable(X, predictor.params)
        rows = read_matrix(X, self.columns, **_CHECKS)
        if rows is not X and hasattr(X, "columns") and self.scaling is None:
            refuse_rounded_integers(X, rows, scaled=False)
        if predictor.params.algorithm == self.algorithm != "brute" and issparse(rows):
            raise ValueError(f"{self.algorithm} does not work with sparse matrices. Use algorithm='auto'.")
        return rows

    def encode(self, rows: Any, threads: int) -> Any:
        return rows if self.scaling is None else self.scaling.apply(rows)

    def training_rows(self, index: Index) -> Any:
        return index.rows if self.unscaled is None else self.unscaled

    def attributes(self, index: Index) -> dict[str, Any]:
        return {"effective_metric_": self.metric, "effective_metric_params_": self.metric_params}

    def compare(
        self, index: Index, rows: Any, points: Any, neighbors: list[np.ndarray]
    ) -> Iterator[Comparison]:
        count = index.shape[0]
        typical = take_rows(index, np.arange(0, count, max(1, count // _TYPICAL_ROWS)))
        # Sparse queries each show other columns, so they go one by one.
        for span in spans(len(neighbors), 1 if issparse(typical) else BLOCK_VALUES // typical.size + 1):
            yield from self._compare_block(index, rows[span], points[span], neighbors[span], typical)

    def _compare_block(
        self, index: Index, queries: Any, query_points: Any, neighbors: list[np.ndarray], typical: Any
    ) -> Iterator[Comparison]:
        positions, counts = np.concatenate(neighbors), list(map(len, neighbors))
        points = take_rows(index, positions)
        values = points if self.unscaled is None else self.unscaled[positions]
        shown: Any = slice(0 if self.metric == "precomputed" else None)
        if issparse(values) and self.metric != "precomputed":
            shown = np.union1d(queries.nonzero()[1], values.indices)
        queries, query_points, points, values, typical = (
            part[:, shown].toarray() if issparse(part) else part[:, shown]
            for part in (queries, query_points, points, values, typical)
        )
        owners = np.arange(len(neighbors)).repeat(counts)
        terms, usual = compared_terms(query_points, points, owners, typical, self.metric, self.metric_params)
        names = self.columns.labels(shown)
        for number, own in enumerate(starmap(slice, pairwise(accumulate(counts, initial=0)))):
            yield Comparison(names.copy(), queries[number].copy(), values[own], terms[own], usual[number])

    def read_new(self, X: Any, predictor: Predictor) -> Any:
        if predictor.params.metric == "precomputed":
            raise ValueError(
                "Rows cannot be added with metric='precomputed', since the earlier rows lack their distances "
                "to the new ones. Call fit with the whole matrix."
            )
        return self.read(X, predictor)

    def with_rows(self, predictor: Predictor, rows: Any) -> Predictor:
        index, params = predictor.index, predictor.params
        if self._distances_stay(params):
            return _with_vote(
                replace(predictor, index=with_rows(index, rows, predictor.threads, params.device))
            )
        if self.scaling is not None:  # raises now, to name a bad value by its row among the new ones
            accept_rows(self.scaling.apply(rows), index.metric)
        rows = stacked([self.training_rows(index), rows])
        return _fit(predictor.kind, params, self.columns, rows, predictor.targets)

    def without_rows(self, predictor: Predictor, kept: np.ndarray) -> Predictor:
        index, params, columns = predictor.index, predictor.params, self.columns
        if self.metric != "precomputed" and self._distances_stay(params):
            index = without_rows(index, kept, predictor.threads, params.device)
            return _with_vote(replace(predictor, index=index))
        positions = np.flatnonzero(kept)
        rows = self.training_rows(index)[positions]
        if self.metric == "precomputed":  # each training row is a column too
            names = None if columns.names is None else columns.names[positions]
            rows, columns = rows[:, positions], Columns(columns.owner, len(positions), names)
        return _fit(predictor.kind, params, columns, rows, predictor.targets)

    def refit(self, predictor: Predictor) -> Predictor:
        return _fit(
            predictor.kind, predictor.params, self.columns, predictor.training_rows, predictor.targets
        )

    def _distances_stay(self, params: Params) -> bool:
        """Whether the old rows' points and metric still hold, so that the index can be reused.

        Scaling depends on all rows, and `set_params` may have changed the metric since the fit.
        """
        metric, options = effective_metric(params.metric, params.p, params.metric_params)
        fitted = self.metric_params
        return (
            params.scale == "none"
            and self.scaling is None
            and (metric, options.keys()) == (self.metric, fitted.keys())
            and all(it is fitted[name] or np.array_equal(it, fitted[name]) for name, it in options.items())
        )


def fit_matrix(kind: Kind, params: Params, data: TrainingData) -> Predictor:
    X = _searchable(data.X, params)
    rows, columns = read_training_matrix(X, kind.name, **_CHECKS)
    if hasattr(X, "columns"):
        refuse_rounded_integers(X, rows, scaled=params.scale != "none")
    return _fit(kind, params, columns, rows, read_targets(kind, params, data, rows.shape[0]))


def _searchable(X: Any, params: Params) -> Any:
    """Refuse sparse formats that lose stored zeros, and bring a tensor to the CPU unless it can stay."""
    if params.metric == "precomputed" and issparse(X) and X.format not in ("csr", "csc", "coo", "lil"):
        raise TypeError(
            f"The sparse {X.format} format is not supported due to its handling of explicit zeros."
        )
    # Only the GPU index can read a tensor on a card, and scaling comes before it.
    stays = params.device == "cuda" and params.scale == "none" and getattr(X, "is_cuda", False)
    return X if stays else on_host(X)


def _fit(kind: Kind, params: Params, columns: Columns, rows: Any, targets: Targets) -> Predictor:
    metric, options = effective_metric(params.metric, params.p, params.metric_params)
    algorithm = fit_method(params.algorithm, metric, options, rows, params.given_k)
    encoder = MatrixEncoder(columns, metric, options, algorithm)
    if params.scale != "none":
        if metric in ("precomputed", "haversine"):
            raise ValueError(f"scale={params.scale!r} has no meaning with metric={metric!r}.")
        scaling = learn_scaling(rows, params.scale, targets.sample_weights)
        encoder = replace(encoder, scaling=scaling, unscaled=rows.copy())
    threads = thread_count(params.n_jobs)
    if metric == "precomputed":
        index: Index = PrecomputedIndex(rows)
    else:
        index = build_index(
            encoder.encode(rows, threads), resolve_metric(metric, options), threads, params.device
        )
    return _with_vote(Predictor(kind, params, encoder, index, targets))


def _with_vote(predictor: Predictor) -> Predictor:
    """Choose and check the vote for the predictor's present rows."""
    kind, params, index, targets = predictor.kind, predictor.params, predictor.index, predictor.targets
    if kind.task is None:
        return predictor
    if kind.by_radius:
        return replace(
            predictor, vote=FittedVote(outlier_labels=outlier_labels(params.outlier_label, targets))
        )
    if targets.sample_weights is not None:
        targets.encoded.require_enough_weight(params.given_k or 1)

    def choose(k: int | None, weighting: Weighting | None) -> Choice:
        most = fewest_stored(index.rows) - 1 if params.metric == "precomputed" else math.inf
        how = params.tie_break, predictor.threads, most, targets.groups
        return choose_rule(index, targets.encoded, scorer_for(params, targets), k, weighting, *how)

    return replace(predictor, vote=plain_vote(params, choose))
