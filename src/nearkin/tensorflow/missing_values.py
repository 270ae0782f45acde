"""Rows with unknown values go through the graph one at a time: see `predictors/table/missing_values.py`."""

import itertools
from typing import Any

import numpy as np
import tensorflow as tf

from nearkin.learning.metric_learning.subspaces import POSITION_STEP
from nearkin.predictors.predictor import Predictor
from nearkin.predictors.table.missing_values import MissingValues
from nearkin.tensorflow.graph import as_variable, in_blocks
from nearkin.tensorflow.inputs import embed

_BLOCK_VALUES = 1 << 18


class SubspaceModule(tf.Module):
    """Places one row and all training rows without the features that the row lacks."""

    def __init__(self, predictor: Predictor, missing: MissingValues, inputs: Any) -> None:
        super().__init__()
        subspaces, width = missing.subspaces, len(missing.shares)
        self.inputs, self.owners = inputs, missing.owners
        self.may_be_unknown = np.isin(np.arange(width), missing.columns)
        self.positions, self.curves = (
            as_variable(subspaces.positions.T),
            as_variable(subspaces.members.swapaxes(0, 1)),
        )
        self.size, self.axes = predictor.index.shape
        self.block = 1 + _BLOCK_VALUES // (len(self.owners) * subspaces.members[:, 0].size)
        self.shares, (self.order, self.lowest_ranks) = as_variable(missing.shares), missing.ranking
        self.temperatures = None
        if predictor.vote.temperature:
            # The graph cannot calibrate, so it holds each temperature that the model could come to need.
            notable, major = (
                self.order[self.may_be_unknown[self.order] & (self.lowest_ranks > it)] for it in (0, 1)
            )
            keys = [(), *itertools.combinations(notable, 1), *itertools.combinations(major, 2)]
            masks = np.array([np.isin(np.arange(width), key) for key in keys])
            self.calibrated = masks[:, self.order]
            self.temperatures = as_variable(
                [missing.temperature_without(predictor, mask) for mask in masks], tf.float64
            )

    def unknown(self, rows: tf.Tensor) -> tf.Tensor:
        return tf.math.is_nan(rows) & self.may_be_unknown

    def points(self, row: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The point of a batch of one row, and the points of the training rows."""
        unknown = tf.gather(self.unknown(row)[0], self.owners)[:, None]

        def place(positions: tf.Tensor) -> tf.Tensor:
            return embed(tf.where(unknown, np.float64(self.curves.shape[0] - 1), positions), self.curves)

        item = tf.TensorSpec([self.axes], tf.float64)
        own = place(tf.math.rint(self.inputs.knot_positions(row) / POSITION_STEP) * POSITION_STEP)
        return own, in_blocks(lambda span: place(self.positions[:, span]), self.size, self.block, item, 4)

    def temperature(self, row: tf.Tensor) -> tf.Tensor | None:
        """The power and the smoothing for a batch of one row, if the model has any."""
        if self.temperatures is None:
            return None
        unknown = self.unknown(row)[0]
        ranked = tf.gather(unknown, self.order)
        ranked &= tf.cumsum(tf.cast(ranked, tf.int64)) <= self.lowest_ranks
        key = tf.argmax(tf.reduce_all(tf.equal(self.calibrated, ranked), axis=1))
        power, smoothing = tf.unstack(tf.gather(self.temperatures, key))
        known = tf.math.divide_no_nan(
            tf.reduce_sum(tf.where(unknown, np.float64(0), self.shares)),
            tf.reduce_sum(tf.where(ranked, np.float64(0), tf.gather(self.shares, self.order))),
        )
        usual = self.temperatures[0, 1]
        return tf.stack([power**known, usual + known * (smoothing - usual)])
