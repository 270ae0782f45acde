"""A fitted estimator as one `tf.Module`."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from scipy.sparse import issparse

from nearkin.estimators.base import predictor_of
from nearkin.predictors.vote import threshold_classes
from nearkin.tensorflow.agreement import require_agreement
from nearkin.tensorflow.distances import convert_metric
from nearkin.tensorflow.graph import Assumptions, as_variable, either, in_blocks, table
from nearkin.tensorflow.inputs import convert_encoder
from nearkin.tensorflow.missing_values import SubspaceModule
from nearkin.tensorflow.search import BLOCK_PAIRS, CandidateRows, SearchModule, smallest
from nearkin.tensorflow.vote import ClassVote, DecisionLayer, VoteWeights, WeightedMean

_DEVICE = "/CPU:0"  # a GPU adds in no fixed order, and may multiply with 10 bits


class PredictorModule(tf.Module):
    """Takes a float64 batch of rows, and gives a dict of tensors with an entry for each row."""

    def __init__(self, model: Any, columns: Sequence[str] | None) -> None:
        super().__init__()
        self.inputs, fitted, width = convert_encoder(model), predictor_of(model), model.n_features_in_
        index, targets, threshold = fitted.index, fitted.targets, fitted.params.threshold
        measure, rule, encoded = convert_metric(index.metric), fitted.rule, targets.encoded
        if issparse(rows := index.rows):
            raise ValueError("it was fitted on a sparse matrix. Fit it on X.toarray().")
        assert rule.k  # a radius model is refused above
        encoded.require_enough_weight(rule.k)
        self.search = SearchModule(measure(rows, index.metric), rule.k, encoded.sample_weights)
        missing = getattr(fitted.encoder, "missing_values", None)
        self.subspace = SubspaceModule(fitted, missing, self.inputs) if missing and missing.columns else None
        self.weigh_votes = VoteWeights(rule, encoded.sample_weights, self.search.max_neighbors)
        self.classifying = encoded.class_weights is not None
        self.flat = not targets.is_2d
        hold = table if len(encoded.outputs) == 1 else as_variable  # many constants could pass a graph's 2 GB
        self.aggregators = [
            ClassVote(
                hold(output.values.astype(np.int32)), output.class_weights, rule, self.weigh_votes.whole
            )
            if self.classifying
            else WeightedMean(hold(output.values))
            for output in encoded.outputs
        ]
        sought = None if threshold is None else threshold_classes(threshold, targets)
        self.decide = DecisionLayer(fitted.vote.temperature, sought)
        self.labels = [_labels(classes) for classes in targets.classes or []]
        names = getattr(model, "feature_names_in_", [f"x{column}" for column in range(width)])
        self.columns = as_variable(list(names if columns is None else columns))
        if self.columns.shape != [width]:
            raise ValueError(f"it has {width} columns, but {self.columns.shape[0]} names are given.")
        centred = self.search.max_neighbors * index.shape[1] * self.weigh_votes.centred
        widest = max(width, self.inputs.values_per_row, centred)
        self.block = max(1, min(self.search.block, BLOCK_PAIRS // widest))
        self.sentinels = _sentinels(getattr(fitted.encoder, "table", None))
        batch = tf.TensorSpec([None, width], tf.float64, "rows")
        self.predict = tf.function(self._predict, input_signature=[batch], autograph=False)
        self.describe = tf.function(self._describe, input_signature=[], autograph=False)

    def _describe(self) -> dict[str, tf.Tensor]:
        named = {self.key("classes", output): labels for output, labels in enumerate(self.labels)}
        return {name: tf.identity(values) for name, values in {"columns": self.columns, **named}.items()}

    def _predict(self, rows: tf.Tensor) -> dict[str, tf.Tensor]:
        """Try the fast path on the first block, and use the general path for whatever that leaves."""
        rows, assumptions = tf.ensure_shape(rows, [None, self.columns.shape[0]]), list[tf.Tensor]()
        if self.sentinels is not None:
            rows = tf.where(rows == self.sentinels, tf.constant(np.nan, tf.float64), rows)
        size = min(self.block, self.search.first_block)
        first = self._answer(rows[:size], assumptions)
        if self.subspace is not None:
            assumptions.append(~tf.reduce_any(self.subspace.unknown(rows[:size])))
        is_valid = functools.reduce(tf.logical_and, assumptions)
        item = {name: tf.TensorSpec(part.shape[1:], part.dtype) for name, part in first.items()}

        def general_path() -> dict[str, tf.Tensor]:
            done = tf.where(is_valid, size, 0)
            left = rows[done:]
            rest = in_blocks(lambda span: self._answer_some(left[span]), tf.shape(left)[0], self.block, item)
            return {name: tf.concat([part[:done], rest[name]], axis=0) for name, part in first.items()}

        return either(is_valid & (tf.size(rows, tf.int64) <= size * rows.shape[1]), first, general_path)

    def _answer_some(self, rows: tf.Tensor) -> dict[str, tf.Tensor]:
        """Answer the rows before the first with an unknown value, or that row if it leads."""
        if self.subspace is None:
            return self._answer(rows, None)
        lacking = tf.reduce_any(self.subspace.unknown(rows), axis=1)
        complete = tf.math.count_nonzero(tf.cumsum(tf.cast(lacking, tf.int32)) == 0, dtype=tf.int32)
        return tf.cond(
            complete > 0, lambda: self._answer(rows[:complete], None), lambda: self._answer_lacking(rows[:1])
        )

    def _answer_lacking(self, row: tf.Tensor) -> dict[str, tf.Tensor]:
        assert self.subspace is not None
        with tf.device(_DEVICE):
            query, points = self.subspace.points(row)
            distances = self.search.distance.between(points, query, None)
            found = CandidateRows(distances[None], tf.range(self.subspace.size, dtype=tf.int64)[None])
        return self._vote(found, query, points, None, self.subspace.temperature(row))

    def _answer(self, rows: tf.Tensor, assumptions: Assumptions) -> dict[str, tf.Tensor]:
        with tf.device(_DEVICE):
            found = self.search(queries := self.inputs(rows), assumptions)
        return self._vote(found, queries, self.search.distance.rows, assumptions)

    def _vote(
        self,
        found: CandidateRows,
        queries: tf.Tensor,
        points: Any,
        assumptions: Assumptions,
        temperature: tf.Tensor | None = None,
    ) -> dict[str, tf.Tensor]:
        with tf.device(_DEVICE):
            distances, order = smallest(found.distances, self.search.listed)
            votes = self.weigh_votes(found, distances, order, queries, points)
            answers = [aggregate(votes, assumptions) for aggregate in self.aggregators]
        results = {"neighbors": tf.gather(found.rows, order, batch_dims=1), "distances": distances}
        for output, labels in enumerate(self.labels):
            winners, shares = answers[output]
            winners, results[self.key("probabilities", output)] = self.decide(winners, shares, temperature)
            answers[output] = tf.gather(labels, winners)
        return results | {"predictions": answers[0] if self.flat else tf.stack(answers, axis=1)}

    def key(self, name: str, output: int) -> str:
        """The name of a result, numbered if there are several outputs."""
        return name if self.flat else f"{name}_{output}"


def _sentinels(training: Any) -> tf.Variable | None:
    """Each column's number for a missing value, such as -999, or NaN. None if no column has one."""
    found = {it.name: it.sentinel for it in training.formats if it.sentinel} if training else {}
    return as_variable([found.get(name, np.nan) for name in training.names], tf.float64) if found else None


