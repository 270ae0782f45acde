"""Open a zip of images, arrays or a spreadsheet's parts, and guard against zip bombs."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from nearkin.io import limits
from nearkin.io.errors import DataError


@contextmanager
def open_zip(file: IO[bytes]) -> Iterator[zipfile.ZipFile]:
    """Check the sizes that the zip's index claims. Python's reader never returns more than those."""
    size = file.seek(0, 2)
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            limits.check_unpacked(sum(member.file_size for member in members), size)
            if not all(0 <= member.header_offset < size for member in members):
                raise zipfile.BadZipFile("its index points outside it")
            if any(member.flag_bits & 1 for member in members):
                raise DataError("the zip has a password. Unpack it first.")
            # Other methods unpack a whole block at once, whatever the index claims.
            if {member.compress_type for member in members} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
                raise DataError("the zip is packed by an unusual method. Unpack it first.")
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError) as error:
        raise DataError(f"the file is cut off or damaged ({error}). Fetch or save it again.") from error


def read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    # With no size, Python would unpack all that is there before it cuts to the claimed size.
    with archive.open(member) as stream:
        return stream.read(member.file_size + 1)
