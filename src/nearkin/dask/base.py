"""What the three estimators share: building the sharded index, and turning queries into lazy arrays."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple, Self

import dask.array as da
import numpy as np
import pandas as pd
from dask import delayed
from distributed import get_client
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from nearkin.dask.blocks import Blocks, BlockSlice, as_collection, row_blocks, split_evenly
from nearkin.dask.neighbor_lists import Queries
from nearkin.dask.pairing import paired_blocks
from nearkin.dask.row_order import reordering_steps
from nearkin.dask.search import nearest
from nearkin.dask.shard import Shard, ShardSettings
from nearkin.dask.training import build_index, read_blocks
from nearkin.dask.training_blocks import BlockSummary, read_rows, read_training_block
from nearkin.estimators._compat import check_params
from nearkin.metrics import CompiledMetric, resolve_metric
from nearkin.predictors.metric_options import effective_metric
from nearkin.predictors.params import KINDS, Kind
from nearkin.runtime.warn import warn
from nearkin.tables.encoding.scaling import learn_scaling

_MAX_NEIGHBORS_PER_TASK = 1 << 20
# A smaller task is not worth scheduling: this many queries, or as many as compare this many values.
_MIN_QUERIES_PER_TASK, _MIN_VALUES_PER_TASK = 2000, 1 << 31


class QueryTask(NamedTuple):
    """One block of queries, and the shards that will answer it."""

    queries: Any  # a Delayed `Queries`
    size: float  # NaN if unknown
    shards: Sequence[Any]


@dataclass(repr=False, eq=False, kw_only=True)
class ClusterSearch(BaseEstimator):
    """Holds the search parameters, fits the index and answers `kneighbors`."""

    _local_class: ClassVar[Any]  # the local estimator with the same parameters

    n_neighbors: Any = 5
    algorithm: str = "auto"
    leaf_size: int = 30
    metric: Any = "minkowski"
    p: float | None = 2
    metric_params: dict[str, Any] | None = None
    n_jobs: int | None = None
    scale: str = "none"
    device: str = "cpu"

    @property
    def _kind(self) -> Kind:
        return KINDS[self._local_class.__name__]

    def _refit(self, *data: Any) -> Self:
        """Fit a new estimator and take over its state, so that a failed fit changes nothing."""
        params = self.get_params(deep=False)
        check_params(self._local_class(**params))
        fitted = type(self)(**params)
        fitted._fit(*data)
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.__dict__.update(vars(fitted))
        return self

    def _fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> None:
        if self.device != "cpu" or self.metric == "precomputed":
            raise ValueError('nearkin.dask takes neither a device other than "cpu" nor metric="precomputed".')
        if self.scale != "none" and self.metric == "haversine":
            raise ValueError(f"scale={self.scale!r} has no meaning with metric='haversine'.")
        try:
            self._client = get_client()
        except ValueError:
            raise ValueError("nearkin.dask needs a cluster. First make a distributed.Client.") from None
        self.effective_metric_, self.effective_metric_params_ = effective_metric(
            self.metric, self.p, self.metric_params
        )
        metric = resolve_metric(self.effective_metric_, self.effective_metric_params_)
        X = self._check_columns(X, reset=True)
        self._has_row_order = not reordering_steps(X)
        read = partial(read_training_block, self._kind, metric, self.scale)
        blocks, summaries = read_blocks(self._client, paired_blocks(self._client, X, y, sample_weight), read)
        self.n_samples_fit_ = sum(summary.size for summary in summaries)
        self.n_features_in_ = summaries[0].scaling_rows.shape[1]
        class_weights, class_codes = self._fit_targets(summaries)
        scaling = None
        if self.scale != "none":
            rows = np.vstack([summary.scaling_rows for summary in summaries])
            scaling = learn_scaling(rows, self.scale, np.repeat([it.total_weight / 2 for it in summaries], 2))
        settings = ShardSettings(metric, scaling, class_weights)
        self._index = build_index(self._client, blocks, summaries, settings, class_codes)

    def _fit_targets(self, summaries: list[BlockSummary]) -> tuple[Any, list[Any]]:
        """Return the class weights, and for each block the model's codes for its labels."""
        return None, [None] * len(summaries)

    def _check_columns(self, X: Any, reset: bool) -> Any:
        """Check the number and names of the columns, where they are known. Return X as a Dask collection."""
        table = as_collection(X)
        if table.ndim != 2:
            raise ValueError(f"Expected 2D array, got {table.ndim}D array instead. X needs rows and columns.")
        if hasattr(X, "columns"):
            validate_data(self, pd.DataFrame(columns=X.columns), reset=reset, skip_check_array=True)
        elif not math.isnan(table.shape[1]):
            validate_data(self, np.empty((0, table.shape[1])), reset=reset, skip_check_array=True)
        return table

    def _query_blocks(self, X: Any) -> Blocks | None:
        """Check the queries of a method that answers row by row. None stands for the training rows."""
        check_is_fitted(self)
        if X is None:
            warn_of_row_order(self._has_row_order, "the training rows")
            return None
        X = self._check_columns(X, reset=False)
        warn_of_row_order(not reordering_steps(X), "the rows of X")
        return row_blocks(X)

    def _query_tasks(self, blocks: Blocks | None, k: int) -> list[QueryTask]:
        """Split the queries into tasks, and deal those out among the replicas of the index."""
        settings, replicas, row_ranges = self._index
        sizes = [it.stop - it.start for it in row_ranges] if blocks is None else blocks.sizes
        tasks = []
        for part, shards in zip(split_evenly(sizes, self._queries_per_task(sum(sizes), k)), cycle(replicas)):
            if blocks is None:
                first, _, shard = row_ranges[part.block]
                rows = delayed(np.arange)(first + part.start, first + part.stop)
                queries = delayed(Shard.leave_one_out_queries)(shards[shard], rows)
            else:
                block = blocks.delayed[part.block]
                if part.size < sizes[part.block]:
                    block = delayed(_slice_rows)(block, part.start, part.stop)
                queries = delayed(partial(_read_queries, self._kind, settings, part))(block)
            tasks.append(QueryTask(queries, part.size, shards))
        return tasks

    def _queries_per_task(self, n_queries: float, k: int) -> int:
        """Give each replica a share of `n_queries` (NaN if unknown), within the limits on a task's size."""
        fewest = min(
            _MIN_QUERIES_PER_TASK, _MIN_VALUES_PER_TASK / (self.n_samples_fit_ * self.n_features_in_)
        )
        if not isinstance(self._index.settings.metric, CompiledMetric):  # so slow that any split pays
            fewest = 1
        share = max(n_queries / len(self._index.replicas), fewest)
        return math.ceil(np.fmin(_MAX_NEIGHBORS_PER_TASK / (k + 1), share))

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Find each query's nearest training rows, sorted by distance and then by row.

        Parameters
        ----------
        X : Dask array or data frame, or array-like, of shape (n_queries, n_features), or None
            None queries every training row, and leaves the row itself out.
        n_neighbors : int, default: the estimator's
        return_distance : bool, default=True

        Returns
        -------
        distances : lazy Dask array of shape (n_queries, n_neighbors), if `return_distance`
        rows : lazy Dask array of the same shape
            Positions in the training set, counted from 0 through all partitions.
        """
        blocks = self._query_blocks(X)
        warn_of_row_order(self._has_row_order, "the training rows")
        k, available = (
            self.n_neighbors if n_neighbors is None else n_neighbors,
            self.n_samples_fit_ - (X is None),
        )
        if n_neighbors is None and k == "auto":  # with sample weights, the chosen k may exceed the rows
            k = max(1, min(self.n_neighbors_, available))
        if not isinstance(k, int | np.integer) or not 1 <= k <= available:
            raise ValueError(f"n_neighbors must be a whole number from 1 to {available}, not {k!r}.")
        tasks = self._query_tasks(blocks, int(k))
        lists = [nearest(task.shards, task.queries, int(k)) for task in tasks]
        rows = stack_results(tasks, lists, attrgetter("rows"), np.empty((0, k), np.int64))
        distances = stack_results(tasks, lists, attrgetter("distances"), np.empty((0, k)))
        return (distances, rows) if return_distance else rows

    def __sklearn_is_fitted__(self) -> bool:
        return "_index" in vars(self)

    def __getstate__(self) -> Any:
        if self.__sklearn_is_fitted__():
            raise TypeError("A fitted nearkin.dask model cannot be saved: its rows lie on the workers.")
        return super().__getstate__()


def warn_of_row_order(is_fixed: bool, rows: str) -> None:
    """A result by position follows its own input, which other selections from the same frame may not."""
    if not is_fixed:
        warn(
            f"The result follows the order of {rows} alone. After a merge, shuffle, sort, groupby or sample, "
            "Dask may give the frame's other columns in another order. To set the result beside them, run "
            "`frame = frame.persist()` before you select any."
        )


def stack_results(
    tasks: list[QueryTask], results: list[Any], extract: Callable[[Any], np.ndarray], meta: np.ndarray
) -> da.Array:
    """Stack `extract(result)` of each task into a Dask array, with the dtype and columns of `meta`."""
    return da.concatenate(
        [
            da.from_delayed(delayed(extract)(result), (task.size, *meta.shape[1:]), meta=meta)
            for task, result in zip(tasks, results, strict=True)
        ]
    )


def _slice_rows(block: Any, start: int, stop: int) -> Any:
    return getattr(block, "iloc", block)[start:stop]


def _read_queries(kind: Kind, settings: ShardSettings, part: BlockSlice, block: Any) -> Queries:
    name = f"block {part.block} of the queries" + (f" from row {part.start}" if part.start else "")
    return Queries(
        settings.scaled(read_rows(kind, settings.metric, settings.scaling is not None, block, name))
    )
