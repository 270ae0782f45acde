"""The vote by its written rules, one query at a time."""

import numpy as np

BAND = 1e-9


def shares(distances, k, weights="uniform", bandwidth=None, sample_weights=None, multipliers=None):
    """Each training row's share of the vote, given its distance from the query."""
    distances = np.asarray(distances, float)
    sample_weights = np.ones(len(distances)) if sample_weights is None else np.asarray(sample_weights, float)
    present = sorted(distances[sample_weights > 0])
    kth = next(d for d in present if sample_weights[distances <= d].sum() >= k * (1 - BAND))
    inside = distances < kth * (1 - BAND)
    tied = ~inside & (distances <= kth * (1 + BAND))
    places = sample_weights * (
        inside + tied * (k - sample_weights[inside].sum()) / sample_weights[tied].sum()
    )
    votes = np.zeros(len(distances))
    for row in np.flatnonzero(places):
        distance = kth if tied[row] else distances[row]
        votes[row] = places[row] * _strength(distance, weights, present[0], kth, bandwidth)
    votes *= 1 if multipliers is None else multipliers
    return votes / votes.sum()


def _strength(distance, weights, nearest, kth, bandwidth):
    if callable(weights):
        return weights(distance)
    if weights == "uniform":
        return 1
    if weights == "exponential":
        return np.exp(-np.longdouble(distance - nearest) / bandwidth)
    if weights in ("linear", "quadratic"):
        return (1.05 - distance / kth if kth else 1) ** (1 if weights == "linear" else 2)
    if nearest == 0:
        return distance == 0
    return {"distance": 1 / distance, "inverse_square": 1 / distance**2}[weights]


def probabilities(votes, labels, classes):
    return np.array([votes[labels == label].sum() for label in classes])


def winner(votes, distances, labels, tie_break):
    classes = np.unique(labels)
    totals = probabilities(votes, labels, classes)
    tied = classes[totals >= totals.max() * (1 - BAND)]
    if tie_break == "nearest":
        nearest = np.array([distances[(labels == label) & (votes > 0)].min() for label in tied])
        tied = tied[nearest <= nearest.min() * (1 + BAND)]
    return tied[0]
