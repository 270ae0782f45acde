"""An index of images: an exact search of summaries gives a shortlist, which the distortion model re-ranks."""

from typing import Any

import numpy as np

from nearkin.images.canvas import TASK_IMAGES
from nearkin.images.distortion import distortion_map, distortions
from nearkin.images.features import Features, Settings, describe
from nearkin.metrics import Metric, resolve_metric
from nearkin.runtime.progress import unreported
from nearkin.runtime.threads import run_tasks, spans
from nearkin.search import build_index, find_duplicates
from nearkin.search.eligibility import Eligibility
from nearkin.search.eligible_members import Groups, nearest_members
from nearkin.search.index import Index, Matches, Neighbors, Visitor, offsets_of, ragged_range

SHORT_LIST = 64
MOST_VOTERS = SHORT_LIST * 3 // 4  # the largest k, which leaves the re-ranking something to choose
_FEW_IMAGES = 10_000  # among so few, a list of half the length is as accurate
_BATCH_QUERIES = 16_384  # their gradients take 40 MB
_BATCH_MATCHES = 1 << 21
# An image's hubness is measured by its distance from its few nearest among a sample of the images.
_HUBNESS_SAMPLE, _HUBNESS_NEIGHBOURS = 20_000, 6
_HUBNESS_POWER = 0.2  # a power of 1 would make that distance equal for all images, which overcorrects


class _Distortion(Metric):
    name = "distortion"


def index_summaries(summaries: np.ndarray, threads: int) -> Index:
    return build_index(summaries, resolve_metric("sqeuclidean"), threads)


