"""Sample data that needs no download."""

from pathlib import Path

import numpy as np
import polars as pl

from nearkin.io.dataset import Dataset
from nearkin.io.raw import Places
from nearkin.io.schema import Column, Schema


def digits() -> Dataset:
    """1,797 handwritten digits of 8 x 8 pixels. Taking them from scikit-learn would double a demo's time.

    They are from "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (1998), in the UCI
    Machine Learning Repository, under the licence CC BY 4.0.
    """
    with np.load(Path(__file__).with_name("digits.npz")) as arrays:
        images, labels = arrays["images"], pl.Series("digit", arrays["labels"], pl.Int64)
    schema = Schema([Column("digit", "number", "target")], "classification", image_shape=(8, 8))
    return Dataset("the demo", images, labels, None, schema, Places.counting("image", len(images)), {}, [])
