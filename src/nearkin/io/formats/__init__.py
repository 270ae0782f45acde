"""The file formats. Each has an entry here, and a module whose `read_<format>` yields raw batches."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib import import_module

from nearkin.io.errors import DataError, listed, option, option_given
from nearkin.io.options import ReadOptions
from nearkin.io.raw import RawBatch, RawTable
from nearkin.io.schema import Schema
from nearkin.io.sniffing import MODEL_OPENING
from nearkin.io.source import PICTURE_SUFFIXES, Source


def _starts(pattern: bytes) -> Callable[[Source], object]:
    return lambda source: re.match(pattern, source.head)


def _is_zip(source: Source) -> bool:
    return source.head.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def _is_spreadsheet(source: Source) -> bool:
    inside = (b"[Content_Types].xml", b"xl/", b"_rels/", b"docProps/", b"mimetype")
    packed = source.suffix in (".xlsx", ".xlsm", ".xlsb", ".ods") or source.head[30:].startswith(inside)
    return source.head.startswith(b"\xd0\xcf\x11\xe0") or (_is_zip(source) and packed)


def _is_numpy(source: Source) -> bool:
    packed = source.suffix == ".npz" or (source.suffix != ".zip" and b".npy" in source.head[30:100])
    return source.head.startswith(b"\x93NUMPY") or (_is_zip(source) and packed)


_PICTURE = rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|BM....\0\0\0\0|II\*\0|MM\0\*|RIFF....WEBP|P[1-6]\r?\n[#\d]"
_BITMAP = rb"(?:[01]{8,}\r?\n){7,}[01]{8,}\s*\Z"
_PREAMBLE = rb"(?:\xef\xbb\xbf)?(?:\s|[%#][^\r\n]*+)*+"
# A line of pairs, after any lines with a label alone. One pair with no label could be a time of day.
_PAIR = rb"(?:qid|0|[1-9]\d*+):[-+.\deE]++[ \t]*+"
_LIBSVM = rb"(?:[-+.\d]++[ \t]*+\r?\n)*+(?:[-+.,\deE]++[ \t]++|%b)(?:%b)++(?:[#\r\n]|\Z)" % (_PAIR, _PAIR)


def _is_parquet(source: Source) -> bool:
    if not source.is_folder:
        return bool(re.match(rb"PAR1[\x00-\x08\x15\x19]", source.head))
    assert source.path
    # A folder of pictures may hold a table of their details too.
    return bool(source.parquet_parts()) and not any(
        path.suffix.lower() in PICTURE_SUFFIXES for path in source.path.rglob("*")
    )


def _is_json(source: Source) -> bool:
    # Without its zero bytes, UTF-16 looks like ASCII. A comment above is skipped, so that the error names it.
    head = source.head[:1000].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe\x1e")
    return bool(re.match(rb'\s*(?:(?://|#|```).*\s*)*+(?:\{\s*["}]|\[\s*(?:[\[{]|\]\s*$))', head))


def _is_pictures(source: Source) -> bool:
    return source.is_folder or _is_zip(source) or bool(re.match(_PICTURE + b"|" + _BITMAP, source.head, re.S))


# Content decides, not the name. The first entry that recognises a file reads it.
FORMATS: dict[str, tuple[str, Callable[[Source], object]]] = {
    "excel": ("excel", _is_spreadsheet),
    "numpy": ("arrays", _is_numpy),
    "parquet": ("parquet", _is_parquet),
    "images": ("images", _is_pictures),
    "idx": ("arrays", _starts(rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x04]")),
    "json": ("json_records", _is_json),
    "arff": ("arff", _starts(_PREAMBLE + rb"(?i:@relation)\s")),
    "libsvm": ("libsvm", _starts(_PREAMBLE + _LIBSVM)),
    "text": ("delimited", lambda source: True),
}


def read_raw(source: Source, options: ReadOptions, schema: Schema | None) -> Iterator[RawBatch]:
    """Detect the format, and yield its batches: at least one, and none that is empty."""
    if not source.head and not source.is_folder:
        raise DataError("the file is empty.")
    if MODEL_OPENING.match(source.head):
        raise DataError("it is a model file. Name a data file here.")
    name = options.format or next(name for name, (_, recognises) in FORMATS.items() if recognises(source))
    if name not in FORMATS:
        raise DataError(f"{option_given('format', name)} is not one of {listed(FORMATS)}.")
    if options.labels and name not in ("idx", "numpy"):
        raise DataError(
            f"{option('labels')} goes with IDX and NumPy files. For a column of a table, use "
            f"{option('target')}."
        )
    reader, rows = getattr(import_module(f"{__name__}.{FORMATS[name][0]}"), f"read_{name}"), 0
    for batch in reader(source, options, schema):
        if len(batch.places.positions):
            if isinstance(batch, RawTable) and not options.skip_bad_rows:
                _refuse_malformed(batch)
            rows += len(batch.places.positions)
            yield replace(batch, layout={"format": name, **batch.layout})
    if not rows:
        raise DataError("it has no rows of data.")


def _refuse_malformed(table: RawTable) -> None:
    if table.malformed and (bad := table.malformed_rows()).any():
        row = bad.argmax()
        raise DataError(f"{table.places[row]} {table.malformed[table.places.positions[row]]}")
