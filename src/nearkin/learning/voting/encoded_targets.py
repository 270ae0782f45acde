"""The training rows as voters: their targets and weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearkin.learning.voting.counting import Output
from nearkin.runtime.threads import lazy
from nearkin.search.index import TIE_BAND

NOTHING = np.empty(0)


class EncodedTargets:
    """Targets as an (outputs, rows) array, with a row's `sample_weights` the number of places that it fills.

    For classification the targets are class numbers, and `class_weights` has an array for each output.
    """

    def __init__(
        self,
        values: np.ndarray,
        class_weights: Sequence[np.ndarray] | None = None,
        sample_weights: np.ndarray | None = None,
    ) -> None:
        size = values.shape[1]
        self._room = room = _with_room(values, sample_weights, size)
        self._hold(room[:-1, :size], class_weights, None if sample_weights is None else room[-1, :size])

    def _hold(
        self,
        values: np.ndarray,
        class_weights: Sequence[np.ndarray] | None,
        sample_weights: np.ndarray | None,
    ) -> None:
        self.values = values
        self.class_weights = class_weights
        self.sample_weights = sample_weights
        self.size = self.values.shape[1]
        self.total_weight = float(self.size if sample_weights is None else sample_weights.sum())
        self.outputs = []
        self.tally_width = 1
        for number, column in enumerate(self.values):
            weights = NOTHING if class_weights is None else class_weights[number]
            self.outputs.append(
                Output(
                    column, NOTHING if sample_weights is None else sample_weights, weights, self.tally_width
                )
            )
            self.tally_width += max(1, len(weights))

    def __reduce__(self) -> tuple[Any, ...]:
        return EncodedTargets, (self.values, self.class_weights, self.sample_weights)

    @lazy
    def typical_weight(self) -> float:
        return (
            1.0
            if self.sample_weights is None
            else self.total_weight / max(1, int(np.count_nonzero(self.sample_weights)))
        )

    @lazy
    def commonest(self) -> int:
        """The first output's largest class."""
        return int(np.bincount(self.values[0].astype(np.intp), self.sample_weights).argmax())

    def extended(self, values: np.ndarray, sample_weights: np.ndarray | None) -> "EncodedTargets":
        """These voters and some more. The first call takes the spare room, and so copies no old target."""
        size, room = self.size + values.shape[1], self.__dict__.pop("_room", None)
        if room is None or room.shape[1] < size:
            room = _with_room(self.values, self.sample_weights, size)
        room[:-1, self.size : size] = values
        if sample_weights is None and self.sample_weights is None:
            return _sharing(room, room[:-1, :size], self.class_weights, None)
        if self.sample_weights is None:
            room[-1, : self.size] = 1
        room[-1, self.size : size] = 1 if sample_weights is None else sample_weights
        return _sharing(room, room[:-1, :size], self.class_weights, room[-1, :size])

    def renumbered(self, moves: Sequence[np.ndarray]) -> "EncodedTargets":
        """With class c of each output as class moves[output][c]. The moves keep the classes' order."""
        if all(numbers[-1] == len(numbers) - 1 for numbers in moves):
            return self
        values = [numbers[old] for numbers, old in zip(moves, self.values.astype(np.intp), strict=True)]
        return EncodedTargets(np.array(values), self.class_weights, self.sample_weights)

    def with_class_weights(self, class_weights: Sequence[np.ndarray]) -> "EncodedTargets":
        return _sharing(self.__dict__.pop("_room", None), self.values, class_weights, self.sample_weights)

    def weight_without_one(self, groups: np.ndarray | None = None) -> float:
        """The largest k that can be filled whichever row, or group of rows, is left out."""
        if groups is not None:
            return self.total_weight - np.bincount(groups, self.sample_weights).max()
        return self.total_weight - (1 if self.sample_weights is None else self.sample_weights.max())

    def require_enough_weight(
        self, k: int, leaving_out: bool = False, groups: np.ndarray | None = None
    ) -> None:
        places = self.weight_without_one(groups) if leaving_out else self.total_weight
        if k * (1 - TIE_BAND) <= places:
            return
        less = ", less what is left out" if leaving_out else ""
        if self.sample_weights is None:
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

        outputs, rows = self.values.shape
        amounts = np.empty((rows, 1 + outputs))
        amounts[:] = 1 if self.sample_weights is None else self.sample_weights[:, None]
        if self.class_weights is None:
            amounts[:, 1:] *= self.values.T
            return amounts
        columns = np.zeros(amounts.shape, np.int64)
        columns[:, 1:] = self.values.T + [output.tally_column for output in self.outputs]
        offsets = np.arange(rows + 1) * (1 + outputs)
        return csr_array((amounts.ravel(), columns.ravel(), offsets), (rows, self.tally_width))


def _with_room(values: np.ndarray, sample_weights: np.ndarray | None, size: int) -> np.ndarray:
    """The targets above the masses, with places for `size` rows and more. Memory never written is free."""
    room = np.empty((len(values) + 1, size + size // 8))
    room[:-1, : values.shape[1]] = values
    if sample_weights is not None:
        room[-1, : values.shape[1]] = sample_weights
    return room


def _sharing(room: Any, *fields: Any) -> EncodedTargets:
    encoded = object.__new__(EncodedTargets)
    encoded._room = room
    encoded._hold(*fields)
    return encoded
