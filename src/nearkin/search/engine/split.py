"""Splits the training rows among threads, where a search has too few queries to keep the threads busy."""

import numpy as np

from nearkin.runtime.threads import run_tasks
from nearkin.search.engine.collector import ResultBuffers
from nearkin.search.engine.strategy import Outcome, Searcher, Task
from nearkin.search.index import Neighbors, merge


class SplitSearcher(Searcher):
    """Finds the k nearest rows in each part, on a thread of its own, and merges the lists."""

    def __init__(self, parts: list[Searcher]) -> None:
        self._parts = parts

    def search(self, task: Task) -> Outcome:
        k, keys, rows, query_indices = task.results
        count = len(query_indices)
        lists = [Neighbors.empty(count, k) for _ in self._parts]
        counts, abandoned = (np.zeros((len(lists), count), dtype) for dtype in (np.int64, bool))

        def search_part(number: int) -> None:
            results = ResultBuffers.for_nearest(lists[number], np.arange(count))
            counts[number], abandoned[number] = self._parts[number].search(task._replace(results=results))

        run_tasks(search_part, range(len(lists)), len(lists))
        assert (abandoned | (counts == k)).all()
        found, _ = merge(lists)  # the retry of an abandoned query overwrites its list
        # A key is the bits of a distance, which sort as the distance does.
        keys.reshape(-1, k)[query_indices] = found.distances[:, :k].view(np.int64)
        rows.reshape(-1, k)[query_indices] = found.rows[:, :k]
        return Outcome(counts.min(axis=0), abandoned.max(axis=0))
