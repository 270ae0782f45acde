"""Partial lists of neighbours: how they merge, and how they become ballots for the engine's vote."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.learning.counting import measure_lists
from nearkin.learning.listed import ListedPoll
from nearkin.learning.poll import NO_BANDS, as_ballots
from nearkin.learning.voters import NOTHING, Voters
from nearkin.search import TIE_BAND, Neighbors, merge


class Queries(NamedTuple):
    points: np.ndarray
    own: np.ndarray | None = None  # for each, a training row to leave out


class Ties(NamedTuple):
    """The queries whose tie at the k-th distance may run past the end of their list."""

    positions: np.ndarray
    radii: np.ndarray
    queries: Queries


class Lists(NamedTuple):
    """Each query's nearest rows in some shards, with all that a vote needs of those rows."""

    distances: np.ndarray  # (queries, width)
    rows: np.ndarray
    targets: np.ndarray  # (outputs, queries, width)
    masses: np.ndarray | None
    horizons: np.ndarray  # every row that is nearer than this is listed

    def measure(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Each k-th distance (NaN if out of reach), and the width that shows where its tie ends."""
        radii, needs = np.empty(len(self.rows)), np.empty(len(self.rows), np.int64)
        masses = NOTHING if self.masses is None else self.masses.ravel()
        places = np.arange(self.rows.size).reshape(self.rows.shape)
        measure_lists(np.ascontiguousarray(self.distances), places, masses, float(k), radii, needs)
        return radii, needs


def merge_lists(k: int, voting: bool, *parts: Lists) -> Lists:
    """Keep k rows or, for a vote, those that fill k places and one more."""
    if len(parts) == 1 and parts[0].masses is None and parts[0].rows.shape[1] <= k + voting:
        return parts[0]
    found, order = merge([Neighbors(part.distances, part.rows) for part in parts])
    horizons = np.fmin.reduce([part.horizons for part in parts])
    masses, width = None, k + voting
    if parts[0].masses is not None:
        masses = np.take_along_axis(np.concatenate([part.masses for part in parts], axis=1), order, 1)
        width = int(Lists(*found, NOTHING, masses, horizons).measure(k)[1].max(initial=1))
        masses = masses[:, :width].copy()
    if width < order.shape[1]:
        horizons = np.fmin(horizons, found.distances[:, width])
    targets = np.concatenate([part.targets for part in parts], axis=2)
    targets = np.take_along_axis(targets, order[None, :, :width], 2)
    return Lists(found.distances[:, :width].copy(), found.rows[:, :width].copy(), targets, masses, horizons)


def find_ties(k: int, queries: Queries, lists: Lists) -> Ties:
    radii = lists.measure(k)[0]
    tied = np.flatnonzero(radii * (1 + TIE_BAND) >= lists.horizons)
    own = None if queries.own is None else queries.own[tied]
    return Ties(tied, radii[tied], Queries(queries.points[tied], own))


def as_poll(
    class_weights: Any, lists: Lists, ties: Ties, bands: np.ndarray, truth: np.ndarray | None = None
) -> ListedPoll:
    """Its voters are `truth`, if given, and then each match of the lists."""
    size, outputs = len(lists.rows), len(lists.targets)
    truth = np.empty((outputs, 0)) if truth is None else truth
    masses = None if lists.masses is None else np.append(np.zeros(truth.shape[1]), lists.masses)
    voters = Voters(np.hstack([truth, lists.targets.reshape(outputs, -1)]), class_weights, masses)
    places = truth.shape[1] + np.arange(lists.rows.size).reshape(lists.rows.shape)
    listed = np.arange(size)
    listed[ties.positions] = -1
    # A task's input may be read-only, for which Numba would compile the count again.
    batches = [as_ballots(listed, Neighbors(lists.distances.copy(), places), NO_BANDS)] if size else []
    if len(ties.positions):
        tied = Neighbors(lists.distances[ties.positions], places[ties.positions])
        # A list ends in its tie.
        tied.distances[tied.distances > ties.radii[:, None] * (1 + TIE_BAND)] = np.inf
        batches.append(as_ballots(ties.positions.copy(), tied, bands.copy()))
    return ListedPoll(voters, size, batches)
