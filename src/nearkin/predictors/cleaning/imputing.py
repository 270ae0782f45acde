"""The model of `AutoImputer`: an `Imputer`, with what it takes to read a user's table and write into it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearkin.predictors.cleaning.column_models import (
    MANHATTAN,
    OWN_CODES,
    comparable_columns,
    holds_own_codes,
)
from nearkin.predictors.cleaning.filling import usual_spellings, with_fills
from nearkin.predictors.cleaning.imputer import Imputer
from nearkin.predictors.encoder import Comparison, Encoder
from nearkin.predictors.params import Kind, Params, TrainingData
from nearkin.predictors.predictor import Predictor
from nearkin.predictors.targets import read_targets
from nearkin.predictors.validation import Columns
from nearkin.runtime.threads import thread_count
from nearkin.search import Index, build_index
from nearkin.tables.columns import NUMBER, TEXT, Table, is_missing, kind_of
from nearkin.tables.encoding.fitting import find_identifiers
from nearkin.tables.frames import has_names, untyped_columns
from nearkin.tables.free_text import is_free_text
from nearkin.tables.reading import read_declared, read_like


@dataclass(frozen=True, eq=False)
class ImputationEncoder(Encoder):
    """Each column has its own space, which is indexed when it is needed. So the shared points say nothing."""

    imputer: Imputer
    written: dict[int, np.ndarray]  # the columns that can be filled, untyped, as the user gave them
    ignored: dict[str, str]
    seed: int

    metric = "manhattan"
    metric_params = None

    def read(self, X: Any, predictor: Predictor) -> Table:
        """Sentinels such as -999 stay in the rows, since they are not to be overwritten."""
        table, columns = self.imputer.table, self.columns
        formats = tuple(replace(it, sentinel=None) for it in table.formats)
        named = columns.names is not None
        return read_like(X, table._replace(formats=formats), list(self.written), named, columns.owner)

    def encode(self, rows: Table, threads: int) -> np.ndarray:
        return np.zeros((rows.shape[0], 1), np.float32)

    def compare(self, index: Index, rows: Any, points: Any, neighbors: Any) -> Iterator[Comparison]:
        raise ValueError("An imputer has no predictions to explain.")

    def attributes(self, index: Index) -> dict[str, Any]:
        return {"ignored_columns_": self.ignored}


def fit_table_imputer(kind: Kind, params: Params, data: TrainingData) -> Predictor:
    (table, declared), named = read_declared(data.X, ()), has_names(data.X)
    cells = dict(zip(table.names, table.columns, strict=True))
    texts = [
        name
        for name, it in cells.items()
        if kind_of(it) == TEXT and name not in declared and is_free_text(name, it[~is_missing(it)])
    ]
    ignored = dict.fromkeys(texts, "it is free text")
    if params.drop_ids:
        ignored |= {name: OWN_CODES for name, it in cells.items() if holds_own_codes(name, it)}
        ignored |= find_identifiers(table, named, texts)
    used = comparable_columns(table, ignored, declared)
    untyped = untyped_columns(data.X)[1]
    counts = np.array([is_missing(it).sum() for it in table.columns])
    # The other columns may be private, and are not kept.
    table = table.emptied([name for at, name in enumerate(table.names) if at not in used])
    seed, threads = int(params.generator().integers(2**31)), thread_count(params.n_jobs)
    imputer = Imputer.fit(table, used, seed, threads)
    written = {at: untyped[at][usual_spellings(table.columns[at], untyped[at])] for at in imputer.first.votes}
    for cells in written.values():
        if cells.dtype.kind == "O":  # a model file cannot hold pandas' NA
            cells[is_missing(cells)] = None
    columns = Columns.of_table(kind.name, table.names, named)
    encoder = ImputationEncoder(columns, imputer, written, ignored, seed)
    index = build_index(encoder.encode(table, threads), MANHATTAN)
    targets = read_targets(kind, params, TrainingData(None), table.shape[0])
    return Predictor(kind, params, encoder, index, targets, findings={"n_missing_": counts})


def indicated_columns(predictor: Predictor) -> dict[int, str]:
    """The columns that get an indicator, each with its name."""
    encoder: Any = predictor.encoder
    counts, names = (
        predictor.findings["n_missing_"] * predictor.params.add_indicator,
        encoder.imputer.table.names,
    )
    return {at: f"missingindicator_{names[at]}" for at in encoder.written if counts[at]}


def impute_table(predictor: Predictor, X: Any) -> Any:
    """Give X with its missing cells filled."""
    encoder: Any = predictor.encoder
    rows, table = encoder.read(X, predictor), encoder.imputer.table
    missing, columns = list(map(is_missing, rows.columns)), list(rows.columns)
    for described in table.formats:
        if described.sentinel is not None:
            at = table.names.index(described.name)
            columns[at] = np.where(columns[at] == described.sentinel, np.nan, columns[at])
    donors = encoder.imputer.donors(rows._replace(columns=columns), predictor.threads)
    (names, untyped, _), fills = untyped_columns(X), {}
    for at, written in encoder.written.items():
        if len(some := np.flatnonzero(missing[at])):
            by_name = encoder.columns.names is not None and table.names[at] in names
            place = names.index(table.names[at]) if by_name else at
            # Numbers that were text in training, such as $5, go into a column of numbers as numbers.
            as_typed = kind_of(table.columns[at]) != TEXT and written.dtype.kind in "OUT"
            as_typed &= kind_of(untyped[place]) != TEXT and untyped[place].dtype.kind not in "UT"
            as_typed &= kind_of(untyped[place]) != NUMBER or len(some) < len(missing[at])
            fills[place] = some, (table.columns[at] if as_typed else written)[donors[at][some]]
    added = {name: missing[at] for at, name in indicated_columns(predictor).items()}
    return with_fills(X, untyped, fills, added)
