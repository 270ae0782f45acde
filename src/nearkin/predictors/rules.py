"""Reads the rules of a filtered search, as a user gives them, into the keys that an index takes."""

import math
from datetime import UTC, date, timedelta
from itertools import compress
from numbers import Number, Real
from typing import Any, NamedTuple

import numpy as np

from nearkin.search import EXACT_INTEGERS, Eligibility, Neighbors
from nearkin.search.eligibility import BEFORE, DIFFERENT, MISSING_IN_QUERY, MISSING_IN_ROW, SAME
from nearkin.tables.columns import is_missing

_NUMBERS, _TEXT, _DATES, _DURATIONS = "numbers", "text", "dates", "durations"
_KINDS = dict.fromkeys("biuf", _NUMBERS) | {"M": _DATES, "m": _DURATIONS}
_NANOSECONDS, _NANOSECOND_RANGE = np.dtype("datetime64[ns]"), np.array(["1678", "2262"], "datetime64[Y]")
_TYPES = {
    _DURATIONS: timedelta | np.timedelta64,  # first, since NumPy counts a duration as a number
    _NUMBERS: Number | np.bool_,
    _TEXT: str,
    _DATES: date | np.datetime64,
}


class _Keys(NamedTuple):
    """The keys of the training rows, or of the queries."""

    known: np.ndarray  # a mask of those that are not missing
    values: np.ndarray  # of those
    kind: str
    repeats: np.ndarray | None = None  # if `values` holds each once: the position in it of every known key


def read_rules(
    size: int, queries: int | None, where: Any, same: Any, different: Any, before: Any
) -> Eligibility | None:
    """For `size` training rows and some `queries`, or None if the training rows are the queries."""
    if where is None and same is None and different is None and before is None:
        return None
    eligibility = Eligibility.unrestricted(size, size if queries is None else queries)
    named = {SAME: ("same", same), DIFFERENT: ("different", different), BEFORE: ("before", before)}
    for column, (name, given) in named.items():
        if given is None:
            continue
        sides = _read_sides(name, given, size, queries)
        codes = _codes(sides, column)
        for keys, side, missing in (
            (eligibility.rows, 0, MISSING_IN_ROW),
            (eligibility.queries, -1, MISSING_IN_QUERY),
        ):
            keys[:, column] = missing[column]
            keys[:, column][sides[side].known] = codes[side]
    if where is not None:
        eligibility.rows[:, SAME] = np.where(
            _read_mask(where, size), eligibility.rows[:, SAME], MISSING_IN_ROW[SAME]
        )
    return eligibility


def checked_max_distance(max_distance: Any) -> float:
    if not isinstance(max_distance, Real) or not max_distance >= 0:  # type: ignore[operator]
        raise ValueError(f"max_distance must be a number of at least 0, not {max_distance!r}.")
    return float(max_distance)


def drop_beyond(found: Neighbors, max_distance: float) -> None:
    """Empty the slots of the rows that are farther than `max_distance`."""
    far = ~(found.distances <= max_distance)
    found.distances[far], found.rows[far] = math.inf, -1


def _read_mask(where: Any, size: int) -> np.ndarray:
    """A missing value, as a comparison with one gives in Polars or pandas, counts as False."""
    keys, mask = _read_keys("where", where, size, "training rows"), np.zeros(size, bool)
    values = keys.values if keys.repeats is None else keys.values[keys.repeats]
    if len(values) and values.dtype != bool:
        raise TypeError(
            f"where takes True or False for each training row, but holds {keys.kind}. "
            "Give a comparison, such as price < 100."
        )
    mask[keys.known] = values
    return mask


def _read_sides(name: str, given: Any, size: int, queries: int | None) -> list[_Keys]:
    """The keys of the training rows and then, unless they are the same, those of the queries."""
    if not (isinstance(given, tuple | list) and len(given) == 2 and all(map(np.ndim, given))):
        if queries is None:
            return _in_declared_order(name, [given], [_read_keys(name, given, size, "training rows")])
        raise TypeError(
            f"{name} takes a pair of arrays: (the training rows' keys, the queries' keys). "
            "One array is enough only with X=None."
        )
    rows = _read_keys(name, given[0], size, "training rows")
    asking = _read_keys(name, given[1], size if queries is None else queries, "queries")
    if rows.kind != asking.kind and len(rows.values) and len(asking.values):
        raise TypeError(
            f"{name} has {rows.kind} for the training rows, but {asking.kind} for the queries. "
            "Convert one to the other's type."
        )
    return _in_declared_order(name, given, [rows, asking])


def _in_declared_order(name: str, given: Any, sides: list[_Keys]) -> list[_Keys]:
    """For `before`, replace ordered categories, such as low < medium < high, by their positions."""
    orders = {_declared_order(keys) for keys in given} - {()} if name == "before" else set()
    if not orders:
        return sides
    if len(orders) > 1:
        raise ValueError(
            "before has different ordered categories for the training rows and the queries. "
            "Convert one to the other's type."
        )
    positions = {category: position for position, category in enumerate(orders.pop())}
    try:
        return [
            _Keys(side.known, np.array([positions[key] for key in compress(keys, side.known)]), _NUMBERS)
            for keys, side in zip(given, sides, strict=True)
        ]
    except KeyError as error:
        raise ValueError(f"before got {error}, which is not among the ordered categories.") from None


def _declared_order(given: Any) -> tuple[Any, ...]:
    """The categories of an ordered pandas Categorical or a Polars Enum. Other keys have none."""
    series = _as_series(given)
    return () if series is None else tuple(getattr(series.dtype, "categories", ()))


