"""Chooses how images are compared and how they vote, by leave-one-out on samples of the training images."""

import math
from itertools import product, takewhile
from typing import Any

import numpy as np

from nearkin.images.distortion import SIDE, distortions
from nearkin.images.features import Settings, describe
from nearkin.images.index import ImageIndex, index_summaries
from nearkin.learning.tuning.sweep import Sweep
from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.learning.voting.listed_query import ListedQuery
from nearkin.learning.voting.neighbor_query import NO_TIE_SUMS, NeighborQuery, as_batch
from nearkin.learning.voting.vote import VoteRule, Weighting
from nearkin.search import Neighbors, find_duplicates, merge

# Settings are compared on a sample, by the Brier score of a vote of _TRIAL_K from a shortlist of _TRIAL_LIST.
_TRIAL_IMAGES, _TRIAL_IMAGES_OF_A_CLASS = 1500, 10
_TRIAL_LIST, _TRIAL_K = 23, 6
# An alternative is first screened on a part of that sample.
_SCREEN_SHARE, _SCREEN_IMAGES = 1 / 5, 100
# Gains, in standard errors. A setting needs _CONVINCING to be adopted. The bar in the screening falls from
# that to _PROMISING as the error rate rises to _HIGH_ERROR_RATE.
_CONVINCING, _PROMISING, _HIGH_ERROR_RATE = 1.5, -0.5, 0.03
_CONVINCING_RULE = 2.5  # higher for the vote, whose best is picked from many
_MISTAKEN = 0.5  # the least Brier score of a wrong answer
_FEW_MISTAKES = 3  # with fewer, not even a setting that makes none could be convincing
_SCORED_IMAGES = 12_000  # the sample for choosing the vote, whose candidates differ less
_EASY_STEP = 16  # at least one in this many easy images is scored
_KS = (1, 2, 3, 5, 8, 12, 16, 24)
_USUAL_K = 12  # the default, with quadratic weights. It is capped at half the mean size of a class.
_BANDWIDTHS = (0.125, 0.25, 0.5, 1)  # as multiples of `Sweep.spacing`
_QUADRATIC = Weighting("quadratic")
_SHAPES = Settings(distortion=0.85)  # the default, which suits characters and other shapes


