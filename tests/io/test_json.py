import gzip
import json

import polars as pl
import pytest

from nearkin import DataError, read
from nearkin.io import source
from nearkin.io.reader import read_batches

RECORDS = [
    {"size": at + 0.5, "price": f"${at % 7},000.50", "town": ["Łódź", "Rome"][at % 2], "y": "ab"[at % 2]}
    for at in range(1500)
]
RECORDS[0]["size"] = None


def lines(records, end="\n", **options):
    return "".join(json.dumps(record, **options) + end for record in records)


WAYS = {
    "lines": lambda: lines(RECORDS),
    "Windows": lambda: lines(RECORDS, "\r\n\r\n", ensure_ascii=False).encode("utf-8-sig"),
    "UTF-16": lambda: lines(RECORDS).encode("utf-16"),
    "gzip": lambda: gzip.compress(lines(RECORDS).encode()),
    "indented records": lambda: lines(RECORDS, indent=2),
    "array": lambda: json.dumps(RECORDS),
    "indented array": lambda: json.dumps(RECORDS, indent=1, ensure_ascii=False),
    "omitted nulls": lambda: lines({k: v for k, v in it.items() if v is not None} for it in RECORDS),
    "NaN": lambda: lines(RECORDS).replace("null", "NaN"),
    "some numbers as text": lambda: lines(RECORDS).replace(": 7.5", ': "7.5"').replace("null", '"N/A"'),
}


@pytest.mark.parametrize("way", WAYS)
def test_json_reads_as_the_same_table_in_csv(save, monkeypatch, way):
    expected = read(save(pl.DataFrame(RECORDS).write_csv()))
    monkeypatch.setattr(source, "BLOCK_BYTES", 9974)
    data = read(path := save(WAYS[way](), "data.json"))
    assert (data.X.equals(expected.X), data.y.equals(expected.y)) == (True, True)
    batches = list(read_batches(path, schema=expected.schema))
    assert max(map(len, batches)) < 300
    assert pl.concat(batch.X for batch in batches).equals(expected.X)


def test_nested_records_become_columns_and_lists_stay_whole(load):
    content = lines(
        {"at": {"x": at + 0.5, "in": {"z": 1}}, "v": [at, 0.5], "y": "b" if at else "N/A"} for at in range(3)
    )
    assert load(content).X["v"][1].to_list() == [1, 0.5]
    data = load(content, ignore="v")
    assert (data.X.columns, data.aside["v"][1].to_list(), data.y[0]) == (["at.x", "at.in.z"], [1, 0.5], "N/A")


def test_a_key_that_comes_late_is_still_read(save, monkeypatch):
    path = save(lines([*[{"a": 1.5, "y": 0}] * 50, {}, {"y": 1, "b": 2.5, "a": 10**30}]))
    monkeypatch.setattr(source, "BLOCK_BYTES", 100)
    data = read(path, target="y")
    assert (len(data), data.X.row(-1), data.places[-1]) == (51, (1e30, 2.5), "line 52")
    later = pl.concat(batch.X for batch in read_batches(path, schema=data.schema))
    assert (later.height, later.row(-2), later.row(-1)) == (52, (None, None), (1e30, 2.5))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lines(RECORDS[:3])[:-9], "line 3 is cut off"),
        (json.dumps(RECORDS[:3])[:-1], "cut off"),
        (json.dumps(RECORDS[:3]) * 2, "text follows"),
        ("[[1, 2], [3, 4]]", "record 1 .*not a record"),
        ("// exported today\n" + lines(RECORDS[:3]), "line 1 .*not valid JSON"),
        ("[]", "no rows"),
        ('{"a": {"0": 1, "1": 2}, "y": {"0": 1, "1": 0}}', "orient='records'"),
        (json.dumps({"data": RECORDS[:3]}), "one JSON object"),
        ('{"a": ' * 9 + "1" + "}" * 9, "limit of 8 levels"),
        ('{"a": ' + "[" * 100_000, "limit of 8 levels"),
        ('{"a.b": 1, "a": {"b": 2}}', "'a.b' twice"),
        ('{"a": "\\ud800", "y": 1}', "Unicode"),
        (lines({f"k{at}": 1} for at in range(2000)), "share too few"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_json_is_refused_with_the_cause(load, content, message):
    with pytest.raises(DataError, match=message):
        load(content)


def test_a_bad_line_can_be_skipped_but_keeps_its_place_in_predictions(load):
    content = lines(RECORDS[:5]) + '{"size": 1,\n' + lines(RECORDS[5:9])
    data = load(content, skip_bad_rows=True)
    assert (len(data), "Skipped 1 bad row: line 6." in data.notes) == (9, True)
    assert load(content, schema=data.schema, skip_bad_rows=True).X.row(5) == (None, None, None)
