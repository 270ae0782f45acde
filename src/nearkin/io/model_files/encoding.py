"""Python values to JSON and tensors, and back.

JSON's own values and lists stand for themselves. Any other value is an object whose one key names its type.
"""

import dataclasses
import datetime
import math
import sys
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.io.model_files.consistency import check_fields
from nearkin.io.model_files.kinds import KINDS, kind_name
from nearkin.metrics import Metric, resolve_metric
from nearkin.metrics.mahalanobis import Mahalanobis
from nearkin.metrics.minkowski import Minkowski
from nearkin.runtime.threads import thread_count
from nearkin.search import Index, build_index

_JSON_TYPES = {type(None), bool, int, str}
_TIMES: dict[str, Any] = {"date": datetime.date, "datetime": datetime.datetime, "time": datetime.time}
_SPARSE = {"csr_matrix": sparse.csr_matrix, "csr_array": sparse.csr_array}


class Encoder:
    def __init__(self) -> None:
        self.tensors: dict[str, np.ndarray] = {}
        # An array that several fields share is stored once. Holding it keeps its id its own.
        self._stored: dict[int, tuple[np.ndarray, dict[str, Any]]] = {}

    def encode(self, value: Any, place: str) -> Any:
        """`place` names the value in an error."""
        kind = type(value)
        if kind in _JSON_TYPES:
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind in (list, tuple):
            plain = _JSON_TYPES.issuperset(map(type, value))
            items = list(value) if plain else [self.encode(item, place) for item in value]
            return items if kind is list else {"tuple": items}
        if kind is dict:
            return {"dict": [self.encode([key, item], f"{place}[{key!r}]") for key, item in value.items()]}
        if kind is bytes:
            return {"bytes": value.hex()}
        if kind in _TIMES.values():
            return {kind.__name__: value.isoformat()}
        if kind in (np.ndarray, np.memmap):
            return self._array(value, place)
        if isinstance(value, np.generic):
            return {"scalar": self._array(np.array(value), place)}
        if kind in _SPARSE.values():
            return {kind.__name__: self.encode([value.data, value.indices, value.indptr, value.shape], place)}
        if kind is np.random.RandomState:
            return {"random state": self.encode(value.get_state(), place)}
        if name := kind_name(value):
            return {"object": {"kind": name, "fields": self._named(_fields(value, name), place)}}
        if isinstance(value, Index):
            return {"index": self._named({"rows": value.rows, **_metric_fields(value.metric)}, place)}
        if callable(value):
            raise ValueError(
                f"{place} is a function, and a model file holds no code. Use a built-in option by its name, "
                "or keep this model with pickle."
            )
        raise ValueError(
            f"{place} is a {kind.__name__}, which a model file cannot hold. It holds nearkin's own "
            "estimators, with parameters that are names, numbers, lists, dicts or NumPy arrays."
        )

    def _named(self, fields: dict[str, Any], place: str) -> dict[str, Any]:
        # Parameters first, so that an error names what the user gave.
        names = sorted(fields, key=lambda name: (name.startswith("_"), name.endswith("_"), name))
        return {name: self.encode(fields[name], f"{place}.{name}") for name in names}

    def _array(self, array: np.ndarray, place: str) -> dict[str, Any]:
        if array.dtype.kind == "O":
            return {"objects": {"shape": array.shape, "items": self.encode(array.ravel().tolist(), place)}}
        if array.dtype.kind not in "biufSUMm" or array.dtype.char == "g":
            raise ValueError(f"{place} holds values of type {array.dtype}, which a model file cannot hold.")
        if id(array) not in self._stored:
            # The order in memory is kept, since a matrix product can round differently in another.
            transposed = array.flags.f_contiguous and not array.flags.c_contiguous
            tensor = np.asarray(array.T if transposed else array, array.dtype.newbyteorder("<"), order="C")
            entry = {"tensor": str(len(self.tensors)), "dtype": tensor.dtype.str, "transposed": transposed}
            as_bytes = tensor.dtype.kind in "SUMm"
            self.tensors[str(entry["tensor"])] = tensor[..., None].view(np.uint8) if as_bytes else tensor
            self._stored[id(array)] = array, {"array": entry}
        return self._stored[id(array)][1]


def _fields(value: Any, name: str) -> dict[str, Any]:
    if arguments := KINDS[name].arguments:
        fields = {argument: getattr(value, argument) for argument in arguments}
        if name == "voters" and value.class_weights:  # a class's number mostly fits in a byte
            fields["targets"] = value.targets.astype(np.min_scalar_type(max(map(len, value.class_weights))))
        return fields
    if isinstance(value, tuple):
        return value._asdict()  # type: ignore[attr-defined]
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    # A model opens on the processor, wherever it was fitted.
    return {key: "cpu" if key in ("device", "_index_device") else item for key, item in vars(value).items()}


def _metric_fields(metric: Metric) -> dict[str, Any]:
    if isinstance(metric, Minkowski):
        scales = metric.constants if len(metric.constants) else None
        return {"metric": metric.name, "params": {"p": metric.norm.p, "scales": scales}}
    if isinstance(metric, Mahalanobis):
        return {"metric": metric.name, "params": {"VI": metric.constants}}
    return {"metric": metric.name, "params": dict(metric.params)}


def _metric(name: str, params: dict[str, Any]) -> Metric:
    if "scales" not in params:
        return resolve_metric(name, params)
    p, scales = params["p"], params["scales"]
    metric = Minkowski(p, None if scales is None else scales**p)
    if scales is not None:
        # A power and its root may differ in the last bit.
        metric.name, metric.constants = name, np.ascontiguousarray(scales, np.float64)
    return metric


class Decoder:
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
                matrix.check_format()
                return matrix
            case "random state":
                random = np.random.RandomState()
                random.set_state(self.decode(content))
                return random
            case "index":
                fields = self._named(content)
                metric = _metric(fields["metric"], fields["params"])
                return build_index(fields["rows"], metric, thread_count(None), copy=False)
            case "object":
                return _build(content["kind"], self._named(content["fields"]))
        raise ValueError(f"{tag!r} is no known type of value")

    def _named(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(node) for name, node in fields.items()}

    def _array(self, tensor: str, dtype: str, transposed: bool) -> np.ndarray:
        array = self._tensors[tensor]
        if np.dtype(dtype).kind == "U" and array.view("<u4").max(initial=0) > sys.maxunicode:
            raise ValueError("its text has unknown characters")
        if np.dtype(dtype).kind in "SUMm":
            array = array.view(dtype)[..., 0]
        return array.T if transposed else array


def _build(name: str, fields: dict[str, Any]) -> Any:
    if name not in KINDS:
        raise ValueError(f"{name!r} is no known kind of object")
    check_fields(name, fields)
    kind, arguments = KINDS[name].find(), KINDS[name].arguments
    if arguments:
        return kind(*(fields[argument] for argument in arguments))
    if issubclass(kind, tuple) or dataclasses.is_dataclass(kind):
        return kind(**fields)
    value: Any = object.__new__(kind)
    vars(value).update(fields)
    return value
