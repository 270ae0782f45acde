"""The model of `ImageClassifier`. Its index holds the images themselves, and compares them its own way."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from nearkin.images.index import ImageIndex, learn_index
from nearkin.images.intake import Intake, learn_intake
from nearkin.images.pixels import without_lone_channel
from nearkin.images.regions import REGIONS, means_by_region, sums_by_region
from nearkin.images.tuning import choose_settings, choose_vote
from nearkin.predictors.encoder import Comparison, UpdatableEncoder
from nearkin.predictors.params import Kind, Params, TrainingData
from nearkin.predictors.predictor import Predictor
from nearkin.predictors.targets import Targets, read_targets
from nearkin.predictors.validation import Columns, read_matrix, read_training_matrix
from nearkin.predictors.vote import FittedVote, with_feasible_k
from nearkin.runtime.threads import thread_count
from nearkin.search import Index
from nearkin.tables.frames import is_frame

_TYPICAL_IMAGES = 32  # training images that show how far apart images typically are in each region


@dataclass(frozen=True, eq=False)
class ImageEncoder(UpdatableEncoder):
    """Rows and points are the same: images as bytes in the training size, flattened."""

    intake: Intake
    metric: ClassVar = "distortion"

    def read(self, X: Any, predictor: Predictor) -> np.ndarray:
        if is_frame(X) and self.columns.names is not None:  # pixels in another order are another image
            read_matrix(X, self.columns, skip_check_array=True)
        images = self.intake.apply(X, predictor.threads)
        return images.reshape(len(images), -1)

    def encode(self, rows: np.ndarray, threads: int) -> np.ndarray:
        return rows

    def as_images(self, rows: np.ndarray) -> np.ndarray:
        """Give (n, height, width, channels)."""
        return rows.reshape(-1, *self.intake.kept_shape)

    def training_rows(self, index: Index) -> np.ndarray:
        return index.rows

    def attributes(self, index: Index) -> dict[str, Any]:
        assert isinstance(index, ImageIndex)
        return {"images_": without_lone_channel(index.images), "settings_": index.settings._asdict()}

    def compare(
        self, index: Index, rows: np.ndarray, points: Any, neighbors: list[np.ndarray]
    ) -> Iterator[Comparison]:
        """The columns are nine regions of the image, and the values their mean brightness."""
        assert isinstance(index, ImageIndex)
        typical = np.unique(np.linspace(0, index.shape[0] - 1, _TYPICAL_IMAGES).astype(np.intp))

        def brightness(some: np.ndarray) -> np.ndarray:
            return self.intake.to_values(means_by_region(self.as_images(some)))

        for query, found in zip(rows, neighbors, strict=True):
            maps = index.difference_maps(query, np.append(found, typical))
            terms, usual = np.split(np.sum(list(map(sums_by_region, maps)), axis=0), [len(found)])
            values = brightness(index.rows[found])
            yield Comparison(list(REGIONS), brightness(query)[0], values, terms, usual.mean(axis=0))

    def with_rows(self, predictor: Predictor, rows: np.ndarray) -> Predictor:
        return self._holding(predictor, np.concatenate([predictor.index.rows, rows]))

    def without_rows(self, predictor: Predictor, kept: np.ndarray) -> Predictor:
        return self._holding(predictor, predictor.index.rows[kept])

    def _holding(self, predictor: Predictor, rows: np.ndarray) -> Predictor:
        """An image's hubness depends on all others, so the index is built anew, with the same settings."""
        assert isinstance(predictor.index, ImageIndex)
        params, settings = predictor.params, predictor.index.settings
        index = learn_index(
            self.as_images(rows), settings, predictor.vote.k, params.generator(), predictor.threads
        )
        return replace(
            predictor, index=index, vote=with_feasible_k(predictor.vote, params, predictor.targets)
        )

    def refit(self, predictor: Predictor) -> Predictor:
        images = self.as_images(predictor.index.rows)
        return _fit(predictor.kind, predictor.params, self, images, predictor.targets)


def fit_images(kind: Kind, params: Params, data: TrainingData) -> Predictor:
    X = data.X
    names = read_training_matrix(X, kind.name, skip_check_array=True)[1].names if is_frame(X) else None
    intake, images = learn_intake(X, thread_count(params.n_jobs))
    encoder = ImageEncoder(Columns(kind.name, math.prod(intake.shape), names), intake)
    return _fit(kind, params, encoder, images, read_targets(kind, params, data, len(images)))


def _fit(
    kind: Kind, params: Params, encoder: ImageEncoder, images: np.ndarray, targets: Targets
) -> Predictor:
    threads, random = thread_count(params.n_jobs), params.generator()
    k = params.given_k and int(params.given_k)
    if k and k > len(images):
        raise ValueError(f"n_neighbors = {k} is more than the training images (n_samples = {len(images)}).")
    straighten = None if params.straighten == "auto" else bool(params.straighten)
    labels, on_paper = targets.encoded.values[0], encoder.intake.style is not None
    settings = choose_settings(images, labels, straighten, on_paper, random, threads)
    index = learn_index(images, settings, k, random, threads)
    rule, score = choose_vote(index, targets.encoded, k, random, threads)
    return Predictor(kind, params, encoder, index, targets, FittedVote(rule.k, rule.weighting, score))
