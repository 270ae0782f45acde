"""A fitted estimator, with what the commands must know of the file that it learned from."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from sklearn.utils.validation import has_fit_parameter

from nearkin.cli import class_options
from nearkin.cli.choosing import estimator_for
from nearkin.cli.estimator_facts import implied_schema, settings_of
from nearkin.cli.inputs import inputs
from nearkin.cli.options import Learning
from nearkin.cli.row_groups import Grouping
from nearkin.cli.row_ids import evidently_named, ids_to_keep
from nearkin.cli.splitting import kinship
from nearkin.estimators.base import estimator_of, predictor_of
from nearkin.io.dataset import Dataset
from nearkin.io.raw import Places
from nearkin.io.schema import Column, Schema
from nearkin.persistence import load_predictor as load_with_origin
from nearkin.persistence import save_predictor
from nearkin.persistence.container import FAULTS, damaged
from nearkin.predictors.inspection import Fitted, InputWatch

_SAMPLED_ROWS = 2000  # enough to show how far rows lie from their prototypes
_CLASS_OPTIONS = ("threshold", "class_weight")  # these name classes, and the estimator keeps them up to date


@dataclass
class Model:
    """`places` and `ids` have an entry for each row that the estimator keeps."""

    estimator: Any
    schema: Schema
    places: Places
    ids: dict[str, np.ndarray] = field(default_factory=dict)
    file: str | None = None
    # See `Fitted.far_limit`. None until it is needed.
    far_limit: float | None = None
    # The fields of `Learning`, and the seed, as the user gave them.
    options: dict[str, Any] = field(default_factory=dict)
    # Those of `ids` that the user named. Together they identify a row. Any others are guesses.
    named_ids: list[str] = field(default_factory=list)
    grouping: Grouping | None = None

    @property
    def fitted(self) -> Fitted:
        return Fitted(self.estimator._fitted())

    def inputs(self, data: Dataset) -> Any:
        return inputs(self.estimator, data)

    @property
    def n_learned(self) -> int:
        """The number of training rows, even where prototypes stand for them."""
        counts = getattr(self.estimator, "prototype_counts_", None)
        return self.fitted.size if counts is None else int(counts.sum())

    @property
    def leaks(self) -> list[str]:
        leaks = getattr(self.estimator, "leaks_", {})
        table = self.fitted.table if leaks else None  # a Dask estimator has neither
        return [self.schema.features[table.names.index(name)].name for name in leaks] if table else []

    def training_rows(self) -> Dataset:
        """Those of a model that keeps a table's rows in the file's own units."""
        fitted, names = self.fitted, self.schema.feature_names
        if not names or fitted.has_prototypes or self.estimator.metric == "haversine":
            raise ValueError("--report needs the training rows as they were read. Drop it, or drop --model.")
        if self.schema.sparse:
            X = csr_array(fitted.rows)
        else:
            columns = fitted.table.columns if fitted.table else fitted.rows.T
            cells = [column.tolist() if column.dtype == object else column for column in columns]
            X = pl.DataFrame(dict(zip(names, cells, strict=True)), nan_to_null=True)
        y = pl.Series(fitted.targets.tolist())
        return Dataset(self.file or "the model", X, y, None, self.schema, self.places, {}, [])

    def summary(self) -> dict[str, Any]:
        summary = {"estimator": type(self.estimator).__name__, **settings_of(self.estimator)}
        if (shares := getattr(self.estimator, "feature_importances_", None)) is not None:
            pairs = zip(self.schema.feature_names, shares.tolist(), strict=True)
            summary["importances"] = dict(sorted(pairs, key=lambda pair: -pair[1]))
        return summary | {"leaks": self.leaks}

    def watch(self) -> InputWatch:
        return InputWatch(self.fitted, self.schema.feature_names)

    def settled_far_limit(self) -> float:
        if self.far_limit is None:
            self.far_limit = self.fitted.far_limit()
        return self.far_limit

    def save(self, path: str) -> None:
        """No class or category is written that has no row in the model."""
        columns = [self._without_unused_spellings(column) for column in self.schema.columns]
        origin = {
            "file": self.file,
            "schema": replace(self.schema, columns=columns).to_dict(),
            "unit": self.places.unit,
            "positions": self.places.positions,
            "ids": self.ids,
            "named_ids": self.named_ids,
            "grouping": self.grouping and vars(self.grouping),
            "options": {name: value for name, value in self.options.items() if name not in _CLASS_OPTIONS},
            "far_limit": self.settled_far_limit(),
        }
        save_predictor(predictor_of(self.estimator), origin, path)

    def _without_unused_spellings(self, column: Column) -> Column:
        if not column.spellings:
            return column
        if column.role == "target":
            values = self.estimator.classes_
        else:
            table, at = self.fitted.table, self.schema.feature_names.index(column.name)
            values = table.columns[at] if table else self.estimator.prototypes_[:, at]
        present = set(values.tolist())
        return replace(column, spellings=[name for name in column.spellings if name in present])


def fit(train: Dataset, learning: Learning, seed: int, named_ids: Sequence[str] = ()) -> Model:
    model = fit_as_given(estimator_for(train, learning, seed), train, named_ids)
    return replace(model, options={**asdict(learning), "seed": seed})


def fit_as_given(estimator: Any, train: Dataset, named_ids: Sequence[str] = ()) -> Model:
    groups = kinship(train)
    kin = {"groups": groups} if groups is not None and has_fit_parameter(estimator, "groups") else {}
    estimator.fit(inputs(estimator, train), None if train.y is None else train.y.to_numpy(), **kin)
    file, fitted = Path(train.name).name, Fitted(predictor_of(estimator))
    if not fitted.has_prototypes:
        named = [column.name for column in train.schema.columns if column.name in named_ids]
        ids, grouping = ids_to_keep(train, named), Grouping.of(train) if kin else None
        return Model(estimator, train.schema, train.places, ids, file, named_ids=named, grouping=grouping)
    sample = train.take(np.random.default_rng(0).permutation(len(train))[:_SAMPLED_ROWS])
    # These distances are squared, so this is twice as far as any of the rows lies from a prototype.
    limit = 4 * float(fitted.nearest(inputs(estimator, sample), 1).distances.max())
    places = Places.counting("prototype", fitted.size)
    return Model(estimator, train.schema, places, {}, file, limit if len(train) > 2 * fitted.size else np.inf)


def load(path: str) -> Model:
    predictor, origin = load_with_origin(path)
    try:
        estimator, size = estimator_of(predictor), predictor.size
    except FAULTS as error:
        raise damaged(path, f"its content makes no model: {error}") from error
    if origin is None:
        return Model(estimator, implied_schema(estimator), Places.counting("row", size))
    try:
        places, ids = Places(origin["unit"], origin["positions"]), origin["ids"]
        grouping = Grouping(**origin["grouping"]) if origin.get("grouping") else None
        per_row = [places.positions, *ids.values(), *([grouping.values] if grouping else [])]
        if any(cells.shape != (size,) for cells in per_row):
            raise ValueError("the numbers of rows and of their names differ")
        schema = Schema.from_dict(origin["schema"])
        file = origin["file"]
        named = origin["named_ids"] if "named_ids" in origin else evidently_named(schema, ids, file)
        if not set(named) <= set(ids) <= {column.name for column in schema.columns}:
            raise ValueError("its ids are not among its columns")
        far_limit, options = origin["far_limit"], origin["options"]
        return Model(estimator, schema, places, ids, file, far_limit, options, named, grouping)
    except FAULTS as error:
        raise damaged(path, f"its account of the training file makes no sense: {error}") from error


def load_predictor(path: str, device: str, threshold: str | None = None) -> Model:
    model = load(path)
    estimator, name = model.estimator, type(model.estimator).__name__
    if model.fitted.outputs != 1 or getattr(estimator, "metric", None) == "precomputed":
        raise ValueError(
            f"{path} holds a {name} that does not predict one target from a row's values. "
            "Use it in Python, with nearkin.load."
        )
    if device != "cpu":
        if "device" not in estimator.get_params():
            raise ValueError(f"{path} holds a {name}, which runs on the processor only. Drop --device.")
        estimator.set_params(device=device)
    if threshold:
        if "threshold" not in estimator.get_params():
            raise ValueError(f"{path} holds a {name}, which takes no --threshold.")
        estimator.set_params(threshold=class_options.threshold(threshold, estimator.classes_.tolist()))
    return model
