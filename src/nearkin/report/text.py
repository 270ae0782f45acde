"""Values as a person reads them."""

import datetime
import math
from typing import Any

import numpy as np
import polars as pl

_LONGEST_LABEL = 60
_SHOWN_NUMBERS, _SENTENCE_SPACES, _LONGEST_TEXT = 3, 5, 200
_MOST_DECIMALS = 5


def label(value: Any) -> str:
    """A class or a name. Long ones often differ only at the end, so they lose their middle."""
    text, half = str(value), _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[:half]}…{text[1 - half :]}"


def number(value: float, digits: int = 4) -> str:
    """With `digits` significant digits, but all those before the decimal point."""
    if not math.isfinite(value):
        return "undefined"
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value + 0.0:,.{digits}g}"


def percent(share: float, decimals: int = 1) -> str:
    """Never rounded to none or to all."""
    while 0 < share < 1 and round(100 * share, decimals) in (0, 100):
        if decimals == _MOST_DECIMALS:  # a far voter's share may be 1e-300
            return "almost 0%" if share < 0.5 else "almost 100%"
        decimals += 1
    return f"{share:.{0 if share in (0, 1) else decimals}%}"


def cell(value: Any, digits: int = 8) -> str:
    if isinstance(value, pl.Series):  # a vector
        numbers = [cell(it, 3) for it in value[:_SHOWN_NUMBERS]] + ["…"] * (len(value) > _SHOWN_NUMBERS)
        return f"[{', '.join(numbers)}]"
    if isinstance(value, str) and value.count(" ") >= _SENTENCE_SPACES:  # free text is read from its start
        return value if len(value) <= _LONGEST_TEXT else value[: _LONGEST_TEXT - 1] + "…"
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or value != value:
        return ""
    if isinstance(value, float):
        return number(value, digits).replace(",", "")
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return label(value)
