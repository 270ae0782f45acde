"""The error for cells that cannot be parsed. The caller knows where they came from, and words the message."""

from typing import Literal

import numpy as np

# A value that does not fit its column, an ambiguous decimal mark or date order, or an unsupported type.
Problem = Literal["value", "decimal", "dates", "type"]


class CellError(ValueError):
    """`rows` has the positions of the bad cells, and `value` the first of them.

    `cause` continues the sentence "column 'a' holds 'x', ...".
    """

    def __init__(self, column: str, rows: np.ndarray, value: object, cause: str, problem: Problem) -> None:
        super().__init__(f"column {column!r} holds {value!r}, {cause}")
        self.column, self.rows, self.value, self.cause, self.problem = column, rows, value, cause, problem
