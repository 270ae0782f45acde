"""Python values to JSON and tensors, and back.

JSON's own values and lists stand for themselves. Any other value is an object whose one key names its type.
"""

import datetime
import math
import sys
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.io.sparse_indices import check_indices

_JSON_TYPES = {type(None), bool, int, str}
_TIMES: dict[str, Any] = {"date": datetime.date, "datetime": datetime.datetime, "time": datetime.time}
_SPARSE = {"csr_matrix": sparse.csr_matrix, "csr_array": sparse.csr_array}


@dataclass(frozen=True)
class Record:
    """A part of a model as a file holds it: the name of its kind, and its fields."""

    kind: str
    fields: dict[str, Any]


class ValueEncoder:
    """Turns values into JSON nodes, and collects their arrays in `tensors`."""

    def __init__(self) -> None:
        self.tensors: dict[str, np.ndarray] = {}
        # An array that several fields share is stored once. A reference to it keeps its id from being reused.
        self._stored: dict[int, tuple[np.ndarray, dict[str, Any]]] = {}

    def encode(self, value: Any, path: str) -> Any:
        """Give the JSON node of a value. `path` names the value in an error."""
        kind = type(value)
        if kind in _JSON_TYPES:
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind in (list, tuple):
            plain = _JSON_TYPES.issuperset(map(type, value))
            items = list(value) if plain else [self.encode(item, path) for item in value]
            return items if kind is list else {"tuple": items}
        if kind is dict:
            return {"dict": [self.encode([key, item], f"{path}[{key!r}]") for key, item in value.items()]}
        if kind is bytes:
            return {"bytes": value.hex()}
        if kind is Decimal:
            return {"decimal": str(value)}
        if kind in _TIMES.values():
            return {kind.__name__: value.isoformat()}
        if kind in (np.ndarray, np.memmap):
            return self._array(value, path)
        if isinstance(value, np.generic):
            return {"scalar": self._array(np.array(value), path)}
        if kind in _SPARSE.values():
            return {kind.__name__: self.encode([value.data, value.indices, value.indptr, value.shape], path)}
        if kind is np.random.RandomState:
            return {"random state": self.encode(value.get_state(), path)}
        if kind is range:
            return {"range": [value.start, value.stop, value.step]}
        if kind is Record:
            fields = {name: self.encode(item, f"{path}.{name}") for name, item in value.fields.items()}
            return {"object": {"kind": value.kind, "fields": fields}}
        if callable(value):
            raise ValueError(
                f"{path} is a function, and a model file holds no code. Use a built-in option by its name, "
                "or keep this model with pickle."
            )
        raise ValueError(
            f"{path} is a {kind.__name__}, which a model file cannot hold. It holds nearkin's own "
            "estimators, with parameters that are names, numbers, lists, dicts or NumPy arrays."
        )

    def _array(self, array: np.ndarray, path: str) -> dict[str, Any]:
        if array.dtype.kind == "O":
            return {"objects": {"shape": array.shape, "items": self.encode(array.ravel().tolist(), path)}}
        if array.dtype.kind not in "biufSUMm" or array.dtype.char == "g":
            raise ValueError(f"{path} holds values of type {array.dtype}, which a model file cannot hold.")
        if id(array) not in self._stored:
            # The order in memory is kept, since a matrix product can round differently in another.
            transposed = array.flags.f_contiguous and not array.flags.c_contiguous
            tensor = np.asarray(array.T if transposed else array, array.dtype.newbyteorder("<"), order="C")
            entry = {"tensor": str(len(self.tensors)), "dtype": tensor.dtype.str, "transposed": transposed}
            as_bytes = tensor.dtype.kind in "SUMm"
            self.tensors[str(entry["tensor"])] = tensor[..., None].view(np.uint8) if as_bytes else tensor
            self._stored[id(array)] = array, {"array": entry}
        return self._stored[id(array)][1]


class ValueDecoder:
    """Turns JSON nodes back into values, with their arrays from `tensors`."""

    def __init__(self, tensors: dict[str, np.ndarray]) -> None:
        self._tensors = tensors

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return node if {list, dict}.isdisjoint(map(type, node)) else list(map(self.decode, node))
        if not isinstance(node, dict):
            return node
        ((tag, content),) = node.items()
        match tag:
            case "float":
                return float(content)
            case "tuple":
                return tuple(self.decode(content))
            case "dict":
                return dict(self.decode(content))
            case "bytes":
                return bytes.fromhex(content)
            case "decimal":
                return Decimal(content)
            case "date" | "datetime" | "time":
                return _TIMES[tag].fromisoformat(content)
            case "array":
                return self._array(**content)
            case "objects":
                return np.fromiter(self.decode(content["items"]), object).reshape(content["shape"])
            case "scalar":
                return self.decode(content)[()]
            case "csr_matrix" | "csr_array":
                *parts, shape = self.decode(content)
                matrix = _SPARSE[tag](tuple(parts), shape)
                check_indices(matrix)
                return matrix
            case "random state":
                return _random_state(*self.decode(content))
            case "range":
                return self._range(*content)
            case "index":  # only in format 1
                return Record(tag, self._named(content))
            case "object":
                return Record(content["kind"], self._named(content["fields"]))
        raise ValueError(f"{tag!r} is no known type of value")

    def _named(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(node) for name, node in fields.items()}

    def _range(self, *ends: int) -> range:
        # A range takes no space until it is listed. That of row labels is no longer than the rows' array.
        if len(range(*ends)) > sum(tensor.size for tensor in self._tensors.values()):
            raise ValueError("it has a range that is longer than its arrays")
        return range(*ends)

    def _array(self, tensor: str, dtype: str, transposed: bool) -> np.ndarray:
        array = self._tensors[tensor]
        if np.dtype(dtype).kind == "U" and array.view("<u4").max(initial=0) > sys.maxunicode:
            raise ValueError("its text has unknown characters")
        if np.dtype(dtype).kind in "SUMm":
            array = array.view(dtype)[..., 0]
        return array.T if transposed else array


def _random_state(
    name: str, key: np.ndarray, position: int, has_gauss: int, gauss: float
) -> np.random.RandomState:
    random = np.random.RandomState()
    random.set_state((name, key, position, has_gauss, gauss))
    if not 0 <= position <= len(random.get_state()[1]):  # type: ignore[index]  # NumPy would read beyond it
        raise ValueError("its random state is invalid")
    return random
