"""Checks that the parts in a model file fit together, since compiled code does no bounds checks."""

import math
from numbers import Integral, Real
from typing import Any, get_args

import numpy as np
from scipy.sparse import issparse

from nearkin.learning.calibration.intervals import Calibration
from nearkin.learning.calibration.probabilities import TemperatureScaling
from nearkin.learning.metric_learning.training import FOLDS
from nearkin.predictors.predictor import Predictor
from nearkin.tables.blocks.ngrams import BUCKETS
from nearkin.tables.blocks.pretrained import Pretrained
from nearkin.tables.encoding.spaces import LearnedSpace
from nearkin.tables.parsing.column import Kind

_LONGEST_CANVAS = 256
_LONGEST_NGRAM = 16
_TRIED_ROWS = 4
_FINDINGS: dict[str, dict[str, Any]] = {
    "table": {"leaks_": dict, "n_copies_": Integral, "n_unlabelled_": Integral},
    "prototypes": {
        "n_samples_fit_": Integral,
        "prototype_labels_": np.ndarray,
        "prototype_counts_": np.ndarray,
    },
}


def check_fields(kind: str, fields: dict[str, Any]) -> None:
    """Raise a ValueError before a part is built from fields that contradict each other."""
    if kind in _CHECKS:
        _CHECKS[kind](**fields)


def check_sparse_width(family: str, encoder: Any, width: int) -> None:
    """Empty columns take no space in a file, but they do in the index that is about to be built."""
    is_encoded = family == "similarity"
    own = encoder.encode(encoder.table.take(slice(1)), 1).shape[1] if is_encoded else encoder.columns.width
    _require(width == own, "the numbers of columns differ")


def check_predictor(predictor: Predictor) -> None:
    """Raise an error if parts that are each valid do not fit together."""
    for name, kind in _FINDINGS.get(predictor.kind.family, {}).items():
        _require(isinstance(predictor.findings[name], kind), f"{name} is of the wrong type")
    predictor.attributes()
    _check_targets(predictor)
    counts, widths, rows = _SIZES[predictor.kind.family](predictor, predictor.encoder)
    targets, columns = predictor.targets, predictor.encoder.columns
    counts += [len(each) for each in (targets.groups, targets.row_labels) if each is not None]
    _require(columns.names is None or all(isinstance(it, str) for it in columns.names), "a name is not text")
    widths += [] if columns.names is None else [len(columns.names)]
    _require(set(counts) | {targets.encoded.size} == {predictor.size}, "the numbers of rows differ")
    groups = [] if targets.groups is None else np.unique(targets.groups).tolist()
    _require(_are_positions(groups, predictor.size), "the groups are not numbered")
    _require(
        isinstance(columns.width, Integral) and set(widths) <= {columns.width},
        "the numbers of columns differ",
    )
    if rows is not None:  # encoding a few rows tries every part on a query's way to the index
        with np.errstate(all="ignore"):
            points = predictor.encode(rows)
        _require(points.shape[1:] == predictor.index.shape[1:], "its rows' points do not fit the index")
        _require(
            np.isfinite(points.data if issparse(points) else points).all(), "its rows' points are not finite"
        )


def _check_targets(predictor: Predictor) -> None:
    targets, task, calibration = predictor.targets, predictor.kind.task, predictor.vote.calibration
    outputs, class_weights = len(targets.encoded.values), targets.encoded.class_weights
    _require(type(targets.is_2d) is bool and (targets.is_2d or outputs == bool(task)), "the outputs differ")
    if task == "classification":
        _require(
            all(np.ndim(labels) == 1 and labels.size for labels in targets.classes or [np.empty(0)]),
            "it lacks classes",
        )
    else:
        _require(targets.classes is None and class_weights is None, "it has classes, but does not classify")
    sizes = [list(map(len, each or ())) for each in (targets.classes, class_weights)]
    _require(sizes[0] == sizes[1], "the numbers of classes differ")
    _require(not calibration or len(calibration[1].floors) == outputs, "the numbers of targets differ")
    labels = predictor.vote.outlier_labels
    _require(labels is None or len(labels) == len(sizes[0]) > 0, "the outlier labels do not fit the outputs")
    members = predictor.vote.weighting.members
    _require(
        type(members) is int and members > 0 and predictor.index.shape[1] % members == 0,
        "the ensemble's members do not fit the points",
    )
    _require(predictor.vote.k or not task or predictor.kind.family == "matrix", "it lacks k")


# For each family: lengths that must equal the number of rows, then of columns, and some rows to encode.
Sizes = tuple[list[int], list[int], Any]


