"""Tells a model file from a data file by its first bytes."""

import os
import re
from os import PathLike

MODEL_OPENING = re.compile(rb'.{8}\{"__metadata__":\{"nearkin":', re.DOTALL)


def is_model_file(path: str | PathLike[str]) -> bool:
    """A file that is cut off still counts."""
    if not os.path.isfile(file := os.path.expanduser(path)):
        return False
    with open(file, "rb", buffering=0) as stream:
        return bool(MODEL_OPENING.match(stream.read(64)))
