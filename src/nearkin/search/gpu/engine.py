"""Answers an index's questions on the card, in batches of queries and, if need be, shards of rows."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from nearkin.metrics import CompiledMetric
from nearkin.runtime.progress import advance
from nearkin.runtime.threads import allowed_cores, spans
from nearkin.search.gpu.distances import Limits, Points, Table, as_points
from nearkin.search.gpu.shard import WORK_ITEMS, Search, Shard, bytes_per_row
from nearkin.search.gpu.transfer import admit, download, readable, to_host, upload
from nearkin.search.index import Matches, Neighbors, Visitor
from nearkin.search.values import accept_queries, accept_rows

_ANY_ROW = torch.iinfo(torch.int64).max
_BATCH_QUERIES = 1 << 15
_BATCH_MATCHES = 1 << 23
_EXPECTED_MATCHES = 256  # a first guess at the rows within a radius
_GROWTH, _GROWTH_FOR_MANY = 8, 3
_SHARD_ROWS = 1 << 30  # the kernels count a shard's rows in int32
_MEMORY_SHARE = 0.6  # of what is free; the rest is for the search's work, and for others

_locks: dict[torch.device, threading.RLock] = {}


def _free_bytes(device: torch.device) -> int:
    if device.type == "cpu":
        return 1 << 32
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


class Engine:
    """Keeps the rows on the card if they fit, and otherwise on the host, to send them shard by shard."""

    def __init__(self, rows: Any, metric: CompiledMetric, device: torch.device) -> None:
        self.metric, self.device = metric, device
        rows = readable(rows, metric)
        if rows.ndim != 2 or 0 in rows.shape:
            accept_rows(np.broadcast_to(0, rows.shape), metric)
        count, self.width = self.shape = tuple(rows.shape)
        fitting = _MEMORY_SHARE * _free_bytes(device) // bytes_per_row(self.width, rows.itemsize, metric.name)
        self.spans = spans(count, int(np.clip(fitting, 1, _SHARD_ROWS)))
        self.resident = None
        with self._on_card():
            if len(self.spans) == 1:
                self.resident = Shard(admit(rows, self.spans[0], metric, device), 0, metric.name)
            else:
                self.streamed = accept_rows(to_host(rows), metric, allowed_cores())
                metric.facts(self.streamed)  # refuses rows too short for a direction

    def host_rows(self) -> np.ndarray:
        return self.streamed if self.resident is None else download(self.resident.points.coordinates)

    def accept(self, queries: Any) -> Any:
        """Check the queries' form. Their values are checked a batch at a time, on the card."""
        queries = readable(queries, self.metric)
        if queries.shape[1:] != self.shape[1:]:
            accept_queries(np.broadcast_to(0, queries.shape), np.empty((0, self.width)), self.metric)
        return queries

    def nearest(self, queries: Any, k: int) -> Neighbors:
        found = Neighbors.empty(len(queries), k)
        for batch in spans(len(queries), self._batch_size(k)):
            with self._on_card():
                distances, rows = self._nearest(self._points(queries, batch), k)
                download(distances, found.distances[batch])
                download(rows, found.rows[batch])
            advance(len(rows))
        return found

    def _nearest(self, queries: Points, k: int) -> tuple[torch.Tensor, torch.Tensor]:
        """The k nearest among the rows seen so far set the limit for several times as many more."""
        distances = queries.factors.new_full((len(queries.factors), k), torch.inf)
        rows = torch.full_like(distances, _ANY_ROW, dtype=torch.int64)
        search = Search(queries, Limits(distances[:, -1].clone(), rows[:, -1].clone()))
        for shard in self._shards():
            for table in _staged(shard, search, k):
                _merge(distances, rows, table)
                search.limits.distances.copy_(distances[:, -1])
                search.limits.rows.copy_(rows[:, -1])
            del shard  # before the next one comes
        return distances, rows

    def visit(self, queries: Any, radii: np.ndarray, visit: Visitor) -> None:
        """The batch shrinks while its matches are too many to hold, and grows back when they are few."""
        done, size = 0, self._batch_size(1)
        while done < len(queries):
            batch = slice(done, min(done + size, len(queries)))
            with self._on_card():
                found = self._within(self._points(queries, batch), radii[batch])
            if found is None:
                size = max(1, (batch.stop - done) // 4)
                continue
            visit(np.arange(done, batch.stop), found)
            done = batch.stop
            if len(found.rows) < _BATCH_MATCHES // 4:
                size = min(2 * size, self._batch_size(1))

    def _within(self, queries: Points, radii: np.ndarray) -> Matches | None:
        limits = upload(radii, self.device)
        search = Search(queries, Limits(limits, torch.full_like(limits, _ANY_ROW, dtype=torch.int64)))
        parts, total = [(search.limits.rows[:0], limits[:0], search.limits.rows[:0])], 0
        for shard in self._shards():
            for table in shard.sift(search, slice(0, len(shard)), _EXPECTED_MATCHES):
                places = torch.arange(table.rows.shape[1], device=self.device)
                lines, columns = (places < table.counts[:, None]).nonzero(as_tuple=True)
                parts.append(
                    (table.queries[lines], table.distances[lines, columns], table.rows[lines, columns])
                )
                total += len(lines)
                if total > _BATCH_MATCHES and len(radii) > 1:
                    return None
            del shard
        owners, distances, rows = (torch.cat(part) for part in zip(*parts, strict=True))
        order = _ranking(owners, distances, rows)
        offsets = torch.searchsorted(owners[order], torch.arange(len(radii) + 1, device=self.device))
        return Matches(download(offsets), download(distances[order]), download(rows[order]))

    def _points(self, queries: Any, batch: slice) -> Points:
        return as_points(admit(queries, batch, self.metric, self.device).double(), self.metric.name)

    def _batch_size(self, k: int) -> int:
        return max(1, min(_BATCH_QUERIES, WORK_ITEMS // max(self.width, 2 * k)))

    def _shards(self) -> Iterator[Shard]:
        if self.resident is not None:
            yield self.resident
            return
        for span in self.spans:
            yield Shard(upload(self.streamed[span], self.device), span.start, self.metric.name)

    @contextlib.contextmanager
    def _on_card(self) -> Iterator[None]:
        """Take a turn on our card, which need not be the thread's current one.

        Turns keep the working memory of many threads to that of one, and Triton loads kernels unguarded.
        """
        with _locks.setdefault(self.device, threading.RLock()):
            if self.device.type == "cpu":
                yield
                return
            with torch.cuda.device(self.device):
                yield
                torch.cuda.current_stream().synchronize()  # the next turn may be on another stream


def _staged(shard: Shard, search: Search, k: int) -> Iterator[Table]:
    """Search spans that grow by a factor g. As the order is random, each brings k(g - 1) rows a query."""
    # A stage has a fixed cost, and one for each row that it brings.
    growth = _GROWTH if k <= 32 else _GROWTH_FOR_MANY
    stops = [len(shard)]
    while stops[-1] > growth * k:
        stops.append(-(-stops[-1] // growth))
    start = stops.pop()
    yield from shard.measure_all(search, slice(0, start))
    for stop in reversed(stops):
        yield from shard.sift(search, slice(start, stop), k * (growth - 1))
        start = stop


def _merge(distances: torch.Tensor, rows: torch.Tensor, table: Table) -> None:
    """Put a table's rows among the nearest so far."""
    columns, k = int(table.counts.max()), rows.shape[1]
    if columns:
        both_distances = torch.cat((distances[table.queries], table.distances[:, :columns]), 1)
        both_rows = torch.cat((rows[table.queries], table.rows[:, :columns]), 1)
        order = _ranking(both_distances, both_rows)[:, :k]
        distances[table.queries] = both_distances.gather(1, order)
        rows[table.queries] = both_rows.gather(1, order)


def _ranking(*keys: torch.Tensor) -> torch.Tensor:
    """Sort along the last dimension by the first key, then by the next."""
    order = keys[-1].argsort(dim=-1)
    for key in keys[-2::-1]:
        order = order.gather(-1, key.gather(-1, order).argsort(dim=-1, stable=True))
    return order
