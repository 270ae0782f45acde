"""NumPy's .npy and .npz, and the IDX files of MNIST. Two axes are a table, and more are images."""

import math
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl
from numpy.lib import format as npy

from nearkin.images.depth import white_level_above
from nearkin.io import limits
from nearkin.io.errors import DataError, listed, option, shown
from nearkin.io.formats.archives import open_zip
from nearkin.io.names import column_names
from nearkin.io.options import ReadOptions
from nearkin.io.raw import Places, RawBatch, RawImages, RawSparse, RawTable
from nearkin.io.schema import Schema
from nearkin.io.source import BLOCK_BYTES, Source, open_source

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_HEADER_BYTES = 3 << 20  # NumPy's own limit allows only some 500 named fields
# How the name of an array of rows becomes the name of its labels.
_LABEL_NAMES = [
    ("images", "labels"),
    ("x", "y"),
    ("data", "target"),
    ("data", "labels"),
    ("features", "labels"),
    ("arr_0", "arr_1"),
]


def read_idx(source: Source, options: ReadOptions, schema: Schema | None) -> Iterator[RawTable | RawImages]:
    array = _idx_array(source)
    labels = options.labels or _usual_labels_file(source.path)
    yield _raw(array, _labels_from(Path(labels)) if labels else None, {"labels": str(labels or "none found")})


def read_numpy(source: Source, options: ReadOptions, schema: Schema | None) -> Iterator[RawBatch]:
    labels, layout = None, {}
    if source.head.startswith(b"PK"):
        with source.seekable() as file, open_zip(file) as archive:
            members = {name.removesuffix(".npy"): name for name in archive.namelist()}
            if {"format", "shape", "data"} <= members.keys():
                arrays = {name: _npy_array(archive.open(member)) for name, member in members.items()}
                yield _sparse_table(arrays, options, schema)
                return
            rows_name, labels_name = _pick_arrays(list(members), options.sheet)
            array, layout = _npy_array(archive.open(members[rows_name])), {"array": rows_name}
            if labels_name:
                labels, layout["labels"] = _npy_array(archive.open(members[labels_name])), labels_name
    else:
        array = _npy_array(source)
    if options.labels:
        labels, layout["labels"] = _labels_from(Path(options.labels)), str(options.labels)
    yield _raw(array, labels, layout)


def _sparse_table(arrays: dict[str, np.ndarray], options: ReadOptions, schema: Schema | None) -> RawSparse:
    from nearkin.io.formats.sparse_npz import sparse_matrix  # SciPy is slow to import

    labels = _labels_from(Path(options.labels)) if options.labels else None
    matrix = sparse_matrix(arrays)
    if labels is None and options.needs_target and options.target is None and schema is None:
        raise DataError(f"it holds a sparse matrix, but no labels. Name their file with {option('labels')}.")
    rows, width = matrix.shape
    target = _target(labels, rows)
    cells, names = pl.DataFrame([] if target is None else [target]), column_names((), width)
    matrix.resize(rows, width + cells.width)
    table = RawTable(cells, Places.counting("row", rows), False, target=None if target is None else "label")
    return RawSparse(table, names + cells.columns, matrix, {"labels": str(options.labels or "none")})


def _target(labels: np.ndarray | None, rows: int) -> pl.Series | None:
    if labels is not None and labels.shape not in ((rows,), (rows, 1)):
        raise DataError(
            f"it has {rows:,} rows, but its labels have the shape {labels.shape}. Check {option('labels')}."
        )
    return None if labels is None else _series("label", labels.ravel())


def _idx_array(source: Source) -> np.ndarray:
    magic = source.read(4)
    if len(magic) < 4 or magic[2] not in _IDX_TYPES or len(sizes := source.read(4 * magic[3])) < 4 * magic[3]:
        raise DataError("its IDX header is cut off or damaged.")
    shape = struct.unpack(f">{magic[3]}I", sizes)
    array = _values(source, shape, np.dtype(_IDX_TYPES[magic[2]])).reshape(shape)
    # Reading to the end also checks gzip's checksum.
    if source.read(1):
        raise DataError(f"it holds more values than the shape {shape} in its header. Fetch the file again.")
    return array


def _npy_array(stream: Source | IO[bytes]) -> np.ndarray:
    try:
        is_first_version = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, fortran_order, dtype = read_header(stream, max_header_size=_HEADER_BYTES)
    except DataError:
        raise
    except Exception as error:  # NumPy lets the errors of Python's own parser through.
        raise DataError(f"its NumPy header is cut off or damaged ({error}).") from error
    if dtype.hasobject:
        raise DataError("it holds Python objects, which could run code when loaded. Save numbers or text.")
    array = _values(stream, shape, dtype).reshape(shape, order="F" if fortran_order else "C")
    stream.read(1)
    return array


