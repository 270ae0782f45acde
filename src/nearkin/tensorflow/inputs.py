"""The model's encoder as TensorFlow operations: from raw numeric columns to the points that are searched."""

from typing import Any

import numpy as np
import tensorflow as tf

from nearkin.estimators.auto import AutoClassifier, AutoRegressor
from nearkin.estimators.base import predictor_of
from nearkin.estimators.nearest import KNeighborsClassifier, KNeighborsRegressor
from nearkin.tables.encoding.features import MISSING, VALUE, Feature
from nearkin.tables.encoding.scaling import Scaling
from nearkin.tables.encoding.spaces import LearnedSpace
from nearkin.tensorflow.graph import as_variable

AUTO = AutoClassifier, AutoRegressor


class _Features(tf.Module):
    """Computes each feature: a column with its missing values imputed, or a missing-value indicator."""

    def __init__(self, features: list[Feature]) -> None:
        super().__init__()
        columns, aspects, _, fills = zip(*features, strict=True)
        self.columns, self.fills = as_variable(columns, tf.int32), as_variable(fills, tf.float64)
        self.is_value = as_variable([aspect == VALUE for aspect in aspects])

    def __call__(self, rows: tf.Tensor) -> tf.Tensor:
        values = tf.gather(rows, self.columns, axis=1)
        missing = tf.math.is_nan(values)
        return tf.where(self.is_value, tf.where(missing, self.fills, values), tf.cast(missing, tf.float64))


class _Scaled(tf.Module):
    """Shifts and divides each feature, if the model scales them."""

    def __init__(self, features: list[Feature] | None, scaling: Scaling | None) -> None:
        super().__init__()
        self.numbers = None if features is None else _Features(features)
        self.scaling = None if scaling is None else as_variable(np.array(scaling))
        self.values_per_row = len(features or ())

    def __call__(self, rows: tf.Tensor) -> tf.Tensor:
        rows = rows if self.numbers is None else self.numbers(rows)
        return rows if self.scaling is None else (rows - self.scaling[0]) / self.scaling[1]


class _Learned(tf.Module):
    """The learned metric: a piecewise-linear curve for each feature, with values given at its knots.

    A curve's first output is the feature's own axis. Its other outputs are summed over all features.
    The members of an ensemble lie side by side.
    """

    def __init__(self, space: LearnedSpace) -> None:
        super().__init__()
        features, curves = space.features, space.members.swapaxes(0, 1) / len(space.members)
        lists = [feature.knots if feature.is_ordered else np.array([0.0, 1.0]) for feature in features]
        sizes = np.array([len(knots) for knots in lists])
        # Pad with infinite knots, so that interpolation stops at a feature's last real knot.
        padded = [np.pad(knots, (0, sizes.max() + 1 - len(knots)), constant_values=np.inf) for knots in lists]
        self.numbers, self.knots, self.curves = (
            _Features(features),
            as_variable(padded, tf.float64),
            as_variable(curves),
        )
        self.last_knots = as_variable([knots[-1] for knots in lists], tf.float64)
        self.knot_offsets = as_variable((np.cumsum(sizes) - sizes)[:, None], tf.float64)
        self.values_per_row = len(features) * curves[0].size

    def knot_positions(self, rows: tf.Tensor) -> tf.Tensor:
        """Each value's fractional index among all features' knots, in shape (n_features, n_rows)."""
        numbers = tf.transpose(tf.clip_by_value(self.numbers(rows), self.knots[:, 0], self.last_knots))
        segments = tf.searchsorted(self.knots, numbers, side="right") - 1
        low, high = (tf.gather(self.knots, segments + step, batch_dims=1) for step in (0, 1))
        return 1 / (high - low) * (numbers - low) + tf.cast(segments, tf.float64) + self.knot_offsets

    def __call__(self, rows: tf.Tensor) -> tf.Tensor:
        return embed(self.knot_positions(rows), self.curves)


def embed(positions: tf.Tensor, curves: tf.Variable) -> tf.Tensor:
    """The points at (n_features, n_rows) positions, on curves of shape (n_knots, n_members, n_outputs)."""
    knots = tf.cast(positions, tf.int32)
    low, high = (tf.gather(curves, tf.minimum(knots + step, curves.shape[0] - 1)) for step in (0, 1))
    heights = low + (positions - tf.floor(positions))[:, :, None, None] * (high - low)
    points = tf.concat([tf.transpose(heights[..., 0], [1, 2, 0]), tf.cumsum(heights[..., 1:])[-1]], axis=2)
    return tf.concat(tf.unstack(points, curves.shape[1], axis=1), axis=1)


def convert_encoder(model: Any) -> _Scaled | _Learned:
    """Return the module that encodes a model's input, or raise if the model cannot be exported."""
    # A subclass may predict in its own way, so it is not taken for its base.
    if type(model) not in (KNeighborsClassifier, KNeighborsRegressor, *AUTO):
        raise ValueError("only nearkin's KNeighbors and Auto classifiers and regressors can be.")
    if not model.__sklearn_is_fitted__():
        raise ValueError("it is not fitted.")
    encoder: Any = predictor_of(model).encoder
    if type(model) not in AUTO:
        return _Scaled(None, encoder.scaling)
    space, table = encoder.space, encoder.table
    others = dict.fromkeys(
        table.names[feature.column]
        for feature in space.features
        if feature.aspect not in (VALUE, MISSING) or table.columns[feature.column].dtype.kind not in "biuf"
    )
    if others:
        raise ValueError(
            f"the graph takes numbers, but text, vectors or dates stand in "
            f"{', '.join(map(repr, list(others)[:10]))}. Fit it without such columns, or turn them into "
            "numbers first."
        )
    if not space.features:
        raise ValueError("it uses none of its columns.")
    return _Learned(space) if isinstance(space, LearnedSpace) else _Scaled(*space)
