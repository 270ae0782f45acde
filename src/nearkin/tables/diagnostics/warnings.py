"""The warnings that a table's own content can cause."""

_NAMED_ROWS = 5


class LeakWarning(UserWarning):
    """A single column nearly gives away the target.

    Examples
    --------
    >>> import warnings
    >>> import polars as pl
    >>> X = pl.DataFrame({"age": np.arange(90) % 7, "alive": ["yes", "no"] * 45})
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     _ = nearkin.AutoClassifier().fit(X, [1, 0] * 45)
    >>> str(caught[0].message)[:49]
    "Column 'alive' alone nearly gives away the target"
    """


class ChangedInputWarning(UserWarning):
    """Drift: queries differ from the training rows in a column's missing values, range or categories.

    Examples
    --------
    >>> import warnings
    >>> import polars as pl
    >>> X = pl.DataFrame({"metres": np.linspace(1, 2, 50)})
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     _ = nearkin.AutoRegressor().fit(X, np.arange(50)).predict(X * 100)
    >>> str(caught[0].message)[:37]
    "Column 'metres' is unlike in training"
    """


class IgnoredColumnWarning(UserWarning):
    """A column was taken for an id, and plays no part in the distance.

    Examples
    --------
    >>> import warnings
    >>> import polars as pl
    >>> X = pl.DataFrame({"id": range(20), "size": [1.5, 9.5] * 10})
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     _ = nearkin.AutoClassifier().fit(X, ["owl", "elk"] * 10)
    >>> str(caught[0].message)[:23]
    "Column 'id' is left out"
    """


class WildTargetWarning(UserWarning):
    """A few targets lie so far from all others that they may be errors.

    Examples
    --------
    >>> import warnings
    >>> X, prices = np.arange(100.0)[:, None], np.append(np.arange(99.0), 1e9)
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     _ = nearkin.AutoRegressor().fit(X, prices)
    >>> nearkin.WildTargetWarning in [warning.category for warning in caught]
    True
    """


def wild_target_notice(places: list[str], values: list[float]) -> str:
    named = [f"{value:g} in {place}" for place, value in zip(places, values, strict=True)]
    rest = f", and {len(named) - _NAMED_ROWS:,} more" if len(named) > _NAMED_ROWS else ""
    return (
        f"Far from all other targets: {', '.join(named[:_NAMED_ROWS])}{rest}. If that is an error, "
        "correct or remove it: it can spoil scores and predictions."
    )


def leak_notice(column: str) -> str:
    return (
        f"Column {column!r} alone nearly gives away the target. If it is not known at the time of a "
        "prediction, the score is too good: leave it out."
    )


def drift_notice(column: str, change: str) -> str:
    return f"Column {column!r} is unlike in training: {change}."
