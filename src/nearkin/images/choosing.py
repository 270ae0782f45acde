"""Chooses how to compare images, and how they vote, by leaving training images out."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from nearkin.images.distortion import SIDE
from nearkin.images.features import Settings
from nearkin.images.index import ImageIndex, find_copies
from nearkin.learning.poll import Poll
from nearkin.learning.sweep import Sweep
from nearkin.learning.vote import Rule, Weighting
from nearkin.learning.voters import Voters

_TRIAL_IMAGES, _TRIAL_IMAGES_OF_A_CLASS = 1500, 10
_TRIAL_LIST, _TRIAL_K = 24, 6
_CONVINCING = 1.5  # standard errors by which a setting must beat the one in hand
_SCORED_IMAGES = 6000
_KS = (1, 2, 3, 5, 8, 12, 16, 24)
_BANDWIDTHS = (0.125, 0.25, 0.5, 1)  # as multiples of the usual gap between the nearest row and the tenth
_SHAPES = Settings(distortion=0.85)


def _sample(images: np.ndarray, labels: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Draw rows of distinct images. Which images and labels come up does not depend on their order."""
    by_label = np.argsort(labels, kind="stable")
    return random.permutation(by_label[find_copies(images[by_label])[0]])[:count]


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
    rows = _sample(images, labels, max(_TRIAL_IMAGES, _TRIAL_IMAGES_OF_A_CLASS * classes), random)
    best = _SHAPES._replace(straighten=on_paper if straighten is None else straighten)
    if len(rows) <= _TRIAL_K or classes == 1:
        return best
    sample, voters = images[rows], Voters(labels[None, rows], [np.ones(classes)])
    known: dict[Settings, np.ndarray] = {}

    def losses(settings: Settings) -> np.ndarray:
        if settings not in known:
            index = ImageIndex(sample, settings, short_list=_TRIAL_LIST, threads=threads)
            sweep = Sweep(Poll(index, voters, None, threads), _TRIAL_K)
            known[settings] = _losses(sweep, _TRIAL_K, Weighting("quadratic"))
        return known[settings]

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
    own = _sample(index.images, voters.targets[0], _SCORED_IMAGES, random)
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
