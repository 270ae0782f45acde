"""One row, typed on the command line."""

import csv

import polars as pl

from nearkin.io.errors import DataError, listed
from nearkin.io.formats.separators import NAMES
from nearkin.io.names import column_names, name_key
from nearkin.io.raw import Places, RawTable
from nearkin.io.schema import Schema


def typed_row(text: str, schema: Schema) -> RawTable:
    """Values are separated by commas or, if they have decimal commas, by semicolons."""
    if schema.image_shape:
        raise DataError("the model takes images. Name a picture or a folder of them instead.")
    separator = next((mark for mark in "\t;" if mark in "".join(text.split('"')[::2])), ",")
    values = next(csv.reader([" ".join(text.splitlines())], delimiter=separator, skipinitialspace=True), [])
    if not values:
        raise DataError(f"give a value for each of {listed(schema.feature_names)}.")
    known = {name_key(column.name) for column in schema.columns}
    pairs = [value.partition("=") for value in values]
    named = any(mark and name_key(name) in known for name, mark, _ in pairs)
    if schema.is_text_alone and not named and len(values) > 1:  # its commas are punctuation
        values = [text]
    if named and not all(mark for _, mark, _ in pairs):
        raise DataError("name every value, as in width=3,height=4, or none.")
    given = schema.feature_names if len(values) == len(schema.features) else []
    if named:
        given, values = [name for name, _, _ in pairs], [value for _, _, value in pairs]
    names = column_names(given, len(values))
    cells = pl.DataFrame([pl.Series(n, [v or None], pl.String) for n, v in zip(names, values, strict=True)])
    return RawTable(cells, Places.counting("row", 1), bool(given), {"separator": NAMES[separator]})
