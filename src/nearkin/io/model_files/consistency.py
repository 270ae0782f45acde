"""Whether the parts in a model file fit together. Compiled code does not check its subscripts."""

import math
from typing import Any

import numpy as np

from nearkin.io.model_files.kinds import KINDS, kind_name
from nearkin.io.model_files.states import OPTIONAL, STATES

_LONGEST_CANVAS = 256
_TRIED_ROWS = 4
_PER_ROW = ("_masses", "_groups", "_unscaled", "prototypes_", "prototype_labels_", "prototype_counts_")


def check_fields(kind: str, fields: dict[str, Any]) -> None:
    """Raise a ValueError before an object is built from fields that contradict each other."""
    if kind in _CHECKS:
        _CHECKS[kind](**fields)
    elif kind in STATES:
        for name, types in STATES[kind].items():
            _require(name in fields or name in OPTIONAL, f"{kind} lacks {name}")
            _require(_is_one_of(fields.get(name), types), f"{name} is of the wrong type")
        lacking = KINDS[kind].find()._parameter_constraints.keys() - fields.keys()
        _require(not lacking, f"{kind} lacks {', '.join(sorted(lacking))}")
        _check_estimator(fields)


def check_encoding(estimator: Any) -> None:
    """Take a few rows along a query's way into the index's space, which tries every part on that way."""
    state = vars(estimator)
    if "_table" in state:
        rows = estimator._table.take(slice(_TRIED_ROWS))
    elif kind_name(source := state.get("_input")) == "prototype cells":
        rows = estimator._input.read(estimator.prototypes_[:_TRIED_ROWS], False, "the model")
    elif kind_name(source) == "prototype pictures":
        rows = np.zeros((1, *estimator._input.intake.kept_shape), np.uint8)
    elif source or state.get("_scaling"):
        rows = np.zeros((1, estimator.n_features_in_))
    else:
        return
    with np.errstate(all="ignore"):
        points = estimator._points(rows)
    _require(points.shape[1:] == estimator._index.shape[1:], "its rows' points do not fit the index")
    _require(np.isfinite(points).all(), "its rows' points are not finite")


def _is_one_of(value: Any, types: tuple[Any, ...]) -> bool:
    return any(kind_name(value) == it if isinstance(it, str) else isinstance(value, it) for it in types)


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _is_array(value: Any, dtype: type, axes: int) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == dtype and value.ndim == axes and value.size > 0


def _are_weights(value: Any) -> bool:
    return _is_array(value, np.float64, 1) and 0 <= value.min() <= value.max() < np.inf


def _check_estimator(fields: dict[str, Any]) -> None:
    rows = fields["_index"].shape[0]
    counts = [np.shape(fields[name])[0] for name in _PER_ROW if fields.get(name) is not None]
    if "n_samples_fit_" in fields and "prototypes_" not in fields:
        counts.append(fields["n_samples_fit_"])
    if "_table" in fields:
        counts += map(len, fields["_table"].columns)
    if voters := fields.get("_voters"):
        counts.append(voters.size)
        classes = fields.get("classes_", [])
        listed = [len(labels) for labels in (classes if fields.get("outputs_2d_", True) else [classes])]
        _require(listed == list(map(len, voters.class_weights or ())), "the numbers of classes differ")
        if (calibrated := fields.get("_calibration")) is not None:
            _require(len(calibrated[1].floors) == len(voters.targets), "the numbers of targets differ")
    _require(all(count == rows for count in counts), "the numbers of rows differ")
    _check_widths(fields)
    if "_intake" in fields:
        index = fields["_index"]
        _require(fields["_intake"].kept_shape == index.images.shape[1:], "the images' shapes differ")
        _require(len(index.crowding) == index.groups.max() + 1, "the numbers of images differ")
    _require("_masses" not in fields or _are_weights(fields["_masses"]), "the rows' weights are no weights")
    _require(fields.get("n_neighbors_") is None or fields["n_neighbors_"] > 0, "k is not above 0")
    _require("_masses" not in fields or fields.get("bandwidth_", 1) > 0, "the bandwidth is not above 0")


