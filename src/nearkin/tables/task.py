"""Whether a target calls for classification or regression."""

import polars as pl

# Ratings and class codes stay below this; counts, ages and prices do not.
_MOST_CLASSES = 20
_CLASS_NAMES = {"class", "classes", "label", "labels", "category", "digit"}


def guess_task(target: pl.Series) -> tuple[str, str | None]:
    """Give the task and, where the other is possible too, the reason as a phrase that can follow "it"."""
    values = target.drop_nulls() if target.has_nulls() else target
    if not values.dtype.is_numeric():
        return "classification", None
    if values.dtype.is_float() and (values != values.floor()).any():
        return "regression", None
    distinct = values.n_unique()
    reason = f"holds {distinct:,} different whole numbers"
    if target.name.lower() in _CLASS_NAMES or distinct <= min(_MOST_CLASSES, max(3, len(values) / 2)):
        return "classification", reason
    return "regression", reason
