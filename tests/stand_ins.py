"""Small invented files, under the names and with the columns that the docs' examples use."""

import gzip
import shutil
import struct
from datetime import date, timedelta
from pathlib import Path
from string import ascii_uppercase

import numpy as np
import polars as pl
from PIL import Image
from sklearn.datasets import load_digits

from tests.io.archives import workbook_parts, zipped


def write_stand_ins(folder):
    shutil.copytree(Path(__file__).parents[1] / "examples", folder / "examples")
    _write_tables(folder)
    _write_images(folder)


def _table(*names, n=40, classes=("no", "yes"), seed=0):
    """Columns of numbers, and last a class that roughly follows the first."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(n) % len(classes)
    columns = {name: rng.uniform(1, 10, n).round(2) for name in names[:-1]}
    columns[names[0]] += 5 * labels
    return pl.DataFrame({**columns, names[-1]: np.array(classes)[labels]})


def _workbook(table, sheet):
    rows = [dict(zip(ascii_uppercase, row, strict=False)) for row in [table.columns, *table.rows()]]
    return zipped(workbook_parts(**{sheet: dict(enumerate(rows, 1))}))


def _write_tables(folder):
    wine = _table("alcohol", "acidity", "sugar", "quality", classes=(5, 6))
    new_wines = wine.drop("quality")
    passengers = _table("fare", "age", "survived", classes=(0, 1))
    sales = _table("price", "stock", "sold")
    days = pl.Series("day", [date(2024, 1, 1) + timedelta(day) for day in range(len(sales))])
    loans = _table("income", "amount", "repaid").with_row_index("loan", offset=1001)
    places = _table("latitude", "longitude", "kind")
    tables = {
        "wine.csv": wine,
        "new-wines.csv": new_wines,
        "rows.csv": new_wines,
        "titanic.csv": passengers,
        "train.csv": passengers[:30],
        "test.csv": passengers[30:],
        "visits.csv": _table("pulse", "weight", "sick").insert_column(
            0, pl.Series("patient", [*"abcdefgh"] * 5)
        ),
        "sales.csv": sales.clone().insert_column(0, days),
        "shop.csv": sales[:30],
        "last-month.csv": sales[30:],
        "loans.csv": loans[:30],
        "march.csv": loans[28:],
        "withdrawn.csv": loans[:2].select("loan"),
        "customers.csv": _table("age", "spend", "kind").drop("kind"),
        "survey.csv": _table("age", "visits", "satisfied").with_columns(pl.col("age").shift(2)),
        "sold-homes.csv": _table("area", "price", "type", classes=("flat", "house")).with_columns(sold=days),
        "ours.csv": pl.DataFrame({"name": ["Steel kettle 1.5 l", "Toaster T-20"]}),
        "theirs.csv": pl.DataFrame({"title": ["T20 toaster", "Kettle, steel", "Blender"]}),
        "shops.csv": places[:30].drop("kind"),
        "homes.csv": places[30:].drop("kind"),
    }
    for name, table in tables.items():
        table.write_csv(folder / name)
    dating = _table("games", "miles", "ice_cream", "liking", n=120)
    dating.select(pl.col("miles") * 9000, "games", pl.col("ice_cream") / 6, "liking").write_csv(
        folder / "dating.txt", separator="\t"
    )
    (folder / "new-wines.xlsx").write_bytes(_workbook(new_wines, "wines"))
    (folder / "survey.xlsx").write_bytes(_workbook(_table("age", "visits", "satisfied"), "2024"))


def _write_images(folder):
    digits = load_digits()
    images, labels = (digits.images * 15).astype(np.uint8), digits.target.astype(np.uint8)
    train, test = range(120), range(120, 140)

    bitmaps = {
        f"{part}/{labels[i]}_{i}.txt": "\n".join("".join(row) for row in np.where(images[i] > 100, "1", "0"))
        for part, rows in (("trainingDigits", train), ("testDigits", test))
        for i in rows
    }
    (folder / "digits.zip").write_bytes(zipped(bitmaps))

    for i in train:
        (folder / f"digits/{labels[i]}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[i]).save(folder / f"digits/{labels[i]}/{i}.png")
    Image.fromarray(255 - images[7]).resize((80, 80)).save(folder / "my-seven.png")

    for part, rows in (("train", train), ("t10k", test)):
        for kind, values in (("images", images[rows]), ("labels", labels[rows])):
            header = struct.pack(f">4B{values.ndim}I", 0, 0, 8, values.ndim, *values.shape)
            path = folder / f"{part}-{kind}-idx{values.ndim}-ubyte.gz"
            path.write_bytes(gzip.compress(header + values.tobytes()))
