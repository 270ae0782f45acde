"""Linear models of many features, by dual coordinate descent (Hsieh et al., 2008).

For classes this is a support vector machine with a squared hinge loss, and for values ridge regression. All
outputs are learned in one pass over a row's features, so that many classes cost little more than two.
"""

import numpy as np
from scipy import sparse

from nearkin.runtime.jit import kernel

_MOST_PASSES = 30
_TOLERANCE = 0.1  # a pass that changes the dual variables by less than this share is the last


def fit_linear(
    features: sparse.csr_array,
    targets: np.ndarray,
    costs: np.ndarray,
    hinge: bool,
    random: np.random.Generator,
) -> np.ndarray:
    """Give the (features, outputs) weights that minimise |weights|² / 2 + the sum of costs x squared errors.

    `targets` is (rows, outputs). With `hinge` they are -1 or 1, and a score beyond its target is no error.
    Rows with a cost of 0 have no effect.
    """
    targets = np.ascontiguousarray(targets, np.float32)
    weights, duals = np.zeros((features.shape[1], targets.shape[1]), np.float32), np.zeros_like(targets)
    rows, scratch = np.flatnonzero(costs), np.empty(targets.shape[1], np.float32)
    matrix = features.data, features.indices, features.indptr
    for _ in range(_MOST_PASSES):
        change = _descend(*matrix, targets, costs, hinge, random.permutation(rows), duals, weights, scratch)
        if change <= _TOLERANCE * np.abs(duals).sum():
            break
    return weights


@kernel
def _descend(
    values: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    targets: np.ndarray,
    costs: np.ndarray,
    hinge: bool,
    rows: np.ndarray,
    duals: np.ndarray,
    weights: np.ndarray,
    steps: np.ndarray,
) -> float:
    """Solve for the dual variables of each of `rows` in turn. Returns the sum of their changes."""
    change, outputs = 0.0, len(steps)
    for row in rows:
        ridge, squared_length, moved = 0.5 / costs[row], 0.0, 0.0
        steps[:] = 0
        for at in range(starts[row], starts[row + 1]):
            value, column = values[at], np.uintp(columns[at])
            squared_length += value * value
            for output in range(outputs):
                steps[output] += value * weights[column, output]
        for output in range(outputs):
            old, target = duals[row, output], targets[row, output]
            new = old + (target - steps[output] - ridge * old) / (squared_length + ridge)
            new = 0.0 if hinge and new * target < 0 else new
            duals[row, output], steps[output] = new, new - old
            moved += abs(new - old)
        change += moved
        for at in range(starts[row], starts[row + 1] if moved else 0):
            value, column = values[at], np.uintp(columns[at])
            for output in range(outputs):
                weights[column, output] += value * steps[output]
    return change
