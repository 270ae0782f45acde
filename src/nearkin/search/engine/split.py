"""Shares out the rows among threads, where the queries are too few to share out."""

import numpy as np

from nearkin.runtime.threads import run_tasks
from nearkin.search.engine.collector import Results
from nearkin.search.engine.strategy import Searcher, Task
from nearkin.search.index import Neighbors, merge


class SplitSearch:
    """Finds the k nearest rows in each part, which must have that many, on a thread of its own."""

    def __init__(self, parts: list[Searcher]) -> None:
        self._parts = parts

    def search(self, task: Task) -> tuple[np.ndarray, np.ndarray]:
        k, count = task.results.k, len(task.results.places)
        lists = [Neighbors.empty(count, k) for _ in self._parts]
        counts, given_up = (np.zeros((len(lists), count), dtype) for dtype in (np.int64, bool))

        def search_part(number: int) -> None:
            distances, rows = lists[number]
            results = Results(k, distances.ravel().view(np.int64), rows.ravel(), np.arange(count))
            counts[number], given_up[number] = self._parts[number].search(task._replace(results=results))

        run_tasks(search_part, range(len(lists)), len(lists))
        assert (given_up | (counts == k)).all()
        found, _ = merge(lists)  # those of a query that was given up are written again later
        task.results.keys.reshape(-1, k)[task.results.places] = found.distances[:, :k].view(np.int64)
        task.results.rows.reshape(-1, k)[task.results.places] = found.rows[:, :k]
        return counts.min(axis=0), given_up.max(axis=0)
