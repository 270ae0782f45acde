"""The training rows behind one prediction."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from nearkin.cli import console
from nearkin.cli.models import Model
from nearkin.cli.predicting import answer_one, show_answer
from nearkin.cli.presenting import number
from nearkin.io.dataset import Dataset
from nearkin.io.errors import counted
from nearkin.predictors.explanation import Explanation

_COVERAGE = 0.9
_MOST_ROWS, _MOST_IMAGES, _MOST_COLUMNS = 15, 7, 6

Neighbor = dict[str, Any]


def pick_row(batches: Iterable[Dataset], row: int | None) -> Dataset:
    """Rows count from 1. A file of one row needs no number."""
    seen = 0
    for batch in batches:
        if row is None and len(batch) > 1:
            raise ValueError(f"{batch.name} has several rows. Pick one with --row N, counted from 1.")
        if (row or 1) <= seen + len(batch):
            return batch.take(np.array([(row or 1) - seen - 1]))
        seen += len(batch)
    raise ValueError(f"--row is {row}, but the data has only {counted(seen, 'row')}.")


def explain_case(model: Model, case: Dataset, as_json: bool) -> None:
    outcome = answer_one(model, case, _COVERAGE)
    explanation: Explanation = model.estimator.explain(model.inputs(case))[0]
    if model.fitted.predictor.params.metric == "haversine":
        explanation.query = np.degrees(explanation.query).round(10)
        explanation.values = np.degrees(explanation.values).round(10)
    if model.schema.sparse:
        explanation.columns = model.schema.names_for(explanation.columns)
    evidence = explanation.to_dict()
    neighbors = [_named(model, neighbor) for neighbor in evidence["neighbors"]]
    if as_json:
        query = {} if model.schema.image_shape else {"query": evidence["query"]}
        place = {case.places.unit: case.places.positions.tolist()[0]}
        votes = {"neighbors": neighbors, "unlisted_share": explanation.unlisted_share}
        console.print_json(place | outcome | query | votes)
        return
    show_answer(str(case.target), outcome, _COVERAGE)
    if not neighbors:
        console.say("No training row is near enough to vote.")
        return
    show, most = (_show_images, _MOST_IMAGES) if model.schema.image_shape else (_show_rows, _MOST_ROWS)
    show(model, case, explanation, neighbors := neighbors[:most])
    if (rest := 1 - sum(neighbor["share"] for neighbor in neighbors)) >= 0.005:
        console.say(f"More rows, none nearer, have {rest:.0%} of the vote.")


def _named(model: Model, neighbor: Neighbor) -> Neighbor:
    """A neighbour with its place in the training file, and its ids, instead of its position in the model."""
    row = neighbor.pop("row")
    if model.schema.image_shape:
        neighbor = {key: neighbor[key] for key in ("distance", "share", "target")}
    ids = {"ids": {name: cells[row] for name, cells in model.ids.items()}} if model.ids else {}
    return {model.places.unit: model.places.positions[row : row + 1].tolist()[0], **ids, **neighbor}


def _show_rows(model: Model, case: Dataset, explanation: Explanation, neighbors: list[Neighbor]) -> None:
    gains = explanation.usual_terms - explanation.shares @ explanation.terms / explanation.shares.sum()
    shown = np.sort(np.argsort(-gains, kind="stable")[:_MOST_COLUMNS])
    names = [explanation.columns[at] for at in shown]
    unit, blanks = model.places.unit, [""] * (len(model.ids) + 3)
    lines = [["this case", *blanks, *map(number, explanation.query[shown].tolist()), ""]]
    for neighbor in neighbors:
        vote = [number(neighbor["target"]), f"{neighbor['share']:.0%}", f"{neighbor['distance']:.4g}"]
        values = [number(neighbor["values"][name]) for name in names]
        ids, far_in = map(number, neighbor.get("ids", {}).values()), ", ".join(neighbor["far_in"])
        lines.append([f"{unit} {neighbor[unit]}", *ids, *vote, *values, far_in])
    console.say()
    header = [model.file or "", *model.ids, case.target, "vote", "distance", *names, "differs most in"]
    console.table(header, lines, right=range(len(model.ids) + 2, len(header) - 1))
    if len(names) < len(explanation.columns):
        console.say(f"These are the {len(names)} columns that bring the rows nearest. --json gives all.")


def _show_images(model: Model, case: Dataset, explanation: Explanation, neighbors: list[Neighbor]) -> None:
    from nearkin.cli.pictures import draw

    rows = explanation.rows[: len(neighbors)]
    if (kept := model.fitted.images) is not None:
        images = [model.fitted.as_seen(model.inputs(case))[0], *kept[rows]]
    else:
        pixels = np.vstack([explanation.query, explanation.values[: len(rows)]])
        images = list(pixels.reshape(-1, *model.schema.image_shape or ()))
    unit, captions = model.places.unit, [["this image", str(case.places.positions[0])]]
    for it in neighbors:
        captions.append([f"{number(it['target'])}: {it['share']:.0%} of the vote", f"{unit} {it[unit]}"])
    draw(images, captions)
