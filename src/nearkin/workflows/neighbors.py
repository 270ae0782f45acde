"""`neighbors`: lists each row's nearest rows, as one long table."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Unpack

import numpy as np
import polars as pl

from nearkin.io.dataset import Dataset
from nearkin.io.errors import counted, option
from nearkin.io.formats.frames import is_pandas
from nearkin.predictors.predictor import Predictor
from nearkin.predictors.similarity.measures import EARTH_RADIUS_KM
from nearkin.search import Eligibility
from nearkin.workflows.estimator_choice import usable_roles
from nearkin.workflows.inputs import inputs_for
from nearkin.workflows.keywords import NeighborKeywords
from nearkin.workflows.neighbor_distance import fit_neighbor_distance
from nearkin.workflows.neighbor_inputs import Choosing, NeighborInputs, read_inputs
from nearkin.workflows.notices import notify
from nearkin.workflows.options import Layout, Learning, Roles, grouped
from nearkin.workflows.presenting import to_pandas
from nearkin.workflows.search_rules import Rules
from nearkin.workflows.side_output import pandas_columns, polars_columns
from nearkin.workflows.similarity import unit_of

_BATCH_PAIRS = 1 << 20


def neighbors(data: Any, query: Any = None, **options: Unpack[NeighborKeywords]) -> Any:
    """List each row's nearest rows, as `nearkin neighbors` does.

    Parameters
    ----------
    data : path, pandas or Polars frame, Dataset or list of dicts
    query : the same, or a dict, optional
        The rows to find neighbours for. By default they are those of `data`, and none is its own neighbour.
    **options
        The command's options, with `_` for `-`:

        - `k`: how many neighbours, 5 by default;
        - `on`: the columns to compare, and `column_weights`: a dict of how many columns each counts as;
        - `where`: only rows that meet a condition, or a list of them. Each is text such as "price<300", or a
          Polars expression. A mask of the rows will do too;
        - `same`, `different`, `before`: only rows whose value in a column equals the query's, does not, or
          is lower. `same` may list several. `group` and `time` are `different` and `before`;
        - `max_distance`: only rows at most this far. For dates it may be a timedelta, or text such as "5min",
          and for a place "5km";
        - `columns`: further columns to give of both rows, or "*" for all;
        - those of `nearkin.fit` about columns, files and the distance.

    Returns
    -------
    pandas frame if the queries were one, or else Polars frame
        A row for each query and neighbour: their places and ids, `rank`, `distance`, the neighbour's target,
        and `columns`. A pandas frame has the queries' index, and `neighbor_index` if `data` has one too.

    Examples
    --------
    >>> import polars as pl
    >>> homes = pl.DataFrame({"area": [40, 45, 48, 90], "type": ["flat", "house", "flat", "house"]})
    >>> nearkin.neighbors(homes, k=1, same="type", columns="area")["neighbor_area"].to_list()
    [48, 90, 40, 45]
    """
    search = _prepare(data, query, options)
    if is_pandas(asking := data if query is None else query):
        return _to_pandas(search, data, asking)
    return pl.concat(list(_tables(search, typed=True)), how="vertical_relaxed")


def neighbor_tables(data: Any, query: Any, typed: bool, **options: Any) -> Iterator[pl.DataFrame]:
    """Give the result of `neighbors` in batches. Without `typed`, `columns` stay as they were written."""
    return _tables(_prepare(data, query, options), typed)


class _Pairs(NamedTuple):
    """Some lines of the result."""

    table: pl.DataFrame  # without `columns`
    queries: np.ndarray  # positions in their batch
    rows: np.ndarray


@dataclass(frozen=True)
class _Search:
    inputs: NeighborInputs
    predictor: Predictor
    k: int
    eligibility: Eligibility | None
    limit: float

    def pairs(self) -> Iterator[_Pairs]:
        data, queries, predictor, k = self.inputs.rows, self.inputs.queries, self.predictor, self.k
        known, asked_count, short, total = _identity(data, "neighbor_"), 0, 0, 0
        if data.y is not None:
            known = known.with_columns(data.y.alias(f"neighbor_{data.target}"))
        for batch in [data] if queries is None else queries:
            asked = _identity(batch, "query_")
            X = None if queries is None else inputs_for(predictor, batch)
            distances, rows = predictor.nearest(predictor.read(X), k, self.eligibility)
            if predictor.params.metric == "haversine":
                distances = distances * EARTH_RADIUS_KM
            rows[distances > self.limit] = -1
            asked_count, short = asked_count + len(rows), short + int((rows[:, -1] < 0).sum())
            for start in range(0, rows.size, _BATCH_PAIRS):
                at = np.arange(start, min(rows.size, start + _BATCH_PAIRS))
                at = at[rows.flat[at] >= 0]
                total += len(at)
                found = pl.DataFrame({"rank": at % k + 1, "distance": distances.flat[at]})
                yield _Pairs(
                    asked[at // k].hstack(found).hstack(known[rows.flat[at]]), at // k, rows.flat[at]
                )
        if not total:
            self.inputs.rules.warn_of_no_pairs(self.eligibility)
        elif short:
            notify(f"{short:,} of {asked_count:,} queries have fewer than {counted(k, 'eligible row')}.")


def _prepare(data: Any, query: Any, options: Mapping[str, Any]) -> _Search:
    choosing, rules, roles, learning, layout = grouped(options, Choosing, Rules, Roles, Learning, Layout)
    if learning.weights or learning.prototypes:
        raise ValueError(f"neighbors holds no vote. Drop {option('weights')} and {option('prototypes')}.")
    # With a metric or a scale of the user's, `neighbors` measures the values as plain kNN does.
    is_plain = bool(learning.plain or learning.metric or learning.scale)
    roles = usable_roles(roles, replace(learning, plain=is_plain))
    if learning.embed and is_plain:
        raise ValueError(
            f"{option('embed')} has its own distance. Drop {option('plain', True)}, {option('metric')} "
            f"and {option('scale')}."
        )
    inputs = read_inputs(data, query, choosing, rules, roles, layout, is_plain)
    k = _checked_k(learning.k, inputs.rows, query is not None)
    eligibility = inputs.sides and inputs.rules.eligibility(*inputs.sides)
    is_chosen = bool(choosing.on or inputs.weights or roles.keep)
    may_learn = not inputs.weights and (choosing.on is None or roles.target is not None)
    predictor = fit_neighbor_distance(inputs.rows, learning, inputs.weights, is_chosen, may_learn)
    return _Search(inputs, predictor, k, eligibility, rules.limit(unit_of(predictor)))


def _checked_k(given: int | None, data: Dataset, has_queries: bool) -> int:
    most = len(data) - (not has_queries)
    if (k := given or max(1, min(5, most))) > most:
        rows = counted(most, "row" if has_queries else "other row")
        raise ValueError(f"k is {k}, but {data.name} has only {rows}. Lower it with {option('k')}.")
    return k


def _tables(search: _Search, typed: bool) -> Iterator[pl.DataFrame]:
    carried = [
        [it.alias(name) for name, it in zip(names, polars_columns(side, names.values(), typed), strict=True)]
        for side, names in search.inputs.carried
    ]
    for table, *positions in search.pairs():
        added = [cells[rows] for columns, rows in zip(carried, positions, strict=False) for cells in columns]
        yield table.with_columns(added)


def _to_pandas(search: _Search, data: Any, asking: Any) -> Any:
    tables, *positions = zip(*search.pairs(), strict=True)
    table = pl.concat(tables, how="vertical_relaxed")
    frame = to_pandas(table, asking.index[table["query_row"].to_numpy() - 1])
    if is_pandas(data):
        frame["neighbor_index"] = data.index[table["neighbor_row"].to_numpy() - 1].to_flat_index()
    for (side, names), rows in zip(search.inputs.carried, positions, strict=False):
        arrays = pandas_columns(side, names.values(), np.concatenate(rows))
        frame = frame.assign(**dict(zip(names, arrays, strict=True)))
    return frame


def _identity(data: Dataset, prefix: str) -> pl.DataFrame:
    positions = data.places.positions
    place = pl.Series(positions.tolist() if positions.dtype == object else positions)
    ids = {prefix + cells.name: cells for cells in data.ids}
    return pl.DataFrame({prefix + data.places.unit: place, **ids})
