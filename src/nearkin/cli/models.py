"""A fitted estimator, with what the commands must know of the file that it learned from."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.utils.validation import has_fit_parameter

from nearkin.cli import class_options
from nearkin.cli.estimator_facts import implied_schema, settings_of
from nearkin.cli.estimators import estimator_for
from nearkin.cli.inputs import inputs
from nearkin.cli.options import Learning
from nearkin.cli.splitting import kinship
from nearkin.io.dataset import Dataset
from nearkin.io.model_files import load_with_origin, save_with_origin
from nearkin.io.model_files.container import FAULTS, damaged
from nearkin.io.raw import Places
from nearkin.io.schema import Schema
from nearkin.learning.novelty import far_limit, far_rows
from nearkin.runtime.threads import thread_count

_SLIGHT = 0.1  # of an equal share in the distance
_SAMPLED_ROWS = 2000


@dataclass
class Model:
    """`places` and `ids` have an entry for each row that the estimator keeps."""

    estimator: Any
    schema: Schema
    places: Places
    ids: dict[str, np.ndarray] = field(default_factory=dict)
    file: str | None = None
    # A row that is further than this from all training rows is unlike them.
    far_limit: float | None = None
    # The fields of `Learning`, and the seed, as the user gave them.
    options: dict[str, Any] = field(default_factory=dict)

    def inputs(self, data: Dataset) -> Any:
        return inputs(self.estimator, data)

    @property
    def settings(self) -> dict[str, Any]:
        """In the command line's words."""
        return {name: value for name, (value, _) in settings_of(self.estimator).items()}

    @property
    def n_learned(self) -> int:
        """The number of training rows, even where prototypes stand for them."""
        counts = getattr(self.estimator, "prototype_counts_", None)
        return len(self.places.positions) if counts is None else int(counts.sum())

    @property
    def leaks(self) -> list[str]:
        names = getattr(self.estimator, "leaks_", {})
        return [self.schema.features[self.estimator._table.names.index(name)].name for name in names]

    def training_rows(self) -> Dataset:
        """Those of a model that keeps a table's rows in the file's own units."""
        estimator, names = self.estimator, [column.name for column in self.schema.features]
        if not names or estimator.metric in ("learned", "haversine") or hasattr(estimator._index.rows, "nnz"):
            raise ValueError("--report needs the training rows as they were read. Drop it, or drop --model.")
        columns = estimator._table.columns if hasattr(estimator, "_table") else estimator._fit_X.T
        X = pl.DataFrame(
            [
                pl.Series(name, cells.tolist() if cells.dtype == object else cells, nan_to_null=True)
                for name, cells in zip(names, columns, strict=True)
            ]
        )
        y = pl.Series(estimator._decode(estimator._voters.targets).tolist())
        return Dataset(self.file or "the model", X, y, None, self.schema, self.places, {}, [])

    def summary(self) -> dict[str, Any]:
        chosen = [name for name, (_, is_chosen) in settings_of(self.estimator).items() if is_chosen]
        summary = {"estimator": type(self.estimator).__name__, "settings": self.settings, "chosen": chosen}
        if (shares := getattr(self.estimator, "feature_importances_", None)) is not None:
            pairs = zip((column.name for column in self.schema.features), shares.tolist(), strict=True)
            summary["importances"] = dict(sorted(pairs, key=lambda pair: -pair[1]))
        return summary | {"leaks": self.leaks}

    def nearest(self, X: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Distances and rows, in the distance that the estimator votes by. None asks for its own rows."""
        index, threads = self.estimator._index, thread_count(None)
        return index.nearest_others(k, threads) if X is None else index.nearest(self._points(X), k, threads)

    def is_far(self, X: Any) -> np.ndarray:
        points, index = self._points(X), self.estimator._index  # the first may move the index to a GPU
        return far_rows(index, points, self._settled_far_limit(), thread_count(None)) | self._is_out_of_reach(
            X
        )

    def _points(self, X: Any) -> np.ndarray:
        return self.estimator._points(self.estimator._query_rows(X))

    def _is_out_of_reach(self, X: Any) -> np.ndarray:
        """A learned distance takes a value beyond the training range for that range's end."""
        beyond = np.zeros(len(X), bool)
        for at, (low, high) in self._ranges.items():
            values = X[:, at].to_numpy()
            beyond |= (values < low - (high - low)) | (values > high + (high - low))
        return beyond

    @cached_property
    def _ranges(self) -> dict[int, tuple[float, float]]:
        """Of the columns of numbers that count in a learned distance."""
        if getattr(self.estimator, "scale_", None) != "learned":
            return {}
        table, shares = self.estimator._table, self.estimator.feature_importances_
        return {
            at: (float(np.nanmin(values)), float(np.nanmax(values)))
            for at, values in enumerate(table.columns)
            if values.dtype.kind in "fiu" and shares[at] * len(shares) >= _SLIGHT
        }

    def _settled_far_limit(self) -> float:
        if self.far_limit is None:
            keeps_rows = not hasattr(self.estimator, "prototypes_")
            self.far_limit = far_limit(self.estimator._index, thread_count(None)) if keeps_rows else np.inf
        return self.far_limit

    def save(self, path: str) -> None:
        origin = {
            "file": self.file,
            "schema": self.schema.to_dict(),
            "unit": self.places.unit,
            "positions": self.places.positions,
            "ids": self.ids,
            "options": self.options,
            "far_limit": self._settled_far_limit(),
        }
        save_with_origin(self.estimator, origin, path)


def fit(train: Dataset, learning: Learning, seed: int) -> Model:
    model = fitted(estimator_for(train, learning, seed), train)
    return replace(model, options={**asdict(learning), "seed": seed})


def fitted(estimator: Any, train: Dataset) -> Model:
    groups = kinship(train)
    kin = {"groups": groups} if groups is not None and has_fit_parameter(estimator, "groups") else {}
    estimator.fit(inputs(estimator, train), None if train.y is None else train.y.to_numpy(), **kin)
    file = Path(train.name).name
    if hasattr(estimator, "prototypes_"):
        model = Model(
            estimator, train.schema, Places.counting("prototype", len(estimator.prototypes_)), {}, file
        )
        sample = train.take(np.random.default_rng(0).permutation(len(train))[:_SAMPLED_ROWS])
        # These distances are squared, so this is twice as far as any of the rows lies from a prototype.
        limit = 4 * float(model.nearest(model.inputs(sample), 1)[0].max())
        return replace(model, far_limit=limit if len(train) > 2 * len(estimator.prototypes_) else np.inf)
    ids = {cells.name: cells.cast(pl.String).to_numpy() for cells in id_columns(train)}
    return Model(estimator, train.schema, train.places, ids, file)


def id_columns(data: Dataset) -> list[pl.Series]:
    """Those of the training data's ids that a file has."""
    ids = {column.name for column in data.schema.columns if column.role == "id"}
    aside = [] if data.aside is None else data.aside.get_columns()
    return [cells for cells in aside if data.known_as.get(cells.name, cells.name) in ids]


def load(path: str) -> Model:
    estimator, origin = load_with_origin(path)
    if origin is None:
        return Model(estimator, implied_schema(estimator), Places.counting("row", estimator._index.shape[0]))
    try:
        places, ids = Places(origin["unit"], origin["positions"]), origin["ids"]
        if any(cells.shape != estimator._index.shape[:1] for cells in (places.positions, *ids.values())):
            raise ValueError("the numbers of rows and of their names differ")
        schema = Schema.from_dict(origin["schema"])
        return Model(estimator, schema, places, ids, origin["file"], origin["far_limit"], origin["options"])
    except FAULTS as error:
        raise damaged(path, f"its account of the training file makes no sense: {error}") from error


def load_predictor(path: str, device: str, threshold: str | None = None) -> Model:
    model = load(path)
    estimator, name = model.estimator, type(model.estimator).__name__
    outputs = len(estimator._voters.outputs) if model.schema.task else 0
    if outputs != 1 or estimator.metric == "precomputed":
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