def _labels(classes: np.ndarray) -> np.ndarray:
    if classes.dtype.kind not in "biufSU" and not all(isinstance(label, str) for label in classes):
        raise ValueError(f"its classes are of the type {classes.dtype}. The graph holds numbers or text.")
    return classes if classes.dtype.kind in "biuf" else np.array(classes.tolist(), object)


def to_module(model: Any, columns: Sequence[str] | None = None) -> PredictorModule:
    """Convert a fitted model to a `tf.Module`, whose `predict` can be a part of a larger graph.

    Parameters
    ----------
    model : KNeighborsClassifier, KNeighborsRegressor, or an Auto model of numeric columns
    columns : sequence of str, optional
        Names for the input's columns, where the model was fitted without names.

    Returns
    -------
    tf.Module
        `predict(rows)` takes a float64 batch and gives a dict of "predictions", "neighbors", "distances" and,
        for a classifier, "probabilities". `describe()` gives the "columns" and "classes".

    Raises
    ------
    ValueError : with the reason, if the graph cannot give this model's answers.

    Examples
    --------
    >>> from nearkin import KNeighborsRegressor
    >>> module = to_module(KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]))
    >>> module.predict([[2.0]])["predictions"].numpy()
    array([15.])
    """
    try:
        module = PredictorModule(model, columns)
        require_agreement(model, module)
    except ValueError as error:
        raise ValueError(f"This {type(model).__name__} cannot be exported to TensorFlow: {error}") from None
    return module
