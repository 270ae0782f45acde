import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearkin.tables.columns import Table
from nearkin.tables.diagnostics.drift import DriftMonitor, TrainingProfile
from nearkin.tables.diagnostics.leaks import find_leaks
from nearkin.tables.diagnostics.overlap import number_rows, number_table_rows


def table_of(**columns):
    return Table(list(columns), list(columns.values()))


def drawn(rows, seed):
    random = np.random.default_rng(seed)
    return table_of(
        skewed=random.lognormal(0, 1.5, rows),
        gappy=np.where(random.random(rows) < 0.3, np.nan, random.normal(size=rows)),
        flag=random.integers(0, 2, rows),
        town=random.zipf(1.3, rows).astype(str).astype(object),
        day=np.datetime64("2024-01-01", "us") + (random.integers(99, size=rows) + 99 * seed).astype("m8[D]"),
    )


@pytest.mark.parametrize("trained", [40, 300, 20_000])
def test_rows_like_those_of_training_show_no_drift(trained):
    profile = TrainingProfile(drawn(trained, 0), list(range(5)))
    for seed, rows in enumerate([20, 50, 200, 1000] * 10 + [12_000], 1):
        assert DriftMonitor(profile).observe(drawn(rows, seed)).changes() == {}


@pytest.mark.parametrize(
    ("at", "change", "words"),
    [
        (0, lambda values: values * 1e5, "outside the range"),
        (0, lambda values: values / 10, "are below"),
        (1, lambda values: values * np.nan, "100% of its cells are missing"),
        (1, np.nan_to_num, "0% of its cells are missing"),
        (2, lambda values: values + 1, "outside the range 0 to 1"),
        (3, lambda values: "St " + values, "new categories, such as 'St 1'"),
    ],
)
def test_drift_is_named_in_batches_of_any_size(at, change, words):
    profile, new = TrainingProfile(drawn(1000, 0), list(range(5))), drawn(200, 1)
    new.columns[at] = change(new.columns[at])
    watch = DriftMonitor(profile)
    for rows in np.split(np.arange(200), 10):
        watch.observe(new.take(rows))
    for changes in (watch.changes(), DriftMonitor(profile).observe(new).changes()):
        assert list(changes) == [new.names[at]]
        assert words in changes[new.names[at]]


def test_only_what_gives_the_target_away_is_a_leak():
    random, rows = np.random.default_rng(0), np.arange(2000)
    y = random.integers(0, 2, 2000)
    table = table_of(
        word=np.array(["no", "yes"], object)[y],
        amount=y + random.random(2000),
        gaps=np.where(y, random.random(2000), np.nan),
        strong=np.where(random.random(2000) < 0.03, 1 - y, y),
        name=rows.astype(str).astype(object),
        zeros=np.where((y == 0) | (rows % 4 > 0), 0, random.random(2000)),
    )
    assert list(find_leaks(table, list(range(6)), rows, y * 1.0, True, None)) == ["word", "amount", "gaps"]
    assert not find_leaks(table, list(range(6)), rows[:20], y * 1.0, True, None)
    assert not find_leaks(table, list(range(6)), rows, y * 0.0, False, None)


CELLS = st.lists(st.tuples(st.sampled_from([0.0, -0.0, 1.0, -1.0, np.nan]), st.integers(0, 2)), min_size=1)


@given(CELLS, CELLS)
def test_repeats_are_those_that_comparing_all_pairs_finds(held, asked):
    arrays = np.array(held), np.array(asked, np.float32)
    expected = [any(np.array_equal(row, other, equal_nan=True) for other in held) for row in asked]
    assert np.isin(*number_rows(*arrays)[::-1]).tolist() == expected
    words = np.array(["a", None, "b"], object)
    tables = [table_of(x=rows[:, 0], word=words[rows[:, 1].astype(int)]) for rows in arrays]
    assert np.isin(*number_table_rows(*tables, [0, 1])[::-1]).tolist() == expected
