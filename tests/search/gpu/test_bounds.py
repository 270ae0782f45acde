import numpy as np
import pytest

from nearkin.metrics import resolve_metric
from nearkin.search import build_index
from tests.search import cases
from tests.search.gpu.checks import HAS_CARD, METRICS


def _passing(rows, queries, limits, metric):
    """Which (query, row) pairs pass the filter's threshold, given a limit for each pair."""
    import torch

    from nearkin.search.gpu import bounds, codes
    from nearkin.search.gpu.shard import DeviceShard

    device = "cuda" if HAS_CARD else "cpu"
    both = DeviceShard(torch.tensor(np.vstack([rows, queries]), device=device), 0, metric)
    order = torch.arange(len(both), device=device)
    coded, norms = codes.encode(both.points, order, both.quantizer, both.codes.dtype)
    row_codes, query_codes = coded[: len(rows)].float(), coded[len(rows) : len(both)].float()
    limits, query_norms = torch.tensor(limits, device=device), norms[len(rows) :, None].expand(limits.shape)
    if metric == "manhattan":
        ceilings = bounds.manhattan_thresholds(limits, both.quantizer.scale, query_norms, coded.shape[1])
        return (query_codes[:, None] - row_codes).abs().sum(2) <= ceilings
    floors = bounds.product_thresholds(limits, both.quantizer.scale, query_norms, coded.shape[1], metric)
    return query_codes @ row_codes.T >= floors + (norms[: len(rows)] / 2).float()


def _distances(rows, queries, metric):
    found = build_index(rows, resolve_metric(metric)).nearest(queries, len(rows))
    return np.take_along_axis(found.distances, found.rows.argsort(1), 1)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", cases.KINDS)
def test_a_row_exactly_at_the_limit_passes(kind, metric):
    rows, queries = (values.astype(float) for values in cases.draw(kind, 150, 100, 3))
    assert _passing(rows, queries, _distances(rows, queries, metric), metric).all()


@pytest.mark.parametrize("metric", METRICS)
def test_a_row_just_past_the_limit_does_not(metric):
    rows, queries = cases.draw("normal", 150, 100, 60)
    assert not _passing(rows, queries, 0.99 * _distances(rows, queries, metric), metric).any()
