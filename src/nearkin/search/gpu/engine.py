"""Runs k-nearest and radius searches on the GPU, in batches of queries and, if need be, shards of rows."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from nearkin.metrics import CompiledMetric
from nearkin.runtime.progress import advance
from nearkin.runtime.threads import allowed_cores, spans
from nearkin.search.eligibility import Eligibility, keys_allow
from nearkin.search.gpu.distances import DevicePoints, FoundRows, Limits, as_points
from nearkin.search.gpu.shard import WORK_ITEMS, DeviceSearch, DeviceShard, bytes_per_row
from nearkin.search.gpu.transfer import download, readable, to_host, upload, upload_checked
from nearkin.search.index import Matches, Neighbors, Visitor
from nearkin.search.values import accept_queries, accept_rows

_ANY_ROW = torch.iinfo(torch.int64).max  # as a limit's row, it lets every tie pass
_BATCH_QUERIES = 1 << 15
_BATCH_MATCHES = 1 << 23
_EXPECTED_MATCHES = 256  # a first guess at the rows within a radius
_GROWTH, _GROWTH_FOR_LARGE_K = 8, 3  # of the rows searched, from one stage to the next
_SHARD_ROWS = 1 << 30  # the kernels count a shard's rows in int32
_MEMORY_SHARE = 0.6  # of what is free; the rest is for the search's work, and for others

_locks: dict[torch.device, threading.RLock] = {}


def _free_bytes(device: torch.device) -> int:
    if device.type == "cpu":
        return 1 << 32
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


class Engine:
    """Keeps the rows on the GPU if they fit, and otherwise on the host, to send them shard by shard."""

    def __init__(self, rows: Any, metric: CompiledMetric, device: torch.device) -> None:
        self.metric, self.device = metric, device
        rows = readable(rows, metric)
        if rows.ndim != 2 or 0 in rows.shape:
            accept_rows(np.broadcast_to(0, rows.shape), metric)
        count, self.width = self.shape = tuple(rows.shape)
        rows_that_fit = (
            _MEMORY_SHARE * _free_bytes(device) // bytes_per_row(self.width, rows.itemsize, metric.name)
        )
        self.spans = spans(count, int(np.clip(rows_that_fit, 1, _SHARD_ROWS)))
        self.resident = None
        with self._locked_device():
            if len(self.spans) == 1:
                self.resident = DeviceShard(
                    upload_checked(rows, self.spans[0], metric, device), 0, metric.name
                )
            else:
                self.streamed = accept_rows(to_host(rows), metric, allowed_cores())
                # For cosine, refuses a row whose norm is too small to invert.
                metric.row_statistics(self.streamed)

    def host_rows(self) -> np.ndarray:
        return self.streamed if self.resident is None else download(self.resident.points.coordinates)

    def accept(self, queries: Any) -> Any:
        """Check the queries' shape and type. Their values are checked a batch at a time, on the GPU."""
        queries = readable(queries, self.metric)
        if queries.shape[1:] != self.shape[1:]:
            accept_queries(np.broadcast_to(0, queries.shape), np.empty((0, self.width)), self.metric)
        return queries

    def nearest(self, queries: Any, k: int, eligibility: Eligibility | None) -> Neighbors:
        found = Neighbors.empty(len(queries), k)
        for batch in spans(len(queries), self._batch_size(k)):
            with self._locked_device():
                keys = (eligibility.rows, eligibility.queries[batch]) if eligibility else ()
                on_device = [upload(part, self.device) for part in keys]
                distances, rows = self._nearest(self._points(queries, batch), k, on_device)
                download(distances, found.distances[batch])
                download(rows, found.rows[batch])
            advance(len(rows))
        return found

    def _nearest(
        self, queries: DevicePoints, k: int, keys: list[torch.Tensor]
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Search in stages. After each, a query's k-th nearest row so far becomes its limit.

        In a filtered search, `keys` holds those of the rows and those of the queries.
        """
        distances = queries.factors.new_full((len(queries.factors), k), torch.inf)
        rows = torch.full_like(distances, _ANY_ROW, dtype=torch.int64)
        search = DeviceSearch(queries, Limits(distances[:, -1].clone(), rows[:, -1].clone()))
        for shard in self._shards():
            for found_rows in _search_in_stages(shard, search, k):
                if keys:
                    allowed = keys_allow(keys[0][found_rows.rows], keys[1][found_rows.queries, None])
                    found_rows.distances.masked_fill_(~allowed, torch.inf)
                _merge(distances, rows, found_rows)
                search.limits.distances.copy_(distances[:, -1])
                search.limits.rows.copy_(rows[:, -1])
            del shard  # frees its memory before the next one is uploaded
        return distances, rows.masked_fill_(distances == torch.inf, -1)

    def visit(self, queries: Any, radii: np.ndarray, visit: Visitor) -> None:
        """Pass the rows within each query's radius to `visit`, in batches that fit in memory."""
        done, size = 0, self._batch_size(1)
        while done < len(queries):
            batch = slice(done, min(done + size, len(queries)))
            with self._locked_device():
                found = self._within(self._points(queries, batch), radii[batch])
            if found is None:
                size = max(1, (batch.stop - done) // 4)
                continue
            visit(np.arange(done, batch.stop), found)
            done = batch.stop
            if len(found.rows) < _BATCH_MATCHES // 4:
                size = min(2 * size, self._batch_size(1))

    def _within(self, queries: DevicePoints, radii: np.ndarray) -> Matches | None:
        """Find the rows within the radii. Returns None if they are too many for one batch."""
        limits = upload(radii, self.device)
        search = DeviceSearch(queries, Limits(limits, torch.full_like(limits, _ANY_ROW, dtype=torch.int64)))
        parts, total = [(search.limits.rows[:0], limits[:0], search.limits.rows[:0])], 0
        for shard in self._shards():
            for found_rows in shard.filter_and_verify(search, slice(0, len(shard)), _EXPECTED_MATCHES):
                positions = torch.arange(found_rows.rows.shape[1], device=self.device)
                slots, columns = (positions < found_rows.counts[:, None]).nonzero(as_tuple=True)
                parts.append(
                    (
                        found_rows.queries[slots],
                        found_rows.distances[slots, columns],
                        found_rows.rows[slots, columns],
                    )
                )
                total += len(slots)
                if total > _BATCH_MATCHES and len(radii) > 1:
                    return None
            del shard
        query_indices, distances, rows = (torch.cat(part) for part in zip(*parts, strict=True))
        order = _lexsort(query_indices, distances, rows)
        offsets = torch.searchsorted(query_indices[order], torch.arange(len(radii) + 1, device=self.device))
        return Matches(download(offsets), download(distances[order]), download(rows[order]))

    def _points(self, queries: Any, batch: slice) -> DevicePoints:
        return as_points(upload_checked(queries, batch, self.metric, self.device).double(), self.metric.name)

    def _batch_size(self, k: int) -> int:
        return max(1, min(_BATCH_QUERIES, WORK_ITEMS // max(self.width, 2 * k)))

    def _shards(self) -> Iterator[DeviceShard]:
        if self.resident is not None:
            yield self.resident
            return
        for span in self.spans:
            yield DeviceShard(upload(self.streamed[span], self.device), span.start, self.metric.name)

    @contextlib.contextmanager
    def _locked_device(self) -> Iterator[None]:
        """Lock this engine's GPU, and make it the thread's current device.

        With the lock, many threads need the working memory of one. Triton's loading of kernels needs it too.
        """
        with _locks.setdefault(self.device, threading.RLock()):
            if self.device.type == "cpu":
                yield
                return
            with torch.cuda.device(self.device):
                yield
                torch.cuda.current_stream().synchronize()  # the next holder may use another stream


def _search_in_stages(shard: DeviceShard, search: DeviceSearch, k: int) -> Iterator[FoundRows]:
    """Search a shard in stages, each of which multiplies the rows seen by a factor g.

    The rows are shuffled, so a stage finds about k(g - 1) rows within each query's limit.
    """
    # A larger g saves stages, but verifies more rows.
    growth = _GROWTH if k <= 32 else _GROWTH_FOR_LARGE_K
    stops = [len(shard)]
    while stops[-1] > growth * k:
        stops.append(-(-stops[-1] // growth))
    start = stops.pop()
    yield from shard.measure_all(search, slice(0, start))
    for stop in reversed(stops):
        yield from shard.filter_and_verify(search, slice(start, stop), k * (growth - 1))
        start = stop


def _merge(distances: torch.Tensor, rows: torch.Tensor, found_rows: FoundRows) -> None:
    """Merge newly found rows into each query's k nearest so far, in place."""
    columns, k = int(found_rows.counts.max()), rows.shape[1]
    if columns:
        both_distances = torch.cat((distances[found_rows.queries], found_rows.distances[:, :columns]), 1)
        both_rows = torch.cat((rows[found_rows.queries], found_rows.rows[:, :columns]), 1)
        order = _lexsort(both_distances, both_rows)[:, :k]
        distances[found_rows.queries] = both_distances.gather(1, order)
        rows[found_rows.queries] = both_rows.gather(1, order)


def _lexsort(*keys: torch.Tensor) -> torch.Tensor:
    """The order that sorts the last dimension lexicographically, by the first key and then the next."""
    order = keys[-1].argsort(dim=-1)
    for key in keys[-2::-1]:
        order = order.gather(-1, key.gather(-1, order).argsort(dim=-1, stable=True))
    return order
