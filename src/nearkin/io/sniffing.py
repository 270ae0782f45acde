"""Recognise a model file by its first bytes."""

import os
import re
from os import PathLike

MODEL_OPENING = re.compile(rb'.{8}\{"__metadata__":\{"nearkin":', re.DOTALL)


def is_model_file(path: str | PathLike[str]) -> bool:
    """True for a truncated model file too."""
    if not os.path.isfile(file := os.path.expanduser(path)):
        return False
    with open(file, "rb", buffering=0) as stream:
        return bool(MODEL_OPENING.match(stream.read(64)))
