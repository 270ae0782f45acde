"""Prints the training rows behind one prediction."""

from typing import Any

from nearkin.cli import console
from nearkin.io.dataset import Dataset
from nearkin.predictors.contents import embeds_pictures
from nearkin.predictors.explanation import Explanation, telling_columns
from nearkin.workflows.explaining import compared_images
from nearkin.workflows.model import Model
from nearkin.workflows.presenting import number

_MOST_ROWS, _MOST_IMAGES, _MOST_COLUMNS = 15, 7, 6

Neighbor = dict[str, Any]


def show_neighbors(model: Model, case: Dataset, explanation: Explanation, neighbors: list[Neighbor]) -> None:
    """Print the `neighbors` of the explanation's JSON, as a table or as pictures."""
    if not neighbors:
        console.say("No training row is near enough to vote.")
        return
    show, most = (_show_images, _MOST_IMAGES) if model.schema.image_shape else (_show_rows, _MOST_ROWS)
    show(model, case, explanation, neighbors := neighbors[:most])
    if rest := explanation.rest_in_words(most):
        console.say(rest)


def _show_rows(model: Model, case: Dataset, explanation: Explanation, neighbors: list[Neighbor]) -> None:
    shown = telling_columns(explanation, _MOST_COLUMNS)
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
    free = {column.name for column in model.schema.features if column.free_text}
    texts = [at for at, name in enumerate(names, len(blanks) + 1) if name in free]
    right = [at for at in range(len(model.ids) + 2, len(header) - 1) if at not in texts]
    console.table(header, lines, right, texts)
    if len(names) < len(explanation.columns):
        console.say(f"These are the {len(names)} columns that bring the rows nearest. --json gives all.")


def _show_images(model: Model, case: Dataset, explanation: Explanation, neighbors: list[Neighbor]) -> None:
    from nearkin.cli.pictures import draw

    unit, captions = model.places.unit, [["this image", str(case.places.positions[0])]]
    for it in neighbors:
        captions.append([f"{number(it['target'])}: {it['share']:.0%} of the vote", f"{unit} {it[unit]}"])
    if embeds_pictures(model.predictor):  # the model holds no pixels
        for caption in captions[1:]:
            console.say(", ".join(caption))
        return
    draw(compared_images(model, case, explanation, len(neighbors)), captions)
