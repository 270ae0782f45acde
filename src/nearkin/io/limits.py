"""How large an input may be. Sizes that a file claims are checked before any memory is allocated."""

from nearkin.io.errors import DataError

UNPACKED_BYTES = 4 << 30
# Real tables shrink by up to some 100 times; gzip and zip can reach 1,000.
PACKING_RATIO = 400
ANY_RATIO_BYTES = 16 << 20
CELLS = 500_000_000
PIXELS = 4_000_000_000
PIXELS_PER_IMAGE = 80_000_000
COLUMNS = 100_000
ROW_BYTES = 16 << 20
JSON_DEPTH = 8  # levels of records and lists
FILES = 2_000_000
SPARSE_DENSITY, SPARSE_COLUMNS, SPARSE_CELLS = 0.05, 1000, 20_000_000


def spreadsheet_memory(unpacked: int) -> int:
    """A full sheet takes up to 25 times its size. The rest allows for 10 million cells, empty or not."""
    return (512 << 20) + 30 * unpacked


def check_unpacked(unpacked: int, packed: int, *, whole: bool = True) -> None:
    """Refuse what unpacks too far. A stream that is not held `whole` may be of any length."""
    if whole and unpacked > UNPACKED_BYTES:
        raise DataError(f"it holds more than the limit of {UNPACKED_BYTES >> 30} GiB. Use a part of it.")
    if unpacked > max(ANY_RATIO_BYTES, PACKING_RATIO * packed):
        raise DataError(
            f"it unpacks to more than {PACKING_RATIO} times its size, which is the limit. "
            "If you trust it, unpack it first."
        )


def check_table(rows: int, columns: int) -> None:
    if columns > COLUMNS:
        raise DataError(f"it has {columns:,} columns, and the limit is {COLUMNS:,}.")
    if rows * columns > CELLS:
        raise DataError(
            f"{rows:,} rows x {columns:,} columns is above the limit of {CELLS:,} cells. Use a part of it."
        )


def is_worth_keeping_sparse(rows: int, columns: int, values: int) -> bool:
    """A small or well-filled table is held dense, since only then can its metric be learned."""
    return values <= SPARSE_DENSITY * rows * columns and (
        columns > SPARSE_COLUMNS or rows * columns > SPARSE_CELLS
    )


def check_pixels(pixels: int) -> None:
    if pixels > PIXELS:
        raise DataError(
            f"{pixels:,} pixel values is above the limit of {PIXELS:,}. Use fewer or smaller images."
        )
