"""Writes a SavedModel whole or not at all."""

from collections.abc import Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import tensorflow as tf

from nearkin.io.output import drafting
from nearkin.tensorflow.module import to_module

_PARTS = {"saved_model.pb", "fingerprint.pb", "variables", "assets"}


def export(model: Any, folder: str | PathLike[str], columns: Sequence[str] | None = None) -> None:
    """Write a fitted model as a SavedModel. It holds the training rows, so it is as private as they are.

    Parameters
    ----------
    model : KNeighborsClassifier, KNeighborsRegressor, or an Auto model of numeric columns
    folder : path
        New, empty, or an earlier SavedModel, which is replaced once the new one is complete.
    columns : names for the input's columns, where the model was fitted without names

    Raises
    ------
    ValueError : with the reason, if the graph cannot give this model's answers or the folder has other files.

    Examples
    --------
    >>> nearkin.tensorflow.export(model, "served/1")  # doctest: +SKIP
    >>> loaded = tf.saved_model.load("served/1")  # doctest: +SKIP
    >>> loaded.predict([[5.1, 3.5, 1.4, 0.2]])["predictions"]  # doctest: +SKIP
    """
    target = Path(folder).expanduser().resolve()
    if target.exists() and not (target.is_dir() and _is_replaceable(target)):
        raise ValueError(f"{fspath(folder)} holds something other than a SavedModel. Name a new folder.")
    module = to_module(model, columns)
    module.predict = module.predict.get_concrete_function()  # once loaded, a call skips 0.1 ms of dispatch
    target.parent.mkdir(parents=True, exist_ok=True)
    with drafting(folder) as draft:
        draft.mkdir(mode=0o700)
        new, old = draft / "new", draft / "old"
        try:
            tf.saved_model.save(module, new, {"serving_default": module.predict, "describe": module.describe})
            if target.exists():
                target.rename(old)
            new.rename(target)
        except tf.errors.OpError as error:
            raise OSError(f"{fspath(folder)} could not be written: {error.message}") from error
        finally:
            if old.exists() and not target.exists():
                old.rename(target)


def _is_replaceable(folder: Path) -> bool:
    names = {path.name for path in folder.iterdir()}
    return not names or ("saved_model.pb" in names and names <= _PARTS and not any(folder.glob("assets/*")))
