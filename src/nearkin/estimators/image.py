"""Classification of images by their nearest training images."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from nearkin.estimators.explanation import Explanation, Explanations
from nearkin.estimators.learned import LearnedClassifier
from nearkin.estimators.upkeep import UpdatableClassifier
from nearkin.images.choosing import choose_settings, choose_vote
from nearkin.images.index import MOST_VOTERS, ImageIndex, learn_index
from nearkin.images.intake import learn_intake
from nearkin.images.pixels import without_lone_channel
from nearkin.images.regions import REGIONS, means_by_region, sums_by_region
from nearkin.learning.evidence import list_votes
from nearkin.learning.vote import vote
from nearkin.runtime.threads import thread_count
from nearkin.tables.columns import is_frame

_USUAL_IMAGES = 32  # training images that show how far apart images usually are in each region


class ImageClassifier(LearnedClassifier, UpdatableClassifier):
    """Classifies images by a vote of the nearest training images, forgiving slant and small deformations.

    How images are compared is chosen on the training images, by leaving some out.

    Parameters
    ----------
    n_neighbors : int up to 48, or "auto", default="auto"
    straighten : bool or "auto", default="auto"
        Whether to centre each shape, stand it upright and bring it to one size.
    tie_break : {"nearest", "lowest"}, default="nearest"
    random_state : int, RandomState or None, default=0
        Draws the images on which the choices are made.
    n_jobs : int, optional
        Threads. By default, all cores.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    images_ : uint8 array of shape (n_samples, height, width[, channels])
        The training images, from 0 to 255, and at most 64 pixels a side.
    settings_ : dict
        How images are compared.
    n_neighbors_, weights_, bandwidth_
        How they vote.
    best_score_ : float
        An estimate of their leave-one-out accuracy. Since it guided them, it errs on the high side.

    Examples
    --------
    >>> bars = np.zeros((2, 9, 9))
    >>> bars[0, 2:7, 4] = bars[1, 4, 2:7] = 1
    >>> ImageClassifier().fit(bars, ["upright", "flat"]).predict(np.roll(bars, 1, axis=(1, 2)))
    array(['upright', 'flat'], dtype='<U7')
    """

    _parameter_constraints: ClassVar = {
        **LearnedClassifier._parameter_constraints,
        "n_neighbors": [Interval(Integral, 1, MOST_VOTERS, closed="both"), StrOptions({"auto"})],
        "straighten": ["boolean", StrOptions({"auto"})],
    }
    _index: ImageIndex

    def __init__(
        self,
        n_neighbors: int | str = "auto",
        *,
        straighten: bool | str = "auto",
        tie_break: str = "nearest",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any) -> Self:
        """Keep the training images, and choose how to compare them.

        Parameters
        ----------
        X : array of shape (n_samples, height, width[, channels]), or a list of arrays or Pillow images
            A list may mix sizes. The rows of a 2-d array are taken for square grey images.
        y : array-like of shape (n_samples,)
        """
        return self._fit_or_keep(self._learn, X, y)

    def _training_rows(self, X: Any) -> np.ndarray:
        if is_frame(X):
            validate_data(self, X, skip_check_array=True)
        self._intake, images = learn_intake(X, thread_count(self.n_jobs))
        self.n_features_in_ = int(np.prod(self._intake.shape))
        return images

    def _fit_index(self, rows: np.ndarray, masses: np.ndarray | None = None) -> None:
        threads, random = thread_count(self.n_jobs), self._random()
        k = None if self.n_neighbors == "auto" else int(self.n_neighbors)
        if k and k > len(rows):
            raise ValueError(f"n_neighbors = {k} is more than the training images (n_samples = {len(rows)}).")
        straighten = None if self.straighten == "auto" else bool(self.straighten)
        labels, on_paper = self._voters.targets[0], self._intake.style is not None
        settings = choose_settings(rows, labels, straighten, on_paper, random, threads)
        index = learn_index(rows, settings, k, random, threads)
        rule, self.best_score_ = choose_vote(index, self._voters, k, random, threads)
        self._keep_rule(rule)
        self.n_samples_fit_, self.settings_, self._index = len(rows), settings._asdict(), index

    @property
    def images_(self) -> np.ndarray:
        return without_lone_channel(self._index.images)

    def prepare(self, X: Any) -> np.ndarray:
        """Show images as the model sees them: in the form of `images_`.

        If the training images are shapes on a plain background, then an image of another size, background or
        range of values is taken for a scan or photo of one such shape, which is found and redrawn.
        """
        check_is_fitted(self)
        if is_frame(X) and hasattr(self, "feature_names_in_"):  # pixels in another order are another image
            validate_data(self, X, reset=False, skip_check_array=True)
        return without_lone_channel(self._intake.apply(X, thread_count(self.n_jobs)))

    def _query_rows(self, X: Any) -> np.ndarray | None:
        check_is_fitted(self)
        return None if X is None else self.prepare(X).reshape(-1, self._index.shape[1])

    def _points(self, rows: Any) -> Any:
        return rows

    def explain(self, X: Any) -> Explanations:
        """Show the training images behind each prediction: `images_[explanation.rows]`.

        The columns are nine regions of the image, and the values their mean brightness.
        """
        poll, rule, index = self._poll(self._query_rows(X)), self._rule(), self._index
        usual = np.unique(np.linspace(0, self.n_samples_fit_ - 1, _USUAL_IMAGES).astype(np.intp))

        def values(images: np.ndarray) -> np.ndarray:
            return self._intake.to_values(means_by_region(images.reshape(-1, *index.images.shape[1:])))

        explanations, predictions = Explanations(), self._decode(vote(poll, rule).answers)
        for query, prediction, votes in zip(
            poll.points(slice(None)), predictions, list_votes(poll, rule), strict=True
        ):
            maps = index.gap_maps(query, np.append(votes.rows, usual))
            terms = np.sum([sums_by_region(each) for each in maps], axis=0)
            explanations.append(
                Explanation(
                    prediction=prediction,
                    columns=list(REGIONS),
                    query=values(query)[0],
                    **votes._asdict(),
                    targets=self._decode(self._voters.targets[:, votes.rows]),
                    values=values(index.images[votes.rows]),
                    terms=terms[: len(votes.rows)],
                    usual_terms=terms[len(votes.rows) :].mean(axis=0),
                )
            )
        return explanations

    def _relearn(self) -> None:
        self._fit_index(self._index.images)

    def _add_rows(self, rows: np.ndarray, masses: np.ndarray | None) -> None:
        images = self._index.images
        self._hold_images(np.concatenate([images, rows.reshape(-1, *images.shape[1:])]))

    def _keep_rows(self, kept: np.ndarray, masses: np.ndarray | None) -> None:
        self._hold_images(self._index.images[kept])

    def _hold_images(self, images: np.ndarray) -> None:
        """An image's crowding depends on all others, so the index is built anew, with the same settings."""
        settings, threads = self._index.settings, thread_count(self.n_jobs)
        self._index = learn_index(images, settings, self.n_neighbors_, self._random(), threads)
        self.n_samples_fit_ = len(images)

    def _settle_change(self) -> None:
        self._hold_k()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags
