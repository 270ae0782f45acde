"""A fitted estimator, with what the commands must know of the file that it learned from."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearkin.cli.estimators import estimator_for
from nearkin.cli.inputs import inputs
from nearkin.cli.options import Learning
from nearkin.io.dataset import Dataset
from nearkin.io.model_files import load_with_origin, save_with_origin
from nearkin.io.names import column_names
from nearkin.io.raw import Places
from nearkin.io.schema import Column, Kind, Schema
from nearkin.runtime.threads import thread_count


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
        return {name: value for name, (value, _) in _settings(self.estimator).items()}

    def summary(self) -> dict[str, Any]:
        chosen = [name for name, (_, is_chosen) in _settings(self.estimator).items() if is_chosen]
        summary = {"estimator": type(self.estimator).__name__, "settings": self.settings, "chosen": chosen}
        if (shares := getattr(self.estimator, "feature_importances_", None)) is not None:
            pairs = zip((column.name for column in self.schema.features), shares.tolist(), strict=True)
            summary["importances"] = dict(sorted(pairs, key=lambda pair: -pair[1]))
        return summary

    def nearest(self, X: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Distances and rows, in the distance that the estimator votes by. None asks for its own rows."""
        estimator, threads = self.estimator, thread_count(None)
        queries = estimator._query_rows(X)
        if X is None:
            return estimator._index.nearest_others(k, threads)
        return estimator._index.nearest(estimator._points(queries), k, threads)

    def is_far(self, X: Any) -> np.ndarray:
        return self.nearest(X, 1)[0][:, 0] > self._settled_far_limit()

    def _settled_far_limit(self) -> float:
        if self.far_limit is None:
            from nearkin.learning.novelty import far_limit

            self.far_limit = far_limit(self.estimator._index, thread_count(None))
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
    estimator.fit(inputs(estimator, train), None if train.y is None else train.y.to_numpy())
    file = Path(train.name).name
    if hasattr(estimator, "prototypes_"):
        return Model(
            estimator, train.schema, Places.counting("prototype", len(estimator.prototypes_)), {}, file
        )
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
        return Model(estimator, _implied_schema(estimator), Places.counting("row", estimator._index.shape[0]))
    places = Places(origin["unit"], origin["positions"])
    schema = Schema.from_dict(origin["schema"])
    return Model(
        estimator, schema, places, origin["ids"], origin["file"], origin["far_limit"], origin["options"]
    )


def load_predictor(path: str, device: str) -> Model:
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
    return model


def _implied_schema(estimator: Any) -> Schema:
    """The columns of a model that was fitted in Python."""
    task = {"classifier": "classification", "regressor": "regression"}.get(
        estimator.__sklearn_tags__().estimator_type
    )
    kind: Kind = (
        "text" if np.asarray(getattr(estimator, "classes_", [0])[0]).dtype.kind in "OSUb" else "number"
    )
    if (images := kept_images(estimator)) is not None:
        return Schema([Column("label", kind, "target")], task, image_shape=images.shape[1:])
    given = list(getattr(estimator, "feature_names_in_", []))
    *names, target = column_names(
        [*(given or [""] * estimator.n_features_in_), "target"], estimator.n_features_in_ + 1
    )
    columns = [Column(name, "number") for name in names]
    return Schema(columns + [Column(target, kind, "target")] * bool(task), task, named=bool(given))


def kept_images(estimator: Any) -> np.ndarray | None:
    """The training images or prototypes of an estimator that takes images as such."""
    kept = getattr(estimator, "images_", getattr(estimator, "prototypes_", None))
    return kept if kept is not None and len(kept.shape) > 2 else None


def _settings(estimator: Any) -> dict[str, tuple[Any, bool]]:
    """Each setting's value, and whether it was chosen from the training rows."""
    given, settings = estimator.get_params(), {}
    for name, parameter in [("k", "n_neighbors"), ("weights", "weights"), ("bandwidth", "bandwidth")]:
        if (value := getattr(estimator, f"{parameter}_", given.get(parameter))) is not None:
            settings[name] = value, given.get(parameter) in ("auto", None)
    if hasattr(estimator, "prototypes_"):
        settings["prototypes"] = len(estimator.prototypes_), False
    settings |= {
        name: (value, given.get(name, "auto") == "auto")
        for name, value in getattr(estimator, "settings_", {}).items()
    }
    if hasattr(estimator, "effective_metric_"):
        settings["metric"] = estimator.effective_metric_, False
    return settings | {name: (given[name], False) for name in ("radius", "scale", "device") if name in given}
