"""The .npz files that `scipy.sparse.save_npz` writes."""

import numpy as np
from scipy import sparse

from nearkin.io import limits
from nearkin.io.errors import DataError, shown
from nearkin.io.sparse_indices import check_indices


def sparse_matrix(arrays: dict[str, np.ndarray]) -> sparse.csr_array:
    """Build the matrix from a file's arrays. `load_npz` would trust their sizes and indices."""
    try:
        layout, (rows, columns) = arrays["format"].astype(str).item(), arrays["shape"].tolist()
        limits.check_table(0, columns)
        # Empty rows take no space in some layouts, so a tiny file could claim billions.
        if rows > limits.ANY_RATIO_BYTES + len(arrays["data"]) or arrays["data"].dtype.kind not in "biuf":
            raise ValueError("its shape or its values are not plausible")
        data = arrays["data"].astype(np.float64)
        if layout == "coo":
            coordinates = tuple(arrays["coords"]) if "coords" in arrays else (arrays["row"], arrays["col"])
            matrix = sparse.coo_array((data, coordinates), (rows, columns))
        elif layout in ("csr", "csc"):
            build = sparse.csr_array if layout == "csr" else sparse.csc_array
            matrix = build((data, arrays["indices"], arrays["indptr"]), (rows, columns))
            check_indices(matrix)
        else:
            raise DataError(f"its sparse matrix has the format {shown(layout)}. Save it after .tocsr().")
    except DataError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(f"its sparse matrix is damaged ({error}). Save it again.") from error
    if not np.isfinite(data).all():
        raise DataError("its sparse matrix holds a value that is not a finite number.")
    matrix = sparse.csr_array(matrix)
    matrix.sum_duplicates()
    return matrix
