"""Checks the indices of a sparse matrix from a file, which SciPy's compiled code trusts."""

from typing import Any


def check_indices(matrix: Any) -> None:
    """Raise a ValueError unless a CSR or CSC matrix points only within its arrays."""
    # `check_format` skips this if the last pointer is not positive, and its subtraction can overflow.
    if (matrix.indptr[:-1] > matrix.indptr[1:]).any():
        raise ValueError("its index pointers do not rise")
    matrix.check_format()
