"""Makes an `Evaluation` of estimators that the user fitted and tested."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.io.dataset import Dataset
from nearkin.workflows.evaluating import scores
from nearkin.workflows.evaluating.evaluation import Evaluation
from nearkin.workflows.evaluating.folds import Fold, pooled_predictions
from nearkin.workflows.model import Model


@dataclass(frozen=True)
class Trial:
    """One hold-out, or one fold of a cross-validation, for `render_report`.

    Parameters
    ----------
    estimator : a nearkin estimator
        Fitted on the rows of `train`, in their order.
    train, test : Dataset
    predicted : array or series
        A prediction for each row of `test`.
    inputs : callable
        Turns a `Dataset` into the X that the estimator takes.

    Examples
    --------
    >>> from pathlib import Path
    >>> from nearkin.report import Trial
    >>> _ = Path("birds.csv").write_text("wings,kind\\n14.5,wren\\n90,owl\\n16,wren\\n99,owl\\n")
    >>> birds = nearkin.read("birds.csv", target="kind")
    >>> train, test = birds.take(np.array([0, 1])), birds.take(np.array([2, 3]))
    >>> model = nearkin.KNeighborsClassifier(1).fit(train.X, train.y)
    >>> Trial(model, train, test, model.predict(test.X), lambda data: data.X).predicted.tolist()
    ['wren', 'owl']
    """

    estimator: Any
    train: Dataset
    test: Dataset
    predicted: Any
    inputs: Callable[[Dataset], Any]


def evaluation_of(trials: Sequence[Trial], settings: dict[str, Any]) -> Evaluation:
    """Score the trials' own predictions. It has no interval and no log loss."""
    folds = []
    for it in trials:
        model = Model(it.estimator._fitted(), it.train.schema, it.train.places)
        folds.append(Fold(model, it.train, it.test, np.asarray(it.predicted), it.inputs))
    table, first = pooled_predictions(folds), trials[0].train
    result = scores.basic_result(first.schema, {"settings": settings}, len(first), table)
    return Evaluation(result | {"baseline": scores.baseline_scores(folds, table["true"])}, table, folds)
