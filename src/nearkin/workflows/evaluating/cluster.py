"""`evaluate(scheduler=)`: plain kNN on a Dask cluster, whose workers read a folder of Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import nearkin.dask  # first, for its advice where Dask is missing

# isort: split
import dask.array as da
from dask import compute, delayed
from distributed import Client, KilledWorker

from nearkin.io.errors import DataError, counted, names_flags, option, shown
from nearkin.predictors.params import KINDS
from nearkin.workflows import splitting
from nearkin.workflows.describing import settings_of
from nearkin.workflows.estimator_choice import choose_estimator
from nearkin.workflows.evaluating.cluster_files import Census, Cut, Reader, list_files, on_worker, understand
from nearkin.workflows.evaluating.evaluation import Evaluation
from nearkin.workflows.evaluating.folds import prediction_table
from nearkin.workflows.evaluating.scores import basic_result
from nearkin.workflows.notices import notify
from nearkin.workflows.options import Layout, Learning, Roles, Sampling, Testing, given

_PATIENCE = 4  # seconds


class Side(NamedTuple):
    """The training rows or the test rows, as lazy arrays."""

    X: Any
    y: Any
    positions: Any  # counted through all files


class Folder(NamedTuple):
    files: list[str]
    counts: list[Census]

    @property
    def sizes(self) -> np.ndarray:
        return np.array([count.labelled for count in self.counts])


def evaluate_on_cluster(
    address: str,
    path: str,
    testing: Testing,
    roles: Roles,
    learning: Learning,
    sampling: Sampling,
    layout: Layout,
) -> Evaluation:
    """Split, fit and predict on the workers. Only the predictions come back."""
    if not learning.plain or learning.prototypes or learning.device != "cpu":
        raise ValueError(
            f"{option('scheduler')} runs plain kNN on processors. Give {option('plain', True)}, and no "
            f"{option('prototypes')} or {option('device')}."
        )
    if learning.metric in ("seuclidean", "mahalanobis"):
        raise ValueError(
            f"{option('metric', learning.metric)} does not run with {option('scheduler')}. Try "
            f"{option('scale', 'standard')}."
        )
    with _connected(address) as client:
        path, files = _listed(client, path)
        empty = client.submit(
            on_worker, names_flags(), understand, path, files, given(roles, layout), pure=False
        ).result()
        metric = learning.metric or "euclidean"
        reader = Reader(empty.schema, given(layout), metric, sampling, bool(testing.test_first))
        folder = tested = _counted(client, reader, path, files)
        notify(f"  {counted(len(empty.schema.features), 'feature')}, target {shown(empty.target)}.")
        for note in empty.notes:
            notify(f"  {note}")
        held_out = np.zeros(len(files), np.int64)
        if testing.test is None:
            count = splitting.test_count(path, int(folder.sizes.sum()), testing)
            order = "first" if testing.test_first else "last" if sampling.no_shuffle else "spread"
            held_out = test_sizes = _share_out(count, folder.sizes, order)
        else:
            tested = _counted(client, reader, *_listed(client, testing.test))
            test_sizes = tested.sizes
        reader = reader._replace(text_labels=any(it.text_labels for it in folder.counts + tested.counts))
        train = _side(reader, folder, held_out, folder.sizes - held_out, sampling.max_train, testing=False)
        test = _side(reader, tested, test_sizes, test_sizes, testing.max_test, testing=True)

        # The options are checked against the number of rows, which is all that this stand-in has.
        name, params = choose_estimator(
            replace(empty, X=np.empty((len(train.X), 0))), learning, sampling.seed
        )
        keywords = {key: getattr(params, key) for key in KINDS[name].params}
        estimator = getattr(nearkin.dask, name)(**keywords).fit(train.X, train.y)
        lazy = estimator.predict(test.X), test.y, test.positions
        # Unoptimised, so that one reading of each file gives its rows, targets and positions.
        blocks = [list(it.to_delayed(optimize_graph=False)) for it in lazy]
        answers, truth, positions = map(np.concatenate, compute(*blocks, optimize_graph=False))
    table = prediction_table("row", positions, answers, pl.Series(truth.tolist()))
    summary = {"estimator": name, **settings_of(keywords, vars(estimator)), "leaks": []}
    result = basic_result(empty.schema, summary, len(train.X), table)
    return Evaluation(result, table, lists_rows=testing.show_predictions)


@contextmanager
def _connected(address: str) -> Iterator[Client]:
    try:
        client = Client(address, timeout=_PATIENCE)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"no Dask scheduler answers at {address}. Check the address (such as tcp://HOST:8786), "
            "or start one with: dask scheduler"
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_PATIENCE)
        except TimeoutError:
            advice = f"Start some with: dask worker {address}"
            raise ValueError(f"the scheduler has no workers. {advice}") from None
        try:
            yield client
        except KilledWorker as error:
            raise ValueError(
                "workers keep dying, most likely for lack of memory. Add some, or use smaller files."
            ) from error


def _listed(client: Client, path: str) -> tuple[str, list[str]]:
    path = str(Path(path).expanduser().absolute())
    return path, client.submit(on_worker, names_flags(), list_files, path, pure=False).result()


def _counted(client: Client, reader: Reader, path: str, files: list[str]) -> Folder:
    folder = Folder(
        files, client.gather(client.map(partial(on_worker, names_flags(), reader.census), files, pure=False))
    )
    if not (rows := int(folder.sizes.sum())):
        raise DataError(f"{path}: no row has a target.")
    notify(f"Read {path}: {counted(rows, 'row')} in {counted(len(files), 'Parquet file')}.")
    if unlabelled := sum(count.rows for count in folder.counts) - rows:
        notify(f"  Rows with no target are left out: {unlabelled:,}.")
    return folder


def _share_out(count: int, sizes: np.ndarray, order: str) -> np.ndarray:
    """How many of `count` rows each file gives: the first rows, the last, or some of each file's."""
    if order == "last":
        return _share_out(count, sizes[::-1], "first")[::-1]
    ends = np.cumsum(sizes)
    given = np.minimum(ends, count) if order == "first" else np.round(ends / ends[-1] * count)
    return np.diff(given, prepend=0).astype(int)


def _side(
    reader: Reader, folder: Folder, held_out: np.ndarray, sizes: np.ndarray, most: int | None, testing: bool
) -> Side:
    if most is not None and most < sizes.sum():
        sizes = _share_out(most, sizes, "first" if reader.sampling.no_shuffle else "spread")
    blocks, width = [], len(reader.schema.features)
    firsts = np.cumsum([0, *(count.rows for count in folder.counts)])
    for number in np.flatnonzero(sizes).tolist():
        cut = Cut(int(held_out[number]), testing, size := int(sizes[number]))
        read = delayed(partial(reader.arrays, folder.files[number], cut), nout=3)
        rows, y, places = read(reader.sampling.seed + number)
        X = da.from_delayed(rows, (size, width), float)
        y = da.from_delayed(y, (size,), object)  # each block keeps its own type
        blocks.append((X, y, da.from_delayed(places, (size,), int) + firsts[number]))
    return Side(*map(da.concatenate, zip(*blocks, strict=True)))