def _sample(groups: np.ndarray, labels: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Draw `count` distinct images, given their `groups` of duplicates, whatever the order of the rows."""
    order = np.lexsort((labels, groups))
    return random.permutation(order[np.diff(groups[order], prepend=-1) > 0])[:count]


def _in_standard_errors(gains: np.ndarray) -> float:
    return float(gains.mean() * math.sqrt(len(gains)) / (gains.std() or 1e-9))


def _can_improve(losses: np.ndarray) -> bool:
    """Whether there are enough mistakes for an alternative to show a gain."""
    return bool(np.sum(losses >= _MISTAKEN) >= min(_FEW_MISTAKES, len(losses) / 100))


def _subsample_easy(hard: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pick all `hard` images and a few of the others, with the number that each stands for.

    An image whose nearest summaries are all of its class is seldom misclassified, and scoring it is costly.
    """
    easy = np.flatnonzero(~hard)
    scored = easy[:: min(_EASY_STEP, 1 + 2 * len(easy) // (1 + hard.sum()))]
    score_weights = np.repeat([1, len(easy) / max(1, len(scored))], [hard.sum(), len(scored)])
    return np.append(np.flatnonzero(hard), scored), score_weights


class _Trials:
    """Scores settings on some distinct images, each left out in turn. Settings share what work they can."""

    def __init__(self, images: np.ndarray, labels: np.ndarray, classes: int, threads: int) -> None:
        self.images, self.threads = images, threads
        self.encoded = EncodedTargets(labels[None], [np.ones(classes)])
        self._lists: dict[Settings, tuple[Any, ...]] = {}
        self._losses: dict[Settings, np.ndarray] = {}

    def gain(self, settings: Settings, alternative: Settings) -> float:
        """The alternative's gain in standard errors, less 1 if it has more cells, which slow every search."""
        finer = alternative.cells > max(settings.cells, _SHAPES.cells)
        return _in_standard_errors(self.losses(settings) - self.losses(alternative)) - finer

    def losses(self, settings: Settings) -> np.ndarray:
        """Each image's weighted Brier score. Settings that differ only in `distortion` share their lists."""
        if settings not in self._losses:
            listing = settings._replace(distortion=math.ceil(settings.distortion))
            if listing not in self._lists:
                self._lists[listing] = self._list(listing)
            own, score_weights, rows, squared_errors, costs = self._lists[listing]
            found, _ = merge([Neighbors(np.sqrt(settings.blend(squared_errors, costs)), rows)])
            query = ListedQuery(self.encoded, len(own), [as_batch(np.arange(len(own)), found, NO_TIE_SUMS)])
            losses = _losses(Sweep(query, _TRIAL_K), own, _TRIAL_K, _QUADRATIC)
            self._losses[settings] = np.bincount(own, losses * score_weights, len(self.images))
        return self._losses[settings]

    def _list(self, settings: Settings) -> tuple[Any, ...]:
        """The images to score, their weights, their shortlists, and the two arguments of `Settings.blend`."""
        images, threads = self.images, self.threads
        summaries, gradients = describe(images, settings, threads)
        own, score_weights, length = np.arange(len(images)), np.ones(1), _TRIAL_K + 1
        if settings.distortion:
            own, score_weights = _subsample_easy(self.losses(settings._replace(distortion=0)) > 1e-9)
            length = _TRIAL_LIST
        squared_errors, rows = index_summaries(summaries, threads).nearest_others(
            min(length, len(images) - 1), threads, own
        )
        costs = distortions(gradients[own], gradients, rows, threads) if settings.distortion else 0
        return own, score_weights, rows, squared_errors / summaries.shape[1], costs


def choose_settings(
    images: np.ndarray,
    labels: np.ndarray,
    straighten: bool | None,
    on_paper: bool,
    random: np.random.Generator,
    threads: int,
) -> Settings:
    """Coordinate descent from _SHAPES: change one setting at a time, where that clearly lowers the loss."""
    classes = int(labels.max()) + 1
    rows = _sample(
        find_duplicates(images, ordered=True)[1],
        labels,
        max(_TRIAL_IMAGES, _TRIAL_IMAGES_OF_A_CLASS * classes),
        random,
    )
    best = _SHAPES._replace(straighten=on_paper if straighten is None else straighten)
    if len(rows) <= _TRIAL_K or classes == 1:
        return best
    few = rows[: max(int(_SCREEN_SHARE * len(rows)), _SCREEN_IMAGES)]
    screening = _Trials(images[few], labels[few], classes, threads=1)
    final = _Trials(images[rows], labels[rows], classes, threads)

    # The summaries come first, and alone, since the distortion model costs several times as much.
    rough = best._replace(distortion=0.0)

    def improve(settings: Settings, *directions: list[Settings]) -> Settings:
        """Screen each direction's alternatives until one fails, and adopt the best if it is convincing."""
        if not _can_improve(screening.losses(settings)):
            return settings
        bar = np.interp(
            np.mean(final.losses(rough) >= _MISTAKEN), (0, _HIGH_ERROR_RATE), (_CONVINCING, _PROMISING)
        )
        alternatives = [
            it
            for direction in directions
            for it in takewhile(lambda it: screening.gain(settings, it) > bar, direction)
        ]
        alternative = min(alternatives, key=lambda alternative: final.losses(alternative).sum(), default=None)
        return alternative if alternative and final.gain(settings, alternative) > _CONVINCING else settings

    options: dict[str, list[Any]] = {
        "signed": [True, False],
        "tone": [0.0, 0.5, 0.8, 1.0],
        "cells": [1, 3, 6, 12],
        "side": sorted({SIDE, max(SIDE, *images.shape[1:3])}),
    }
    for _ in range(3):
        if _can_improve(final.losses(rough)):
            # This choice matters most, and the screening has too few mistakes to decide it.
            turned = rough._replace(straighten=not rough.straighten)
            if straighten is None and final.gain(rough, turned) > _CONVINCING:
                rough = turned
            for name, values in options.items():
                line, at = [rough._replace(**{name: it}) for it in values], values.index(getattr(rough, name))
                rough = improve(rough, line[at + 1 :], line[:at][::-1])
    ranked = rough._replace(side=SIDE, distortion=best.distortion)
    return improve(ranked, [rough], [ranked._replace(distortion=0.4)])


def choose_vote(
    index: ImageIndex, encoded: EncodedTargets, k: int | None, random: np.random.Generator, threads: int
) -> tuple[VoteRule, float]:
    """Choose the weighting, and k if it is None. Returns them with their leave-one-out accuracy."""
    most = int(encoded.weight_without_one(index.groups))
    ks = [k] if k else [each for each in _KS if each <= most]
    if not ks or ks[0] > most:
        return VoteRule(k or 1), math.nan
    labels = encoded.values[0]
    own = _sample(index.groups, labels, _SCORED_IMAGES, random)
    chosen, score_weights = _subsample_easy(index.near_other_classes(labels)[own])
    own = own[chosen]
    groups = index.groups if len(index.hubness) < encoded.size else None
    sweep = Sweep(NeighborQuery(index, encoded, None, threads, own, groups), ks[-1])
    usual_k = max(ks[0], min(_USUAL_K, most / (labels.max() + 1) / 2))
    rule = max(each for each in ks if each <= usual_k), _QUADRATIC
    if _can_improve(usual := _losses(sweep, own, *rule) * score_weights):
        spacing = sweep.spacing(min(10, ks[-1]))
        widths = [Weighting("exponential", float(f"{spacing * multiple:.3g}")) for multiple in _BANDWIDTHS]
        losses = {it: _losses(sweep, own, *it) * score_weights for it in product(ks, [_QUADRATIC, *widths])}
        best = min(losses, key=lambda it: losses[it].sum())
        rule = best if _in_standard_errors(usual - losses[best]) > _CONVINCING_RULE else rule
    hits = sweep.answers(rule[:1], rule[1:])[0, :, 0] == labels[own]
    return VoteRule(*rule), float(np.average(hits, weights=score_weights))


def _losses(sweep: Sweep, own: np.ndarray, k: int, weighting: Weighting) -> np.ndarray:
    """Each left-out row's Brier score. Where errors are few, it is far steadier than their count."""
    probabilities = sweep.probabilities(k, weighting)[0]
    probabilities[np.arange(len(own)), sweep.query.encoded.values[0, own].astype(np.intp)] -= 1
    return np.einsum("rc,rc->r", probabilities, probabilities)
