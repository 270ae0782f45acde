"""Gathers the sections, and fills the page's template with them."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

import jinja2

from nearkin import __version__
from nearkin.io.errors import counted
from nearkin.predictors.contents import has_prototypes
from nearkin.report import text
from nearkin.report.colours import OTHER_CLASSES, class_colours
from nearkin.report.confusion import tabulate
from nearkin.report.curve import chart_error_against_k
from nearkin.report.examples import Showcase
from nearkin.report.importances import weigh_columns
from nearkin.report.mistakes import find_worst
from nearkin.report.overview import draw_map
from nearkin.report.residuals import chart_residuals
from nearkin.report.scores import Score, score_cards
from nearkin.report.two_classes import chart_two_classes
from nearkin.runtime.text import printable
from nearkin.tables.diagnostics.warnings import ChangedInputWarning
from nearkin.workflows.evaluating.evaluation import Evaluation
from nearkin.workflows.evaluating.outcomes import Outcomes
from nearkin.workflows.evaluating.trials import Trial, evaluation_of
from nearkin.workflows.evaluating.wording import cases

_SHOWN_COLUMNS = 10


def render_report(
    trials: Sequence[Trial],
    settings: Mapping[str, Any] | None = None,
    notices: Sequence[str] = (),
    scores: Sequence[Score] = (),
) -> str:
    """Draw the report for estimators that you fitted yourself. `Evaluation.to_html` is the usual way.

    Parameters
    ----------
    trials : sequence of Trial
        One for a hold-out, or one for each fold of a cross-validation.
    settings : mapping, optional
        Shown under the title.
    notices : sequence of str, optional
        Shown above the scores.
    scores : sequence of Score, optional
        These join the page's own, and replace those of the same name.

    Returns
    -------
    str
        The page's HTML.

    Examples
    --------
    >>> from pathlib import Path
    >>> from nearkin.report import Trial, render_report
    >>> _ = Path("birds.csv").write_text("wings,kind\\n14.5,wren\\n90,owl\\n16,wren\\n99,owl\\n")
    >>> birds = nearkin.read("birds.csv", target="kind")
    >>> train, test = birds.take(np.array([0, 1])), birds.take(np.array([2, 3]))
    >>> model = nearkin.KNeighborsClassifier(1).fit(train.X, train.y)
    >>> trial = Trial(model, train, test, model.predict(test.X), lambda data: data.X)
    >>> "Confusion matrix" in render_report([trial])
    True
    """
    return draw_evaluation(evaluation_of(trials, dict(settings or {})), notices, scores)


def draw_evaluation(evaluation: Evaluation, notices: Sequence[str], scores: Sequence[Score] = ()) -> str:
    """Give the HTML of the page. `notices` and `scores` are as in `render_report`."""
    # The page explains a few chosen rows, such as the worst mistakes, which say nothing about drift.
    with warnings.catch_warnings(action="ignore", category=ChangedInputWarning):
        return _draw(evaluation, notices, scores)


def _draw(evaluation: Evaluation, notices: Sequence[str], scores: Sequence[Score]) -> str:
    outcomes, first = Outcomes(evaluation.folds), evaluation.folds[0]
    importances = weigh_columns(outcomes)
    showcase = Showcase(first.train, [bar.column for bar in importances.bars[:_SHOWN_COLUMNS]])
    colours, two_classes = class_colours(outcomes), evaluation.two_classes
    return template("page.html", colours).render(
        version=__version__,
        folds=evaluation.folds,
        train=first.train,
        test=first.test,
        tested=len(outcomes),
        classifying=outcomes.classifying,
        classes=len(outcomes.classes),
        unit="image" if showcase.paint else "row",
        settings={
            name: text.cell(value, 4)
            for name, value in evaluation.scores["settings"].items()
            if value is not None
        },
        notices=list(dict.fromkeys(notices)),
        scores={score.name: score for score in (*score_cards(evaluation.scores), *scores)}.values(),
        main_scores=len(cases(evaluation.scores)),
        confusion=tabulate(evaluation.scores["confusion"]) if outcomes.classifying else None,
        two_classes=chart_two_classes(two_classes, colours) if two_classes else None,
        residuals=None if outcomes.classifying else chart_residuals(outcomes),
        curve=chart_error_against_k(outcomes),
        importances=importances,
        overview=draw_map(outcomes),
        columns=showcase.columns,
        mistakes=find_worst(outcomes, showcase),
        prototypes=showcase.prototypes(first) if has_prototypes(first.predictor) else None,
    )


def template(name: str, colours: dict[str, str]) -> jinja2.Template:
    """A page's template, which escapes all text. `colours` has those of the classes."""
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
    environment.filters["colour"] = lambda name: colours.get(name, OTHER_CLASSES) if colours else ""
    return environment.get_template(name)
