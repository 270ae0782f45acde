"""The models of `KernelDensity` and `KNeighborsDensity`."""

import math
from typing import Any

import numpy as np

from nearkin.learning.density.bandwidth import likeliest_bandwidth, rule_of_thumb
from nearkin.learning.density.estimates import TOLERANCE, Parzen, neighbour_log_density
from nearkin.learning.density.kernels import KERNELS
from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.metrics import resolve_metric
from nearkin.predictors.matrix import MatrixEncoder
from nearkin.predictors.metric_options import fit_method
from nearkin.predictors.params import Kind, Params, TrainingData
from nearkin.predictors.predictor import Predictor
from nearkin.predictors.targets import Targets
from nearkin.predictors.validation import (
    on_host,
    read_matrix,
    read_sample_weight,
    read_training_matrix,
    refuse_rounded_integers,
    require_some_weight,
)
from nearkin.runtime.threads import thread_count
from nearkin.search import Index, build_index


def fit_density(kind: Kind, params: Params, data: TrainingData) -> Predictor:
    rows, columns = read_training_matrix(on_host(data.X), kind.name, ensure_all_finite=False)
    if hasattr(data.X, "columns"):
        refuse_rounded_integers(data.X, rows, scaled=False)
    metric, threads = resolve_metric(params.metric, params.metric_params), thread_count(params.n_jobs)
    index, weights = build_index(rows, metric, threads), read_sample_weight(data.sample_weight, len(rows))
    require_some_weight(weights)
    weights = np.ones(len(rows)) if weights is None else weights
    if not weights.all():
        index, weights = build_index(rows[weights > 0], metric, threads), weights[weights > 0]
    findings: dict[str, Any]
    if kind.name == "KernelDensity":
        findings = {"bandwidth_": _bandwidth(params, index, weights)}
    else:
        findings = {"n_neighbors_": int(params.n_neighbors or round(math.sqrt(len(weights))))}
        if params.n_neighbors is None:  # otherwise, weights that sum to 1 would put every row within k
            weights = weights / weights.mean()
    encoder = MatrixEncoder(columns, params.metric, dict(params.metric_params or {}), "brute")
    targets = Targets(EncodedTargets(np.empty((0, len(weights))), None, weights))
    return Predictor(kind, params, encoder, index, targets, findings=findings)


def _bandwidth(params: Params, index: Index, weights: np.ndarray) -> float:
    try:
        fit_method(params.algorithm, params.metric, {"p": 2, "w": None}, index.rows, None)
    except ValueError:
        raise ValueError(
            f"invalid metric for algorithm={params.algorithm!r}: {params.metric!r}. Use algorithm='auto'."
        ) from None
    if params.bandwidth == "auto":
        return likeliest_bandwidth(index, weights, KERNELS[params.kernel], thread_count(params.n_jobs))
    if isinstance(params.bandwidth, str):
        return rule_of_thumb(params.bandwidth, index, weights)
    return float(params.bandwidth)


def log_density(predictor: Predictor, X: Any) -> np.ndarray:
    """Give the natural log of the density at each row of X."""
    queries = read_matrix(on_host(X), predictor.encoder.columns, ensure_all_finite=False)
    index, weights, params = predictor.index, _weights(predictor), predictor.params
    if k := predictor.findings.get("n_neighbors_"):
        return neighbour_log_density(index, weights, queries, k, predictor.threads)
    tolerance = min(max(params.rtol, TOLERANCE), 1)
    windows = Parzen(index, weights, KERNELS[params.kernel], predictor.findings["bandwidth_"], tolerance)
    return windows.log_density(queries, predictor.threads)


def draw_rows(predictor: Predictor, count: int, random: np.random.RandomState) -> np.ndarray:
    """Draw from a kernel density: pick training rows by their weight, and add the kernel's noise."""
    from scipy.special import gammainc

    width, params = predictor.index.shape[1], predictor.params
    ball = predictor.index.metric.unit_ball(width)
    if params.kernel not in ("gaussian", "tophat") or ball is None:
        raise NotImplementedError(
            "sample needs the gaussian or tophat kernel, and a Minkowski, seuclidean or Mahalanobis "
            f"metric. This model has {params.kernel!r} and {params.metric!r}."
        )
    edges = np.cumsum(_weights(predictor))
    centres = predictor.index.rows[np.searchsorted(edges, random.uniform(size=count) * edges[-1])]
    normal = random.normal(size=(count, width))
    radii = np.linalg.norm(normal, axis=1, keepdims=True)
    if params.kernel == "tophat":
        radii = gammainc(width / 2, radii**2 / 2) ** (1 / width)
    return centres + predictor.findings["bandwidth_"] * radii * ball.directions(normal, random)


def _weights(predictor: Predictor) -> np.ndarray:
    assert predictor.targets.sample_weights is not None
    return predictor.targets.sample_weights