def _matrix_sizes(predictor: Predictor, encoder: Any) -> Sizes:
    if encoder.scaling is None:
        _require(encoder.unscaled is None, "it has unscaled rows, but no scaling")
        return [], [predictor.index.shape[1]], None
    widths = [predictor.index.shape[1], len(encoder.scaling.offset), encoder.unscaled.shape[1]]
    return [encoder.unscaled.shape[0]], widths, np.zeros((1, widths[0]))


def _density_sizes(predictor: Predictor, encoder: Any) -> Sizes:
    setting = predictor.findings["bandwidth_" if predictor.kind.name == "KernelDensity" else "n_neighbors_"]
    _require(setting > 0 and predictor.targets.sample_weights is not None, "the density lacks its settings")
    return [], [predictor.index.shape[1]], None


def _outlier_sizes(predictor: Predictor, encoder: Any) -> Sizes:
    _require(encoder.scaling is None and encoder.unscaled is None, "it has a scaling")
    found = predictor.findings
    k, scores = found["n_neighbors_"], found["negative_outlier_factor_"]
    _require(type(k) is int and 0 < k < predictor.size, "k does not fit the rows")
    _require(isinstance(found["offset_"], Real) and scores.ndim == 1, "the scores are of the wrong type")
    by_row = [found["k_distances_"], found["densities_"]]
    _require(all(_is_array(it, np.float64, 1) for it in by_row), "the densities are of the wrong type")
    return [len(scores), *map(len, by_row)], [predictor.index.shape[1]], None


def _imputer_sizes(predictor: Predictor, encoder: Any) -> Sizes:
    _require(encoder.scaling is None and encoder.unscaled is None, "it has a scaling")
    means, counts = predictor.findings["column_means_"], predictor.findings["n_missing_"]
    _require(
        _is_array(means, np.float64, 1) and _is_array(counts, np.int64, 1), "it lacks its columns' means"
    )
    _require(np.array_equal(counts, np.isnan(predictor.index.rows).sum(axis=0)), "the missing cells differ")
    return [], [predictor.index.shape[1], len(means)], None


def _table_imputer_sizes(predictor: Predictor, encoder: Any) -> Sizes:
    columns, widths = list(encoder.written.values()), [len(predictor.findings["n_missing_"])]
    for table, votes in encoder.imputer:
        columns, widths = columns + table.columns, [*widths, table.shape[1]]
        _require(votes.keys() == encoder.written.keys() <= set(range(widths[-1])), "a column is not listed")
        for space, k, bandwidth in votes.values():
            _require(type(k) is int and k > 0 and bandwidth > 0, "a column's vote is out of range")
            points = 0 if space is None else space.points(table.take(slice(_TRIED_ROWS)))
            _require(np.isfinite(points).all(), "its rows' points are not finite")
    return list(map(len, columns)), widths, None


def _table_sizes(predictor: Predictor, encoder: Any) -> Sizes:
    table = encoder.table
    _require(
        encoder.ignored.keys() <= set(table.names) and encoder.weight_unit > 0,
        "the table's settings are invalid",
    )
    widths = {block.columns[0]: block.width for block in encoder.blocks}
    _require(widths == {at: it.shape[1] for at, it in table.axes.items()}, "the axes do not fit the columns")
    folds = [] if encoder.folds is None else [encoder.folds]
    _require(
        all(_is_array(it, np.uint8, 1) and it.max() < FOLDS for it in folds), "a row is in no known fold"
    )
    _require(_are_positions(encoder.unknown_columns or [], table.shape[1]), "a column is not listed")
    _require(isinstance(encoder.picture_model, Pretrained | None), "the pretrained model has no name")
    return (
        list(map(len, table.columns + folds)),
        [table.shape[1], len(encoder.importances)],
        table.take(slice(_TRIED_ROWS)),
    )


def _similarity_sizes(predictor: Predictor, encoder: Any) -> Sizes:
    table = encoder.table
    return (
        list(map(len, table.columns)),
        [table.shape[1], len(encoder.weights)],
        table.take(slice(_TRIED_ROWS)),
    )


def _image_sizes(predictor: Predictor, encoder: Any) -> Sizes:
    index: Any = predictor.index
    _require(encoder.intake.kept_shape == index.images.shape[1:], "the images' shapes differ")
    _require(len(index.hubness) == index.groups.max() + 1, "the numbers of images differ")
    return [], [], None