class ImageIndex(Index):
    """Searches (n, height, width, channels) bytes. Queries are such images, flattened.

    Rows that miss a query's shortlist are at an infinite distance from it. Duplicates form one of `groups`,
    and take one entry of the list, so the order of the rows never decides which get on it. `hubness` has a
    factor on the squared distances to each distinct image. In a filtered search, a list holds only images
    that have an eligible row.
    """

    _subset_cost = None

    def __init__(
        self,
        images: np.ndarray,
        settings: Settings,
        hubness: np.ndarray | None = None,
        short_list: int = SHORT_LIST,
        threads: int = 1,
    ) -> None:
        super().__init__(images.reshape(len(images), -1), _Distortion())
        self.images, self.settings, self.short_list = images, settings, short_list
        firsts, self.groups = find_duplicates(images, ordered=True)
        self._members, self._group_sizes = np.argsort(self.groups, kind="stable"), np.bincount(self.groups)
        self._starts = np.cumsum(self._group_sizes) - self._group_sizes
        self._rows_by_image = Groups(self._members, offsets_of(self._group_sizes))
        self._features = describe(images[firsts], settings, threads)
        self._engine = index_summaries(self._features.summaries, threads)
        self.hubness = np.ones(len(firsts)) if hubness is None else hubness
        self._neighbors = np.empty((0, 0), np.intp)  # of each distinct image, set by `learn_hubness`

    def __reduce__(self) -> tuple[Any, ...]:
        return ImageIndex, (self.images, self.settings, self.hubness, self.short_list)

    def learn_hubness(self, random: np.random.Generator, threads: int) -> None:
        """Reduce hubness by local scaling: lengthen distances to images that are near many others."""
        summaries, gradients = self._features
        count = len(summaries)
        if count <= 2 * _HUBNESS_NEIGHBOURS:
            return
        sample = np.sort(random.permutation(count)[:_HUBNESS_SAMPLE])
        with unreported():
            found = index_summaries(summaries[sample], threads).nearest(
                summaries, _HUBNESS_NEIGHBOURS + 1, threads
            )
        # The nearest is the image itself, if that is in the sample.
        itself = (sample[found.rows[:, :1]] == np.arange(count)[:, None]).astype(np.intp)
        squared_errors, neighbors = (
            np.take_along_axis(part, np.arange(_HUBNESS_NEIGHBOURS) + itself, axis=1) for part in found
        )
        self._neighbors, costs = sample[neighbors], np.zeros(count)

        def add_distortions(span: slice) -> None:
            images = np.repeat(np.arange(span.start, span.stop), _HUBNESS_NEIGHBOURS)[:, None]
            their_neighbors = gradients[self._neighbors[span].ravel()]
            costs[span] = (
                distortions(their_neighbors, gradients, images).reshape(-1, _HUBNESS_NEIGHBOURS).sum(axis=1)
            )

        if self.settings.distortion:
            run_tasks(add_distortions, spans(count, TASK_IMAGES), threads)
        typical = self.settings.blend(squared_errors.sum(axis=1) / summaries.shape[1], costs)
        if median := np.median(typical):
            self.hubness = np.clip(typical / median, 1 / 16, 16) ** -_HUBNESS_POWER

    def near_other_classes(self, labels: np.ndarray) -> np.ndarray:
        """Mark the rows that may have another class among their nearest summaries."""
        if not self._neighbors.size:
            return np.ones(len(labels), bool)
        lows, highs = (
            end.reduceat(labels[self._members], self._starts)[self._neighbors]
            for end in (np.minimum, np.maximum)
        )
        return (lows.min(axis=1)[self.groups] < labels) | (highs.max(axis=1)[self.groups] > labels)

    def difference_maps(self, query: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
        """Where a query differs from some rows: (rows, side, side) maps that sum to the squared distances."""
        features, groups, cells = self._describe(query[None], 1), self.groups[rows], self.settings.cells
        squared_errors = np.square(self._features.summaries[groups].astype(np.float64) - features.summaries)
        maps = [
            self.settings.blend(
                squared_errors.reshape(len(rows), cells, cells, -1).sum(axis=3) / squared_errors.shape[1], 0
            )
        ]
        if self.settings.distortion:
            costs = [
                distortion_map(features.gradients[0], self._features.gradients[group]) for group in groups
            ]
            maps.append(self.settings.blend(0, np.array(costs)))
        return [part * self.hubness[groups, None, None] for part in maps]

    def _describe(self, queries: np.ndarray, threads: int) -> Features:
        return describe(queries.reshape(-1, *self.images.shape[1:]), self.settings, threads)

    def _short_lists(
        self, queries: np.ndarray, threads: int, eligibility: Eligibility | None = None
    ) -> Neighbors:
        """The distinct images on each query's list, by their final distance."""
        features = self._describe(queries, threads)
        length = min(self.short_list, len(self.hubness))
        keys = eligibility and eligibility.grouped(*self._rows_by_image)
        squared_errors, groups = self._engine.nearest(features.summaries, length, threads, keys)
        costs = (
            distortions(features.gradients, self._features.gradients, groups.clip(0), threads)
            if self.settings.distortion
            else 0
        )
        squared = (
            self.settings.blend(squared_errors / features.summaries.shape[1], costs) * self.hubness[groups]
        )
        squared[groups < 0] = np.inf
        order = np.argsort(squared, axis=1)
        return Neighbors(*(np.take_along_axis(part, order, axis=1) for part in (np.sqrt(squared), groups)))

    def _expand(self, lists: Neighbors, counts: np.ndarray) -> Matches:
        """Replace each distinct image by the first `counts` of its duplicates' rows."""
        rows = self._members[ragged_range(self._starts[lists.rows].ravel(), counts.ravel())]
        found = Matches(offsets_of(counts.sum(axis=1)), np.repeat(lists.distances, counts.ravel()), rows)
        if (lists.distances[:, 1:] == lists.distances[:, :-1]).any():
            return found._replace(rows=rows[np.lexsort((rows, found.distances, found.owners()))])
        return found

    def _nearest(
        self, queries: np.ndarray, k: int, threads: int, eligibility: Eligibility | None = None
    ) -> Neighbors:
        found = Neighbors.empty(len(queries), k)
        for span in spans(len(queries), _BATCH_QUERIES):
            keys = eligibility and eligibility.of(span)
            near = self._short_lists(queries[span], threads, keys).filled()
            found.distances[span], found.rows[span] = nearest_members(near, self._rows_by_image, keys, k)
        return found

    def _visit(self, queries: np.ndarray, radii: np.ndarray, visit: Visitor, threads: int) -> None:
        self._visit_eligible(queries, radii, visit, threads, None)

    def _visit_eligible(
        self,
        queries: np.ndarray,
        radii: np.ndarray,
        visit: Visitor,
        threads: int,
        eligibility: Eligibility | None,
    ) -> None:
        longest = np.sort(self._group_sizes)[-self.short_list :].sum()
        for span in spans(len(queries), int(np.clip(_BATCH_MATCHES // longest, 1, _BATCH_QUERIES))):
            keys = eligibility and eligibility.of(span)
            lists = self._short_lists(queries[span], threads, keys)
            inside = (lists.distances <= radii[span, None]) & (lists.rows >= 0)
            found = self._expand(lists, self._group_sizes[lists.rows] * inside)
            visit(
                np.arange(span.start, span.stop), found.eligible(keys.rows, keys.queries) if keys else found
            )


def learn_index(
    images: np.ndarray, settings: Settings, k: int | None, random: np.random.Generator, threads: int
) -> ImageIndex:
    """Index training images, for a vote of k or, if that is None, of up to half of MOST_VOTERS."""
    halved = len(images) <= _FEW_IMAGES and (k or 0) <= MOST_VOTERS // 2
    index = ImageIndex(images, settings, None, SHORT_LIST // 2 if halved else SHORT_LIST, threads)
    index.learn_hubness(random, threads)
    return index
