"""The workflows' keywords, in groups. Each has the name of a command's option, and None means not given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from numbers import Integral, Real
from os import fspath
from typing import Any

from nearkin.io.errors import option, shown

_SCIKIT_LEARN_NAMES = {"n_neighbors": "k", "random_state": "seed", "cv": "folds", "test_size": "holdout"}


@dataclass(frozen=True, kw_only=True)
class Roles:
    """What the columns of training data mean. `nearkin.read` documents and checks them."""

    target: str | int | None = None
    task: str | None = None
    ignore: Any = None
    id: Any = None
    keep: Any = None
    text: Any = None
    free_text: Any = None
    group: str | int | None = None
    time: str | int | None = None


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How a file is written. `nearkin.read` documents and checks them."""

    header: bool | None = None
    skip_rows: int | None = None
    skip_bad_rows: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    missing: Any = None
    encoding: str | None = None
    format: str | None = None
    sheet: str | None = None
    labels: Any = None

    def check_keeps_rows(self, command: str) -> None:
        if self.skip_bad_rows or self.labels:
            raise ValueError(
                f"{command} keeps every row of a table. Drop {option('skip_bad_rows')} and "
                f"{option('labels')}. Correct a bad cell, or name it as a missing value with "
                f"{option('missing')}."
            )


@dataclass(frozen=True, kw_only=True)
class Learning:
    """Which model is fitted. Whatever is not given is chosen from the training rows."""

    plain: bool = False
    k: int | None = None
    metric: str | None = None
    weights: str | None = None
    scale: str | None = None
    class_weight: str | dict[Any, float] | None = None
    threshold: str | float | dict[Any, float] | None = None
    scoring: str | None = None
    prototypes: int | None = None
    embed: str | None = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        _check_whole_numbers(self, k=1, prototypes=1)
        check_switches(plain=self.plain)
        for name in ("metric", "weights", "scale", "scoring", "device"):
            if not isinstance(value := getattr(self, name), str | None):
                raise ValueError(f"{option(name)} takes a name, not {shown(value)}.")
            object.__setattr__(self, name, value and value.lower())
        if self.embed is not None:
            object.__setattr__(self, "embed", fspath(self.embed))
        if self.scale not in (None, "none", "minmax", "standard"):
            raise ValueError(f"{option('scale')} is none, minmax or standard, not {shown(self.scale)}.")


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """How rows are drawn."""

    max_train: int | None = None
    no_shuffle: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        _check_whole_numbers(self, max_train=1, seed=0)
        check_switches(no_shuffle=self.no_shuffle)


@dataclass(frozen=True, kw_only=True)
class Testing:
    """Which rows are tested on."""

    test: Any = None
    model: Any = None
    folds: int | None = None
    holdout: float | None = None
    test_first: int | None = None
    max_test: int | None = None
    test_labels: Any = None
    test_sheet: str | None = None
    show_predictions: bool = False

    def __post_init__(self) -> None:
        _check_whole_numbers(self, folds=2, test_first=1, max_test=1)
        if self.holdout is not None:
            check_share("holdout", self.holdout, example=0.2)


def grouped(keywords: Mapping[str, Any], *groups: type, named: Sequence[str] = ()) -> list[Any]:
    """Sort keywords into an instance of each of `groups`. One that none of them has is a TypeError.

    `named` has the caller's other parameters, so that the error can suggest those too.
    """
    names = [[field.name for field in fields(group)] for group in groups]
    known = [*named, *(name for some in names for name in some)]
    for name in keywords:
        if name not in known:
            meant = get_close_matches(_SCIKIT_LEARN_NAMES.get(name, name), known, 1)
            hint = "".join(f" Did you mean {option(it)}?" for it in meant)
            raise TypeError(f"unknown keyword {option(name)}.{hint} The keywords are {', '.join(known)}.")
    return [
        group(**{name: keywords[name] for name in some if keywords.get(name) is not None})
        for group, some in zip(groups, names, strict=True)
    ]


def given(*groups: Any) -> dict[str, Any]:
    """The options in some groups that are not None, as keywords."""
    return {name: value for group in groups for name, value in vars(group).items() if value is not None}


def check_share(name: str, value: Any, example: float) -> None:
    """Refuse an option that is not strictly between 0 and 1."""
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        written = f"{value:g}" if isinstance(value, float) else shown(value)
        raise ValueError(f"{option(name)} is a share between 0 and 1, such as {example}, not {written}.")


def check_switches(**switches: Any) -> None:
    """Refuse options that are neither True nor False."""
    for name, value in switches.items():
        if not isinstance(value, bool):
            raise ValueError(f"{option(name)} is True or False, not a {type(value).__name__}.")


def _check_whole_numbers(group: Any, **lowest: int) -> None:
    for name, least in lowest.items():
        if (value := getattr(group, name)) is None:
            continue
        if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
            raise ValueError(f"{option(name)} is a whole number from {least} up, not {shown(value)}.")
        object.__setattr__(group, name, int(value))