def _prototype_sizes(predictor: Predictor, encoder: Any) -> Sizes:
    _require(not predictor.targets.is_2d, "the outputs differ")
    _require(np.isfinite(predictor.findings["prototype_counts_"]).all(), "the prototypes' counts are invalid")
    shown, source = encoder.prototypes, encoder.input
    counts = [
        len(shown),
        *(len(predictor.findings[name]) for name in ("prototype_labels_", "prototype_counts_")),
    ]
    if hasattr(source, "intake"):
        return counts, [], np.zeros((1, *source.intake.kept_shape), np.uint8)
    if hasattr(source, "heading"):
        if isinstance(source.space, LearnedSpace):
            shape = len(source.space.features), source.space.curves.shape[1] - 1
            _require(source.shared.shape == shape, "the shares do not fit the curves")
        return counts, [shown.shape[1]], source.read(shown[:_TRIED_ROWS], False, "the model")
    return counts, [shown.shape[1]], np.zeros((1, shown.shape[1]))


_SIZES = {
    "matrix": _matrix_sizes,
    "density": _density_sizes,
    "outliers": _outlier_sizes,
    "imputer": _imputer_sizes,
    "table imputer": _table_imputer_sizes,
    "table": _table_sizes,
    "similarity": _similarity_sizes,
    "images": _image_sizes,
    "prototypes": _prototype_sizes,
}


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _is_array(value: Any, dtype: type, axes: int) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == dtype and value.ndim == axes and value.size > 0


def _are_positions(values: Any, count: float = math.inf) -> bool:
    return all(type(at) is int and 0 <= at < count for at in values)


def _are_weights(value: Any) -> bool:
    return _is_array(value, np.float64, 1) and 0 <= value.min() <= value.max() < np.inf


def _check_table(names: Any, columns: Any, formats: Any, axes: Any) -> None:
    named = all(isinstance(name, str) for name in names)
    _require(named and len(names) == len(columns) > 0, "the columns do not fit their names")
    for column in columns:
        is_vectors = column.ndim == 2 and column.dtype.kind == "f"
        _require(is_vectors or _is_column(column), "a column is of no known type")
    _require(
        all(it.dtype == np.float32 and it.shape[:-1] == columns[at].shape[:1] for at, it in axes.items()),
        "the axes do not fit the rows",
    )
    is_text = {name: column.dtype.kind == "O" for name, column in zip(names, columns, strict=True)}
    _require(
        all(is_text[it.name] == (it.kind == "text") for it in formats), "a format does not fit its column"
    )


def _check_column_format(
    kind: Any, decimal: Any, unit: Any, spellings: Any, sentinel: Any, **rest: Any
) -> None:
    known = kind in get_args(Kind) and decimal in (None, ".", ",")
    texts = all(isinstance(text, str) for text in [unit, rest["date_format"] or "", *spellings])
    fits = sentinel is None or (isinstance(sentinel, float) and kind == "number")
    _require(known and texts and fits and not isinstance(spellings, str), "a column's format is unknown")


def _is_column(values: Any) -> bool:
    text = set(map(type, values.tolist())) if values.dtype.kind == "O" else set()
    return values.ndim == 1 and all(issubclass(it, str | None) for it in text)


def _check_ngrams(buckets: Any, idf: Any, lengths: Any, words: Any) -> None:
    shortest, longest = lengths
    _require(
        (buckets.dtype, idf.dtype, idf.shape, idf.ndim) == (np.int32, np.float32, buckets.shape, 1)
        and ((buckets >= 0) & (buckets < BUCKETS)).all()
        and type(shortest) is type(longest) is int
        and 1 <= shortest <= longest <= _LONGEST_NGRAM
        and type(words) is bool,
        "the n-grams are invalid",
    )


def _check_block(ngrams: Any, centre: Any, weights: Any, offsets: Any, model: Any, **_: Any) -> None:
    _require(isinstance(model, Pretrained | None), "the pretrained model has no name")
    features = (0 if ngrams is None else len(ngrams.buckets) + 1) + (0 if centre is None else len(centre))
    _require(
        weights is None or (weights.shape == (features, len(offsets)) and np.isfinite(weights).all()),
        "the weights of a text or vector do not fit its features",
    )


def _check_pretrained(**names: Any) -> None:
    _require(all(isinstance(name, str) for name in names.values()), "the pretrained model has no name")


def _check_columns(owner: Any, **_: Any) -> None:
    _require(isinstance(owner, str) and owner.isidentifier(), "its estimator has no name")


def _check_feature(column: Any, knots: Any, **_: Any) -> None:
    _require(_are_positions([column]), "a column is not listed")
    _require(_is_column(knots), "a column's knots are of no known type")


