"""An index of images: the engine draws up a short list, and a distance that forgives deformation ranks it."""

from typing import Any

import numpy as np

from nearkin.images.distortion import distortion_map, distortions
from nearkin.images.features import Features, Settings, describe
from nearkin.metrics import Metric, resolve_metric
from nearkin.runtime.progress import watching
from nearkin.runtime.threads import run_tasks, spans
from nearkin.search import build_index
from nearkin.search.index import Index, Matches, Neighbors, Visitor, ragged_range

SHORT_LIST = 64
_BATCH_QUERIES = 16_384
_BATCH_MATCHES = 1 << 21
_TASK_PAIRS = 8192
_USUAL_DISTORTION = 2e6  # between handwritten neighbours. These two bring the distances to one scale.
_USUAL_SUMMARY_GAP = 120.0  # squared, for each byte
_PROBES, _VISITORS = 20_000, 6
_CROWDING_POWER = 0.2


class _Distortion(Metric):
    name = "distortion"


def find_copies(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct image's first row, in an order set by pixels alone, and each row's place in that."""
    rows = np.ascontiguousarray(images).reshape(len(images), -1)
    _, firsts, groups = np.unique(
        rows.view(f"V{rows.shape[1]}").ravel(), return_index=True, return_inverse=True
    )
    return firsts, groups


class ImageIndex(Index):
    """Searches (n, height, width, channels) bytes. Queries are such images, flattened.

    Rows that miss a query's short list are at an infinite distance from it. Copies of an image take one
    place on the list, and the order of the rows never decides who gets on it.
    """

    def __init__(
        self,
        images: np.ndarray,
        settings: Settings,
        crowding: np.ndarray | None = None,
        short_list: int = SHORT_LIST,
        threads: int = 1,
    ) -> None:
        super().__init__(images.reshape(len(images), -1), _Distortion())
        self.images, self.settings, self.short_list = images, settings, short_list
        firsts, self.groups = find_copies(images)
        self._members, self._copies = np.argsort(self.groups, kind="stable"), np.bincount(self.groups)
        self._starts = np.cumsum(self._copies) - self._copies
        self._features = describe(images[firsts], settings, threads)
        self._engine = build_index(self._features.summaries, resolve_metric("sqeuclidean"), threads)
        self.crowding = np.ones(len(firsts)) if crowding is None else crowding
        self._distortion_weight = settings.distortion / _USUAL_DISTORTION
        self._summary_weight = (1 - settings.distortion) / (_USUAL_SUMMARY_GAP * self._engine.shape[1])

    def __reduce__(self) -> tuple[Any, ...]:
        return ImageIndex, (self.images, self.settings, self.crowding, self.short_list)

    def learn_crowding(self, random: np.random.Generator, threads: int) -> None:
        """Lengthen distances to images that match many others easily, and shorten those to rare shapes."""
        summaries, slopes = self._features
        count = len(summaries)
        if count <= 2 * _VISITORS:
            return
        probes = np.sort(random.permutation(count)[:_PROBES])
        with watching(lambda _: None):
            found = build_index(summaries[probes], self._engine.metric, threads).nearest(
                summaries, _VISITORS + 1, threads
            )
        # The nearest is the image itself, if that is among the probes.
        itself = (probes[found.rows[:, :1]] == np.arange(count)[:, None]).astype(np.intp)
        gaps, visitors = (np.take_along_axis(part, np.arange(_VISITORS) + itself, axis=1) for part in found)
        usual = self._summary_weight * gaps.sum(axis=1)

        def add_distortions(span: slice) -> None:
            hosts = np.repeat(np.arange(span.start, span.stop), _VISITORS)[:, None]
            costs = distortions(slopes[probes[visitors[span].ravel()]], slopes, hosts)
            usual[span] += self._distortion_weight * costs.reshape(-1, _VISITORS).sum(axis=1)

        if self.settings.distortion:
            run_tasks(add_distortions, spans(count, 64), threads)
        if middle := np.median(usual):
            self.crowding = np.clip(usual / middle, 1 / 16, 16) ** -_CROWDING_POWER

    def gap_maps(self, query: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
        """Where a query differs from some rows: (rows, side, side) maps that sum to the squared distances."""
        asked, groups, cells = self._describe(query[None], 1), self.groups[rows], self.settings.cells
        gaps = np.square(self._features.summaries[groups].astype(np.float64) - asked.summaries)
        maps = [self._summary_weight * gaps.reshape(len(rows), cells, cells, -1).sum(axis=3)]
        if self.settings.distortion:
            costs = [distortion_map(asked.slopes[0], self._features.slopes[group]) for group in groups]
            maps.append(self._distortion_weight * np.array(costs))
        return [part * self.crowding[groups, None, None] for part in maps]

    def _describe(self, queries: np.ndarray, threads: int) -> Features:
        return describe(queries.reshape(-1, *self.images.shape[1:]), self.settings, threads)

    def _short_lists(self, queries: np.ndarray, threads: int) -> Neighbors:
        """The distinct images on each query's list, by their final distance."""
        asked = self._describe(queries, threads)
        length = min(self.short_list, len(self.crowding))
        distances, groups = self._engine.nearest(asked.summaries, length, threads)

        def rank(span: slice) -> None:
            squared = self._summary_weight * distances[span]
            if self.settings.distortion:
                costs = distortions(asked.slopes[span], self._features.slopes, groups[span])
                squared += self._distortion_weight * costs
            squared *= self.crowding[groups[span]]
            order = np.argsort(squared, axis=1, kind="stable")
            distances[span] = np.sqrt(np.take_along_axis(squared, order, axis=1))
            groups[span] = np.take_along_axis(groups[span], order, axis=1)

        run_tasks(rank, spans(len(queries), max(1, _TASK_PAIRS // length)), threads)
        return Neighbors(distances, groups)

    def _spell_out(self, lists: Neighbors, counts: np.ndarray) -> Matches:
        """Replace each distinct image by the first `counts` of its rows."""
        rows = self._members[ragged_range(self._starts[lists.rows].ravel(), counts.ravel())]
        offsets = np.concatenate(([0], np.cumsum(counts.sum(axis=1))))
        found = Matches(offsets, np.repeat(lists.distances, counts.ravel()), rows)
        if (np.diff(lists.distances) == 0).any():
            return found._replace(rows=rows[np.lexsort((rows, found.distances, found.owners()))])
        return found

    def _nearest(self, queries: np.ndarray, k: int, threads: int) -> Neighbors:
        nearest = Neighbors(np.full((len(queries), k), np.inf), np.full((len(queries), k), -1))
        for span in spans(len(queries), _BATCH_QUERIES):
            lists = self._short_lists(queries[span], threads)
            counts = np.minimum(self._copies[lists.rows], k)
            filling = np.cumsum(counts, axis=1) - counts < k
            last = np.where(filling, lists.distances, 0).max(axis=1, keepdims=True)
            found = self._spell_out(lists, counts * (lists.distances <= last))
            owners = found.owners()
            ranks = np.arange(len(owners)) - found.offsets[owners]
            places = span.start + owners[ranks < k], ranks[ranks < k]
            nearest.distances[places], nearest.rows[places] = (
                found.distances[ranks < k],
                found.rows[ranks < k],
            )
        return nearest

    def _visit(self, queries: np.ndarray, radii: np.ndarray, visit: Visitor, threads: int) -> None:
        longest = np.sort(self._copies)[-self.short_list :].sum()
        for span in spans(len(queries), int(np.clip(_BATCH_MATCHES // longest, 1, _BATCH_QUERIES))):
            lists = self._short_lists(queries[span], threads)
            counts = self._copies[lists.rows] * (lists.distances <= radii[span, None])
            visit(np.arange(span.start, span.stop), self._spell_out(lists, counts))
