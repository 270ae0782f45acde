import polars as pl
import pytest

from nearkin.tables.identifiers import identifier_reason

SCATTERED = [37 * at % 1009 for at in range(200)]


@pytest.mark.parametrize(
    ("name", "values", "first", "is_id"),
    [
        ("x", range(1, 18), True, True),
        ("x", range(1, 18), False, False),
        ("x", [float(at) for at in range(18)], True, True),
        ("x", range(5001, 5200), True, True),
        ("year", range(1900, 2024), True, False),
        ("miles", SCATTERED, True, False),
        ("", SCATTERED, True, True),
        ("PassengerId", SCATTERED, False, True),
        ("geonameid", SCATTERED, False, True),
        ("shop_id", [1, 2, 3] * 20, False, False),
        ("acid", [at / 7 for at in SCATTERED], False, False),
        ("index", [at % 150 for at in range(200)], False, False),
        ("name", [f"n{at}" for at in range(20)], False, True),
        ("colour", ["red", "green", "blue"], False, False),
        ("id", [None, None], True, False),
    ],
)
def test_ids_are_told_from_measurements(name, values, first, is_id):
    assert (identifier_reason(pl.Series(name, values), first=first) is not None) == is_id
