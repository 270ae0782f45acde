"""Chooses how to compare images, and how they vote, by leaving training images out."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from nearkin.images.canvas import redraw
from nearkin.images.distortion import SIDE, distortions
from nearkin.images.features import Settings, describe
from nearkin.images.index import ImageIndex, index_summaries
from nearkin.learning.distinct import find_copies
from nearkin.learning.listed import ListedPoll
from nearkin.learning.poll import NO_BANDS, Poll, as_ballots
from nearkin.learning.sweep import Sweep
from nearkin.learning.vote import Rule, Weighting
from nearkin.learning.voters import Voters
from nearkin.search import Neighbors
from nearkin.search.merge import merge

_TRIAL_IMAGES, _TRIAL_IMAGES_OF_A_CLASS = 1500, 10  # enough to tell settings apart
_TRIAL_LIST, _TRIAL_K = 23, 6  # among so few images, the nearest seldom lie further down the list
_CONVINCING = 1.5  # standard errors by which a setting must beat the one in hand
_MISTAKEN = 0.5  # the least Brier score of a wrong answer
_FEW_MISTAKES = 3  # with fewer, not even a setting that makes none is convincing
_SCORED_IMAGES = 6000  # for the vote, whose rivals differ less
_KS = (1, 2, 3, 5, 8, 12, 16, 24)
_BANDWIDTHS = (0.125, 0.25, 0.5, 1)  # as multiples of the usual gap between the nearest row and the tenth
_SHAPES = Settings(distortion=0.85)


def _sample(groups: np.ndarray, labels: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Draw one row from each of some groups of copies. What comes up does not depend on the rows' order."""
    order = np.lexsort((labels, groups))
    return random.permutation(order[np.diff(groups[order], prepend=-1) > 0])[:count]


class _Lists(NamedTuple):
    """Each image's short list, and what `Settings.blend` makes its distances of."""

    rows: np.ndarray
    gaps: np.ndarray
    costs: np.ndarray | int


class _Trials:
    """Scores settings on some distinct images, each left out in turn. Settings share what work they can."""

    def __init__(self, images: np.ndarray, voters: Voters, threads: int) -> None:
        self.images, self.voters, self.threads = images, voters, threads
        self._drawn: dict[bool, np.ndarray] = {}
        self._lists: dict[Settings, _Lists] = {}
        self._losses: dict[Settings, np.ndarray] = {}

    def losses(self, settings: Settings) -> np.ndarray:
        if settings not in self._losses:
            listing = settings._replace(distortion=math.ceil(settings.distortion))
            if listing not in self._lists:
                self._lists[listing] = self._list(listing)
            rows, gaps, costs = self._lists[listing]
            found, _ = merge([Neighbors(np.sqrt(settings.blend(gaps, costs)), rows)])
            poll = ListedPoll(self.voters, len(rows), [as_ballots(np.arange(len(rows)), found, NO_BANDS)])
            self._losses[settings] = _losses(Sweep(poll, _TRIAL_K), _TRIAL_K, Weighting("quadratic"))
        return self._losses[settings]

    def _list(self, settings: Settings) -> _Lists:
        images, threads, drawn = self.images, self.threads, None
        if settings.side == SIDE:  # larger canvases take too much room to keep
            if settings.straighten not in self._drawn:
                self._drawn[settings.straighten] = redraw(images, SIDE, settings.straighten, threads)
            drawn = self._drawn[settings.straighten]
        summaries, slopes = describe(images, settings, threads, drawn)
        length = min(_TRIAL_LIST if settings.distortion else _TRIAL_K + 1, len(images) - 1)
        gaps, rows = index_summaries(summaries, threads).nearest_others(length, threads)
        costs = distortions(slopes, slopes, rows, threads) if settings.distortion else 0
        return _Lists(rows, gaps / summaries.shape[1], costs)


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
        find_copies(images)[1], labels, max(_TRIAL_IMAGES, _TRIAL_IMAGES_OF_A_CLASS * classes), random
    )
    best = _SHAPES._replace(straighten=on_paper if straighten is None else straighten)
    if len(rows) <= _TRIAL_K or classes == 1:
        return best
    losses = _Trials(images[rows], Voters(labels[None, rows], [np.ones(classes)]), threads).losses

    def improve(settings: Settings, rivals: Iterable[Settings]) -> Settings:
        rival = min(rivals, key=lambda rival: losses(rival).mean())
        gains = losses(settings) - losses(rival)
        return rival if gains.mean() > _CONVINCING * gains.std() / math.sqrt(len(gains)) else settings

    # The summaries come first, and alone, since the distortion model costs several times as much.
    rough = best._replace(distortion=0.0)
    options: dict[str, list[Any]] = {
        "straighten": [False, True] if straighten is None else [straighten],
        "signed": [True, False],
        "tone": [0.0, 0.5, 0.8, 1.0],
        "cells": [1, 3, 6, 12],
        "side": [SIDE, max(SIDE, *images.shape[1:3])],
    }
    for _ in range(3):
        if np.sum(losses(rough) >= _MISTAKEN) < min(_FEW_MISTAKES, len(rows) / 100):
            break
        before = rough
        for name, values in options.items():
            rough = improve(rough, [rough._replace(**{name: value}) for value in values])
        if rough == before:
            break
    ranked = rough._replace(side=SIDE, distortion=best.distortion)
    return improve(ranked, [rough, ranked._replace(distortion=0.4), best])


def choose_vote(
    index: ImageIndex, voters: Voters, k: int | None, random: np.random.Generator, threads: int
) -> tuple[Rule, float]:
    """Choose the weighting, and k if it is None. Returns them with their leave-one-out accuracy."""
    most = int(voters.places_without_one(index.groups))
    ks = [k] if k else [each for each in _KS if each <= most]
    if not ks or ks[0] > most:
        return Rule(k or 1), math.nan
    own = _sample(index.groups, voters.targets[0], _SCORED_IMAGES, random)
    groups = index.groups if len(index.crowding) < voters.size else None
    sweep = Sweep(Poll(index, voters, None, threads, own, groups), ks[-1])
    spacing = sweep.spacing(min(10, ks[-1]))
    weightings = [
        Weighting("quadratic"),
        *(Weighting("exponential", float(f"{spacing * multiple:.3g}")) for multiple in _BANDWIDTHS),
    ]
    rules = [(each, weighting) for each in ks for weighting in weightings]
    k, weighting = min(rules, key=lambda rule: round(_losses(sweep, *rule).mean(), 9))
    hits = sweep.answers((k,), (weighting,))[0, :, 0] == voters.targets[0, own]
    return Rule(k, weighting), float(hits.mean())


def _losses(sweep: Sweep, k: int, weighting: Weighting) -> np.ndarray:
    """Each left-out row's Brier score. Where errors are few, it is far steadier than their count."""
    chances, poll = sweep.probabilities(k, weighting)[0], sweep.poll
    chances[np.arange(poll.size), poll.voters.targets[0, poll.own].astype(np.intp)] -= 1
    return np.einsum("rc,rc->r", chances, chances)
