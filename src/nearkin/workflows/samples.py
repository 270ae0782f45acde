"""Sample data that needs no download."""

import polars as pl

from nearkin.io.dataset import Dataset
from nearkin.io.raw import Places
from nearkin.io.schema import Column, Schema


def digits() -> Dataset:
    """scikit-learn's handwritten digits of 8 x 8 pixels."""
    from sklearn.datasets import load_digits

    bunch = load_digits()
    schema = Schema([Column("digit", "number", "target")], "classification", image_shape=(8, 8))
    images, labels = bunch.images.astype("uint8"), pl.Series("digit", bunch.target)
    return Dataset("the demo", images, labels, None, schema, Places.counting("image", len(images)), {}, [])
