"""Model files: a fitted model as arrays and plain values. The format is in docs/models.md.

Saving goes from `parts` (objects to named records) through `codec` (to JSON and tensors) to `container` (the
file). Loading goes back, by way of `migrations` for an older format, and ends with `consistency`.
"""

from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

from nearkin.persistence.container import FAULTS, damaged, read_container, write_container

if TYPE_CHECKING:
    from nearkin.predictors.predictor import Predictor


def save(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted estimator to a model file.

    The file holds the training rows, so it is as private as they are.

    Parameters
    ----------
    model : a fitted nearkin estimator
    path : str or path
        An earlier file is replaced only once the new one is complete.

    Raises
    ------
    ValueError
        If the estimator is not fitted, is not nearkin's, or holds a function.

    Examples
    --------
    >>> model = nearkin.KNeighborsClassifier(1).fit([[0], [9]], ["owl", "elk"])
    >>> nearkin.save(model, "animals.nearkin")
    """
    from nearkin.estimators.base import predictor_of

    save_predictor(predictor_of(model), None, path)


def load(path: str | PathLike[str]) -> Any:
    """Read the estimator in a model file. No code in the file is run, and no GPU is needed.

    Parameters
    ----------
    path : str or path
        A file from `nearkin.save`, `Model.save` or `nearkin fit`, of this release or an earlier one.

    Returns
    -------
    a fitted estimator

    Raises
    ------
    DataError
        If the file is cut off, altered, from a newer release, or no model file.

    Examples
    --------
    >>> nearkin.save(nearkin.KNeighborsClassifier(1).fit([[0], [9]], ["owl", "elk"]), "animals.nearkin")
    >>> nearkin.load("animals.nearkin").predict([[8]])
    array(['elk'], dtype='<U3')
    """
    predictor, _ = load_predictor(path)
    from nearkin.estimators.base import estimator_of

    try:
        return estimator_of(predictor)
    except FAULTS as error:
        raise damaged(fspath(path), f"its content makes no model: {error}") from error


def save_predictor(predictor: "Predictor", origin: dict[str, Any] | None, path: str | PathLike[str]) -> None:
    """`origin` describes the data that the model learned from, in plain values and arrays."""
    from nearkin.persistence.codec import ValueEncoder
    from nearkin.persistence.parts import record_of

    encoder = ValueEncoder()
    structure = {
        "model": encoder.encode(record_of(predictor), "model"),
        "origin": encoder.encode(origin, "origin"),
    }
    write_container(path, structure, encoder.tensors)


def load_predictor(path: str | PathLike[str]) -> tuple["Predictor", dict[str, Any] | None]:
    """Give the model in a file, and its origin. This does not import scikit-learn."""
    version, structure, tensors = read_container(path)

    from nearkin.persistence.codec import ValueDecoder
    from nearkin.persistence.consistency import check_predictor
    from nearkin.persistence.migrations import migrate
    from nearkin.persistence.parts import predictor_from

    try:
        content = migrate(
            {name: ValueDecoder(tensors).decode(node) for name, node in structure.items()}, version
        )
        predictor = predictor_from(content["model"])
        check_predictor(predictor)
        return predictor, content["origin"]
    except FAULTS as error:
        raise damaged(fspath(path), f"its content makes no model: {error}") from error
