"""The targets and weights of the training rows, as the arrays that votes are counted from."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearkin.learning.voting.counting import Output
from nearkin.runtime.threads import lazy
from nearkin.search.index import TIE_BAND

NOTHING = np.empty(0)  # stands for an absent array in a kernel's arguments


class EncodedTargets:
    """The (outputs, rows) target `values`, with optional sample weights.

    A row of sample weight w counts as w neighbours. For classification the values are class numbers, and
    `class_weights` has an array for each output. The values and sample weights are views of one buffer with
    spare capacity, so that rows can be appended without copying the old ones.
    """

    def __init__(
        self,
        values: np.ndarray,
        class_weights: Sequence[np.ndarray] | None = None,
        sample_weights: np.ndarray | None = None,
    ) -> None:
        size = values.shape[1]
        self._buffer = buffer = _new_buffer(values, sample_weights, size)
        self._set_fields(
            buffer[:-1, :size], class_weights, None if sample_weights is None else buffer[-1, :size]
        )

    def _set_fields(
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
        self.tally_width = 1  # the number of columns of `payload`
        row_weights = NOTHING if sample_weights is None else sample_weights
        for number, column in enumerate(self.values):
            weights = NOTHING if class_weights is None else class_weights[number]
            self.outputs.append(Output(column, row_weights, weights, self.tally_width))
            self.tally_width += max(1, len(weights))

    def __reduce__(self) -> tuple[Any, ...]:
        return EncodedTargets, (self.values, self.class_weights, self.sample_weights)

    @lazy
    def typical_weight(self) -> float:
        """The mean of the sample weights above 0."""
        if self.sample_weights is None:
            return 1.0
        return self.total_weight / max(1, int(np.count_nonzero(self.sample_weights)))

    @lazy
    def commonest(self) -> int:
        """The number of the first output's majority class."""
        return int(np.bincount(self.values[0].astype(np.intp), self.sample_weights).argmax())

    def extended(self, values: np.ndarray, sample_weights: np.ndarray | None) -> "EncodedTargets":
        """These rows followed by some more. The result takes over the buffer, so only one can write to it."""
        size, buffer = self.size + values.shape[1], self.__dict__.pop("_buffer", None)
        if buffer is None or buffer.shape[1] < size:
            buffer = _new_buffer(self.values, self.sample_weights, size)
        buffer[:-1, self.size : size] = values
        if sample_weights is None and self.sample_weights is None:
            return _on_buffer(buffer, buffer[:-1, :size], self.class_weights, None)
        if self.sample_weights is None:
            buffer[-1, : self.size] = 1
        buffer[-1, self.size : size] = 1 if sample_weights is None else sample_weights
        return _on_buffer(buffer, buffer[:-1, :size], self.class_weights, buffer[-1, :size])

    def renumbered(self, new_numbers: Sequence[np.ndarray]) -> "EncodedTargets":
        """With class c of each output as class new_numbers[output][c], which must rise with c."""
        if all(numbers[-1] == len(numbers) - 1 for numbers in new_numbers):
            return self
        values = [numbers[old] for numbers, old in zip(new_numbers, self.values.astype(np.intp), strict=True)]
        return EncodedTargets(np.array(values), self.class_weights, self.sample_weights)

    def with_class_weights(self, class_weights: Sequence[np.ndarray]) -> "EncodedTargets":
        return _on_buffer(self.__dict__.pop("_buffer", None), self.values, class_weights, self.sample_weights)

    def weight_without_one(self, groups: np.ndarray | None = None) -> float:
        """The total sample weight that remains whichever row, or group of rows, is left out."""
        if groups is not None:
            return self.total_weight - np.bincount(groups, self.sample_weights).max()
        return self.total_weight - (1 if self.sample_weights is None else self.sample_weights.max())

    def require_enough_weight(
        self, k: int, leaving_out: bool = False, groups: np.ndarray | None = None
    ) -> None:
        """Raise a ValueError if the training rows are too few, or too light, for k neighbours."""
        available = self.weight_without_one(groups) if leaving_out else self.total_weight
        if k * (1 - TIE_BAND) <= available:
            return
        less = ", less what is left out" if leaving_out else ""
        if self.sample_weights is None:
            raise ValueError(
                f"n_neighbors = {k} is more than the training rows{less} (n_samples = {available:.0f})."
            )
        raise ValueError(
            f"n_neighbors = {k} is more than the total sample weight{less} ({available:g}). A row of weight "
            "w counts as w neighbours, so scale the weights up, for example to a mean of 1."
        )

    @lazy
    def payload(self) -> Any:
        """The (rows, tally_width) matrix that `Index.tally` sums over a tie that is too long to list.

        Column 0 holds each row's sample weight. Each output adds the weight times the value or, for
        classification, a column for each class, with the weight in that of the row's class.
        """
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


def _new_buffer(values: np.ndarray, sample_weights: np.ndarray | None, size: int) -> np.ndarray:
    """A row for each output and one for the sample weights, with capacity for `size` and an eighth more."""
    buffer = np.empty((len(values) + 1, size + size // 8))
    buffer[:-1, : values.shape[1]] = values
    if sample_weights is not None:
        buffer[-1, : values.shape[1]] = sample_weights
    return buffer


def _on_buffer(buffer: Any, *fields: Any) -> EncodedTargets:
    """Make EncodedTargets from views of an existing buffer, without copying."""
    encoded = object.__new__(EncodedTargets)
    encoded._buffer = buffer
    encoded._set_fields(*fields)
    return encoded
