"""Splits rows into samples and folds: stratified, by group or by time."""

import heapq
from typing import Any

import numpy as np

_PERIODS = 8  # two for each fold of metric learning


def number_groups(groups: Any, rows: int) -> np.ndarray:
    """Give each row its group's number, from 0 up. Rows with no group form one more."""
    labels = np.asarray(groups)
    if labels.shape != (rows,):
        raise ValueError(f"groups needs one label for each of {rows} rows, but has the shape {labels.shape}.")
    if labels.dtype.kind == "O":  # such labels may not be ordered, and NaN differs from itself
        seen: dict[str, int] = {}
        labels = np.array([seen.setdefault(str(label), len(seen)) for label in labels.tolist()])
    return np.unique(labels, return_inverse=True)[1]


def periods(times: np.ndarray) -> np.ndarray:
    """Give each row the number of its period. Periods have about equal sizes, and equal times share one."""
    earlier = np.searchsorted(np.sort(times), times)
    return np.unique(earlier * _PERIODS // len(times), return_inverse=True)[1]


def stratified_order(strata: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The rows sorted by stratum, in random order within each."""
    shuffled = random.permutation(len(strata))
    return shuffled[np.argsort(strata[shuffled], kind="stable")]


def stratified_sample(strata: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Rows at even steps through the order of `strata`, so each class or range gets its share."""
    ordered = stratified_order(strata, random)
    return np.sort(ordered[(np.arange(count) * len(strata) + random.integers(len(strata))) // count])


def stratified_folds(strata: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Give each row's fold, so that each fold gets its share of every stratum."""
    folds = np.empty(len(strata), np.intp)
    folds[stratified_order(strata, random)] = np.arange(len(strata)) % count
    return folds


def group_folds(
    groups: np.ndarray, strata: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """Give each row's fold. From the largest down, each group joins the fold that has fewest rows."""
    sizes = np.bincount(groups)
    order = stratified_order(np.bincount(groups, strata) / np.maximum(sizes, 1), random)
    folds, loads = np.empty(len(sizes), np.intp), [(0, fold) for fold in range(count)]
    for group in order[np.argsort(-sizes[order], kind="stable")].tolist():
        load, folds[group] = lightest = loads[0]
        heapq.heapreplace(loads, (load + int(sizes[group]), lightest[1]))
    return folds[groups]


def last_of(keys: np.ndarray, count: int) -> np.ndarray:
    """Mark about `count` rows with the highest keys, and never all. Equal keys stay together."""
    distinct, sizes = np.unique(keys, return_counts=True)
    later = len(keys) - np.cumsum(sizes)[:-1]
    return keys > distinct[np.argmin(np.abs(later - count))]
