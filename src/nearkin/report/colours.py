"""Gives each class the one colour that it has throughout the page."""

import numpy as np

from nearkin.report.text import label
from nearkin.workflows.evaluating.outcomes import Outcomes

COLOURED_CLASSES = 30
OTHER_CLASSES = "#a9afb8"
# None is red, which marks mistakes.
_COLOURS = ("#2f7ed8", "#f08c1b", "#2ca66f", "#9168d6", "#9c6b4a", "#e87fc4", "#1fb8c9", "#b3b322", "#5b6b8c")


def coloured_classes(outcomes: Outcomes) -> np.ndarray:
    """The positions, in order, of the classes with most test rows. The others share one colour."""
    sizes = np.bincount(outcomes.true, minlength=len(outcomes.classes))
    return np.sort(np.argsort(-sizes, kind="stable")[:COLOURED_CLASSES])


def class_colours(outcomes: Outcomes) -> dict[str, str]:
    """The colours of the `coloured_classes`, by their names on the page."""
    if not outcomes.classifying:
        return {}
    names = outcomes.classes[coloured_classes(outcomes)]
    return {label(name): colour_at(position) for position, name in enumerate(names)}


def colour_at(position: int) -> str:
    if position < len(_COLOURS):
        return _COLOURS[position]
    golden_angle = 137.5  # each hue falls in the widest gap that the earlier ones leave
    return f"hsl({20 + position * golden_angle % 315:.0f} 60% {68 if position % 2 else 38}%)"
