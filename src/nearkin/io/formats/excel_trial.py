"""A script that tries to load a spreadsheet from standard input, given the bytes and the seconds it may take.

On a damaged or a crafted file the library may hang, take all memory, or end the process. Here that costs
only this process.
"""

import io
import sys
from contextlib import suppress

TOO_LARGE = "memory allocation"  # as the library's own last words begin
STARTED = "started"
CELL_BYTES = 48  # the library holds a sheet as a full rectangle, and then copies it


def main(memory: int, seconds: int) -> None:
    import fastexcel
    from python_calamine import CalamineError, CalamineWorkbook

    if sys.platform == "linux":
        import resource

        for kind, most in [
            (resource.RLIMIT_DATA, memory),
            (resource.RLIMIT_CPU, seconds),
            (resource.RLIMIT_CORE, 0),
        ]:
            hard = resource.getrlimit(kind)[1]
            resource.setrlimit(kind, (most if hard == resource.RLIM_INFINITY else min(most, hard), hard))
    print(STARTED, flush=True)
    # The library's own errors are harmless: the reader meets them too, and words them.
    with suppress(fastexcel.FastExcelError):
        book = fastexcel.read_excel(content := sys.stdin.buffer.read())
        for name in book.sheet_names:
            with suppress(fastexcel.FastExcelError):
                sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
                if sheet.height * sheet.width * CELL_BYTES > memory:
                    sys.exit(TOO_LARGE)
                sheet.__arrow_c_array__()
                with suppress(CalamineError):  # as for an .ods file, of which it reads no merged cells
                    CalamineWorkbook.from_filelike(io.BytesIO(content)).get_sheet_by_name(
                        name, load_merged_cells=True
                    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
