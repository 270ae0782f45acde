"""Pairs of tables to match, each with the right row for every left row (-1 if it has none)."""

import os
from pathlib import Path

import numpy as np
import polars as pl

LETTERS = "abcdefghijklmnopqrstuvwxyz"


def data_file(name):
    return Path(os.environ["NEARKIN_DATA"]) / name


def cities():
    return pl.read_csv(data_file("tables/cities.csv.gz"))


def mistyped(text, rng):
    """With one letter dropped, added, replaced, or swapped with the next."""
    at, letter = rng.integers(len(text)), LETTERS[rng.integers(26)]
    head, old, tail = text[:at], text[at], text[at + 1 :]
    return head + [tail, letter + old + tail, letter + tail, tail[:1] + old + tail[1:]][rng.integers(4)]


def abt_buy():
    abt, buy, pairs = (pl.read_csv(data_file(f"matching/{it}.csv")) for it in ("abt", "buy", "abt-buy-pairs"))
    rows = pairs["buy_id"].replace_strict(buy["id"], np.arange(len(buy)))
    return (
        abt.drop("id"),
        buy.drop("id"),
        abt["id"].replace_strict(pairs["abt_id"], rows, default=-1).to_numpy(),
    )


def febrl():
    table = pl.read_csv(data_file("matching/febrl1.csv"), infer_schema=False).rename(str.strip)
    table = table.select(pl.all().str.strip_chars().replace("", None))
    table = table.sort(pl.col("rec_id").str.extract(r"(\d+)"))
    left, right = (table.filter(pl.col("rec_id").str.contains(it)).drop("rec_id") for it in ("dup", "org"))
    return left, right, np.arange(len(left))


def mistyped_cities(count=3000, seed=0):
    """Each name has a typing error, a fifth of the other cells are empty, and populations are off."""
    rng = np.random.default_rng(seed)
    right = (
        cities().select("name", "countrycode", "timezone", "population").drop_nulls().sample(count, seed=seed)
    )
    left = right.with_columns(
        name=pl.Series([mistyped(name, rng) for name in right["name"]]),
        population=(right["population"] * rng.lognormal(0, 0.2, count)).round(),
    )
    gaps = [left[name].set(pl.Series(rng.random(count) < 0.2), None) for name in left.columns[1:]]
    return left.with_columns(gaps), right, np.arange(count)


def short_names(count, seed=0):
    rng = np.random.default_rng(seed)
    right = cities().select("name").drop_nulls().unique(maintain_order=True).sample(count, seed=seed)
    return pl.DataFrame({"name": [mistyped(name, rng) for name in right["name"]]}), right, np.arange(count)
