"""The outside of a model file: safetensors, with a format version and a checksum.

Arrays go straight between their own memory and the file. The safetensors library would copy them twice.
"""

import json
import math
import os
from collections.abc import Iterable, Iterator
from io import BufferedReader
from operator import index
from os import PathLike, fspath
from typing import Any

import numpy as np
from xxhash import xxh3_128

from nearkin import __version__
from nearkin.io.errors import DataError
from nearkin.io.output import replacing
from nearkin.io.sniffing import is_model_file

FORMAT = 2
_PIECE_BYTES = 1 << 21
_STRUCTURE = "structure"  # the JSON is a tensor, since safetensors limits the size of its header
_CHECKSUM = "checksum"  # the last tensor: the digest of all bytes before it
_LONGEST_HEADER = 100_000_000  # that limit, in bytes
_CODES = {np.dtype(bool): "BOOL"} | {
    np.dtype(f"<{name}"): f"{name[0].upper()}{8 * int(name[1])}"
    for name in ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
}
_DTYPES = {code: dtype for dtype, code in _CODES.items()}
# What a value of the wrong type or shape leads to.
FAULTS = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


def damaged(name: str, cause: str) -> DataError:
    return DataError(f"{name}: the model file is cut off or altered ({cause}). Copy it again, or fit anew.")


def write_container(
    path: str | PathLike[str], structure: Any, tensors: dict[str, np.ndarray], version: int = FORMAT
) -> None:
    checksum = xxh3_128()
    # The widest types go first, so that each is aligned in the file.
    ordered = dict(sorted(tensors.items(), key=lambda item: -item[1].itemsize))
    ordered[_STRUCTURE] = np.frombuffer(_as_json(structure), np.uint8)
    header = _header({**ordered, _CHECKSUM: np.empty(checksum.digest_size, np.uint8)}, version)
    with replacing(path) as file:
        for piece in _pieces([header, *ordered.values()]):
            checksum.update(piece)
            file.write(piece)
        file.write(checksum.digest())


def _header(tensors: dict[str, np.ndarray], version: int) -> np.ndarray:
    label = json.dumps({"format": version, "release": __version__})
    entries: dict[str, Any] = {"__metadata__": {"nearkin": label}}
    end = 0
    for name, tensor in tensors.items():
        start, end = end, end + tensor.nbytes
        entries[name] = {"dtype": _CODES[tensor.dtype], "shape": tensor.shape, "data_offsets": (start, end)}
    text = _as_json(entries)
    text += b" " * (-len(text) % 8)
    return np.frombuffer(len(text).to_bytes(8, "little") + text, np.uint8)


def _as_json(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":"), allow_nan=False).encode()


def _pieces(tensors: Iterable[np.ndarray]) -> Iterator[memoryview]:
    """Their memory, in parts that stay in the processor's cache between the checksum and the copy."""
    for tensor in tensors:
        for start in range(0, tensor.nbytes, _PIECE_BYTES):
            yield tensor.data.cast("B")[start : start + _PIECE_BYTES]


def read_container(path: str | PathLike[str]) -> tuple[int, Any, dict[str, np.ndarray]]:
    """Give the format's version, the JSON and the tensors."""
    name, source = fspath(path), os.path.expanduser(path)
    if not is_model_file(source):
        os.stat(source)  # names a file that is not there
        raise DataError(f"{name} is not a model file, or is cut off. nearkin fit and nearkin.save make one.")
    with open(source, "rb") as file:
        try:
            opening = file.read(8)
            header = opening + file.read(min(int.from_bytes(opening, "little"), _LONGEST_HEADER))
            entries = json.loads(header[8:])
            label = json.loads(entries.pop("__metadata__")["nearkin"])
            version, release = label["format"], label["release"]
            if version <= FORMAT:
                tensors = _read_tensors(file, header, entries)
                return version, json.loads(tensors.pop(_STRUCTURE).tobytes()), tensors
        except FAULTS as error:
            raise damaged(name, str(error)) from error
    raise DataError(
        f"{name} was written by nearkin {release} in format {version}, and this release "
        f"({__version__}) reads up to format {FORMAT}. Upgrade nearkin to open it."
    )


def _read_tensors(file: BufferedReader, header: bytes, entries: dict[str, Any]) -> dict[str, np.ndarray]:
    """They follow each other in the order of the header."""
    from nearkin.simd.routine import aligned_empty

    checksum, tensors = xxh3_128(header), {}
    size = left = os.fstat(file.fileno()).st_size - len(header)
    del entries[_CHECKSUM]
    for name, entry in entries.items():
        shape, dtype = tuple(map(index, entry["shape"])), _DTYPES[entry["dtype"]]
        left -= math.prod(shape) * dtype.itemsize
        # Before any memory is asked for. An empty tensor could claim any number of rows.
        if left < 0 or max(shape, default=0) > size:
            raise ValueError("it is shorter than its header says")
        tensors[name] = aligned_empty(shape, dtype)
    for piece in _pieces(tensors.values()):
        file.readinto(piece)
        checksum.update(piece)
    if file.read(checksum.digest_size + 1) != checksum.digest():
        raise ValueError("its checksum does not match")
    return tensors
