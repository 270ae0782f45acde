"""A map of the rows, on which those that the model finds alike lie together."""

from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.images.index import ImageIndex
from nearkin.io.dataset import Dataset
from nearkin.report.charts import Chart, axis_around
from nearkin.report.colours import COLOURED_CLASSES, OTHER_CLASSES, colour_at, coloured_classes
from nearkin.report.layout import lay_out
from nearkin.report.pictures import RAMP
from nearkin.report.text import label, number
from nearkin.runtime.threads import one_blas_thread
from nearkin.search import Index, build_index, stacked
from nearkin.workflows.evaluating.folds import Fold
from nearkin.workflows.evaluating.outcomes import Outcomes, sample_positions

_DOTS = 1500  # the layout takes time by their square
_FEWEST_OF_A_CLASS = 15
_NEIGHBOURS = 20  # that pull on each dot


class LegendEntry(NamedTuple):
    name: str
    colour: str


class Overview(NamedTuple):
    chart: Chart
    keys: list[LegendEntry]
    tested: int
    trained: int
    ringed: bool


def draw_map(outcomes: Outcomes) -> Overview | None:
    first, rows = outcomes.folds[0], _test_rows(outcomes)
    parts, targets = [data for _, data, _ in outcomes.by_fold(rows)], outcomes.true[rows]
    if len(outcomes.folds) == 1 and len(rows) == len(outcomes) < _DOTS:
        parts.append(first.train.take(sample_positions(len(first.train), _DOTS - len(rows))))
        targets = np.append(targets, outcomes.encode(parts[-1].y))
    if len(targets) < 5:
        return None
    chart, x, y = _by_two_columns(parts) or _by_neighbours(first, parts)
    keys, groups = _classes(outcomes, targets) if outcomes.classifying else _ranges(targets)
    wrong = np.zeros(len(targets), bool)
    wrong[: len(rows)] = outcomes.classifying & (outcomes.true != outcomes.predicted)[rows]
    size = "many" if len(targets) > 400 else "few"
    for ringed in (False, True):
        if ringed:
            chart.dots(x[wrong], y[wrong], f"ring {size}")
        for group in np.argsort(-np.bincount(groups), kind="stable"):
            if (drawn := (groups == group) & (wrong == ringed)).any():
                chart.dots(x[drawn], y[drawn], f"group-{group} {size}", keys[group].colour)
    if outcomes.classifying and len(keys) > 5:
        _name_clusters(chart, x, y, groups, [it for it in keys if it.colour != OTHER_CLASSES])
    return Overview(chart, keys, len(rows), len(targets) - len(rows), bool(wrong.any()))


def _test_rows(outcomes: Outcomes) -> np.ndarray:
    """A sample in which rare classes still show."""
    rows = [sample_positions(len(outcomes), _DOTS)]
    if outcomes.classifying and len(outcomes.classes) <= COLOURED_CLASSES:
        for each in range(len(outcomes.classes)):
            members = np.flatnonzero(outcomes.true == each)
            if np.isin(rows[0], members).sum() < _FEWEST_OF_A_CLASS:
                rows.append(members[sample_positions(len(members), _FEWEST_OF_A_CLASS)])
    return np.unique(np.concatenate(rows))


def _by_two_columns(parts: list[Dataset]) -> tuple[Chart, np.ndarray, np.ndarray] | None:
    """Two columns of numbers are a map as they are."""
    frames = [part.X for part in parts if isinstance(part.X, pl.DataFrame) and part.X.width == 2]
    if not frames or not all(kind.is_numeric() for kind in frames[0].dtypes):
        return None
    names = frames[0].columns
    names = names[::-1] if names[0].lower().startswith("lat") else names
    x, y = np.vstack([frame[names].cast(pl.Float64).to_numpy() for frame in frames]).T
    if not np.isfinite(x + y).all():
        return None
    return Chart(axis_around(x, label(names[0])), axis_around(y, label(names[1])), "Map of the rows"), x, y


def _by_neighbours(fold: Fold, parts: list[Dataset]) -> tuple[Chart, np.ndarray, np.ndarray]:
    predictor, model = fold.predictor, fold.predictor.index
    points = stacked([predictor.encode(predictor.read(fold.inputs(part))) for part in parts])
    if isinstance(model, ImageIndex):
        index: Index = ImageIndex(points.reshape(-1, *model.images.shape[1:]), model.settings)
    else:
        index = build_index(points, model.metric)
    neighbours = index.nearest_others(min(_NEIGHBOURS, points.shape[0] // 4), 1).rows
    with one_blas_thread():  # the products are so small that more threads would only wait for each other
        x, y = lay_out(points, neighbours).T
    across, up = (axis_around(along, "")._replace(ticks=()) for along in (x, y))
    return Chart(across, up, "Map of the rows"), x, y


def _classes(outcomes: Outcomes, targets: np.ndarray) -> tuple[list[LegendEntry], np.ndarray]:
    coloured = coloured_classes(outcomes)
    named = np.intersect1d(coloured, targets)
    colours = map(colour_at, np.searchsorted(coloured, named))
    keys = list(map(LegendEntry, map(label, outcomes.classes[named]), colours))
    if not (is_named := np.isin(targets, named)).all():
        keys.append(LegendEntry("other classes", OTHER_CLASSES))
    return keys, np.where(is_named, np.searchsorted(named, targets), len(named))


def _ranges(targets: np.ndarray) -> tuple[list[LegendEntry], np.ndarray]:
    """Ranges of the target that hold about as many rows each."""
    cuts = np.quantile(targets, np.arange(1, len(RAMP)) / len(RAMP))
    present, groups = np.unique(np.searchsorted(cuts, targets), return_inverse=True)
    colours = np.linspace(0, len(RAMP) - 1, len(present)).round().astype(int)
    keys = []
    for group, colour in enumerate(colours):
        ends = number(targets[groups == group].min()), number(targets[groups == group].max())
        keys.append(LegendEntry(" to ".join(dict.fromkeys(ends)), RAMP[colour]))
    return keys, groups


def _name_clusters(
    chart: Chart, x: np.ndarray, y: np.ndarray, groups: np.ndarray, keys: list[LegendEntry]
) -> None:
    """Write each short name where its class is densest, unless another stands there."""
    coordinates = np.column_stack([chart.x.place(x), chart.y.place(y)])
    taken: list[tuple[np.ndarray, np.ndarray]] = []
    for group in np.argsort(-np.bincount(groups)[: len(keys)], kind="stable"):
        members, name = np.flatnonzero(groups == group), keys[group].name
        squared_distances = np.square(coordinates[members, None] - coordinates[members]).sum(axis=2)
        densest = members[np.exp(-squared_distances / 30).sum(axis=1).argmax()]
        half = np.array([1.2 * len(name) + 1, 2.5])  # of the name's box on a narrow page, in percent
        free = all((np.abs(coordinates[densest] - place) > half + other).any() for place, other in taken)
        if free and half[0] - 4 < coordinates[densest, 0] < 104 - half[0] and len(name) <= 16:
            taken.append((coordinates[densest], half))
            chart.caption(x[densest], y[densest], name, "name")
