"""Writes the made-up tables that the README and the guide use: python examples/make.py"""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

FOLDER = Path(__file__).parent
STATIONS = {
    "Central": (52.090, 5.110),
    "Harbour": (52.115, 5.070),
    "Hillside": (52.065, 5.160),
    "University": (52.110, 5.155),
    "West Gate": (52.070, 5.065),
}


def homes(count, rng):
    """Price follows the area, the type, the garden and the way to the centre. The rest is noise."""
    kinds = rng.choice(["flat", "terraced", "detached"], count, p=[0.5, 0.3, 0.2])
    is_flat, is_detached = kinds == "flat", kinds == "detached"
    area = np.round((105 - 40 * is_flat + 55 * is_detached) * rng.lognormal(0, 0.18, count))
    place = STATIONS["Central"] + rng.normal(0, (0.018, 0.03), (count, 2))
    kilometres = np.hypot(*((place - STATIONS["Central"]) * (111, 68)).T)
    garden = rng.random(count) < np.where(is_flat, 0.1, 0.85)
    per_metre = 4200 * np.exp(-0.08 * kilometres + 0.15 * is_detached + 0.06 * garden)
    price = area * per_metre * rng.lognormal(0, 0.05, count)
    return pl.DataFrame(
        {
            "sold": [date(2024, 1, 1) + timedelta(int(day)) for day in np.sort(rng.integers(0, 700, count))],
            "type": kinds,
            "area": area.astype(int),
            "rooms": np.maximum(1, np.round(area / 26 + rng.normal(0, 0.4, count))).astype(int),
            "garden": np.where(garden, "yes", "no"),
            "latitude": place[:, 0].round(4),
            "longitude": place[:, 1].round(4),
            "price": price.round(-3).astype(int),
        }
    )


def with_faults(table, rng):
    """Add what cleaning should find: empty cells, an area in square feet, and a sale that stands twice."""
    for name in ("rooms", "garden"):
        table = table.with_columns(table[name].scatter(rng.choice(len(table), 12, replace=False), None))
    table[211, "area"] = round(table[211, "area"] * 10.76)
    again = table[340].with_columns(pl.col("sold") + timedelta(1))
    return pl.concat([table[:345], again, table[345:]])


def main():
    rng = np.random.default_rng(0)
    with_faults(homes(599, rng), rng).with_row_index("id", offset=1001).write_csv(FOLDER / "homes.csv")
    homes(3, rng).drop("price").with_columns(sold=date(2025, 12, 1)).write_csv(FOLDER / "new-homes.csv")
    stations = [(name, *place) for name, place in STATIONS.items()]
    pl.DataFrame(stations, ["station", "latitude", "longitude"], orient="row").write_csv(
        FOLDER / "stations.csv"
    )


if __name__ == "__main__":
    main()
