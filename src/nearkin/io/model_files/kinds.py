"""The only classes that a model file can hold.

A file gives a class's name in this list and the names of its fields, so both must stay. Its home may change.
"""

from importlib import import_module
from typing import Any, NamedTuple


class Kind(NamedTuple):
    """With `arguments`, those attributes are stored and passed to the class. Without, all fields are."""

    home: str
    arguments: tuple[str, ...] = ()

    def find(self) -> Any:
        module, _, name = self.home.rpartition(".")
        return getattr(import_module(f"nearkin.{module}"), name)


KINDS = {
    "AutoClassifier": Kind("estimators.auto.AutoClassifier"),
    "AutoRegressor": Kind("estimators.auto.AutoRegressor"),
    "ImageClassifier": Kind("estimators.image.ImageClassifier"),
    "KernelDensity": Kind("estimators.density.KernelDensity"),
    "KNeighborsClassifier": Kind("estimators.nearest.KNeighborsClassifier"),
    "KNeighborsDensity": Kind("estimators.density.KNeighborsDensity"),
    "KNeighborsRegressor": Kind("estimators.nearest.KNeighborsRegressor"),
    "KNeighborsTransformer": Kind("estimators.unsupervised.KNeighborsTransformer"),
    "NearestNeighbors": Kind("estimators.unsupervised.NearestNeighbors"),
    "PrototypeClassifier": Kind("estimators.prototype.PrototypeClassifier"),
    "RadiusNeighborsClassifier": Kind("estimators.radius.RadiusNeighborsClassifier"),
    "RadiusNeighborsRegressor": Kind("estimators.radius.RadiusNeighborsRegressor"),
    "RadiusNeighborsTransformer": Kind("estimators.unsupervised.RadiusNeighborsTransformer"),
    # Their parts.
    "calibration": Kind("learning.intervals.Calibration"),
    "feature": Kind("tables.features.Feature"),
    "image index": Kind("images.index.ImageIndex", ("images", "settings", "crowding", "short_list")),
    "image intake": Kind("images.intake.Intake"),
    "image settings": Kind("images.features.Settings"),
    "image style": Kind("images.style.Style"),
    "learned space": Kind("tables.spaces.LearnedSpace"),
    "precomputed index": Kind("search.indexes.precomputed.PrecomputedIndex", ("rows",)),
    "prototype axes": Kind("learning.prototypes_axes.Axes"),
    "prototype cells": Kind("estimators.prototype_tables.Cells"),
    "prototype numbers": Kind("estimators.prototype_inputs.Numbers"),
    "prototype pictures": Kind("estimators.prototype_inputs.Pictures"),
    "rule": Kind("learning.vote.Rule"),
    "scaled space": Kind("tables.spaces.ScaledSpace"),
    "scaling": Kind("tables.scaling.Scaling"),
    "table": Kind("tables.columns.Table"),
    "tempering": Kind("learning.chances.Tempering"),
    "voters": Kind("learning.voters.Voters", ("targets", "class_weights", "masses")),
    "weighting": Kind("learning.vote.Weighting"),
}

_NAMES = {f"nearkin.{kind.home}": name for name, kind in KINDS.items()}


def kind_name(value: object) -> str | None:
    """None for a class that is not listed, even if it derives from one that is."""
    return _NAMES.get(f"{type(value).__module__}.{type(value).__qualname__}")
