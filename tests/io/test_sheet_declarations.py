"""Merged ranges, and cells formatted as times or durations."""

import json
from dataclasses import replace
from datetime import datetime

import pytest
from typer.testing import CliRunner

import nearkin
from nearkin import DataError
from nearkin.cli.app import app
from tests.io.archives import open_document_parts, open_document_row, styled_workbook_parts, zipped


def workbook(*arguments, **keywords):
    return zipped(styled_workbook_parts(*arguments, **keywords))


@pytest.mark.parametrize("columns", ["AB", "CD"])
def test_a_merged_class_holds_for_each_of_its_rows(load, save, columns):
    rows = [["size", "class"], *([row + 0.5, {0: "oak", 5: "elm"}.get(row)] for row in range(8))]
    content = workbook(
        rows, ["{0}2:{0}6".format(columns[1]), f"{columns[1]}7:{columns[1]}8"], columns=columns
    )
    assert load(content).y.to_list() == ["oak"] * 5 + ["elm"] * 2
    found = json.loads(CliRunner().invoke(app, ["inspect", str(save(content)), "--json"]).stdout)
    assert found["classes"] == [{"class": "oak", "rows": 5}, {"class": "elm", "rows": 2}]


def test_titles_footnotes_and_tall_rows_add_no_data(load):
    rows = [
        ["Survey of trees"],
        [None, "size", None, "class"],
        ["site", "width", "height", None],
        ["north", 1.5, 2.5, "oak"],
        [],
        ["south", 3.5, None, "elm"],
        ["north", 4.5, 5.5, "oak"],
        ["Measured in May"],
    ]
    merged = ["A1:D1", "B2:C2", "D2:D3", "A4:A5", "B4:B5", "C4:C5", "D4:D5", "B6:C6", "A8:D9"]
    data = load(workbook(rows, merged), skip_rows=2)
    assert (data.target, data.y.to_list()) == ("class", ["oak", "elm", "oak"])
    assert data.X.rows() == [("north", 1.5, 2.5), ("south", 3.5, 3.5), ("north", 4.5, 5.5)]


def test_ranges_that_overlap_many_times_are_refused(load):
    with pytest.raises(DataError, match="merged cells overlap"):
        load(workbook([["a", "b"], [1, 2], [3, 4]], ["A1:XFD1048576"] * 9))


TIMES = [
    ["worked", "start", "born", "class"],
    [0.25, 0.5, 400, "a"],
    [1.5, 1, 45000, "b"],
    [60.5, 0.75 + 0.5 / 86400, 45001, "a"],
    ["N/A", 0, 45002, "b"],
]


@pytest.mark.parametrize("options", [{}, {"decimal": ","}])
def test_durations_and_times_of_day_are_seconds(load, options):
    data = load(workbook(TIMES, styles={"A": 1, "B": 2, "C": 3}), **options)
    assert data.X["worked"].to_list() == [6 * 3600, 36 * 3600, 1452 * 3600, None]
    assert data.X["start"].to_list() == [12 * 3600, 24 * 3600, 18 * 3600 + 0.5, 0]
    assert data.X["born"].dt.year().to_list() == [1901, 2023, 2023, 2023]


def test_times_are_written_back_as_times(tmp_path):
    (path := tmp_path / "times.xlsx").write_bytes(workbook(TIMES, styles={"A": 1, "B": 2, "C": 3}))
    filled = nearkin.impute(path, ignore="worked")
    assert filled["worked"].to_list() == ["6:00:00", "36:00:00", "1452:00:00", "N/A"]
    assert filled["start"].to_list() == ["12:00:00", "24:00:00", "18:00:00.5", "0:00:00"]


def test_an_impossible_duration_is_an_error(load):
    with pytest.raises(DataError, match="formatted as a duration"):
        load(workbook([*TIMES, [1e300, 0, 1, "a"]], styles={"A": 1}))


def test_times_that_were_learned_as_dates_stay_dates(load):
    content = workbook(TIMES[:2] + TIMES[1:2], styles={"B": 2})
    schema = load(content).schema
    start = replace(schema.columns[1], kind="date", date_format="%Y-%m-%d")
    schema = replace(schema, columns=[start, schema.target])
    assert load(content, schema=schema).X["start"][0] == datetime(1899, 12, 31, 12)


def test_an_open_document_declares_both_too(load):
    def row(hours, label):
        time = f'<table:table-cell office:value-type="time" office:time-value="PT{hours}H30M00S"/>'
        return f"<table:table-row>{time}{label}</table:table-row>"

    def merged(text):
        opening = '<table:table-cell office:value-type="string" table:number-rows-spanned="2">'
        return f"{opening}<text:p>{text}</text:p></table:table-cell>"

    covered = "<table:covered-table-cell/>"
    rows = open_document_row(None, rows=2) + open_document_row("worked", "class")
    rows += row("01", merged("oak")) + row("36", covered) + row("00", merged("elm")) + row("02", covered)
    data = load(zipped(open_document_parts(rows)))
    assert data.X["worked"].to_list() == [5400, 131400, 1800, 9000]
    assert data.y.to_list() == ["oak", "oak", "elm", "elm"]
