"""Chooses how to compare images, and how they vote, by leaving training images out."""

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

_TRIAL_IMAGES, _TRIAL_IMAGES_OF_A_CLASS = 1500, 10  # enough to tell settings apart
_TRIAL_LIST, _TRIAL_K = 23, 6  # among so few images, the nearest seldom lie further down the list
_HEAT_SHARE, _HEAT_IMAGES = 1 / 5, 100  # a rival first runs on so few
_PROMISING, _MANY = -0.5, 0.03  # standard errors by which it must gain there, where this share is mistaken
_CONVINCING = 1.5  # standard errors by which a setting must beat the one in hand
_CONVINCING_RULE = 2.5  # the same for the best of many votes
_MISTAKEN = 0.5  # the least Brier score of a wrong answer
_FEW_MISTAKES = 3  # with fewer, not even a setting that makes none is convincing
_SCORED_IMAGES = 12_000  # for the vote, whose rivals differ less
_SURE_STEP = 16  # at least one in so many sure images is scored
_KS = (1, 2, 3, 5, 8, 12, 16, 24)
_USUAL_K = 12  # or half a class, with quadratic weights: a rule that wins by chance is worse than this
_BANDWIDTHS = (0.125, 0.25, 0.5, 1)  # as multiples of the usual gap between the nearest row and the tenth
_QUADRATIC = Weighting("quadratic")
_SHAPES = Settings(distortion=0.85)