def _check_temperature(**numbers: Any) -> None:
    _require(all(map(math.isfinite, numbers.values())), "the temperature scaling is not made of numbers")


def _check_scaling(offset: Any, spread: Any) -> None:
    _require(offset.ndim == 1 and offset.shape == spread.shape, "the scaling does not fit the columns")


def _check_calibration(floors: Any, predictions: Any, ratios: Any, weights: Any, **_: Any) -> None:
    shape = len(floors), len(weights)
    _require(floors.ndim == 2 and predictions.shape == ratios.shape == shape, "the residuals' shapes differ")
    _require(_are_weights(weights) and weights.any(), "the residuals' weights are invalid")


def _check_encoded_targets(values: Any, class_weights: Any, sample_weights: Any) -> None:
    _require(values.dtype.kind in "fu" and values.ndim == 2, "the targets are no table of numbers")
    if sample_weights is not None:
        _require(_are_weights(sample_weights), "the sample weights are invalid")
        _require(len(sample_weights) == values.shape[1], "the numbers of rows differ")
    for numbers, weights in () if class_weights is None else zip(values, class_weights, strict=True):
        _require(_are_weights(weights), "the class weights are invalid")
        _require(0 <= numbers.min() <= numbers.max() < len(weights), "a row has a class that is not listed")


def _check_vote(k: Any, weighting: Any, temperature: Any, calibration: Any, **_: Any) -> None:
    _require(k is None or (isinstance(k, int | np.integer) and k > 0), "k is not a whole number above 0")
    name, bandwidth, _members = weighting
    _require(
        isinstance(name, str) and isinstance(bandwidth, Real | None), "the weighting is of the wrong type"
    )
    _require(
        isinstance(temperature, TemperatureScaling | None), "the temperature scaling is of the wrong type"
    )
    _require(
        calibration is None or isinstance(calibration[1], Calibration), "the calibration is of the wrong type"
    )


def _check_learned_space(features: Any, curves: Any, fold_curves: Any, **_: Any) -> None:
    knots = 0
    for feature in features:
        knots += len(feature.knots) + (not feature.is_ordered)
        _require(len(feature.knots), "a column has no knots")
        if feature.is_ordered:
            finite = np.isfinite(feature.knots).all() and np.isfinite(feature.fill)
            _require(
                finite and (feature.knots[:-1] <= feature.knots[1:]).all(), "a column's knots do not rise"
            )
    _require(_is_array(curves, np.float64, 2) and len(curves) == knots, "the curves do not fit the columns")
    _require(
        fold_curves is None
        or (_is_array(fold_curves, np.float64, 3) and fold_curves.shape == (FOLDS, *curves.shape)),
        "the folds' curves do not fit the columns",
    )


def _check_image_settings(side: Any, cells: Any, tone: Any, distortion: Any, **switches: Any) -> None:
    _require(
        type(side) is type(cells) is int
        and 1 <= cells <= side <= _LONGEST_CANVAS
        and 0 <= tone <= 1
        and 0 <= distortion <= 1
        and all(isinstance(switch, bool | np.bool_) for switch in switches.values()),
        "the settings for images are out of range",
    )


def _check_intake(
    shape: Any, low: Any, high: Any, style: Any, papers: Any, faintest: Any, **rest: Any
) -> None:
    white = rest["white_level"]
    _require(
        white is None or (isinstance(white, int | np.integer) and white > 0),
        "the images' white is out of range",
    )
    _require(np.min(shape) > 0 and np.isfinite(low + high + faintest), "the images' sizes are out of range")
    _require(style is None or papers.shape == (2, shape[2]), "the images' and papers' shapes differ")


def _check_image_index(images: Any, hubness: Any, short_list: Any, **_: Any) -> None:
    _require(type(short_list) is int and short_list > 0, "the shortlist's length is invalid")
    _require(_is_array(images, np.uint8, 4) and _are_weights(hubness), "the images are of the wrong type")


_CHECKS: dict[str, Any] = {
    "block": _check_block,
    "columns": _check_columns,
    "n-grams": _check_ngrams,
    "pretrained model": _check_pretrained,
    "calibration": _check_calibration,
    "feature": _check_feature,
    "image index": _check_image_index,
    "image intake": _check_intake,
    "image settings": _check_image_settings,
    "learned space": _check_learned_space,
    "scaling": _check_scaling,
    "table": _check_table,
    "column format": _check_column_format,
    "vote": _check_vote,
    "temperature": _check_temperature,
    "encoded targets": _check_encoded_targets,
}
