"""The targets of the training rows, and the conversion between the user's labels and class numbers."""

from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.learning.splits import number_groups
from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.predictors.params import Kind, Params, TrainingData
from nearkin.predictors.row_labels import RowLabels, row_labels_of
from nearkin.predictors.validation import read_sample_weight, read_y, require_some_weight
from nearkin.runtime.warn import warn


class Targets(NamedTuple):
    """All that is known of each training row but its features. A model without targets has no outputs."""

    encoded: EncodedTargets  # class numbers or values, with the sample weights and class weights
    classes: list[np.ndarray] | None = None  # each output's sorted labels; None unless classifying
    is_2d: bool = False  # whether `y` had a column for each output
    groups: np.ndarray | None = None  # rows that share a number are left out together
    row_labels: RowLabels | None = None

    @property
    def sample_weights(self) -> np.ndarray | None:
        return self.encoded.sample_weights

    @property
    def public_classes(self) -> Any:
        """`classes_`: one array, or a list of them for 2-d `y`."""
        return self.classes if self.is_2d or self.classes is None else self.classes[0]

    def decode(self, answers: np.ndarray) -> np.ndarray:
        """Turn (outputs, queries) class numbers or values into the form that `y` had."""
        if self.classes is None:
            return np.ascontiguousarray(answers.T) if self.is_2d else answers[0]
        numbers = answers.astype(np.intp)
        if not self.is_2d:
            return self.classes[0][numbers[0]]
        return np.stack([labels[some] for labels, some in zip(self.classes, numbers, strict=True)], axis=1)

    def y(self, rows: Any = slice(None)) -> np.ndarray:
        """The targets of some training rows, as they were given."""
        return self.decode(self.encoded.values[:, rows])

    def with_class_weights(self, class_weight: Any, strict: bool = False) -> Self:
        """Weigh the present classes. Unless `strict`, `class_weight` may name classes that have no rows."""
        if self.classes is None:
            return self
        wanted = class_weight if isinstance(class_weight, list) else [class_weight] * len(self.classes)
        if len(wanted) != len(self.classes):
            raise ValueError(f"class_weight has {len(wanted)} entries; y has {len(self.classes)} outputs.")
        weights = [
            _class_weights(option, labels, numbers, self.sample_weights, strict)
            for option, labels, numbers in zip(wanted, self.classes, self.encoded.values, strict=True)
        ]
        return self._replace(encoded=self.encoded.with_class_weights(weights))

    def with_groups(self, groups: Any) -> Self:
        numbers = None if groups is None else number_groups(groups, self.encoded.size)
        if numbers is not None and not numbers.any():
            warn("All training rows are of one group, so they are left out one by one.")
            numbers = None
        return self._replace(groups=numbers)


def read_targets(kind: Kind, params: Params, data: TrainingData, n_rows: int) -> Targets:
    """Check and encode the targets, weights and groups of a fit."""
    y = None if kind.task is None else read_y(data.y, n_rows, kind.name)
    sample_weights = read_sample_weight(data.sample_weight, n_rows)
    require_some_weight(sample_weights)
    if y is None:
        targets = Targets(EncodedTargets(np.empty((0, n_rows)), None, sample_weights))
    else:
        targets = encode_targets(y, sample_weights, kind.task == "classification")
    if targets.is_2d and kind.family != "matrix":
        raise ValueError(
            f"y should be a 1d array, with one target a row, but has the shape {np.shape(data.y)}."
        )
    targets = targets.with_class_weights(params.class_weight, strict=not data.is_first_batch)
    return targets.with_groups(data.groups)._replace(row_labels=row_labels_of(data.X))


def encode_targets(y: np.ndarray, sample_weights: np.ndarray | None, classifying: bool) -> Targets:
    """Encode checked targets. Classes still need `with_class_weights`."""
    if not classifying:
        return Targets(
            EncodedTargets(numeric_targets(y).reshape(len(y), -1).T, None, sample_weights), None, y.ndim == 2
        )
    if y.ndim == 2 and y.shape[1] == 1:
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected. Flatten it with ravel()."
        warn(message, DataConversionWarning)
        y = y[:, 0]
    classes, numbers = zip(*map(number_classes, y.reshape(len(y), -1).T), strict=True)
    return Targets(EncodedTargets(np.array(numbers), None, sample_weights), list(classes), y.ndim == 2)


def numeric_targets(y: np.ndarray) -> np.ndarray:
    if y.dtype.kind in "mM":
        raise ValueError("y holds dates or durations. Convert them to numbers, in the unit that you want.")
    if y.dtype.kind in "fiub":
        return y
    from sklearn.utils.validation import check_array

    return check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")


def number_classes(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the sorted classes, and each label's position among them."""
    if labels.dtype.kind == "O" and isinstance(labels[0], str):  # hashing is far quicker than sorting objects
        texts = labels.tolist()
        names = set(texts)
        if not all(isinstance(name, str) for name in names):
            raise ValueError("y mixes text with other values. Give every row a text label.")
        numbers = {name: number for number, name in enumerate(sorted(names))}
        return np.array(list(numbers), object), np.fromiter(map(numbers.__getitem__, texts), np.intp)
    if labels.dtype.kind not in "iubSU" and (labels.dtype.kind != "f" or (labels % 1).any()):
        from sklearn.utils.multiclass import check_classification_targets, type_of_target

        if type_of_target(labels, "y") not in ("binary", "multiclass"):
            check_classification_targets(labels)
    return np.unique(labels, return_inverse=True)


def _class_weights(
    option: Any, classes: np.ndarray, numbers: np.ndarray, sample_weights: np.ndarray | None, strict: bool
) -> np.ndarray:
    if option is None:
        return np.ones(len(classes))
    if option == "balanced":
        sizes = np.bincount(numbers.astype(np.intp), sample_weights, len(classes))
        return sizes.sum() / (np.count_nonzero(sizes) * np.where(sizes > 0, sizes, np.inf))
    if not isinstance(option, dict):
        raise ValueError(f"class_weight must be a dict, 'balanced' or None for each output. Got {option!r}.")
    labels = classes.tolist()
    # A name that is no class is likely a misspelling, unless every class has its weight.
    if strict and (unknown := option.keys() - labels) and not option.keys() >= set(labels):
        raise ValueError(f"class_weight names {unknown.pop()!r}, which is not among the classes of y.")
    weights = np.array([option.get(label, 1.0) for label in labels], np.float64)
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError(f"Class weights must be finite, not negative, and not all 0. Got {option}.")
    return weights
