"""The types of the workflows' `**options`, for type checkers. `options.py` has their defaults and checks."""

from collections.abc import Sequence
from datetime import timedelta
from os import PathLike
from typing import Any, Literal, TypedDict

from nearkin.io.options import ColumnRef

Columns = ColumnRef | Sequence[ColumnRef]
FilePath = str | PathLike[str]


class LayoutKeywords(TypedDict, total=False):
    header: bool | None
    skip_rows: int | None
    skip_bad_rows: bool | None
    separator: str | None
    decimal: str | None
    dates: str | None
    missing: str | Sequence[str] | None
    encoding: str | None
    format: str | None
    sheet: str | None
    labels: FilePath | None


class FitKeywords(LayoutKeywords, total=False):
    task: str | None
    ignore: Columns | None
    id: Columns | None
    keep: Columns | None
    text: Columns | None
    free_text: Columns | Literal[False] | None
    group: ColumnRef | None
    time: ColumnRef | None
    plain: bool
    k: int | None
    metric: str | None
    weights: str | None
    scale: str | None
    class_weight: str | dict[Any, Any] | None
    threshold: str | float | dict[Any, float] | None
    scoring: str | None
    prototypes: int | None
    embed: FilePath | None
    device: str
    max_train: int | None
    no_shuffle: bool
    seed: int


class EvaluateKeywords(FitKeywords, total=False):
    test: Any
    model: Any
    folds: int | None
    holdout: float | None
    test_first: int | None
    max_test: int | None
    test_labels: FilePath | None
    test_sheet: str | None
    show_predictions: bool


class ImputeKeywords(LayoutKeywords, total=False):
    ignore: Columns | None
    keep: Columns | None
    text: Columns | None
    mark: bool
    seed: int


class AuditKeywords(LayoutKeywords, total=False):
    task: str | None
    ignore: Columns | None
    id: Columns | None
    keep: Columns | None
    text: Columns | None
    free_text: Columns | None


class _SearchKeywords(LayoutKeywords, total=False):
    column_weights: dict[Any, float] | None
    ignore: Columns | None
    text: Columns | None
    free_text: Columns | None
    where: Any
    same: Columns | None
    different: ColumnRef | None
    before: ColumnRef | None
    max_distance: float | timedelta | str | None


class JoinKeywords(_SearchKeywords, total=False):
    unique: bool


class NeighborKeywords(_SearchKeywords, total=False):
    k: int | None
    on: Columns | dict[str, str] | None
    columns: Columns | None
    target: ColumnRef | None
    task: str | None
    id: Columns | None
    keep: Columns | None
    group: ColumnRef | None
    time: ColumnRef | None
    plain: bool
    metric: str | None
    scale: str | None
    embed: FilePath | None
    device: str