def _check_widths(fields: dict[str, Any]) -> None:
    widths = [len(fields["feature_names_in_"])] if "feature_names_in_" in fields else []
    if "prototypes_" in fields and kind_name(fields["_input"]) != "prototype pictures":
        widths.append(fields["prototypes_"].shape[1])
    if "_table" in fields:
        widths += [fields["_table"].shape[1], len(fields["feature_importances_"])]
    elif "_intake" not in fields and "_input" not in fields:  # the index holds the columns as they are
        widths.append(fields["_index"].shape[1])
    if scaling := fields.get("_scaling"):
        widths.append(len(scaling.offset))
    _require(all(width == fields["n_features_in_"] for width in widths), "the numbers of columns differ")


def _check_table(names: Any, columns: Any) -> None:
    named = all(isinstance(name, str) for name in names)
    _require(named and len(names) == len(columns) > 0, "the columns do not fit their names")
    for column in columns:
        _require(_is_column(column), "a column is of no known type")


def _is_column(values: Any) -> bool:
    text = set(map(type, values.tolist())) if values.dtype.kind == "O" else set()
    return values.ndim == 1 and all(issubclass(it, str | None) for it in text)


def _check_feature(knots: Any, **_: Any) -> None:
    _require(_is_column(knots), "a column's knots are of no known type")


def _check_tempering(**numbers: Any) -> None:
    _require(all(map(math.isfinite, numbers.values())), "the tempering is not made of numbers")


def _check_scaling(offset: Any, spread: Any) -> None:
    _require(offset.ndim == 1 and offset.shape == spread.shape, "the scaling does not fit the columns")


def _check_calibration(floors: Any, predictions: Any, ratios: Any, weights: Any, **_: Any) -> None:
    shape = len(floors), len(weights)
    _require(floors.ndim == 2 and predictions.shape == ratios.shape == shape, "the residuals' shapes differ")
    _require(_are_weights(weights) and weights.any(), "the residuals' weights are no weights")


def _check_voters(targets: Any, class_weights: Any, masses: Any) -> None:
    _require(targets.dtype.kind in "fu" and targets.ndim == 2, "the targets are no table of numbers")
    _require(
        masses is None or (_are_weights(masses) and len(masses) == targets.shape[1]),
        "the rows' weights are no weights",
    )
    for numbers, weights in () if class_weights is None else zip(targets, class_weights, strict=True):
        _require(_are_weights(weights), "the classes' weights are no weights")
        _require(0 <= numbers.min() <= numbers.max() < len(weights), "a row has a class that is not listed")


def _check_learned_space(features: Any, curves: Any, **_: Any) -> None:
    places = 0
    for feature in features:
        places += len(feature.knots) + (not feature.is_ordered)
        _require(len(feature.knots), "a column has no knots")
        if feature.is_ordered:
            finite = np.isfinite(feature.knots).all() and np.isfinite(feature.fill)
            _require(
                finite and (feature.knots[:-1] <= feature.knots[1:]).all(), "a column's knots do not rise"
            )
    _require(_is_array(curves, np.float64, 2) and len(curves) == places, "the curves do not fit the columns")


def _check_image_settings(side: Any, cells: Any, tone: Any, distortion: Any, **switches: Any) -> None:
    _require(
        type(side) is type(cells) is int
        and 1 <= cells <= side <= _LONGEST_CANVAS
        and 0 <= tone <= 1
        and 0 <= distortion <= 1
        and all(isinstance(switch, bool | np.bool_) for switch in switches.values()),
        "the settings for images are out of range",
    )


def _check_intake(shape: Any, low: Any, high: Any, style: Any, papers: Any, faintest: Any, **_: Any) -> None:
    _require(np.min(shape) > 0 and np.isfinite(low + high + faintest), "the images' sizes are out of range")
    _require(style is None or papers.shape == (2, shape[2]), "the images' and papers' shapes differ")


def _check_image_index(images: Any, crowding: Any, short_list: Any, **_: Any) -> None:
    _require(isinstance(short_list, int) and short_list > 0, "the short list has no length")
    _require(_is_array(images, np.uint8, 4) and _are_weights(crowding), "the images are of the wrong type")


_CHECKS: dict[str, Any] = {
    "calibration": _check_calibration,
    "feature": _check_feature,
    "image index": _check_image_index,
    "image intake": _check_intake,
    "image settings": _check_image_settings,
    "learned space": _check_learned_space,
    "scaling": _check_scaling,
    "table": _check_table,
    "tempering": _check_tempering,
    "voters": _check_voters,
}
