"""Refuse a spreadsheet that the library could not load safely."""

import io
import os
import subprocess
import sys

import polars as pl

from nearkin.io import limits
from nearkin.io.errors import DataError
from nearkin.io.formats import excel_trial
from nearkin.io.formats.archives import open_zip, read_member

# The library reads some 50 MB a second, so only an endless loop takes this long.
_SECONDS, _BYTES_A_SECOND = 3, 1 << 20
# Wall time allowed for each second of CPU time: for a busy machine, and for systems with no CPU limit.
_WALL_TIME_FACTOR = 20
# A cell tag whose first attribute is not its reference (r="AB12"), or a huge count of shared strings.
_UNUSUAL = r"<(?:[^/>][^>]*:|:)?c(?:[/>]|\s[^r]|\sr[^=])|uniqueCount=.\d{8}"
_REFERENCE = r"""[\s"']r\s*=\s*["']"""
_NO_TRIAL = (
    "this spreadsheet must first be tried in a second Python process, which could not be started. "
    "Save the table alone as .xlsx or CSV."
)


def check_spreadsheet(content: bytes) -> None:
    """A typical .xlsx file is checked by its XML, which is quick. Any other is loaded in a subprocess."""
    if not content.startswith(b"PK"):
        _try_in_subprocess(content, len(content))
        return
    with open_zip(io.BytesIO(content)) as archive:
        size = sum(member.file_size for member in archive.infolist())
        cells = limits.spreadsheet_memory(size) // excel_trial.CELL_BYTES
        is_xlsx = not any(name.endswith(("content.xml", "workbook.bin")) for name in archive.namelist())
        texts = (read_member(archive, member).decode("latin-1") for member in archive.infolist())
        usual = is_xlsx and _are_within(pl.Series(list(texts), dtype=pl.String), cells)
    if not usual:
        _try_in_subprocess(content, size)


def _are_within(parts: pl.Series, cells: int) -> bool:
    """Whether no part can span more cells, judging by its longest cell reference."""
    for letters in (1, 2, 3):
        digits = len(str(cells // 27**letters))
        beyond = rf"{_UNUSUAL}|{_REFERENCE}(?:[A-Za-z]{{{letters + 1}}}|[A-Za-z]*[0-9]{{{digits}}})"
        if (parts := parts.filter(parts.str.contains(beyond))).is_empty():
            return True
    return False


def _try_in_subprocess(content: bytes, size: int) -> None:
    if not sys.executable or getattr(sys, "frozen", False):  # a packaged program would start itself again
        raise DataError(_NO_TRIAL)
    memory, seconds = limits.spreadsheet_memory(size), _SECONDS + size // _BYTES_A_SECOND
    command = [sys.executable, "-P", excel_trial.__file__, str(memory), str(seconds)]
    # A notebook or a hosted function may have added the libraries' folder to its path.
    path = os.pathsep.join(filter(None, map(str, sys.path)))
    environment = {**os.environ, "PYTHONPATH": path, "RUST_BACKTRACE": "0"}
    wait = _WALL_TIME_FACTOR * seconds
    try:
        subprocess.run(command, input=content, capture_output=True, env=environment, timeout=wait, check=True)
    except (subprocess.SubprocessError, OSError) as error:
        if excel_trial.STARTED.encode() not in (getattr(error, "stdout", None) or b""):
            raise DataError(_NO_TRIAL) from error
        if excel_trial.TOO_LARGE.encode() in (getattr(error, "stderr", None) or b""):
            raise DataError(
                f"the spreadsheet is damaged, or its cells would pass the limit of {memory >> 20:,} MiB. "
                "Delete any stray cells far from the table, or save it as CSV."
            ) from error
        raise DataError("the spreadsheet is damaged. Save it again, as .xlsx or CSV.") from error
