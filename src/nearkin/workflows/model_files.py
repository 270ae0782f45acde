"""Saves and loads a `Model`: its predictor, and its `origin`, which describes the training data."""

from dataclasses import replace
from numbers import Integral, Real
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from nearkin.io.output import check_output
from nearkin.io.raw import Places
from nearkin.io.schema import Column, Role, Schema
from nearkin.io.sniffing import is_model_file
from nearkin.learning.voting.counting import KERNEL_WEIGHTINGS
from nearkin.learning.voting.local_linear import CENTRED
from nearkin.persistence import load_predictor, save_predictor
from nearkin.persistence.consistency import check_fields
from nearkin.persistence.container import FAULTS, damaged
from nearkin.predictors.contents import stored_table
from nearkin.predictors.predictor import Predictor
from nearkin.workflows.describing import implied_schema
from nearkin.workflows.predicting import far_limit_of
from nearkin.workflows.row_groups import Grouping

if TYPE_CHECKING:
    from nearkin.workflows.model import Model

_CLASS_OPTIONS = ("threshold", "class_weight")  # these name classes, and the predictor keeps them up to date


def check_model_output(path: str | PathLike[str], inputs: list[str | None]) -> None:
    """Refuse an output that cannot be written, or that is a file other than a model."""
    check_output(path, inputs)
    file = Path(path).expanduser()
    if file.is_file() and file.stat().st_size and not is_model_file(file):
        raise ValueError(
            f"{fspath(path)} is no model file, and saving would replace it. Remove it, or name another "
            "output."
        )


def save(model: "Model", path: str | PathLike[str]) -> None:
    check_model_output(path, [])
    columns = [_without_unused_spellings(model, column) for column in model.schema.columns]
    origin = {
        "file": model.file,
        "schema": replace(model.schema, columns=columns).to_dict(),
        "unit": model.places.unit,
        "positions": model.places.positions,
        "ids": model.ids,
        "named_ids": model.named_ids,
        "grouping": model.grouping and vars(model.grouping),
        "options": {name: value for name, value in model.options.items() if name not in _CLASS_OPTIONS},
        "far_limit": far_limit_of(model),
    }
    save_predictor(model.predictor, origin, path)


def _without_unused_spellings(model: "Model", column: Column) -> Column:
    """A class or category whose rows were all removed must leave no trace in the file."""
    if column.written_as:
        classes = {str(label).lower() for label in model.classes.tolist()}
        column = replace(column, written_as={k: v for k, v in column.written_as.items() if k in classes})
    if not column.spellings:
        return column
    if column.role == "target":
        values = model.classes
    else:
        table, at = stored_table(model.predictor), model.schema.feature_names.index(column.name)
        values = table.columns[at] if table else model.predictor.attributes()["prototypes_"][:, at]
    present = set(values.tolist())
    return replace(column, spellings=[name for name in column.spellings if name in present])


def load(path: str | PathLike[str]) -> dict[str, Any]:
    """Give the fields of the `Model` in a file."""
    predictor, origin = load_predictor(path)
    try:
        _check_params(predictor)
        if origin is None:  # the file holds a bare estimator
            places = Places.counting("row", predictor.size)
            return {"predictor": predictor, "schema": implied_schema(predictor), "places": places}
    except FAULTS as error:
        raise damaged(fspath(path), f"its content makes no model: {error}") from error
    try:
        return {"predictor": predictor, **_checked_origin(origin, predictor)}
    except FAULTS as error:
        raise damaged(fspath(path), f"its description of the training data is invalid: {error}") from error


def _checked_origin(origin: dict[str, Any], predictor: Predictor) -> dict[str, Any]:
    places, ids = Places(origin["unit"], origin["positions"]), origin["ids"]
    grouping = Grouping(**origin["grouping"]) if origin["grouping"] else None
    per_row = [places.positions, *ids.values(), *([grouping.values] if grouping else [])]
    if any(cells.shape != (predictor.size,) for cells in per_row):
        raise ValueError("the numbers of rows and of their names differ")
    schema = Schema.from_dict(origin["schema"])
    _check_schema(schema, predictor)
    texts = [schema.missing, *(cells.tolist() for cells in ids.values())]
    if any(set(map(type, some)) - {str, type(None)} for some in texts):
        raise ValueError("its names, categories or ids are not text")
    if not set(origin["named_ids"]) <= set(ids) <= {column.name for column in schema.columns}:
        raise ValueError("its ids are not among its columns")
    if not isinstance(origin["far_limit"], Real | None) or not isinstance(origin["options"], dict):
        raise ValueError("its settings are of the wrong type")
    plain = {name: origin[name] for name in ("file", "far_limit", "options", "named_ids")}
    return {"schema": schema, "places": places, "ids": ids, "grouping": grouping, **plain}


def _check_schema(schema: Schema, predictor: Predictor) -> None:
    for column in schema.columns:
        check_fields("column format", vars(column))
        words = [column.name, *column.written_as, *column.written_as.values(), *column.kept_markers]
        is_text = isinstance(column.kept_markers, list) and all(isinstance(it, str) for it in words)
        if column.role not in get_args(Role) or not is_text:
            raise ValueError("a column's role is unknown, or its name or categories are not text")
    if schema.sparse and (schema.image_shape or stored_table(predictor)):
        raise ValueError("its rows are not sparse")
    if schema.task != predictor.kind.task or (schema.task and not schema.target):
        raise ValueError("its target does not fit the model")
    widths = len(schema.features), sum(it.width or 1 for it in schema.features)  # plain kNN spreads vectors
    if not schema.image_shape and predictor.encoder.columns.width not in widths:
        raise ValueError("its features do not fit the model")


def _check_params(predictor: Predictor) -> None:
    """Check the parameters that predicting and updating read, which an altered file could set to anything."""
    params = predictor.params

    def is_positive(value: Any, kind: type = Real) -> bool:
        return isinstance(value, kind) and value > 0  # type: ignore[operator]

    is_valid = {
        "n_neighbors": is_positive(params.n_neighbors, Integral) or params.n_neighbors in ("auto", None),
        "radius": params.radius in (None, 0) or is_positive(params.radius),
        "weights": params.weights in (*KERNEL_WEIGHTINGS, *CENTRED.values(), "auto", None),
        "bandwidth": params.bandwidth in (None, "auto", "scott", "silverman")
        or is_positive(params.bandwidth),
        "tie_break": params.tie_break in ("lowest", "nearest"),
        "threshold": isinstance(params.threshold, dict | None) or 0 < params.threshold < 1,
        "class_weight": isinstance(params.class_weight, dict | list | None)
        or params.class_weight == "balanced",
        "scoring": isinstance(params.scoring, str | None),
        "metric": isinstance(params.metric, str),
        "metric_params": isinstance(params.metric_params, dict | None),
        "p": params.p is None or is_positive(params.p),
        "scale": params.scale in ("auto", "none", "minmax", "standard"),
        "n_jobs": isinstance(params.n_jobs, Integral | None),
        "device": params.device == "cpu",
    }
    for name, valid in is_valid.items():
        if not valid:
            raise ValueError(f"the {name!r} parameter cannot be {getattr(params, name)!r}")
