"""Classification of images by their nearest training images."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from nearkin.estimators._compat import Interval, StrOptions
from nearkin.estimators.constraints import THREADS, TIE_BREAK
from nearkin.estimators.supervised import Classifier
from nearkin.images.index import MOST_VOTERS


class ImageClassifier(Classifier):
    """Classifies images by a vote of the nearest training images, forgiving slant and small deformations.

    Images are compared by the image distortion model, with settings that are chosen by leave-one-out. In an
    explanation, the columns are nine regions, and the neighbours are `images_[explanation.rows]`.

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

    _kind = "ImageClassifier"
    _parameter_constraints: ClassVar = {
        **THREADS,
        **TIE_BREAK,
        "n_neighbors": [Interval(Integral, 1, MOST_VOTERS, closed="both"), StrOptions({"auto"})],
        "straighten": ["boolean", StrOptions({"auto"})],
        "random_state": ["random_state"],
    }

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

    def fit(self, X: Any, y: Any) -> Self:  # type: ignore[override]
        """Keep the training images, and choose how to compare them.

        Parameters
        ----------
        X : array of shape (n_samples, height, width[, channels]), or a list of arrays or Pillow images
            A list may mix sizes. The rows of a 2-d array are taken for square grey images.
        y : array-like of shape (n_samples,)
        """
        return super().fit(X, y)

    def prepare(self, X: Any) -> np.ndarray:
        """Show images as the model sees them.

        If the training images are shapes on a plain background, then an image of another size, background or
        range of values is taken for a scan or photo of one such shape, which is found and redrawn.

        Parameters
        ----------
        X : images in any form that `fit` takes

        Returns
        -------
        uint8 array in the form of `images_`
        """
        return self._fitted().read(X).reshape(-1, *self.images_.shape[1:])
