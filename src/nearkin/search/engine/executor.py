"""Runs a search in one loop: plan, run the plan in tasks on threads, and retry the abandoned queries.

A filter abandons a query that it cannot answer cheaply, or whose answer it cannot prove. Each retry uses a
more precise strategy, and the most precise abandons none, so the loop ends.
"""

import math
from typing import Protocol

import numpy as np

from nearkin.runtime.threads import run_tasks, spans
from nearkin.search.engine.jobs import Job
from nearkin.search.engine.planner import SearchPlan
from nearkin.search.engine.rows import round_up
from nearkin.search.engine.split import SplitSearcher

# Times are in nanoseconds.
_LONGEST_TASK = 1e8  # Ctrl-C and progress reports wait for the running tasks
_SHORTEST_SHARED_TASK = 5e5  # below this, waking a thread costs more than it saves
_FEW_QUERIES = 48  # with no more, reading the rows is most of the work, so threads split the rows
_SHORTEST_PART = 3e5  # of such a split
_PILOT_QUERIES = 12  # try a filter before thousands of queries spend their whole budget on it
_SHORTEST_PILOTED_RUN = 2e6


class PlanMaker(Protocol):
    """A `Planner`, or anything else that names a searcher for some pending queries."""

    def plan(
        self, queries: np.ndarray, pending: np.ndarray, k: int, threads: int, precision: int
    ) -> SearchPlan: ...


def execute(job: Job, planner: PlanMaker, threads: int) -> None:
    """Answer every query of a job."""
    pending, precision = np.arange(job.queries.shape[0]), 0
    while len(pending):
        plan = planner.plan(job.queries, pending, job.k, threads, precision)
        pending = _run(job, plan, pending, threads)
        precision = plan.precision + 1


def _run(job: Job, plan: SearchPlan, pending: np.ndarray, threads: int) -> np.ndarray:
    """Search the queries whose indices are `pending`. Returns the indices of those that were abandoned."""
    searcher, cost, budget, _ = plan
    if job.k and not job.eligibility and len(pending) <= _FEW_QUERIES and cost >= 2 * _SHORTEST_PART:
        parts = searcher.parts(min(threads, int(cost / _SHORTEST_PART)), job.k)
        if len(parts) > 1:
            return job.search(SplitSearcher(parts), pending, budget)
    if len(pending) == 1:  # how models are served, so it skips the cutting into tasks
        return job.search(searcher, pending, budget)

    if not job.eligibility:
        searcher = searcher.without_rules(job.k, len(pending))

    abandoned = []
    if len(pending) > 32 * _PILOT_QUERIES and budget < math.inf and cost > _SHORTEST_PILOTED_RUN:
        pilots = slice(0, None, -(-len(pending) // _PILOT_QUERIES))
        abandoned.append(job.search(searcher, pending[pilots].copy(), budget / 2))
        pending = np.delete(pending, pilots)
        if len(abandoned[0]) >= _PILOT_QUERIES // 3:
            return np.concatenate([*abandoned, pending])

    pending = searcher.arrange(job.queries, pending, threads)
    threads = max(1, min(threads, int(cost / _SHORTEST_SHARED_TASK)))
    tasks = math.ceil(max(len(pending) / searcher.most_queries(job.k), cost / _LONGEST_TASK))
    size = -(-len(pending) // round_up(tasks, threads))
    batches = spans(len(pending), round_up(size, 12) if size > 12 else size)  # whole tiles of 4 or 6 queries
    run_tasks(lambda span: abandoned.append(job.search(searcher, pending[span], budget)), batches, threads)
    return np.concatenate(abandoned)
