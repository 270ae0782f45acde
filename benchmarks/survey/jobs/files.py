"""Reading data files beside pandas, and saving and loading a model beside pickle and joblib."""

import pickle
import tempfile
import zipfile
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
from sklearn.neighbors import KNeighborsClassifier

import nearkin
from benchmarks.survey.trial import Trial

_SCRATCH = tempfile.TemporaryDirectory()
FOLDER = Path(_SCRATCH.name)


def rows_at(size, small, large):
    return {"small": small, "large": large, "tenfold": 10 * large}[size]


def numbers(rng, rows, columns):
    """Measurements, a count, and a label that depends on them."""
    X = rng.normal(size=(rows, columns - 1)).round(4)
    labels = pl.Series(["ash", "elm", "oak"])[np.digitize(X[:, 0] + X[:, 1] ** 2, [0.3, 1.5])]
    table = pl.DataFrame(X, [f"x{at}" for at in range(columns - 1)], orient="row")
    return table.with_columns(count=rng.poisson(3, rows), label=labels)


def mixed(rng, rows):
    """As an export of orders: ids, dates, times, categories and gaps beside numbers."""
    start = np.datetime64("2021-01-01")
    return numbers(rng, rows, 4).select(
        order_id=pl.Series(rng.permutation(rows)).cast(pl.String).str.pad_start(9, "A"),
        day=pl.Series(start + rng.integers(1000, size=rows)),
        sent=pl.Series((start + rng.integers(10**8, size=rows).astype("m8[s]")).astype("M8[us]")),
        town=pl.Series([f"Town {at}, north" for at in range(200)])[rng.integers(200, size=rows)],
        paid=pl.Series(["card", "cash", "voucher", None])[rng.integers(4, size=rows)],
        x0="x0",
        x1="x1",
        x2=pl.when(pl.col("x2") < 1.5).then("x2"),
        count="count",
        label="label",
    )


def _reading(table, path, peers):
    def check(data, _):
        assert data.X.equals(table.drop("label", "order_id", strict=False))
        assert data.y.equals(table["label"])

    return Trial(f"{table.height:,} x {table.width:,}", partial(nearkin.read, path), peers, check)


def _csv(table, **options):
    table.write_csv(path := FOLDER / "table.csv", datetime_format="%Y-%m-%d %H:%M:%S")
    peers = {f"pandas, {it}": partial(pd.read_csv, path, engine=it, **options) for it in ("pyarrow", "c")}
    return _reading(table, path, peers)


def narrow_csv(size, rng):
    return _csv(numbers(rng, rows_at(size, 500, 400_000), 12))


def mixed_csv(size, rng):
    return _csv(mixed(rng, rows_at(size, 500, 200_000)), parse_dates=["day", "sent"])


def wide_csv(size, rng):
    return _csv(numbers(rng, rows_at(size, 40, 300), 500 if size == "small" else 10_000))


def parquet(size, rng):
    (table := mixed(rng, rows_at(size, 500, 500_000))).write_parquet(path := FOLDER / "table.parquet")
    return _reading(table, path, {"pandas, pyarrow": partial(pd.read_parquet, path)})


def _write_workbook(table, path):
    def cell(value):
        return f't="str"><v>{value}</v>' if isinstance(value, str) else f"><v>{value}</v>"

    rows = "".join(
        f'<row r="{number}">'
        + "".join(f'<c r="{chr(65 + at)}{number}" {cell(value)}</c>' for at, value in enumerate(row))
        + "</row>"
        for number, row in enumerate([table.columns, *table.rows()], 1)
    )
    link = '<Relationships><Relationship Id="a" Target="{}" Type="x/relationships/{}"/></Relationships>'
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        book.writestr("_rels/.rels", link.format("xl/workbook.xml", "officeDocument"))
        book.writestr("xl/_rels/workbook.xml.rels", link.format("worksheets/sheet1.xml", "worksheet"))
        book.writestr("xl/workbook.xml", '<workbook><sheets><sheet name="a" r:id="a"/></sheets></workbook>')
        book.writestr("xl/worksheets/sheet1.xml", f"<worksheet><sheetData>{rows}</sheetData></worksheet>")


def excel(size, rng):
    _write_workbook(table := numbers(rng, rows_at(size, 300, 15_000), 12), path := FOLDER / "table.xlsx")
    return _reading(table, path, {"pandas, calamine": partial(pd.read_excel, path, engine="calamine")})


def _keeping(size, rng, columns, large):
    """From a fitted model, through a file, to the first prediction."""
    X = rng.normal(size=(rows_at(size, 1000, large), columns))
    y, query, path = rng.integers(3, size=len(X)), rng.normal(size=(1, columns)), FOLDER / "model"
    model = nearkin.KNeighborsClassifier().fit(X, y)
    theirs = KNeighborsClassifier().fit(X, y) if size != "tenfold" else None

    def ours():
        nearkin.save(model, path)
        return nearkin.load(path).predict_proba(query)

    def by_pickle():
        with path.open("wb") as file:
            pickle.dump(theirs, file, protocol=5)
        with path.open("rb") as file:
            return pickle.load(file).predict_proba(query)

    def by_joblib():
        joblib.dump(theirs, path)
        return joblib.load(path).predict_proba(query)

    peers = {"pickle": by_pickle, "joblib": by_joblib}
    return Trial(f"{len(X):,} x {columns}", ours, peers, np.testing.assert_allclose)


JOBS = {
    "read, narrow CSV": narrow_csv,
    "read, CSV with text and dates": mixed_csv,
    "read, wide CSV": wide_csv,
    "read, Parquet": parquet,
    "read, Excel": excel,
    "save + load, few columns": partial(_keeping, columns=5, large=300_000),
    "save + load, many columns": partial(_keeping, columns=100, large=50_000),
}
