"""What the workers do with a folder of Parquet files. Only the schema and counts go back to the command."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.io.dataset import Dataset
from nearkin.io.errors import DataError, option, options_as_flags, shown
from nearkin.io.reader import read
from nearkin.io.schema import Schema
from nearkin.runtime.arrays import evenly_spaced
from nearkin.workflows import splitting
from nearkin.workflows.inputs import plain_rows
from nearkin.workflows.options import Sampling, Testing

_PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_SAMPLED_FILES = 200
_SAMPLED_CELLS = 5_000_000


def on_worker(as_flags: bool, work: Callable[..., Any], *arguments: Any) -> Any:
    """Run `work` so that its messages name options as the caller's do."""
    with options_as_flags(as_flags):
        return work(*arguments)


def list_files(path: str) -> list[str]:
    """In the order of their names, with part.2 before part.10."""
    from dask.utils import natural_sort_key

    root = Path(path)
    if not root.exists():
        raise DataError(f"{path}: the workers find no such folder. It must have this path on every machine.")
    files = [
        str(file)
        for file in (root.rglob("*") if root.is_dir() else [root])
        if file.suffix.lower() in _PARQUET_SUFFIXES
        and file.is_file()
        # Spark keeps checksums and unfinished files under such names.
        and not any(name.startswith((".", "_")) for name in file.relative_to(root).parts)
    ]
    if not files:
        raise DataError(
            f"{path}: {option('scheduler')} reads a folder of .parquet files, and there are none."
        )
    return sorted(files, key=natural_sort_key)


@contextmanager
def _scanning(file: str) -> Iterator[pl.LazyFrame]:
    try:
        yield pl.scan_parquet(file, glob=False, hive_partitioning=False)
    except pl.exceptions.PolarsError:
        raise DataError(f"{file}: the Parquet file is cut off or damaged. Save it again.") from None


def understand(path: str, files: list[str], options: dict[str, Any]) -> Dataset:
    """Read the first rows of many files as one table. Returns its schema and notes, with no rows."""
    heads, sampled = [], files[evenly_spaced(len(files), _SAMPLED_FILES)]
    for file in sampled:
        with _scanning(file) as scan:
            rows = _SAMPLED_CELLS // (len(sampled) * max(1, len(scan.collect_schema()))) + 1
            heads.append(scan.head(rows).collect())
    # pandas' metadata names the columns that are its index. A file with a plain range has no such column.
    widest = max(zip(sampled, heads, strict=True), key=lambda pair: pair[1].width)[0]
    metadata = {key: value for key, value in pl.read_parquet_metadata(widest).items() if key == "pandas"}
    with tempfile.TemporaryDirectory() as folder:
        sample = str(Path(folder, "sample.parquet"))
        pl.concat(heads, how="diagonal_relaxed").write_parquet(sample, metadata=metadata)
        try:
            data = read(sample, **options)
        except DataError as error:
            raise DataError(str(error).replace(sample, path)) from None
    notes = [note for note in data.notes if not note.startswith("Rows with no target")]
    if any("=" in name for name in Path(files[0]).relative_to(path).parts[:-1]):
        notes.append("Folder names such as year=2024 are not read as columns.")
    return replace(data.take(np.arange(0)), name=path, notes=notes)


class Census(NamedTuple):
    """The counts of one file's rows, and whether its labels are text."""

    rows: int
    labelled: int
    text_labels: bool


class Cut(NamedTuple):
    """How many of a file's rows are held out, and how many of one side are then used."""

    held_out: int
    testing: bool
    used: int


class Reader(NamedTuple):
    """Reads one file on a worker, with the schema that all files share."""

    schema: Schema
    options: dict[str, Any]
    metric: str
    sampling: Sampling
    test_first: bool
    text_labels: bool = False

    def census(self, file: str) -> Census:
        with _scanning(file) as scan:
            if not scan.select(pl.len()).collect().item():
                return Census(0, 0, False)
        data = self._read(file)
        labelled = data.labelled()
        plain_rows(labelled, self.metric)
        return Census(len(data), len(labelled), data.y is not None and data.y.dtype == pl.String)

    def arrays(self, file: str, cut: Cut, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows of one side, their targets, and their places in the file."""
        data, sampling = self._read(file).labelled(), replace(self.sampling, seed=seed)
        if 0 < cut.held_out < len(data):
            first = cut.held_out if self.test_first else None  # which goes before the share
            way = Testing(test_first=first, holdout=cut.held_out / len(data))
            data = splitting.split(data, way, sampling)[cut.testing]
        data = splitting.at_most(data, cut.used, sampling)
        assert data.y is not None
        y = data.y.cast(pl.String) if self.text_labels else data.y  # as where one file adds the class 1.5
        return np.asarray(plain_rows(data, self.metric)), y.to_numpy(), data.places.positions

    def _read(self, file: str) -> Dataset:
        data = read(file, schema=self.schema, **{**self.options, "format": "parquet"})
        if data.y is None:
            raise DataError(f"{file}: the true answers are missing. Add the column {shown(data.target)}.")
        return replace(data, cells=None, aside=None)
