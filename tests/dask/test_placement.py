import pytest
from hypothesis import given
from hypothesis import strategies as st

placement = pytest.importorskip("nearkin.dask.placement", exc_type=ImportError)


@given(
    st.lists(st.tuples(st.integers(1, 5000), st.sampled_from(["a", "b", "c", "gone"])), min_size=1),
    st.lists(st.integers(1, 4), min_size=3, max_size=3),
)
def test_each_row_lies_in_one_shard_and_workers_get_their_shares(parts, threads):
    sizes, holders = zip(*parts, strict=True)
    workers = {
        name: {"nthreads": count, "memory_limit": 32_000} for name, count in zip("abc", threads, strict=True)
    }
    shards = placement.plan_shards(sizes, holders, workers, row_bytes=1)
    reached = [0] * len(sizes)
    for part, start, stop in sorted(piece for _, pieces in shards for piece in pieces):
        assert reached[part] == start < stop
        reached[part] = stop
    assert tuple(reached) == sizes
    loads = dict.fromkeys(workers, 0)
    for name, pieces in shards:
        assert pieces == sorted(pieces)
        rows = sum(stop - start for _, start, stop in pieces)
        assert rows <= 1000
        loads[name] += rows / workers[name]["nthreads"]
    assert max(loads.values()) <= 1.02 * (sum(sizes) / sum(threads) + 1)


def test_rows_that_lie_evenly_do_not_move():
    workers = {name: {"nthreads": 1, "memory_limit": None} for name in "ab"}
    shards = placement.plan_shards([100, 101, 100, 100], "abba", workers, row_bytes=8)
    assert shards == [("a", [(0, 0, 100), (3, 0, 100)]), ("b", [(1, 0, 101), (2, 0, 100)])]
