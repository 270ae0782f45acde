import polars as pl
import pytest

from nearkin.tables.diagnostics.ids import identifier_reason, only_numbers_rows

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
        ("index", [at % 150 for at in range(200)], False, True),
        ("index", [at % 150 for at in SCATTERED], False, False),
        ("index", SCATTERED * 3, True, True),
        ("index", [1, 2, 3, 4, 5] * 40, True, False),
        ("Unnamed: 0", SCATTERED * 3, True, True),
        ("Unnamed: 0.1", SCATTERED * 3, False, True),
        ("__index_level_0__", SCATTERED * 3, False, True),
        ("amount_paid", SCATTERED, False, False),
        ("highest bid", SCATTERED, True, False),
        ("lipid", SCATTERED, False, False),
        ("day_of_year", range(1, 366), True, False),
        ("Week", range(1, 53), True, False),
        ("shelf position", range(200), True, False),
        ("Case Number", range(200), True, True),
        ("name", [f"n{at}" for at in range(20)], False, True),
        ("colour", ["red", "green", "blue"], False, False),
        ("id", [None, None], True, False),
    ],
)
def test_ids_are_told_from_measurements(name, values, first, is_id):
    assert (identifier_reason(pl.Series(name, values), first=first) is not None) == is_id


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("column 1", ["0", "7", None], True),
        ("Unnamed: 0", [4, 2], True),
        ("__index_level_0__", ["a", "b"], True),
        ("row_id", [1, 2], True),
        ("obs", ["1.0", "2.0"], True),
        ("customer_id", ["1", "2"], False),
        ("email", ["a@example.org", "b@example.org"], False),
    ],
)
def test_row_numbers_are_told_from_real_ids(name, values, expected):
    assert only_numbers_rows(pl.Series(name, values)) == expected
