"""Frozen records of which there is one for each value."""

import functools
from abc import ABCMeta
from dataclasses import dataclass, fields
from typing import Any, dataclass_transform

_records: dict[tuple[Any, ...], Any] = {}


class _Interning(ABCMeta):
    @functools.cache  # noqa: B019
    def __call__(cls, *values: Any, **named: Any) -> Any:
        record = super().__call__(*values, **named)
        return _records.setdefault(record.__reduce__(), record)


@dataclass_transform(eq_default=False, frozen_default=True)
class Interned(metaclass=_Interning):
    """A subclass is a frozen dataclass, which is made, hashed and compared with no call of Python code.

    Even a small search looks up a dozen nested recipes of routines.
    """

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))  # type: ignore[arg-type]
