"""Model files: a fitted estimator as arrays and plain values. The format is in docs/model-files.md."""

from os import PathLike, fspath
from typing import Any

from nearkin.io.model_files.container import FAULTS, damaged, read_container, write_container


def save(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted estimator to a model file, which replaces `path` only once it is complete.

    The file holds the training rows, so it is as private as they are.

    Raises
    ------
    ValueError : if the estimator is not fitted, is not nearkin's, or holds a function.

    Examples
    --------
    >>> nearkin.save(nearkin.AutoClassifier().fit(X, y), "wine.nearkin")  # doctest: +SKIP
    >>> nearkin.load("wine.nearkin").predict(X_new)  # doctest: +SKIP
    """
    save_with_origin(model, None, path)


def load(path: str | PathLike[str]) -> Any:
    """Read the estimator in a model file. No code in the file is run, and no GPU is needed.

    Raises
    ------
    DataError : if the file is cut off, altered, from a newer release, or no model file.
    """
    return load_with_origin(path)[0]


def save_with_origin(estimator: Any, origin: dict[str, Any] | None, path: str | PathLike[str]) -> None:
    """`origin` tells of the data file that the estimator learned from."""
    from sklearn.utils.validation import check_is_fitted

    from nearkin.io.model_files.encoding import Encoder

    check_is_fitted(estimator)
    encoder = Encoder()
    structure = {"estimator": encoder.encode(estimator, "model"), "origin": encoder.encode(origin, "origin")}
    estimator._validate_params()  # as loading will, since set_params checks nothing
    write_container(path, structure, encoder.tensors)


def load_with_origin(path: str | PathLike[str]) -> tuple[Any, dict[str, Any] | None]:
    structure, tensors = read_container(path)

    from nearkin.io.model_files.consistency import check_encoding
    from nearkin.io.model_files.encoding import Decoder

    decoder = Decoder(tensors)
    try:
        estimator = decoder.decode(structure["estimator"])
        estimator._validate_params()  # also fails for what is no estimator
        check_encoding(estimator)
        return estimator, decoder.decode(structure["origin"])
    except FAULTS as error:
        raise damaged(fspath(path), f"its content makes no model: {error}") from error
