"""Phrases for an evaluation's scores, which the terminal, the report and `repr` share."""

import math
from typing import Any, NamedTuple

from nearkin.io.errors import counted, option_given, shown

_FAR_BELOW = -100  # an R² whose digits say nothing
_FEW_DUPLICATES = 0.01  # of the test rows. Fewer are in the JSON alone


class Case(NamedTuple):
    """One of the main scores, and when it is the one to expect."""

    name: str
    applies: str
    scores: dict[str, Any]


def cases(result: dict[str, Any]) -> list[Case]:
    """The usual score, and those of `other_splits`. A score that stands alone needs no words."""
    found, conditions = [], []
    for other in result.get("other_splits", []):
        column = shown(other["column"])
        if other["method"] == "group":
            conditions.append(f"have a {column} that training has seen")
            found.append(Case("on unseen groups", f"if new rows have a new {column}", other))
        else:
            conditions.append(f"lie within the training rows' range of {column}")
            found.append(Case("on the latest rows", f"if new rows have a later {column}", other))
    return [Case("", "if new rows " + " and ".join(conditions) if found else "", result), *found]


def other_split_in_words(other: dict[str, Any]) -> str:
    rows = "new groups" if other["method"] == "group" else "later rows"
    return (
        f"Much of the first score rests on rows that are related by {shown(other['column'])}. To learn and "
        f"test for {rows}, say {option_given(other['method'], other['column'])}."
    )


def split_in_words(result: dict[str, Any]) -> str:
    split = result.get("split", {})
    tested, apart = f"{result['n_test']:,}", ""
    if split.get("method") != "test file" and "group" in split:
        apart = f", keeping each {split['group']} on one side"
    elif split.get("method") != "test file" and "time" in split:
        apart = f", the latest by {split['time']}"
    if "folds" in split:
        return f"Tested on all {tested} rows in {split['folds']} folds, each learning from the others{apart}"
    return f"Learned from {counted(result['n_train'], 'row')}, tested on {tested}{apart}"


def main_score(scores: dict[str, Any]) -> str:
    """The accuracy or R2."""
    if "accuracy" in scores:
        return f"{scores['accuracy']:.2%}"
    return f"{scores['r2']:z.4f}" if math.isfinite(scores["r2"]) else "undefined"


def interval_in_words(result: dict[str, Any]) -> str:
    low, high = result.get("interval", (math.nan, math.nan))
    form = ".1%" if "accuracy" in result else "z.3f"
    start = "far below 0" if low < _FAR_BELOW else f"{low:{form}}"
    return f"95% interval {start} to {high:{form}}" if math.isfinite(low) else ""


def with_interval(scores: dict[str, Any]) -> str:
    interval = interval_in_words(scores)
    return main_score(scores) + f" ({interval})" * bool(interval)


def duplicates_in_words(result: dict[str, Any]) -> str | None:
    repeats = result.get("repeats")
    if not repeats or repeats["rows"] < _FEW_DUPLICATES * result["n_test"]:
        return None
    if repeats["without"] is None:
        return "Every test row is a duplicate of a training row, so the score says nothing of new rows."
    return (
        f"Test rows that are duplicates of training rows: {repeats['rows']:,} of {result['n_test']:,}. "
        f"Without them, {'the accuracy' if 'accuracy' in result else 'R2'} is "
        f"{main_score(repeats['without'])}."
    )
