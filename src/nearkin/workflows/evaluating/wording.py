"""Phrases for an evaluation's scores, which the terminal, the report and `repr` share."""

import math
from typing import Any

from nearkin.io.errors import counted

_FEW_DUPLICATES = 0.01  # of the test rows. Fewer are in the JSON alone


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
    form = ".1%" if "accuracy" in result else ".3f"
    return f"95% interval {low:{form}} to {high:{form}}" if math.isfinite(low) else ""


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
