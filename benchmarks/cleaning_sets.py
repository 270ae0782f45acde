"""Mixed tables for the benchmarks of imputation and of the audit, each with a column of classes.

Half are held out: make no choice by looking at those.
"""

import pandas as pd

from benchmarks import r_tables
from benchmarks.workloads import data_file

MOST_ROWS = 3000

# Each table's column of classes. A name with a slash is one of `r_tables`; the others are files.
DEVELOPMENT = {
    "penguins.csv": "species",
    "credit_g.csv": "class",
    "adult.csv.gz": "income",
    "diamonds.csv.gz": "cut",
    "california_housing.csv.gz": "ocean_proximity",
    "AER/CreditCard": "card",
    "mosaicData/SaratogaHouses": "heating",
}
HELD_OUT = {
    "abalone.csv": "sex",
    "titanic.csv": "survived",
    "AER/HMDA": "deny",
    "carData/Chile": "vote",
    "Ecdat/Computers": "cd",
    "Ecdat/Males": "union",
    "plm/RiceFarms": "varieties",
}
_RESTATED = {"titanic.csv": ["alive", "class", "embark_town"]}


def load(name: str) -> tuple[pd.DataFrame, str]:
    """Give at most `MOST_ROWS` shuffled rows of a table, with its own gaps, and its column of classes."""
    if "/" in name:
        frame, target = r_tables.load(name)
        frame[(r_tables.CLASSIFICATIONS | r_tables.REGRESSIONS)[name].target] = target
    else:
        frame = pd.read_csv(data_file(f"tables/{name}")).drop(columns=_RESTATED.get(name, []))
    classes = (DEVELOPMENT | HELD_OUT)[name]
    frame = frame.dropna(subset=classes).astype({classes: str})
    return frame.sample(min(len(frame), MOST_ROWS), random_state=0).reset_index(drop=True), classes