def _values(stream: Source | IO[bytes], shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    count = math.prod(shape)
    size = count * dtype.itemsize
    if not size or min(shape, default=0) < 0:
        raise DataError(f"its header gives the shape {shape}, which holds no data.")
    if size > limits.UNPACKED_BYTES:
        raise DataError(
            f"its header claims the shape {shape}, above the limit of {limits.UNPACKED_BYTES >> 30} GiB."
        )
    # The buffer grows with what is really there, not with what the header claims.
    buffer = bytearray()
    while len(buffer) < size:
        if not (block := stream.read(min(BLOCK_BYTES, size - len(buffer)))):
            raise DataError(
                f"it is cut off: the shape {shape} takes {size:,} bytes, but only {len(buffer):,} follow."
            )
        buffer += block
    return np.frombuffer(buffer, dtype).astype(dtype.newbyteorder("="), copy=False)


def _usual_labels_file(path: Path | None) -> Path | None:
    if path is None or "images" not in path.name:
        return None
    name = re.sub(r"idx\d", "idx1", path.name.replace("images", "labels")).removesuffix(".gz")
    return next(filter(Path.is_file, (path.with_name(name), path.with_name(name + ".gz"))), None)


def _labels_from(path: Path) -> np.ndarray:
    """One label for each row, from an IDX file, a .npy file, or text with a label on each line."""
    try:
        with open_source(path, whole=True) as source:
            if source.head.startswith(b"\0\0"):
                return _idx_array(source)
            if source.head.startswith(b"\x93NUMPY"):
                return _npy_array(source)
            return np.array(b"".join(source.text(None)).decode().strip().split("\n"), object)
    except DataError as error:
        raise DataError(f"its labels file {path}: {error}") from error


def _pick_arrays(names: list[str], wanted: str | None) -> tuple[str, str | None]:
    """The array of rows in a .npz, and that of its labels."""
    by_case = {name.lower(): name for name in names}
    labels = {
        name: by_case[other]
        for name in names
        for word, label_word in _LABEL_NAMES
        if (other := re.sub(rf"(?<![a-z]){word}(?![a-z])", label_word, name.lower())) != name.lower()
        if other in by_case
    }
    choices = list(labels) or names
    if wanted is None and len(choices) == 1:
        wanted = choices[0]
    if wanted not in names:
        asked = "" if wanted is None else f", not {shown(wanted)}"
        raise DataError(
            f"it holds the arrays {listed(names)}{asked}. Name the one with the rows with {option('sheet')}."
        )
    return wanted, labels.get(wanted)


def _series(name: str, values: np.ndarray) -> pl.Series:
    if values.dtype.kind not in "biufUSMO" or values.dtype.char == "g" or values.ndim > 1:
        raise DataError(f"it holds values of type {values.dtype}, which have no distance.")
    if values.dtype.kind == "U":
        # Polars takes any number for a character.
        codes = np.ascontiguousarray(values, values.dtype.newbyteorder("=")).view(np.uint32)
        if ((codes > 0x10FFFF) | ((codes >= 0xD800) & (codes < 0xE000))).any():
            raise DataError("its text is damaged. Save the file again.")
    if values.dtype.kind in "SO":
        texts = [value.decode(errors="replace") if isinstance(value, bytes) else value for value in values]
        return pl.Series(name, texts, pl.String)
    if values.dtype.kind == "M":
        values = values.astype("datetime64[us]")
    return pl.Series(name, values.astype(np.float32) if values.dtype == np.float16 else values)


def _raw(array: np.ndarray, labels: np.ndarray | None, layout: dict[str, str]) -> RawTable | RawImages:
    if not (array.dtype.names and array.ndim == 1) and not 2 <= array.ndim <= 4:
        raise DataError(
            f"it holds an array of shape {array.shape}, but a table has 2 axes and images have 3 or 4. "
            f"A file of labels goes after {option('labels')}."
        )
    target = _target(labels, len(array))
    if array.ndim > 2:
        white = white_level_above(array.max()) if array.dtype in (np.uint8, np.uint16) else None
        places = Places.counting("image", len(array))
        return RawImages(_pixels(array), target, places, layout=layout, white_level=white)
    fields = array.dtype.names
    limits.check_table(len(array), len(fields) if fields else array.shape[1])
    values = [array[field] for field in fields] if fields else list(array.T)
    names = column_names(fields or (), len(values))
    columns = {name: _series(name, column) for name, column in zip(names, values, strict=True)}
    if target is not None:
        columns["label"] = target
    places = Places.counting("row", len(array))
    target_name = None if target is None else "label"
    return RawTable(pl.DataFrame(columns), places, bool(fields), layout, target=target_name)


def _pixels(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "biuf":
        raise DataError(f"its pixels are of type {array.dtype}, and not numbers.")
    if array.dtype.kind == "f" and not (finite := np.isfinite(array).all(tuple(range(1, array.ndim)))).all():
        raise DataError(f"image {finite.argmin() + 1} holds a value that is not a finite number.")
    # PyTorch puts the channels first.
    if array.ndim == 4 and array.shape[1] in (1, 3) and array.shape[3] > 4:
        array = np.ascontiguousarray(np.moveaxis(array, 1, 3))
    return array[..., 0] if array.ndim == 4 and array.shape[3] == 1 else array