def _read_keys(name: str, given: Any, count: int, owners: str) -> _Keys:
    array = _as_array(given)
    if array.shape != (count,):
        found = f"has {len(array)}" if array.ndim == 1 else f"got an array of shape {array.shape}"
        raise ValueError(
            f"{name} needs one value for each of the {count} {owners}, but "
            f"{found if array.ndim else f'got {given!r}'}."
        )
    if array.dtype.kind in _KINDS:
        known = array == array
        return _Keys(known, array[known], _KINDS[array.dtype.kind])
    # Python's objects are slow to sort, so only the distinct ones are.
    cells = array.tolist()
    try:
        numbers = {value: number for number, value in enumerate(dict.fromkeys(cells))}
    except TypeError as error:
        raise TypeError(f"{name} takes numbers, text or dates, but got an {error}.") from None
    repeats = np.fromiter(map(numbers.__getitem__, cells), np.int64, len(cells))
    present = ~is_missing(np.fromiter(numbers, object, len(numbers)))
    values, kind = _typed(name, [value for value, kept in zip(numbers, present, strict=True) if kept])
    known = present[repeats]
    return _Keys(known, values, kind, (np.cumsum(present) - 1)[repeats[known]])


def _as_array(given: Any) -> np.ndarray:
    """Convert without loss: not numbers to text, nor large whole numbers to floats."""
    if isinstance(given, np.ndarray):
        return np.array(given.tolist(), object) if np.ma.is_masked(given) else np.asarray(given)
    if isinstance(given, list | tuple):
        return np.array(given, object)
    if (series := _as_series(given)) is None:
        return np.asarray(given)
    if getattr(series.dtype, "time_zone", None):
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    array = series.to_numpy()
    lossy = array.dtype.kind == "f" and not series.dtype.is_float()
    return np.array(series.to_list(), object) if lossy else array


def _as_series(given: Any) -> Any:
    """A column of a data frame as a Narwhals series, and anything else as None."""
    if isinstance(given, np.ndarray | list | tuple):
        return None
    import narwhals as nw

    pandas = nw.dependencies.get_pandas()
    if pandas and isinstance(given, pandas.Index | pandas.api.extensions.ExtensionArray):
        given = pandas.Series(given)
    series = nw.from_native(given, series_only=True, pass_through=True)
    return series if isinstance(series, nw.Series) else None


def _typed(name: str, values: list[Any]) -> tuple[np.ndarray, str]:
    """Python's objects as an array that sorts, and their kind."""
    kinds = set()
    for found in set(map(type, values)):
        kind = next((kind for kind, types in _TYPES.items() if issubclass(found, types)), None)
        if kind is None:
            raise TypeError(f"{name} takes numbers, text or dates, but holds a {found.__name__}.")
        kinds.add(kind)
    if len(kinds) > 1:
        raise TypeError(f"{name} mixes {' and '.join(sorted(kinds))}. Convert them to one type.")
    kind = kinds.pop() if kinds else _NUMBERS
    if kind == _DATES:
        naive = [
            it.astimezone(UTC).replace(tzinfo=None) if getattr(it, "tzinfo", None) else it for it in values
        ]
        return _times(naive, "datetime64"), kind
    if kind == _DURATIONS:
        return _times(values, "timedelta64"), kind
    if all(isinstance(value, bool | np.bool_) for value in values):
        return np.array(values, bool), kind
    # Beside Python's objects, the keys of the other side would have to become objects too.
    if all(isinstance(value, float) for value in values):
        return np.array(values), kind
    is_int64 = all(isinstance(value, int) and abs(value) < 2**63 for value in values)
    return np.array(values, np.int64 if is_int64 else object), kind


def _times(values: list[Any], dtype: str) -> np.ndarray:
    """Dates or durations in microseconds, or in nanoseconds if any of NumPy's or pandas' has that unit."""
    scalars = np.array([it.to_numpy() if hasattr(it, "to_numpy") else it for it in values], object)
    micro, nano = np.dtype(f"{dtype}[us]"), np.dtype(f"{dtype}[ns]")
    fine = np.array([getattr(it, "dtype", micro) == nano for it in scalars])
    parts = _comparable([scalars[fine].astype(nano), scalars[~fine].astype(micro)])
    times = np.empty(len(values), parts[0].dtype)
    times[fine], times[~fine] = parts
    return times


def _codes(sides: list[_Keys], column: int) -> list[np.ndarray]:
    """Turn each side's known keys into whole numbers, on which the rule of a `column` gives the same answers.

    The queries' distinct keys count from 1, in ascending order. The rows' are only looked up among them,
    which saves sorting all rows for a few queries.
    """
    values = _comparable([side.values for side in sides])
    distinct, ranks = np.unique(values[-1], return_inverse=True)
    codes = [ranks + 1]
    if len(sides) == 2:
        reached = distinct.searchsorted(values[0], "right")
        if column != BEFORE:  # a key that no query has might as well be missing
            reached[reached == distinct.searchsorted(values[0])] = MISSING_IN_ROW[column]
        codes.insert(0, reached)
    return [
        part if side.repeats is None else part[side.repeats] for side, part in zip(sides, codes, strict=True)
    ]


def _comparable(sides: list[np.ndarray]) -> list[np.ndarray]:
    """Convert the keys of the sides to one type, which holds them all."""
    arrays = [side for side in sides if len(side)] or [np.empty(0)]
    common = np.result_type(*arrays)
    if common.kind == "f" and any(
        it.dtype.kind in "iu" and np.abs(it).max() > EXACT_INTEGERS for it in arrays
    ):
        common = np.dtype(object)  # Python compares whole numbers with floats exactly
    if common == _NANOSECONDS:  # in which a date such as 9999-12-31 would overflow
        sides = [it.clip(*_NANOSECOND_RANGE) if len(it) and it.dtype != common else it for it in sides]
    return [side.astype(common, copy=False) if len(side) else np.empty(0, common) for side in sides]
