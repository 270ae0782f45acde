"""Classification by a few typical examples of each class."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from nearkin.estimators.base import COUNT
from nearkin.estimators.explanation import Explanation, Explanations
from nearkin.estimators.learned import LearnedClassifier
from nearkin.estimators.prototype_inputs import Numbers, Pictures
from nearkin.estimators.prototype_tables import Cells, as_table, learn_cells
from nearkin.images.intake import learn_intake
from nearkin.images.pixels import holds_images, without_lone_channel
from nearkin.images.regions import REGIONS
from nearkin.learning.condensing import SQUARED, condense, edit, nearest_kept
from nearkin.learning.evidence import list_votes
from nearkin.learning.prototypes import find_followers, learn_prototypes
from nearkin.learning.prototypes_axes import Axes, learn_axes
from nearkin.learning.vote import Rule, Weighting, vote
from nearkin.learning.voters import Voters
from nearkin.runtime.progress import unreported
from nearkin.runtime.threads import spans, thread_count
from nearkin.search import build_index
from nearkin.tables.columns import Table, has_names
from nearkin.tables.fitting import find_identifiers, without_unused_values

_STUDIED_ROWS = 6000
_BLOCK_VALUES = 1 << 20
_VOTERS = 12
_FEWEST_OF_A_CLASS = 5
_USUAL_PROTOTYPES = 100


class PrototypeClassifier(LearnedClassifier):
    """Keeps a few prototypes of each class in place of the training rows, and classifies by their vote.

    It takes arrays of numbers on any scale, raw tables, and images as `ImageClassifier` does.

    Parameters
    ----------
    n_prototypes : int or "auto", default="auto"
        For all classes together. "auto" is the square root of the number of rows, or 5 a class if that is
        more. Fewer are kept where the distinct rows are fewer.
    method : {"learned", "condensed", "edited"}, default="learned"
        "learned" places prototypes where they classify best. "condensed" keeps as many real rows as the
        nearest one needs to classify every training row right (Hart). "edited" first drops the rows that
        their neighbours outvote (Wilson), which suits noisy labels.
    drop_ids : bool, default=True
        Whether to ignore the columns of a table that only name its rows.
    tie_break : {"nearest", "lowest"}, default="nearest"
    random_state : int, RandomState or None, default=0
    n_jobs : int, optional
        Threads for searches. By default, all cores.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    prototypes_ : array of shape (n_prototypes, n_features), or uint8 images
        In the data's own units. A learned prototype is shown by the rows that it stands for: their
        median or commonest values or, for pixels and other columns of one unit, their mean.
    prototype_labels_ : array of shape (n_prototypes,)
    prototype_counts_ : array of shape (n_prototypes,)
        How many training rows of its class have it nearest. Each class's commonest prototype comes first.
    prototype_rows_ : array of shape (n_prototypes,), or None
        For real rows, their positions in the training data.
    ignored_columns_ : dict
        The reason for each column that was taken for an id.

    Examples
    --------
    >>> model = PrototypeClassifier(2).fit([[0], [1], [2], [10], [12]], ["a", "a", "a", "b", "b"])
    >>> model.prototypes_.ravel(), model.predict([[9]])
    (array([ 1., 11.]), array(['b'], dtype='<U1'))
    """

    _parameter_constraints: ClassVar = {
        **LearnedClassifier._parameter_constraints,
        "n_prototypes": [COUNT, StrOptions({"auto"})],
        "drop_ids": ["boolean"],
        "method": [StrOptions({"learned", "condensed", "edited"})],
    }
    _input: Any
    _axes: Axes | None

    def __init__(
        self,
        n_prototypes: int | str = "auto",
        *,
        method: str = "learned",
        drop_ids: bool = True,
        tie_break: str = "nearest",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any) -> Self:
        """Find the prototypes. The training rows are not kept."""
        with unreported():
            return self._fit_or_keep(self._learn, X, y)

    def _training_rows(self, X: Any) -> Any:
        self.ignored_columns_: dict[str, str] = {}
        if holds_images(X):
            intake, images = learn_intake(X, thread_count(self.n_jobs))
            self._input = Pictures(intake, straighten=False)
            self.n_features_in_ = math.prod(intake.shape)
            return images
        if (table := as_table(X)) is None:
            self._input = Numbers(None)
            return validate_data(self, X)
        self.n_features_in_ = table.shape[1]
        if has_names(X):
            self.feature_names_in_ = np.array(table.names, object)
        if self.drop_ids:
            self.ignored_columns_ = find_identifiers(table, has_names(X))
        return without_unused_values(table, self.ignored_columns_)

    def _query_rows(self, X: Any) -> Any:
        check_is_fitted(self)
        if X is None:
            raise ValueError("The training rows are not kept, so X cannot be None.")
        if isinstance(self._input, Pictures):
            return self._input.intake.apply(X, thread_count(self.n_jobs))
        if isinstance(self._input, Cells):
            return self._input.read(X, hasattr(self, "feature_names_in_"), type(self).__name__)
        return validate_data(self, X, reset=False)

    def _fit_index(self, rows: Any, masses: np.ndarray | None = None) -> None:
        labels = self._voters.targets[0].astype(np.intp)
        count, threads, random = self._count(len(labels)), thread_count(self.n_jobs), self._random()
        sample = random.permutation(len(labels))[:_STUDIED_ROWS]
        if isinstance(rows, Table):
            columns = [place for place, name in enumerate(rows.names) if name not in self.ignored_columns_]
            self._input = learn_cells(rows, columns, self._voters, self.method == "learned", random, threads)
        else:
            self._input = self._input.tuned(rows, sample, labels, threads)
        points, kept, self._axes = _in_blocks(self._encode, rows), None, None
        if self.method == "learned":
            rows = points if isinstance(self._input, Pictures) else rows  # they are shown as straightened
            axes = learn_axes(points[sample], labels[sample])
            points = _in_blocks(axes.apply, points)
            found = learn_prototypes(points, labels, count, random, axes.directions is None)
            self._axes = axes._replace(weights=axes.weights * found.weights)
            centres, owners, nearest = found.points * found.weights, found.labels, found.nearest
            followers = find_followers(nearest, centres, owners, points * found.weights, labels)
            shown = np.array([self._input.typical(_take(rows, some)) for some in followers])
            self._keep_rule(Rule(min(_VOTERS, len(owners)), Weighting("exponential", found.bandwidth)))
        else:
            eligible = edit(points, labels, threads) if self.method == "edited" else np.arange(len(labels))
            kept = eligible[condense(points[eligible], labels[eligible], random, threads)]
            centres, owners, nearest = points[kept], labels[kept], nearest_kept(points, labels, kept, threads)
            shown = self._input.as_array(_take(rows, kept))
            self._keep_rule(Rule(1))
        counts = np.bincount(nearest, minlength=len(owners))
        order = np.lexsort((-counts, owners))
        self.prototypes_ = (without_lone_channel(shown) if shown.ndim == 4 else shown)[order]
        self.prototype_labels_, self.prototype_counts_ = self.classes_[owners[order]], counts[order]
        self.prototype_rows_ = None if kept is None else kept[order]
        self._voters = Voters(owners[None, order], self._voters.class_weights)
        self._index, self.n_samples_fit_ = build_index(centres[order], SQUARED, threads), len(labels)

    def _count(self, rows: int) -> int:
        wanted, classes = self.n_prototypes, len(self.classes_)
        if wanted == "auto":
            return max(math.isqrt(rows), _FEWEST_OF_A_CLASS * classes)
        if self.method != "learned":
            raise ValueError(
                f"method={self.method!r} keeps as many rows as it needs: leave n_prototypes out."
            )
        if wanted > rows:
            raise ValueError(f"{wanted:,} prototypes are more than the training rows (n_samples = {rows}).")
        if wanted < classes:
            raise ValueError(f"Each of the {classes:,} classes needs a prototype, so {wanted:,} is too few.")
        return int(wanted)

    def _encode(self, rows: Any) -> np.ndarray:
        return self._input.encode(rows, thread_count(self.n_jobs))

    def _points(self, rows: Any) -> np.ndarray:
        axes = self._axes
        return _in_blocks(self._encode if axes is None else lambda some: axes.apply(self._encode(some)), rows)

    def explain(self, X: Any) -> Explanations:
        """Show the prototypes behind each prediction. Its `rows` are positions in `prototypes_`.

        Distances are squared. For images the columns are nine regions, and the values their mean brightness.
        """
        rows, source = self._query_rows(X), self._input
        poll, rule, centres = self._poll(rows), self._rule(), self._index.rows
        usual = centres[:: len(centres) // _USUAL_PROTOTYPES + 1]
        names = getattr(self, "feature_names_in_", [f"x{column}" for column in range(self.n_features_in_)])

        def terms(gaps: np.ndarray) -> np.ndarray:
            return source.by_column(np.square(gaps) if self._axes is None else self._axes.terms(gaps))

        explanations, predictions = Explanations(), self._decode(vote(poll, rule).answers)
        queries = source.values(source.as_array(rows))
        for place, votes in enumerate(list_votes(poll, rule)):
            point = poll.queries[place].astype(np.float64)
            explanations.append(
                Explanation(
                    prediction=predictions[place],
                    columns=list(REGIONS if isinstance(source, Pictures) else names),
                    query=queries[place],
                    **votes._asdict(),
                    targets=self.prototype_labels_[votes.rows],
                    values=source.values(self.prototypes_[votes.rows]),
                    terms=terms(centres[votes.rows] - point),
                    usual_terms=terms(usual - point).mean(axis=0),
                )
            )
        return explanations

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def _in_blocks(convert: Callable[[Any], np.ndarray], rows: Any) -> np.ndarray:
    size = max(256, _BLOCK_VALUES // math.prod(rows.shape[1:]))
    return np.concatenate([convert(_take(rows, span)) for span in spans(rows.shape[0], size)])


def _take(rows: Any, places: Any) -> Any:
    return rows.take(places) if isinstance(rows, Table) else rows[places]
