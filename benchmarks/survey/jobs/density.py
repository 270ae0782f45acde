"""The density estimators: fit plus score, on clusters of unlike tightness."""

from functools import partial

import numpy as np
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.metrics.pairwise import haversine_distances
from sklearn.model_selection import GridSearchCV

import nearkin
from benchmarks.peers import peers
from benchmarks.survey.trial import Trial
from benchmarks.workloads import Workload
from tests.oracle.density import log_ball, log_density

CHECKED = 8


def _clusters(size, rng, small, large, width):
    """Rows, and queries that number a tenth of the large size's rows, or half of the small one's."""
    count, asked = {"small": (small, small // 2), "large": (large, large // 10)}.get(
        size, (10 * large, large // 10)
    )
    centres, spreads, picks = (
        rng.normal(size=(12, width)),
        rng.uniform(0.05, 0.6, (12, 1)),
        rng.integers(12, size=count + asked),
    )
    points = centres[picks] + spreads[picks] * rng.normal(size=(count + asked, width))
    return points[:count], points[count:], f"{count:,} x {width}"


def _score(module, rows, queries, **options):
    return module.KernelDensity(**options).fit(rows).score_samples(queries)


def kernel_density(size, rng, width, **options):
    rows, queries, shape = _clusters(size, rng, 300, 15_000, width)
    measure = cdist
    if options.get("metric") == "haversine":
        rows, queries, measure = rows / 5, queries / 5, haversine_distances
    elif options.get("metric") == "mahalanobis":
        inverse = np.linalg.inv(np.cov(rows.T))
        options["metric_params"] = {
            "VI": inverse / np.linalg.det(inverse) ** (1 / width)
        }  # a ball of the usual volume
        measure = partial(cdist, metric="mahalanobis", **options["metric_params"])

    def check(ours, _):
        distances = measure(queries[:CHECKED], rows)
        truth = log_density(distances, width, options.get("kernel", "gaussian"), options["bandwidth"])
        np.testing.assert_allclose(ours[:CHECKED], truth, rtol=0, atol=1e-9)

    # In either order of descent, and allowed the error that is asked of nearkin.
    theirs = partial(_score, neighbors, rows, queries, rtol=1e-9, **options)
    rivals = {
        f"scikit-learn, {way} first": partial(theirs, breadth_first=way == "breadth")
        for way in ("depth", "breadth")
    }
    return Trial(shape, partial(_score, nearkin, rows, queries, **options), rivals, check)


def chosen_bandwidth(size, rng):
    rows, queries, shape = _clusters(size, rng, 300, 4000, 2)
    grid = GridSearchCV(neighbors.KernelDensity(rtol=1e-3), {"bandwidth": np.geomspace(0.02, 0.64, 6)}, cv=3)

    def check(ours, theirs):
        assert ours.mean() > theirs.mean() - 0.05
        return f"mean log density {ours.mean():.2f} against {theirs.mean():.2f}"

    ours = partial(_score, nearkin, rows, queries, bandwidth="auto")
    return Trial(shape, ours, {"grid search": lambda: grid.fit(rows).score_samples(queries)}, check)


def neighbours_density(size, rng, width):
    rows, queries, shape = _clusters(size, rng, 600, 60_000, width)
    k = round(len(rows) ** 0.5)

    def by_formula(radii):
        return np.log(k / len(rows)) - log_ball(width) - width * np.log(radii)

    def rival(fit, rows, queries):
        kth = fit(Workload(rows, queries, k), rows)(queries)[:, -1]
        return by_formula(np.linalg.norm(rows[kth] - queries, axis=1))

    def check(ours, _):
        np.testing.assert_allclose(
            ours[:CHECKED], by_formula(np.sort(cdist(queries[:CHECKED], rows))[:, k - 1])
        )

    rivals = {
        name: partial(rival, fit, rows.astype(kind), queries.astype(kind))
        for name, (fit, kind) in peers(Workload(rows, queries, k)).items()
    }
    return Trial(shape, lambda: nearkin.KNeighborsDensity().fit(rows).score_samples(queries), rivals, check)


JOBS = {
    "KernelDensity": partial(kernel_density, width=3, bandwidth=0.15),
    "KernelDensity, linear kernel": partial(kernel_density, width=1, bandwidth=0.01, kernel="linear"),
    "KernelDensity, haversine": partial(kernel_density, width=2, bandwidth=0.01, metric="haversine"),
    "KernelDensity, Mahalanobis": partial(kernel_density, width=3, bandwidth=0.15, metric="mahalanobis"),
    "KernelDensity, chosen bandwidth": chosen_bandwidth,
    "KNeighborsDensity, narrow": partial(neighbours_density, width=3),
    "KNeighborsDensity, wide": partial(neighbours_density, width=40),
}
