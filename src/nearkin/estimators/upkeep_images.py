"""Adding and removing images, under the settings and the vote that the fit chose."""

import numpy as np

from nearkin.estimators.learned import LearnedClassifier
from nearkin.estimators.upkeep import UpdatableClassifier
from nearkin.images.index import ImageIndex
from nearkin.runtime.threads import thread_count


class UpdatableImages(LearnedClassifier, UpdatableClassifier):
    """An image's crowding depends on all others, so the index is built anew."""

    _index: ImageIndex

    def _relearn(self) -> None:
        self._fit_index(self._index.images)

    def _add_rows(self, rows: np.ndarray, masses: np.ndarray | None) -> None:
        images = self._index.images
        self._hold_images(np.concatenate([images, rows.reshape(-1, *images.shape[1:])]))

    def _keep_rows(self, kept: np.ndarray, masses: np.ndarray | None) -> None:
        self._hold_images(self._index.images[kept])

    def _hold_images(self, images: np.ndarray) -> None:
        threads = thread_count(self.n_jobs)
        self._index = ImageIndex(images, self._index.settings, threads=threads)
        self._index.learn_crowding(self._random(), threads)
        self.n_samples_fit_ = len(images)

    def _settle_change(self) -> None:
        self._hold_k()
