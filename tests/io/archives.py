"""Files as bytes, zips and spreadsheets among them."""

import io
import re
import struct
import zipfile

# The styles 1 to 3: [h]:mm:ss, h:mm:ss, and a date.
STYLES = (
    '<styleSheet><numFmts><numFmt numFmtId="164" formatCode="[h]:mm:ss"/></numFmts><cellXfs>'
    '<xf numFmtId="0"/><xf numFmtId="164"/><xf numFmtId="21"/><xf numFmtId="14"/></cellXfs></styleSheet>'
)


def written(write, *arguments, **keywords):
    content = io.BytesIO()
    write(content, *arguments, **keywords)
    return content.getvalue()


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in files.items():
            archive.writestr(zipfile.ZipInfo(name), member, zipfile.ZIP_DEFLATED)  # with a fixed date
    return content.getvalue()


def workbook_parts(**sheets):
    """Each sheet is a dict of rows by number, and each row a dict of values by column letter."""

    def cell(place, value):
        if isinstance(value, str):
            return f'<c r="{place}" t="inlineStr"><is><t>{value}</t></is></c>'
        return f'<c r="{place}"><v>{value}</v></c>'

    def row(number, cells):
        return (
            f'<row r="{number}">{"".join(cell(f"{at}{number}", value) for at, value in cells.items())}</row>'
        )

    listing = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
    links = "".join(
        f'<Relationship Id="{name}" Target="worksheets/{name}.xml" Type="x/worksheet"/>' for name in sheets
    )
    files = {
        "xl/workbook.xml": f"<workbook><sheets>{listing}</sheets></workbook>",
        "xl/_rels/workbook.xml.rels": f"<Relationships>{links}</Relationships>",
        "_rels/.rels": '<Relationships><Relationship Id="a" Target="xl/workbook.xml" '
        'Type="x/relationships/officeDocument"/></Relationships>',
    }
    for name, rows in sheets.items():
        body = "".join(row(*item) for item in rows.items())
        files[f"xl/worksheets/{name}.xml"] = f"<worksheet><sheetData>{body}</sheetData></worksheet>"
    return files


def styled_workbook_parts(rows, merged=(), styles=None, columns="ABCD"):
    """One sheet from a list of rows, with merged ranges, and a number in STYLES by column letter."""
    cells = ({at: it for at, it in zip(columns, row, strict=False) if it is not None} for row in rows)
    parts = workbook_parts(data=dict(enumerate(cells, 1)))
    sheet = parts["xl/worksheets/data.xml"]
    for column, style in (styles or {}).items():
        sheet = re.sub(rf'(r="{column}\d+")><v>', rf'\1 s="{style}"><v>', sheet)
    if merged:
        ranges = "".join(f'<mergeCell ref="{it}"/>' for it in merged)
        sheet = sheet.replace("</sheetData>", f"</sheetData><mergeCells>{ranges}</mergeCells>")
    return parts | {"xl/worksheets/data.xml": sheet, "xl/styles.xml": STYLES}


def open_document_parts(rows):
    """An .ods file, from the XML of its rows."""
    table = f'<table:table table:name="data">{rows}</table:table>'
    return {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest></manifest:manifest>",
        "content.xml": f"<office:document-content>{table}</office:document-content>",
    }


def open_document_row(*values, rows=1, columns=1):
    """The row stands so many times, and each value in so many columns. None is an empty cell."""

    def cell(value):
        kind = "string" if isinstance(value, str) else "float"
        content = "" if value is None else f'office:value-type="{kind}"'
        content += f' office:value="{value}"' * (value is not None and kind == "float")
        text = "" if value is None else f"<text:p>{value}</text:p>"
        return (
            f'<table:table-cell table:number-columns-repeated="{columns}" {content}>{text}</table:table-cell>'
        )

    cells = "".join(map(cell, values))
    return f'<table:table-row table:number-rows-repeated="{rows}">{cells}</table:table-row>'


def binary_workbook_parts(rows):
    """An .xlsb file, from a dict of rows by number from 0. Each is a list of numbers and texts."""

    def record(kind, content=b""):
        return (
            (bytes([kind]) if kind < 128 else bytes([kind & 127 | 128, kind >> 7]))
            + bytes([len(content)])
            + content
        )

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    sheet = record(0x81) + record(0x94, struct.pack("<4I", 0, len(rows) - 1, 0, 1)) + record(0x91)
    for number, row in rows.items():
        sheet += record(0, struct.pack("<I", number) + bytes(13))
        for at, value in enumerate(row):
            kind, content = (6, text(value)) if isinstance(value, str) else (5, struct.pack("<d", value))
            sheet += record(kind, struct.pack("<2I", at, 0) + content)
    parts = workbook_parts(data={})
    return {
        "_rels/.rels": parts["_rels/.rels"].replace("workbook.xml", "workbook.bin"),
        "xl/_rels/workbook.bin.rels": parts["xl/_rels/workbook.xml.rels"].replace(".xml", ".bin"),
        "xl/workbook.bin": record(0x9C, bytes(8) + text("data") * 2) + record(0x90) + record(0x84),
        "xl/worksheets/data.bin": sheet + record(0x92) + record(0x82),
    }


def old_workbook(rows):
    """An .xls file, from the same: BIFF8 records in a compound file of 512-byte sectors."""

    def record(kind, content=b""):
        return struct.pack("<2H", kind, len(content)) + content

    def entry(name, kind, child, start, size):
        head = name.encode("utf-16-le").ljust(64, b"\0") + struct.pack(
            "<H2B3i", 2 * len(name) + 2, kind, 1, -1, -1, child
        )
        return head.ljust(116, b"\0") + struct.pack("<iQ", start, size)

    def opening(kind):
        return record(0x809, struct.pack("<2H12x", 0x600, kind))

    book = opening(5) + record(0x85, struct.pack("<I2x2B", 40, 4, 0) + b"data") + record(0x0A)
    book += opening(0x10) + record(0x200, struct.pack("<2I3H", 0, len(rows), 0, 2, 0))
    for number, row in rows.items():
        for at, value in enumerate(row):
            place = struct.pack("<3H", number, at, 0)
            if isinstance(value, str):
                book += record(0x204, place + struct.pack("<HB", len(value), 0) + value.encode())
            else:
                book += record(0x203, place + struct.pack("<d", value))
    header = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + struct.pack(
        "<16x5H6x10i", 0x3E, 3, 0xFFFE, 9, 6, 0, 1, 1, 0, 4096, -2, 0, -2, 0, 0
    )
    chains = struct.pack("<10i", -3, -2, *range(3, 10), -2)
    folder = entry("Root Entry", 5, 1, -2, 0) + entry("Workbook", 2, -1, 2, 4096)
    sectors = header.ljust(512, b"\xff") + chains.ljust(512, b"\xff") + folder.ljust(512, b"\0")
    return sectors + (book + record(0x0A)).ljust(4096, b"\0")
