"""A file or standard input, as bytes or as UTF-8 text, decompressed if it is gzipped."""

import codecs
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from nearkin.io import limits
from nearkin.io.errors import DataError, option, shown

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".pbm")
HEAD_BYTES = 1 << 16
BLOCK_BYTES = 2 << 20
# Offered every code page that it knows, the detector picks exotic ones for a few accents.
_ENCODINGS = ["utf_16", "utf_32", "cp1252", "cp1251", "gb18030", "big5", "cp932", "cp949"]
# Western text has an accent or two among plain letters, and signs that stand alone. Read as cp1252, other
# scripts give runs of such characters.
_ACCENT, _SIGN, _HIGH = "[À-ÖØ-öø-ÿŠšŽžŒœ]", r"[€£°²³µ±§·«»®©™…\xa0\u2013-\u201e]", r"[^\x00-\x7f]"
_WESTERN = re.compile(
    rf"(?<=[A-Za-z]){_ACCENT}{{1,2}}(?!{_HIGH})|(?<!{_HIGH})(?:{_ACCENT}(?=[A-Za-z])|{_SIGN}(?!{_HIGH}))"
)


class _CountingStream(io.RawIOBase):
    """Replays the bytes already `taken` from a stream, then reads on. It counts all bytes that it returns."""

    def __init__(self, taken: bytes, stream: IO[bytes]) -> None:
        self._taken, self._stream, self.count = io.BytesIO(taken), stream, 0

    def read(self, size: int = -1, /) -> bytes:
        data = self._taken.read(size) or self._stream.read(size)
        self.count += len(data)
        return data


class Source:
    """One pass over an input. `head` holds its first bytes; a folder has none.

    `whole` says that the caller will hold all of it in memory. `inside` is a folder within a zip.
    `verbatim` says that the caller wants each cell of a text as it is written.
    """

    def __init__(self, path: Path | None, stream: IO[bytes], *, whole: bool, inside: str = "") -> None:
        self.path, self.whole, self.inside, self.verbatim = path, whole, inside, False
        # Unlike a pipe, a file can be opened again.
        self.is_file, self.is_folder = bool(path and path.is_file()), bool(path and path.is_dir())
        self.size = path.stat().st_size if path and self.is_file else 0
        self.suffix = Path(path.name.lower().removesuffix(".gz")).suffix if path else ""
        magic = stream.read(2)
        self._packed = _CountingStream(magic, stream)
        self.gzipped = magic == b"\x1f\x8b"
        self._stream = gzip.GzipFile(fileobj=self._packed) if self.gzipped else self._packed
        self._unpacked, self.at_end = 0, False
        self._unread, self.block_bytes = b"", BLOCK_BYTES
        self.encoding, self.ends_in_mid_line = "utf_8", False
        self.head = self._unread = self.read(HEAD_BYTES)

    def read(self, size: int = BLOCK_BYTES, /) -> bytes:
        """Read `size` bytes, or all that are left. Memory grows only as bytes arrive."""
        parts, self._unread = [self._unread[:size]], self._unread[size:]
        size -= len(parts[0])
        try:
            while size and (part := self._stream.read(min(size, self.block_bytes))):
                parts.append(part)
                size -= len(part)
                self._unpacked += len(part)
                limits.check_unpacked(self._unpacked, self._packed.count, whole=self.whole)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise DataError(
                f"the gzip data is cut off or damaged ({error}). Fetch the file again."
            ) from error
        self.at_end = size > 0
        return b"".join(filter(None, parts))  # a lone part is not copied

    def seekable(self) -> IO[bytes]:
        """The whole content, for formats that keep their index at the end."""
        if self.path and self.is_file and not self.gzipped:
            return self.path.open("rb")
        self.whole = True
        return io.BytesIO(self.read(limits.UNPACKED_BYTES + 1))

    def parquet_parts(self) -> list[Path]:
        """A folder's Parquet files in natural order, without hidden ones and those such as _metadata."""
        assert self.path
        found = (path for path in self.path.rglob("*") if path.suffix.lower() in PARQUET_SUFFIXES)
        names = (path.relative_to(self.path) for path in found if path.is_file())
        visible = [name for name in names if not any(part.startswith((".", "_")) for part in name.parts)]
        visible.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(name)))
        return [self.path / name for name in visible]

    def text(self, encoding: str | None, code_page: str | None = None) -> Iterator[bytes]:
        """Blocks of whole lines, in UTF-8, each line ending in a line feed alone.

        With no `encoding`, text that is not Unicode is taken to be in `code_page`, or else guessed.
        """
        rest = b""
        for block in self.utf8_blocks(encoding, code_page):
            end = block.rfind(b"\n") + 1
            # A last carriage return may be half of a Windows line end.
            end = max(end, block.rfind(b"\r", end, -1) + 1)
            if self.at_end:
                block, rest = (rest + block).rstrip(b"\x1a"), b""  # DOS programs end a file with Ctrl-Z
                self.ends_in_mid_line = bool(block) and not block.endswith((b"\n", b"\r"))
                block += b"\n" * self.ends_in_mid_line
            elif end:
                block, rest = b"".join([rest, memoryview(block)[:end]]), block[end:]
            else:
                block, rest = b"", rest + block
            if len(rest) > limits.ROW_BYTES:
                raise DataError(f"a line is longer than the limit of {limits.ROW_BYTES >> 20} MiB.")
            if block:
                yield block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block

    def utf8_blocks(self, encoding: str | None, code_page: str | None = None) -> Iterator[bytes]:
        """The text in UTF-8, in blocks that end between characters."""
        decoder = None
        self.at_end = False
        while not self.at_end:
            block = self.read(self.block_bytes)
            if decoder is None and encoding is None and block.isascii():
                yield block
                continue
            try:
                if decoder is None:
                    self.encoding = encoding or _guess_encoding(block, code_page)
                    b"a".decode(self.encoding, "ignore")  # Raises for codecs that do not give text.
                    decoder = codecs.getincrementaldecoder(self.encoding)()
                yield decoder.decode(block, final=self.at_end).replace("\ufeff", "").encode()
            except LookupError as error:
                raise DataError(
                    f"{shown(encoding)} is no encoding. Try {option('encoding', 'utf-8')} or cp1252."
                ) from error
            except UnicodeError as error:
                raise DataError(
                    f"it is cut off, or is not {self.encoding} text ({error}). Name its {option('encoding')}."
                ) from error