def _sample(groups: np.ndarray, labels: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Draw one row from each of some groups of copies. What comes up does not depend on the rows' order."""
    order = np.lexsort((labels, groups))
    return random.permutation(order[np.diff(groups[order], prepend=-1) > 0])[:count]


def _in_standard_errors(gains: np.ndarray) -> float:
    return float(gains.mean() * math.sqrt(len(gains)) / (gains.std() or 1e-9))


def _leave_room(losses: np.ndarray) -> bool:
    return bool(np.sum(losses >= _MISTAKEN) >= min(_FEW_MISTAKES, len(losses) / 100))


def _telling(doubtful: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places worth the distortion model, and how many each stands for.

    An image whose nearest summaries are all of its class is seldom mistaken, so few of those are scored.
    """
    sure = np.flatnonzero(~doubtful)
    scored = sure[:: min(_SURE_STEP, 1 + 2 * len(sure) // (1 + doubtful.sum()))]
    sample_weights = np.repeat([1, len(sure) / max(1, len(scored))], [doubtful.sum(), len(scored)])
    return np.append(np.flatnonzero(doubtful), scored), sample_weights


class _Trials:
    """Scores settings on some distinct images, each left out in turn. Settings share what work they can."""

    def __init__(self, images: np.ndarray, labels: np.ndarray, classes: int, threads: int) -> None:
        self.images, self.encoded, self.threads = (
            images,
            EncodedTargets(labels[None], [np.ones(classes)]),
            threads,
        )
        self._lists: dict[Settings, tuple[Any, ...]] = {}
        self._losses: dict[Settings, np.ndarray] = {}

    def gain(self, settings: Settings, rival: Settings) -> float:
        """In standard errors. A finer summary gives one up, since it slows every later search."""
        finer = rival.cells > max(settings.cells, _SHAPES.cells)
        return _in_standard_errors(self.losses(settings) - self.losses(rival)) - finer

    def losses(self, settings: Settings) -> np.ndarray:
        if settings not in self._losses:
            listing = settings._replace(distortion=math.ceil(settings.distortion))
            if listing not in self._lists:
                self._lists[listing] = self._list(listing)
            own, sample_weights, rows, gaps, costs = self._lists[listing]
            found, _ = merge([Neighbors(np.sqrt(settings.blend(gaps, costs)), rows)])
            query = ListedQuery(self.encoded, len(own), [as_batch(np.arange(len(own)), found, NO_TIE_SUMS)])
            losses = _losses(Sweep(query, _TRIAL_K), own, _TRIAL_K, _QUADRATIC)
            self._losses[settings] = np.bincount(own, losses * sample_weights, len(self.images))
        return self._losses[settings]

    def _list(self, settings: Settings) -> tuple[Any, ...]:
        """The images to score, with their masses, short lists, and what `Settings.blend` takes."""
        images, threads = self.images, self.threads
        summaries, slopes = describe(images, settings, threads)
        own, sample_weights, length = np.arange(len(images)), np.ones(1), _TRIAL_K + 1
        if settings.distortion:
            (own, sample_weights), length = (
                _telling(self.losses(settings._replace(distortion=0)) > 1e-9),
                _TRIAL_LIST,
            )
        gaps, rows = index_summaries(summaries, threads).nearest_others(
            min(length, len(images) - 1), threads, own
        )
        costs = distortions(slopes[own], slopes, rows, threads) if settings.distortion else 0
        return own, sample_weights, rows, gaps / summaries.shape[1], costs


def choose_settings(
    images: np.ndarray,
    labels: np.ndarray,
    straighten: bool | None,
    on_paper: bool,
    random: np.random.Generator,
    threads: int,
) -> Settings:
    """Start from what suits shapes, and change one thing at a time where a sample speaks clearly for it."""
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
    few = rows[: max(int(_HEAT_SHARE * len(rows)), _HEAT_IMAGES)]
    heat = _Trials(images[few], labels[few], classes, threads=1)
    final = _Trials(images[rows], labels[rows], classes, threads)

    # The summaries come first, and alone, since the distortion model costs several times as much.
    rough = best._replace(distortion=0.0)

    def improve(settings: Settings, *ways: list[Settings]) -> Settings:
        """Follow each way as far as its rivals show promise."""
        if not _leave_room(heat.losses(settings)):
            return settings
        bar = np.interp(np.mean(final.losses(rough) >= _MISTAKEN), (0, _MANY), (_CONVINCING, _PROMISING))
        rivals = [it for way in ways for it in takewhile(lambda it: heat.gain(settings, it) > bar, way)]
        rival = min(rivals, key=lambda rival: final.losses(rival).sum(), default=None)
        return rival if rival and final.gain(settings, rival) > _CONVINCING else settings

    options: dict[str, list[Any]] = {
        "signed": [True, False],
        "tone": [0.0, 0.5, 0.8, 1.0],
        "cells": [1, 3, 6, 12],
        "side": sorted({SIDE, max(SIDE, *images.shape[1:3])}),
    }
    for _ in range(3):
        if _leave_room(final.losses(rough)):
            # This choice matters most, and a heat has too few mistakes to show it.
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
    places, sample_weights = _telling(index.among_strangers(labels)[own])
    own = own[places]
    groups = index.groups if len(index.hubness) < encoded.size else None
    sweep = Sweep(NeighborQuery(index, encoded, None, threads, own, groups), ks[-1])
    usual_k = max(ks[0], min(_USUAL_K, most / (labels.max() + 1) / 2))
    rule = max(each for each in ks if each <= usual_k), _QUADRATIC
    if _leave_room(usual := _losses(sweep, own, *rule) * sample_weights):
        spacing = sweep.spacing(min(10, ks[-1]))
        widths = [Weighting("exponential", float(f"{spacing * multiple:.3g}")) for multiple in _BANDWIDTHS]
        losses = {it: _losses(sweep, own, *it) * sample_weights for it in product(ks, [_QUADRATIC, *widths])}
        best = min(losses, key=lambda it: losses[it].sum())
        rule = best if _in_standard_errors(usual - losses[best]) > _CONVINCING_RULE else rule
    hits = sweep.answers(rule[:1], rule[1:])[0, :, 0] == labels[own]
    return VoteRule(*rule), float(np.average(hits, weights=sample_weights))


def _losses(sweep: Sweep, own: np.ndarray, k: int, weighting: Weighting) -> np.ndarray:
    """Each left-out row's Brier score. Where errors are few, it is far steadier than their count."""
    probabilities = sweep.probabilities(k, weighting)[0]
    probabilities[np.arange(len(own)), sweep.query.encoded.values[0, own].astype(np.intp)] -= 1
    return np.einsum("rc,rc->r", probabilities, probabilities)
