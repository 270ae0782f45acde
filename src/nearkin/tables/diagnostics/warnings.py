"""The warnings that a table's own content can cause."""


class LeakWarning(UserWarning):
    """A single column nearly gives away the target."""


class ChangedInputWarning(UserWarning):
    """Drift: queries differ from the training rows in a column's missing values, range or categories."""


class IgnoredColumnWarning(UserWarning):
    """A column was taken for an id, and plays no part in the distance."""


def leak_notice(column: str) -> str:
    return (
        f"Column {column!r} alone nearly gives away the target. If it is not known at the time of a "
        "prediction, the score is too good: leave it out."
    )


def drift_notice(column: str, change: str) -> str:
    return f"Column {column!r} is unlike in training: {change}."
