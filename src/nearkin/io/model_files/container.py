"""The outside of a model file: safetensors, with a format version and a checksum."""

import hashlib
import json
import re
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from nearkin import __version__
from nearkin.io.errors import DataError
from nearkin.io.output import replacing

FORMAT = 1
_STRUCTURE = "structure"  # the JSON is a tensor, since safetensors limits the size of its header
OPENING = re.compile(rb'.{8}\{"__metadata__":\{"nearkin":', re.DOTALL)
# What a value of the wrong type or shape leads to.
FAULTS = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


def is_model_file(path: str | PathLike[str]) -> bool:
    """Judge by the first bytes, so that a file that is cut off still counts."""
    file = Path(path).expanduser()
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return bool(OPENING.match(stream.read(64)))


def damaged(name: str, cause: str) -> DataError:
    return DataError(f"{name}: the model file is cut off or altered ({cause}). Copy it again, or fit anew.")


def write_container(path: str | PathLike[str], structure: Any, tensors: dict[str, np.ndarray]) -> None:
    text = json.dumps(structure, separators=(",", ":"), allow_nan=False)
    tensors = {_STRUCTURE: np.frombuffer(text.encode(), np.uint8), **tensors}
    label = {"format": FORMAT, "release": __version__}
    metadata = {"nearkin": json.dumps({**label, "sha256": _checksum(label, tensors)})}
    with replacing(path) as file:
        file.write(safetensors.numpy.save(tensors, metadata))


def read_container(path: str | PathLike[str]) -> tuple[Any, dict[str, np.ndarray]]:
    name, file = fspath(path), Path(path).expanduser()
    file.stat()  # names a file that is not there
    if not is_model_file(file):
        raise DataError(f"{name} is not a model file, or is cut off. nearkin fit and nearkin.save make one.")
    try:
        with safetensors.safe_open(file, "numpy") as opened:
            label = json.loads(opened.metadata()["nearkin"])
            newer, release, claimed = label["format"] > FORMAT, label["release"], label.pop("sha256", None)
            tensors = {} if newer else {key: opened.get_tensor(key) for key in opened.keys()}  # noqa: SIM118
        intact = not newer and claimed == _checksum(label, tensors)
        structure = json.loads(tensors.pop(_STRUCTURE).tobytes()) if intact else None
    except (safetensors.SafetensorError, *FAULTS) as error:
        raise damaged(name, str(error)) from error
    if newer:
        raise DataError(
            f"{name} was written by nearkin {release} in format {label['format']}, and this release "
            f"({__version__}) reads up to format {FORMAT}. Upgrade nearkin to open it."
        )
    if not intact:
        raise damaged(name, "its checksum does not match")
    return structure, tensors


def _checksum(label: dict[str, Any], tensors: dict[str, np.ndarray]) -> str:
    names = sorted(tensors)
    contents = [[name, tensors[name].dtype.name, tensors[name].shape] for name in names]
    digest = hashlib.sha256(json.dumps([label["format"], label["release"], contents]).encode())
    for name in names:
        digest.update(tensors[name].reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
