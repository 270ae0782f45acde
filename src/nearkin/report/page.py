"""Gathers the sections, and fills the page's template with them."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

import jinja2

from nearkin import __version__
from nearkin.io.errors import counted
from nearkin.report import text
from nearkin.report.confusion import tabulate
from nearkin.report.curve import chart_error_against_k
from nearkin.report.examples import Showcase
from nearkin.report.importances import weigh_columns
from nearkin.report.mistakes import find_worst
from nearkin.report.overview import draw_map
from nearkin.report.residuals import chart_residuals
from nearkin.report.scores import Score, headline_scores
from nearkin.report.trials import Outcomes, Trial
from nearkin.runtime.text import printable

_SHOWN_COLUMNS = 10


def render_report(
    trials: Sequence[Trial],
    settings: Mapping[str, Any] | None = None,
    notices: Sequence[str] = (),
    scores: Sequence[Score] = (),
) -> str:
    """Write the page for one hold-out, or for the folds of a cross-validation.

    `notices` stand above the scores. `scores` join the page's own, and replace those of the same name.
    """
    outcomes, first = Outcomes(trials), trials[0]
    importances = weigh_columns(outcomes)
    showcase = Showcase(first.train, [bar.column for bar in importances.bars[:_SHOWN_COLUMNS]])
    return _template().render(
        version=__version__,
        trials=trials,
        train=first.train,
        test=first.test,
        tested=len(outcomes),
        classifying=outcomes.classifying,
        classes=len(outcomes.classes),
        unit="image" if showcase.paint else "row",
        settings={name: text.cell(value, 4) for name, value in (settings or {}).items() if value is not None},
        notices=list(dict.fromkeys(notices)),
        scores={score.name: score for score in (*headline_scores(outcomes), *scores)}.values(),
        confusion=tabulate(outcomes) if outcomes.classifying else None,
        residuals=None if outcomes.classifying else chart_residuals(outcomes),
        curve=chart_error_against_k(outcomes),
        importances=importances,
        overview=draw_map(outcomes),
        columns=showcase.columns,
        mistakes=find_worst(outcomes, showcase),
        prototypes=showcase.prototypes(first) if first.fitted.has_prototypes else None,
    )


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nearkin.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters.update(label=text.label, number=text.number, percent=text.percent, counted=counted)
    environment.filters["file_name"] = lambda path: PurePath(path).name  # a page is shared: show no folders
    return environment.get_template("page.html")
