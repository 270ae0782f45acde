"""The training rows as voters: their targets and weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearkin.learning.voting.counting import Output
from nearkin.runtime.threads import lazy
from nearkin.search.index import TIE_BAND

NOTHING = np.empty(0)


class Voters:
    """Targets as an (outputs, rows) array, with a row's `masses` the number of places that it fills.

    For classification the targets are class numbers, and `class_weights` has an array for each output.
    """

    def __init__(
        self,
        targets: np.ndarray,
        class_weights: Sequence[np.ndarray] | None = None,
        masses: np.ndarray | None = None,
    ) -> None:
        size = targets.shape[1]
        self._room = room = _with_room(targets, masses, size)
        self._hold(room[:-1, :size], class_weights, None if masses is None else room[-1, :size])

    def _hold(
        self, targets: np.ndarray, class_weights: Sequence[np.ndarray] | None, masses: np.ndarray | None
    ) -> None:
        self.targets = targets
        self.class_weights = class_weights
        self.masses = masses
        self.size = self.targets.shape[1]
        self.total_mass = float(self.size if masses is None else masses.sum())
        self.outputs = []
        self.tally_width = 1
        for number, column in enumerate(self.targets):
            weights = NOTHING if class_weights is None else class_weights[number]
            self.outputs.append(
                Output(column, NOTHING if masses is None else masses, weights, self.tally_width)
            )
            self.tally_width += max(1, len(weights))

    def __reduce__(self) -> tuple[Any, ...]:
        return Voters, (self.targets, self.class_weights, self.masses)

    @lazy
    def usual_mass(self) -> float:
        return 1.0 if self.masses is None else self.total_mass / max(1, int(np.count_nonzero(self.masses)))

    @lazy
    def commonest(self) -> int:
        """The first output's largest class."""
        return int(np.bincount(self.targets[0].astype(np.intp), self.masses).argmax())

    def extended(self, targets: np.ndarray, masses: np.ndarray | None) -> "Voters":
        """These voters and some more. The first call takes the spare room, and so copies no old target."""
        size, room = self.size + targets.shape[1], self.__dict__.pop("_room", None)
        if room is None or room.shape[1] < size:
            room = _with_room(self.targets, self.masses, size)
        room[:-1, self.size : size] = targets
        if masses is None and self.masses is None:
            return _sharing(room, room[:-1, :size], self.class_weights, None)
        if self.masses is None:
            room[-1, : self.size] = 1
        room[-1, self.size : size] = 1 if masses is None else masses
        return _sharing(room, room[:-1, :size], self.class_weights, room[-1, :size])

    def renumbered(self, moves: Sequence[np.ndarray]) -> "Voters":
        """With class c of each output as class moves[output][c]. The moves keep the classes' order."""
        if all(numbers[-1] == len(numbers) - 1 for numbers in moves):
            return self
        targets = [numbers[old] for numbers, old in zip(moves, self.targets.astype(np.intp), strict=True)]
        return Voters(np.array(targets), self.class_weights, self.masses)

    def with_class_weights(self, class_weights: Sequence[np.ndarray]) -> "Voters":
        return _sharing(self.__dict__.pop("_room", None), self.targets, class_weights, self.masses)

    def places_without_one(self, groups: np.ndarray | None = None) -> float:
        """The largest k that can be filled whichever row, or group of rows, is left out."""
        if groups is not None:
            return self.total_mass - np.bincount(groups, self.masses).max()
        return self.total_mass - (1 if self.masses is None else self.masses.max())

    def require_places(self, k: int, leaving_out: bool = False, groups: np.ndarray | None = None) -> None:
        places = self.places_without_one(groups) if leaving_out else self.total_mass
        if k * (1 - TIE_BAND) <= places:
            return
        less = ", less what is left out" if leaving_out else ""
        if self.masses is None:
            raise ValueError(
                f"n_neighbors = {k} is more than the training rows{less} (n_samples = {places:.0f})."
            )
        raise ValueError(
            f"n_neighbors = {k} is more than the total sample weight{less} ({places:g}). A row of weight w "
            "fills w of the k places, so scale the weights up, for example to a mean of 1."
        )

    @lazy
    def payload(self) -> Any:
        """What a tally sums: each row's mass, then for each output its mass by class or times its value."""
        from scipy.sparse import csr_array

        outputs, rows = self.targets.shape
        amounts = np.empty((rows, 1 + outputs))
        amounts[:] = 1 if self.masses is None else self.masses[:, None]
        if self.class_weights is None:
            amounts[:, 1:] *= self.targets.T
            return amounts
        columns = np.zeros(amounts.shape, np.int64)
        columns[:, 1:] = self.targets.T + [output.band_column for output in self.outputs]
        offsets = np.arange(rows + 1) * (1 + outputs)
        return csr_array((amounts.ravel(), columns.ravel(), offsets), (rows, self.tally_width))


def _with_room(targets: np.ndarray, masses: np.ndarray | None, size: int) -> np.ndarray:
    """The targets above the masses, with places for `size` rows and more. Memory never written is free."""
    room = np.empty((len(targets) + 1, size + size // 8))
    room[:-1, : targets.shape[1]] = targets
    if masses is not None:
        room[-1, : targets.shape[1]] = masses
    return room


def _sharing(room: Any, *fields: Any) -> Voters:
    voters = object.__new__(Voters)
    voters._room = room
    voters._hold(*fields)
    return voters
