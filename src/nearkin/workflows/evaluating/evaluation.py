"""`Evaluation`: the result of `evaluate`."""

from dataclasses import dataclass, field
from os import PathLike, fspath
from typing import Any

import polars as pl

from nearkin.io.errors import option, options_as_flags, shown
from nearkin.io.output import check_page, replacing
from nearkin.runtime.text import json_values
from nearkin.workflows import presenting
from nearkin.workflows.evaluating import cautions, wording
from nearkin.workflows.evaluating.folds import Fold
from nearkin.workflows.evaluating.two_classes import TwoClasses
from nearkin.workflows.notices import notify


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(presenting.Displayed):
    """The scores of a model on held-out rows, with its predictions and what to beware of.

    `nearkin.evaluate` makes one.

    Attributes
    ----------
    predictions : pandas frame if the test rows came in one, or else Polars frame
        Each test row's place in its data (counted from 1), and its `predicted` and `true` target.
    notices : list of str
        What to know before trusting the score: leakage, duplicates, drift and rare classes.
    notes : list of str
        What was guessed when the data was read.

    Examples
    --------
    >>> birds = [{"wings": wings, "kind": "owl" if wings > 50 else "wren"} for wings in (14, 16, 90, 99)]
    >>> result = nearkin.evaluate(birds, target="kind", plain=True, k=1, folds=2)
    >>> result.predictions["predicted"].to_list()
    ['wren', 'wren', 'owl', 'owl']
    >>> result.to_html("birds.html")
    """

    scores: dict[str, Any]  # the JSON, without notices and predictions. An undefined score is NaN
    table: pl.DataFrame  # the `prediction_table`, fold by fold
    folds: list[Fold] = field(default_factory=list)  # none on a cluster, whose workers keep the rows
    split_notices: list[str] = field(default_factory=list)
    two_classes: TwoClasses | None = None
    lists_rows: bool = False  # whether `to_dict` has the predictions
    pandas_index: Any = None  # of the frame that the test rows came from
    inputs: list[str] = field(default_factory=list)  # the files that a report must not replace

    @property
    def predictions(self) -> Any:
        table = self._in_order()
        if self.pandas_index is None:
            return table
        return presenting.to_pandas(table, self.pandas_index[table["row"].to_numpy() - 1])

    @property
    def notices(self) -> list[str]:
        return [*cautions.about_scores(self.scores), *self.split_notices] if self.folds else []

    @property
    def notes(self) -> list[str]:
        parts = [
            data for fold in self.folds[:1] for data in (fold.given_train, fold.test) if data is not None
        ]
        return list(dict.fromkeys(note for data in parts for note in data.notes))

    def to_dict(self) -> dict[str, Any]:
        """Give what `nearkin evaluate --json` prints, in Python's own types. An undefined score is None."""
        result = dict(self.scores)
        if self.folds:
            with options_as_flags():
                result["notices"] = self.notices
        if self.lists_rows:
            result["predictions"] = self._in_order().to_dicts()
        return json_values(result)

    def to_html(self, path: str | PathLike[str]) -> None:
        """Write the report: one self-contained page, which holds some rows of the data.

        Parameters
        ----------
        path : str or path
            A name that ends in .html.
        """
        from nearkin.report import draw_evaluation

        if not self.folds:
            raise ValueError(f"the report needs the training rows in one place. Drop {option('scheduler')}.")
        check_page(fspath(path), self.inputs)
        page = draw_evaluation(self, [*self.notices, *self.notes])
        with replacing(path) as file:
            file.write(page.encode(errors="backslashreplace"))
        notify(f"Wrote {fspath(path)}.")

    def _in_order(self) -> pl.DataFrame:
        return self.table.sort(pl.first()) if len(self.folds) > 1 else self.table

    def _display(self) -> tuple[str, dict[str, str], list[str]]:
        scores = self.scores
        title = f"{scores['task'].capitalize()} of {scores['target']}. {wording.split_in_words(scores)}."
        name = "accuracy" if "accuracy" in scores else "R2"
        facts = {
            f"{name} {case.name}".strip(): f"{wording.with_interval(case.scores)} {case.applies}".strip()
            for case in wording.cases(scores)
        }
        for key in ("balanced_accuracy", "log_loss", "rmse", "mae"):
            if key in scores:
                facts[key] = f"{scores[key]:.2%}" if "accuracy" in key else presenting.number(scores[key])
        for key in ("roc_auc", "average_precision", "f1") if self.two_classes else ():
            facts[key] = f"{scores[key]:.3f}" + f" for {shown(scores['positive_class'])}" * (key != "roc_auc")
        if "scoring" in scores:
            facts[f"scoring {scores['scoring']['name']}"] = presenting.number(scores["scoring"]["value"])
        if "baseline" in scores:
            facts[f"baseline {name}"] = wording.main_score(scores["baseline"])
        return (
            title,
            facts | {"settings": presenting.number(scores["settings"])},
            [*self.notices, *self.notes],
        )