def _guess_encoding(block: bytes, code_page: str | None) -> str:
    try:
        codecs.utf_8_decode(block, "strict", False)
    except UnicodeDecodeError:
        import charset_normalizer

        if not block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            if code_page:
                return code_page
            # The detector samples its input, so lines of numbers would hide the few that are not ASCII.
            lines = block.splitlines()[: -1 if len(block) >= BLOCK_BYTES else None]
            block = b"\n".join([line for line in lines if not line.isascii()][:500]) or block
            if _is_western(block):
                return "cp1252"
        match = charset_normalizer.from_bytes(block, cp_isolation=_ENCODINGS, threshold=0.5).best()
        if match:
            return match.encoding
    return "utf_8"


def _is_western(block: bytes) -> bool:
    """The detector may take a few accents for Cyrillic or Chinese, so this is asked first."""
    text = block[:HEAD_BYTES].decode("cp1252", "replace")
    return "\ufffd" not in text and sum(map(len, _WESTERN.findall(text))) > 0.9 * len(re.findall(_HIGH, text))


@contextmanager
def open_source(path: Path | None, *, whole: bool) -> Iterator[Source]:
    """Open a file, a folder, a folder inside a zip, or standard input (None)."""
    if path is None:
        yield Source(None, sys.stdin.buffer, whole=whole)
    elif path.is_dir():
        yield Source(path, io.BytesIO(), whole=whole)
    else:
        file = next((up for up in path.parents if up.suffix.lower() == ".zip" and up.is_file()), path)
        inside = "" if file == path else path.relative_to(file).as_posix()
        with file.open("rb") as stream:
            yield Source(file, stream, whole=whole, inside=inside)
