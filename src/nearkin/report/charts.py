"""Builds charts as SVG paths and captions. Coordinates are percentages, so the page can set any size."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np

_MARGIN = 0.04


class Axis(NamedTuple):
    low: float
    high: float
    title: str = ""
    ticks: Sequence[tuple[float, str]] = ()

    def place(self, values: np.ndarray | float) -> np.ndarray:
        """Convert values to percentages of the axis's length."""
        return (np.asarray(values, np.float64) - self.low) / (self.high - self.low) * 100


class Mark(NamedTuple):
    style: str  # a class in the style sheet
    path: str
    colour: str = ""


class Caption(NamedTuple):
    x: float
    y: float
    text: str
    style: str


@dataclass
class Chart:
    x: Axis
    y: Axis
    description: str
    marks: list[Mark] = field(default_factory=list)
    captions: list[Caption] = field(default_factory=list)

    def dots(self, x: np.ndarray, y: np.ndarray, style: str, colour: str = "") -> None:
        """Draw each point as a line of length 0 with round caps. Unlike a circle, it survives stretching."""
        path = "".join(f"M{point}h0" for point in dict.fromkeys(self._points(x, y)))
        self.marks.append(Mark(f"dots {style}", path, colour))

    def line(
        self, x: Sequence[float] | np.ndarray, y: Sequence[float] | np.ndarray, style: str, colour: str = ""
    ) -> None:
        points = (point for point, _ in groupby(self._points(x, y)))
        self.marks.append(Mark(f"line {style}", "M" + "L".join(points), colour))

    def bars(self, edges: np.ndarray, heights: np.ndarray) -> None:
        sides, tops = self.x.place(edges), 100 - self.y.place(heights)
        boxes = zip(sides[:-1], sides[1:], tops, strict=True)
        path = "".join(f"M{left:.1f} 100V{top:.1f}H{right:.1f}V100z" for left, right, top in boxes)
        self.marks.append(Mark("bars", path))

    def caption(self, x: float, y: float, text: str, style: str) -> None:
        self.captions.append(Caption(float(self.x.place(x)), float(100 - self.y.place(y)), text, style))

    def _points(self, x: Sequence[float] | np.ndarray, y: Sequence[float] | np.ndarray) -> list[str]:
        coordinates = zip(self.x.place(np.array(x)), 100 - self.y.place(np.array(y)), strict=True)
        return [f"{across:.1f} {down:.1f}" for across, down in coordinates]


def round_step(least: float) -> float:
    """The smallest of 1, 2 or 5 times a power of ten that is at least this."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)


def _short(value: float, step: float) -> str:
    """Write a tick's label, such as 1.5M, with enough digits to tell it from the one a `step` away."""
    digits = max(3, math.floor(math.log10(max(abs(value), step))) - math.floor(math.log10(step)) + 1)
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if max(size, 1e4) <= abs(value) < size * 1000 or (size <= abs(value) < 1e4 <= step * 2):
            return f"{value / size:.{digits}g}{suffix}"
    return f"{value + 0.0:.{max(digits, 4)}g}"


def as_percent(tick: float, _step: float) -> str:
    return f"{100 * tick:.4g}%"


def axis_around(
    values: np.ndarray, title: str, from_zero: bool = False, write: Callable[[float, float], str] = _short
) -> Axis:
    """An axis that holds the values, with ticks at round numbers."""
    low, high = 0.0 if from_zero else float(values.min()), float(values.max())
    room = (high - low) * _MARGIN if high - low > 1e-12 * abs(high) else abs(high) * _MARGIN or 1.0
    low, high = low if from_zero else low - room, high + room
    step = round_step((high - low) / 6)
    ticks = [step * count for count in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return Axis(low, high, title, [(tick, write(tick, step)) for tick in ticks])
