"""`Model`: a fitted predictor, with the columns and ids of the data that it learned from."""

from dataclasses import dataclass, field
from os import PathLike
from typing import Any, Self, Unpack

import numpy as np

from nearkin.io.errors import counted, listed
from nearkin.io.raw import Places
from nearkin.io.schema import Schema
from nearkin.predictors.explanation import Explanations
from nearkin.predictors.predictor import Predictor
from nearkin.runtime.threads import lock_of
from nearkin.tables.diagnostics.warnings import leak_notice
from nearkin.workflows import describing, explaining, model_files, predicting, presenting
from nearkin.workflows.keywords import LayoutKeywords
from nearkin.workflows.options import Layout, check_share, check_switches, grouped
from nearkin.workflows.row_groups import Grouping
from nearkin.workflows.updating.changes import Changes, updated


@dataclass(repr=False, eq=False)
class Model(presenting.Displayed):
    """A fitted model that takes rows as they come: from a file, a frame or a dict.

    Make one with `nearkin.fit` or `Model.load`.

    Attributes
    ----------
    schema : Schema
        The types and roles of the training data's columns.
    ids : dict of arrays
        The id columns that are kept, with a value for each training row.
    notes : list of str
        What was guessed when the training data was read. A model file does not keep them.
    last_update : Changes or None
        What the latest `update` did: `added`, `corrected`, `removed`, `not_found` and `new_classes`.

    Examples
    --------
    >>> birds = [{"wings": wings, "kind": "owl" if wings > 50 else "wren"} for wings in (14, 16, 90, 99)]
    >>> nearkin.fit(birds, target="kind", plain=True, k=1).save("birds.nearkin")
    >>> nearkin.Model.load("birds.nearkin").predict({"wings": 95})["prediction"].to_list()
    ['owl']
    """

    predictor: Predictor
    schema: Schema
    places: Places  # where each stored row stood in its file
    ids: dict[str, np.ndarray] = field(default_factory=dict)
    file: str | None = None  # the training data's name
    far_limit: float | None = None  # `distance_limit`, or None until it is needed
    options: dict[str, Any] = field(default_factory=dict)  # `Learning` and the seed, as the user gave them
    named_ids: list[str] = field(default_factory=list)  # those of `ids` that were named, and not guessed
    grouping: Grouping | None = None
    notes: list[str] = field(default_factory=list)
    last_update: Changes | None = None

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Open a model file. No code in it is run.

        Parameters
        ----------
        path : str or path
            A file from `Model.save`, `nearkin fit` or `nearkin.save`, of this release or an earlier one.
        """
        return cls(**model_files.load(path))

    def save(self, path: str | PathLike[str]) -> None:
        """Write a model file. It holds the training rows, so it is as private as they are.

        Parameters
        ----------
        path : str or path
            An earlier model file is replaced once the new one is complete. Any other file is refused.
        """
        model_files.save(self, path)

    @property
    def estimator(self) -> Any:
        """A scikit-learn estimator with this model's fit. Changing it leaves the model as it is."""
        from nearkin.estimators.base import estimator_of

        return estimator_of(self.predictor)

    def predict(
        self,
        rows: Any,
        *,
        coverage: float = 0.9,
        threshold: Any = None,
        device: str = "cpu",
        **layout: Unpack[LayoutKeywords],
    ) -> Any:
        """Add a prediction, and how sure it is, to each row.

        Parameters
        ----------
        rows : path, pandas or Polars frame, Dataset, list of dicts, or one row as a dict or a pandas Series
        coverage : float, default=0.9
            For regression, the share of true values that the conformal intervals hold.
        threshold : float or dict, optional
            The probability from which a rarer class is predicted, in place of the model's own.
        device : {"cpu", "cuda"}, default="cpu"
        **layout
            How a file is written, as for `nearkin.read`.

        Returns
        -------
        pandas frame with the same index if `rows` is one, or else Polars frame
            The input's columns, then `prediction`, then `confidence` and `probability_CLASS` or `lower` and
            `upper`, then `far`, which marks rows that are unlike all training rows.
        """
        [reading] = grouped(layout, Layout, named=("coverage", "threshold", "device"))
        check_share("coverage", coverage, example=0.9)
        model = predicting.ready_to_predict(self, device, threshold)
        return predicting.predict(model, rows, coverage, reading)

    def explain(self, rows: Any, **layout: Unpack[LayoutKeywords]) -> Explanations:
        """List the training rows that voted for each prediction.

        Parameters
        ----------
        rows : path, pandas or Polars frame, Dataset, list of dicts, or one row as a dict or a pandas Series
        **layout
            How a file is written, as for `nearkin.read`.

        Returns
        -------
        Explanations
            One for each row. Training rows are named by their pandas index, their id or their place.
        """
        return explaining.explain(predicting.ready_to_predict(self), rows, *grouped(layout, Layout))

    def update(
        self,
        rows: Any = None,
        *,
        remove: bool = False,
        add: bool = False,
        id: str | list[str] | None = None,
        retune: bool = False,
        **layout: Unpack[LayoutKeywords],
    ) -> Self:
        """Add training rows, correct those with the same ids, or remove them. If it fails, nothing changes.

        Parameters
        ----------
        rows : path, pandas or Polars frame, Dataset, list of dicts, or one row as a dict or a pandas Series
            May be left out with `retune`.
        remove : bool, default=False
            Remove these rows. Their ids are enough.
        add : bool, default=False
            Take every row as new, whatever its id.
        id : str or list of str, optional
            Match rows by these id columns. An id that was only guessed never overwrites a row.
        retune : bool, default=False
            Then learn the distance and the vote anew.
        **layout
            How a file is written, as for `nearkin.read`.

        Returns
        -------
        Model
            This model, whose `last_update` counts the changes.
        """
        [reading] = grouped(layout, Layout, named=("remove", "add", "id", "retune"))
        if not isinstance(remove, bool):
            raise ValueError("remove= is True or False. Give the rows first: update(rows, remove=True).")
        check_switches(add=add, retune=retune)
        ids = [str(name) for name in ([id] if isinstance(id, str | int) else id or [])]
        with lock_of(self):
            model = updated(self, rows, reading, remove=remove, add=add, ids=ids, retune=retune)
            vars(self).update(vars(model))
        return self

    def summary(self) -> dict[str, Any]:
        """Give the `estimator`'s name, its `settings`, those `chosen`, `importances` and `leaks`."""
        return describing.summarise(self)

    @property
    def classes(self) -> Any:
        """The sorted class labels, or None for regression."""
        return self.predictor.targets.public_classes

    @property
    def n_train(self) -> int:
        """The number of training rows, even where prototypes stand for them."""
        counts = self.predictor.findings.get("prototype_counts_")
        return self.predictor.size if counts is None else int(counts.sum())

    def _display(self) -> tuple[str, dict[str, str], list[str]]:
        summary, target = self.summary(), self.schema.target
        title = (
            f"{summary['estimator']}{f' of {target.name}' if target else ''}: "
            f"{counted(self.n_train, 'training row')}"
        )
        facts = {"settings": presenting.number(summary["settings"]), "ids": listed(self.ids) or "none"}
        if shares := list(summary.get("importances", {}).items())[:6]:
            facts["importances"] = ", ".join(f"{name} {share:.0%}" for name, share in shares)
        if self.last_update:
            facts["last update"] = presenting.number(self.last_update.counts())
        return title, facts, [*map(leak_notice, summary["leaks"]), *self.notes]
